"""Times 256 questions in processor time: beside 256 step sizes, and beside JAX.

Run it by hand, with any of the rows' names: python tests/benchmarks/questions.py [long short ...]
"""

import functools
import os
import sys

import numpy as np
import peers
from numpy.testing import assert_allclose
from short_runs import against_jax, framed, race, seconds, streams

import rlsim

COUNT, GAMMA, ALPHA = 256, 0.9, 0.01
_rng = np.random.default_rng(0)
GAMMAS = np.linspace(0.5, 0.99, COUNT)
REWARDS = _rng.normal(size=(21, COUNT))
POLICIES = _rng.dirichlet([20, 20], (COUNT, 21))

KINDS = {
    "discounts": ({"gamma": GAMMAS}, (None, GAMMAS[None], None)),
    "rewards": (
        {"reward": [dict(enumerate(each[1:-1], start=1)) for each in REWARDS.T]},
        (REWARDS, None, None),
    ),
    "policies": ({"policy": list(POLICIES)}, (None, None, np.moveaxis(POLICIES, 0, -1) / 0.5)),
}
"""The sweep as rlsim takes it, and as JAX does."""

ROWS = {
    "long": ("td0", {}, {"runs": 16, "steps": 10**6, "every": 10**5}),
    "short": ("td0", {}, {"runs": 200, "steps": 1000, "every": 100}),
    "traces": ("td-lambda", {"lam": 0.8}, {"runs": 4, "steps": 10**5, "every": 10**4}),
}


def compare(kind, name, parameters, budget):
    sweep, tables = KINDS[kind]
    work = f"{name}, {COUNT} {kind}, {budget['runs']:,} × {budget['steps']:,} steps"

    def ask():
        learner = rlsim.learner(name, alpha=ALPHA, **parameters)
        asked = rlsim.question(**sweep)
        return framed("random-walk", learner, questions=asked, gamma=GAMMA, **budget)

    def tune():
        learners = rlsim.learner(name, alpha=np.linspace(0.001, 0.1, COUNT), **parameters)
        return framed("random-walk", learners, gamma=GAMMA, **budget)

    race(f"{work}, against step sizes", *(functools.partial(seconds, x) for x in (ask, tune)), 6)
    truths = rlsim.solve("random-walk", questions=rlsim.question(**sweep), gamma=GAMMA)
    drawn = streams("random-walk", GAMMA, **budget)
    drawn["action"] = (drawn["action"] == "right").astype(int)
    result, (values, errors) = against_jax(
        work,
        ask,
        peers.jax_questions(*tables, truths.to_numpy(), ALPHA, budget["every"], **parameters),
        *(drawn[field] for field in ("state", "action", "reward", "discount", "next_state")),
    )
    assert_allclose(result.values["value"], np.moveaxis(values[:, 1:-1], -1, 0).ravel(), atol=1e-9)
    assert_allclose(result.metrics["rmse"], np.moveaxis(errors, -1, 0).ravel(), atol=1e-9)


if __name__ == "__main__":
    if hasattr(os, "sched_setaffinity"):  # or else JAX's idle threads would count against it
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    for row in sys.argv[1:] or ROWS:
        for kind in KINDS:
            compare(kind, *ROWS[row])
