"""Logs as other tools lay them out and save them."""

import gzip
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rlsim
from tests.helpers import close, refused

D4RL = {"state": [0, 1, 0, 1], "reward": [1, 1, 1, 1], "terminated": [0, 1, 0, 1]}
RLDS = pd.DataFrame(
    {
        "episode": [1, 1, 1, 2, 2],
        "state": ["a", "b", "goal", "a", "b"],
        "reward": [1, 1, None, 1, None],
        "is_last": [False, False, True, False, True],
        "is_terminal": [False, False, True, False, False],
    }
)
PLAIN = pd.DataFrame({"episode": [1, 1, 2, 2], "state": list("abab"), "reward": [1, 2, 3, 4]})


def values(given, **keywords):
    given = pd.DataFrame(given) if isinstance(given, dict) else given
    table = rlsim.estimate(given, "batch-td", resamples=0, **keywords)
    return pytest.approx(dict(zip(table["state"], table["value"], strict=True)))


def test_flags_part_the_episodes():
    assert values(D4RL) == {0: 2, 1: 1}
    np.savez("log.npz", **D4RL)
    assert values("log.npz") == {0: 2, 1: 1}
    more = pd.DataFrame({"state": [0], "reward": [3], "terminated": [0]})  # cut by the log's end
    assert values(pd.concat([pd.DataFrame(D4RL), more])) == {0: 5 / 3 + 1, 1: 1}


def test_arrays_as_d4rl_names_them():
    np.savez_compressed(
        "log.npz",
        observations=np.array([[0, 0], [0, 1], [0, 0], [0, 0], [0, 1]], np.float32),
        actions=np.array([0, 1, 1, 0, 1]),
        rewards=np.ones((5, 1), np.float32),
        terminals=np.array([0, 1, 0, 0, 1], bool),
        timeouts=np.array([0, 0, 1, 0, 0], bool),
        version=np.array(3),
    )
    names = {"state": "observations", "reward": "rewards", "terminated": "terminals"}
    assert values("log.npz") == values("log.npz", **names).expected == {(0, 0): 2, (0, 1): 1}
    assert values("log.npz", **names, truncated="timeouts") == {(0, 0): 2, (0, 1): 1}


@pytest.mark.parametrize("name", ["customer_id", "who"])
def test_a_column_that_may_name_the_episodes(name):
    data = {name: [7, 7, 8, 8], "state": list("abab"), "reward": 1, "terminated": [0, 0, 0, 1]}
    with refused(f"episode='{name}' +# 2 episodes.*episode=False"):
        values(data)
    assert values(data, episode=False) == {"a": 4, "b": 3}


def test_no_episodes_and_no_flags():
    with refused("has no column 'episode'; .*Give the column that names"):
        values(PLAIN.drop(columns="episode"))
    with refused("no end flag lies between them"):
        values(D4RL | {"order": [2, 1, 3, 4]})


@pytest.mark.parametrize("data", [RLDS, RLDS.fillna(0), RLDS.drop(columns="episode")])
@pytest.mark.parametrize(
    "names",
    [{}, {"terminated": "is_terminal"}, {"terminated": "is_terminal", "truncated": "is_last"}],
)
def test_last_rows_that_only_name_the_final_state(data, names):
    assert values(data, **names) == {"a": 2, "b": 1}
    data.to_csv("log.csv", index=False)
    assert values("log.csv", **names) == {"a": 2, "b": 1}


def test_such_rows_under_other_names():
    data = RLDS.drop(columns="is_last").rename(columns={"is_terminal": "terminated"})
    with refused("no last row has a reward.*last_rows='state'"):
        values(data)
    assert values(data, last_rows="state") == {"a": 2, "b": 1}


def test_a_last_row_of_rlds_that_pays():
    data = RLDS.assign(reward=[0, 1, 10, 0, 1])
    with refused("last_rows='state'.*reward_on='arrival'.*last_rows='step'"):
        values(data)
    assert values(data, reward_on="arrival") == {"a": 11, "b": 10}
    assert values(data, last_rows="step") == {"a": 11, "b": 11, "goal": 10}


@pytest.mark.parametrize("first", [0, None, 99])
def test_rewards_on_arrival(first):
    data = {"episode": 1, "state": ["a", "b", "goal"], "reward": [first, 1, 10]}
    assert values(data, reward_on="arrival", gamma=0.5) == {"a": 6, "b": 10}


