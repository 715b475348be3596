"""Figures at a column's width, in the user's own axes, and in the user's own style."""

import itertools
import pickle
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib import pyplot as plt
from matplotlib.colors import to_hex

import rlsim
from rlsim.results.plots import text
from tests.helpers import close, refused
from tests.results.test_plot_estimates import table
from tests.results.test_plots import legend, look

COLUMN = 3.25, 2.2


@pytest.fixture(scope="module")
def six():
    sweeps = [rlsim.learner(name, alpha=[0.01, 0.05, 0.1]) for name in ("mc", "td0")]
    return rlsim.run("random-walk", sweeps, steps=100_000, every=5000, runs=4)


@pytest.fixture(scope="module")
def cliff():
    return rlsim.run("cliff", "q-learning", episodes=3)


def axes(*shape, size=COLUMN):
    return plt.subplots(*shape, figsize=size, layout="constrained")[1]


def words(key):
    return [each.get_text() for each in key.texts]


def ticks_are_apart(panel):
    low, high = panel.get_xlim()
    seen = [each for each in panel.get_xticklabels() if low <= each.get_position()[0] <= high]
    boxes = [each.get_window_extent() for each in seen]
    return len(boxes) > 1 and all(a.x1 < b.x0 for a, b in itertools.pairwise(boxes))


def by_settings(draw):
    with mpl.rc_context({"figure.figsize": COLUMN}):
        return draw()


def by_axes(draw):
    return draw(ax=axes())


def by_resizing(draw):
    figure = draw()
    figure.set_size_inches(*COLUMN)
    return figure


@pytest.mark.parametrize("sized", [by_settings, by_axes, by_resizing])
@pytest.mark.parametrize("method", ["plot", "plot_values"])
def test_six_lines_fit_a_column(six, sized, method):
    figure = sized(getattr(six, method))
    figure.draw_without_rendering()
    (panel,) = figure.axes
    (key,) = filter(None, [*figure.legends, panel.get_legend()])
    close(figure.get_size_inches(), COLUMN)
    assert panel.bbox.width > 0.65 * figure.bbox.width
    assert panel.bbox.height > 0.45 * figure.bbox.height
    assert ticks_are_apart(panel)
    assert len(key.texts) >= 6
    assert key.texts[0].get_size() >= 6
    box = key.get_window_extent()
    for each in (box, panel.xaxis.label.get_window_extent(), panel.yaxis.label.get_window_extent()):
        assert figure.bbox.contains(*each.min)
        assert figure.bbox.contains(*each.max)
    assert not box.overlaps(panel.xaxis.label.get_window_extent())
    paths = [line.get_transform().transform_path(line.get_path()) for line in panel.lines]
    assert not any(path.intersects_bbox(box, filled=False) for path in paths)


@pytest.mark.parametrize("options", [{}, {"xscale": "log"}, {"x": "alpha"}])
@pytest.mark.parametrize("inches", [1.7, 2.4, 3.9])
def test_ticks_stay_apart_at_any_width(six, options, inches):
    figure = six.plot(legend=False, **options)
    figure.set_size_inches(inches, 2)
    figure.draw_without_rendering()
    assert ticks_are_apart(figure.axes[0])


def test_a_resized_legend_keeps_its_style_and_the_users_changes(six):
    with mpl.rc_context({"font.family": "serif"}):
        figure = six.plot()
    figure.legends[0].texts[0].set_text("mine")
    figure = pickle.loads(pickle.dumps(figure))
    figure.set_size_inches(*COLUMN)
    assert (legend(figure)[0], figure.legends[0].texts[0].get_family()) == ("mine", ["serif"])
    figure.legends[0].remove()
    figure.set_size_inches(6, 4)
    assert figure.legends == []


def test_labels_at_the_ends_of_lines_give_way_in_a_small_figure():
    sweep = rlsim.learner("td0", alpha=np.arange(1, 13) / 50)
    figure = rlsim.run("random-walk", sweep, episodes=5).plot()
    assert (len(figure.axes[0].texts), figure.legends) == (12, [])
    figure.set_size_inches(*COLUMN)
    assert (len(figure.axes[0].texts), len(legend(figure))) == (0, 12)


def test_a_plot_draws_into_the_users_axes_and_leaves_the_rest_alone(six):
    figure, (mine, other) = plt.subplots(1, 2)
    mine.set(title="(a)", xticks=[0, 70_000])
    mine.plot([0, 1], [0, 0], label="theory")
    before = dict(mpl.rcParams), figure.get_size_inches().tolist(), plt.get_fignums()
    assert six.plot(ax=mine, groups=["td0"]) is figure
    assert (dict(mpl.rcParams), figure.get_size_inches().tolist(), plt.get_fignums()) == before
    assert (mine.get_title(), mine.get_xticks().tolist()) == ("(a)", [0, 70_000])
    assert (len(mine.lines), len(other.lines), figure.get_layout_engine()) == (4, 0, None)
    names = ["theory", "td0, α = 0.01", "td0, α = 0.05", "td0, α = 0.1"]
    assert words(mine.get_legend()) == words(mine.legend()) == names


def test_two_results_in_one_axes_do_not_look_alike():
    panel = axes()
    for name in ("mc", "td0"):
        rlsim.run("random-walk", name, episodes=2).plot(ax=panel)
    assert len(set(map(look, panel.lines))) == 2
    assert words(panel.get_legend()) == ["mc", "td0"]


def test_every_line_carries_its_label(result, six):
    assert len(result.plot(legend=False).axes[0].legend().texts) == len(result.layout.learners)
    assert words(six.plot(x="alpha").axes[0].legend()) == ["mc", "td0"]
    assert words(six.plot_values().axes[0].legend())[-2:] == ["td0, α = 0.1", "true values"]
    assert words(rlsim.plot_estimates(table(3)).axes[0].legend()) == ["mc", "batch-td"]


