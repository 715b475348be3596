"""Probes and rollouts, from files and flags."""

from pathlib import Path

import pytest

import rlsim
from rlsim.cli import flags
from tests.helpers import identical, refused

CAR = ("-s", "mountain-car", "-l", "linear-td", "--episodes", 1, "--no-compiled")
PROBES, STEPS_TO_THE_GOAL = [[-0.5, 0], [-1.2, 0], [0.3, 0.04]], [124, 39, 6]


@pytest.mark.parametrize(
    ("text", "probes"),
    [("50", 50), ("[[-.5, 0], [0.3,0.04]]", [[-0.5, 0], [0.3, 0.04]]), ("0.1,-2", [0.1, -2])],
)
def test_the_flag_is_a_count_or_a_list(text, probes):
    assert flags.probes(text) == probes


def test_any_other_text_is_refused(cli):
    assert "neither a count nor a list" in cli("run", *CAR, "--probes", "many", code=2)


def test_a_list_of_probes_is_one_setting_from_a_file_or_a_flag(cli):
    Path("car.toml").write_text(f"probes = {PROBES}\nrollouts = 2")
    cli("run", "car.toml", *CAR, "--out", "file")
    cli("run", *CAR, "--probes", PROBES, "--rollouts", 2, "--out", "flags")
    result = rlsim.load("file")
    identical(result, rlsim.load("flags"))
    assert result.values[["position", "velocity"]].to_numpy().tolist() == PROBES
    assert (-result.values["true_value"]).tolist() == STEPS_TO_THE_GOAL


@pytest.mark.parametrize("learner", ["linear-td", "linear-q-learning"])
def test_finite_sources_beside_a_continuous_one_ignore_the_probes(learner):
    options = {"steps": 20, "compiled": False}
    both = rlsim.run(["cliff", "mountain-car"], learner, probes=PROBES, **options).values
    alone = rlsim.run("cliff", learner, **options).values
    cliff, car = (both[both["source"] == name] for name in ("cliff", "mountain-car"))
    assert cliff["value"].tolist() == alone["value"].tolist()
    assert car[["position", "velocity"]].drop_duplicates().to_numpy().tolist() == PROBES


@pytest.mark.parametrize("given", [{"probes": 5}, {"rollouts": 5}])
@pytest.mark.parametrize("learner", ["td0", "sarsa"])
def test_they_are_refused_if_no_source_is_continuous(learner, given):
    with refused("for continuous states.*leave them out"):
        rlsim.run(["cliff", "maze"], learner, steps=1, **given)
