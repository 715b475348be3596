import gzip
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest

import rlsim
from rlsim_plugins.sheets import containers, sheet
from tests.helpers import close, learned, random_mdp, refused

CLEAN = """\
episode,order,state,reward,terminated
1,1,010,1.5,False
1,2,10,2,False
1,3,NA,-0.25,True
2,1,10,4,False
2,2,NA,0.75,True
"""
MEANS = {"010": 3.25, "10": 3.25, "NA": 0.25}
HEADER, *ROWS = CLEAN.splitlines(keepends=True)


@pytest.fixture
def read(tmp_path):
    def call(text, name="log.csv", learner="mc", **parameters):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return learned(rlsim.source("log", path=name, **parameters), learner)

    return call


def frame():
    return pd.read_csv(io.StringIO(CLEAN), dtype={"state": str}, keep_default_na=False)


def ordered_by(*moments):
    """The rows backwards, so that only the order column can put them right."""
    return frame().assign(order=[*moments, *moments[:2]])[::-1].to_csv(index=False)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.replace("1.5", '"1,5"').replace("-0.25", '"-0,25"').replace("0.75", '"0,75"'),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        'Episodes, "spring"\n\nreward,,,,\n' + CLEAN,
        HEADER + "\n" + ",,,,\n".join(ROWS) + "  \n\n",
        " Episode ,ORDER,State,Reward , Terminated\n" + "".join(ROWS),
        CLEAN.replace(",", ", "),
        HEADER + "".join(ROWS).replace("\n", ",\n"),
        CLEAN.replace("True", "TRUE").replace("False", "FALSE"),
        CLEAN.replace("True", "yes").replace("False", ""),
        CLEAN.replace("True", "1").replace("False", "0"),
        CLEAN.replace("-", "−"),
        HEADER + "".join(ROWS[i] for i in (4, 2, 0, 3, 1)),
        frame().drop(columns="order").iloc[[0, 3, 1, 4, 2]].to_csv(),
        frame().drop(columns="terminated").assign(note="two\nlines").to_csv(index=False),
        ordered_by("9", "10", "11"),
        ordered_by("-1.5", "0.5", "1e1"),
        ordered_by("2024-01-09", "2024-01-10 08:00", "2024-01-10T09:00:00"),
        ordered_by("2024-01-09T12:00+02:00", "2024-01-09T11:00Z", "2024-01-10T01:00Z"),
        ordered_by("30/01/2024", "01/02/2024", "02/02/2024"),
        ordered_by("2/3/24", "2/13/24", "10/1/24"),
        ordered_by("12.01.2024", "13.01.2024", "01.02.2024"),
        ordered_by("Jan 9, 2024", "Feb 1, 2024", "Apr 1, 2024"),
        ordered_by("9:05", "10:00", "10:00:30"),
        ordered_by("9:05 AM", "11:00 AM", "1:00 PM"),
        ordered_by(*(str(2**60 + i) for i in range(3))),
    ],
)
def test_text_as_people_save_it(text, read):
    assert read(text) == pytest.approx(MEANS)


@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "xlsx", "csv"])
def test_formats(suffix):
    rlsim.write_table(frame(), f"log.{suffix}")
    assert learned(rlsim.source("log", path=f"log.{suffix}"), "mc") == pytest.approx(MEANS)


def test_a_source_goes_by_its_installed_name():
    assert (
        rlsim.run(rlsim.source("log", data=frame()), "mc").experiment["sources"][0]["name"] == "log"
    )


def test_accents_are_one_label_however_encoded(read):
    assert read("episode,state,reward\n1,caf\xe9,1\n2,cafe\u0301,3\n") == {"caf\xe9": 2}


def test_compressed_and_other_encodings(read):
    assert read(gzip.compress(CLEAN.encode()), "log.csv.gz") == pytest.approx(MEANS)
    for encoding in ("cp1252", "utf-16"):
        text = CLEAN.replace("NA", "é").encode(encoding)
        assert read(text, encoding=encoding)["é"] == 0.25
        with refused("give its encoding"):
            read(text)


def test_a_workbook_with_notes_and_a_title():
    book = openpyxl.Workbook()
    book.active.append(["About this study"])
    sheet = book.create_sheet("plays")
    for row in [["Plays"], [], list(frame()), *frame().to_numpy().tolist()]:
        sheet.append(row)
    book.save("log.xlsx")
    assert learned(rlsim.source("log", path="log.xlsx"), "mc") == pytest.approx(MEANS)
    book.copy_worksheet(sheet)["D5"] = None
    book.save("log.xlsx")
    with refused("several such tables"):
        rlsim.source("log", path="log.xlsx")
    with refused("row 5, column 'reward': the number is missing"):
        rlsim.source("log", path="log.xlsx", sheet="plays Copy")


