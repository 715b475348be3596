from pathlib import Path

import pandas as pd
import pytest

import rlsim
from rlsim.cli import flags
from tests.helpers import close

STUDY = """
episodes = 5
runs = 6
out = "out"
source = ["random-walk", "gridworld"]
learners = [
    "mc",
    {name = "td0", label = "TD(0)", alpha = [0.1, 0.5]},
    {name = "n-step", n = [2, 4], alpha = [0.1, 0.5]},
]
[report]
"""


def means(path):
    return pd.read_csv(path, index_col=0).filter(regex="^[^_]*$")


def test_a_report_tunes_selects_and_writes_its_table(cli):
    report = 'tuned = true\nover = "final"\nlearners = ["n-step", "mc"]\ntable = ["csv", "latex"]'
    Path("study.toml").write_text(STUDY + report)
    assert "cannot be told" in cli("run", "study.toml")
    expected = rlsim.load("out").select(["n-step", "mc"]).tuned(over="final").table()
    close(means("out/table.csv"), expected.astype(float))
    assert "boldmath" in Path("out/table.tex").read_text()
    assert len(pd.read_csv("out/summary.csv")) == 2 * 7
    cli("table", "out", "-f", "csv")
    assert Path("out/export/table.csv").read_bytes() == Path("out/table.csv").read_bytes()
    assert "exists" in cli("table", "out", "-f", "csv", code=2)
    assert "n-step(n=2, alpha=0.1)" in cli("table", "out", "--no-tuned")


def test_flags_select_and_tune_a_saved_folder(cli):
    Path("study.toml").write_text(STUDY)
    cli("run", "study.toml")
    chosen = "-l", "TD(0)", "-l", "n-step alpha=0.5", "-s", "gridworld", "--highest"
    tuning = "--tune-by", "group", "--tune-by", "n"
    selected = rlsim.load("out").select(["TD(0)", {"name": "n-step", "alpha": 0.5}], "gridworld")
    tuned = selected.tuned(["group", "n"], highest=True)
    cli("table", "out", *chosen, *tuning, "-f", "csv")
    close(means("out/export/table.csv"), tuned.table().astype(float))
    cli("export", "out", *chosen, *tuning, "--baseline", "TD(0)")
    differences = pd.read_csv("out/export/comparison.csv")["difference"]
    close(differences, tuned.compare("TD(0)")["difference"])
    cli("plot", "out", "--tuned", "-f", "svg")
    assert "alpha" not in Path("out/export/figure.svg").read_text()


@pytest.mark.parametrize(
    ("report", "message"),
    [
        ('table = "docx"', "unknown format 'docx'"),
        ('learners = "td1"', "unknown learner 'td1'"),
        ('sources = "grid"', "unknown source 'grid'"),
        ('tuned = true\nby = "source"', "describes sources"),
    ],
)
def test_a_bad_report_is_refused_before_any_run(cli, report, message):
    Path("study.toml").write_text(STUDY + report)
    assert message in cli("run", "study.toml", code=2)
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("My method", "My method"),
        ("n-step(n=2, alpha=0.1)", "n-step(n=2, alpha=0.1)"),
        ("td0(alpha=0.1) #2", "td0(alpha=0.1) #2"),
        ("TD(λ) fast lam=0.5,1 n=2", {"name": "TD(λ) fast", "lam": [0.5, 1], "n": 2}),
        ("seed=0:2", {"seed": [0, 1]}),
    ],
)
def test_a_selector_is_a_label_or_a_name_with_parameters(text, meaning):
    assert flags.selector(text) == meaning
