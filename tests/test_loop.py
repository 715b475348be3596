import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rlsim
from rlsim.engine import playing
from rlsim.experiment.definition import Experiment
from tests.helpers import (
    MyTD,
    Rebatched,
    close,
    log_of,
    random_mdp,
    settings_of_runs,
    table,
)

HEARD = []
LEARNERS = [
    "mc",
    "td0",
    "n-step",
    "td-lambda",
    "true-online",
    "lambda-return",
    "waiting-td",
    "batch-td",
    "ensemble",
]


@pytest.fixture(autouse=True)
def _forget():
    HEARD.clear()


class Listens:
    @rlsim.hookimpl
    def on_run_start(self):
        HEARD.append(f"{self.kind} start")

    @rlsim.hookimpl
    def on_transition(self, transition):
        HEARD.append(f"{self.kind} {transition.reward:g}")

    @rlsim.hookimpl
    def on_episode_end(self, episode):
        HEARD.append(
            f"{self.kind} {episode.reward.tolist()} {episode.terminated} {episode.truncated}"
        )

    @rlsim.hookimpl
    def on_checkpoint(self):
        HEARD.append(f"{self.kind} checkpoint")

    @rlsim.hookimpl
    def on_run_end(self):
        HEARD.append(f"{self.kind} end")


class ListeningLearner(Listens, rlsim.Learner):
    pass


class ListeningRecorder(Listens, rlsim.Recorder):
    pass


class Noisy(MyTD):
    @rlsim.hookimpl
    def on_episode_end(self):
        self.values += self.rng.normal(size=len(self.values))


class Peeks(rlsim.Recorder):
    @rlsim.hookimpl
    def on_run_start(self, run):
        self.run = run

    @rlsim.hookimpl
    def on_episode_end(self):
        HEARD.append(self.run.values)


class PeeksEachStep(Peeks):
    @rlsim.hookimpl
    def on_transition(self):
        HEARD.append(self.run.values)


def test_every_hook_fires_in_order_with_learners_first():
    rlsim.run(
        log_of("A 1 B 2 end", "A 3 B"), ListeningLearner, recorders=ListeningRecorder, every=2
    )
    assert [
        *("learner start", "recorder start", "learner 1", "recorder 1"),
        *(
            "learner 2",
            "learner [1.0, 2.0] True False",
            "recorder 2",
            "recorder [1.0, 2.0] True False",
        ),
        *("learner 3", "learner [3.0] False True", "recorder 3", "recorder [3.0] False True"),
        *("learner checkpoint", "recorder checkpoint", "learner end", "recorder end"),
    ] == HEARD


def test_an_episode_is_whole_across_batches_and_checkpoints():
    source = Rebatched(inner=log_of("A 1 B 2 A 3 B 4 A 5 end", "A 6 B 7 end"), size=2)
    rlsim.run(source, ListeningLearner, steps=6, every=3)
    assert [line for line in HEARD if "[" in line] == [
        "learner [1.0, 2.0, 3.0, 4.0, 5.0] True False",
        "learner [6.0] False True",
    ]


def test_the_plain_plugin_runs_beside_the_built_ins():
    mine, theirs = table(
        "random-walk", [MyTD(alpha=0.3), rlsim.learner("td0", alpha=0.3)], episodes=9
    ).reshape(2, -1)
    assert mine.any()
    close(mine, theirs)


@given(settings_of_runs(), st.integers(1, 3))
def test_a_runs_stream_depends_only_on_source_policies_seed_and_number(setting, run):
    source, keywords = setting

    def stream(learners, **more):
        steps = rlsim.run(source, learners, recorders="stream", **keywords | more).tables["stream"]
        return steps.query(f"run == {run} and order < {keywords['steps']}").reset_index(drop=True)

    other = stream([Noisy, "mc"], runs=run + 2, gamma=0.1, every=70, steps=1500, compiled=False)
    assert stream("td0", runs=run + 1).equals(other)


