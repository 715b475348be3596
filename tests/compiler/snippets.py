"""Plays a few lines as a hook, compiled and in Python, on one step and with chosen attributes."""

import collections
import copy
import functools
import math
import textwrap
import warnings

import attrs
import numpy as np

import rlsim
from rlsim.compiler.running import Failed, SideBySide
from rlsim.compiler.translation.paths import Subjects
from rlsim.engine.compiled import rules
from rlsim.streams.blocks import Stops
from tests.helpers import run_cell

IMPORTED = {"attrs": attrs, "collections": collections, "math": math, "np": np, "rlsim": rlsim}
STEP = rlsim.Transitions.of(state=[1], reward=[0.5], next_state=[2], discount=[0.9])


def defined(text):
    return run_cell(textwrap.dedent(text), {"__name__": "cell", **IMPORTED})


@functools.cache
def learner_with(body, above=""):
    text = (
        f"{textwrap.dedent(above)}\n@rlsim.compiled\n@attrs.define\nclass Snippet(rlsim.Learner):\n"
        "    alpha: float = 0.1\n    uses_rho = True\n    @rlsim.hookimpl\n"
        "    def on_transition(self, transition):\n        t = transition\n"
    )
    return defined(text + textwrap.indent(textwrap.dedent(body), " " * 8) + "\n")["Snippet"]


def instances(body, settings):
    made = [learner_with(body)() for _ in settings]
    for seed, (instance, attributes) in enumerate(zip(made, settings, strict=True)):
        vars(instance).update(copy.deepcopy(attributes), rng=np.random.default_rng(seed))
    return made


def in_python(body, *settings):
    """Each setting's attribute `out`, or the first error."""
    made = instances(body, settings)
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            for instance in made:
                instance.on_transition(*STEP)
    except Exception as error:
        return error
    return [instance.out for instance in made]


def compiled(body, *settings):
    made = instances(body, settings)
    lanes = SideBySide(
        rules.rule_for(rules.predict, type(made[0]), False, False, ()), Subjects(made)
    )
    try:
        lanes.play(STEP.rows, *Stops.at([], False), np.empty((0,) * 3), np.empty((0,) * 4))
    except Failed as failed:
        return failed.error
    lanes.store.write_back()
    return [instance.out for instance in made]


def agree(ours, pythons):
    if isinstance(pythons, list | tuple):
        alike = type(ours) is type(pythons) and len(ours) == len(pythons)
        return alike and all(map(agree, ours, pythons))
    if isinstance(pythons, Exception):
        return isinstance(ours, Exception) and isinstance(pythons, type(ours))
    if isinstance(ours, Exception) or isinstance(pythons, str | None):
        return ours == pythons
    if isinstance(pythons, np.ndarray) and pythons.ndim and ours.dtype != pythons.dtype:
        return False
    if isinstance(pythons, int | np.integer) and isinstance(ours, int | np.integer):
        return ours == pythons
    ours, pythons = np.asarray(ours, float), np.asarray(pythons, float)
    return ours.shape == pythons.shape and np.allclose(ours, pythons, 1e-12, 1e-300, True)
