"""Episodes that each stand for several identical ones."""

import attrs
import numpy as np

import rlsim
from rlsim import Ints
from rlsim_plugins.sheets import cells
from rlsim_plugins.sheets.sheet import refuse_long
from rlsim_plugins.sources.log.ordering import ByEpisode
from rlsim_plugins.sources.log.roles import Roles


def copies(view: ByEpisode, roles: Roles) -> Ints:
    """For each episode, how many it stands for."""
    sheet, position = view.sheet, roles.one("weight")
    if position is None:
        for spare in roles.maybe_weight:
            _refuse_unused(view, spare, roles.spare[spare])
        return np.ones(np.count_nonzero(view.last), np.int64)
    weight = cells.numbers(sheet, position)
    problem = (
        "{cell} is not a whole number of episodes; multiply shares by the number of episodes "
        "that were observed and round them, since the intervals take each as observed"
    )
    cells.refuse_any(sheet, position, (weight < 0) | (weight % 1 != 0), problem)
    problem = "row {before} of the same episode has another weight"
    view.refuse(view.changes(view(weight)), position, problem)
    rows = int(np.minimum(weight, 1e18).sum())
    refuse_long(f"{sheet.origin}, with each episode repeated by its weight,", rows)
    return view(weight)[view.last].astype(np.int64)


def expanded(recording: rlsim.Recording, copies: Ints, grouped: bool) -> rlsim.Recording:
    """Each episode so many times. Unless they are `grouped`, each copy is a group of its own."""
    repeated = recording.select(np.arange(len(copies)).repeat(copies))
    ranks = repeated.ranks.argsort(kind="stable").argsort()
    return attrs.evolve(repeated, ranks=ranks, groups=repeated.groups if grouped else ranks)


def _refuse_unused(view: ByEpisode, position: int, plain_name: str) -> None:
    codes, texts = cells.distinct(view.sheet[position])
    level = cells.levels(texts)
    if (np.isnan(level) | (level == 1)).all():
        return
    if "weight" in plain_name or not view.changes(view(codes)).any():
        name = view.sheet.names[position]
        raise rlsim.InputError(
            f"{view.sheet.origin}: the column {name!r} may weigh the episodes; give "
            f"weight={name!r} if it counts identical episodes, or weight=False to count each once"
        )
