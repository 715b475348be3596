"""Blackjack as in the lectures: no splitting, no doubling and no bonus for a natural."""

import collections
import functools
import itertools
from collections.abc import Iterator, Mapping

import attrs
import numpy as np
from attrs import validators

import rlsim

STICK, HIT = 0, 1
_CARDS = {card: (4 if card == 10 else 1) / 13 for card in range(1, 11)}
_STATES = list(itertools.product(range(12, 22), range(1, 11), (False, True)))
_INDEX = {state: index for index, state in enumerate(_STATES)}

State = tuple[int, int, bool]
Hand = tuple[int, bool]
"""The total, and whether an ace in it counts as 11."""


@attrs.define(slots=False, kw_only=True)
class Blackjack(rlsim.ModelSource):
    """Blackjack against a dealer who sticks on 17.

    The 200 states have the parts `player`, `dealer` (an ace is 1) and `usable_ace`. The actions are
    stick and hit, and a hand pays 1, 0 or −1. A natural is an ordinary 21, so it draws with a
    dealer's 21 of three cards.

    It adds the policies "stick-on-12" to "stick-on-21". By default γ is 1 and the policy is
    "stick-on-20".
    """

    default_policy = "stick-on-20"

    decks: int | None = attrs.field(default=None, validator=validators.optional(validators.ge(1)))
    """Deal each hand without replacement from a fresh shoe of this many decks. There is then no
    model, so there are no true values, `start` or `time_limit`. By default the deck is infinite.
    """

    def __attrs_post_init__(self) -> None:
        if self.decks and (self.start is not None or self.time_limit is not None):
            raise ValueError("finite decks have no model, so they take no start or time_limit")
        rlsim.refuse_oversize(2 * 8 * 52 * (self.decks or 0), "the shoe; give fewer decks")

    @property
    def has_model(self) -> bool:
        return self.decks is None

    @property
    def n_states(self) -> int:
        return len(_STATES)

    @property
    def n_actions(self) -> int:
        return 2

    def named_policies(self) -> Mapping[str, rlsim.Floats]:
        player = np.array([state[0] for state in _STATES])
        return {
            f"stick-on-{n}": np.eye(2)[np.where(player >= n, STICK, HIT)] for n in range(12, 22)
        }

    def build(self) -> rlsim.Model:
        outcomes = [
            (i, *outcome) for i, state in enumerate(_STATES) for outcome in _outcomes(*state)
        ]
        state, action, next_state, probability, reward, terminated = zip(*outcomes, strict=True)
        dealt = _drawn_to(12, (0, False))
        return rlsim.Model.from_outcomes(
            rlsim.States.from_parts(("player", "dealer", "usable_ace"), _STATES),
            ["stick", "hit"],
            state=state,
            action=action,
            next_state=next_state,
            probability=probability,
            reward=reward,
            terminated=terminated,
            start=[dealt[player, ace] * _CARDS[dealer] for player, dealer, ace in _STATES],
        )

    def problem(self, task: rlsim.Task) -> rlsim.Problem:
        if self.decks is None:
            return super().problem(task)
        infinite = Blackjack().problem(task)
        assert infinite.policy is not None
        assert infinite.behaviour is not None
        deal = functools.partial(_deal, self.decks, infinite.policy, infinite.behaviour)
        return attrs.evolve(
            infinite,
            stream=lambda rng: rlsim.LabelledStream(deal(rng), infinite.states),
            model=None,
            true_values=None,
            releases_gil=False,
        )

    def control_problem(self, gamma: float) -> rlsim.Problem:
        if self.decks is None:
            return super().control_problem(gamma)
        return attrs.evolve(
            Blackjack().control_problem(gamma),
            environment=functools.partial(_FiniteDecks, self.decks),
            model=None,
            true_values=None,
            releases_gil=False,
        )


def _add(hand: Hand, card: int) -> Hand:
    total, soft = hand
    hard = total - 10 * soft + card
    soft = (soft or card == 1) and hard <= 11
    return hard + 10 * soft, soft


def _payoff(player: int, dealer: int) -> float:
    return 1.0 if dealer > 21 else float((player > dealer) - (player < dealer))


@functools.cache
def _drawn_to(goal: int, hand: Hand) -> Mapping[Hand, float]:
    """The distribution of the hand after drawing until its total reaches `goal`."""
    ends: dict[Hand, float] = collections.defaultdict(float)
    if hand[0] >= goal:
        ends[hand] = 1.0
        return ends
    for card, chance in _CARDS.items():
        for end, onward in _drawn_to(goal, _add(hand, card)).items():
            ends[end] += chance * onward
    return ends


def _outcomes(player: int, dealer: int, ace: bool) -> Iterator[tuple[int, int, float, float, bool]]:
    """Action, next state, probability, reward and whether the hand is over."""
    here = _INDEX[player, dealer, ace]
    for (total, _), chance in _drawn_to(17, _add((0, False), dealer)).items():
        yield STICK, here, chance, _payoff(player, total), True
    for card, chance in _CARDS.items():
        total, soft = _add((player, ace), card)
        if total > 21:
            yield HIT, here, chance, -1.0, True
        else:
            yield HIT, _INDEX[total, dealer, soft], chance, 0.0, False


class _FiniteDecks(rlsim.Environment):
    """Deals each hand from a newly shuffled shoe."""

    def __init__(self, decks: int, rng: np.random.Generator) -> None:
        self.shoe, self.rng = np.repeat(np.minimum(np.arange(1, 14), 10), 4 * decks), rng

    def reset(self) -> State:
        self.cards = map(int, self.rng.permutation(self.shoe))
        self.showing = next(self.cards)
        self.hand = self.drawn_to(12, (0, False))
        return self.state

    def step(self, action: int) -> tuple[State, float, bool, bool]:
        if action == HIT:
            self.hand = _add(self.hand, next(self.cards))
            return self.state, -1.0 if self.hand[0] > 21 else 0.0, self.hand[0] > 21, False
        dealer, _ = self.drawn_to(17, _add((0, False), self.showing))
        return self.state, _payoff(self.hand[0], dealer), True, False

    @property
    def state(self) -> State:
        return self.hand[0], self.showing, self.hand[1]

    def drawn_to(self, goal: int, hand: Hand) -> Hand:
        while hand[0] < goal:
            hand = _add(hand, next(self.cards))
        return hand


def _deal(
    decks: int, policy: rlsim.Floats, behaviour: rlsim.Floats, rng: np.random.Generator
) -> Iterator[rlsim.Step]:
    table = _FiniteDecks(decks, rng)
    while True:
        state, over = table.reset(), False
        while not over:
            action = int(rng.random() < behaviour[_INDEX[state], HIT])
            rho = policy[_INDEX[state], action] / behaviour[_INDEX[state], action]
            after, reward, over, _ = table.step(action)
            yield rlsim.Step(state, reward, after, over, False, action, rho)
            state = after
