"""`rlsim.fit_model`: the MDP in which each outcome has the share that it has in a log."""

from collections.abc import Mapping
from typing import Any, ClassVar, Unpack

import attrs
import numpy as np
import pandas as pd
from scipy import sparse

from rlsim.core.alignment import has_labels
from rlsim.core.arrays import Floats, Ints, Mask
from rlsim.core.errors import InputError, say_once
from rlsim.core.files import is_path
from rlsim.core.problem import Task
from rlsim.mdp.model import Model
from rlsim.mdp.policies import policy_for_data
from rlsim.mdp.solver import fixed_point
from rlsim.mdp.source import ModelSource
from rlsim.offline.averages import ratio
from rlsim.offline.discounted import DiscountedRecording
from rlsim.offline.recording import Recording
from rlsim.offline.returns.evidence import Evidence
from rlsim.offline.returns.markov import Surprises
from rlsim.offline.source import as_recorded
from rlsim.offline.staying import doubtful_stays
from rlsim.offline.support import MOST_UNSEEN
from rlsim.offline.targets import Sequels
from rlsim.specs import keywords, parameters
from rlsim.specs.source_keywords import OfALog

_OUTCOME = ["state", "action", "next_state", "terminated", "reward"]
_LONGEST = 100
"""In a log of longer episodes, what is unseen is judged over this many steps."""


@attrs.define(slots=False, kw_only=True)
class FittedModel(ModelSource):
    """A model counted from a log. Its default policy takes actions as often as the log did."""

    default_policy: ClassVar[str] = "logged"

    fitted: Model = attrs.field(repr=False)
    counts: Any = attrs.field(repr=False)
    """Shaped [state, action]: how often each was logged."""
    log_gamma: float = 1.0

    @property
    def default_gamma(self) -> float:  # type: ignore[override]
        return self.log_gamma

    def build(self) -> Model:
        return self.fitted

    def named_policies(self) -> Mapping[str, Floats]:
        return {"logged": ratio(self.counts * 1.0, self.counts.sum(axis=1, keepdims=True))}

    def policy(self, given: Any, gamma: float, role: str = "policy") -> Floats:
        model = self.model
        if has_labels(given) or is_path(given):  # which may name states that the log lacks
            given, actions = policy_for_data(
                given, model.states, model.actions, ~model.terminal, role
            )
            logged = np.pad(self.counts, [(0, 0), (0, len(actions) - len(model.actions))]) > 0
            for state, action in np.argwhere((given > 0) & ~logged & ~model.terminal[:, None])[:1]:
                raise InputError(
                    f"in state {model.states[state]!r} the {role} takes action "
                    f"{actions.item(action)!r}, which was never logged there; "
                    "rlsim.estimate_return gives its worst and best case"
                )
            given = given[:, : len(model.actions)]
        policy = super().policy(given, gamma, role)
        taken = self.counts[model.state, model.action] * model.probability
        taken *= policy[model.state, model.action] > 0
        steps = model.state, model.next_state, model.terminated, model.reward
        for state in np.flatnonzero(_idle_by_chance(len(model.states), *steps, taken))[:1]:
            raise InputError(
                f"in state {model.states[state]!r} the {role} takes steps that the log shows too "
                "seldom, and only staying put; rlsim.estimate_return gives its worst and best case"
            )
        return policy

    @property
    def outcomes(self) -> pd.DataFrame:
        """The table that the source `model` reads, with how often each action was `logged`."""
        model = self.model
        return pd.DataFrame(
            {
                "state": model.states.labels[model.state],
                "action": model.actions[model.action],
                "next_state": model.states.labels[model.next_state],
                "probability": model.probability,
                "reward": model.reward,
                "terminated": model.terminated,
                "logged": self.counts[model.state, model.action],
            }
        )


@keywords.checked
def fit_model(
    source: Any, *, start: Any = None, time_limit: int | None = None, **reading: Unpack[OfALog]
) -> FittedModel:
    """The counted model of a log, as a source to solve, to improve on or to draw from.

    Each outcome of a state and action has the share that it has in the log. States and actions
    keep the log's order, and a state has only the actions that were logged there. The default
    policy takes them as often as the log did. A policy that was chosen on a log looks better on
    that log than it is, so judge it on other episodes.

    The model's `outcomes` is a table that the source `model` reads, with how often each action was
    `logged`. Give `start` and `policy` when you read it back, since it holds neither.

    Args:
        source: A recorded source, or a DataFrame or path to read as a log.
        start: Where episodes start, if not as they do in the log.
        time_limit: Cut each drawn episode after this many steps.
        **reading: The remaining keywords, such as `episode` and `state`, say how to read a
            DataFrame or path. `rlsim list log` describes each.

    Varying probabilities:
        If a state and action has five rows or more, each counts in inverse proportion to its
        logged probability. That costs precision where some are tiny. If the choices depended only
        on the state and the date, give `probability=False` for plain counts.

    What the log does not show:
        A cut step goes where similar steps went, if its next state is unknown or is never left.
        The log is refused if steps with no known future exceed both 5% of its terminations and one
        step in 2,000, whether in the log or in the model's own episodes, which are never cut.

        A state that is seen only to stay put, unpaid and under 100 times, has no
        value, and a policy that would stay put on so little evidence is refused. rlsim warns if
        the log shows that its states hide something.
    """
    found = as_recorded(source, reading)
    recording = found.recording(Task(gamma=found.default_gamma)).sorted_by_content()
    data = DiscountedRecording(recording, found.default_gamma)
    steps, n_states = data.steps, len(recording.states)
    moves = steps.node, steps.after, steps.discount == 0, steps.reward, np.ones(len(steps.node))
    is_left = recording.counts.any(axis=1) & ~_idle_by_chance(steps.n_nodes, *moves)[:n_states]
    counts, state = recording.counts, recording.columns["state"]
    outcomes = _counted(recording, is_left)
    starts = np.bincount(state[recording.bounds[:-1]], minlength=n_states) * is_left
    if refutation := Surprises.of(Evidence.of(data, None, 0)).refutation:
        say_once(f"for this log, {refutation}")
    model = Model.from_outcomes(
        recording.states,
        [0] if recording.actions is None else recording.actions,
        **{name: outcomes[name].to_numpy() for name in _OUTCOME},
        probability=outcomes["count"].to_numpy() / counts[outcomes["state"], outcomes["action"]],
        terminal=~is_left,
        start=starts / starts.sum(),
    )
    given = {
        "fitted": model,
        "counts": counts * is_left[:, None],
        "start": start,
        "time_limit": time_limit,
    }
    given["log_gamma"] = found.default_gamma
    fitted = parameters.build(FittedModel, given, "fit_model")
    _ = fitted.model  # now, so that a bad start is refused here
    return fitted


