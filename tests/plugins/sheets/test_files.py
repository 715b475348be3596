"""Files as programs write them, and files that are past the limits."""

import gzip
import lzma
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rlsim
from rlsim_plugins.sheets import containers, sheet
from tests.helpers import close, learned, refused

PLAIN = pd.DataFrame({"episode": [1, 2, 3], "state": "a", "reward": [1, 2, 6]})


def values(path, **parameters):
    return learned(rlsim.source("log", path=path, **parameters), "batch-td")


def with_notes(delimiter, notes, place=3):
    rows = [[str(i), "a", str(i % 2)] for i in range(1000)]
    for i, row in enumerate([header := ["episode", "state", "reward"], *rows]):
        row.insert(place, "note" if row is header else notes.get(i, "fine"))
    Path("log.txt").write_text("\n".join(map(delimiter.join, [header, *rows])))
    return "log.txt"


@pytest.mark.parametrize("place", [0, 1, 3])
@pytest.mark.parametrize("closing", ['27" screen', 'it is 27"', "fine"])
def test_a_quote_in_a_tsv_is_a_character(closing, place):
    log = rlsim.source("log", path=with_notes("\t", {50: '"best ever', 650: closing}, place))
    assert log.notes.startswith("1,000 episodes, 1,000 steps")


@pytest.mark.parametrize("place", [0, 1, 3])
def test_a_stray_quote_in_a_csv_is_refused(place):
    with refused("row 51: a quote is never closed"):
        values(with_notes(",", {50: '"best ever', 650: '27" screen'}, place))


@pytest.mark.parametrize("label", ["a", 'say "a"', "a\tb", "a\nb"])
@pytest.mark.parametrize("quoting", [0, 1])
def test_a_tsv_that_was_written_with_quoting(label, quoting):
    PLAIN.assign(state=label).to_csv("log.tsv", sep="\t", index=False, quoting=quoting)
    assert values("log.tsv") == {label: 3}


@pytest.mark.parametrize("row", [0, 2])
@pytest.mark.parametrize(
    "note", ["one, two\nthree, four, five, six", "x" * 140_000, "y" * 3 * 10**6], ids=len
)
def test_awkward_cells_in_an_unused_column(note, row):
    PLAIN.assign(note=np.where(PLAIN.index == row, note, "")).to_csv("log.csv", index=False)
    assert values("log.csv") == {"a": 3}


def test_a_name_in_capitals():
    PLAIN.to_csv("L.CSV.GZ", index=False, compression="gzip")
    assert values("L.CSV.GZ") == {"a": 3}


@pytest.mark.parametrize(
    ("amounts", "mean"),
    [
        (["$6.00", "$8.00"], 7),
        (["-$6.00", "$1,008.00"], 501),
        (["($6.00)", "$ 8"], 1),
        (["6,50\xa0€", "7,50 €"], 7),
    ],
)
def test_amounts_of_money(amounts, mean):
    PLAIN[:2].assign(reward=amounts).to_csv("log.csv", index=False)
    assert values("log.csv") == {"a": mean}


def test_two_currencies_are_refused():
    with refused("'£8' is not a finite number"):
        rlsim.source("log", data=PLAIN[:2].assign(reward=["$6", "£8"]))


@pytest.mark.parametrize("label", ["a\rb", "a\x01b", "a_x000D_b", "a_x0041_b"])
def test_control_characters_in_a_workbook(label):
    assert values(rlsim.write_table(PLAIN.assign(state=label), "log.xlsx")) == {label: 3}


def test_parquet_with_an_index_or_a_spaced_partition():
    PLAIN.set_index("episode").to_parquet("log.parquet")
    PLAIN.rename(columns={"state": "my state"}).to_parquet("parts", partition_cols=["my state"])
    assert values("log.parquet") == values("parts", state="my state") == {"a": 3}


