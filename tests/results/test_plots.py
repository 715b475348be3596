import itertools

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.patches import Polygon

import rlsim
from tests.control.examples import MyQ, listed
from tests.helpers import close, refused
from tests.results.labels import LABELS
from tests.results.test_statistics import TICK, Guess


def test_curves_are_the_means_with_literal_labels(result):
    figure = result.plot()
    assert isinstance(figure, Figure)
    figure.savefig("out.svg")
    close(
        [line.get_ydata() for line in figure.axes[0].lines],
        result.metrics.pivot_table("rmse", "learner", "episode"),
    )
    assert [text.get_text().replace(r"\$", "$") for text in figure.legends[0].texts] == LABELS
    assert len(figure.axes[0].collections) == len(LABELS)


@pytest.mark.parametrize(("backend", "still_open"), [("inline", False), ("agg", True)])
def test_a_notebook_shows_a_returned_figure_once(result, monkeypatch, backend, still_open):
    figure = result.plot()
    monkeypatch.setattr("matplotlib.get_backend", lambda: backend)
    figure._repr_html_()
    assert bool(plt.get_fignums()) == still_open


@pytest.fixture(scope="module")
def grid():
    sweep = rlsim.learner("n-step", n=range(1, 11), alpha=np.arange(10) / 10)
    return rlsim.run("random-walk", ["mc", sweep], episodes=2, runs=4)


def legend(figure):
    return [text.get_text() for text in figure.legends[0].texts]


def look(line):
    return to_hex(line.get_color()), line.get_linestyle(), line.get_marker()


def test_sensitivity_is_at_the_best_other_parameters_on_held_out_runs(grid):
    runs = grid.metrics.pivot_table("rmse", ["alpha", "n"], "run")
    winners = runs[[0, 2]].mean(axis=1).groupby("alpha").idxmin()
    figure = grid.plot(x="alpha")
    level, line = figure.axes[0].lines
    close(line.get_ydata(), runs.loc[winners, [1, 3]].mean(axis=1))
    close(level.get_ydata(), grid.metrics.query("algorithm == 'mc' and run % 2")["rmse"].mean())
    assert legend(figure) == ["mc", "n-step, best n"]
    losers = runs[[0, 2]].mean(axis=1).groupby("alpha").idxmax()
    line = grid.plot(x="alpha", highest=True).axes[0].lines[1]
    close(line.get_ydata(), runs.loc[losers, [1, 3]].mean(axis=1))


def test_a_parameter_named_in_by_keeps_its_lines_and_all_the_runs(grid):
    level, *lines = grid.plot(x="alpha", by="n").axes[0].lines
    means = grid.summary()["rmse"].to_numpy()
    close([line.get_ydata() for line in lines], means[1:].reshape(10, 10))
    close(level.get_ydata(), means[0])
    assert len(grid.select(runs=1).plot(x="alpha").axes[0].lines) == 11
    with refused("did you mean 'alpha'"):
        grid.plot(x="alpah")


@pytest.mark.parametrize(
    ("selection", "options"),
    [
        ({}, {}),
        ({}, {"by": "n"}),
        ({"n": 1}, {"by": "group"}),
        ({"n": [1, 2, 3]}, {}),
        ({"n": [1, 2], "alpha": [0.1, 0.2]}, {"by": "alpha"}),
        ({"runs": 1}, {"x": "alpha", "by": "group"}),
    ],
)
def test_every_line_can_be_found_from_the_legend(grid, selection, options):
    figure = grid.select(**selection).plot(**options)
    drawn = [look(line) for line in figure.axes[0].lines]
    keys = [look(handle) for handle in figure.legends[0].legend_handles]
    assert len(set(drawn)) == len(drawn)
    assert len(set(keys)) == len(keys)
    assert {colour for colour, *_ in drawn} <= {colour for colour, *_ in keys}
    assert {dash for _, dash, _ in drawn} <= {dash for _, dash, _ in keys}


def test_lines_too_many_to_tell_apart_are_counted(grid):
    assert legend(grid.plot(by="group")) == ["mc", "n-step: 100 lines"]


