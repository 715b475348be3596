"""Columns that were given no role, or a role by default, and what they put in doubt."""

import numpy as np
import pandas as pd
import pytest

import rlsim
from tests.helpers import asked, learned, pasted, refused

RNG = np.random.default_rng(0)
LIFE, WATCHED = RNG.geometric(0.1, 150), RNG.integers(1, 13, 150)
LENGTHS = np.minimum(LIFE, WATCHED)
EPISODE = np.arange(150).repeat(LENGTHS)
MONTH = np.concatenate([np.arange(1, n + 1) for n in LENGTHS])
PANEL = pd.DataFrame({"episode": EPISODE, "state": "paying", "reward": 10})
LAST, EVER = LENGTHS[EPISODE] == MONTH, (LIFE <= WATCHED)[EPISODE]
CHURN = LAST & EVER
WORTH = 10 * len(PANEL) / CHURN.sum()
"""What is paid for each customer who is lost."""
DATE = pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(EPISODE + 30 * MONTH, "D"))
LAST_DATE = DATE.groupby(EPISODE).transform("max")


def worth(data, **parameters):
    return learned(rlsim.source("log", data=data, **parameters), "batch-td")["paying"]


def cuts(**parameters):
    return rlsim.source("log", **parameters).logged.recording.cut.sum()


def by_row(*values):
    return RNG.choice(np.array(values, object), len(PANEL))


def by_episode(*values):
    return RNG.choice(np.array(values, object), 150)[EPISODE]


@pytest.mark.parametrize("blank", [None, "", "NA", "NULL"])
def test_a_blank_next_state_beside_a_named_end(blank):
    data = PANEL.assign(next_state=np.where(CHURN, "gone", np.where(LAST, blank, "paying")))
    with refused("ends='next_state'"):
        worth(data)
    assert worth(data, ends="next_state") == pytest.approx(WORTH)
    assert worth(data, terminated="next_state=gone") == pytest.approx(WORTH)
    assert cuts(data=data, ends="terminated") == 0


def test_a_blank_next_state_that_is_the_end():
    data = PANEL.assign(next_state=np.where(CHURN, None, "paying"))
    for said in ({}, {"ends": "next_state"}):
        with refused("terminated='next_state='"):
            worth(data, **said)
    assert worth(data, terminated="next_state=") == pytest.approx(WORTH)


@pytest.mark.parametrize("blank", [None, " ", "NA"])
def test_a_blank_differs_from_nothing(blank):
    data = PANEL.assign(status=np.where(CHURN, "left", np.where(LAST, blank, "active")))
    assert worth(data, terminated="status!=active") == pytest.approx(WORTH)
    with refused("no row passes the test"):
        worth(data.replace("left", "active"), terminated="status!=active")


def test_a_test_of_several_values():
    data = PANEL.assign(status=np.where(CHURN, by_row("left", "a|b"), by_row("trial", "paid")))
    assert worth(data, terminated="status!=trial|paid") == pytest.approx(WORTH)
    assert worth(data.replace("left", "a|b"), terminated="status=a|b") == pytest.approx(WORTH)


ENDINGS = [
    ("status", np.where(CHURN, "cancelled", np.where(MONTH == 1, "trial", "active"))),
    ("status", np.where(CHURN, by_row("cancelled", "expired"), by_row("active", "paused"))),
    ("status", np.where(CHURN, "cancelled", np.where(LAST, None, "active"))),
    ("status", np.where(CHURN, None, "active")),
    ("status", np.where(CHURN, "left", np.where(LAST, "censored", by_row("trial", "paid")))),
    ("account_status", np.where(CHURN, 9, by_row(1, 2, 3))),
    ("stand", np.where(CHURN, "weg", by_row("tarif1", "tarif2", None))),
    *((name, EVER) for name in ("cancelled", "IsCanceled", "attrited", "dead", "lapsed")),
    *((name, EVER * 1) for name in ("event", "outcome", "event_observed", "churn_flag")),
    *((name, ~EVER) for name in ("still_active", "retained", "alive")),
    ("status", EVER + 1),
    ("status", np.where(EVER, "weg", "da")),
    ("outcome", np.where(EVER, "churned", "censored")),
    ("outcome", np.where(EVER, "gone", "stayed")),
    ("segment", np.where(EVER, "cancelled", by_episode("trial", "paid"))),
    ("x", np.where(EVER, by_episode("won", "lost"), "open")),
    ("churn_month", np.where(EVER, LENGTHS[EPISODE], np.nan)),
    ("churn_month", np.where(EVER, LENGTHS[EPISODE], 0)),
    ("churn_reason", np.where(EVER, by_episode("price", "moved"), None)),
    ("end_date", LAST_DATE.where(EVER)),
    ("end_date", LAST_DATE.astype(str).where(EVER, "9999-12-31")),
    ("closed_at", LAST_DATE.where(EVER)),
    ("bis", np.where(EVER, LENGTHS[EPISODE], np.nan)),
    ("bis", LAST_DATE.where(EVER)),
]


