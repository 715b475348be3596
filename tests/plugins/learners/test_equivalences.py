"""Learners that must equal each other, or a literal reading of their definition."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlsim
from rlsim.compiler.marking import is_compiled
from rlsim.specs import registry
from tests.helpers import (
    Rebatched,
    close,
    episodes_of,
    random_mdp,
    schedules,
    settings_of_runs,
    table,
)

lambdas = st.sampled_from([0.0, 0.4, 0.9, 1.0])
PARAMETERS = {
    "td0": {},
    "n-step": {"n": st.integers(1, 12)},
    "mc": {
        "visit": st.sampled_from(["every", "first", "start"]),
        "horizon": st.sampled_from([None, 1, 3]),
        "drop_cut": st.booleans(),
        "weighting": st.sampled_from(["ordinary", "weighted"]),
    },
    "td-lambda": {
        "lam": lambdas,
        "trace": st.sampled_from(["replacing", "accumulating"]),
        "offline": st.booleans(),
    },
    "true-online": {"lam": lambdas},
    "lambda-return": {"lam": lambdas, "offline": st.booleans()},
    "waiting-td": {"period": st.integers(1, 20)},
}


@pytest.mark.parametrize("name", PARAMETERS)
def test_a_twin_or_a_compiled_form_equals_its_textbook_class(name):
    cls = registry.find(name, rlsim.Learner)
    assert is_compiled(cls) or registry.twin_for(cls)
    compared = []

    @given(settings_of_runs(), schedules, st.fixed_dictionaries(PARAMETERS[name]), st.data())
    def holds(setting, schedule, parameters, data):
        source, keywords = setting
        if cls.uses_rho and data.draw(st.booleans()):
            target = data.draw(st.sampled_from([[0.7, 0.3], [1.0, 0.0]]))
            keywords |= {"policy": np.tile(target, (source.n_states, 1)), "behaviour": "uniform"}
        keywords |= {
            "every": data.draw(st.sampled_from([1, 7, 200])),
            "predict": data.draw(st.sampled_from("vq")),
        }
        learners = rlsim.learner(name, initial=0.5, **schedule, **parameters)
        try:
            plain = rlsim.run(source, learners, compiled=False, **keywords)
        except rlsim.InputError:
            return
        fast = rlsim.run(source, learners, **keywords)
        close(fast.values["value"], plain.values["value"])
        close(fast.metrics["rmse"], plain.metrics["rmse"])
        compared.append(parameters)

    holds()
    assert len(compared) >= 5


@pytest.mark.parametrize("visit", ["every", "first", "start"])
@pytest.mark.parametrize("more", [{}, {"horizon": 3}, {"drop_cut": True}])
@pytest.mark.parametrize("weighting", ["ordinary", "weighted"])
def test_every_kind_of_monte_carlo_has_an_equal_twin(visit, more, weighting):
    source = Rebatched(inner=random_mdp(1, time_limit=6), size=4)
    learner = rlsim.learner("mc", visit=visit, weighting=weighting, initial=1, **more)
    keywords = {"episodes": 60, "policy": np.tile([0.8, 0.2], (5, 1)), "behaviour": "uniform"}
    close(*(table(source, learner, compiled=compiled, **keywords) for compiled in (True, False)))


@pytest.mark.parametrize("target", [[0.5, 0.5], [0.8, 0.2], [1.0, 0.0]])
@pytest.mark.parametrize("schedule", [{}, {"alpha": 0.1}])
def test_offline_traces_have_an_equal_twin(target, schedule):
    learner = rlsim.learner("td-lambda", offline=True, **schedule)
    keywords = {"episodes": 30, "policy": np.tile(target, (5, 1)), "behaviour": "uniform"}
    close(*(table(random_mdp(1), learner, compiled=c, **keywords) for c in (True, False)))


@pytest.mark.parametrize("learner", ["td-lambda", "true-online"])
@pytest.mark.parametrize("lam", [0.5, 0.99])
def test_lazy_traces_stay_exact_over_a_long_stream(learner, lam):
    garnet, spec = rlsim.source("garnet", states=300), rlsim.learner(learner, lam=lam, alpha=0.2)
    close(*(table(garnet, spec, steps=5000, every=5000, compiled=c) for c in (True, False)), 1e-10)


@pytest.mark.parametrize("gamma", [0.0, 1e-3, 0.5, 0.999])
def test_long_windows_are_stable_at_any_gamma(gamma):
    spec = rlsim.learner("n-step", n=512, alpha=0.1)
    close(*(table("garnet", spec, steps=1500, gamma=gamma, compiled=c) for c in (True, False)))


@given(settings_of_runs(), schedules, st.booleans())
def test_one_step_and_lambda_zero_are_td0(setting, schedule, compiled):
    source, keywords = setting
    reduced = [
        rlsim.learner("td0", **schedule),
        rlsim.learner("n-step", n=1, **schedule),
        rlsim.learner("td-lambda", lam=0, **schedule),
        rlsim.learner("td-lambda", lam=0, trace="accumulating", **schedule),
        rlsim.learner("true-online", lam=0, **schedule),
        rlsim.learner("waiting-td", period=1, **schedule),
    ]
    td0, *others = table(source, reduced, compiled=compiled, **keywords).reshape(len(reduced), -1)
    close(others, [td0] * len(others))


@given(settings_of_runs(continuing=False), schedules, st.booleans())
def test_n_as_long_as_the_episode_is_every_visit_monte_carlo(setting, schedule, compiled):
    source, keywords = setting
    longest = max(map(len, episodes_of(source, **keywords)))
    learners = [rlsim.learner("mc", **schedule), rlsim.learner("n-step", n=longest, **schedule)]
    close(*table(source, learners, compiled=compiled, **keywords).reshape(2, -1))


@given(settings_of_runs(continuing=False), lambdas, st.booleans())
def test_offline_the_backward_view_is_the_forward_view(setting, lam, compiled):
    source, keywords = setting
    common = {"lam": lam, "alpha": 0.05, "offline": True, "initial": 0.3}
    views = [
        rlsim.learner("td-lambda", trace="accumulating", **common),
        rlsim.learner("lambda-return", **common),
    ]
    close(*table(source, views, compiled=compiled, **keywords).reshape(2, -1))


def online_lambda_return(episodes, n_states, alpha, lam, gamma):
    """After each step, redo the episode's updates with λ-returns truncated at that step."""
    values = np.full(n_states, 0.3)
    for steps in episodes:
        states, rewards, tables = steps["state"].tolist(), steps["reward"].tolist(), [values]
        estimates = []
        for h, step in enumerate(steps.itertuples(), 1):
            estimates.append(0.0 if step.terminated else tables[-1][step.next_state])
            values = tables[0].copy()
            for t in range(h):
                returns = [
                    sum(gamma**k * rewards[t + k] for k in range(n))
                    + gamma**n * estimates[t + n - 1]
                    for n in range(1, h - t + 1)
                ]
                weights = [(1 - lam) * lam**n for n in range(h - t - 1)] + [lam ** (h - t - 1)]
                values[states[t]] += alpha * (np.dot(weights, returns) - values[states[t]])
            tables.append(values)
    return values


