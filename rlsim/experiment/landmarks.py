"""The cells of a grid that a picture names. Results hold no model, so their layout keeps these."""

from typing import Any

import numpy as np

from rlsim.core.problem import Problem
from rlsim.mdp.source import ModelSource
from rlsim.plugin import Source


def of(source: Source, problem: Problem) -> list[list[Any]]:
    """Rows, columns and names: of a lone start, of the ends, and of what the source names.

    A terminal state that no step enters is no end, but a wall.
    """
    model = problem.model
    if model is None:
        return []
    places = [np.asarray(model.states.parts.get(part, ())) for part in ("row", "column")]
    if not all(place.dtype.kind in "iu" for place in places):
        return []
    ends = np.intersect1d(model.next_state[model.terminated], np.flatnonzero(model.terminal))
    names = dict.fromkeys(ends.tolist(), "end")
    for name, labels in source.named_states().items() if isinstance(source, ModelSource) else ():
        names |= dict.fromkeys(map(model.states.index, labels), name)
    if len(starts := np.flatnonzero(model.start)) == 1:
        names.setdefault(int(starts[0]), "start")
    return [[*(int(place[state]) for place in places), name] for state, name in names.items()]
