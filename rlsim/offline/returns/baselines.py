"""The v and q of the doubly robust estimator, each from a model that never saw its episode."""

import numpy as np

from rlsim.core.arrays import Floats
from rlsim.offline.averages import means, ratio
from rlsim.offline.equations import Equations
from rlsim.offline.recording import Recording
from rlsim.offline.targets import Targets

_FOLDS = 5


def from_other_folds(
    recording: Recording, gamma: float, has_table: bool, seed: int
) -> tuple[Floats, Floats]:
    """Each step's v and q. Any model will do, so long as v is the policy's mean of q."""
    v, q = np.zeros((2, recording.bounds[-1]))
    would_cancel = not (recording.off_policy or has_table)
    if would_cancel or recording.counted or not recording.groups.any():
        return v, q
    policy = None
    if has_table and recording.policy is not None:
        kept = recording.policy * (recording.counts > 0)
        policy = ratio(kept, kept.sum(axis=1, keepdims=True))
    folds = recording.folds(_FOLDS, seed)
    state, pairs = recording.columns["state"], recording.pairs
    for fold in np.unique(folds):
        others = recording.select(np.flatnonzero(folds != fold))
        by_state, by_pair = _fitted(others, gamma, policy)
        own = (folds == fold).repeat(np.diff(recording.bounds))
        v[own] = by_state[state[own]]
        q[own] = v[own] if by_pair is None else by_pair.ravel()[pairs[own]]
    return v, q


def _fitted(
    recording: Recording, gamma: float, policy: Floats | None
) -> tuple[Floats, Floats | None]:
    """The counted model's V, and with a policy its Q, in which an unseen action is average."""
    t = Targets.of_steps(recording if policy is None else recording.with_counted_ratios(), gamma)
    values = Equations(t, rough=True).values
    if policy is None or t.pairs is None:
        return values, None
    errors = (t.under(values) - values[t.node])[: len(t.pairs)]
    advantages = means(t.pairs, errors, policy.size, recording.inverse_probability_weights).reshape(
        policy.shape
    )
    values = values[: t.n_states]
    return values + (policy * advantages).sum(axis=1), values[:, None] + advantages
