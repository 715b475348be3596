import datetime
import json
import re
import shutil
import subprocess
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

import rlsim
from rlsim.results import export
from tests.helpers import close, refused
from tests.results.labels import LABELS


@pytest.mark.parametrize(
    ("format", "read"),
    [
        ("csv", pd.read_csv),
        ("parquet", pd.read_parquet),
        ("jsonl", lambda p: pd.read_json(p, lines=True)),
        ("xlsx", lambda p: pd.read_excel(p, engine="openpyxl")),
    ],
)
def test_numbers_read_back(result, format, read):
    paths = result.export("out", format, baseline="@x")
    assert [path.stem for path in paths] == ["metrics", "values", "summary", "comparison"]
    for path, frame in zip(
        paths, (result.metrics, result.values, result.summary(), result.compare("@x")), strict=True
    ):
        assert list(read(path)) == list(frame)
        numeric = frame.select_dtypes("number")
        close(read(path)[list(numeric)].astype(float), numeric, 1e-12)


def test_labels_stay_text_in_spreadsheets(result):
    (sheet,) = result.export("out", "xlsx", tables="summary")
    cells = openpyxl.load_workbook(sheet).active["A"][1:]
    assert [(c.value, c.data_type, c.hyperlink) for c in cells] == [
        (label, "s", None) for label in LABELS
    ]
    (text,) = result.export("out", tables="summary")
    assert pd.read_csv(text)["learner"].tolist()[:4] == ["'=1+1", "{=A1}", "'-2+3", "'@x"]


def test_latex():
    frame = pd.DataFrame(
        {
            "learner": ["[a_b] 5% & $x^2$", "λ", "wild"],
            "rmse": [0.25, 0.5, np.inf],
            "rmse_low": [0.2, np.nan, np.inf],
            "rmse_high": [0.3004, np.nan, np.inf],
            "tiny": 1e-7,
        }
    )
    assert rlsim.write_table(frame, "t.tex").read_text().splitlines() == [
        r"\begin{tabular}{lrr}",
        r"\toprule",
        r"learner & rmse & tiny \\",
        r"\midrule",
        r"{}[a\_b] 5\% \& \$x{\textasciicircum}2\$ & "
        r"{\boldmath $0.25$} [$0.20$, $0.30$] & $1\times10^{-7}$ \\",
        r"\ensuremath{\lambda} & $0.5$ & $1\times10^{-7}$ \\",
        r"wild & $\infty$ & $1\times10^{-7}$ \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


def test_latex_takes_the_users_own_latex_when_asked():
    frame = pd.DataFrame({"$n_1$": [r"TD($\lambda$)", "[a]~b"], "p_value": [1, 2]})
    assert rlsim.write_table(frame, "t.tex", escape=False).read_text().splitlines()[2:-2] == [
        r"$n_1$ & p\_value \\",
        r"\midrule",
        r"TD($\lambda$) & $1$ \\",
        r"{}[a]~b & $2$ \\",
    ]


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "md", "jsonl", "parquet"])
def test_no_other_format_can_be_left_unescaped(suffix, tmp_path):
    with refused("escape=False is only for .tex"):
        rlsim.write_table(pd.DataFrame({"x": ["=1+1"]}), f"t.{suffix}", escape=False)
    assert not list(tmp_path.iterdir())


def test_markdown(result):
    lines = (
        result.export("out", "markdown", tables="summary")[0]
        .read_text(encoding="utf-8")
        .splitlines()
    )
    assert lines[0] == "| learner | runs | diverged | rmse |"
    assert {len(re.split(r"(?<!\\)\|", line)) for line in lines} == {6}
    assert lines[7].startswith(r"| a\|b \*c\* \<i\> |")
    assert [i for i, line in enumerate(lines[2:]) if "| **" in line] == [
        result.summary()["rmse"].idxmin()
    ]


def test_json_has_no_bare_infinity():
    path = rlsim.write_table(pd.DataFrame({"x": [np.inf, np.nan], "s": [(1, 2), None]}), "t.jsonl")
    assert [json.loads(line) for line in path.read_text().splitlines()] == [
        {"x": "inf", "s": "(1, 2)"},
        {"x": None, "s": None},
    ]


READERS = {
    "csv": pd.read_csv,
    "parquet": pd.read_parquet,
    "jsonl": lambda path: pd.DataFrame(
        map(json.loads, path.read_text().splitlines()), dtype=object
    ),
    "xlsx": lambda path: pd.read_excel(path, dtype=object),
}
NOON = pd.Timestamp("2024-01-02 12:00")


