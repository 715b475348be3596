"""Looks for signs that the states hide something, which would make the counted model wrong.

If a state holds all that matters, nothing earlier in the episode can predict a step's surprise.
"""

from collections.abc import Iterator

import numpy as np

from rlsim.core.arrays import Floats, sums
from rlsim.offline.averages import means
from rlsim.offline.returns.evidence import Evidence

_ERRORS = 4.0
"""In standard errors. Chance alone goes so far about once in 10,000 logs."""


def hidden(evidence: Evidence) -> str:
    """A note on what predicts the surprises, or empty text."""
    recording, t = evidence.logged.recording, evidence.model.steps
    n, values = recording.bounds[-1], evidence.support.equations.values
    targets, group = t.under(values)[:n], t.group[:n]
    kinds = recording.pairs if evidence.has_table else recording.columns["state"]
    if recording.off_policy and not evidence.has_table:  # ratios are all that tell actions apart
        kinds = np.unique(kinds + 1j * recording.rho, return_inverse=True)[1]
    surprise = targets - means(kinds, targets)[kinds]
    if np.abs(surprise).max() <= 1e-9 * np.abs(targets).max():
        return ""
    usual = means(kinds, surprise**2)[kinds]
    for name, clue in _clues(evidence):
        centred = clue - means(kinds, clue)[kinds]
        terms = centred * surprise
        by_group = sums(group, terms, 0)
        variance = max(terms @ terms, by_group @ by_group, centred**2 @ usual)
        if np.abs(centred).max() > 1e-9 and abs(terms.sum()) > _ERRORS * np.sqrt(variance):
            return (
                f"the model is wrong, since outcomes also depend on {name}; put that in the state"
            )
    return ""


def _clues(evidence: Evidence) -> Iterator[tuple[str, Floats]]:
    age = evidence.logged.recording.ages
    yield "how long the episode has lasted", np.log1p(age)
    if evidence.model.recording.off_policy:
        before = np.roll(np.minimum(evidence.model.recording.rho, 2.0), 1)
        yield "the action before", np.where(age > 0, before, 1.0)
    if evidence.unavailable.any():
        yield "whether the logged action was certain", (evidence.unavailable > 0).astype(float)
