"""`rlsim.solve` and `rlsim.feature_table`: what a run would aim at, and work with."""

from collections.abc import Sequence
from typing import Any, Literal

import attrs
import numpy as np
import pandas as pd

from rlsim.core import memory
from rlsim.core.basis import Basis
from rlsim.core.errors import InputError, checked_count, unknown
from rlsim.core.problem import Problem, checked_share
from rlsim.engine.bases import feature_rng, own_features
from rlsim.events import Run
from rlsim.experiment.answers import exact_answers
from rlsim.experiment.posing import posed
from rlsim.experiment.probing import Probing, with_probes
from rlsim.mdp.dynamics import Dynamics
from rlsim.mdp.evaluation import Values, as_series, exact_values
from rlsim.specs.features.matrices import basis_for
from rlsim.specs.problems import sample_number
from rlsim.specs.questions import Question, as_questions, is_optimal, is_sweep
from rlsim.specs.sweeps import as_source, one_set_of_features
from rlsim.streams.budget import Budget
from rlsim.streams.labelled_transitions import blamed_on
from rlsim.streams.view import View

Predict = Literal["v", "q"]


@memory.shortage_explained()
def solve(
    source: Any,
    *,
    gamma: float | Sequence[float] | None = None,
    question: Any = None,
    questions: Any = None,
    policy: Any = None,
    predict: Predict = "v",
    features: Any = None,
    lam: float | None = None,
    behaviour: Any = None,
    horizon: int | None = None,
) -> Any:
    """Return the exact values of a policy, from the source's model.

    The result is a Series by state, or by state and action, without the terminal states. At γ=1, a
    state with no finite value is refused if episodes can reach it, and is NaN otherwise.

    Args:
        source: A source that has a model, in any form that `rlsim.run` takes.
        gamma: The discount. By default, the source's own. A list is short for a sweep of questions.
            With no other question, each discount then has its own "optimal" policy.
        question: An `rlsim.question` to answer in place of the source's own value.
        questions: A list of them. The result is then a DataFrame, with a column for each, as it is
            for any sweep.
        policy: A policy in any form that `rlsim.run` takes. By default, the source's own.
        predict: "v" for the values of states, or "q" for the values of actions.
        features: Find linear TD's fixed point with these features, in place of the true values.
        lam: The λ of that fixed point, 0 by default. Given alone, it uses the source's features.
        behaviour: For a fixed point, the policy that acts.
        horizon: Count only the rewards of this many steps, up to 10⁶. Not for a fixed point.

    The optimal policy:
        `policy="optimal"` is the last policy of `rlsim.policy_iteration`. It shares ties only where
        that costs nothing, since tiny differences add up over long episodes. At γ=1 it avoids
        states from which costs never end, counts idling without reward as 0, and is refused if
        rewards can be gathered for ever. With a `horizon` it is found by backward induction, so it
        may change as the end draws near.

    Fixed points:
        These are the values at which linear TD(λ)'s mean update is 0, with states weighted by the
        `shares` of `rlsim.Dynamics`. `lstd` approaches them, as do `linear-td`, `tdc`, `tdrc`,
        `gtd2` and `htd` if they converge. `lam=1` gives the best fit, which has the least `rmsve`.
        Features may be dependent, so compare values and not weights.

        - A state that is never visited is NaN, unless the other states' values settle its own.
        - A value is also NaN if rounding would change its fourth digit, as can happen with nearly
          dependent features. `solve` refuses if such states take up most of the time, or if floats
          cannot tell the features apart.
        - Off-policy, TD may move away from its fixed point. `emphatic-td`, `tree-backup` and
          `v-trace` weight states differently, and have fixed points of their own.
        - A time limit clears traces, and `solve` allows for that. Learners at λ=1 then bootstrap at
          each cut, so they end near `lam=0.9999` and not at the best fit.
    """
    if predict not in ("v", "q"):
        raise unknown("predict", predict, "vq")
    if question is not None and questions is not None:
        raise InputError("give question or questions, not both")
    is_one = isinstance(question, Question) and not is_sweep("gamma", gamma)
    given = questions if question is None else question
    if given is None and is_sweep("gamma", gamma) and any(map(is_optimal, (policy, behaviour))):
        others: Any = {"predict": predict, "features": features, "lam": lam, "horizon": horizon}
        each_alone = {
            x.label: solve(source, gamma=x.gamma, policy=policy, behaviour=behaviour, **others)
            for x in as_questions(None, gamma)[1]
        }
        return pd.DataFrame(each_alone).rename_axis(columns="question")
    discount, asked = as_questions(given, gamma, policy, behaviour)
    if features is None and lam is None:
        if behaviour is not None:
            raise InputError(
                "exact values do not depend on the behaviour; leave it out, or give features or lam"
            )
        if not asked:
            return exact_values(source, discount, policy, predict, horizon)
        answers = exact_answers(source, asked, discount, policy, predict, horizon)
    else:
        if horizon is not None:
            raise InputError(
                "TD's fixed point has no horizon; leave out horizon, or features and lam"
            )
        lam = checked_share("lam", 0.0 if lam is None else lam)
        own, found = posed(as_source(source), asked, discount, policy, behaviour, predict)
        if not asked:
            return _fixed_point(own, features, lam)
        columns = {}
        for problem in (each.problem for each in found):
            with blamed_on(problem.question):
                columns[problem.question] = _fixed_point(problem, features, lam)
        answers = pd.DataFrame(columns).rename_axis(columns="question")
    return answers.iloc[:, 0].rename("value") if is_one and answers.shape[1] == 1 else answers


