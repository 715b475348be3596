"""The table of returns as people read it. pandas alone would leave out its intervals and notes."""

import html
from typing import Any

import pandas as pd

from rlsim.results import typeset

COLUMNS = [
    "estimator",
    "value",
    "value_low",
    "value_high",
    "effective_episodes",
    "unsupported",
    "note",
]


class ReturnTable(pd.DataFrame):
    """A frame that prints each value beside its interval. What is made from it is a plain one."""

    def __repr__(self) -> str:
        if list(self.columns) != COLUMNS:
            return super().__repr__()
        return "\n\n".join(filter(None, [typeset.text(_figures(self)), "\n".join(_notes(self))]))

    def _repr_html_(self) -> Any:
        if list(self.columns) != COLUMNS:
            return pd.DataFrame(self)._repr_html_()  # type: ignore[operator]
        notes = (f'<p class="{typeset.NOT_MATHEMATICS}">{html.escape(x)}</p>' for x in _notes(self))
        return typeset.html(_figures(self)) + "".join(notes)


def mean_return(table: pd.DataFrame) -> str:
    """The one figure that the table holds for the logged policy, or why there is none."""
    row = table[table["estimator"] == "weighted"]
    figure = typeset.readable(row[["value", "value_low", "value_high"]]).iloc[0, 0]
    return "\n".join(filter(None, [str(figure), *(note and f"{note}." for note in row["note"])]))


def _figures(table: pd.DataFrame) -> pd.DataFrame:
    return table.drop(columns="note").assign(
        effective_episodes=table["effective_episodes"].round().astype("Int64"),
        unsupported=table["unsupported"].map(_percent),
    )


def _notes(table: pd.DataFrame) -> list[str]:
    noted = table[table["note"] != ""].groupby("note", sort=False)["estimator"]
    return [f"{', '.join(names)}: {note}." for note, names in noted]


def _percent(share: float) -> str:
    return "under 0.1%" if 0 < share < 0.001 else f"{100 * share:.3g}%"
