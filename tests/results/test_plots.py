import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from matplotlib.figure import Figure

import rlsim
from tests.helpers import close, refused
from tests.results.labels import LABELS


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


def test_a_hundred_settings_keep_a_short_legend():
    result = rlsim.run(
        "random-walk",
        ["mc", rlsim.learner("n-step", n=range(1, 11), alpha=np.arange(10) / 10)],
        episodes=2,
        runs=2,
    )
    assert len(result.plot().legends[0].texts) <= 14
    figure = result.plot(x="alpha")
    close(
        [line.get_ydata() for line in figure.axes[0].lines[1:]],
        result.summary()["rmse"][1:].to_numpy().reshape(10, 10),
    )
    close(figure.axes[0].lines[0].get_ydata(), result.summary()["rmse"][0])
    with refused("did you mean 'alpha'"):
        result.plot(x="alpah")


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
