"""Rules that use between them all that can be compiled. Those in `BRANCHING` cannot share lanes."""

import math
from typing import NamedTuple

import attrs
import numpy as np

import rlsim

RULES, BRANCHING = [], set()
LIMITS = {"low": -0.5, "high": 0.75}
KERNEL = np.array([0.25, 0.5, 0.25])


def rule(cls):
    RULES.append(cls)
    return rlsim.compiled(cls)


def branching(cls):
    BRANCHING.add(cls)
    return rule(cls)


def clipped(error, low=LIMITS["low"], *, high):
    return min(max(error, low), high)


@attrs.define(slots=False)
class Base(rlsim.Learner):
    """Its tables show the type and the value of every attribute, as Python's hooks see them."""

    alpha: float = 0.1
    beta: float = 0.5
    uses_rho = True

    def error(self, t):
        return t.reward + t.discount * self.values[t.next_state] - self.values[t.state]

    @rlsim.hookimpl
    def on_run_end(self):
        held = {k: v for k, v in vars(self).items() if k[0] != "_" and not callable(v)}
        held.pop("rng", None)
        columns = {"name": [], "text": [], "number": []}
        for name, value in sorted(held.items()):
            is_text = isinstance(value, str | None)
            for number in [0.0] if is_text else np.ravel(np.array(value, float)):
                columns["name"].append(name)
                columns["text"].append(str(value) if is_text else "")
                columns["number"].append(number)
        return {"attributes": columns}


@rule
@attrs.define
class Helpers(Base):
    @rlsim.hookimpl
    def on_transition(self, transition):
        t = transition
        self.values[t.state] += self.rate * t.rho * clipped(self.error(t), high=LIMITS["high"])

    @property
    def rate(self):
        return self.squashed(self.alpha) * self.__half()

    @staticmethod
    def squashed(x):
        return math.tanh(x)

    def __half(self):
        return self.beta / 2


@rule
@attrs.define
class Inherits(Helpers):
    @rlsim.hookimpl
    def on_transition(self, transition):
        super().on_transition(transition._replace(reward=np.sign(transition.reward)))

    def error(self, t):
        return super().error(t) * (2.0 if t.terminated else 1.0)


@branching
@attrs.define
class Hysteretic(Base):
    @rlsim.hookimpl
    def on_transition(self, transition):
        delta = self.error(transition)
        if -0.01 < delta < 0.01:
            return
        rate = self.alpha if delta > 0 else self.alpha * self.beta
        self.values[transition.state] += rate * delta


@rule
@attrs.define
class Counters(Base):
    @rlsim.hookimpl
    def on_run_start(self, run):
        self.steps, self.mass, self.average, self.seen_end = 0, 0, 0, False
        self.visits = np.zeros(run.n_states, int)

    @rlsim.hookimpl
    def on_transition(self, transition):
        t = transition
        self.steps += 1
        self.mass += 0.5
        self.visits[t.state] += 1
        self.seen_end = self.seen_end or t.terminated
        delta = self.error(t) - self.average
        self.average += self.beta * self.alpha * delta
        self.values[t.state] += self.alpha * delta / self.visits[t.state] ** 0.7
        if self.steps % 7 == 0:
            self.alpha *= 1 - 1 / (1 + self.mass)


@rule
@attrs.define
class Traces(Base):
    @rlsim.hookimpl
    def on_run_start(self, run):
        self.z = np.zeros(run.n_states)

    @rlsim.hookimpl
    def on_transition(self, transition):
        t, z = transition, self.z
        z[t.state] += 1.0
        z *= min(t.rho, 1.0)
        self.values += self.alpha * self.error(t) * z
        z *= t.discount * self.beta
        z[z < 1e-3] = 0

    @rlsim.hookimpl
    def on_episode_end(self):
        self.z.fill(0)


@rule
@attrs.define
class Rebinding(Base):
    """Each name must keep its array, and two names for one array must stay so."""

    @rlsim.hookimpl
    def on_run_start(self, run):
        self.z, self.other, self.same = (np.full(run.n_states, x) for x in (0.0, 1.0, 2.0))

    @rlsim.hookimpl
    def on_transition(self, transition):
        t, before = transition, self.z
        self.z = self.z * self.beta + np.eye(len(before))[t.state]
        self.same += 0.125
        self.values = self.values + self.alpha * self.error(t) * (self.z - 0.5 * before)
        self.values, self.other = self.other, self.values
        if t.action:
            self.same, self.tail = self.z, self.values[1:]


@rule
@attrs.define
class RebindingInPython(Rebinding):
    @rlsim.hookimpl
    def on_checkpoint(self):
        self.same[0] += 1.0
        return {"z": self.z, "same": float(self.same is self.z)}


@rule
@attrs.define
class Window(Base):
    n: int = 3

    @rlsim.hookimpl
    def on_run_start(self):
        self.states, self.rewards, self.held = np.zeros(self.n, int), np.zeros(self.n), 0

    @rlsim.hookimpl
    def on_transition(self, transition):
        t = transition
        self.states[self.held], self.rewards[self.held] = t.state, t.reward
        self.held += 1
        estimate = 0.0 if t.terminated else self.values[t.next_state]
        while self.held == self.n or (self.held and (t.terminated or t.truncated)):
            target = estimate
            for reward in reversed(self.rewards[: self.held]):
                target = reward + self.gamma * target
            self.values[self.states[0]] += self.alpha * (target - self.values[self.states[0]])
            self.states[:-1], self.rewards[:-1] = self.states[1:], self.rewards[1:]
            self.held -= 1


