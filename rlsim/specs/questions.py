"""Questions as users give them: what each changes, and the sweeps over that."""

import collections
import functools
import itertools
import math
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from pathlib import PurePath
from typing import Any, Self

import attrs
import numpy as np
import pandas as pd

from rlsim.core.arrays import Ints
from rlsim.core.errors import InputError, unknown
from rlsim.core.files import is_path
from rlsim.core.problem import checked_gamma
from rlsim.core.states import States
from rlsim.specs.identity import describe, short_text, unique_labels
from rlsim.streams.labelled_transitions import LabelledTransition

PARAMETERS = ("reward", "visits", "gamma", "policy")
MOST_QUESTIONS = 100_000
_EACH = "each"
_LONGEST_SHOWN = 30
_OWN = "the source's own"


@attrs.frozen(slots=False, eq=False, kw_only=True, repr=False)
class Question:
    """One thing to predict from a stream. `rlsim.question` makes these."""

    reward: Any = None
    visits: Any = None
    gamma: Any = None
    policy: Any = None
    group: str | None = None
    """The label that the user gave."""
    swept: tuple[str, ...] = ()
    copy: str = ""
    """What tells it from an earlier one that would have had its label."""

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name in PARAMETERS if (value := getattr(self, name)) is not None}

    @functools.cached_property
    def label(self) -> str:
        shown = self.given if self.group is None else self.swept
        settings = ", ".join(f"{name}={_brief(name, self.given[name])}" for name in shown)
        if self.group is None:
            return (settings or _OWN) + self.copy
        return (f"{self.group}({settings})" if settings else self.group) + self.copy

    def described(self) -> dict[str, Any]:
        """A file goes by its name alone, since a folder may move."""
        in_file = {"policy": f"<{PurePath(self.policy).name}>"} if is_path(self.policy) else {}
        return {"label": self.label, **describe(self.given), **in_file}

    @classmethod
    def of_described(cls, described: Mapping[str, Any]) -> Self | None:
        """None if it held a function, a file or a large table, which a description only names."""
        given = {name: described[name] for name in PARAMETERS if name in described}
        if any(isinstance(value, str) and value.startswith("<") for value in given.values()):
            return None
        if isinstance(given.get("visits"), list):
            given["visits"] = tuple(given["visits"])
        return cls(group=described["label"], **given)

    def with_each(self, name: str, choices: Iterable[Any]) -> list[Self]:
        swept = tuple(each for each in PARAMETERS if each in (*self.swept, name))
        return [attrs.evolve(self, swept=swept, **{name: choice}) for choice in choices]

    def __repr__(self) -> str:
        return f"<question: {self.label}>"