def _idle_by_chance(
    n: int, node: Ints, after: Ints, ends: Mask, reward: Floats, taken: Floats
) -> Mask:
    """The nodes that a model would take for ends worth 0, though the log does not show it."""
    chance, pays = doubtful_stays(n, node, after, ends, reward, taken)
    return (chance > 0) & ~pays


def _counted(recording: Recording, is_left: Mask) -> pd.DataFrame:
    """Each distinct outcome, with its `count`. A step that went on unseen is shared among some."""
    steps = pd.DataFrame({name: recording.columns.get(name, 0) for name in _OUTCOME})
    after, going_on = _known_destinations(recording, is_left), ~recording.columns["terminated"]
    sequels = Sequels.of(recording, after)
    lost = ~np.isin(sequels.borrowed, sequels.lent)
    unseen = going_on & (after != recording.destinations)
    unseen[sequels.borrowers[lost]] = True

    # The few steps that have no like step are like any that went on.
    moved, mended = after[going_on & (after >= 0)], after.copy()
    moved = moved if len(moved) else recording.columns["state"]
    mended[sequels.borrowers[lost]] = np.random.default_rng(0).choice(moved, lost.sum())
    steps["next_state"], steps["count"] = mended, recording.inverse_probability_weights
    lenders = pd.DataFrame({"sequel": sequels.lent, "next_state": after[sequels.lenders]})
    lenders["share"] = recording.inverse_probability_weights[sequels.lenders]
    shares = lenders.groupby(["sequel", "next_state"]).sum().reset_index()
    shares["share"] /= shares.groupby("sequel")["share"].transform("sum")
    borrowers = steps.iloc[sequels.borrowers].assign(sequel=sequels.borrowed)
    borrowers["paid"] = borrowers["reward"] * borrowers["count"]
    totals = borrowers.groupby(["sequel", "state", "action", "terminated"])[["paid", "count"]].sum()
    shared = totals.reset_index().merge(shares, on="sequel")
    shared["reward"] = shared["paid"] / shared["count"]
    shared["count"] *= shared["share"]
    seen = steps[steps["next_state"] >= 0]
    outcomes = pd.concat([seen, shared[seen.columns]]).groupby(_OUTCOME, as_index=False).sum()
    if unseen.any():
        # A step can be rare in the log only because most episodes were cut before they got there.
        for weights in np.ones(len(unseen)), _weights_in_whole_episodes(recording, outcomes):
            _refuse_unseen(recording, np.flatnonzero(unseen), weights)
    return outcomes


def _weights_in_whole_episodes(recording: Recording, outcomes: pd.DataFrame) -> Floats:
    """For each step, how often the model's episodes visit its state, over how often the log did."""
    state, n = recording.columns["state"], len(recording.states)
    going_on = 1 - 1 / (1 + len(state))  # so that an endless episode is as long as the log
    moves = outcomes.assign(
        chance=going_on * outcomes["count"] / outcomes.groupby("state")["count"].transform("sum")
    )[~outcomes["terminated"]]
    matrix = sparse.csr_array((moves["chance"], (moves["state"], moves["next_state"])), (n, n))
    starts = np.bincount(state[recording.bounds[:-1]], minlength=n).astype(float)
    visits = fixed_point(matrix, starts, transposed=True)
    return ratio(visits, np.bincount(state, minlength=n).astype(float))[state]


def _known_destinations(recording: Recording, is_left: Mask) -> Ints:
    """Each step's next state, or -1 if the log does not say, or never shows it being left."""
    state, after = recording.columns["state"], recording.destinations
    is_left = np.append(is_left, False)
    return np.where(recording.columns["terminated"], state, np.where(is_left[after], after, -1))


def _refuse_unseen(recording: Recording, steps: Ints, weights: Floats) -> None:
    """A model must say what follows each of these steps, so they have to be rare."""
    endings = weights[recording.columns["terminated"]].sum()
    if weights[steps].sum() <= MOST_UNSEEN * max(endings, weights.sum() / _LONGEST):
        return
    after, state = (recording.columns[name][steps] for name in ("next_state", "state"))
    if 2 * np.count_nonzero(after >= 0) >= len(steps):
        name = recording.states[np.bincount(after[after >= 0]).argmax()]
        cause = f"a state that the log never shows being left, such as {name!r}"
        remedy = "use coarser states, or mark those episodes as terminated if they ended there"
    else:
        name = recording.states[np.bincount(state[after < 0]).argmax()]
        cause = f"an unknown state, as those from {name!r} are, and no like step says which"
        remedy = "give next_state, or use coarser states"
    episodes = len(np.unique(recording.bounds.searchsorted(steps, "right")))
    raise InputError(
        f"this log has no model: {episodes:,} of its episodes are cut in {cause}; {remedy}"
    )
