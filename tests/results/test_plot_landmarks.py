"""A grid's picture names its start and its ends, in a new result and in a saved one."""

import json
from pathlib import Path

import rlsim
from rlsim.storage import checksums
from rlsim_plugins.sources.grids import Maze

CLIFF = {"start": (0, 3), "cliff": (5.5, 3), "goal": (11, 3)}


def names(panel):
    places = {each.get_text(): each.get_position() for each in panel.texts}
    return {name: (x, round(y)) for name, (x, y) in places.items()}


def test_the_cliff_names_its_start_its_goal_and_itself():
    for panel in rlsim.run("cliff", "sarsa", episodes=1).plot_policy().axes:
        assert names(panel) == CLIFF
    moved = rlsim.run(rlsim.source("cliff", start=2), "td0", steps=9, predict="q")
    assert names(moved.plot_policy().axes[0])["start"] == (2, 0)


def test_an_end_is_not_drawn_like_a_wall_even_if_it_has_no_name():
    class Unnamed(Maze):
        def named_states(self):
            return {}

    for source, name in (("maze", "goal"), (Unnamed(), "end")):
        panel = rlsim.run(source, "sarsa", steps=9).plot_policy().axes[0]
        assert names(panel) == {"start": (0, 2), name: (8, 0)}
        fills = panel.images[0].get_array()
        assert len({tuple(fills[0, column]) for column in (6, 7, 8)}) == 3


def test_a_folder_keeps_the_names_as_it_gains_sources():
    for source in ("cliff", rlsim.source("cliff", start=2), "maze"):
        rlsim.run(source, "sarsa", steps=9, out="study")
    panels = rlsim.load("study").plot_policy().axes[::2]
    assert [names(panel)["start"] for panel in panels] == [(0, 3), (2, 0), (0, 2)]


def test_a_folder_saved_without_names_opens_and_gains_them():
    options = {"episodes": 200, "recorders": "greedy-path", "out": "study"}
    rlsim.run("cliff", "q-learning", **options)
    path = Path("study/experiment.json")
    stored = checksums.unsealed(json.loads(path.read_bytes()))
    del stored["layout"]["landmarks"]
    path.write_text(checksums.sealed(stored))
    assert names(rlsim.load("study").plot_policy().axes[0]) == {"start": (0, 3), "end": (11, 3)}
    rlsim.run("cliff", "sarsa", **options)
    assert names(rlsim.load("study").plot_policy().axes[0]) == CLIFF
