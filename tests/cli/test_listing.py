from pathlib import Path

import pytest

from rlsim.specs import descriptions, registry

MINE = '''
import attrs
import rlsim

def made():
    @attrs.define
    class Mine(rlsim.Learner):
        """Learns nothing.

At length.
        """

        needed: int
        rate: float = 0.5
        """How fast."""
        notes: list = attrs.Factory(list)

    return Mine

Mine = made()
'''


@pytest.mark.parametrize("entry", registry.entry_points(), ids=lambda entry: entry.name)
def test_every_built_in_plugin_describes_itself_and_each_parameter(cli, entry):
    plugin, shown = registry.load(entry), cli("list", entry.name)
    assert plugin.__doc__.splitlines()[0] in shown
    for parameter in descriptions.parameters_of(plugin):
        assert f"\n{parameter.name}" in shown
        assert parameter.text.splitlines()[0] in shown


def test_a_parameter_has_its_default_and_choices_and_may_be_inherited(cli):
    shown = cli("list", "td-lambda")
    assert "\ntrace='replacing'  ('replacing' or 'accumulating')\n" in shown
    assert shown.index("\ntrace=") < shown.index("\nlam=0.8\n") < shown.index("\ninitial=0.0\n")


def test_a_class_in_a_file_is_described_from_its_own_strings(cli):
    Path("mine.py").write_text(MINE)
    shown = cli("list", "mine.py:Mine")
    assert shown.startswith("mine.py:Mine: a learner\n\nLearns nothing.\n\nAt length.\n")
    assert "Parameters:\nneeded\nrate=0.5\n    How fast.\nnotes=...\ninitial=" in shown


def test_an_experiment_shows_its_settings_and_a_source_of_its_name_comes_first(cli):
    assert "episodes = 10\n" in cli("list", "n-step-walk")
    shown = cli("list", "cliff")
    assert shown.startswith("cliff: a source")
    assert "rlsim run cliff" in shown


def test_a_kind_lists_only_its_plugins(cli):
    shown = cli("list", "recorders")
    assert "rmse" in shown
    assert "td0" not in shown


def test_a_misspelt_name_gets_a_suggestion(cli):
    assert "did you mean 'td-lambda'" in cli("list", "td-lamda", code=2)
    assert "did you mean 'learners'" in cli("list", "learner", code=2)