def test_rewards_that_are_no_column_of_numbers():
    data = PLAIN.drop(columns="reward").assign(rating=list("ADAB"), won=["no", "Yes", "Yes", "no"])
    assert values(data, reward=1) == {"a": 2, "b": 1}
    assert values(data, reward="-0.5") == {"a": -1, "b": -0.5}
    assert values(data, reward="rating=D") == {"a": 0.5, "b": 0.5}
    assert values(data, reward="won") == {"a": 1, "b": 0.5}
    for won in (data["won"] == "Yes", (data["won"] == "Yes").astype(object)):
        assert values(data.assign(won=won), reward="won") == {"a": 1, "b": 0.5}
    with refused("no row passes the test 'rating=E'"):
        values(data, reward="rating=E")
    with refused("row 2, column 'won': it is neither true nor false"):
        values(data.assign(won=["no", "yes", "", "no"]), reward="won")
    with refused("could be a number or a column"):
        values(data.rename(columns={"won": 1}), reward=1)


def test_rows_that_tie_keep_their_own_order():
    data = {"episode": 1, "state": list("cab"), "reward": [4, 1, 2], "order": [2, 1, 1]}
    assert values(data, duplicates="keep") == {"a": 7, "b": 6, "c": 4}


@pytest.mark.parametrize(
    "times",
    [
        ["May 2024", "Nov 2024", "Feb 2025"],
        ["September 2024", "Sept. 2025", "APRIL 2026"],
        ["Dec-99", "Nov-24", "Feb-25"],
        ["Nov-24", "Dec-24", "Jan-25"],
        ["2022Q3", "2022Q4", "2023Q1"],
        ["2022-Q3", "2022 Q4", "2023-Q1"],
        ["Q3 2022", "Q4 2022", "Q1 2023"],
        ["2024-9", "2024-10", "2025-01"],
        ["9/2024", "10/2024", "1/2025"],
        ["2024-W9", "2024-W10", "2025-W01"],
        ["4Q22", "1Q23", "2Q23"],
        ["Q4'22", "Q1'23", "Q2'23"],
        ["11.2024", "12.2024", "01.2025"],
        pd.period_range("2022Q3", periods=3, freq="Q"),
    ],
)
def test_months_and_quarters_as_the_order(times):
    data = pd.DataFrame({"episode": 1, "state": list("abc"), "reward": [1, 2, 4], "order": times})
    assert values(data.iloc[[2, 0, 1]]) == {"a": 7, "b": 6, "c": 4}


def test_a_month_with_a_year_or_a_day():
    data = {"episode": 1, "state": list("ab"), "reward": 1, "order": ["Dec 24", "Jan 25"]}
    with refused("date_format='%b %y' .*date_format='%b %d'"):
        values(data)
    with refused("'Foo 2024' is not a number, date or time"):
        values(data | {"order": ["Dec 2024", "Foo 2024"]})


@pytest.mark.parametrize(
    "times", [["2024.9", "2024.10", "2024.11"], [112024, 122024, 12025], [11.2024, 12.2024, 1.2025]]
)
def test_numbers_that_may_be_months(times):
    with refused("date_format=False"):
        values({"episode": 1, "state": list("abc"), "reward": 1, "order": times})


@pytest.mark.parametrize("month", [[11, 12, 1], ["Nov", "December", "Jan"], ["Q3", "Q4", "Q1"]])
def test_months_need_their_years(month):
    data = {"episode": 1, "state": list("abc"), "reward": 1, "year": [2024, 2024, 2025]}
    assert values(data | {"month": month}) == {"a": 3, "b": 2, "c": 1}
    assert values(data | {"month": month}, order=["year", "month"]) == {"a": 3, "b": 2, "c": 1}
    with refused(r"order=\['year', 'month'\]|has no year"):
        values(data | {"month": month}, order="month")


@pytest.mark.parametrize("column", [{"step": [0, 1, 0, 0, 1]}, {"is_first": [1, 0, 1, 1, 0]}])
def test_a_start_that_follows_no_flag(column):
    with refused("an episode seems to start after no end flag"):
        values({"state": [0, 1, 0, 0, 1], "reward": 1, "terminated": [0, 1, 0, 0, 1]} | column)


