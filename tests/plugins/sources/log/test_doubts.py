"""A log that could be read two ways is asked about once, by its shape and never by its names."""

import itertools
import re
import shlex

import numpy as np
import pandas as pd
import pytest

import rlsim
from tests.helpers import asked, close, lists_in, pasted, refused
from tests.plugins.sources.log.test_endings import vector_log

NAMES = {"episode": "customer", "state": "plan", "reward": "paid"}


def panel(customers=1000, seed=0):
    """Customers pay 10 a month and 5% leave, so each is worth 200. `gone` marks the leaving."""
    rng = np.random.default_rng(seed)
    life, watched = rng.geometric(0.05, customers), rng.integers(1, 13, customers)
    data = pd.DataFrame({"customer": np.arange(customers).repeat(np.minimum(life, watched))})
    data["month"] = data.groupby("customer").cumcount() + 1
    return data.assign(plan="basic", paid=10, gone=data["month"] == life[data["customer"]])


def path(**columns):
    """Six episodes of a, b, c, each paying 1, with three cells for each further column."""
    data = {"state": list("abc"), "reward": [1] * 3} | columns
    return pd.DataFrame({"episode": np.arange(18) // 3} | {k: [*v] * 6 for k, v in data.items()})


def worth(data, *lines, **keywords):
    """Of the first state."""
    return rlsim.estimate(data, "batch-td", resamples=0, **keywords, **pasted(*lines))["value"][0]


def readings(data, **keywords):
    """The first state's worth under each choice of one line from each list."""
    lists = asked(worth, data, **keywords)
    return {" ".join(x): worth(data, *x, **keywords) for x in itertools.product(*lists)}


@pytest.mark.parametrize("name", ["gone", "E", "arrest", "baja", "churned"])
def test_an_unused_flag(name):
    data = panel().rename(columns={"gone": name})
    (lines,) = asked(worth, data, **NAMES)
    assert lines[f"terminated='{name}'"] == f"{1000 - data[name].sum()} of 1,000 would be cut"
    assert lines[f"truncated='{name}'"] == f"{data[name].sum()} of 1,000 would be cut"
    close(worth(data, terminated=name, **NAMES), 10 * len(data) / data[name].sum())


@pytest.mark.parametrize("said", [{}, {"ignore": True}, {"terminated": False}])
def test_no_flag_at_all(said):
    (lines,) = asked(worth, panel().drop(columns="gone"), **NAMES, **said)
    assert lines["ends='terminated'"] == "0 of 1,000 would be cut"
    assert lines["ends='truncated'"] == "1,000 of 1,000 would be cut"


def test_the_logs_that_need_not_say_how_they_end():
    data = panel().drop(columns="gone").rename(columns={v: k for k, v in NAMES.items()})
    mean = 10 * len(data) / 1000
    close([worth(data), worth(data.reset_index()), worth(data, order="month")], mean)
    close(worth(data[data["month"] == 1].assign(country="fr")), 10)
    close(worth(path(country=["fr"] * 3)), 3)
    for other in ({"country": "fr"}, {"month": data["month"] + data["episode"] % 3}):
        assert "ends='truncated'" in asked(worth, data.assign(**other))[0]


def test_customers_who_stop_on_the_last_date():
    months = pd.date_range("2024-01", periods=12, freq="MS").astype(str)
    spans = [(i % 8, 12) for i in range(40)] + [(0, 1 + i % 6) for i in range(10)]
    rows = [(i, months[m], "a", 10) for i, span in enumerate(spans) for m in range(*span)]
    data = pd.DataFrame(rows, columns=["episode", "date", "state", "reward"])
    found = readings(data)
    close(found["truncated='date=2024-12-01', last_rows='state-if-cut'"], len(data) - 40)
    close(found["ends='terminated'"], len(data) / 5)


def test_a_state_that_only_some_episodes_reach():
    states = pd.Series(["1123", "1223", "11", "12", "111"]).map(list).explode()
    data = states.rename_axis("episode").reset_index(name="state")
    close(readings(data, reward="state!=3")["terminated='state=3'"], 7 / 3 + 1.5)


@pytest.mark.parametrize(
    ("name", "times"),
    [
        *((name, [1, 2, 3]) for name in ("months", "wave", "play_id")),
        ("x", [17, 250, 251]),
        ("x", [0.1, 0.25, 7.5]),
        ("x", ["01-May-24", "01-Jun-24", "01-Jul-24"]),
        ("x", [f"2024-07-01 {hour}:00:00 UTC" for hour in ("09", "10", "11")]),
        ("x", [11212024, 12152024, 1132025]),
        ("x", [11, 12, 1]),
        ("x", [9, 12, 2]),
        ("x", ["Nov", "Dec", "Jan"]),
        ("x", ["wave 8", "wave 9", "wave 10"]),
        ("x", [1, None, 3]),
        ("x", ["2024-01-01", "2024-01-01", "2024-01-02"]),
    ],
)
@pytest.mark.parametrize("saved", [False, True])
def test_newest_first(name, times, saved):
    data = path(**{name: times})
    assert worth(data) == 3
    data = data[::-1].reset_index(drop=True)
    found = readings(rlsim.write_table(data, "log.csv") if saved else data)
    assert found.pop("order=False") == 1
    assert set(found.values()) - {1, 2} == {3}


@pytest.mark.parametrize("times", [[1, 2, 3], [1.7e9, 1.7e9 + 50, 1.7e9 + 51], [0.5, 0.7, 3.1]])
def test_shuffled_rows(times):
    data = path(x=times).sample(frac=1, random_state=0)
    assert readings(data, ends="terminated")["order='x'"] == 3


def test_a_second_export_below_the_first():
    data = path(x=[1, 2, 3])
    assert (
        readings(pd.concat([data, data[2::3]]), ends="terminated")["order='x', duplicates='drop'"]
        == 3
    )


def test_a_clock_that_counts_down():
    data = path(time=[900, 850, 700], reward=[0, 0, 7])
    assert list(readings(data, gamma=0.5).items()) == [("order=False", 1.75), ("order='time'", 0)]
    assert worth(data.assign(terminated=data["state"] == "c"), gamma=0.5) == 1.75


@pytest.mark.parametrize(
    ("times", "form"),
    [
        (["11212024", "12152024", "01132025"], "%m%d%Y"),
        ([21112024, 15122024, 13012025], "%d%m%Y"),
        ([112124, 121524, 11325], "%m%d%y"),
        (["01/02/2024", "01/03/2024", "02/01/2024"], "%m/%d/%Y"),
    ],
)
def test_an_order_that_is_spelt_ambiguously(times, form):
    assert readings(path(order=times))[f"date_format={form!r}"] == 3


@pytest.mark.parametrize(
    ("times", "form"),
    [
        (["01-May-24", "01-Jun-24", "01-Jan-25"], None),
        (["1 September 2024", "2 Oct 2024", "3 Jan 2025"], None),
        (["2024-07-01 09:00:00 UTC", "2024-07-01 09:00:00.5 UTC", "2024-07-01 10:00:00 UTC"], None),
        (["5/13/24 9:00 AM", "5/13/24 1:00 PM", "5/14/24 8:00 AM"], None),
        ([20241130, 20241201, 20250101], None),
        ([20243011, 20240112, 20250101], "%Y%d%m"),
        (["day 300 of 2024", "day 001 of 2025", "day 020 of 2025"], "day %j of %Y"),
    ],
)
def test_orders_that_are_read(times, form):
    assert worth(path(order=times).sample(frac=1, random_state=0), date_format=form) == 3


def test_months_that_go_round_the_year():
    assert readings(path(order=[11, 12, 1]))["order=False"] == 3
    assert readings(path(order=[11, 12, 1])[::-1])["order=False, newest_first=True"] == 3


@pytest.mark.parametrize("name", ["visits", "total"])
@pytest.mark.parametrize("counts", [[120, 2400], [120.0, 2400.0], ["120", "2,400"]])
def test_counts_of_episodes(name, counts):
    data = pd.DataFrame({"episode": [1, 2], "state": "ad", "reward": [1, 0], name: counts})
    assert asked(worth, data)[0][f"weight='{name}'"] == "2,520 episodes in all"
    found = readings(data, decimal=".")
    assert found == pytest.approx({"weight=False": 0.5, f"weight='{name}'": 1 / 21})
    assert worth(data, ignore=name) == worth(data, ignore=True) == 0.5


@pytest.mark.parametrize("revised", [30, 20])
@pytest.mark.parametrize("said", [{}, {"duplicates": "drop"}])
def test_exports_whose_repeated_rows_were_revised(revised, said):
    once = pd.DataFrame({"episode": np.arange(150) // 3, "order": [1, 2, 3] * 50, "reward": 10})
    again = once[2::3].assign(reward=[9] * revised + [10] * (50 - revised))
    data = pd.concat([once, again]).assign(state="a")
    assert "duplicates='drop'" not in asked(worth, data, **said)[0]
    close(worth(data, duplicates="last"), 30 - revised / 50)
    close(worth(data, duplicates="first"), 30)


@pytest.mark.parametrize("envs", [1, 8])
@pytest.mark.parametrize("walk", [{}, {"limit": 3}, {"limit": 99}, {"starts": (2, 3, 4)}])
def test_resets_in_a_log_with_no_next_state(envs, walk):
    data = vector_log(envs, "next step", **walk).drop(columns="next_state")
    real = data[~data.pop("false")]
    assert "autoreset=True" in asked(worth, data)[0]
    tables = [
        rlsim.estimate(*given, "batch-td", gamma=0.9, resamples=0, **said)
        for given, said in (([data], {"autoreset": True}), ([real], {}))
    ]
    pd.testing.assert_frame_equal(*tables)


def rlds(**columns):
    data = {"episode": 0, "state": list("abcz"), "reward": [1, 1, 1, 0], "is_last": [0, 0, 0, 1]}
    return pd.DataFrame(data | columns)


@pytest.mark.parametrize("dropped", [[], ["episode"]])
def test_rlds_with_no_flag_for_terminal_rows(dropped):
    found = readings(rlds(reward=[1, 1, 1, 7]).drop(columns=dropped))
    assert (found["last_rows='state'"], found["last_rows='step'"]) == (3, 10)


@pytest.mark.parametrize("name", ["discount", "g"])
def test_a_column_of_one_discount(name):
    data = rlds(is_terminal=[0, 0, 0, 1], **{name: [0.5, 0.5, 0, 0]})
    assert readings(data) == {
        "gamma=0.5": 1.75,
        f"questions=rlsim.question(gamma='{name}')": 1.75,
        f"ignore='{name}'": 3,
    }
    assert "gamma=0.5" in asked(worth, data, gamma=0.9)[0]


def test_discounts_that_vary():
    with refused("'discount' may hold discounts.* end the episode there"):
        worth(rlds(is_terminal=[0, 0, 0, 1], discount=[0, 1, 1, 0]))
    assert worth(rlds(is_terminal=[0, 0, 0, 1], discount=[1, 1, 0, 0])) == 3
    assert readings(path(x=[0.9, 0.99, 0.95])) == {
        "questions=rlsim.question(gamma='x')": pytest.approx(1 + 0.9 * 1.99),
        "ignore='x'": 3,
    }


@pytest.mark.parametrize("chances", [[0.25, 0.75], ["25%", "75%"]])
def test_chances_are_asked_about_only_under_a_new_policy(chances):
    data = path(action=list("xyx"), q=[*chances, chances[0]])
    assert worth(data) == 3
    new = {"policy": {"a": "x", "b": "y", "c": "x"}}
    assert list(asked(worth, data, **new)[0]) == ["probability='q'", "probability=False"]
    assert "probability='q'" in asked(worth, data.assign(n=data["episode"] * 3 + 1))[1]


def test_a_trait_is_offered_both_ways_and_after_the_plain_readings():
    data = panel(200)
    data["active"] = np.where(data.groupby("customer")["gone"].transform("any"), "No", "Yes")
    found = readings(data.drop(columns="gone"), **NAMES)
    assert next(iter(found)) == "ends='terminated'"
    close(found["terminated='active=No'"], 10 * len(data) / data["gone"].sum())
    assert "terminated='active=Yes'" in found


def test_a_bandits_rare_feature_is_not_put_first():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"timestamp": np.sort(rng.integers(10**6, size=5000)), "state": "a"})
    data = data.assign(reward=rng.random(5000) < 0.005, rare=data.index % 250 == 0)
    assert next(iter(asked(worth, data, episode="timestamp")[0])) == "ends='terminated'"
    close(worth(data, episode=False, ends="terminated", ignore="timestamp"), data["reward"].mean())


def test_one_decision_in_each_row():
    data = pd.DataFrame({"state": list("aab"), "reward": [1, 2, 9]})
    assert readings(data)["episode=False, ends='terminated'"] == 1.5


@pytest.mark.parametrize("reward", [None, 0])
def test_last_rows_with_no_action_and_no_reward(reward):
    table = rlsim.estimate(path(action=["x", "y", None], reward=[1, 1, reward]), "mc")
    assert dict(zip(table["state"], table["value"], strict=True)) == {"a": 2, "b": 1}


def wide_export(seed, customers=120):
    """The panel, with twenty more columns, some of which have the shape of a role."""
    rng, data = np.random.default_rng(seed), panel(customers, seed)
    who, n = data["customer"], len(data)

    def trait(*values):
        return rng.choice(np.array(values, object), customers)[who]

    start = pd.Timestamp("2023-01-01") + pd.to_timedelta(
        rng.integers(300, size=customers)[who], "D"
    )
    date = start + pd.to_timedelta(30 * data["month"], "D")
    return data.assign(
        date=date, joined=start, year=date.dt.year, weekday=date.dt.day_name(), row=range(n),
        age=trait(*range(18, 80)), sex=trait("F", "M"), country=trait(*"abcdefg"),
        mobile=trait(True, False), email=[f"c{i}@example.org" for i in who], vat=0.19,
        reason=np.where(data["gone"], trait("price", "moved"), None), score=rng.random(n),
        logins=rng.poisson(3, n), renewal_in=12 - data["month"], revenue=10.0 * data["month"],
        note=rng.choice(["", "called", "a, b"], n), agent=rng.integers(100, 120, n), blank=None,
        promo=rng.random(n) < 0.1,
    )  # fmt: skip


LAYOUTS = [
    lambda data: data,
    lambda data: data[::-1],
    lambda data: data.sort_values("date"),
    lambda data: data.sample(frac=1, random_state=0),
]


@pytest.mark.slow_after(2)
@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
@pytest.mark.parametrize("seed", range(4))
def test_a_wide_export_loads_with_what_one_message_gives(seed, suffix, cli):
    data = wide_export(seed)
    file = rlsim.write_table(LAYOUTS[seed](data).reset_index(drop=True), f"log.{suffix}")
    command = "estimate", file, "--episode", "customer", "--state", "plan", "--reward", "paid"
    true = (
        r"--order date$|--weight False|--terminated gone$|--ignore|--terminated gone --truncated F"
    )
    lists = lists_in(cli(*command, code=2))
    chosen = [next((x for x in lines if re.match(true, x)), "--order False") for lines in lists]
    cli(*command, *shlex.split(" ".join(chosen)), "--resamples", 0, "--out", "v.csv")
    close(pd.read_csv("v.csv")["value"][1], 10 * len(data) / data["gone"].sum())


def random_log(rng):
    """Some columns of a wide export, with more states, in some order and perhaps with a flag."""
    data = wide_export(int(rng.integers(1000)), int(rng.integers(3, 40)))
    data["plan"] = rng.choice(["basic", "trial", "active", "paused"], len(data))
    if rng.random() < 0.3:
        data.loc[~data["customer"].duplicated(keep="last"), "plan"] = "churned"
    data = LAYOUTS[rng.integers(4)](data).reset_index(drop=True)
    unused = list(rng.choice(data.columns.drop([*NAMES.values(), "gone"]), rng.integers(5), False))
    said = [{}, {"terminated": "gone"}, {"ends": "terminated"}][rng.integers(3)]
    kept = ["gone"] if said.get("terminated") or rng.random() < 0.5 else []
    return data[[*NAMES.values(), *kept, *unused]], NAMES | said


def outcome(data, keywords):
    """The values by state, or the figures in the refusal's lists."""
    try:
        table = rlsim.estimate(data, "batch-td", gamma=0.9, resamples=0, **keywords)
    except rlsim.InputError as error:
        figures = re.compile(r"\b\d[\d,]*\b").findall
        lists = lists_in(str(error))
        return [sorted((*pasted(x), *figures(y)) for x, y in each.items()) for each in lists]
    return sorted(table["value"].round(9).fillna(-1))


@pytest.mark.slow_after(30)
@pytest.mark.parametrize("seed", range(150))
def test_names_and_labels_do_not_matter(seed):
    rng = np.random.default_rng(seed)
    data, keywords = random_log(rng)
    words = ["done", "timeout", "status", "users", "step", "discount", "propensity", "churned"]

    def nonsense():
        return "q" + "".join(rng.choice(list("bcdfghjkx"), 8))

    for names in ([nonsense() for _ in data], rng.permutation(words * 2)):
        new = dict(zip(data, dict.fromkeys([*names, *(nonsense() for _ in data)]), strict=False))
        other = data.rename(columns=new)
        for name in {"plan", "sex", "country", "reason", "note"}.intersection(data):
            labels = {label: nonsense() for label in data[name].dropna().unique() if label}
            other[new[name]] = data[name].replace(labels)
        renamed = {role: new.get(name, name) for role, name in keywords.items()}
        assert outcome(other, renamed) == outcome(data, keywords)


@pytest.mark.parametrize("dropped", [[], ["next_state"]])
def test_environments_that_take_turns_with_no_episode_column(dropped):
    data = vector_log(4, "by hand").drop(columns=["false", *dropped])
    turns = data.drop(columns="episode").assign(env=data.index % 4, t=data.index // 4)
    assert "environment='env'" in asked(worth, turns)[0]
    close(worth(turns, environment="env"), worth(data))
    for other in (turns[turns.index % 9 > 0], turns.sort_values(["env", "t"])):
        assert "environment='env'" in asked(worth, other, next_state=False)[0]


def test_an_answer_about_restarts_ignores_only_their_column():
    data = pd.DataFrame({"state": list("abababab"), "reward": 1, "t": [0, 1, 0, 1, 2, 3, 0, 1]})
    data = data.assign(terminated=[0, 0, 0, 0, 0, 1, 0, 1], truncated=0)
    assert list(asked(worth, data)[0]) == ["episode=False, ignore='t'"]
    assert rlsim.source("log", data=data, episode=False, ignore="t").n_states == 2
    with refused("By 't', an episode seems to start after no end flag"):
        worth(data, order="t")


def test_streams_that_stand_one_below_another():
    rows = [(env, t % 3, 1, t % 3 == 2) for env in range(16) for t in range(8)]
    data = pd.DataFrame(rows, columns=["env", "state", "reward", "terminated"])
    assert "environment='env'" in asked(worth, data)[0]
    close(worth(data, environment="env"), 3)
    halves = data.assign(host=data["env"] // 8, env=data["env"] % 8)
    close(worth(halves, environment=["host", "env"]), 3)


def test_episodes_that_are_numbered_within_each_stream():
    rows = [(t, env, t // 3, t % 3, 1, t % 3 == 2) for t in range(60) for env in range(4)]
    data = pd.DataFrame(rows, columns=["t", "env", "episode", "state", "reward", "terminated"])
    assert "environment='env'" in asked(worth, data, order="t")[0]
    close(worth(data, order="t", environment="env"), 3)


@pytest.mark.parametrize("said", [{}, {"episode": False}, {"next_state": "arm"}])
def test_a_table_of_survival_that_names_no_subjects(said):
    data = pd.DataFrame({"arm": list("ABBAAB"), "time": [3, 8, 9, 4, 5, 7]})
    data["event"] = [0, 1, 0, 1, 1, 0]
    roles = {"state": "arm", "reward": "time", "terminated": "event"}
    line = "episode=False, truncated='event=0'"
    assert line in asked(worth, data, **roles, **said)[0]
    close(worth(data, line, **roles, next_state="arm"), (3 + 4 + 5) / 2)
    unnamed = asked(worth, data, state="arm", reward="time", **said)[0]
    assert "episode=False, terminated='event', truncated='event=0'" in unnamed


def test_an_unused_flag_beside_one_more_observation():
    np.savez("log.npz", observations=[0, 1, 0, 1, 2], rewards=[1, 2, 1, 2], dones=[0, 1, 0, 1])
    line = "episode=False, terminated='dones'"
    assert line in asked(worth, "log.npz")[0]
    close(worth("log.npz", line), 3)


def test_a_turned_policy_whose_axes_have_the_names_of_the_log():
    rows = [(i, i % 3, i // 3 % 3, 1 / 3, i // 3 % 3) for i in range(90)]
    data = pd.DataFrame(rows, columns=["episode", "seg", "offer", "probability", "reward"])
    policy = pd.DataFrame(np.eye(3)[[1, 2, 0]]).rename_axis(index="seg", columns="offer")
    for each in (policy, policy.T):
        table = rlsim.estimate(data, "mc", state="seg", action="offer", policy=each, resamples=0)
        close(table["value"], [1, 2, 0])


def test_next_states_that_follow_a_reset():
    data = vector_log(4, "same step", limit=4, starts=(2,)).drop(columns="false")
    assert list(asked(worth, data)[0]) == ["next_state=False", "autoreset=False"]


@pytest.mark.parametrize("times", [[1, 2, 3], pd.date_range("2024-01", periods=3, freq="MS")])
def test_rows_that_a_join_has_doubled(times):
    data = path(x=times)
    doubled = data.loc[data.index.repeat(2)].reset_index(drop=True).reset_index()
    assert readings(doubled, ends="terminated")["order='x', duplicates='drop'"] == 3


def test_an_overlap_does_not_hide_the_flag():
    data = panel(200)
    order, endings = asked(worth, pd.concat([data, data[data["month"] == 3]]), **NAMES)
    assert "order='month', duplicates='drop'" in order
    assert "terminated='gone'" in endings
    assert not {"truncated='month=12'", "ends='order', last_rows='state-if-cut'"} & set(endings)


@pytest.mark.parametrize(
    "times",
    [
        ["2024-04-01", "unknown", "2024-06-01"],
        ["11/24", "12/24", "01/25"],
        ["24-Nov", "24-Dec", "25-Jan"],
        [f"2024-0{month}-01 00:00:00 PST" for month in (3, 4, 5)],
        ["Monday, April 01, 2024", "Tuesday, April 30, 2024", "Wednesday, May 01, 2024"],
        ["March 3rd, 2024", "April 1st, 2024", "May 2nd, 2024"],
    ],
)
def test_further_spellings_of_dates_that_run_backwards(times):
    assert 3 in readings(path(x=times)[::-1], ends="terminated").values()


def test_numbered_periods_that_were_sorted_as_text():
    data = pd.DataFrame({"episode": 1, "state": range(12), "reward": 1})
    data["x"] = "Month " + (data["state"] + 1).astype(str)
    data["state"] = (data["state"] + 3) % 12
    assert readings(data.sort_values("x"))["order='x'"] == 3


def test_a_date_that_rises_settles_the_order():
    assert worth(path(day=["2024-01-01", "2024-01-02", "2024-01-09"], balance=[9.5, 7, 2])) == 3


def test_one_bad_cell_does_not_hide_a_column():
    data = pd.DataFrame(
        {"episode": range(40), "state": "a", "action": ["x", "y"] * 20, "reward": 1}
    )
    for odd in (None, 0):
        with refused("probability='p' "):
            worth(data.assign(p=[odd, *[0.9, 0.1] * 19, 0.9]), policy="uniform")
    with refused("weight='n' .*the number is missing"):
        worth(data[:4].assign(n=[10, 990, None, 480]))


def test_one_of_several_values_that_is_misspelt():
    data = path().assign(status=["on", "on", "cancelled", "on", "on", "expired"] * 3)
    with refused("unknown value 'canceled' for terminated .* did you mean 'cancelled'"):
        worth(data, terminated="status=canceled|expired")
    assert worth(data, terminated="status=cancelled|expired|moved", truncated=False) == 3


def test_rows_at_the_export_must_be_declared():
    data = panel(100).drop(columns="gone")
    assert "last_rows='state-if-cut'" in asked(worth, data, **NAMES, order="month", ends="order")[0]


def test_a_column_with_a_comma_can_be_pasted(cli):
    path(**{"VAT, rate": [0.2] * 3, "fee": [0.1] * 3}).to_csv("log.csv", index=False)
    *_, line = lists_in(cli("estimate", "log.csv", code=2))[0]
    assert "6 terminated" in cli("estimate", "log.csv", *shlex.split(line))


def test_a_table_of_survival_with_one_row_for_each_subject():
    data = (
        panel()
        .groupby("customer", as_index=False)
        .agg({"plan": "last", "paid": "sum", "gone": "any"})
    )
    close(
        readings(data, **NAMES)["terminated='gone=True'"], data["paid"].sum() / data["gone"].sum()
    )
    close(worth(data.assign(action="x"), **NAMES), data["paid"].mean())
    data.loc[0, "paid"] = 0
    assert "terminated='gone=True'" in asked(worth, data, **NAMES)[0]
    assert (
        "episode='customer'"
        in asked(worth, data, state="plan", reward="paid", terminated="gone")[0]
    )


def test_months_that_rise_round_the_year_in_rows_that_take_turns():
    data = path(x=[11, 12, 1]).sort_values("state", kind="stable")
    assert worth(data) == 3


def test_rows_that_go_on_after_the_end():
    data = panel(200)
    padding = data[data["gone"]].assign(month=data["month"] + 1, paid=0)
    padded = pd.concat([data, padding]).sort_values(["customer", "month"])
    truth = 10 * len(data) / data["gone"].sum()
    close(readings(padded, **NAMES)["terminated='gone=True', after_end='drop'"], truth)
    assert readings(padded, **NAMES, terminated="gone") == pytest.approx(
        {"after_end='drop'": truth}
    )


def test_rows_out_of_order_are_asked_about_though_nothing_could_sort_them():
    data = path(x=["Jan", "Mar", "Feb"])
    assert list(asked(worth, data)[0]) == ["order=False"]
