"""Values and policies over continuous states."""

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib import pyplot as plt
from matplotlib.backend_bases import MouseEvent
from matplotlib.colors import to_hex

import rlsim
from tests.helpers import close, refused
from tests.results.belt import Belt, Knowing, Leaning, exact

KEPT = rlsim.recorder("snapshots", at=[0, 1, 2])


def run(source, learners, **keywords):
    return rlsim.run(source, learners, recorders=KEPT, episodes=2, compiled=False, **keywords)


def grid(parts, count):
    return rlsim.Box([0] * parts, [1] * parts).grid(count)


def shown_at(panel, x, y):
    """The number that a filled map shows at a place."""
    panel.figure.canvas.draw()
    event = MouseEvent("", panel.figure.canvas, *panel.transData.transform((x, y)))
    return panel.images[0].get_cursor_data(event)


def titles(figure):
    return [panel.get_title() for panel in figure.axes if panel.get_label() != "<colorbar>"]


def legend(figure):
    (key,) = figure.legends
    return dict(zip([each.get_text() for each in key.texts], key.legend_handles, strict=True))


def test_a_grid_fills_a_map_beside_the_truth_in_any_order_and_spacing():
    probes = [[x, y] for y in (1, 0) for x in (0.9, 0.1, 0.3)]
    figure = run(Belt(), rlsim.learner(Knowing, offset=[1, 2]), probes=probes).plot_values()
    assert titles(figure) == ["Knowing, offset = 1", "Knowing, offset = 2", "mean of rollouts"]
    for panel, offset in zip(figure.axes, [1, 2, 0], strict=False):
        seen = [shown_at(panel, x, 0.2) for x in (0.18, 0.22, 0.58, 0.62)]
        close(seen, np.add([-4, -3, -3, -1], offset))
        assert (panel.get_xlabel(), panel.get_ylabel()) == ("x", "y")
        assert panel.images[0].get_clim() == (-4, 1)


def test_the_parts_can_change_places():
    panel = run(Belt(), Knowing, probes=grid(2, 3)).plot_values(y="x").axes[0]
    assert panel.get_xlabel() == "y"
    close([shown_at(panel, 0.1, 0.9), shown_at(panel, 0.9, 0.1)], [-1, -4])


@pytest.mark.parametrize(
    ("anywhere", "name"), [(True, "mean of rollouts"), (False, "return that followed")]
)
def test_other_probes_are_coloured_points(anywhere, name):
    figure = run(Belt(anywhere=anywhere), rlsim.learner(Knowing, offset=1), probes=30).plot_values()
    assert titles(figure) == ["Knowing, offset = 1", name]
    for panel, offset in zip(figure.axes, [1, 0], strict=False):
        (points,) = panel.collections
        assert len(points.get_array()) == 30
        close(points.get_array(), exact(points.get_offsets()[:, 0]) + offset)


def test_a_noisy_truth_shows_its_error():
    result = run(Belt(noise=1), Knowing, probes=[[0.1, 0.5], [0.9, 0.5]])
    figure, values = result.plot_values(), result.values
    assert list(legend(figure)) == ["Knowing", "mean of rollouts", "± 2 standard errors"]
    band = figure.axes[0].collections[0].get_paths()[0].vertices[:, 1]
    close(band.min(), values["true_value"][0] - 2 * values["true_value_se"][0])
    assert "standard error up to" in titles(result.plot_values(x="x", y="y"))[1]


def test_values_along_a_part_are_joined_only_if_no_other_varies():
    line = run(Belt(parts=1), Knowing, probes=[0.9, 0.1, 0.6]).plot_values().axes[0].lines[0]
    close(line.get_xydata(), [[0.1, -4], [0.6, -2], [0.9, -1]])
    assert line.get_linestyle() == "-"
    dots = run(Belt(), Knowing, probes=grid(2, 2)).plot_values(x="y").axes[0].lines[0]
    assert sorted(map(tuple, dots.get_xydata())) == [(0, -4), (0, -1), (1, -4), (1, -1)]
    assert dots.get_linestyle() == "None"


def test_more_parts_are_named_or_given_panels():
    panel = run(Belt(parts=3), Knowing, probes=20).plot_values(x="z", y="x").axes[0]
    close(panel.collections[0].get_array(), exact(panel.collections[0].get_offsets()[:, 1]))
    assert [each.get_text() for each in panel.texts] == ["the probes also differ in y"]
    plt.close(panel.figure)
    layered = run(Belt(parts=3), Leaning, probes=grid(3, 2))
    for plot in (layered.plot_values, layered.plot_policy):
        with refused("several probes at one place.*rows='z'"):
            plot()
        assert not plt.get_fignums()
        figure = plot(rows="z")
        assert [title.splitlines()[-1] for title in titles(figure)] == ["z = 0", "z = 1"]
        plt.close(figure)
    sliced = run(Belt(parts=3), Leaning, probes=[[x, 0.5, z] for x, z in grid(2, 2)])
    assert sliced.plot_values().axes[0].get_ylabel() == "z"


