"""Drawing, both legends and lists have one order, and it is the one that the user gave."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex

import rlsim
from tests.helpers import close, refused
from tests.results.test_plot_estimates import table
from tests.results.test_plots import legend

COLOURS = ["#110000", "#002200", "#000033", "#444400", "#005555", "#660066"]


@pytest.fixture(scope="module")
def study():
    learners = [
        rlsim.learner("td0", alpha=[0.4, 0.1]),
        rlsim.learner("n-step", n=[4, 2], alpha=[0.4, 0.1]),
        rlsim.learner("mc", alpha=[0.4, 0.1]),
    ]
    return rlsim.run("random-walk", learners, episodes=3, runs=4)


def assert_in_order(draw, names):
    """A list gives its nth label and colour to the line that is otherwise called `names[n]`."""
    count, labels = len(names), list("uvwxyz")[: len(names)]
    plain, listed = draw(), draw(labels=labels, colors=COLOURS[:count])
    for figure, said in ((plain, names), (listed, labels)):
        assert legend(figure)[:count] == said
        assert figure.axes[0].get_legend_handles_labels()[1][:count] == said
    before, after = (f.axes[0].get_legend_handles_labels()[0][:count] for f in (plain, listed))
    assert [to_hex(line.get_color()) for line in after] == COLOURS[:count]
    for one, other in zip(before, after, strict=True):
        close(one.get_xydata(), other.get_xydata())


@pytest.mark.parametrize("seed", range(12))
def test_lines_follow_groups_and_select(study, seed):
    rng = np.random.default_rng(seed)
    groups, other = (rng.permutation(["td0", "n-step", "mc"]).tolist() for _ in range(2))
    groups = groups[: rng.integers(2, 4)]
    result, options = [
        (study.select(groups), {}),
        (study, {"groups": groups}),
        (study.select(other), {"groups": groups}),
    ][seed % 3]
    if seed % 2:
        names = ["n-step, best n" if group == "n-step" else group for group in groups]
        assert_in_order(lambda **more: result.plot(x="alpha", **options, **more), names)
        return
    one_each = result.select(
        [
            {"name": g, "alpha": 0.1} | ({"n": 2} if g == "n-step" else {})
            for g in (other if options else groups)
        ]
    )
    names = [f"{group}{', n = 2' * (group == 'n-step')}, α = 0.1" for group in groups]
    assert_in_order(lambda **more: one_each.plot(**options, **more), names)
    assert_in_order(lambda **more: one_each.plot_values(**options, **more), names)


@pytest.mark.parametrize("seed", range(3))
def test_overlaid_metrics_follow_y(study, seed):
    said = {"bias2": "squared bias", "variance": "variance", "mse": "mean squared error"}
    y, td = np.random.default_rng(seed).permutation(list(said)).tolist(), study.select("td0")
    assert_in_order(
        lambda **more: td.plot(y, x="alpha", overlay=True, **more), [said[m] for m in y]
    )


def test_colouring_by_a_number_leaves_the_order_alone(study):
    def draw(**more):
        return study.plot(x="alpha", by="n", groups=["td0", "n-step"], **more)

    assert_in_order(draw, ["td0, no n", "n-step, n = 4", "n-step, n = 2"])


def test_panels_follow_groups(study):
    for figure in (
        study.plot(panel="group", groups=["mc", "td0"]),
        study.plot_values(columns="group", groups=["mc", "td0"]),
    ):
        assert [panel.get_title() for panel in figure.axes] == ["mc", "td0"]
    cliff = rlsim.run("cliff", ["sarsa", "q-learning"], steps=1)
    figure = cliff.plot_policy(groups=["q-learning", "sarsa"], labels={"sarsa": "S"})
    assert [panel.get_title() for panel in figure.axes] == ["q-learning", "S", "optimal"]


def test_estimates_follow_the_table_even_if_its_first_row_is_not_drawn():
    rows = table(137).sort_values("learner", ascending=False).assign(visits=9)
    rare = rows["state"] == rows["state"].iloc[0]
    rows.loc[rare, "visits"] = 1
    mixed = pd.concat([rows[rare], rows[~rare].iloc[::-1]])
    assert legend(rlsim.plot_estimates(mixed))[:2] == ["mc", "batch-td"]


def test_a_list_that_could_be_misread_is_refused(study):
    grid = rlsim.run("gridworld", "td0", episodes=1, predict="q")
    for draw, count in (
        (
            lambda **o: study.select(["td0", "mc"]).plot(
                ["bias2", "mse"], x="alpha", overlay=True, **o
            ),
            4,
        ),
        (lambda **o: study.select("td0", alpha=[0.1, 0.4]).plot(**o), 2),
        (lambda **o: study.select("td0", alpha=[0.1, 0.4]).plot_values(**o), 2),
        (grid.plot_values, 4),
    ):
        for option in ("labels", "colors"):
            with refused(f"a list of {option} could be misread.*give a mapping"):
                draw(**{option: COLOURS[:count]})