def test_a_test_that_only_final_states_pass():
    for options in ({}, {"last_rows": "state"}):
        with refused("reward_on='arrival'"):
            values(RLDS, reward="state=goal", **options)
    assert values(RLDS, reward="state=goal", reward_on="arrival") == {"a": 1, "b": 1}


def test_an_ending_that_only_the_state_shows():
    data = {"episode": [1, 1, 2, 2], "state": ["active", "churned", "active", "active"]}
    data["reward"] = [10, 0, 10, 10]
    with refused("terminated='state=churned'"):
        values(data)
    assert values(data, terminated="state=churned") == {"active": 20, "churned": 0}
    assert values(data, ends="terminated") == {"active": 15, "churned": 0}


@pytest.mark.parametrize(
    "column",
    [
        {"paid_in": ["01/2025", "12/2024"]},
        {"bill": ["Apr-24", "Mar-24"]},
        {"yyyymm": [202404, 202403]},
    ],
)
def test_unused_months_that_fall(column):
    with refused("may show that the rows are out of order"):
        values({"episode": 1, "state": list("ab"), "reward": 1} | column)


def test_the_year_must_come_first():
    data = {"episode": 1, "state": list("ab"), "reward": 1, "year": [2024, 2025], "month": [12, 1]}
    with refused(r"order=\['year', 'month'\]"):
        values(data, order=["month", "year"])


def test_a_policys_labels_in_another_format():
    Path("new.csv").write_text("day,vip,action,p\n2024-01-01,TRUE,1,1\n2024-01-01,TRUE,0,0\n")
    data = {"episode": [1, 2], "day": pd.Timestamp("2024-01-01"), "vip": True, "p": 0.5}
    data |= {"action": [0.5, 1.0], "reward": [3, 7]}
    found = values(data, state=["day", "vip"], probability="p", policy="new.csv")
    assert list(found.expected.values()) == [7]


def test_a_partitioned_folder():
    months = np.arange(1, 13)
    data = pd.DataFrame({"episode": 1, "state": [f"{m:03}" for m in months], "reward": 1})
    expected = {f"{m:03}": 13 - m for m in months}
    data.assign(month=months).to_parquet("by_month", partition_cols=["month"])
    Path("by_month/_SUCCESS").touch()
    with refused("episodes span partitions"):  # January may follow December
        values(Path("by_month"))
    dated = data.assign(year=2024 + (months > 3), month=(months + 8) % 12 + 1)
    dated.to_parquet("by_year", partition_cols=["year", "month"])
    assert values("by_year") == values("by_month", order="month").expected == expected
    data.assign(month=months).to_parquet("by_state.parquet", partition_cols=["state"])
    assert values("by_state.parquet", order="month") == expected
    with refused("episodes span partitions"):
        values("by_state.parquet")
    PLAIN.to_parquet("by_episode", partition_cols=["episode"])
    assert values("by_episode") == {"a": 5, "b": 3}


def test_a_folder_of_parts_with_other_types():
    Path("parts").mkdir()
    for part in range(11):
        data = {"episode": [1], "state": [part], "reward": [0.5 if part == 10 else 1]}
        pd.DataFrame(data).to_parquet(f"parts/part.{part}.parquet")
    assert values("parts") == {state: 10.5 - state for state in range(11)}
    Path("none").mkdir()
    with refused("a folder with no Parquet file"):
        values("none")


@pytest.mark.parametrize("packing", ["zip", "gz", "bz2", "xz"])
def test_compressed_files(packing):
    PLAIN.to_csv(f"log.csv.{packing}", index=False)
    PLAIN.to_json(f"log.jsonl.{packing}", orient="records", lines=True)
    assert values(f"log.csv.{packing}") == {"a": 5, "b": 3}
    assert values(f"log.jsonl.{packing}") == {"a": 5, "b": 3}
    whole = Path(f"log.csv.{packing}").read_bytes()
    Path(f"log.csv.{packing}").write_bytes(whole[: len(whole) // 2])
    with refused("cannot read"):
        values(f"log.csv.{packing}")


def test_an_archive_must_hold_one_table():
    with zipfile.ZipFile("Archive.zip", "w") as archive:
        archive.writestr("export/log.csv", PLAIN.to_csv(index=False))
        archive.writestr("__MACOSX/export/._log.csv", b"\0\5\26\7")
    assert values("Archive.zip") == {"a": 5, "b": 3}
    with zipfile.ZipFile("Archive.zip", "a") as archive:
        archive.writestr("export/other.csv", "")
    with refused("holds 2 files"):
        values("Archive.zip")


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("log.feather", PLAIN.to_feather),
        ("log.pkl.gz", PLAIN.to_pickle),
        ("log.dta", PLAIN.to_stata),
        ("log.weird", PLAIN.to_feather),
        ("log.csv", PLAIN.to_parquet),
        ("log.csv", lambda name: Path(name).write_bytes(gzip.compress(PLAIN.to_csv().encode()))),
    ],
)
def test_a_format_that_is_not_read_is_named_as_such(name, write):
    write(name)
    with refused("a format that is not read; save it as CSV"):
        values(name)