def test_runs_and_seeds_differ():
    tables = [
        table("random-walk", "mc", episodes=5, runs=2, seed=seed).reshape(2, -1) for seed in (0, 1)
    ]
    assert len(np.unique(np.concatenate(tables), axis=0)) == 4


@settings(max_examples=8)
@given(
    settings_of_runs(),
    st.permutations([*LEARNERS, Noisy]),
    st.integers(1, 9),
    st.integers(1, 40),
    st.booleans(),
)
def test_learning_does_not_depend_on_company_order_batches_or_checkpoints(
    setting, learners, size, every, watched
):
    source, keywords = setting
    recorders = [Peeks] * watched
    crowd = table(
        Rebatched(inner=source, size=size), learners, every=every, recorders=recorders, **keywords
    )
    alone = [table(source, learner, every=1000, **keywords) for learner in learners]
    np.testing.assert_array_equal(crowd, np.concatenate(alone))


def test_a_learners_generator_is_keyed_by_seed_run_and_parameters():
    noise = [
        table(log_of("A 0 end"), rlsim.learner(Noisy, alpha=[0.1, 0.2]), seed=seed)
        for seed in (0, 1)
    ]
    by_run = table(rlsim.source("chain", dt=1, noise=0), Noisy, episodes=1, runs=2)
    assert len(set(np.ravel(noise))) == 4
    assert by_run[0] != by_run[1]


@pytest.mark.parametrize(("recorder", "budget"), [(Peeks, "episodes"), (PeeksEachStep, "steps")])
@pytest.mark.parametrize("compiled", [True, False])
def test_a_recorder_on_a_plain_hook_sees_the_tables_as_they_are_then(recorder, budget, compiled):
    source, learners = random_mdp(0), ["mc", "td-lambda", "batch-td"]
    rlsim.run(source, learners, recorders=recorder, every=99, compiled=compiled, **{budget: 12})
    kept = rlsim.run(source, learners, recorders="snapshots", **{budget: 12})
    tables = kept.tables["snapshots"]["value"].to_numpy().reshape(12, 3, 4)
    ended = np.diff(kept.metrics["episode"][:12], prepend=0)
    assert 2 < ended.sum() <= 12
    # At an episode's last step, one that hears steps hears its end too.
    close(np.array(HEARD)[:, :, :4], tables.repeat(ended + (budget == "steps"), axis=0))


def test_a_wrapper_encloses_every_learner_by_turning_twins_off():
    class Encloses(rlsim.Learner):
        @rlsim.hookimpl(wrapper=True)
        def on_transition(self):
            HEARD.append("before")
            yield
            HEARD.append("after")

    class Told(MyTD):
        @rlsim.hookimpl
        def on_transition(self):
            HEARD.append("told")

    class ToldTwin(rlsim.Twin):
        twin_of = Told

        @rlsim.hookimpl
        def on_transitions(self):
            HEARD.append("twin")

    rlsim.run(log_of("A 1 end"), Told)
    rlsim.run(log_of("A 1 end"), Told, compiled=False)
    rlsim.run(log_of("A 1 end"), [Told(), Encloses, Told()])
    assert HEARD == ["twin", "told", "before", "told", "told", "after"]


@pytest.mark.parametrize(
    ("budget", "column", "expected"),
    [
        ({"episodes": 3}, "episode", [1, 2, 3]),
        ({"episodes": 7, "every": 3}, "episode", [3, 6, 7]),
        ({"steps": 10, "every": 4}, "step", [4, 8, 10]),
        ({"episodes": 1000}, "episode", range(1, 1001)),
        ({"episodes": 2500}, "episode", [*range(3, 2500, 3), 2500]),
    ],
)
def test_checkpoints(budget, column, expected):
    result = rlsim.run(random_mdp(0), "td0", **budget)
    assert result.metrics[column].tolist() == list(expected)
    assert result.values["visits"].sum() == result.metrics["step"].iloc[-1]