@pytest.mark.parametrize("seen", [[0, 1, 0, 2], [[0, 0], [0, 1], [0, 0], [1, 1]]])
def test_an_episode_with_one_more_observation(seen):
    arrays = {"observations": seen, "actions": [0, 0, 0], "rewards": [1, 1, 1]}
    np.savez("ended.npz", **arrays, terminations=[0, 0, 1], truncations=[0, 0, 0])
    close(list(values("ended.npz").values()), [3, 4])
    arrays["observations"] = [*seen[:3], seen[1]]
    np.savez("cut.npz", **arrays, terminations=[0, 0, 0], truncations=[0, 0, 1])
    assert rlsim.source("log", path="cut.npz").logged.recording.columns["next_state"][-1] == 1
    np.savez("bare.npz", observations=seen, rewards=[1, 1, 1])
    close(list(values("bare.npz", ends="terminated").values()), [3, 4])


@pytest.mark.parametrize("odd", ["actions", "rewards", "terminations", "truncations"])
@pytest.mark.parametrize("rows", [2, 3, 5, 6])
def test_no_row_of_an_array_is_dropped(odd, rows):
    arrays = {"observations": [0, 1, 0, 1], "actions": [0] * 4, "rewards": [1, 1, 1, 5]}
    arrays |= {"terminations": [0, 1, 0, 1], "truncations": [0] * 4}
    np.savez("odd.npz", **arrays | {odd: np.resize(arrays[odd], rows)})
    with refused("differ in their number of rows|has one more row than another"):
        values("odd.npz")
    np.savez("unused.npz", **arrays, seeds=np.arange(rows))
    assert values("unused.npz") == {0: 4, 1: 3}


@pytest.mark.parametrize("name", ["m.tra", "m.POMDP", "m.json.gz", "m.prism"])
def test_a_format_of_another_tool(name):
    text = b"dtmc\n# states, actions\n0 1 0.5\n0 0 0.5\n1 1 1\n"
    Path(name).write_bytes(gzip.compress(text) if name.endswith("gz") else text)
    with refused(f"{name} is .{name.split('.')[1].lower()}, a format that is not read"):
        rlsim.source("model", path=name, rewards=1)


def packed(name, text):
    if name.endswith("zip"):
        with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("log.csv", text)
    else:
        Path(name).write_bytes((gzip if name.endswith("gz") else lzma).compress(text))
    return name


@pytest.mark.parametrize("name", ["log.csv.gz", "log.jsonl.gz", "log.csv.xz", "log.zip"])
def test_a_small_file_that_unpacks_past_a_limit(name, monkeypatch):
    monkeypatch.setattr(containers, "_LONGEST_LINE", 4000)
    with refused("a line that is past the limit of 4,000 bytes"):
        values(packed(name, b"episode,state,reward\n" + b"1" * 9000))
    many = b"episode,state,reward\n" + b"1,a,1\n" * 9000
    monkeypatch.setattr(containers, "MOST_BYTES", 50_000)
    with refused("limit (is|of) 50,000"):
        values(packed(name, many))
    monkeypatch.setattr(sheet, "MOST_ROWS", 1000)
    with refused("more than the limit of 1,000 rows"):
        values(packed(name, many[:40_000]))


def test_weights_that_would_not_fit_in_memory(monkeypatch):
    monkeypatch.setattr("rlsim.core.memory.available", lambda: 4 * 10**9)
    with refused("4.0 GB is free, mostly for the 90,000,000 steps"):
        rlsim.source("log", data=PLAIN.assign(n=3 * 10**7), weight="n")


def test_files_that_are_nested_too_deeply(cli):
    deep = "[" * 100_000 + "]" * 100_000
    Path("log.jsonl").write_text(f'{{"episode": 1, "reward": 1, "state": {deep}}}')
    Path("m.json").write_text(f'{{"0": {{"0": [[1, {deep}, 0, false]]}}}}')
    Path("x.toml").write_text(f"source = {deep}")
    for command in (
        ["estimate", "log.jsonl"],
        ["solve", "model", "path=m.json"],
        ["run", "x.toml"],
    ):
        assert "nested too deeply" in cli(*command, code=2)


@pytest.mark.parametrize(("amount", "sep"), [("1.200 €", ","), ("€1,200", ";")])
def test_money_with_three_places_is_asked_about(amount, sep):
    PLAIN[:2].assign(reward=[amount, "950 €"]).to_csv("log.csv", index=False, sep=sep)
    with refused("# it is 1200"):
        values("log.csv")
