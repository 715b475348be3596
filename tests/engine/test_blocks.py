import attrs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlsim
from rlsim.engine import learners as engine
from rlsim_plugins.learners.twins.n_step import NStepTwin
from tests.helpers import MyTD, Rebatched, close, identical, log_of, refused, settings_of_runs

RECORDERS = ["weighted-rmse", "td-error", "episodes", "coverage", "snapshots", "stream"]
TWINS = [
    rlsim.learner("n-step", alpha=[0.1, 0.5, 40.0], n=[1, 3]),  # apart in rows, and some diverge
    *("mc", "td-lambda", "true-online", "lambda-return"),
]


class OneAtATime(rlsim.Recorder):
    @rlsim.hookimpl(wrapper=True)
    def on_checkpoint(self):
        return (yield)


class Sizes(rlsim.Recorder):
    """`size`: how many checkpoints came together, or 0 by the plain hook."""

    @rlsim.hookimpl
    def on_checkpoint(self):
        return {"size": 0}

    @rlsim.hookimpl
    def on_checkpoints(self, checkpoints):
        return {"size": np.full(len(checkpoints), len(checkpoints))}


def sizes(learners, *recorders, source="random-walk", steps=6):
    result = rlsim.run(source, learners, steps=steps, recorders=[Sizes, *recorders])
    return set(result.metrics["size"])


@given(
    settings_of_runs(),
    st.sampled_from([TWINS, ["mc"], [*TWINS, MyTD, "td0"]]),
    st.sampled_from([1, 5, 64, 10**4]),
    st.sampled_from([1, 2, 7]),
    st.sampled_from([150, 400, 2**16]),
    st.sampled_from(["v", "q"]),
)
def test_frames_are_the_same_to_the_bit_in_blocks_of_any_size(
    setting, learners, batch, every, largest, predict
):
    source, keywords = setting

    def play(*more):
        cut, recorders = Rebatched(inner=source, size=batch), [*RECORDERS, *more]
        return rlsim.run(
            cut, learners, recorders=recorders, every=every, predict=predict, **keywords
        )

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(engine, "LARGEST_BLOCK", largest)
        identical(play(), play(OneAtATime))


@pytest.mark.parametrize(
    ("source", "keywords"),
    [
        (rlsim.source("aliased", source="random-walk", width=3), {"episodes": 40}),
        (
            attrs.evolve(log_of("A 1 B 2 end", "A 3 B", *["B 1 end"] * 5), resample=True),
            {"runs": 3},
        ),
    ],
)
def test_frames_are_the_same_for_states_that_look_alike_and_for_logs(source, keywords):
    identical(
        *(
            rlsim.run(source, TWINS, every=3, recorders=[*RECORDERS[1:], *more], **keywords)
            for more in ([], [OneAtATime])
        )
    )