@pytest.mark.parametrize(("name", "column"), ENDINGS)
@pytest.mark.parametrize("saved", [False, True])
def test_a_censored_panel_is_refused_with_a_remedy_that_works(name, column, saved):
    data = PANEL.assign(date=DATE, **{name: column})
    given = {"path": rlsim.write_table(data, "log.csv")} if saved else {"data": data}
    *others, lines = asked(cuts, **given)
    unchanged = [next(iter(each)) for each in others]
    right = [x for x in lines if name in x and lines[x].startswith(f"{sum(~EVER[LAST])} of 150")]
    log = rlsim.source("log", **given, **pasted(right[0], *unchanged))
    assert log.logged.recording.cut.tolist() == [*~EVER[LAST]]
    assert cuts(**given, **pasted("ends='terminated'", *unchanged)) == 0


@pytest.mark.parametrize(("name", "column"), ENDINGS[::5])
@pytest.mark.parametrize("key", [MONTH, EVER])
def test_endings_are_seen_however_the_rows_are_sorted(name, column, key, monkeypatch):
    monkeypatch.setattr("rlsim_plugins.sources.log.view.SCREENED_ROWS", 100)
    with refused(f"='{name}[^\\n]*# {sum(~EVER[LAST])} of 150"):
        cuts(data=PANEL.assign(date=DATE, **{name: column}).iloc[key.argsort(kind="stable")])


def test_a_stray_flag_does_not_hide_an_ending():
    flag = CHURN.copy()
    flag[LAST.argmin()] = True
    with refused("does not say which episodes terminated"):
        cuts(data=PANEL.assign(x=flag))


def test_traits_and_other_ordinary_columns_need_one_more_try():
    flags = ("mobile", "is_male", "treated", "arm", "logged_in", "over_18", "won", "seed")
    data = PANEL.assign(
        **{name: by_episode(0, 1) for name in flags},
        sex=by_episode("F", "M", None),
        country=by_episode("fr", "de", "NA"),
        preferred_language=by_episode("fr", "de", None),
        marital_status=by_episode("single", "married"),
        hand=by_episode("left", "right"),
        outcome=by_episode("win", "loss", "draw"),
        age=by_episode(*range(18, 60), None),
        children=by_episode(0, 1, 2, 3, None),
        churn_score=RNG.random(150)[EPISODE],
        items_purchased=by_episode(0, 0, 1, 2, 3),
        length=LENGTHS[EPISODE],
        signed_up_at=DATE.groupby(EPISODE).transform("min"),
        end_date=LAST_DATE,
        page=np.where(np.arange(len(PANEL)) == LAST.argmax(), "rare", by_row("home", "search")),
        next_page=np.where(LAST, None, by_row("home", "search")),
        next_plan=np.where(LAST, None, "basic"),
        status=by_row("gold", "silver", "bronze"),
        month=(MONTH + EPISODE) % 12 + 1,
        day=(MONTH + EPISODE) % 7,
        created_at=DATE,
        release_date=RNG.permutation(DATE),
        response_time=RNG.random(len(PANEL)),
        **dict.fromkeys(("lives", "steps_left", "remaining_time", "days_to_renewal"), 20 - MONTH),
        clock=[f"00:{20 - month:02}:00" for month in MONTH],
    )
    for given in ({"data": data}, {"path": rlsim.write_table(data, "log.csv")}):
        weights, endings = asked(cuts, **given)
        assert {line.split("'")[1] for line in weights if "'" in line} == {
            "items_purchased",
            "length",
            "age",
            "children",
        }
        assert "ends='terminated'" in endings
        assert cuts(**given, weight=False, ends="terminated") == 0