@pytest.mark.parametrize("suffix", [*READERS, "md", "tex"])
@pytest.mark.parametrize(
    ("column", "text"),
    [
        (pd.Series([NOON.tz_localize("Europe/Paris"), None]), "12:00:00"),
        (pd.Series([NOON + pd.Timedelta(1), None]), "000000001"),
        (pd.Series([datetime.date(1850, 1, 2), None]), "1850-01-02"),
        (pd.Series([NOON, None]), "2024-01-02 12:00:00"),
        (pd.Series(pd.cut([1, 9], [0, 2])), "(0, 2]"),
        (pd.Series(pd.interval_range(0, 2)), "(0, 1]"),
        (pd.Series(pd.period_range("2024-01", periods=2, freq="M")), "2024-01"),
        (pd.Series(pd.to_timedelta(["2 days", None])), "2 days"),
        (pd.Series([(0, 1), None], dtype="category"), "(0, 1)"),
        (pd.Series([[0, 1], None], dtype=pd.ArrowDtype(pa.list_(pa.int64()))), "0, 1"),
        (pd.Series([2**70, None]), str(2**70)),
        (pd.Series([2**53 + 1, 0.5], dtype=object), str(2**53 + 1)),
        (pd.Series([Decimal("1.125"), None]), "1.125"),
        (pd.Series([1 + 2j, 0]), "1+2j"),
        (pd.Series([1.5, np.nan], dtype="Sparse[float]"), "1.5"),
        (pd.Series(["<r>kept</r>", None]), "kept"),
    ],
)
def test_every_type_of_column_is_written(column, text, suffix):
    path = rlsim.write_table(pd.DataFrame({"x": column, "y": [1, 2]}), f"t.{suffix}")
    if suffix in READERS:
        read = pd.read_csv(path, dtype=str) if suffix == "csv" else READERS[suffix](path)
        assert text in str(read["x"][0])
        assert read["y"].astype(int).tolist() == [1, 2]
    else:
        assert text in path.read_text().replace("\\", "")


@pytest.mark.parametrize("suffix", READERS)
@pytest.mark.parametrize(
    ("frame", "expected"),
    [
        (pd.DataFrame({"x": [1, 2]}, ["a", "b"]), {"index": ["a", "b"], "x": [1, 2]}),
        (pd.DataFrame({"x": [1, 2]}, [2023, 2024]), {"index": [2023, 2024], "x": [1, 2]}),
        (pd.DataFrame({"x": [1, 2]}, [1, 0]), {"x": [1, 2]}),
        (pd.DataFrame({"learner": ["a", "b"]}, [3, 7]), {"learner": ["a", "b"]}),
        (pd.DataFrame({"x": [1, 2]}).set_index("x", drop=False), {"x": [1, 2]}),
        (pd.DataFrame([[1, 2, 3]], columns=["x", "x", "x_2"]), {"x": [1], "x_3": [2], "x_2": [3]}),
        (
            pd.DataFrame({"k": ["a", "a"], "x": [1, 3]}).groupby("k").agg({"x": ["min", "max"]}),
            {"k": ["a"], "x_min": [1], "x_max": [3]},
        ),
        (pd.Series([5], [["a"], ["b"]], name="v"), {"index": ["a"], "index_2": ["b"], "v": [5]}),
    ],
)
def test_row_and_column_labels_are_kept(frame, expected, suffix):
    assert READERS[suffix](rlsim.write_table(frame, f"t.{suffix}")).to_dict("list") == expected


def test_text_too_long_for_a_sheet_is_refused(tmp_path):
    frame = pd.DataFrame({"text": ["x" * 32_768], "after": 1})
    with refused("row 1 of the column 'text' has 32,768 characters"):
        rlsim.write_table(frame, "t.xlsx")
    assert not list(tmp_path.iterdir())
    assert pd.read_csv(rlsim.write_table(frame, "t.csv")).equals(frame)


def test_latex_uses_no_command_from_another_package():
    path = rlsim.write_table(pd.DataFrame({"x": ["\u2272", "\u211d", "ж", "ą"]}), "t.tex")
    assert path.read_text(encoding="utf-8").splitlines()[5:-2] == [
        "\\rlsimchar{\u2272}{[U+2272]} \\\\",
        "\\rlsimchar{\u211d}{R} \\\\",
        r"\rlsimchar{ж}{[U+0436]} \\",
        r"{\fontencoding{T1}\selectfont\k{a}} \\",
    ]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_with_booktabs_alone():
    codes = [*range(0x500), *range(0x2000, 0x2300), 0x4E2D, 0x1F600]
    rows = ["".join(map(chr, codes[i : i + 20])) for i in range(0, len(codes), 20)]
    rlsim.write_table(pd.DataFrame({"(x)": [*rows, *LABELS]}), "t.tex")
    Path("paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{t}\end{document}"
    )
    command = ["pdflatex", "-draftmode", "-interaction=batchmode", "paper"]
    assert subprocess.run(command, capture_output=True, check=False).returncode == 0


def test_nothing_is_overwritten_or_half_written_unasked(result, tmp_path, monkeypatch):
    (tmp_path / "summary.csv").write_text("mine")
    with refused("summary.csv exists"):
        result.export(".")
    monkeypatch.setattr(export, "SHEET_ROWS", 200)
    with refused("a sheet holds 200"):
        result.export(".", "xlsx")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [
        ("summary.csv", "mine")
    ]
    result.export(".", overwrite=True)
    assert len(pd.read_csv("summary.csv")) == len(LABELS)


def test_a_result_shows_as_a_table(result):
    assert "<td>a|b *c* &lt;i&gt;</td>" in result._repr_html_()
    assert "=1+1" in repr(result)


def test_a_long_csv_keeps_its_rows_in_order(tmp_path):
    frame = pd.DataFrame({"row": range(450_001)})
    assert pd.read_csv(rlsim.write_table(frame, tmp_path / "long.csv")).equals(frame)


def test_a_sheets_limit_holds_under_any_name_for_the_format():
    with refused("16,385 columns"):
        rlsim.write_table(pd.DataFrame(np.zeros((1, 16_385))), "wide.excel")
