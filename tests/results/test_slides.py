"""What makes a figure readable from the back of a room: its words, hues and labels."""

import itertools

import numpy as np
import pytest
from matplotlib.colors import rgb_to_hsv, to_rgb
from matplotlib.text import Text

import rlsim
from tests.helpers import close, refused
from tests.results.test_plots import legend, look
from tests.results.test_statistics import TICK, Guess


@pytest.mark.parametrize(
    ("learner", "captions"),
    [
        (rlsim.learner("td-lambda", lam=0.5, alpha=0.1), ["td-lambda, λ = 0.5, α = 0.1"]),
        (rlsim.learner("dp", in_place=[True, False]), ["dp, in place", "dp, not in place"]),
        (rlsim.learner("td0", label="f(alpha=1)", alpha=0.5), ["f(alpha=1)"]),
        (rlsim.learner("td0", label="lam_", alpha=[1, 0.5]), ["lam_, α = 1", "lam_, α = 0.5"]),
        (rlsim.learner("td0", alpha=[0.1, 0.1]), ["td0, α = 0.1", "td0, α = 0.1 #2"]),
        (
            rlsim.learner("linear-td", features=rlsim.features("tiles", tilings=2, width=5), lam=0),
            ["linear-td, tiles(tilings=2, width=5), λ = 0"],
        ),
        (
            [rlsim.learner("td0", alpha=1), rlsim.learner("mc", label="td0, α = 1")],
            ["td0(alpha=1)", "td0, α = 1"],
        ),
    ],
)
def test_legends_spell_parameters_and_leave_labels_alone(learner, captions):
    result = rlsim.run("random-walk", learner, episodes=1)
    assert legend(result.plot()) == captions
    assert legend(result.plot_values()) == [*captions, "true values"]


def test_panels_say_flags_and_moments_in_words():
    kept = rlsim.recorder("snapshots", at=[0, 1, 1000])
    result = rlsim.run("blackjack", "mc", episodes=1000, recorders=kept)
    maps = {"table": "snapshots", "x": "dealer", "y": "player", "columns": "episode"}
    figure = result.plot_values(rows="usable_ace", unit_label="hand", **maps)
    moments = ["at the start", "after 1 hand", "after 1,000 hands", "exact"]
    titles = [f"{ace}\n{when}" for ace in ("no usable ace", "usable ace") for when in moments]
    assert [panel.get_title() for panel in figure.axes[:-1]] == titles


def test_the_lines_of_a_group_share_a_hue():
    sweeps = [rlsim.learner(name, alpha=[0.1, 0.2, 0.3]) for name in ("mc", "td0")]
    lines = rlsim.run("random-walk", sweeps, episodes=2).plot().axes[0].lines
    hues = rgb_to_hsv([to_rgb(line.get_color()) for line in lines])[:, 0].reshape(2, 3)
    close(np.ptp(hues, axis=1), 0)
    assert abs(hues[0, 0] - hues[1, 0]) > 0.3
    assert len({look(line) for line in lines}) == 6


@pytest.mark.parametrize("options", [{}, {"ylim": [0.24, 0.56]}, {"xscale": "log"}])
def test_many_lines_are_each_labelled_where_they_end(options):
    sweep = rlsim.learner("n-step", n=2 ** np.arange(10), alpha=np.arange(1, 11) / 10)
    result = rlsim.run("random-walk", sweep, episodes=10, runs=10)
    means = result.summary().pivot(index="n", columns="alpha", values="rmse")
    figure = result.plot(x="alpha", by="n", **options)
    figure.draw_without_rendering()
    labels = {label.get_text(): label for label in figure.axes[0].texts}
    assert (len(labels), figure.legends) == (10, [])
    for n, line in means.iterrows():
        x, y = labels[f"n = {n}"].xy
        close(np.interp(x, line.index, line), y)
    boxes = [Text.get_window_extent(label) for label in labels.values()]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert all(figure.bbox.contains(*box.max) for box in boxes)


def test_a_dashed_line_or_one_out_of_sight_brings_the_legend_back():
    guesses = [rlsim.learner(Guess, error=k, label=f"guess {k}") for k in range(1, 9)]
    eight = rlsim.run(TICK, guesses, episodes=2)
    result = eight.select(error=list(range(1, 8)))
    assert (len(legend(eight.plot())), result.plot().legends) == (8, [])
    figure = result.plot(ylim=[0, 6.5])
    assert (len(legend(figure)), list(figure.axes[0].texts)) == (7, [])