def test_a_default_step_size_is_not_drawn_like_its_sweep():
    result = rlsim.run("random-walk", rlsim.learner("td0", alpha=[None, 0.1, 0.2]), episodes=2)
    assert legend(result.plot(x="alpha")) == ["td0, no α", "td0"]


def test_panels_share_a_scale_only_within_a_problem():
    sources = rlsim.source("random-walk", states=3, left_reward=[-1, -100])
    result = rlsim.run(sources, rlsim.learner("td0", alpha=[0.1, 0.9]), episodes=9, runs=4)
    for figure, is_shared in (
        (result.plot(), False),
        (result.tuned().plot(), False),
        (result.plot(x="alpha", panel="source_left_reward"), False),
        (result.plot_values(columns="source"), False),
        (result.select(sources={"left_reward": -1}).plot(panel="alpha"), True),
    ):
        assert (figure.axes[0].get_ylim() == figure.axes[1].get_ylim()) == is_shared
    assert legend(result.tuned().plot()) == ["td0"]
    limits = [panel.get_ylim() for panel in result.plot(panel="alpha").axes]
    assert limits[0] == limits[1] != limits[2] == limits[3]


def test_settings_that_differ_in_more_than_x_are_still_one_line():
    learners = [rlsim.learner("n-step", n=n, alpha=0.8 / n) for n in (1, 2, 4)]
    (line,) = rlsim.run("random-walk", learners, episodes=2).plot(x="n").axes[0].lines
    assert line.get_xdata().tolist() == [1, 2, 4]


@pytest.mark.parametrize(
    "alphas", [2.0 ** -np.arange(9), np.geomspace(1e-3, 1, 7), [0.01, 0.5, 0.6]]
)
def test_ticks_on_a_log_axis_do_not_overlap(alphas):
    sweep = rlsim.learner("td0", alpha=alphas)
    figure = rlsim.run(["random-walk", "gridworld"], sweep, episodes=1).plot(
        x="alpha", xscale="log"
    )
    figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in figure.axes[0].get_xticklabels()]
    assert all(one.x1 < other.x0 for one, other in itertools.pairwise(boxes))


@pytest.mark.parametrize("options", [{}, {"yscale": "log"}, {"x": "error", "xscale": "log"}, None])
def test_a_plot_says_what_diverged(options):
    def notes(*learners):
        result = rlsim.run(TICK, learners, episodes=2, runs=2)
        figure = result.plot_values() if options is None else result.plot(**options)
        figure.savefig("out.png")
        return [text.get_text() for text in figure.axes[0].texts]

    wild = rlsim.learner(Guess, error=1e9, label="wild")
    assert notes(wild) == ["everything diverged"]
    assert notes(wild, Guess) == ["diverged: wild"]
    assert notes(Guess) == []


def test_a_setting_on_the_brink_does_not_flatten_the_others():
    result = rlsim.run(TICK, rlsim.learner(Guess, error=[10, 20, 30, 1e5]), episodes=1, runs=4)
    assert 30 < result.plot(x="error").axes[0].get_ylim()[1] < 40


def test_maps_hold_the_values():
    result = rlsim.run("gridworld", ["mc", "td0"], episodes=9)
    with refused("mix several values of learner"):
        result.plot_values(x="column", y="row")
    *_, exact, _ = result.plot_values(x="column", y="row", columns="learner").axes
    close(exact.images[0].get_array().filled(0)[0], [0, -14, -20, -22])


def test_each_problem_has_its_own_lowest_error():
    frame = pd.DataFrame({"problem": list("aabb"), "rmse": [1.0, 2.0, 40.0, 30.0]})
    frame = frame.assign(rmse_low=frame["rmse"] - 1, rmse_high=frame["rmse"] + 1)
    lines = rlsim.write_table(frame, "best.md").read_text().splitlines()[2:]
    assert ["**" in line for line in lines] == [True, False, False, True]


def test_an_infinite_metric_is_not_called_divergence():
    class Unbounded(rlsim.Recorder):
        @rlsim.hookimpl
        def on_checkpoint(self):
            return {"worth": -np.inf}

    (panel,) = rlsim.run("chain", "td0", episodes=3, recorders=Unbounded).plot("worth").axes
    assert [text.get_text() for text in panel.texts] == ["not drawn where infinite in some run"]


