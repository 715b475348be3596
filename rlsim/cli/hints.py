"""Advice that a command gives once its work is done."""

import contextlib
from collections.abc import Iterator

import click

from rlsim.compiler.kernels import working_clock
from rlsim.compiler.marking import is_compiled
from rlsim.engine import hooks
from rlsim.experiment.definition import Experiment
from rlsim.specs import registry

_SLOW_SECONDS = 5.0


@contextlib.contextmanager
def about_compiling(experiment: Experiment) -> Iterator[None]:
    """If the block is slow, name the user's learners that took each step in Python."""
    started = working_clock()
    yield
    if working_clock() - started < _SLOW_SECONDS or not experiment.options.compiled:
        return
    names = [
        cls.__name__
        for cls in dict.fromkeys(spec.plugin for spec in experiment.learners)
        if hooks.subscriptions([cls])["on_transition"]
        and not (registry.is_built_in(cls.__module__) or is_compiled(cls) or registry.twin_for(cls))
    ]
    if names:
        click.echo(
            f"{', '.join(names)} ran as plain Python, and `@rlsim.compiled` above "
            f"{'each' if names[1:] else 'the'} class may make it many times faster "
            "(see help(rlsim.compiled)).",
            err=True,
        )