def test_numeric_labels_stand_in_numeric_order():
    Path("log.csv").write_text("episode,state,reward\n1,1.0,1\n1,10.0,1\n1,2.0,1\n1,-0.5,1\n")
    table = rlsim.estimate("log.csv", "mc", resamples=0)
    assert table["state"].tolist() == ["-0.5", "1.0", "2.0", "10.0"]
    close(table["value"], [1, 4, 2, 3])


@pytest.mark.parametrize(
    "text",
    [
        "state,action,probability\na,x,0.3333\na,y,0.6666\nb,x,1\nc,x,1\n",
        "state,x,y\na,0.3333,0.6666\nb,1,\n",
        "The new policy;;\nState;Offer;Probability\na;x;33,33%\na;y;66,66%\nb;x;100%\n",
        "segment,action,probability\na,x,33.33\na,y,66.66\na,z,0\nb,x,100\n",
    ],
)
def test_a_policy_from_a_file(text):
    Path("new.csv").write_text(text)
    data = {"episode": [1, 2, 3], "segment": list("aab"), "offer": list("xyx"), "reward": [3, 6, 1]}
    assert values(data, state="segment", action="offer", policy="new.csv") == {"a": 5, "b": 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("state,action,probability\na,x,0.5\na,x,0.5\n", "row 3.*has the action 'x' twice"),
        ("state,action,chance\na,x,0.5\na,y,0.5\n", "has no column 'probability'"),
        ("state,action,chance\na,x,30%\n", "column 'chance' may hold probabilities"),
        ("state,action,probability\na,x,0.5\na,y,0.4\n", "sums to 0.9, not 1"),
    ],
)
def test_a_faulty_policy_file(text, message):
    Path("new.csv").write_text(text)
    with refused(message):
        values(
            {"episode": [1, 2], "state": "a", "action": list("xy"), "reward": 1}, policy="new.csv"
        )


@pytest.mark.parametrize("again", [slice(None), slice(1, 2)])
@pytest.mark.parametrize("together", [False, True])
def test_exports_that_overlap(again, together):
    once = PLAIN.assign(month=["2024-01", "2024-02"] * 2)
    data = pd.concat([once, once[again]])
    data["row"] = range(len(data))
    data = data.sort_index() if together else data
    with refused("duplicates='drop'"):
        values(data, order="month")
    assert values(data, order="month", duplicates="drop") == {"a": 5, "b": 3}
    with refused("needs order"):
        values(data, order=False, duplicates="drop")
    kept = rlsim.source("log", data=data, order="month", duplicates="keep", ends="terminated")
    assert f"2 episodes, {len(data)} steps" in kept.notes


def test_an_overlap_among_rows_that_share_a_day():
    once = pd.DataFrame({"episode": np.arange(9) // 3, "day": 1, "state": list("abc" * 3)})
    data = pd.concat([once, once[:6]])
    for said in ({}, {"duplicates": "drop"}):
        with refused("it ties with row 0, though they differ"):
            values(data, order="day", reward=1, **said)
    data["hour"] = data.index % 3
    found = values(data, order=["day", "hour"], reward=1, duplicates="drop")
    assert found == {"a": 3, "b": 2, "c": 1}


def test_rows_that_only_share_a_day_are_no_duplicates():
    visit = {"episode": 1, "day": 1, "state": list("aabc"), "reward": 1}
    assert values(visit, order="day", duplicates="keep") == {"a": 4, "b": 2, "c": 1}


def test_the_notes_count_the_rewards_that_are_not_used():
    log = rlsim.source("log", data=PLAIN.assign(reward=[1, 2, 3, 0]), last_rows="state")
    assert "that are not counted: 1." in log.notes