def question(
    *,
    reward: float | str | Mapping[Any, float] | Callable[[LabelledTransition], Any] | Any = None,
    gamma: float | str | Mapping[Any, float] | Callable[[Any], float] | Any = None,
    policy: Any = None,
    visits: Any = None,
    label: str | None = None,
) -> Any:
    """Something to predict from a stream: a general value function.

    A question changes each step's `reward`, `discount` and `rho`, and nothing else. So any learner
    answers it, and one stream serves many. What you leave out is the run's::

        horizons = rlsim.question(gamma=[0.5, 0.9, 0.99])
        home = rlsim.question(reward=1, policy="optimal", label="steps home")
        rlsim.run("gridworld", "td0", questions=[horizons, home], steps=10_000)
        rlsim.solve("gridworld", question=home)

    Args:
        reward: What a step pays. Give a number, a mapping or Series by the state that is left (with
            0 for the rest), a function of an `rlsim.LabelledTransition`, or a log's column.
            To combine a log's columns, add a column to the log.
        gamma: The discount. Give a number, a mapping or Series by the state that is entered (with
            the run's for the rest), a function of that state's label, or a log's column. A
            discount of 0 ends the return, though the episode goes on.
        policy: The policy to evaluate, as in `rlsim.run`. The run's behaviour still acts.
        visits: In place of `reward`, a state that pays 1 when it is left. "each" sweeps all the
            states, which gives the successor representation.
        label: Its name in the column `question`. By default, its parameters.

    Sweeps:
        A list, range or array sweeps a parameter, and several make a grid. This then returns a
        list. An experiment takes up to 100,000 questions. For `visits` a tuple is one state's
        label. For `policy` only a list sweeps, and not one of numbers, which is a policy itself.

    What a question does not change:
        - Episodes end where they did. So no state that ends one can pay, and a question whose
          `reward` or `visits` names such a state is refused. Pay for the step into it by a function
          or, on a log, by a test of a column.
          With no model to tell, you are warned if the first run never leaves a state that is named.
        - "optimal" is the best policy for the source's own rewards, at the run's discount.

    Functions:
        A function must depend on its argument alone, since it may be called only once for each.

    Other policies:
        A question's `policy` needs the behaviour's chance of each action. So the source must list
        its states and have a behaviour that is a name or a table, or be a log with probabilities.
        A policy that is a function is asked about each state's label.

    True values:
        They come from the source's model. With no model, a question that has its own reward or a
        discount that varies has none. A question with no finite answer is refused. On a log,
        `rlsim.estimate` leaves such a value blank, and `rlsim.run` cannot tell.
    """
    if label is not None and not (isinstance(label, str) and label):
        raise InputError(f"a label must be text, not {label!r}")
    if reward is not None and visits is not None:
        raise InputError("visits is a kind of reward, so give a question only one of the two")
    given: dict[str, Any] = dict(zip(PARAMETERS, (reward, visits, gamma, policy), strict=True))
    swept = tuple(name for name, value in given.items() if is_sweep(name, value))
    choices = [given[name] if name in swept else [given[name]] for name in PARAMETERS]
    for name in (name for name in swept if not len(given[name])):
        raise InputError(f"the sweep over {name} is empty")
    _refuse_many(math.prod(map(len, choices)))
    checked = [
        [_checked(name, value, name in swept) for value in own]
        for name, own in zip(PARAMETERS, choices, strict=True)
    ]
    for name, own in zip(PARAMETERS, checked, strict=True):
        _refuse_repeats(name, own)
    made = [
        Question(group=label, swept=swept, **dict(zip(PARAMETERS, point, strict=True)))
        for point in itertools.product(*checked)
    ]
    return made if swept else made[0]


def is_sweep(name: str, value: Any) -> bool:
    if name == "policy":
        return isinstance(value, list) and not _are_numbers(value)
    is_array = isinstance(value, np.ndarray) and value.ndim > 0
    is_tuple = isinstance(value, tuple) and name != "visits"
    return is_array or is_tuple or isinstance(value, list | range | pd.Index)


def as_questions(given: Any, gamma: Any, *policies: Any) -> tuple[Any, list[Question]]:
    """The run's own discount and the questions, where a swept `gamma` stands for some."""
    questions = [] if given is None else _listed(given)
    if given is not None and not questions:
        raise InputError("questions is empty; give at least one, or leave it out")
    if not is_sweep("gamma", gamma):
        return gamma, questions
    gammas = [checked_gamma(each.gamma) for each in question(gamma=gamma)]
    if any(each.gamma is not None for each in questions):
        raise InputError(
            "a question has its own discount, so the run's cannot be swept too; give the sweep to "
            "the questions that need it, and one discount to the run"
        )
    if any(map(is_optimal, (*policies, *(each.policy for each in questions)))):
        raise InputError(
            '"optimal" depends on gamma, and one stream has one such policy; give one gamma to '
            "decide it, and sweep the discount in a question, as in rlsim.question(gamma=[...])"
        )
    _refuse_many(len(gammas) * len(questions))
    return None, [x for each in questions or [Question()] for x in each.with_each("gamma", gammas)]