def _fixed_point(problem: Problem, features: Any, lam: float) -> Values:
    try:
        dynamics = Dynamics.of(problem)
    except InputError as error:
        raise InputError(f"solve: {error}") from None
    rng = np.random.default_rng(0)
    basis = _basis(problem, features, rng)
    if rng.random() != np.random.default_rng(0).random():
        raise InputError(
            "this source draws its features anew for each run; "
            "give features=rlsim.feature_table(source, run=0), or others"
        )
    assert problem.model is not None
    values = np.where(problem.terminal, 0.0, dynamics.fixed_point(basis, lam))
    is_of_pairs = problem.states.actions is not None
    return as_series(problem.model, values.reshape(problem.model.shape) if is_of_pairs else values)


def feature_table(
    source: Any,
    features: Any = None,
    *,
    predict: Predict = "v",
    probes: Any = None,
    seed: int = 0,
    run: int = 0,
) -> pd.DataFrame:
    """Return the features that a linear learner would get, with a row for each state.

    Args:
        source: A source that lists its states, or whose states are continuous.
        features: Any form that `rlsim.LinearLearner` takes, with the same default.
        predict: "q" for a row for each state and action.
        probes: For continuous states, those that get a row, in any form that `rlsim.run` takes.
            A count draws them under the source's own policy. The index has their parts.
        seed: The experiment's seed, if probes are drawn, or the source draws its features anew for
            each run.
        run: The number of the run to show, for such a source.
    """
    if predict not in ("v", "q"):
        raise unknown("predict", predict, "vq")
    found = as_source(source)
    # Any discount below 1 will do, and with it no policy can be refused for never ending.
    problem = posed(found, (), None if found.default_gamma < 1 else 0.0, None, None, predict)[0]
    seed, run = checked_count("seed", seed), checked_count("run", run)
    if problem.is_continuous:  # with no discount, the probes' returns cost next to nothing
        problem = with_probes(attrs.evolve(problem, gamma=0.0), Probing(probes, seed=seed))
    elif probes is not None:
        raise InputError(
            "probes are for continuous states, and this source's are finite; leave them out"
        )
    if not len(problem.states):
        raise InputError("this source finds its states as it goes, so they cannot be listed")
    played = Run(
        problem=problem,
        budget=Budget("step", 1, 1),
        index=run,
        seed=seed,
        sample=sample_number(found),
    )
    basis, ends = _basis(problem, features, feature_rng(played)), problem.terminal
    columns = pd.DataFrame(basis.names).set_index(list(basis.names)).index
    if problem.is_continuous:
        index = pd.DataFrame(problem.states.parts).set_index(list(problem.states.parts)).index
        return pd.DataFrame(np.array(basis.matrix), index, columns)
    shown = np.flatnonzero(~ends)
    return pd.DataFrame(basis.matrix[shown], problem.states.pandas_index(shown), columns)


def _basis(problem: Problem, features: Any, rng: np.random.Generator) -> Basis:
    view = View(problem)
    chosen = own_features(view.problem, rng) if features is None else one_set_of_features(features)
    basis = basis_for(chosen, view.problem)
    return view.real_basis(basis) or basis
