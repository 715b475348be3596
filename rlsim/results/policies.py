"""The policy that is greedy in a result's action values."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from rlsim.core.arrays import Floats, first_rows, greedy_policies
from rlsim.core.columns import OF_RUN
from rlsim.core.errors import InputError, unknown
from rlsim.core.states import States
from rlsim.results.analysis import Analysis


def of(selected: Analysis, asked: Mapping[str, object], run: int | None) -> pd.DataFrame:
    """A row for each state, and a column for each action.

    `asked` has what was given for the learner, the source and the question. A name selects all its
    settings, so among those, one whose whole label it is comes first.
    """
    layout, rows = selected.layout, of_run(selected, run)
    for kind, column, held in (
        ("learner", "learner", [each["learner"] for each in layout.learners]),
        ("source", "source", [each["source"] for each in layout.sources]),
        ("question", "source", layout.questions),
    ):
        labels, label = np.array(held, object), asked[kind]
        if isinstance(label, str) and label in held:
            rows = rows[rows[column].isin(np.flatnonzero(labels == label))]
        if len(found := pd.unique(labels[rows[column].unique()])) > 1:
            raise InputError(
                f"there are {len(found):,} {kind}s, each with its own policy; name one, "
                f"such as {kind}={found[0]!r}"
            )
    if rows.empty:
        raise InputError("the result does not hold that learner on that source and run")
    if selected.ended_diverged(rows).any():
        label = layout.learners[rows["learner"].iloc[0]]["learner"]
        raise InputError(f"{label} diverged in run {rows['run'].iloc[0]}")
    states, actions, chances = greedy(rows, "value")
    index = states.pandas_index(np.arange(len(states)))
    return pd.DataFrame(chances, index, pd.Index(actions, name="action", tupleize_cols=False))


def of_run(result: Analysis, run: int | None, table: str = "values") -> pd.DataFrame:
    """The numbered action values of one run: by default the first that each source has."""
    if "action" not in result.pieces.outline.tables["values"]:
        raise InputError('a policy comes from action values: run controllers, or predict="q"')
    sources, runs = result.pieces.jobs.T
    places = first_rows(sources) if run is None else np.flatnonzero(runs == run)
    if not len(places):
        raise unknown("run", run, pd.unique(runs).tolist())
    return result.frames.numbered(table, places)


def greedy(rows: pd.DataFrame, column: str) -> tuple[States, list[object], Floats]:
    """The states, the actions and the chances, from one learner's rows of one run."""
    (state, labels), (action, actions) = (pd.factorize(rows[name]) for name in ("state", "action"))
    q = np.zeros((len(labels), len(actions)))
    available = q != 0
    q[state, action], available[state, action] = rows[column], True
    naming = rows.iloc[np.unique(state, return_index=True)[1]].dropna(axis=1, how="all")
    ahead = naming.columns[: naming.columns.tolist().index("action")]
    names = ahead.difference([*OF_RUN, "learner", "state"], sort=False)
    parts = {name: naming[name].infer_objects().to_numpy() for name in names}
    return States(labels, parts), actions.tolist(), greedy_policies(q, available)
