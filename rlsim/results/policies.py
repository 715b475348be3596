"""The policy that is greedy in a result's action values."""

import graphlib
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from rlsim.core.arrays import Floats, Ints, first_rows, greedy_policies
from rlsim.core.errors import InputError, unknown
from rlsim.core.states import States
from rlsim.results import probes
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
    states, actions, chances = greedy(rows, "value", probes.parts_in(rows, selected.pieces))
    index = states.pandas_index(np.arange(len(states)))
    if rows["source"].iloc[0] in selected.probes:
        # A probe's number alone says nothing, and could pass for a state of a finite source.
        index = pd.MultiIndex.from_frame(pd.DataFrame(states.columns(np.arange(len(states)))))
    return pd.DataFrame(chances, index, pd.Index(actions, name="action", tupleize_cols=False))


def of_run(result: Analysis, run: int | None, table: str = "values") -> pd.DataFrame:
    """The numbered action values of one run: by default the first that each source has."""
    return result.frames.numbered(table, places_of_run(result, run))


def places_of_run(result: Analysis, run: int | None) -> Ints:
    """Among the result's jobs, which must have action values."""
    if "action" not in result.pieces.outline.tables["values"]:
        raise InputError('a policy comes from action values: run controllers, or predict="q"')
    sources, runs = result.pieces.jobs.T
    places = first_rows(sources) if run is None else np.flatnonzero(runs == run)
    if not len(places):
        raise unknown("run", run, pd.unique(runs).tolist())
    return places


def greedy(
    rows: pd.DataFrame, column: str, parts: Sequence[str]
) -> tuple[States, list[object], Floats]:
    """The states, the actions and the chances, from one learner's rows of one run."""
    (state, labels), (action, actions) = (pd.factorize(rows[name]) for name in ("state", "action"))
    q = np.zeros((len(labels), len(actions)))
    available = q != 0
    q[state, action], available[state, action] = rows[column], True
    naming = rows.iloc[np.unique(state, return_index=True)[1]]
    described = {name: naming[name].infer_objects().to_numpy() for name in parts}
    order = _source_order(state, action, len(actions))
    chances = greedy_policies(q, available)[:, order]
    return States(labels, described), actions[order].tolist(), chances


def _source_order(state: Ints, action: Ints, n_actions: int) -> list[int]:
    """Each state's rows follow the source's order of actions, but the first may lack some."""
    follows = state[1:] == state[:-1]
    pairs = pd.unique(action[:-1][follows] * n_actions + action[1:][follows])
    sorter = graphlib.TopologicalSorter(dict.fromkeys(range(n_actions), ()))
    for earlier, later in zip(*np.divmod(pairs, n_actions), strict=True):
        sorter.add(int(later), int(earlier))
    return list(sorter.static_order())
