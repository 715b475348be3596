"""Which colour and name each line has, by default and as the user asks."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from matplotlib.colors import to_hex, to_rgb

import rlsim
from tests.helpers import refused
from tests.results.test_plot_estimates import table
from tests.results.test_plots import legend, look
from tests.results.test_statistics import TICK, Guess

RED, BLUE, BLACK = "#ff0000", "#0000ff", "#000000"


@pytest.fixture(scope="module")
def study():
    sweeps = [rlsim.learner(name, alpha=[0.1, 0.2]) for name in ("td0", "n-step")]
    return rlsim.run("random-walk", ["mc", *sweeps], episodes=3, runs=4)


def colours(figure):
    return {line.get_label(): to_hex(line.get_color()) for line in figure.axes[0].lines}


def test_a_method_keeps_its_colour(study):
    own = colours(study.plot(x="alpha"))
    assert len(set(own.values())) == 3
    for figure in (
        study.plot(),
        study.plot(groups=["n-step"]),
        study.select(["n-step", "mc"]).plot(),
        study.select(alpha=0.2).plot(x="alpha"),
        study.tuned().plot(),
        study.tuned().select("n-step").plot(),
        study.select("n-step").plot_values(),
        study.tuned().plot_values(),
    ):
        drawn = colours(figure)
        drawn.pop("true values", None)
        assert drawn == {name: own[name.split(",")[0]] for name in drawn}


@pytest.mark.parametrize("count", [3, 9])
@pytest.mark.parametrize("by", [None, "error"])
def test_a_setting_keeps_its_colour(count, by):
    result = rlsim.run(TICK, rlsim.learner(Guess, error=range(1, count + 1)), episodes=2)
    whole = list(colours(result.plot(by=by)).values())
    assert list(colours(result.select(error=[2, 3]).plot(by=by)).values()) == whole[1:3]


def test_twelve_steps_of_a_ramp_can_be_told_apart():
    result = rlsim.run(TICK, rlsim.learner(Guess, error=range(1, 13)), episodes=2)
    lines = result.plot(by="error").axes[0].lines
    assert len({line.get_marker() for line in lines}) == 12
    shades = [np.array(to_rgb(line.get_color())) for line in lines]
    assert min(np.linalg.norm(a - b) for a, b in itertools.combinations(shades, 2)) > 0.14


def test_colors_go_by_group_or_label_or_in_order(study):
    for draw in (study.plot, study.plot_values):
        figure = draw(colors={"td0": "red", "n-step(alpha=0.2)": (0, 0, 1)})
        drawn = list(colours(figure).values())
        assert (drawn[1], drawn[2], drawn[4]) == (RED, RED, BLUE)
        assert [look(each)[0] for each in figure.legends[0].legend_handles] == drawn
    listed = study.plot(x="alpha", colors=np.array([to_rgb(c) for c in "rbkg"]))
    assert list(colours(listed).values()) == [RED, BLUE, BLACK]
    by_value = colours(study.select("td0").plot(by="alpha", colors={0.1: "red", "0.2": "blue"}))
    assert by_value == {"α = 0.1": RED, "α = 0.2": BLUE}
    assert colours(rlsim.plot_estimates(table(2), colors={"mc": "red"}))["mc"] == RED


def test_lines_given_one_colour_still_differ(study):
    looks = set(map(look, study.plot(colors="black").axes[0].lines))
    assert (len(looks), {colour for colour, *_ in looks}) == (5, {BLACK})


def test_labels_go_to_matplotlib_as_they_are(study):
    labels = {"mc": "$G_t$", "td0": "TD(0)", "n-step(alpha=0.2)": "fast", "α = 0.1": r"$\alpha_1$"}
    said = ["$G_t$", r"TD(0), $\alpha_1$", "TD(0), α = 0.2", r"n-step, $\alpha_1$", "fast"]
    figure = study.plot(labels=labels)
    assert legend(figure) == list(colours(figure)) == said
    assert legend(study.plot_values(labels=labels | {"true values": "$v$"})) == [*said, "$v$"]
    assert legend(study.plot(labels=list("abcde"))) == list("abcde")
    assert study.plot(panel="group", labels=labels).axes[1].get_title() == "TD(0)"
    assert legend(rlsim.plot_estimates(table(2), labels=["$a$", "b"])) == ["$a$", "b"]


def test_a_name_is_not_found_inside_another_groups():
    learners = [rlsim.learner("mc", label=name) for name in ("MC", "MC, $5")]
    figure = rlsim.run("random-walk", learners, episodes=2).plot(
        labels={"MC": "new"}, colors={"MC": "red"}
    )
    assert colours(figure) == {"new": RED, r"MC, \$5": "#d55e00"}


def test_one_mapping_serves_every_selection(study):
    asked = {"colors": {"mc": "blue", "td0": "red"}, "labels": {"mc": "MC", "td0": "TD"}}
    assert colours(study.select("td0").plot(x="alpha", **asked)) == {"TD": RED}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"colors": {"tdo": "red"}}, "unknown name 'tdo' in colors; did you mean 'td0'"),
        ({"labels": {"nstep": "x"}}, "unknown name 'nstep' in labels; did you mean 'n-step'"),
        ({"colors": {"td0": "rouge"}}, "'rouge', which is no colour"),
        ({"colors": ["red"]}, "colors has 1, and needs 5"),
        ({"labels": ["a", "b"]}, "labels has 2, and needs 5"),
        ({"labels": 3}, "labels must be a mapping by name or a list"),
        ({"groups": ["td0"], "by": "alpha", "colors": {"td0": "red"}}, "unknown name 'td0'"),
    ],
)
def test_what_names_nothing_is_refused(study, options, message):
    with refused(message):
        study.plot(**options)


def test_a_file_gives_colors_and_labels(cli):
    experiment = 'source = "random-walk"\nlearners = ["mc", "td0"]\nepisodes = 2\n[[plots]]\n'
    asked = 'x = "episode"\ncolors = { mc = "#123456" }\nlabels = ["Monte Carlo", "TD"]\n'
    Path("a.toml").write_text(experiment + asked)
    cli("run", "a.toml", "--out", "out")
    cli("plot", "out", "-f", "svg")
    drawn = Path("out/export/figure.svg").read_text(encoding="utf-8")
    assert "#123456" in drawn
    assert "Monte Carlo" in drawn
    Path("a.toml").write_text(experiment + "ax = 1\n")
    assert "only from Python" in cli("run", "a.toml", code=2)


def test_policies_take_colors_and_labels():
    cliff = rlsim.run("cliff", "sarsa", episodes=2, recorders="greedy-path")
    learned, exact = cliff.plot_policy(colors=["red"], labels={"sarsa": "S", "optimal": "$*$"}).axes
    assert (learned.get_title()[0], exact.get_title()) == ("S", "$*$")
    assert to_hex(learned.lines[0].get_color()) == RED
    game = rlsim.run("blackjack", "mc-control", episodes=9)
    figure = game.plot_policy(colors={"hit": "red"}, labels={"hit": "twist"})
    assert (legend(figure)[0], to_hex(figure.axes[1].images[0].cmap(0))) == ("twist", RED)


def test_a_maps_colours_are_spent_where_its_values_lie():
    result = rlsim.run("blackjack", "mc", episodes=20_000)
    maps = {"x": "dealer", "y": "player", "rows": "usable_ace"}
    values = result.values.query("player < 20")["true_value"].quantile([0.1, 0.9]).to_numpy()

    def contrast(**options):
        low, high = result.plot_values(**maps, **options).axes[1].images[0].to_rgba(values)
        return np.linalg.norm(high - low)

    assert contrast() > 1.4 * contrast(colors="viridis")
    with refused("colors is a colour map's name"):
        result.plot_values(**maps, colors={"mc": "red"})


def test_values_that_nearly_agree_have_nearly_one_colour():
    result = rlsim.run("gridworld", "dp", steps=200)
    learned, exact, _ = result.plot_values(x="column", y="row").axes
    one, other = (each.images[0].to_rgba(each.images[0].get_array()) for each in (learned, exact))
    assert np.abs(one - other).max() < 0.02