def test_next_states_with_gaps(read):
    data = pd.DataFrame(
        {
            "episode": [1, 1, 2],
            "state": [2, 3, 2],
            "reward": [1, 2, 4],
            "next_state": [3, None, 3],
            "terminated": [0, 1, 0],
        }
    )
    expected = {2: (3 + 6) / 2, 3: 2}
    assert "3.0" in data.to_csv()
    assert read(data.to_csv(), learner="batch-td") == expected
    assert learned(rlsim.source("log", data=data), "batch-td") == expected
    assert learned(rlsim.source("log", data=data.convert_dtypes()), "batch-td") == expected
    assert learned(rlsim.source("log", data=data.astype({"state": str})), "batch-td") == {
        "2": 4.5,
        "3": 2,
    }


def test_states_and_episodes_of_several_columns(read):
    text = "game,half,bases,outs,runs,after\ng,1,010,0,1,2\ng,2,010,0,5,3\ng,1,000,2,2,3\n"
    parameters = {
        "episode": ["game", "half"],
        "state": ["bases", "outs"],
        "reward": "runs",
        "terminated": "after=3",
    }
    assert read(text, **parameters) == {("000", 2): 2, ("010", 0): 4}
    values = rlsim.run(rlsim.source("log", path="log.csv", **parameters), "mc").values
    assert values[["bases", "outs"]].to_numpy().tolist() == [["000", 2], ["010", 0]]


def test_a_cut_row_with_a_reward_is_a_step(read):
    text = "episode,state,reward,terminated\n1,B,3,1\n2,A,1,0\n2,B,,0\n3,C,9,0\n"
    assert read(text, drop_unfinished=True) == {"B": 3}
    assert read(text, last_rows="state-if-cut") == {"A": 4, "B": 3}
    columns = rlsim.source("log", path="log.csv").logged.recording.columns
    assert columns["reward"].tolist() == [3, 1, 9]
    assert columns["next_state"][1:].tolist() == [1, -1]
    assert columns["truncated"].tolist() == [False, True, True]


def test_with_only_a_truncated_column_the_other_episodes_terminate(read):
    assert read("episode,state,reward,next_state,truncated\n1,B,3,B,0\n2,A,1,B,1\n") == {
        "A": 4,
        "B": 3,
    }


def test_episodes_are_replayed_in_order_of_first_appearance(read):
    assert read("episode,state,reward\nz,A,1\na,A,2\n", learner={"name": "mc", "alpha": 1}) == {
        "A": 2
    }


def test_a_state_with_no_data_is_missing():
    data = {
        "episode": [1],
        "state": ["A"],
        "reward": [1],
        "next_state": ["B"],
        "terminated": [False],
    }
    close(rlsim.run(rlsim.source("log", data=data), "mc").values["value"], [1, np.nan])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("10,2,", "10,,"), "log.csv, row 3, column 'reward': the number is missing"),
        (
            "Title\n\n" + CLEAN.replace("\n2,1,10,4", "\n \n\n2,1,10,x"),
            "row 9, column 'reward': 'x' is not a finite",
        ),
        (CLEAN.replace("1.5", "inf"), "row 2, column 'reward': 'inf' is not a finite"),
        (CLEAN.replace(",NA,0", ",,0"), "row 6, column 'state': the label is missing"),
        (CLEAN.replace("1,3,", "1,,"), "row 4, column 'order': the order is missing"),
        (
            CLEAN.replace("2,False", "2,True"),
            "row 4, column 'terminated': its episode was already terminated in row 3",
        ),
        (CLEAN.replace("4,False", "4,maybe"), "row 5, column 'terminated': 'maybe' is neither"),
        (
            CLEAN.replace("reward", "pay"),
            "no column 'reward' for reward; its columns are 'episode', 'order', 'state', 'pay'",
        ),
        (
            CLEAN.replace("terminated", "Done").replace("0.75,True", "0.75,False"),
            "terminated='Done' +# 1 of 2 would be cut",
        ),
        (CLEAN.replace("terminated", "reward"), "2 columns named 'reward'"),
        (CLEAN + "Total,8\n", "row 7: 2 cells where the header has 5"),
        (CLEAN + "Total,,,8,\n", "row 7, column 'order'"),
        (
            "episode,state,reward,note\n1,A,1,\n,,,lost\n",
            "row 3, column 'episode': the label is missing",
        ),
        (
            "episode,state,reward,next_state\n1,A,1,B\n1,C,1,D\n",
            "row 2, column 'next_state': it is not the state of row 3",
        ),
        (
            "episode,step,state,reward\n1,2,B,1\n1,1,A,1\n",
            "order='step' +# 1 of 1",
        ),
        (
            "episode\tstate\treward\n1\tA\t1,234\n",
            "row 2, column 'reward': '1,234' could be thousands or decimals",
        ),
        ("episode;state;reward\n1;A;1.234\n", "'1.234' could be thousands or decimals"),
        ("episode;state;reward\n1;A;1,5\n1;B;2.5\n", "row 3, column 'reward'"),
        (
            ordered_by("01/02/2024", "02/01/2024", "03/03/2024"),
            "date_format='%m/%d/%Y' +# month, then day, then year",
        ),
        (ordered_by("2024-01-01", "soon", "2024-01-03"), "'soon' is not a number, date or time"),
        (
            "episode,state,reward,probability\n1,A,1,0\n",
            "row 2, column 'probability': '0' must be above 0",
        ),
        ('episode,state,reward,note\n1,A,1,"oops\n1,B,2,x\n', "row 2: a quote is never closed"),
        (HEADER, "has no rows"),
        ("", "is empty"),
    ],
)
def test_faults_name_the_file_row_and_column(text, message, read):
    with refused(message):
        read(text)


