import importlib.metadata
import inspect
import os
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import pytest

import rlsim
from rlsim.specs import registry
from tests.helpers import MyTD, close, identical

EXPERIMENT = """
episodes = 3
runs = 2
recorders = ["episodes"]

[source]
name = "random-walk"
states = [3, 5]

[[learners]]
name = "mine.py:MyTD"
alpha = [0.1, 0.2]

[[learners]]
name = "ensemble"
members = ["mc", { name = "td0", alpha = [0.1, 0.5] }]
"""
PLUGIN = "import attrs, rlsim\n" + inspect.getsource(MyTD)
QUICK = ("run", "-s", "random-walk states=5", "-l", "mc", "--episodes", 3)


@pytest.fixture
def study():
    Path("study").mkdir()
    Path("study/mine.py").write_text(PLUGIN)
    Path("study/e.toml").write_text("\ufeff" + EXPERIMENT, encoding="utf-8")
    return Path("study/e.toml")


def test_a_file_says_the_same_as_python(cli, study):
    cli("run", study, "--out", "out")
    members = ["mc", {"name": "td0", "alpha": [0.1, 0.5]}]
    learners = [rlsim.learner(MyTD, alpha=[0.1, 0.2]), rlsim.learner("ensemble", members=members)]
    direct = rlsim.run(
        rlsim.source("random-walk", states=[3, 5]),
        learners,
        episodes=3,
        runs=2,
        recorders="episodes",
    )
    identical(rlsim.load("out"), direct)


def test_flags_override_a_file(cli, study):
    cli(
        "run",
        study,
        "--steps",
        4,
        "--runs",
        3,
        "-l",
        "n-step n=1:3 alpha=.1,0.5 label=7",
        "--out",
        "out",
    )
    summary = rlsim.load("out").summary()
    assert (
        summary["learner"].tolist()
        == [f"7(n={n}, alpha={a})" for n in (1, 2) for a in (0.1, 0.5)] * 2
    )
    assert (summary["runs"][0], rlsim.load("out").metrics["step"].max()) == (3, 4)


def test_each_run_gets_a_folder_of_its_own(cli):
    for number in (1, 2):
        assert f"Saved in {Path('results', f'random-walk-{number}')}: metrics.csv" in cli(*QUICK)


@pytest.mark.parametrize(("fault", "code"), [(KeyboardInterrupt, 130), (OSError("No space"), 1)])
def test_a_stopped_run_says_how_to_go_on(cli, monkeypatch, fault, code):
    monkeypatch.setattr("rlsim.storage.folder.Folder.add", Mock(side_effect=fault))
    assert f"add --out {Path('results', 'random-walk-1')}" in cli(*QUICK, code=code)


def test_a_rerun_refreshes_its_tables_but_spares_edited_ones(cli):
    cli(*QUICK, "--out", "out")
    cli(*QUICK, "--out", "out", "--runs", 3)
    assert pd.read_csv("out/summary.csv")["runs"].tolist() == [3]
    Path("out/summary.csv").write_text("my notes")
    assert "add --overwrite" in cli(*QUICK, "--out", "out", code=2)
    assert Path("out/summary.csv").read_text() == "my notes"
    cli(*QUICK, "--out", "out", "--overwrite")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("episodes =", "episode =", "did you mean 'episodes'"),
        ("runs = 2", 'runs = "two"', "runs must be a whole number"),
        ("runs = 2", "runs = 0", "'runs' must be >= 1"),
        ("runs = 2", "runs = ", "not valid TOML"),
        ("runs = 2", "gamma = nan", "finite"),
        ("runs = 2", "report = 3", "must be a table"),
        ("runs = 2", 'report = { by = "alpah" }', "did you mean 'alpha'"),
        ("runs = 2", 'plots = [{ xscale = "logarithmic" }]', "unknown xscale"),
        ("states", "state", "did you mean 'states'"),
        ('name = "ensemble"', "", "needs a name"),
        (":MyTD", ":MyTd", "did you mean 'MyTD'"),
        ("mine.py", "yours.py", "cannot read"),
    ],
)
def test_a_bad_file_gets_one_line_and_no_folder(cli, study, old, new, message):
    study.write_text(EXPERIMENT.replace(old, new))
    output = cli("run", study, code=2)
    assert message in output
    assert output.count("\n") == 1
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "n-step-wlak"], "did you mean 'n-step-walk'"),
        (["run"], "give --source and --learner"),
        (["run", "gone.toml"], "no file gone.toml"),
        (["run", "blackjack", "--epsiodes", 1], "--episodes"),
        ([*QUICK, "-l", "td0 alpha"], "expected key=value"),
        (["run", "policy-iteration", "--runs", 2], "takes no --runs"),
        (["export", "."], "not a results folder"),
        (["solve", "garnet", "--gamma", 1], "no finite value"),
        (["estimate", "gone.csv"], "cannot read gone.csv"),
        (["new", "learner", "td0"], "already has a plugin"),
        (["new", "learner", "../up"], "cannot name a plugin"),
    ],
)
def test_bad_arguments(cli, arguments, message):
    output = cli(*arguments, code=2)
    assert message in output
    assert output.count("\n") == 1


def test_a_plugins_exception_is_not_hidden(cli, study):
    Path("study/mine.py").write_text(PLUGIN.replace("t.reward", "t.rewrad"))
    with pytest.raises(AttributeError, match=r"MyTD\(alpha=0.1\), run 0, step 1"):
        cli("run", study)