def newest_first(name, times):
    steps = {"state": list("cba") * 30, "reward": [5, 2, 1] * 30, name: [*times] * 30}
    return pd.DataFrame({"episode": np.arange(90) // 3} | steps)


DATES = pd.to_datetime(["2024-03-15", "2024-02-15", "2024-01-15"])


@pytest.mark.parametrize(
    ("name", "times"),
    [
        *((name, [3, 2, 1]) for name in ("ts", "month", "period", "week", "day", "tenure_month")),
        *((name, [1.7e9 + 9, 1.7e9 + 5, 1.7e9]) for name in ("created_at", "eventTime")),
        ("month", [3, 1, 2]),
        ("x", DATES),
        ("x", DATES.date),
        ("x", DATES.to_period("M")),
        *(("x", DATES.strftime(f)) for f in ("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%b %d, %Y")),
        ("x", ["11:00:00", "10:00:00", "9:00:00"]),
    ],
)
def test_times_that_contradict_the_rows(name, times):
    data = newest_first(name, times)
    with refused(f"order=False .*order='{name}' +# 30 of 30"):
        cuts(data=data)
    assert learned(rlsim.source("log", data=data, order=name), "mc")["a"] == (
        6 if list(times) == [3, 1, 2] else 8
    )
    assert learned(rlsim.source("log", data=data, order=False), "mc")["a"] == 1


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl", "xlsx"])
def test_newest_first_across_episodes_and_with_gaps(suffix, monkeypatch):
    monkeypatch.setattr("rlsim_plugins.sources.log.view.SCREENED_ROWS", 20)
    data = newest_first("x", DATES).sort_values("x", ascending=False, ignore_index=True)
    data.loc[0, "x"] = None
    with refused("'x' may show that the rows are out of order.*newest_first=True"):
        cuts(path=rlsim.write_table(data, f"log.{suffix}"))


def test_an_order_of_several_columns():
    data = newest_first("y", [2024, 2024, 2023]).assign(m=[10, 9, 12] * 30)
    for order in (["y", "m"], ("y", "m")):
        assert learned(rlsim.source("log", data=data, order=order), "mc")["a"] == 8
    with refused("duplicates='keep', newest_first=True"):
        cuts(data=data.assign(m=1), order=["y", "m"])
    with refused("date_format='%m/%d/%Y' .*date_format='%d/%m/%Y'"):
        cuts(data=data.assign(m=["01/02/2024", "02/01/2024", "01/01/2023"] * 30), order=["y", "m"])


@pytest.mark.parametrize(
    ("role", "column"),
    [
        ("probability", [40, 70]),
        ("target_probability", [0.5, 0.5]),
        ("rho", [-0.3, 0.2]),
        ("action", ["email", None]),
        ("order", ["A-17", "A-17"]),
        ("next_state", ["TX", "NY"]),
        ("terminated", ["by us", "by them"]),
        ("truncated", [12, 40]),
    ],
)
def test_a_role_taken_by_default_says_how_to_decline_it(role, column):
    data = {"episode": 0, "state": ["paying", "b"], "reward": 1, role: column}
    with refused(f"{role}=False"):
        worth(data)
    assert worth(data, **{role: False}) == 2


def test_a_role_that_was_asked_for_gets_no_such_hint():
    with refused("at most 1$"):
        worth(PANEL.assign(probability=2), probability="probability")


@pytest.mark.parametrize("name", ["users", "customers", "cnt", "num_sessions", "userCount"])
def test_counts_of_episodes(name):
    data = {"episode": [0, 1], "state": "paying", "reward": [1, 0], name: [1, 9]}
    with refused(f"weight='{name}'"):
        worth(data)
    assert worth(data, weight=name) == pytest.approx(0.1)


@pytest.mark.parametrize("other", ["1", "1.5", "null", '"2"'])
def test_an_integer_past_the_range_of_floats(other, tmp_path):
    line = '{{"episode": {}, "state": "a", "reward": {}}}\n'.format
    (tmp_path / "log.jsonl").write_text(line(0, 10**400) + line(1, other))
    with refused("column 'reward': (10+...0+ is not a finite number|the number is missing)"):
        cuts(path="log.jsonl")


@pytest.mark.parametrize("name", ["episode", "state", "next_state", "action", "order", "n", "x"])
@pytest.mark.parametrize("other", [1, 1.5])
def test_such_an_integer_as_a_label(name, other):
    data = {"episode": [0, 1], "state": "a", "reward": 1, name: [10**400, other]}
    assert cuts(data=data, weight=False) == 0


def test_the_logged_probability_is_kept_beside_a_target():
    data = {"episode": [0, 1], "state": "a", "reward": 1, "probability": [0.5, 0.25]}
    logged = rlsim.source("log", data=data | {"target_probability": 0.5}).logged
    assert logged.recording.probability.tolist() == [0.5, 0.25]
    assert logged.recording.columns["rho"].tolist() == [1, 2]