def test_several_panels_take_as_many_axes(six, cliff):
    plots = [
        lambda ax: six.plot(panel="group", ax=ax),
        lambda ax: six.plot_values(columns="group", ax=ax),
        lambda ax: cliff.plot_policy(ax=ax),
        lambda ax: rlsim.plot_estimates(table(40), ax=ax),
    ]
    for draw in plots:
        panels = axes(1, 2, size=(6, 4))
        assert draw(panels) is panels[0].figure
        assert all(panel.has_data() for panel in panels)
        with refused("has 2 panels, and ax has 1"):
            draw(panels[0])
    with refused("ax must be matplotlib's axes"):
        six.plot(ax="left")
    with refused("of one figure"):
        six.plot(panel="group", ax=[axes(), axes()])


def test_panels_of_one_problem_get_one_scale_in_the_users_axes(six):
    one, other = axes(1, 2)
    six.plot(panel="group", ax=[one, other])
    assert one.get_ylim() == other.get_ylim()


def test_subfigures_hold_their_own_titles_legends_and_colour_bars(six):
    figure = plt.figure(figsize=(9, 3), layout="constrained")
    left, right = figure.subfigures(1, 2)
    assert six.plot(panel="group", title="curves", ax=left) is figure
    grid = rlsim.run("gridworld", "td0", episodes=2)
    assert grid.plot_values(x="column", y="row", ax=right.subplots(1, 2)) is figure
    figure.draw_without_rendering()
    assert (len(left.axes), len(right.axes), left.get_suptitle()) == (2, 3, "curves")
    assert left.bbox.contains(*left.legends[0].get_window_extent().max)


def test_a_legend_with_no_room_inside_stays_in_a_figure_that_has_no_layout():
    figure, panel = plt.subplots()
    rlsim.plot_estimates(table(3), ax=panel)
    figure.draw_without_rendering()
    assert 0 < panel.get_legend().get_window_extent().y0 < panel.bbox.y0


def test_x_may_name_the_unit_of_time(six):
    close(
        six.plot(x="step").axes[0].lines[0].get_xydata(), six.plot().axes[0].lines[0].get_xydata()
    )
    with refused("measured by the step"):
        six.plot(x="episode")


def test_plots_follow_the_users_settings(six):
    mine = {
        "axes.prop_cycle": mpl.cycler(color=["#112233", "#445566"]),
        "lines.linewidth": 0.7,
        "axes.grid": True,
        "legend.fontsize": 11,
        "figure.figsize": COLUMN,
    }
    for draw in (six.plot, six.plot_values):
        assert not draw().axes[0].get_xgridlines()[0].get_visible()
        with mpl.rc_context(mine):
            figure = draw()
        lines = figure.axes[0].lines[:6]
        assert [to_hex(line.get_color()) for line in lines] == ["#112233"] * 3 + ["#445566"] * 3
        assert {line.get_linewidth() for line in lines} == {0.7}
        assert figure.axes[0].get_xgridlines()[0].get_visible()
        assert figure.legends[0].texts[0].get_size() == 11


@pytest.mark.parametrize(
    "look", ["dark_background", {"axes.facecolor": "black", "text.color": "white"}]
)
def test_nothing_is_black_on_black(cliff, look):
    seven = [rlsim.learner("td0", label=name) for name in "abcdefg"]
    result = rlsim.run("random-walk", seven, episodes=2)
    with plt.style.context(look):
        lines = [*result.plot().axes[0].lines, *result.plot_values().axes[0].lines]
        arrows = cliff.plot_policy().axes[0].patches
    colours = [*(line.get_color() for line in lines), *(each.get_facecolor() for each in arrows)]
    assert min(max(mpl.colors.to_rgb(colour)) for colour in colours) > 0.5


def test_text_is_escaped_for_whatever_will_read_it(six):
    with mpl.rc_context({"text.parse_math": False}):
        assert six.plot(title="$5").get_suptitle() == "$5"
    with mpl.rc_context({"text.usetex": True}):  # without a legend, LaTeX is not yet run
        figure = six.plot(title="5% & λ", labels={"mc": r"\textsc{mc}"}, legend=False)
        assert "\n" not in text.literal("中")
    assert figure.get_suptitle() == r"5\% \& \ensuremath{\lambda}"
    assert figure.axes[0].lines[0].get_label() == r"\textsc{mc}, \ensuremath{\alpha} = 0.01"


@pytest.mark.parametrize("fonts", ["path", "none"])
def test_a_control_character_leaves_an_svg_valid(fonts):
    result = rlsim.run("random-walk", ["mc", rlsim.learner("td0", label="a\x01b")], episodes=2)
    with mpl.rc_context({"svg.fonttype": fonts}):
        figure = result.plot(title="\x1b", labels={"mc": "\x07"})
        figure.savefig("out.svg")
    ElementTree.parse("out.svg")
    assert legend(figure) == [r"\x07", r"a\x01b"]


def test_a_method_that_is_coloured_by_a_number_is_named_beside_one_that_lacks_it():
    alphas = [0.1, 0.2]
    learners = [rlsim.learner("td0", alpha=alphas), rlsim.learner("n-step", n=[2, 4], alpha=alphas)]
    result = rlsim.run("random-walk", learners, episodes=2)
    figure = result.plot(x="alpha", by="n", labels={"n-step": "Mine"})
    said = [each.get_text() for each in figure.legends[0].texts]
    assert said == ["td0, no n", "Mine, n = 2", "Mine, n = 4"]