def test_a_block_holds_a_bounded_number_of_values():
    assert sizes("mc") == {6}
    assert sizes("mc", source=rlsim.source("garnet", states=engine.LARGEST_BLOCK // 3)) == {3}


def hearing(hook):
    return type("Hears", (rlsim.Recorder,), {hook: rlsim.hookimpl(lambda self: None)})


class Reports(MyTD):
    @rlsim.hookimpl
    def on_checkpoint(self):
        return {"mine": 1}


@pytest.mark.parametrize(
    "hook", ["on_transition", "on_episode_end", "on_transitions", "on_checkpoint"]
)
def test_one_recorders_plain_hook_leaves_the_others_their_blocks(hook):
    assert sizes("mc", hearing(hook), steps=500) == {500}


SCALE = [0.0]


@attrs.define
class Scaled(rlsim.Learner):
    @rlsim.hookimpl
    def on_transition(self):
        self.values += SCALE[0]


@rlsim.compiled
class CompiledScaled(Scaled):
    pass


@pytest.mark.parametrize("learner", [Scaled, CompiledScaled])
@pytest.mark.parametrize("kind", [rlsim.Recorder, MyTD])
def test_learners_never_run_ahead_of_a_plugin_that_could_tell(learner, kind):
    class Turns(kind):
        @rlsim.hookimpl
        def on_checkpoint(self):
            SCALE[0] += 1.0

    SCALE[0] = 0.0
    others, recorders = ([], Turns) if kind is rlsim.Recorder else ([Turns], [])
    learners = [learner, "mc", *others]
    result = rlsim.run("garnet", learners, steps=400, recorders=recorders, runs=2, workers=1)
    first = result.select(learner.__name__).values.groupby("run")["value"].first()
    assert first.tolist() == [sum(range(400)), sum(range(400, 800))]


class Latest(rlsim.Recorder):
    @rlsim.hookimpl
    def on_checkpoints(self, checkpoints):
        return {"latest": checkpoints.step}


@pytest.mark.parametrize("company", [[], OneAtATime, hearing("on_transition")])
def test_a_recorder_may_have_on_checkpoints_alone(company):
    result = rlsim.run("garnet", "td0", steps=10, every=4, recorders=[Latest, company], runs=2)
    assert result.metrics["latest"].tolist() == [4, 8, 10] * 2


def test_a_subclass_adds_its_plain_hook_to_an_on_checkpoints_that_stands_alone():
    class More(Latest):
        @rlsim.hookimpl
        def on_checkpoint(self, checkpoint):
            return {"twice": 2 * checkpoint.step}

    metrics = rlsim.run("garnet", "td0", steps=8, every=4, recorders=More).metrics
    assert metrics[["latest", "twice"]].to_numpy().tolist() == [[4, 8], [8, 16]]


def test_a_subclass_of_a_recorder_with_both_forms_runs_its_own_code():
    class Doubled(Sizes):
        @rlsim.hookimpl
        def on_checkpoint(self):
            return {"size": -2}

    assert set(rlsim.run("garnet", "mc", steps=9, recorders=Doubled).metrics["size"]) == {-2}


def test_a_wrapper_of_on_checkpoint_sees_the_columns_of_on_checkpoints():
    class Halves(rlsim.Recorder):
        @rlsim.hookimpl(wrapper=True)
        def on_checkpoint(self):
            errors, latest = yield
            return [{"rmse": errors["rmse"] / 2}, latest]

    plain, halved = (
        rlsim.run("garnet", ["mc", "td0"], steps=9, recorders=[Latest, more]).metrics
        for more in ([], Halves)
    )
    close(halved["rmse"], plain["rmse"] / 2)
    close(halved["latest"], plain["step"])


def test_a_twins_own_hook_goes_before_an_inherited_learn_block():
    class Idle(rlsim.Learner):
        pass

    class IdleTwin(NStepTwin):
        twin_of = Idle
        on_run_start = on_run_end = None

        @rlsim.hookimpl
        def on_transitions(self, batch):
            self.values += len(batch)

    assert set(rlsim.run("random-walk", Idle, steps=9).values["value"]) == {9}


def counter(block):
    """A learner whose every value is the number of steps so far, and a twin with this method."""

    class Counts(rlsim.Learner):
        @rlsim.hookimpl
        def on_transitions(self, batch):
            self.values += len(batch)

    members = {"twin_of": Counts, "on_transitions": Counts.on_transitions, "learn_block": block}
    Counts.twin = type("CountsTwin", (rlsim.Twin,), members)
    return Counts


def right(self, batch, stops, out):
    out[:] = self.values + stops[:, None, None]
    self.values += len(batch)


def drops_the_rest(self, batch, stops, out):
    out[:] = self.values + stops[:, None, None]
    self.values += stops.max(initial=0)


class Steps(rlsim.Recorder):
    @rlsim.hookimpl
    def on_checkpoint(self, checkpoint):
        return {"seen": checkpoint.step}

    @rlsim.hookimpl
    def on_checkpoints(self, checkpoints):
        return {"seen": checkpoints.step}


class Stops(Steps):
    @rlsim.hookimpl
    def on_checkpoints(self, checkpoints):
        return {"seen": checkpoints.stops}


@pytest.mark.parametrize(
    ("plugin", "status"),
    [
        (counter(right), "passed"),
        (counter(drops_the_rest), "failed"),
        (Steps, "passed"),
        (Stops, "failed"),
        (MyTD, "skipped"),
    ],
)
def test_the_check_holds_blocks_equal_to_single_checkpoints(plugin, status):
    (case,) = [case for case in rlsim.testing.cases(plugin) if str(case).endswith(": blocks")]
    assert case.finding.status == status


def test_an_exception_in_a_block_says_where():
    with pytest.raises(ZeroDivisionError) as caught:
        rlsim.run("random-walk", counter(lambda *_: 1 / 0), steps=9)
    note = "in the plugin Counts (its twin CountsTwin), run 0, steps 1 to 9"
    assert caught.value.__notes__ == [note]


@pytest.mark.parametrize(
    ("base", "hook", "message"),
    [
        (Steps, rlsim.hookimpl(lambda self: {"seen": 1}), r"shape the column 'seen' \[checkpoint"),
        (Steps, rlsim.hookimpl(lambda self: {"step": np.ones(9)}), "that name is taken"),
        (Steps, rlsim.hookimpl(lambda self: 1), "on_checkpoints must return"),
        (Steps, rlsim.hookimpl(wrapper=True)(lambda self: (yield)), "cannot be a wrapper"),
        (hearing("on_transition"), rlsim.hookimpl(lambda self: None), "would fire after steps"),
        (Reports, rlsim.hookimpl(lambda self: None), "is no recorder"),
    ],
)
def test_slips_in_on_checkpoints_are_refused(base, hook, message):
    plugin = type("Slips", (base,), {"on_checkpoints": hook})
    learner, recorder = (plugin, []) if base is Reports else ("mc", plugin)
    with refused(message):
        rlsim.run("random-walk", learner, steps=9, recorders=recorder)


def test_a_blocks_bound_counts_the_real_states_where_some_look_alike():
    walk = rlsim.source("random-walk", states=engine.LARGEST_BLOCK // 3 - 2)
    assert sizes("mc", source=rlsim.source("aliased", source=walk, width=5000)) == {3}
