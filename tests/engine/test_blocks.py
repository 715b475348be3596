import attrs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlsim
from rlsim.engine import blocks
from rlsim.experiment.definition import Experiment
from rlsim.workers import runner
from rlsim_plugins.learners.twins.n_step import NStepTwin
from rlsim_plugins.recorders.episodes import Episodes
from rlsim_plugins.recorders.rmse import RMSE
from tests.helpers import MyTD, Rebatched, close, identical, log_of, refused, settings_of_runs

RECORDERS = ["weighted-rmse", "td-error", "episodes", "coverage", "snapshots", "stream"]
TWINS = [
    rlsim.learner("n-step", alpha=[0.1, 0.5, 40.0], n=[1, 3]),  # apart in rows, and some diverge
    *("mc", "td-lambda", "true-online", "lambda-return"),
]


class OneAtATime(rlsim.Recorder):
    @rlsim.hookimpl
    def on_checkpoint(self):
        pass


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
        patch.setattr(blocks, "LARGEST_BLOCK", largest)
        patch.setattr(blocks, "_FEWEST_TICKS", 1)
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
    assert sizes("mc", source=rlsim.source("garnet", states=blocks.LARGEST_BLOCK // 3)) == {3}


@pytest.mark.parametrize(
    ("recorders", "steps", "threaded"),
    [([], 10**6, True), (OneAtATime, 10**6, False), ([], 5000, False)],
)
def test_threads_are_used_where_a_kernel_gets_long_blocks(recorders, steps, threaded):
    (plan,) = Experiment.prepare("random-walk", "mc", recorders, steps=steps).plans
    assert runner._suits_threads(plan) == threaded


def test_a_python_learner_takes_blocks_small_enough_for_progress_to_show():
    assert sizes(MyTD, steps=500) == {5}


class Doubled(RMSE):
    @rlsim.hookimpl
    def on_checkpoint(self, checkpoint):
        return {"rmse": 2 * super().on_checkpoint(checkpoint)["rmse"]}


class Wraps(rlsim.Recorder):
    @rlsim.hookimpl(wrapper=True)
    def on_checkpoint(self):
        return (yield)

    @rlsim.hookimpl
    def on_checkpoints(self):
        pass


class Reports(MyTD):
    @rlsim.hookimpl
    def on_checkpoint(self):
        return {"mine": 1}


class Encloses(rlsim.Learner):
    @rlsim.hookimpl(wrapper=True)
    def on_transitions(self):
        return (yield)


def hearing(hook):
    return type("Hears", (rlsim.Recorder,), {hook: rlsim.hookimpl(lambda self: None)})


@pytest.mark.parametrize(
    ("learner", "recorder"),
    [
        *(("mc", hearing(hook)) for hook in ("on_transition", "on_episode_end", "on_transitions")),
        *(("mc", recorder) for recorder in (OneAtATime, Doubled, Wraps)),
        ("mc", type("Silent", (Episodes,), {"on_checkpoint": None})),
        (Reports, []),
        (Encloses, []),
    ],
)
def test_learners_never_run_ahead_of_a_plugin_that_could_tell(learner, recorder):
    assert sizes(["mc", learner], recorder, steps=500) == {0}


def test_a_subclass_of_a_built_in_recorder_runs_its_own_code():
    plain, doubled = (rlsim.run("random-walk", "mc", steps=300, recorders=r) for r in ([], Doubled))
    close(doubled.metrics["rmse"], 2 * plain.metrics["rmse"])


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
        (rlsim.Recorder, rlsim.hookimpl(lambda self: None), "only a faster form"),
        (Reports, rlsim.hookimpl(lambda self: None), "only a faster form of a recorder's"),
    ],
)
def test_slips_in_on_checkpoints_are_refused(base, hook, message):
    plugin = type("Slips", (base,), {"on_checkpoints": hook})
    learner, recorder = (plugin, []) if base is Reports else ("mc", plugin)
    with refused(message):
        rlsim.run("random-walk", learner, steps=9, recorders=recorder)
