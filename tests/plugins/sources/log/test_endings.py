"""How a log's episodes end, and how many each stands for."""

import io

import numpy as np
import pandas as pd
import pytest

import rlsim
from rlsim_plugins.sheets import sheet
from tests.helpers import asked, learned, pasted, refused

STEPS = {"episode": [0, 0, 1], "state": list("aba"), "reward": 1, "next_state": list("bzb")}
"""If episode 1 was cut, a is worth 2. If it terminated, 1.5."""


def values(data, gamma=1.0, **parameters):
    return learned(rlsim.source("log", data=data, **parameters), "batch-td", gamma=gamma)


def recording(data, **parameters):
    return rlsim.source("log", data=data, **parameters).logged.recording


def rows(text):
    return pd.read_csv(io.StringIO(text.replace(" ", "\n")))


@pytest.mark.parametrize(
    ("name", "column", "remedy"),
    [
        ("terminateds", [0, 1, 0], {"terminated": "terminateds"}),
        ("truncateds", [0, 0, 1], {"truncated": "truncateds"}),
        ("TimeLimit.truncated", [None, False, True], {"truncated": "TimeLimit.truncated"}),
        ("churned", [False, True, False], {"terminated": "churned"}),
        ("churned", [1, 1, 0], {"terminated": "churned"}),
        ("fertig", ["", "yes", "no"], {"terminated": "fertig"}),
        ("x7", [0, 0, 1], {"truncated": "x7"}),
        ("died", ["NA", "1", "0"], {"terminated": "died=1"}),
        ("discount", [0.9, 0, 0.9], {"terminated": "discount=0"}),
        ("discount", [0.9, 0, 0.5], {"terminated": "discount=0"}),
        ("alive", [True, False, True], {"terminated": "alive=0"}),
        ("status", ["active", "left", "active"], {"terminated": "status!=active"}),
        ("left_on", pd.to_datetime([None, "2024-05-01", None]), {"terminated": "left_on!="}),
        ("why", ["", "", "slow"], {"truncated": "why!="}),
        ("done", [0, 2, 0], {"terminated": "done!=0"}),
        ("exit_code", [0, 137, 0], {"terminated": "exit_code!=0"}),
        ("reason", ["", "goal", "time limit"], {"truncated": "reason=time limit"}),
    ],
)
def test_a_column_shaped_like_an_ending_must_be_mapped(name, column, remedy):
    data = STEPS | {name: column}
    (lines,) = [each for each in asked(values, data, order=False) if "ends='terminated'" in each]
    own = [line for line in lines if name in line]
    assert {"a": 2, "b": 1} in [values(data, **pasted(line), ignore=True) for line in own]
    assert values(data, **remedy, ignore=True) == {"a": 2, "b": 1}
    assert values(data, ends="terminated", ignore=name) == {"a": 1.5, "b": 1}


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl", "xlsx"])
def test_an_ending_column_is_seen_far_down_a_file(suffix, monkeypatch):
    monkeypatch.setattr("rlsim_plugins.sources.log.view.SCREENED_ROWS", 10)
    data = pd.DataFrame({"episode": np.arange(60) // 2, "state": ["a", "b"] * 30, "reward": 1.0})
    data["flag"] = 1 * (data.index == 59)
    data.loc[2.5] = None
    path = rlsim.write_table(data.sort_index().reset_index(drop=True), f"log.{suffix}")
    with refused("terminated='flag' +# 29 of 30 would be cut"):
        rlsim.source("log", path=path)
    data.loc[50, "flag"] = 1
    rlsim.write_table(data.sort_index().reset_index(drop=True), path, overwrite=True)
    assert not rlsim.source("log", path=path).logged.recording.cut.any()


@pytest.mark.parametrize(
    "more",
    [
        {"bonus": [0, 5, 0, 2.5]},
        {"outcome": ["", "over", "", "over"]},
        {"is_last_step": [0, 1, 0, 1], "done": [False, True, False, True], "timeout": 0},
        {"row": [0, 1, 2, 3], "id": list("pqrs"), "within": [1, 2, 1, 2], "seed": 0},
        {"mobile": [1, 1, 0, 0], "country": ["fr", "fr", "de", "de"], "blank": None},
        {"end": ["9:00", "9:05", "9:10", "9:15"], "count": [1, 2, 3, 4], "weight": 1},
        {"comment": ["checked", "", "", "checked"], "info": [{"k": [1]}, {}, {"k": [2]}, {}]},
        {"won": [0, 1, 0, 0], "terminated": [0, 1, 0, 1]},
        {"next_state": ["b", "won", "b", "lost"]},
        {"next_state": ["b", None, "b", None]},
    ],
)
def test_ordinary_columns_are_let_be(more):
    data = {"episode": [0, 0, 1, 1], "state": list("abab"), "reward": [0, 1, 0, 0]}
    assert values(data | more) == {"a": 0.5, "b": 0.5}


def test_done_in_the_middle_of_an_episode():
    with refused("does not say which episodes terminated"):
        values({"episode": 0, "state": list("abab"), "reward": 1, "done": [0, 1, 0, 1]})


def test_in_episodes_of_one_row_no_flag_is_asked_about():
    data = {"episode": [0, 1], "state": "a", "reward": [1, 3]}
    assert values(data | {"mobile": [0, 1], "churned": [0, 1]}) == {"a": 2}


def test_episodes_that_stop_where_others_go_on():
    data = rows("episode,state,reward,next_state 0,a,0,b 1,b,3,a")
    for said in ({}, {"terminated": False}):
        with refused("ends='terminated' .*ends='truncated'"):
            values(data, **said)
    assert values(data, 0.5, ends="truncated") == pytest.approx({"a": 2, "b": 4})
    assert values(data, 0.5, ends="terminated") == {"a": 0, "b": 3}
    assert values(STEPS, ends="next_state") == {"a": 2, "b": 1}


def test_states_of_several_columns_that_stop_where_others_go_on():
    data = rows("episode,x,y,reward,u,v 0,0,0,1,1,1 0,1,1,1,0,1 1,0,0,1,1,1")
    parts = {"state": ["x", "y"], "next_state": ["u", "v"]}
    with refused("ends='next_state' +# 1 of 2"):
        values(data, **parts)
    assert values(data, **parts, ends="next_state") == {(0, 0): 2, (1, 1): 1}
    assert list(recording(data[:2], **parts).states) == [(0, 0), (1, 1)]


def test_done_that_is_set_at_time_limits_too():
    data = STEPS | {"done": [0, 1, 1], "timeout": [0, 0, 1]}
    with refused("truncated='timeout' +# 1 of 2"):
        values(data)
    with refused("truncated=False .*truncated='timeout', ends='truncated'"):
        values(data, terminated="done")
    flags = {"terminated": "done", "truncated": "timeout"}
    with refused("set on every truncated row too"):
        values(data, **flags)
    assert values(data, **flags, ends="truncated")["a"] == 2
    assert values(data, **flags, ends="terminated")["a"] == 1.5
    assert values(data, terminated="done", truncated=False)["a"] == 1.5
    assert values(STEPS | {"terminated": [0, 1, 1], "truncated": [0, 0, 1]})["a"] == 1.5


def test_options_that_cannot_be_meant():
    with refused("leave out ends='truncated'"):
        values(STEPS | {"terminated": [0, 1, 0]}, ends="truncated")
    with refused("no row passes the test 'next_state=zz'"):
        values(STEPS, terminated="next_state=zz")
    with refused("needs a column for next_state"):
        values(STEPS, next_state=False, ends="next_state")


def test_last_rows_that_may_be_padded_with_0():
    data = rows("episode,state,reward,terminated 0,a,5,0 0,a,5,1 1,a,5,0 1,a,0,0")
    with refused("row 3, column 'reward': .*last_rows='state-if-cut'"):
        values(data)
    assert recording(data, last_rows="state-if-cut").columns["reward"].tolist() == [5, 5, 5]
    assert recording(data, last_rows="step").columns["reward"].tolist() == [5, 5, 5, 0]
    assert len(recording(data.assign(action=["x", "x", "x", None])).columns["reward"]) == 3
    assert len(recording(data.assign(reward=[0, 5, 0, 0])).columns["reward"]) == 4
    assert len(recording(data.assign(reward=[5, 5, 5, "NA"])).columns["reward"]) == 3
    with refused("'5x' is not a finite number"):
        values(data.assign(reward=[5, 5, 5, "5x"]))


def vector_log(envs, reset, *, limit=6, step_reward=0, starts=(3,), ticks=300):
    """Walks on 0 to 6, side by side. `false` marks the steps that only reset."""
    rng, log = np.random.default_rng(0), []
    at = [[rng.choice(starts), 0, 0, False] for _ in range(envs)]
    for _ in range(ticks):
        for env, (state, episode, age, resetting) in enumerate(at):
            start = rng.choice(starts)
            after = start if resetting else state + rng.choice([-1, 1])
            ended = after in (0, 6)
            cut = not ended and not resetting and age + 1 == limit
            reward = 0 if resetting else step_reward + (after == 6)
            if (ended or cut) and reset != "next step":
                at[env] = [start, episode + 1, 0, False]
                after = start if reset == "same step" else after
            else:
                at[env] = [
                    after,
                    episode + (ended or cut),
                    0 if ended or cut or resetting else age + 1,
                    ended or cut,
                ]
            log.append((f"{env}-{episode}", state, reward, after, ended, cut, resetting))
    names = "episode", "state", "reward", "next_state", "terminated", "truncated", "false"
    return pd.DataFrame(log, columns=names)


@pytest.mark.parametrize("envs", [1, 8])
@pytest.mark.parametrize(
    "walk", [{}, {"limit": 2}, {"limit": 99}, {"step_reward": -1}, {"ticks": 40, "limit": 3}]
)
def test_the_false_step_of_a_vector_environment(envs, walk):
    data = vector_log(envs, "next step", **walk)
    real = data[~data["false"]]
    with refused("autoreset=True .* autoreset=False"):
        recording(data)
    dropped = recording(data, autoreset=True)
    assert dropped.bounds[-1] == len(real)
    assert f"reset: {data['false'].sum()}." in dropped.notes[-1]
    assert values(data, 0.9, autoreset=True) == pytest.approx(values(real, 0.9))
    assert recording(data, autoreset=False).bounds[-1] == len(data)


@pytest.mark.parametrize("reset", ["same step", "by hand"])
@pytest.mark.parametrize("walk", [{}, {"limit": 2}, {"starts": (1, 2, 3, 4, 5), "limit": 3}])
def test_real_first_steps_are_not_taken_for_resets(reset, walk):
    data = vector_log(4, reset, **walk)
    if reset == "same step":  # whose cuts do not say where they led
        data = data.assign(next_state=data["next_state"].mask(data["truncated"]))
    assert recording(data).bounds[-1] == len(data)


def test_one_long_stream_in_pieces_has_no_resets():
    state = np.random.default_rng(0).integers(60, size=3001)
    data = {"episode": np.arange(3000) // 10, "state": state[:-1], "next_state": state[1:]}
    assert recording(data | {"reward": 0}, ends="truncated").bounds[-1] == 3000


def test_a_weight_counts_identical_episodes():
    data = rows("episode,state,reward,weight 0,ad,1,1 1,ad,0,9 2,ad,7,0")
    for name in ("weight", "Count", "n", "sample weight"):
        with refused(f"weight=False .*weight='{name}'"):
            values(data.rename(columns={"weight": name}))
    assert values(data, weight="weight") == pytest.approx({"ad": 0.1})
    assert values(data, weight=False) == pytest.approx({"ad": 8 / 3})


@pytest.mark.parametrize("group", [None, "game"])
def test_weighted_episodes_give_the_estimates_of_the_expanded_log(group):
    data = rows(
        "episode,game,state,reward,terminated,n "
        "5,x,a,1,0,3 5,x,b,2,1,3 2,y,b,7,1,4 9,z,a,3,0,2 9,z,b,1,0,2 1,z,a,4,1,5"
    )
    expanded = pd.concat(data[data["n"] > copy].assign(copy=copy) for copy in range(5))
    logs = (
        rlsim.source("log", data=data, weight="n", group=group),
        rlsim.source("log", data=expanded, episode=["episode", "copy"], weight=False, group=group),
    )
    pd.testing.assert_frame_equal(*(rlsim.estimate(log, resamples=40) for log in logs))


@pytest.mark.parametrize(
    ("weight", "message"),
    [
        ([1, 1, 0.5], "row 2, column 'w': 0.5 is not a whole number"),
        ([1, 1, -1], "not a whole number"),
        ([1, 2, 1], "row 0 of the same episode has another weight"),
        ([1, 1, sheet.MOST_ROWS], "100,000,002 rows; the limit is"),
        ([1e308] * 3, "the limit is"),
    ],
)
def test_weights_that_count_nothing(weight, message):
    with refused(message):
        values(STEPS | {"w": weight, "terminated": [0, 1, 0]}, weight="w")


def test_notes_say_how_the_endings_were_read():
    data = rows("episode,state,reward,over 0,a,1,1 1,a,1,0 1,a,2,0 2,a,1,0 2,a,,0")
    assert recording(data, terminated="over").notes == (
        "3 episodes, 4 steps: 1 terminated and 2 cut, by the column 'over'.",
        "Cut episodes whose last row is a step to an unknown state: 1.",
        "Cut episodes whose last row only names a state: 1.",
    )
    assert recording(data, terminated="over=1", drop_unfinished=True).notes == (
        "3 episodes, 1 step: 1 terminated and 2 cut and dropped, by the test 'over=1'.",
    )
    assert "since no column says how they end" in recording(data[:1]).notes[0]


def test_episodes_that_pile_up_at_the_export_are_not_taken_to_terminate():
    # Ten join in each of months 0 to 5, and stay for three months. Month 5 is the last exported.
    data = pd.DataFrame(
        {"episode": 10 * joined + i, "month": month, "state": f"age {month - joined}", "reward": 1}
        for joined in range(6)
        for i in range(10)
        for month in range(joined, min(joined + 3, 6))
    )
    with refused("truncated='month=5', last_rows='state-if-cut' +# 30 of 60"):
        values(data, order="month")
    cut = values(data, order="month", truncated="month=5", last_rows="state-if-cut")
    assert list(cut.values()) == pytest.approx([3, 2, 1])
    assert recording(data, order="month", ends="terminated").columns["terminated"].sum() == 60
    with refused("truncated='order=5', last_rows='state-if-cut' +# 30 of 60"):
        values(data.assign(truncated=False, state="a").rename(columns={"month": "order"}))
    with refused("no row passes the test 'month=May'"):
        values(data, order="month", truncated="month=May")
    with refused("needs a column for order"):
        values(data, ends="order")

    dated = data.assign(month=pd.date_range("2024-10", periods=6, freq="MS", tz="CET")[data.month])
    parted = dated.assign(year=dated.month.dt.year, month=dated.month.dt.month)
    for given, order in (dated, "month"), (parted, ["year", "month"]):
        assert any("state-if-cut" in line for line in asked(values, given, order=order)[-1])
        found = values(given, order=order, ends="order", last_rows="state-if-cut")
        assert found == pytest.approx({"age 0": 3, "age 1": 2, "age 2": 1})


def test_episodes_that_all_run_to_one_horizon_terminate():
    data = {"episode": np.arange(90) // 3, "step": [0, 1, 2] * 30, "reward": 1}
    assert values(data | {"state": data["step"]}, order="step") == pytest.approx({0: 3, 1: 2, 2: 1})
