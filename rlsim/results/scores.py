"""A cell of a table of methods by problems, and its form in files."""

import math
from typing import Any

import attrs
import pandas as pd

BEST, TIED = "best", "tied"
_FEW_QUESTIONS = 3


@attrs.frozen(order=True)
class Score:
    mean: float
    low: float
    high: float
    mark: str = ""
    """`BEST`, `TIED` where it cannot be told from the best, or nothing."""

    def __float__(self) -> float:
        return self.mean

    def __str__(self) -> str:
        mark = {BEST: "*", TIED: "†"}.get(self.mark, "")
        interval = f" [{self.low:.4g}, {self.high:.4g}]" * math.isfinite(self.high - self.low)
        return f"{self.mean:.4g}{mark}{interval}"


_BLANK = Score(math.nan, math.nan, math.nan)


def upright(frame: pd.DataFrame) -> pd.DataFrame:
    """For reading: a table that has many questions across gets them down the side."""
    are_across = frame.attrs.get("questions") and frame.columns.name in ("question", "problem")
    return frame.T if are_across and frame.shape[1] > max(_FEW_QUESTIONS, len(frame)) else frame


def spread_out(frame: pd.DataFrame) -> pd.DataFrame:
    """A column `c` of scores as `c`, `c_low`, `c_high` and `c_mark`. The names must be text."""
    columns: dict[str, Any] = {}
    for name, column in frame.items():
        if not _holds_scores(column):
            columns[str(name)] = column
            continue
        cells = [cell if isinstance(cell, Score) else _BLANK for cell in column]
        for field in attrs.fields(Score):
            suffix = "" if field.name == "mean" else f"_{field.name}"
            columns[f"{name}{suffix}"] = [getattr(cell, field.name) for cell in cells]
    return pd.DataFrame(columns, copy=False) if len(columns) > frame.shape[1] else frame


def marked_columns(frame: pd.DataFrame) -> list[str]:
    """Those that `spread_out` has made of scores."""
    return [
        name
        for name in map(str, frame)
        if all(f"{name}_{part}" in frame for part in ("low", "high", "mark"))
        and frame[f"{name}_mark"].fillna("").isin([BEST, TIED, ""]).all()
    ]


def caption(frame: pd.DataFrame, best: str = "Bold") -> str:
    """What a table of scores says of itself. Any other frame has nothing to say."""
    if "about" not in frame.attrs or not marked_columns(frame):
        return ""
    about = " ".join(str(frame.attrs["about"]).split())
    if not any(frame[f"{name}_mark"].isin([BEST, TIED]).any() for name in marked_columns(frame)):
        return about
    return f"{about} {best} is the best, and † cannot be told from it."


def _holds_scores(column: "pd.Series[Any]") -> bool:
    if column.dtype != object or not len(given := column.dropna()):
        return False
    return all(isinstance(cell, Score) for cell in given)