@pytest.mark.parametrize("others", [[], ["mc"]])
def test_overlaid_metrics_share_a_panel(others):
    sweep = rlsim.learner("n-step", n=[1, 4], alpha=0.1)
    result = rlsim.run("random-walk", [sweep, *others], episodes=3, runs=5)
    figure = result.plot(["bias2", "variance"], x="n", overlay=True)
    (panel,), table = figure.axes, result.bias_variance()
    keys = dict(zip(legend(figure), map(look, figure.legends[0].legend_handles), strict=True))
    drawn = {look(line)[:2]: line.get_ydata() for line in panel.lines}
    assert len(keys) == len(drawn) == 2 + 2 * len(others)
    for name, column in {"squared bias": "bias2", "variance": "variance"}.items():
        close(drawn[keys["n-step, " * len(others) + name][:2]], table[column][:2])


def test_a_long_row_of_maps_wraps_and_holds_the_greedy_actions():
    kept = rlsim.recorder("snapshots", at=range(7), greedy=True)
    result = rlsim.run("gridworld", "dp", steps=6, recorders=kept)
    figure = result.plot_values(table="snapshots", x="column", y="row", columns="step")
    assert figure.get_figwidth() / figure.get_figheight() == pytest.approx(16 / 9, 0.02)
    marks = {(*line.get_xydata()[0].round(), line.get_marker()) for line in figure.axes[1].lines}
    beside_a_corner = {(1, 0): "<", (0, 1): "^", (3, 2): "v", (2, 3): ">"}
    assert {(x, y): m for x, y, m in marks if (x, y) in beside_a_corner} == beside_a_corner
    assert len(marks) == 4 + 10 * 4


def test_colouring_by_a_parameter_keeps_the_groups_and_a_baseline_apart():
    sweeps = [rlsim.learner("td0", alpha=[0.3, 0.4]), rlsim.learner("mc", alpha=[0.1, 0.2])]
    figure = rlsim.run("random-walk", [*sweeps, "batch-td"], episodes=2).plot(by="alpha")
    swept = ["td0, α = 0.3", "td0, α = 0.4", "mc, α = 0.1", "mc, α = 0.2"]
    assert legend(figure) == [*swept, "batch-td, no α"]
    assert len(set(to_rgb(figure.legends[0].legend_handles[-1].get_color()))) == 1


def test_a_long_sweep_of_a_number_is_labelled_by_it():
    figure = rlsim.run(TICK, rlsim.learner(Guess, error=range(1, 10)), episodes=2).plot()
    assert sorted(text.get_text() for text in figure.axes[0].texts) == [
        f"error = {k}" for k in range(1, 10)
    ]


def test_a_figure_says_what_was_chosen_once():
    sweep = rlsim.learner("td-lambda", alpha=[0.1, 0.4], lam=[0.5, 0.9], offline=[False, True])
    result = rlsim.run("random-walk", sweep, episodes=2, runs=4)
    assert result.plot(x="alpha").axes[0].get_xlabel() == "α"
    said = result.plot(x="alpha", by="lam").axes[0].get_xlabel()
    assert said == "α\n(each point at its best offline)"
    (line,) = result.plot(x="offline").axes[0].lines
    assert list(line.get_xdata()) == ["not offline", "offline"]
    with refused("offline is not a number"):
        result.plot(x="offline", xscale="log")


def test_each_part_or_action_has_its_own_exact_map():
    result = rlsim.run("blackjack", "mc", episodes=10)
    panels = result.plot_values(x="dealer", y="player", columns="usable_ace").axes[2:4]
    for panel, (ace, rows) in zip(panels, result.values.groupby("usable_ace"), strict=True):
        assert panel.get_title() == f"{'' if ace else 'no '}usable ace\nexact"
        close(panel.images[0].get_array(), rows.pivot_table("true_value", "player", "dealer"))
    cliff = rlsim.run("cliff", "sarsa", episodes=1).plot_values(
        x="column", y="row", columns="action"
    )
    (down,) = (panel for panel in cliff.axes if panel.get_title() == "action = down\nexact")
    close(down.images[0].get_array()[2, 1:11], -113)


@pytest.mark.parametrize(("runs", "said"), [(1, ""), (5, "arrows of run 0, mean values")])
def test_arrows_that_differ_between_runs_name_theirs(runs, said):
    kept = rlsim.recorder("snapshots", at=[5, 6], greedy=True)
    result = rlsim.run("gridworld", "td0", episodes=6, runs=runs, recorders=kept)
    maps = {"x": "column", "y": "row", "table": "snapshots", "unit_label": "pass"}
    for figure in (result.plot_values(**maps), result.plot_values(rows="episode", **maps)):
        assert (figure.axes[0].get_title(), figure.axes[0].get_xlabel()) == ("after 5 passes", said)
