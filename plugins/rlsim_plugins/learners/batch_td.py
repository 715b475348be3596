from typing import Any

import attrs
import numpy as np
import pandas as pd
from scipy import sparse

import rlsim

_LARGEST_DENSE = 100


@attrs.define(slots=False, kw_only=True)
class BatchTD(rlsim.Learner):
    """Batch TD(0): the exact values of the model counted from the data so far.

    Off-policy, each step is counted with its importance ratio as its weight. A state with no data
    keeps its `initial` value. So does any set of states that the data never leaves, if every step
    among them has the discount 1.
    """

    uses_rho = True
    one_step = True

    @rlsim.hookimpl
    def on_run_start(self, run: rlsim.Run) -> None:
        self.prior = self._values.copy()
        # Sums over the steps so far, each weighted by its rho.
        self.visits, self.rewards, self.leaks = np.zeros((3, run.n_states))
        self.moves: rlsim.Array = np.empty(0, np.int64)  # each is state * n_states + next_state
        self.discounts: rlsim.Array = np.empty(0)
        self.uncounted: list[rlsim.Transitions] = []
        self.backlog = 0
        self.may_be_closed = self.ever_cut = run.nested  # a parent's steps need not join up

    @rlsim.hookimpl
    def on_transitions(self, batch: rlsim.Transitions) -> None:
        self.uncounted.append(batch)
        self.backlog += len(batch)
        self._solved = False
        if self.backlog > max(len(self.moves), len(self.visits), 10_000):  # keeps counting linear
            self.count()

    @property
    def values(self) -> rlsim.Floats:
        """Solved when read, since most batches are followed by no checkpoint."""
        if not self._solved:
            self.count()
            self.values = self.solve()
        return self._values

    @values.setter
    def values(self, table: rlsim.Floats) -> None:
        self._values, self._solved = table, True

    def count(self) -> None:
        if not self.uncounted:
            return
        batch, n = rlsim.Transitions.join(self.uncounted), len(self.visits)
        self.uncounted, self.backlog = [], 0
        state, rho = batch.state.copy(), batch.rho.copy()
        # Added step by step, so that the sums round alike however often they are read.
        np.add.at(self.visits, state, rho)
        np.add.at(self.rewards, state, rho * batch.reward)
        np.add.at(self.leaks, state, rho * (1.0 - batch.discount))
        codes, self.moves = pd.factorize(np.append(self.moves, state * n + batch.next_state))
        self.discounts = np.bincount(codes, np.append(self.discounts, rho * batch.discount))
        # While every episode has terminated, every state has a way out.
        self.ever_cut |= bool(batch.truncated.any() or not rho.all())
        self.may_be_closed = self.ever_cut or not batch.terminated[-1]

    def solve(self) -> rlsim.Floats:
        n = len(self.visits)
        state, next_state = np.divmod(self.moves, n)
        keeps_prior = self.visits == 0
        if self.may_be_closed and not (keeps_prior | (self.leaks > 0)).all():
            graph = sparse.csr_array((self.discounts, (state, next_state)), shape=(n, n))
            keeps_prior |= rlsim.closed_classes(graph, self.leaks > 0) >= 0
        per_visit = np.divide(1.0, self.visits, out=np.zeros(n), where=~keeps_prior)
        chances = self.discounts * per_visit[state]
        weights: Any
        if n <= _LARGEST_DENSE:
            weights = np.bincount(self.moves, chances, n * n).reshape(n, n)
        else:
            weights = sparse.csr_array((chances, (state, next_state)), shape=(n, n))
        rewards = np.where(keeps_prior, self.prior, self.rewards * per_visit)
        leaks = np.where(keeps_prior, 1.0, self.leaks * per_visit)
        return rlsim.fixed_point(weights, rewards, leaks=leaks)
