import attrs
import numpy as np
import pandas as pd
import pytest

import rlsim
from tests.helpers import close, identical, log_of, refused

LOG = log_of("A 1 end")


@attrs.define
class Tells(rlsim.Learner):
    alpha: float = 1.0

    @rlsim.hookimpl
    def on_run_end(self):
        return {"weights": {"name": ["x", "y"], "weight": [self.alpha, 2 * self.alpha]}}


def returning(returned, base=rlsim.Learner, hook="on_run_end"):
    return type("Mine", (base,), {hook: rlsim.hookimpl(lambda self: returned)})


def test_a_learners_tables_gain_its_label_and_parameters():
    learners = ["td0", rlsim.learner(Tells, alpha=[1, 3]), returning({"weights": {"other": [7]}})]
    result = rlsim.run("gridworld", learners, episodes=1, runs=2, out="saved")
    weights = result.tables["weights"].query("run == 1")
    assert weights["learner"].tolist() == [*["Tells(alpha=1)"] * 2, *["Tells(alpha=3)"] * 2, "Mine"]
    blank = np.nan
    close(
        weights[["alpha", "weight", "other"]].T,
        [[1, 1, 3, 3, blank], [1, 2, 3, 6, blank], [*[blank] * 4, 7]],
    )
    assert rlsim.load("saved").tables["weights"]["name"].dropna().tolist() == ["x", "y"] * 4


@pytest.mark.parametrize("tells", [True, False])
def test_a_twin_gives_its_learners_tables_or_does_not_stand_in(tells):
    class Learner(Tells):
        pass

    class Twin(rlsim.Twin):
        twin_of = Learner

        def on_run_end(self):
            ran.append(self)
            return {"weights": {"name": ["x", "y"], "weight": np.outer([1, 2], self.alphas)}}

        on_run_end = rlsim.hookimpl(on_run_end) if tells else None

    ran, learners = [], [Learner(alpha=1), Tells(), Learner(alpha=3), Learner(alpha=4)]
    identical(*(rlsim.run(LOG, learners, compiled=compiled) for compiled in (True, False)))
    assert len(ran) == tells


def test_childrens_tables_are_their_parents():
    inner = rlsim.learner("ensemble", members=[Tells(alpha=5)], label="inner")
    result = rlsim.run(LOG, rlsim.learner("ensemble", members=[Tells, inner], label="outer"))
    weights = result.tables["weights"]
    assert set(weights["learner"]) == {"outer"}
    assert weights["child"].tolist() == ["Tells"] * 2 + ["inner / Tells(alpha=5)"] * 2
    assert weights["weight"].tolist() == [1, 2, 5, 10]


@pytest.mark.parametrize("base", [rlsim.Learner, rlsim.Recorder])
def test_a_frame_keeps_its_row_labels_and_its_cells_their_types(base):
    frame = pd.DataFrame({"x": [1, "one"]}, pd.Index(["a", "b"], name="key"))
    plugin = returning({"mine": frame}, base)
    plugins = {"learners": "td0", f"{base.kind}s": plugin}
    assert rlsim.run(LOG, **plugins).tables["mine"][["key", "x"]].to_numpy().tolist() == [
        ["a", 1],
        ["b", "one"],
    ]


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (3, "must return"),
        ({"x": [1, 2]}, "must return"),
        (pd.DataFrame({"x": [1]}), "must return"),
        ({"values": {"x": [1]}}, "cannot name its table"),
        ({"stream": {"x": [1]}}, "another plugin does"),
        ({"t": {"x": [1], "y": [1, 2]}}, "flat and of one length"),
        ({"t": {"x": 1}}, "flat and of one length"),
        ({"t": {"x": [[1]]}}, "flat and of one length"),
        ({"t": {"learner": [0]}}, "name is taken"),
        ({"t": {"initial": [0]}}, "name is taken"),
        ({"t": {"_x": [0]}}, "no _ in front"),
    ],
)
def test_tables_that_cannot_be_kept_are_refused(returned, message):
    with refused(message):
        rlsim.run(LOG, returning(returned), recorders="stream")


@pytest.mark.parametrize("base", [rlsim.Learner, rlsim.Recorder])
@pytest.mark.parametrize(
    "hook", ["on_run_start", "on_transition", "on_transitions", "on_episode_end"]
)
def test_columns_from_a_hook_that_has_no_table_are_refused(base, hook):
    def run(returned):
        rlsim.run(LOG, **{"learners": "td0", f"{base.kind}s": returning(returned, base, hook)})

    run(0.5)  # as for a subclass that calls it
    with refused(f"{hook} returns columns, which would be lost"):
        run({"delta": 0.5})
