"""Checks that a source's stream is what its `Problem` says it is."""

import numpy as np

from rlsim.core.errors import InputError
from rlsim.core.problem import Task
from rlsim.plugin import Source
from rlsim.specs.spec import Spec
from rlsim.streams.following import under_policies
from rlsim.streams.pairs import refuse_stale_model
from rlsim.testing.drawing import default_problem, draw, own_matrix
from rlsim.testing.vectors import walk
from rlsim.testing.verdicts import Fault, NotApplicable

_RUNS, _STEPS, _BANDS = 16, 2000, 8


def stream(spec: Spec[Source]) -> None:
    """Its steps are valid, and keep what its problem declares."""
    problem, fed = default_problem(spec), f"a generator, for {_STEPS} steps"
    try:
        steps = draw(spec, 0, _STEPS)
        own_matrix(spec, 0)
        if problem.is_continuous:
            named = spec.prototype.named_policies()
            for name in ("uniform", *named):
                fed = f"the actions of the policy {name!r}, for {_STEPS} steps"
                walk(under_policies(problem, Task(gamma=problem.gamma), named, name), 0, _STEPS)
    except InputError as error:
        raise Fault(
            fed, "valid steps", str(error), "see the rules in help(rlsim.Problem)"
        ) from None
    begins = np.append(0, steps.ends[:-1])
    lengths, cuts = np.diff(steps.ends, prepend=0)[:-1], steps.truncated[steps.ends[:-1] - 1]
    known = len(problem.states) > 0
    for broken, got, field in (
        (
            known and not problem.reachable[steps.state].all(),
            "a step from a state not",
            "reachable",
        ),
        (
            known and not problem.start[steps.state[begins]].all(),
            "an episode begun outside",
            "start",
        ),
        ((lengths > (problem.time_limit or np.inf)).any(), "an episode longer than", "time_limit"),
        (
            not problem.irregular_cuts and (lengths[cuts] != problem.time_limit).any(),
            "a cut announced by neither time_limit nor",
            "irregular_cuts",
        ),
        (
            not problem.off_policy and (steps.rho != 1).any(),
            "a rho other than 1 without",
            "off_policy",
        ),
    ):
        if broken:
            raise Fault(
                f"a generator, for {_STEPS} steps",
                "steps that fit its Problem",
                f"{got} {field}",
                f"correct {field}, or the stream",
            )


def truth(spec: Spec[Source]) -> None:
    """Its true values are the means of its returns."""
    problem = default_problem(spec)
    values = problem.true_values
    if values is None:
        raise NotApplicable("it claims no true values")
    if problem.is_control:
        raise NotApplicable("its true values are the optimal ones, which no stream shows")
    n = len(values)
    errors, visits = np.zeros((2, _RUNS, n))
    largest = 0.0
    for index in range(_RUNS):
        following = 0.0
        for t in reversed(list(draw(spec, index, _STEPS))):
            following = values[t.next_state] if t.truncated else following
            following = values[t.state] + t.rho * (
                t.reward + t.discount * following - values[t.state]
            )
            errors[index, t.state] += following - values[t.state]
            visits[index, t.state] += 1
            largest = max(largest, abs(following))
    # Where states are too many to be judged one by one, those of like value are judged together.
    band = values.argsort().argsort() * _BANDS // n
    errors, visits = (
        np.hstack([each, [np.bincount(band, row, _BANDS) for row in each]])
        for each in (errors, visits)
    )
    total = np.maximum(visits.sum(axis=0), 1)
    gap = errors.sum(axis=0) / total
    noise = (errors - gap * visits).std(axis=0, ddof=1) * np.sqrt(_RUNS) / total
    # The last term allows for outcomes too rare to have been seen.
    wrong = ~(np.abs(gap) <= 6 * noise + largest * (0.01 + 10 / total))
    for place in np.flatnonzero(wrong & (visits > 0).all(axis=0))[:1]:
        among = np.flatnonzero((np.arange(n) == place) | (band == place - n))
        claimed = np.average(values[among], weights=visits[:, among].sum(axis=0))
        where = f"state {problem.states[among[0]]!r}{' and others of like value' * int(place >= n)}"
        raise Fault(
            f"{_RUNS} generators, for {_STEPS} steps each",
            f"the returns from {where} to average {claimed:.4g}",
            f"{claimed + gap[place]:.4g}",
            "true_values does not describe the stream; check gamma, the policy and the rewards",
        )
    try:
        refuse_stale_model(problem)
    except InputError as error:
        raise Fault(
            "its model, with its true values",
            "the two to agree",
            str(error),
            "the model or true_values was kept from a source that has since been changed",
        ) from None
