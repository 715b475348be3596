"""Says in words when a learner's values blow up: its error has grown, or it has diverged."""

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd

from rlsim.core.arrays import Floats, Mask
from rlsim.engine.divergence import Divergence
from rlsim.replays.history import History

_GROWTHS = 10.0 ** np.arange(1, 7)


def of(history: History, metrics: pd.DataFrame) -> list[list[tuple[int, str]]]:
    """For each learner: each count of steps taken at which its alarm changes, and the new words."""
    growths = _growths(history)
    is_wild = _is_wild(history) if metrics["diverged"].any() else np.zeros(growths.shape, bool)
    alarms = []
    for row in range(len(history.first)):
        words = [f"error has grown over {x:,.0f}-fold" if x else "" for x in growths[:, row]]
        checkpoints = metrics[metrics["learner"] == row]
        for begin, end, said in _divergences(history, checkpoints, is_wild[:, row]):
            words[begin:end] = [said] * len(words[begin:end])
        alarms.append(_changes(words))
    return alarms


def _growths(history: History) -> Floats:
    """Shaped [step, learner]: the highest power of ten by which the error has grown, or else 0.

    A learner that starts close to the truth is held to the error of a table of zeros, since noise
    alone would multiply its own.
    """
    if history.errors is None:
        return np.zeros((len(history.moments) + 1, len(history.first)))
    start = history.errors_of(history.initial)
    usual = np.maximum(start, history.errors_of(np.zeros_like(history.initial)))
    with np.errstate(over="ignore"):
        passed = history.errors[:, :, None] > usual[:, None] * _GROWTHS
    growths: Floats = np.max(passed * _GROWTHS, axis=2) * (usual > 0)
    return growths


def _divergences(
    history: History, checkpoints: pd.DataFrame, is_wild: Mask
) -> list[tuple[int, int | None, str]]:
    """Each spell of divergence, from and to a count of steps taken, with its words.

    The checkpoints say whether there was one, as in `rlsim.run`. The steps say when it began.
    """
    skipped, spells = history.moments[0].step - 1, list[tuple[int, int | None, str]]()
    steps, flags = checkpoints["step"].to_numpy(), checkpoints["diverged"].to_numpy(bool)
    edges = np.flatnonzero(np.diff(flags, prepend=False)).tolist()
    for first, recovered in itertools.zip_longest(edges[::2], edges[1::2]):
        end = None if recovered is None else max(int(steps[recovered]) - skipped, 0)
        last_sound, began = int(steps[first - 1]) if first else 0, int(steps[first])
        while began - 1 > last_sound and began > skipped and is_wild[began - 1 - skipped]:
            began -= 1
        is_exact = began > skipped or began - 1 == last_sound  # skipped steps are not kept
        said = f"diverged {'at' if is_exact else 'by'} step {began:,}"
        spells.append((max(began - skipped, 0), end, said))
    return spells


def _is_wild(history: History) -> Mask:
    """Shaped [step, learner]: what the engine would say of a checkpoint after each step."""
    run = history.run
    divergence = Divergence(run.problem.entries, np.array([run.gamma]), history.initial)
    # A NaN that has never been a number may only be waiting for its first update.
    was_a_number = ~np.isnan(history.initial)
    visits = np.ones((1, history.first.shape[1]), np.int64)
    flags = []
    moments = [history.moments[0], *history.moments]
    for moment, tables in zip(moments, history.tables(), strict=True):
        was_a_number |= ~np.isnan(tables)
        counts = np.array([moment.step]), np.array([[moment.largest_return]]), visits
        with np.errstate(over="ignore", invalid="ignore"):
            flags.append(divergence.judge(np.where(was_a_number, tables, 0.0)[None], *counts))
    return np.vstack(flags)


def _changes(words: Sequence[str]) -> list[tuple[int, str]]:
    pairs = itertools.pairwise(["", *words])
    return [(taken, now) for taken, (before, now) in enumerate(pairs) if now != before]