@rule
@attrs.define
class Loops(Base):
    @rlsim.hookimpl
    def on_transition(self, transition):
        t, total = transition, 0
        for offset, weight in enumerate(KERNEL, -1):
            if t.state + offset < 0:
                continue
            if t.state + offset == len(self.values):
                break
            total += weight * self.values[t.state + offset]
        else:
            total *= self.beta
        older = newer = self.values * 1.0
        for _ in range(t.state % 3):
            older, newer = newer, np.roll(newer, 1) * 0.5 + older * 0.25
        self.values[t.state] += self.alpha * (self.error(t) + 0.1 * (total - older[0] + newer[0]))


@rule
@attrs.define
class Gradient(Base):
    @rlsim.hookimpl
    def on_run_start(self, run):
        self.features = np.random.default_rng(0).random((run.n_states, 3))
        self.w, self.h = np.zeros(3), np.zeros(3)

    @rlsim.hookimpl
    def on_transition(self, transition):
        t, w, h = transition, self.w, self.h
        x, y = self.features[t.state], t.discount * self.features[t.next_state]
        delta = t.reward + w @ y - w @ x
        w += self.alpha * t.rho * (delta * x - (x @ h) * y)
        h += self.alpha * self.beta * (t.rho * delta - h @ x) * x
        self.values[:] = self.features @ w


@rule
@attrs.define
class Matrices(Base):
    @rlsim.hookimpl
    def on_run_start(self, run):
        self.successors, self.rewards = np.eye(run.n_states), np.zeros(run.n_states)

    @rlsim.hookimpl
    def on_transition(self, transition):
        t, m = transition, self.successors
        here = np.zeros(len(m))
        here[t.state] = 1
        m += self.alpha * np.outer(m[:, t.state], here + t.discount * m[t.next_state] - m[t.state])
        self.rewards[t.state] += self.beta * (t.reward - self.rewards[t.state])

    @property
    def values(self):
        return self.successors @ self.rewards

    @values.setter
    def values(self, table):
        pass


@rule
@attrs.define
class Noisy(Base):
    @rlsim.hookimpl
    def on_transition(self, transition):
        noise = self.rng.normal(0, self.beta) + self.rng.integers(3) * self.rng.random()
        self.values[transition.state] += self.alpha * (self.error(transition) + noise)

    @rlsim.hookimpl
    def on_checkpoint(self):
        return {"drawn": self.rng.random()}


class Outcome(NamedTuple):
    reward: float
    discount: float = 0.0


@branching
@attrs.define
class Replay(Base):
    @rlsim.hookimpl
    def on_run_start(self, run):
        self.after, self.paid = np.full(run.n_states, -1), np.zeros((run.n_states, 2))

    @rlsim.hookimpl
    def on_transition(self, transition):
        t = transition
        self.after[t.state], self.paid[t.state] = t.next_state, Outcome(t.reward, t.discount)
        for _ in range(2):
            state = self.rng.choice(np.flatnonzero(self.after >= 0))
            reward, discount = self.paid[state]
            step = t._replace(state=state, reward=reward, discount=discount)
            self.values[state] += self.alpha * self.error(
                step._replace(next_state=self.after[state])
            )


@rule
@attrs.define
class Remembers(Base):
    """Attributes that are None, unset or strings."""

    @rlsim.hookimpl
    def on_run_start(self):
        self.previous, self.mood = None, "new"

    @rlsim.hookimpl
    def on_transition(self, transition):
        if self.previous is not None:
            self.values[self.previous.state] += self.alpha * self.beta * self.error(self.previous)
        if hasattr(self, "last_end") and self.mood in ("glad", "new"):
            self.values[self.last_end] += self.alpha * self.error(transition)
        self.previous, self.mood = transition, "glad" if transition.reward > 0 else "sad"

    @rlsim.hookimpl
    def on_episode_end(self):
        self.last_end, self.previous = self.previous.state, None


@rule
@attrs.define
class EndsInPython(Base):
    @rlsim.hookimpl
    def on_run_start(self, run):
        self.pending, self.lengths = np.zeros(run.n_states), []
        self._tables = {"pending": self.pending}

    @rlsim.hookimpl
    def on_transition(self, transition):
        self.pending[transition.state] += self.alpha * self.error(transition)

    @rlsim.hookimpl
    def on_episode_end(self, episode):
        self.lengths.append(len(episode))
        self.values = self.values + self._tables["pending"] / max(self.lengths)
        self.pending *= self.beta
        self.alpha = round(self.alpha * 0.9, 6)


@branching
@attrs.define
class Overlapping(Base):
    @rlsim.hookimpl
    def on_run_start(self):
        self.backward = self.values[::-1]

    @rlsim.hookimpl
    def on_transition(self, transition):
        self.values[transition.state] += self.alpha * self.error(transition)
        self.values -= 0.1 * self.beta * self.backward


@rule
@attrs.define(slots=False)
class Scheduled(rlsim.ScheduledLearner):
    beta: float = 0.5
    uses_rho = True

    @rlsim.hookimpl
    def on_transition(self, transition):
        t, v = transition, self.values
        alpha = self.step_size(t.state, t.discount, t.next_state, t.rho, lam=self.beta)
        v[t.state] += alpha * t.rho * (t.reward + t.discount * v[t.next_state] - v[t.state])
