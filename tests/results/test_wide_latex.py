import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rlsim
from rlsim.results import texlines, typeset

LONG = "Four-step temporal differences with a constant step size, as in [3]"
LEARNERS = ["mc", "td-lambda(lam=0.9, alpha=0.05)", LONG]
PROBLEMS = ["gridworld", "random-walk(states=19, left_reward=0)"]


def summary(metrics, scale=1.0):
    """No two of its means are alike."""
    frame = pd.MultiIndex.from_product([PROBLEMS, LEARNERS]).to_frame(False, ["problem", "learner"])
    frame["runs"] = 8
    for i in range(metrics):
        mean, name = scale * (100.5 + 10 * i + np.arange(len(frame))), f"td_error_{i}"
        frame[[name, f"{name}_low", f"{name}_high"]] = mean[:, None] + [0, -scale, scale]
    return frame


def rows(latex):
    return [line.split(" & ") for line in latex.splitlines() if " & " in line]


def words(cell):
    return re.sub(r"\\begin\{tabular\}\[.\]\{@\{\}.@\{\}\}|\\end\{tabular\}|\\\\\S*em\]", " ", cell)


def test_what_rows_share_becomes_a_title_above_them():
    latex = typeset.latex(summary(1).assign(baseline="mc"))
    assert re.findall(r"\\slshape (.*)\} \\\\", latex)[0] == (
        "problem: gridworld; runs: $8$; baseline: mc"
    )
    assert [" ".join(words(row[0]).split()) for row in rows(latex)] == ["learner", *LEARNERS * 2]
    assert LONG not in latex


def test_runs_that_differ_keep_their_column():
    assert "runs" in rows(typeset.latex(summary(1).assign(runs=range(6))))[0]


def test_each_part_names_its_rows_and_keeps_their_numbers():
    frame = summary(9)
    parts = typeset.latex(frame).split(r"\toprule")[1:]
    assert len(parts) > 1
    seen = []
    for part in parts:
        header, *body = rows(part)
        assert part.count("problem: ") == len(PROBLEMS)
        assert [" ".join(words(row[0]).split()) for row in body] == LEARNERS * 2
        for place, heading in enumerate(header[1:], 1):
            name = re.sub(r"[\\ ]", "", words(heading))
            numbers = [re.findall(r"\$(.*?)\$", row[place]) for row in body]
            assert np.array(numbers, float).tolist() == frame.filter(like=name).to_numpy().tolist()
            seen.append(name)
    assert seen == [f"td_error_{i}" for i in range(9)]


def test_a_line_never_ends_inside_braces_or_mathematics():
    pieces = [r"$\lambda = 1 / 2$", r"\emph{a b}", r"\(x + f(y)\)", r"\$1", r"a\_", "b"]
    assert texlines.wrapped(" ".join(pieces[:-1]) + "b", 0) == pieces


@pytest.mark.parametrize("frame", [summary(9).iloc[:0], pd.DataFrame({"x": ["W" * 99]})])
def test_a_table_with_no_rows_or_no_way_to_fit_is_still_written(frame):
    assert typeset.latex(frame).endswith("\\end{tabular}\n")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("size", [10, 11, 12])
def test_wide_tables_fit_an_article(size):
    frames = [summary(n, scale) for n in (1, 2, 3, 9) for scale in (1, -1e-5, 1e12)]
    frames.append(summary(1).pivot(index="problem", columns="learner", values="td_error_0"))
    for i, frame in enumerate(frames):
        rlsim.write_table(frame, f"t{i}.tex")
    tables = "".join(rf"\noindent\input{{t{i}}}\par" for i in range(len(frames)))
    Path("paper.tex").write_text(
        rf"\documentclass[{size}pt]{{article}}\usepackage{{booktabs}}"
        rf"\begin{{document}}{tables}\end{{document}}"
    )
    command = ["pdflatex", "-draftmode", "-interaction=batchmode", "paper"]
    assert subprocess.run(command, capture_output=True, check=False).returncode == 0
    assert r"Overfull \hbox" not in Path("paper.log").read_text(encoding="latin-1")