@given(st.integers(0, 50), lambdas, st.sampled_from([0.6, 1.0]), st.booleans())
def test_true_online_is_the_online_lambda_return_algorithm(seed, lam, gamma, compiled):
    source, keywords = random_mdp(seed, time_limit=8), {"episodes": 4, "gamma": gamma}
    expected = online_lambda_return(episodes_of(source, **keywords), 4, 0.4, lam, gamma)
    spec = rlsim.learner("true-online", lam=lam, alpha=0.4, initial=0.3)
    close(table(source, spec, compiled=compiled, **keywords), expected)


@pytest.mark.parametrize("compiled", [True, False])
def test_default_monte_carlo_is_the_mean_return(compiled):
    returns = {}
    for steps in episodes_of(random_mdp(3), episodes=50):
        for state, total in zip(steps["state"], steps["reward"][::-1].cumsum()[::-1], strict=True):
            returns.setdefault(state, []).append(total)
    expected = [np.mean(returns[state]) for state in range(4)]
    close(table(random_mdp(3), "mc", episodes=50, compiled=compiled), expected)


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize(("gamma", "window"), [(0.5, 20), (0.0, 1)])  # 0.5^20 ≤ 1e-6 < 0.5^19
def test_monte_carlo_keeps_a_bounded_window_on_a_continuing_stream(gamma, window, compiled):
    constant = rlsim.source("model", transitions=[[1.0]], rewards=[1.0])
    metrics = rlsim.run(constant, "mc", steps=50, gamma=gamma, compiled=compiled).metrics
    errors = metrics.set_index("step")["rmse"]
    assert errors[2 * window - 1] == 1 / (1 - gamma)
    assert errors[2 * window] < 2e-6


def test_a_subclass_runs_its_own_code():
    class Doubled(registry.find("td0", rlsim.Learner)):
        @rlsim.hookimpl
        def on_transition(self, transition):
            super().on_transition(transition._replace(reward=2 * transition.reward))

    single, double = table("gridworld", ["td0", Doubled], episodes=5).reshape(2, -1)
    close(double, 2 * single)