def test_options_settle_what_is_in_doubt(read):
    text = "episode\tstate\treward\n1\tA\t1,234\n"
    assert (read(text, decimal=","), read(text, decimal=".")) == ({"A": 1.234}, {"A": 1234})
    assert read("episode;state;reward\n1;A;1.234,5\n") == {"A": 1234.5}
    assert read("episode,state,reward,done\n1,A,1,0\n", terminated=False) == {"A": 1}
    assert read("episode,step,state,reward\n1,2,B,1\n1,1,A,1\n", order=False) == {"A": 1, "B": 2}


def test_unreadable_files(read):
    with refused("cannot read gone.csv: No such file"):
        rlsim.source("log", path="gone.csv")
    for name in ("log.parquet", "log.xlsx"):
        with refused(f"cannot read {name}"):
            read(CLEAN, name)
    with refused("row 3: not a JSON object"):
        read('{"state": 1}\n\n{"state"\n', "log.jsonl")


def test_limits(read, monkeypatch):
    monkeypatch.setattr(sheet, "MOST_ROWS", 4)
    with refused("5 rows; the limit is 4"):
        rlsim.source("log", data=frame())
    monkeypatch.setattr(containers, "MOST_BYTES", 10)
    with refused("bytes; the limit is 10"):
        read(CLEAN)


def test_a_fixed_replay_is_one_run_of_at_most_its_length():
    log = rlsim.source("log", data=frame())
    with refused("same data"):
        rlsim.run(log, "mc", runs=2)
    with refused("more than the 2 that were recorded"):
        rlsim.run(log, "mc", episodes=3)


def test_the_log_is_as_it_was_when_the_source_was_made():
    data = frame()
    log = rlsim.source("log", data=data)
    data.loc[0, "reward"] = 99
    assert learned(log, "mc") == pytest.approx(MEANS)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl", "xlsx"])
@pytest.mark.parametrize(
    ("source", "keywords"),
    [
        (random_mdp(1, time_limit=4, states=["=1+1", "-x", "'@", "010", "end"]), {}),
        (rlsim.source("gridworld", time_limit=30), {"policy": "optimal", "behaviour": "uniform"}),
    ],
)
def test_a_recorded_stream_reads_back_to_the_same_tables(source, keywords, suffix):
    learners = ["td0", "td-lambda", "n-step", "batch-td", rlsim.learner("mc", weighting="weighted")]
    first = rlsim.run(source, learners, steps=600, gamma=0.9, recorders="stream", **keywords)
    (path,) = first.export("out", suffix, tables="stream")
    again = rlsim.run(rlsim.source("log", path=path), learners, gamma=0.9)
    tables = [
        each.values.pivot(index="state", columns="learner", values="value")
        for each in (first, again)
    ]
    pd.testing.assert_frame_equal(*tables, rtol=1e-9)


@pytest.mark.parametrize("predict", ["v", "q"])
def test_logged_probabilities_and_a_target_policy(predict):
    source, target = random_mdp(6, time_limit=5), np.tile([0.1, 0.9], (5, 1))
    logging = {"policy": np.tile([0.6, 0.4], (5, 1)), "episodes": 60_000, "recorders": "stream"}
    steps = rlsim.run(source, "td0", **logging).tables["stream"]
    log = rlsim.source("log", data=steps.assign(probability=np.where(steps["action"], 0.4, 0.6)))
    values = rlsim.run(
        log, ["td0", "batch-td"], policy=target[:4], gamma=0.8, predict=predict
    ).values
    exact = rlsim.solve(source, policy=target, gamma=0.8, predict=predict)
    close(values["value"], np.tile(exact, 2), 0.05)


def test_a_target_that_the_log_cannot_speak_for():
    data = {"episode": [1, 2], "state": list("AB"), "action": list("xy"), "reward": 1}
    with refused("give it a probability column"):
        rlsim.run(rlsim.source("log", data=data), "td0", policy="uniform")
    with refused("in state 'A' the policy takes action 'y', which the behaviour never takes"):
        rlsim.run(rlsim.source("log", data=data | {"probability": 1}), "td0", policy="uniform")
    chances = {"probability": 0.5, "target_probability": [1, 0.25]}
    log = rlsim.source("log", data=data | chances, action=False)
    assert learned(log, rlsim.learner("td0", alpha=0.1)) == pytest.approx({"A": 0.2, "B": 0.05})
