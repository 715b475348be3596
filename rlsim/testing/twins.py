"""The check that a twin learns what its class learns."""

import itertools
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from rlsim import registry
from rlsim.errors import InputError
from rlsim.events import Run
from rlsim.plugin import Learner
from rlsim.specs import Spec, sweep
from rlsim.testing.samples import Sample
from rlsim.testing.teaching import teach
from rlsim.testing.verdicts import Fault, NotApplicable, Refused, expect_same, same
from rlsim.wiring.team import Lineup

# Off-policy, rho differs from state to state, and is 0, below 1, 1 and above 1.
_VARIED = Sample(policy=(0.8, 1.0, 0.5, 0.1), behaviour=(0.35, 0.6, 0.5, 0.7))
_STREAMS: dict[str, tuple[Sample, dict[str, Sequence[Any]]]] = {
    "whole episodes": (_VARIED, {"gamma": (1.0, 0.8, 0.9, 0.5, 0.95, 0.99)}),
    "episodes cut after 4 steps, in batches of 3": (
        attrs.evolve(_VARIED, time_limit=4, batch=3),
        {"ending": ("limited", "irregular")},
    ),
    "a stream with no episodes": (attrs.evolve(_VARIED, batch=7), {"ending": ("never",)}),
    "discounted episodes": (attrs.evolve(_VARIED, episodes=20), {}),
}
_LONG_RUN = 3000


def twin(spec: Spec[Learner]) -> None:
    """Its twin learns the same tables."""
    stand_in = registry.twin_for(spec.plugin)
    if stand_in is None:
        raise NotApplicable("it has no twin")
    compared = False
    for pairs, off_policy, fed in itertools.product((False, True), (False, True), _STREAMS):
        sample, choices = _STREAMS[fed]
        choices = choices | {"pairs": [pairs], "off_policy": [off_policy]}
        fed += ", off-policy" * off_policy + ', under predict="q"' * pairs
        try:
            specs, run = _with_other_alphas(spec, sample, choices)
        except Refused:
            continue
        if not Lineup.of(specs, run).seats[0].twin:
            break
        initial = np.arange(run.n_states) / 8
        try:
            plain = teach(specs, run, initial=initial).history
        except Exception:
            if pairs and compared:  # it is a learner of V, and says so by failing
                continue
            raise
        if same(plain[-1, 0], initial):  # it may wait long for its first update
            run = attrs.evolve(sample, episodes=_LONG_RUN).taken_by(spec, **choices)
            plain = teach(specs, run, initial=initial).history
        expect_same(
            plain,
            teach(specs, run, initial=initial, compiled=True).history,
            f"{fed}, to the class and to {stand_in.__name__}",
            "the twin differs from its class; it must carry open episodes from one batch to the "
            "next, weight steps by rho as the class does, and use alphas[j] for column j",
        )
        compared |= bool((np.isfinite(plain) & (plain != initial)).any())
    if not compared:
        raise Fault(
            f"every test stream that it accepts, to the class and to {stand_in.__name__}",
            "tables to compare",
            "none",
            "it refuses the streams, learns nothing from them, or has a hook that turns its "
            "twin off: a wrapper, or an on_checkpoint or on_run_end that the twin lacks; "
            "check it with other parameters, or waive this check",
        )


def _with_other_alphas(
    spec: Spec[Learner], sample: Sample, choices: dict[str, Sequence[Any]]
) -> tuple[list[Spec[Learner]], Run]:
    """The learner and its run, with any of three more step sizes that it allows there."""
    specs, run = [spec], sample.taken_by(spec, **choices)
    for alpha in (0.02, 0.1, 0.25) if "alpha" in spec.parameters else ():
        try:
            other = sweep(spec.plugin, Learner, {**spec.given, "alpha": alpha})
            Lineup.of(other, run)
        except InputError:
            continue
        specs += other
    return specs, run
