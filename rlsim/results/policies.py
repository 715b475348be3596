"""The policy that is greedy in a result's action values."""

import numpy as np
import pandas as pd

from rlsim.core.arrays import Floats, shared_ties
from rlsim.core.columns import OF_RUN
from rlsim.core.errors import InputError
from rlsim.core.states import States
from rlsim.results.analysis import Analysis


def of(result: Analysis, run: int) -> pd.DataFrame:
    """Of a result's only learner and source: a row for each state, and a column for each action."""
    layout = result.layout
    for kind, held in (("learner", layout.learners), ("source", layout.sources)):
        if len(held) > 1:
            raise InputError(
                f"there are {len(held)} {kind}s, each with its own policy; name one, "
                f"such as {kind}={held[0][kind]!r}"
            )
    rows = of_run(result, run)
    if result.diverged_at(rows, final=True).any():
        raise InputError(f"{layout.learners[0]['learner']} diverged in run {run}")
    states, actions, chances = greedy(rows, "value")
    index = states.pandas_index(np.arange(len(states)))
    return pd.DataFrame(chances, index, pd.Index(actions, name="action"))


def of_run(result: Analysis, run: int) -> pd.DataFrame:
    """The numbered action values of one run."""
    values = result.numbered("values")
    if "action" not in values:
        raise InputError('a policy comes from action values: run controllers, or predict="q"')
    if not (rows := values[values["run"] == run]).size:
        held = values["run"].unique()
        raise InputError(f"there is no run {run!r}; they go from {held.min()} to {held.max()}")
    return rows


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
    return States(labels, parts), actions.tolist(), shared_ties(q, available)