def test_a_controller_is_worth_the_best_action_of_each_run():
    result = run(Belt(), Leaning, runs=2)  # the mean of each action's values is x − 0.5
    figure = result.plot_values()
    close([shown_at(figure.axes[0], x, 0.5) for x in (0.1, 0.9)], [0, 0.8])
    assert figure.axes[-1].get_ylabel() == "value of the best action"
    close(shown_at(result.plot_values(columns="action").axes[0], 0.9, 0.5), 0.4)
    line = run(Belt(parts=1), Leaning, runs=2).plot_values().axes[0].lines[0]
    close(line.get_ydata(), np.maximum(2 * line.get_xdata() - 1, 0))


def test_learners_and_snapshots_take_the_rows_and_columns():
    result = run(Belt(), rlsim.learner(Leaning, slope=[1, 10]))
    figure = result.plot_values(table="snapshots")
    assert titles(figure)[4] == "Leaning, slope = 10\nafter 1 episode"
    close([shown_at(panel, 0.9, 0.5) for panel in figure.axes[:6]], [0, 0.4, 0.8, 0, 4, 8])
    assert len(titles(result.plot_values(table="snapshots", rows="slope"))) == 6
    with refused("mix several values of learner"):
        result.plot_values(table="snapshots", rows="action")


def test_policies_have_a_colour_for_each_action_and_one_for_ties():
    result = run(Belt(), Leaning)
    figure = result.plot_policy(table="snapshots", colors={"go": "red"}, labels={"tied": "equal"})
    names = {to_hex(patch.get_facecolor()): name for name, patch in legend(figure).items()}
    assert list(names.values()) == ["stay", "go", "equal"]
    assert names["#ff0000"] == "go"

    def actions(panel):
        numbers = [shown_at(panel, x, 0.3) for x in (0.1, 0.5, 0.9)]
        return [names[to_hex(panel.images[0].to_rgba(each))] for each in numbers]

    assert actions(figure.axes[0]) == ["equal"] * 3
    assert actions(figure.axes[2]) == ["stay", "equal", "go"]


def test_an_action_keeps_its_colour_where_another_is_never_best():
    some, both = (
        legend(run(Belt(parts=1), Leaning, probes=probes).plot_policy(actions=["a", "b"]))
        for probes in ([0.9], [0.1, 0.9])
    )
    assert some["b"].get_facecolor() == both["b"].get_facecolor()


def test_a_learner_that_diverged_is_not_drawn():
    result = run(Belt(), rlsim.learner(Leaning, slope=[1, 1e308]), probes=grid(2, 2))
    for figure in (result.plot_values(), result.plot_policy()):
        sound, lost = (panel.images[0].get_array() for panel in figure.axes[:2])
        assert (sound.count(), lost.count()) == (4, 0)


@pytest.mark.parametrize("probes", [None, 20, 1])
def test_maps_go_in_the_users_axes_and_style(probes):
    result = run(Belt(), Leaning, probes=probes)
    with mpl.rc_context({"axes.prop_cycle": mpl.cycler(color=["#111111", "#222222"])}):
        figure, (left, right) = plt.subplots(1, 2)
        assert result.plot_values(x="x", y="y", ax=left, colors="magma") is figure
        result.plot_policy(x="x", y="y", ax=right)
    figure.savefig("out.pdf")
    assert [*left.images, *left.collections][0].get_cmap().name == "magma"
    assert to_hex(right.get_legend().legend_handles[1].get_facecolor()) == "#222222"
    assert not right.get_legend().get_window_extent().overlaps(right.bbox)


@pytest.mark.parametrize(
    ("method", "keywords", "message"),
    [
        ("plot_values", {"x": "w"}, "unknown column 'w'"),
        ("plot_values", {"x": "state", "y": "y"}, "parts of the state"),
        ("plot_values", {"x": "y", "y": "y"}, "both y"),
        ("plot_policy", {"y": "w"}, "unknown part 'w'"),
        ("plot_policy", {"width": 3}, "width is for numbered states"),
    ],
)
def test_what_cannot_be_drawn_is_refused(method, keywords, message):
    with refused(message):
        getattr(run(Belt(), Leaning), method)(**keywords)


def test_a_linear_controller_on_a_finite_grid_has_maps_of_its_best_values():
    result = run("cliff", "linear-q-learning", runs=2)
    learned, optimal, _ = result.plot_values(x="column", y="row").axes
    best = result.values.groupby(["row", "column", "run"])["value"].max()
    close(learned.images[0].get_array().compressed(), best.groupby(["row", "column"]).mean())
    close(optimal.images[0].get_array()[2], np.arange(-12, 0))
    assert titles(result.plot_policy(table="snapshots"))[2:] == [
        "linear-q-learning\nafter 2 episodes, run 0",
        "optimal",
    ]