def for_states(questions: Sequence[Question], states: States, live: Ints) -> list[Question]:
    """With `visits="each"` spelt out for the `live` states, and with labels that differ."""
    spelt: list[Question] = []
    for each in questions:
        if not (isinstance(each.visits, str) and each.visits == _EACH) or _EACH in states:
            spelt.append(each)
        elif len(states):
            _refuse_many(len(spelt) + len(live))
            spelt += each.with_each("visits", states.labels[live].tolist())
        else:
            raise InputError('visits="each" needs a source that lists its states; give a list')
    _refuse_many(len(spelt))
    labels = [each.label for each in spelt]
    return [
        each if label == unique else attrs.evolve(each, copy=unique.removeprefix(label))
        for each, label, unique in zip(spelt, labels, unique_labels(labels), strict=True)
    ]


def is_optimal(policy: Any) -> bool:
    return isinstance(policy, str) and policy == "optimal"


def _brief(name: str, value: Any) -> str:
    if name == "policy" and is_path(value):
        return PurePath(value).name  # the same wherever the folder is
    if callable(value):
        return str(getattr(value, "__name__", "<function>"))
    if isinstance(value, str | tuple) or not isinstance(value, Sized):
        return short_text(value) if isinstance(value, float) else str(value)
    is_short = len(value) < _LONGEST_SHOWN / 3 and len(short_text(value)) <= _LONGEST_SHOWN
    if is_short and isinstance(value, Mapping | pd.Series):
        return f"{{{', '.join(f'{key}: {short_text(x)}' for key, x in value.items())}}}"
    return short_text(value) if is_short else "<table>"


def _listed(given: Any) -> list[Question]:
    if isinstance(given, Question):
        return [given]
    if isinstance(given, Mapping):  # as an experiment file has it
        for name in given.keys() - {*PARAMETERS, "label"}:
            raise unknown("parameter", name, [*PARAMETERS, "label"], where="of a question")
        return _listed(question(**given))
    if isinstance(given, Iterable) and not isinstance(given, str | bytes):
        return [each for item in given for each in _listed(item)]
    raise InputError(f"make each question with rlsim.question; {given!r:.60} is none")


def _checked(name: str, value: Any, is_swept: bool) -> Any:
    """As plain Python, and as a copy if the caller might change it later."""
    if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
        value = value.item()
    if value is None and is_swept:
        raise InputError(f"the sweep over {name} holds None; ask that as another question")
    if name == "visits":
        label = tuple(value) if isinstance(value, list | np.ndarray) else value
        if not pd.api.types.is_hashable(label):
            raise InputError(f"visits must be a state's label or a list, not {value!r:.60}")
        return label
    has_default = isinstance(value, collections.defaultdict) and value.default_factory
    if has_default and (name != "reward" or value.default_factory()):
        raise InputError(f"{name} would not use a defaultdict's default; give a function")
    if isinstance(value, dict | pd.Series | pd.DataFrame | np.ndarray):
        value = value.copy()
    if name == "policy" or isinstance(value, str | Mapping | pd.Series | None) or callable(value):
        return value
    if name == "gamma":
        return checked_gamma(value)
    if isinstance(value, bool) or not (isinstance(value, numbers.Real) and math.isfinite(value)):
        raise InputError(
            "a question's reward must be a finite number, a mapping by state, a function or a "
            f"log's column, not {value!r:.60}"
        )
    return float(value)


def _refuse_repeats(name: str, sweep: Sequence[Any]) -> None:
    plain = [each for each in sweep if isinstance(each, float | str)]
    if len(set(plain)) < len(plain):
        raise InputError(
            f"a list or array for {name} asks one question for each item, and this one repeats "
            "itself; to give one item for each state, use a mapping or a Series"
        )


def _are_numbers(value: Any) -> bool:
    if isinstance(value, list):
        return bool(value) and all(map(_are_numbers, value))
    return isinstance(value, numbers.Real)


def _refuse_many(count: int) -> None:
    if count > MOST_QUESTIONS:
        raise InputError(f"that makes {count:,} questions; the limit is {MOST_QUESTIONS:,}")
