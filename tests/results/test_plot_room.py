"""What a figure does with what it cannot show: lost points, far ones, and too many words."""

import itertools

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib import pyplot as plt
from matplotlib.text import Text

import rlsim
from tests.results.test_paper_figures import COLUMN, by_axes, by_resizing, by_settings, words
from tests.results.test_plots import legend
from tests.results.test_statistics import TICK, Guess

ALPHAS = [0.05, 0.1, 0.2, 0.4, 0.8, 1]


@pytest.fixture(scope="module")
def wild():
    traces = rlsim.learner("td-lambda", trace="accumulating", lam=[0.8, 0.95, 1], alpha=ALPHAS)
    learners = [traces, rlsim.learner("td0", alpha=ALPHAS)]
    return rlsim.run("random-walk", learners, episodes=10, runs=20)


@pytest.fixture(scope="module")
def grid():
    return rlsim.run("gridworld", ["mc", rlsim.learner("td0", alpha=[0.1, 0.5])], episodes=50)


def notes(figure):
    return [each.get_text() for each in figure.axes[0].texts]


def is_inside(figure, box):
    return figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max)


def test_a_curve_that_stops_is_named(wild):
    said = "diverged: α = 0.8 by episode 2; α = 1 by episode 2"
    assert notes(wild.select(lam=0.95).plot()) == [said]


def test_a_sweep_says_if_it_lacks_points(wild):
    assert notes(wild.select(lam=0.95).plot(x="alpha")) == [
        "points left out where settings diverged"
    ]
    assert notes(wild.select("td0").plot(x="alpha")) == []


@pytest.mark.parametrize("layout", ["constrained", None])
def test_a_note_is_in_sight_and_covers_nothing(wild, layout):
    figure, panel = plt.subplots(figsize=(3.25, 3), layout=layout)
    wild.select(lam=1, alpha=ALPHAS[:3]).plot(ax=panel, legend=False)
    figure.draw_without_rendering()
    box = panel.texts[0].get_window_extent()
    assert box.y1 < panel.xaxis.label.get_window_extent().y0
    assert is_inside(figure, box)
    assert panel.bbox.width > 0.7 * figure.bbox.width


def test_the_axis_shows_a_line_until_it_blows_up(wild):
    (panel,) = wild.select(lam=1, alpha=ALPHAS[:3]).plot().axes
    ys = panel.lines[1].get_ydata()
    assert ys[:8].max() < panel.get_ylim()[1] < 3 < 100 < np.nanmax(ys)


def test_one_far_point_of_two_is_cut_and_named():
    figure = rlsim.run(TICK, rlsim.learner(Guess, error=[1, 200], label="g"), episodes=1).plot(
        x="error"
    )
    assert 1 < figure.axes[0].get_ylim()[1] < 2
    assert notes(figure) == ["off the chart: g"]


def test_what_entries_share_is_said_once(wild):
    shared, six = "td-lambda, trace = accumulating, λ = 0.95", wild.select(lam=0.95)
    own = [f"α = {alpha}" for alpha in ALPHAS]
    for figure in (six.plot(), six.plot_values()):
        assert (figure.legends[0].get_title().get_text(), legend(figure)[:6]) == (shared, own)
        assert figure.axes[0].lines[0].get_label() == f"{shared}, α = 0.05"
    renamed = six.plot(labels={six.summary()["learner"].iloc[0]: "slow"})
    assert legend(renamed)[:2] == ["slow", f"{shared}, α = 0.1"]
    _, panel = plt.subplots()
    panel.plot([1, 2], label="theory")
    six.plot(ax=panel)
    assert words(panel.get_legend())[:2] == ["theory", f"{shared}, α = 0.05"]


@pytest.mark.parametrize("sized", [by_settings, by_axes, by_resizing])
@pytest.mark.parametrize("is_wordy", [False, True])
def test_a_legend_that_cannot_fit_gives_way(wild, sized, is_wordy):
    options = {"groups": ["td0"], "labels": {"td0": "a long name " * 9}} if is_wordy else {}
    with mpl.rc_context({"font.size": 8}):
        figure = sized(lambda **more: wild.plot(**options, **more))
        figure.draw_without_rendering()
    (panel,) = figure.axes
    (key,) = filter(None, [*figure.legends, panel.get_legend()])
    assert key.get_title().get_text() == f"{len(key.texts)} of {6 if is_wordy else 24}"
    assert key.texts
    assert panel.bbox.height > 0.3 * figure.bbox.height
    assert is_inside(figure, box := key.get_window_extent())
    assert not any(box.overlaps(each.get_window_extent()) for each in (panel, *panel.texts))


def test_an_abridged_legend_is_whole_again_in_a_larger_figure(wild):
    figure = by_resizing(wild.plot)
    figure.set_size_inches(14, 6)
    assert (len(legend(figure)), figure.legends[0].get_title().get_text()) == (24, "")


@pytest.mark.parametrize(("size", "shape"), [(COLUMN, (2, 2)), ((2, 8), (4, 1)), ((9, 2), (1, 4))])
def test_maps_are_arranged_to_be_largest(grid, size, shape):
    maps = {"x": "column", "y": "row", "columns": "learner"}
    with mpl.rc_context({"figure.figsize": size, "font.size": 8}):
        figures = (
            grid.plot_values(**maps),
            grid.plot_values(**maps, ax=plt.figure(layout="constrained")),
        )
    for figure in figures:
        figure.draw_without_rendering()
        assert figure.axes[0].get_gridspec().get_geometry() == shape
        titles = [panel.title.get_window_extent() for panel in figure.axes[:4]]
        assert not any(a.overlaps(b) for a, b in itertools.combinations(titles, 2))


@pytest.mark.parametrize(("size", "count"), [(COLUMN, 0), ((8, 6), 4 * 14)])
def test_a_maps_numbers_are_all_legible_or_all_left_out(grid, monkeypatch, size, count):
    with mpl.rc_context({"figure.figsize": size, "font.size": 8}):
        figure = grid.plot_values(x="column", y="row", columns="learner")
    sizes = {}
    monkeypatch.setattr(Text, "draw", lambda text, _: sizes.update({text: text.get_size()}))
    figure.draw_without_rendering()
    drawn = [sizes[text] for panel in figure.axes for text in panel.texts if text in sizes]
    assert len(drawn) == count
    assert min(drawn, default=6) >= 6


def test_tuned_methods_are_spelt_like_any_other():
    learners = [rlsim.learner("td0", alpha=0.4), rlsim.learner("n-step", n=[2, 4], alpha=0.4)]
    result = rlsim.run(["random-walk", "chain"], learners, episodes=2, runs=4)
    methods = ["td0", "n-step, n = 2", "n-step, n = 4"]
    for by in (["group", "n"], "n"):
        tuned = result.select(sources="chain").tuned(by)
        settings = [f"{name}, α = 0.4" for name in methods]
        assert legend(tuned.plot()) == settings
    tuned = result.tuned(["group", "n"])
    assert legend(tuned.plot()) == legend(tuned.plot_values())[:3] == methods
    assert legend(tuned.plot(by="group")) == methods
    assert legend(tuned.plot(labels={"n-step(n=2)": "two"}))[1] == "two"