def test_export_and_plot(cli):
    cli(*QUICK, "-l", "td0 alpha=0.1,0.2", "--runs", 3, "--out", "out")
    cli("export", "out", "-f", "latex", "--baseline", "mc", "--table", "comparison")
    assert r"\toprule" in Path("out/export/comparison.tex").read_text()
    for format, magic in (("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")):
        cli("plot", "out", "-f", format, "-x", "alpha")
        assert Path(f"out/export/figure.{format}").read_bytes().startswith(magic)
    assert "exists" in cli("plot", "out", code=2)


def test_solve(cli):
    rows = [line.split() for line in cli("solve", "gridworld", "--policy", "optimal").splitlines()]
    assert ["·", "-1", "-2", "-3"] in rows
    assert ["·", "←", "←", "←↓"] in rows
    assert "left right" in cli(
        "solve", "random-walk", "states=3", "left_reward=0", "--out", "v.csv"
    )
    close(pd.read_csv("v.csv")["value"], [0.25, 0.5, 0.75])


def test_check_exits_1_on_a_fault(cli):
    Path("mine.py").write_text(PLUGIN.replace("t.discount", "self.gamma"))
    assert "bootstraps from a terminal" in cli("check", "mine.py:MyTD", "alpha=0.2", code=1)
    assert "1 waived" in cli("check", "td0", "--waive", "gamma=just to see")


def test_broken_and_rival_plugins_harm_no_other(cli, monkeypatch):
    entries = [("broken", "no_such_module:X"), ("td0", "tests.helpers:MyTD"), ("odd", "os:sep")]
    added = [importlib.metadata.EntryPoint(*entry, "rlsim") for entry in entries]
    everything, usual = (
        importlib.metadata.EntryPoints([*registry.entry_points(), *added]),
        registry.entry_points,
    )
    registry.name_of(MyTD)
    monkeypatch.setattr(
        registry,
        "entry_points",
        lambda group="rlsim": everything if group == "rlsim" else usual(group),
    )
    listing = cli("list")
    for expected in (
        "'broken' of no_such_module failed to import",
        "another plugin has this name",
        "n=4",
        "from rlsim",
        "n-step-walk",
    ):
        assert expected in listing
    cli(*QUICK)
    assert "claimed by rlsim" in cli(*QUICK, "-l", "td0", code=2)
    assert "failed to import" in cli(*QUICK, "-l", "broken", code=2)


@pytest.mark.slow
def test_scaffolds_install_pass_their_tests_and_run_by_name(cli, tmp_path):
    def python(*arguments):
        paths = filter(None, [str(tmp_path / "site"), os.environ.get("PYTHONPATH")])
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
        done = subprocess.run(
            [sys.executable, "-m", *arguments],
            env=environment,
            capture_output=True,
            encoding="utf-8",
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    kinds = {"my-td": "learner", "worst": "recorder", "corridor": "source"}
    kinds |= {"my-linear": "linear-learner", "bells": "features", "my-q": "controller"}
    kinds |= {"my-net": "network", "my-linear-q": "linear-controller", "line": "continuous-source"}
    for name, kind in kinds.items():
        cli("new", kind, name)
    python(
        "pip",
        "install",
        "--no-index",
        "--no-build-isolation",
        "--target",
        "site",
        *(f"./{name}" for name in kinds),
    )
    assert "passed" in python("pytest", "-q", *kinds)
    python(
        "rlsim",
        "run",
        "-s",
        "corridor",
        "-l",
        "my-td",
        "-l",
        "td0 alpha=0.1",
        "-r",
        "worst",
        "--episodes",
        "9",
        "--out",
        "out",
    )
    mine, theirs = rlsim.load("out").metrics.groupby("algorithm")["max_error"].agg(list)
    close(mine, theirs)
    assert 0 < mine[-1] < 5 / 0.8
    learners = "-l", "my-net", "-l", "my-linear features=bells alpha=0.02"
    python("rlsim", "run", "-s", "line", *learners, "--episodes", "500", "--out", "line-out")
    # The walk's values run from about -1 to -10, so a learner that does nothing is off by about 6.
    assert (rlsim.load("line-out").metrics.groupby("algorithm")["rmse"].last() < 1.5).all()


def test_help_imports_nothing_heavy(cli):
    code = "import sys, rlsim.cli.main; print({'numpy', 'pandas', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
    assert importlib.metadata.version("rlsim") in cli("--version")


def test_a_bundled_experiment_is_copied_to_be_edited(cli):
    cli("new", "experiment", "walk-values")
    file = Path("walk-values.toml")
    file.write_text(file.read_text(encoding="utf-8").replace("states = 5", "states = 7"), "utf-8")
    cli("run", file, "--out", "out")
    assert len(rlsim.load("out").values) == 7
    assert "exists" in cli("new", "experiment", "walk-values", code=2)
    assert "states = 7" in file.read_text(encoding="utf-8")
    assert "--out out" in cli("run", "out", code=2)


def test_files_that_show_part_of_a_folder_say_so(cli):
    assert "rlsim export" not in cli(*QUICK, "--out", "out")
    assert "rlsim export" not in cli(*QUICK, "-l", "td0", "--out", "out")
    assert "rlsim export out" in cli(*QUICK, "--out", "out")
