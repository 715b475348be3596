"""What several test files share."""

import linecache
import re
from pathlib import Path

import attrs
import numpy as np
import pandas as pd
import pytest
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import rlsim

ROOT = Path(__file__).parent.parent


@attrs.define
class MyTD(rlsim.Learner):
    alpha: float = 0.1

    @rlsim.hookimpl
    def on_transition(self, transition):
        t = transition
        target = t.reward + t.discount * self.values[t.next_state]
        self.values[t.state] += self.alpha * (target - self.values[t.state])


@attrs.define(slots=False, kw_only=True)
class Rebatched(rlsim.Source):
    """Another source's stream, in batches of `size`."""

    inner: object
    size: int

    def problem(self, task):
        problem = self.inner.problem(task)

        def stream(rng):
            for batch in problem.stream(rng):
                yield from (batch[i : i + self.size] for i in range(0, len(batch), self.size))

        return attrs.evolve(problem, stream=stream)


def _idle_on(hook):
    return type(f"Idle_{hook}", (rlsim.Recorder,), {hook: rlsim.hookimpl(lambda self: None)})


PACES = [(), *map(_idle_on, ["on_transitions", "on_checkpoint", "on_episode_end", "on_transition"])]
"""Recorders that make the learners stop ever more often."""


def run_cell(text, names):
    """Runs code as a notebook does, which keeps the text of each cell."""
    file = f"<cell {hash(text)}>"
    linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
    exec(compile(text, file, "exec"), names)
    return names


def source_of(problem):
    class Given(rlsim.Source):
        def problem(self, task):
            return problem

    return Given


def log_of(*episodes):
    """A log from episodes such as "A 1 B 2 end". One that does not close with `end` is cut."""
    rows = []
    for number, words in enumerate(map(str.split, episodes)):
        for state, reward, after in zip(words[::2], words[1::2], words[2::2], strict=False):
            rows.append((number, state, float(reward), after, after == "end"))
    columns = ["episode", "state", "reward", "next_state", "terminated"]
    return rlsim.source("log", data=pd.DataFrame(rows, columns=columns))


def learned(source, learner, **keywords):
    """The final table by label, without the states that have no data."""
    values = rlsim.run(source, learner, **keywords).values
    return values.set_index("state")["value"].dropna().to_dict()


def table(source, learner, **keywords):
    return rlsim.run(source, learner, **keywords).values["value"].to_numpy()


def close(actual, expected, tolerance=1e-9):
    assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def identical(first, second):
    assert first.tables.keys() == second.tables.keys()
    for name in ("metrics", "values"):
        pd.testing.assert_frame_equal(getattr(first, name), getattr(second, name), check_exact=True)
    for name, frame in first.tables.items():
        pd.testing.assert_frame_equal(frame, second.tables[name], check_exact=True)


def refused(message):
    return pytest.raises(rlsim.InputError, match=f"(?s){message}")


def lists_in(message):
    """A refusal's lists, each as {the line to paste: what it implies}."""
    blocks = re.findall(r"(?m)(?:^    .*\n)+", message)
    return [dict(re.findall(r"(?m)^    (.*?) +# (.*)$", block)) for block in blocks]


def asked(call, *arguments, **keywords):
    with refused("line to the call") as caught:
        call(*arguments, **keywords)
    return lists_in(str(caught.value))


def pasted(*lines):
    return eval(f"dict({', '.join(lines)})")


def random_arrays(seed, n_states=4, *, ends=True):
    """Transitions and rewards of an MDP with two actions. The last state is terminal."""
    rng = np.random.default_rng(seed)
    transitions = rng.dirichlet(np.ones(n_states + 1), size=(n_states + 1, 2)) + 0.05
    transitions[..., -1] *= ends
    transitions /= transitions.sum(axis=2, keepdims=True)
    return transitions, rng.normal(size=transitions.shape)


def random_mdp(seed, n_states=4, *, ends=True, **more):
    transitions, rewards = random_arrays(seed, n_states, ends=ends)
    return rlsim.source(
        "model",
        transitions=transitions,
        rewards=rewards,
        terminal=[n_states],
        axes="state,action,next_state",
        **more,
    )


def dense_values(transitions, rewards, policy, gamma):
    """By plain linear algebra, without the last state, which is terminal."""
    moves = np.einsum("sa,sat->st", policy, transitions)[:-1, :-1]
    paid = np.einsum("sa,sat,sat->s", policy, transitions, rewards)[:-1]
    return np.linalg.solve(np.eye(len(paid)) - gamma * moves, paid)


def episodes_of(source, **keywords):
    """Run 0's stream, as a list of frames."""
    stream = rlsim.run(source, "td0", recorders="stream", **keywords).tables["stream"]
    return [rows for _, rows in stream.groupby("episode")]


@st.composite
def settings_of_runs(draw, continuing=True):
    """A source and keywords for `rlsim.run`: with and without cuts, ends and discount."""
    ends = not continuing or draw(st.booleans())
    limit = draw(st.sampled_from([None, 3, 8]))
    source = random_mdp(
        draw(st.integers(0, 99)), draw(st.integers(1, 5)), ends=ends, time_limit=limit
    )
    gamma = draw(st.sampled_from([0.0, 0.3, 0.9, 1.0] if ends else [0.0, 0.3, 0.8]))
    return source, {
        "gamma": gamma,
        "steps": draw(st.integers(1, 200)),
        "seed": draw(st.integers(0, 9)),
    }


schedules = st.sampled_from(
    [{}, {"alpha": [0.05, 0.2, 0.3]}, {"alpha": [0.1, 0.4], "decay": 0.7}, {"decay": 1.0}]
)