def test_a_learner_diverges_and_the_others_go_on():
    result = rlsim.run("gridworld", rlsim.learner("td0", alpha=[0.1, 3.0]), episodes=200, runs=2)
    flags = result.metrics.groupby(["alpha", "run"])["diverged"]
    assert flags.last().tolist() == [False, False, True, True]
    summary = result.summary()
    close(summary["rmse"][0], rlsim.run("gridworld", MyTD, episodes=200, runs=2).summary()["rmse"])
    assert summary[["rmse", "diverged"]].iloc[1].tolist() == [np.inf, 2]


@pytest.mark.parametrize(
    ("value", "initial", "diverged"),
    [(2.9e6, 0, False), (3.1e6, 0, True), (-3.1e6, 0, True), (3.1e6, 4, False), (np.nan, 0, True)],
)
def test_divergence_is_a_million_times_the_returns_or_initial(value, initial, diverged):
    class Spikes(rlsim.Learner):
        @rlsim.hookimpl
        def on_episode_end(self, episode):
            self.values[:] = value if len(episode) == 2 else 0.0

    metrics = rlsim.run(log_of("A 1 B 2 end", "A 0 end"), Spikes(initial=initial)).metrics
    assert metrics["diverged"].tolist() == [diverged, False]


@pytest.mark.parametrize("hook", ["on_transition", "on_transitions"])
def test_a_plugins_exception_keeps_its_traceback_and_says_where(hook):
    def fail(self):
        HEARD.append(None)
        if len(HEARD) == 14:
            raise KeyError("mine")

    faulty = type("Faulty", (rlsim.Learner,), {hook: rlsim.hookimpl(fail)})
    with pytest.raises(KeyError, match=r"in the plugin Faulty, run 1, steps? 4") as caught:
        rlsim.run("random-walk", [MyTD, faulty], steps=10, runs=3, workers=1)
    assert caught.traceback[-1].name == "fail"


@pytest.mark.parametrize(
    ("hook", "recorders", "place"),
    [
        ("on_run_start", [], "step 0"),
        ("on_run_end", [], "step 2"),
        ("on_transitions", [], "steps 1 to 2"),
        ("on_episode_end", [], "step 2"),
        ("on_episode_end", [PeeksEachStep], "step 2"),
    ],
)
def test_an_exception_from_any_hook_says_where(hook, recorders, place):
    def fail(self):
        raise KeyError("mine")

    faulty = type("Faulty", (rlsim.Learner,), {hook: rlsim.hookimpl(fail)})
    with pytest.raises(KeyError) as caught:
        rlsim.run(log_of("A 1 B 2 end"), faulty, recorders=recorders)
    assert caught.value.__notes__ == [f"in the plugin Faulty, run 0, {place}"]


def test_a_wrapper_of_checkpoints_loses_no_column():
    class Adds(rlsim.Recorder):
        @rlsim.hookimpl(wrapper=True)
        def on_checkpoint(self):
            return [*(yield), {"added": 7}]

    metrics = rlsim.run(log_of("A 1 end"), "td0", recorders=["coverage", Adds]).metrics
    close(metrics[["coverage", "added"]], [[1, 7]])


def test_a_run_never_changes_the_callers_objects():
    @attrs.define
    class Hoards(MyTD):
        seen: list = attrs.Factory(list)

        @rlsim.hookimpl
        def on_run_end(self):
            self.seen.append(1)
            HEARD.append(len(self.seen))

    mine = Hoards(seen=[0])
    rlsim.run("random-walk", mine, episodes=1, runs=2)
    assert (mine.seen, hasattr(mine, "values"), HEARD) == ([0], False, [2, 2])


def test_a_run_says_how_far_it_is_at_every_checkpoint_of_a_slow_learner():
    (plan,) = Experiment.prepare("garnet", MyTD, None, steps=8, every=2).plans
    list(playing.play(plan, [0], HEARD.append))
    assert sorted(HEARD) == HEARD
    assert set(HEARD) == {0.0, 0.25, 0.5, 0.75, 1.0}
