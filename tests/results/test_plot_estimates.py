import itertools

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt

import rlsim
from tests.helpers import close, refused


@pytest.fixture(autouse=True)
def _closed():
    yield
    plt.close("all")


def table(states, learners=("mc", "batch-td")):
    rows = pd.DataFrame(itertools.product(learners, range(states)), columns=["learner", "number"])
    value = rows["number"] * 1.0
    return rows.assign(
        state="$" + rows.pop("number").astype(str),
        visits=value,
        value=value,
        value_low=value - 1,
        value_high=value + 2,
    )


def labels(figure):
    return [label for panel in figure.axes for label in panel.get_yticklabels()]


@pytest.mark.parametrize("states", [5, 100])
def test_each_state_has_a_label_of_its_own_and_its_interval(states):
    figure = rlsim.plot_estimates(table(states))
    figure.draw_without_rendering()
    assert [label.get_text() for label in labels(figure)] == [rf"\${i}" for i in range(states)]
    boxes = [label.get_window_extent() for label in labels(figure)]
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))
    assert max(figure.get_size_inches()) < 12
    spans = [span[:, 0] for panel in figure.axes for span in panel.collections[0].get_segments()]
    close(spans, np.arange(states)[:, None] + [-1, 2])


def test_what_is_blank_or_left_out_is_said():
    rows = table(200, ["mc"])
    rows.loc[199, ["value", "value_low", "value_high"]] = np.nan
    rows.loc[198, ["value_low", "value_high"]] = np.nan
    rows.loc[197, "value_high"] = 1e6
    figure = rlsim.plot_estimates(rows, sort=True)
    assert labels(figure)[0].get_text() == r"\$198"
    assert figure.legends[0].get_title().get_text() == "the 136 most visited of 200 states"
    entries = [text.get_text() for text in figure.legends[0].get_texts()]
    assert entries == ["mc", "no interval", "the interval goes on"]
    assert [text.get_text() for text in figure.axes[-1].texts] == ["no value"]
    assert figure.axes[0].get_xlim()[1] < 300


def test_a_table_of_returns():
    log = pd.DataFrame({"episode": range(9), "state": "a", "reward": range(9)})
    assert labels(rlsim.plot_estimates(rlsim.estimate_return(log)))[1].get_text() == "doubly-robust"
    with refused("give a table from rlsim.estimate"):
        rlsim.plot_estimates(log)


def of_questions(count, states):
    figures = ["value", "value_low", "value_high"]
    tables = [table(states).assign(question=f"q{i}") for i in range(count)]
    for i, each in enumerate(tables):
        each[figures] += 100 * i
    return pd.concat(tables)


def test_each_question_has_a_panel_on_its_own_scale():
    figure = rlsim.plot_estimates(of_questions(4, 3))
    assert [panel.get_title() for panel in figure.axes] == ["q0", "q1", "q2", "q3"]
    for i, panel in enumerate(figure.axes):
        close(panel.lines[0].get_xdata(), 100 * i + np.arange(3))
        assert np.ptp(panel.get_xlim()) < 10


def test_very_many_questions_and_states():
    figure = rlsim.plot_estimates(of_questions(200, 50), sort=True)
    assert len(figure.axes) == 12
    assert len(labels(figure)) == 12 * 34
    said = figure.legends[0].get_title().get_text()
    assert "first 12 of 200 questions" in said
    assert "34 most visited of 50 states" in said