def test_a_grid_has_no_place_for_a_negative_state():
    source = rlsim.source("model", transitions=[[[0.5, 0.5]], [[1, 0]]], rewards=1, states=[-1, 0])
    with refused("whole numbers from 0"):
        rlsim.run(source, "td0", steps=9, gamma=0.5, predict="q").plot_policy(width=2)


@pytest.mark.parametrize(("first", "bottom"), [(-5000.0, -200), (-400.0, None)])
def test_a_dreadful_first_episode_does_not_flatten_the_rest(first, bottom):
    class Earns(rlsim.Recorder):
        higher_is_better = ("worth",)

        @rlsim.hookimpl
        def on_checkpoint(self, checkpoint):
            return {"worth": -50.0 if checkpoint.episode > 1 else first}

    (panel,) = rlsim.run("chain", "td0", episodes=9, recorders=Earns).plot("worth").axes
    assert panel.get_ylim()[0] == bottom if bottom else panel.get_ylim()[0] < first


def test_the_true_value_of_an_action_that_only_one_state_has_is_visible():
    source = listed(("a", "x", "b", 1), ("b", "x", "end", 2), ("b", "y", "end", 7))
    (panel,) = rlsim.run(source, "td0", episodes=5, predict="q").plot_values().axes
    (lone,) = (x for x in panel.lines if x.get_linestyle() == "--" and len(x.get_ydata()) == 1)
    assert (lone.get_ydata().tolist(), lone.get_marker()) == ([7], "_")


def test_a_policys_path_ends_on_a_star_or_is_said_to_loop():
    exact = rlsim.solve("cliff", policy="optimal", predict="q")
    learners = [
        rlsim.learner(MyQ, alpha=0.0, initial=table, label=label)
        for label, table in (("best", exact), ("worst", -exact))
    ]
    result = rlsim.run("cliff", learners, steps=1, runs=2, recorders="greedy-path", compiled=False)
    best, worst, _ = result.plot_policy().axes
    assert [best.get_title(), worst.get_title()] == ["best, run 0", "worst, run 0: its path loops"]
    (star,), no_stars = ([x for x in p.patches if type(x) is Polygon] for p in (best, worst))
    assert (set(map(tuple, star.get_xy().round())), no_stars) == ({(11, 3)}, [])
    best.figure.set_size_inches(3.25, 2.2)
    best.figure.draw_without_rendering()
    (goal,) = (text for text in best.texts if text.get_text() == "goal")
    assert star.get_xy()[:, 1].max() < goal.get_position()[1] - 0.21  # half the name's room


def test_a_setting_near_divergence_does_not_flatten_a_learning_curve():
    sweep = rlsim.learner("td-lambda", lam=0.9, trace="accumulating", alpha=[0.05, 0.2, 0.8])
    result = rlsim.run(rlsim.source("random-walk", states=19), sweep, episodes=30, runs=10)
    (panel,) = result.plot().axes
    *tame, wild = (np.nanmax(line.get_ydata()) for line in panel.lines)
    assert max(tame) < panel.get_ylim()[1] < 2 * max(tame) < wild / 10
    said = "off the chart: α = 0.8\ndiverged: α = 0.8 by episode 5"
    assert [text.get_text() for text in panel.texts] == [said]
    (alone,) = result.select(alpha=0.8).plot().axes
    assert alone.get_ylim()[1] > wild


def test_a_curve_that_falls_far_is_shown_whole():
    (panel,) = rlsim.run("gridworld", "dp", steps=300, every=1).plot().axes
    assert panel.get_ylim()[1] > panel.lines[0].get_ydata().max()


def test_the_axis_of_a_sweep_spans_the_settings_that_diverged():
    result = rlsim.run(TICK, rlsim.learner(Guess, error=[1, 2, 1e9]), episodes=2)
    assert result.plot(x="error", xscale="log").axes[0].get_xlim()[1] > 1e9
