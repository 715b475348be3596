from pathlib import Path
from unittest.mock import Mock

import pytest
from click.testing import CliRunner

from rlsim.cli.main import main

LEARNERS = """
import attrs, rlsim

@attrs.define
class Plain(rlsim.Learner):
    alpha: float = 0.1

    @rlsim.hookimpl
    def on_transition(self, transition):
        self.values[transition.state] += self.alpha * transition.reward

@rlsim.compiled
class Marked(Plain):
    pass

class Unmarked(Marked):
    pass

class Episodic(rlsim.Learner):
    @rlsim.hookimpl
    def on_episode_end(self, episode):
        self.values[1] += 1

class Twinned(Plain):
    pass

class Idle(rlsim.Twin):
    twin_of = Twinned

    @rlsim.hookimpl
    def on_transitions(self, batch):
        pass
"""


@pytest.fixture
def hints(monkeypatch):
    """The lines on stderr that mention compiling, after a run that seems to take so long."""
    Path("mine.py").write_text(LEARNERS)

    def run(*learners, seconds=6.0, flags=()):
        clock = Mock(side_effect=[100.0, 100.0 + seconds])
        monkeypatch.setattr("rlsim.cli.hints.working_clock", clock)
        arguments = ["run", "-s", "random-walk states=3,5", "--episodes", "2", "--runs", "2"]
        arguments += [word for learner in learners for word in ("-l", learner)]
        outcome = CliRunner().invoke(main, [*arguments, *flags], catch_exceptions=False)
        assert outcome.exit_code == 0, outcome.output
        assert "rlsim.compiled" not in outcome.stdout
        return [line for line in outcome.stderr.splitlines() if "rlsim.compiled" in line]

    return run


def test_a_slow_run_names_each_plain_learner_once(hints):
    assert hints("mine.py:Plain alpha=0.1,0.2", "td0", "mine.py:Unmarked") == [
        "Plain, Unmarked ran as plain Python, and `@rlsim.compiled` above each class may make it "
        "many times faster (see help(rlsim.compiled))."
    ]


def test_a_fast_run_gets_no_hint(hints):
    assert not hints("mine.py:Plain", seconds=4.0)


def test_there_is_no_hint_where_compiling_is_turned_off(hints):
    assert not hints("mine.py:Plain", flags=["--no-compiled"])


def test_there_is_no_hint_for_learners_that_it_would_not_help(hints):
    assert not hints("variance-td", "mine.py:Episodic", "mine.py:Twinned")


def test_there_is_no_hint_for_a_compiled_class(hints):
    assert not hints("mine.py:Marked")
