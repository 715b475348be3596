"""Many runs from one set-up give what a set-up for each run gives."""

import itertools
from unittest import mock

import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rlsim
from rlsim import loop
from rlsim.compiler.generators import first_states
from rlsim.engine import learners as engine
from rlsim.mdp import sampler
from rlsim_plugins.learners.control import QLearning
from tests.helpers import PACES, Rebatched, close, identical, random_mdp, settings_of_runs, table

EFFECTS = []
TALLY, SHARED, RATE = np.zeros(1), np.zeros(1), 0.25


@pytest.fixture(autouse=True)
def _forget():
    EFFECTS.clear()
    TALLY[:] = SHARED[:] = 0


APART = PACES[1]
"""It hears steps, and so has every run set up anew."""


def set_ups(learners, source="random-walk", **keywords):
    """How many each learner has, in four runs."""
    keywords = {"steps": 20, "runs": 4, "workers": 1} | keywords
    with mock.patch.object(loop, "start", wraps=loop.start) as start:
        layout = rlsim.run(source, learners, **keywords).layout
    return start.call_count / (len(layout.learners) if layout.is_control else 1)


def same_apart(source, learners, recorders=(), **keywords):
    spanned, apart = (
        rlsim.run(source, learners, recorders=[*recorders, more], workers=1, **keywords)
        for more in ([], APART)
    )
    identical(spanned, apart)
    return spanned


@rlsim.compiled
@attrs.define
class Averages(rlsim.Learner):
    alpha: float = attrs.field(default=0.1, validator=attrs.validators.ge(0))
    uses_rho = True

    @rlsim.hookimpl
    def on_run_start(self, run):
        self.visits, self.steps, self.last = np.zeros(run.n_states), 0, None

    @rlsim.hookimpl
    def on_transition(self, transition):
        t, v = transition, self.values
        self.visits[t.state] += 1
        self.steps += 1
        step = max(self.alpha, RATE / self.visits[t.state])
        v[t.state] += step * (t.reward + t.discount * v[t.next_state] - v[t.state]) + 1 / self.steps


@rlsim.compiled
class Replaces(Averages):
    """It draws whole and half words, and leaves new arrays in its attributes."""

    @rlsim.hookimpl
    def on_episode_end(self):
        shift = self.rng.normal() + self.rng.integers(3)
        self.values = self.values + 0.01 * (shift if self.last is None else self.last[0])
        self.last, self.visits = self.values.copy() + shift, self.visits / 2


PREDICTORS = [
    rlsim.learner("td0", alpha=[0.1, 0.4, 30.0, None]),
    rlsim.learner("n-step", n=3, alpha=[0.1, 0.5]),
    rlsim.learner("td-lambda", offline=[False]),
    *("mc", "true-online", "lambda-return", "linear-td", "emphatic-td"),
    rlsim.learner(Replaces, alpha=[0.1, 0.2, 0.3]),
]
CONTROLLERS = ["q-learning", "double-q", "sarsa", "expected-sarsa", "mc-control", "dyna-q"]
SPANNING = ["weighted-rmse", "episodes", "steps", "coverage", "greedy-return"]


def in_small_pieces(patch, values, steps):
    patch.setattr(engine, "LARGEST_BLOCK", values)
    patch.setattr(sampler, "_BATCH_OF_RUNS", steps)
    patch.setattr("rlsim.engine.control.teams.CompiledActor.longest_batch", steps)


@settings(max_examples=25)
@given(
    settings_of_runs(),
    st.sampled_from([PREDICTORS, CONTROLLERS]),
    st.sampled_from([SPANNING, [*SPANNING, "snapshots", "stream"]]),
    st.sampled_from([1, 7, 300]),
    st.sampled_from([(1, 1), (400, 13), (2**16, 2**16)]),
    st.booleans(),
)
def test_spans_change_no_bit(setting, learners, recorders, every, pieces, by_episode):
    source, keywords = setting
    if by_episode and source.time_limit:
        keywords["episodes"] = keywords.pop("steps") // 8 + 1
    with pytest.MonkeyPatch.context() as patch:
        in_small_pieces(patch, *pieces)
        same_apart(source, learners, recorders, every=every, runs=4, **keywords)


@pytest.mark.parametrize(
    ("source", "learners", "keywords"),
    [
        ("collision", rlsim.learner("tdc", alpha=[0.01, 0.02, 0.03], lam=[0.0, 0.5]), {}),
        ("collision", rlsim.learner("linear-td", alpha=np.arange(1, 71) / 1000), {}),
        ("baird", "tdrc", {}),
        ("gridworld", ["td0", "mc"], {"predict": "q"}),
        (rlsim.source("aliased", source="random-walk", width=3), ["td0", "mc"], {}),
        (Rebatched(inner=random_mdp(0), size=3), ["td0", "n-step"], {}),
        (rlsim.source("random-walk", start="each", time_limit=4), "mc", {"seed": 2**70}),
        (rlsim.source("gridworld", start="each"), "sarsa", {"gamma": 0.9}),
        ("random-walk", PREDICTORS[:6], {}),
        ("random-walk", PREDICTORS, {}),
        ("cliff", CONTROLLERS, {}),
    ],
)
def test_these_share_one_set_up(source, learners, keywords):
    assert set_ups(learners, source, **keywords) == 1
    same_apart(source, learners, steps=60, every=25, runs=5, **keywords)


@pytest.mark.parametrize(
    "learner", ["tdc", rlsim.learner("tdc", alpha=0.01, initial=1.0), rlsim.learner("n-step")]
)
def test_what_rests_on_a_runs_own_features_or_weights_is_set_up_for_each(learner):
    assert set_ups(learner, "collision", steps=200) == 4


class Drawn(type(rlsim.source("collision"))):
    """Each run's features are its number plus 1, which it notes. Run 3 has two of them."""

    def default_features(self, rng):
        EFFECTS.append(rng.bit_generator.seed_seq.spawn_key[0])
        TALLY[0] = EFFECTS[-1] + 1.0
        return np.full((8, 1 + (EFFECTS[-1] == 3)), TALLY[0])


def test_each_runs_features_are_asked_for_once():
    learner = rlsim.learner("linear-td", alpha=0.01)
    assert set_ups(learner, Drawn, runs=6) < 6
    assert EFFECTS[-6:] == list(range(6))


def test_a_recorder_sees_what_the_features_of_its_own_run_have_left():
    class Shown(rlsim.Recorder):
        @rlsim.hookimpl
        def on_run_end(self, run):
            return {"shown": {"feature": [run.bases[0].matrix[0, 0]], "noted": TALLY.copy()}}

    learner = rlsim.learner("linear-td", alpha=0.01)
    shown = rlsim.run(Drawn, learner, steps=9, runs=6, recorders=Shown, workers=1).tables["shown"]
    assert shown["feature"].tolist() == shown["noted"].tolist() == [1, 2, 3, 4, 5, 6]


def test_a_recorder_in_a_span_is_shown_each_runs_own_features():
    learner = rlsim.learner("linear-td", alpha=0.01)
    same_apart("collision", learner, ["rmspbe"], steps=50, every=10, runs=5)


@given(st.integers(0, 2**130), st.lists(st.integers(0, 2**128), max_size=3), st.booleans())
def test_generators_start_as_numpys_do(seed, purpose, has_sample):
    entropy, runs = [seed, 7] if has_sample else seed, [0, 1, 2**32 - 1]
    states = first_states(np.random.SeedSequence(entropy, spawn_key=(5, *purpose)), runs).tolist()
    for run, (high, low, *increment) in zip(runs, states, strict=True):
        own = np.random.PCG64(np.random.SeedSequence(entropy, spawn_key=(run, *purpose)))
        expected = {"state": high << 64 | low, "inc": increment[0] << 64 | increment[1]}
        assert own.state["state"] == expected


@attrs.define
class Adds(rlsim.Learner):
    """Each step adds `self.amount` to every value."""

    @rlsim.hookimpl
    def on_transition(self):
        self.values += self.amount


class ReadsIndex(Adds):
    @rlsim.hookimpl
    def on_run_start(self, run):
        self.amount = amount_for(run)


def amount_for(run):
    return 1.0 * run.index


class ReadsIndexLater(Adds):
    @rlsim.hookimpl
    def on_run_start(self, run):
        self.run = run

    @property
    def amount(self):
        return 1.0 * self.run.index


class Draws(Adds):
    @rlsim.hookimpl
    def on_run_start(self):
        self.amount = self.rng.random()


class DrawsByItsOwnSeeds(Adds):
    @rlsim.hookimpl
    def on_run_start(self, run):
        self.amount = np.random.default_rng(run.seed_sequence(9)).random()


class Appends(Adds):
    @rlsim.hookimpl
    def on_run_start(self):
        EFFECTS.append("start")
        self.amount = 1.0


class CountsInAGlobal(Adds):
    @rlsim.hookimpl
    def on_run_start(self):
        TALLY[0] += 1
        self.amount = 1.0


class CountsInItsClass(Adds):
    runs = TALLY

    @rlsim.hookimpl
    def on_run_start(self):
        self.runs[0] += 1
        self.amount = float(self.runs[0])


class CountsByAnotherName(Adds):
    @rlsim.hookimpl
    def on_run_start(self):
        self.runs = TALLY
        self.runs[0] += 1
        self.amount = 1.0


class KeepsAGlobal(Adds):
    @rlsim.hookimpl
    def on_run_start(self):
        self.total = SHARED

    @property
    def amount(self):
        self.total[0] += 1
        return self.total[0]


class ChangesTheProblem(Adds):
    @rlsim.hookimpl
    def on_run_start(self, run):
        run.problem.model.start[0] += 1
        self.amount = float(run.problem.model.start[0])


class KeepsAnArrayOfTheProblem(Adds):
    @rlsim.hookimpl
    def on_run_start(self, run):
        self.total = run.problem.model.start

    amount = KeepsAGlobal.amount


@attrs.define
class HasASharedDefault(Adds):
    total: np.ndarray = attrs.field(default=SHARED, init=False)

    @property
    def amount(self):
        self.total[0] += 1
        return self.total[0]


@attrs.define
class PostInit(Adds):
    def __attrs_post_init__(self):
        EFFECTS.append("made")
        self.amount = 1.0 * len(EFFECTS)


def counted(*_):
    EFFECTS.append("called")
    return 1.0 * len(EFFECTS)


@attrs.define
class HasAFactory(Adds):
    amount: float = attrs.field(factory=counted, init=False)


@attrs.define
class HasAConverter(Adds):
    amount: float = attrs.field(default=0.0, converter=counted)


@attrs.define
class HasAValidator(Adds):
    amount: float = attrs.field(default=1.0, validator=attrs.validators.optional(counted))


class Scores(Adds):
    amount = 1.0

    def scored_states(self, run):
        return np.arange(run.n_states) == 1 + run.index


class Ends(Adds):
    amount = 1.0

    @rlsim.hookimpl
    def on_run_end(self):
        EFFECTS.append(self.values[0])


IMPURE = [
    *(ReadsIndex, ReadsIndexLater, Draws, DrawsByItsOwnSeeds, Appends, CountsInAGlobal),
    *(CountsInItsClass, CountsByAnotherName, KeepsAGlobal, HasASharedDefault, PostInit),
    *(HasAFactory, HasAConverter, HasAValidator, Scores, Ends),
    *(ChangesTheProblem, KeepsAnArrayOfTheProblem),
]


@pytest.mark.parametrize("cls", [*map(rlsim.compiled, IMPURE)], ids=lambda cls: cls.__name__)
def test_a_set_up_that_differs_or_has_effects_gives_its_pythons_results_and_effects(cls):
    def outcome(compiled):
        EFFECTS.clear()
        TALLY[:] = SHARED[:] = 0
        result = rlsim.run("garnet", cls, steps=3, every=3, runs=4, workers=1, compiled=compiled)
        return result, [*EFFECTS, TALLY[0], SHARED[0]]

    (fast, effects), (plain, expected) = outcome(True), outcome(False)
    identical(fast, plain)
    assert effects == expected
    assert set_ups(cls) == 4


def test_a_rule_follows_a_global_that_a_recorder_changes_between_runs():
    @rlsim.compiled
    class Follows(Adds):
        @rlsim.hookimpl
        def on_run_start(self):
            self.amount = TALLY[0]

    class Raises(rlsim.Recorder):
        @rlsim.hookimpl
        def on_run_end(self):
            TALLY[0] += 1

    result = rlsim.run("garnet", Follows, steps=2, runs=3, recorders=Raises, workers=1)
    assert result.values.groupby("run")["value"].first().tolist() == [0, 2, 4]


def test_a_validator_judges_what_each_run_leaves_in_its_field():
    @rlsim.compiled
    @attrs.define
    class Remembers(rlsim.Learner):
        entered: int = attrs.field(default=0, validator=attrs.validators.lt(11))

        @rlsim.hookimpl
        def on_transition(self, transition):
            self.entered = transition.next_state

    steps = rlsim.run("random-walk", "td0", steps=1, runs=9, recorders="stream").tables["stream"]
    first = steps.query("next_state == 11")["run"].min()
    with pytest.raises(ValueError, match=f"(?s)must be < 11.* run {first},"):
        rlsim.run("random-walk", Remembers, steps=1, runs=9, workers=1)


@pytest.mark.parametrize(("source", "base"), [("cliff", QLearning), ("garnet", Averages)])
def test_an_error_within_a_span_names_its_run_and_step(source, base):
    @rlsim.compiled
    class Fails(base):
        @rlsim.hookimpl
        def on_transition(self, transition):
            assert self.rng.random() > 0.01

    notes = []
    for compiled in (True, False):
        with pytest.raises(AssertionError) as caught:
            rlsim.run(source, Fails, steps=7, every=3, runs=300, workers=1, compiled=compiled)
        notes.append(caught.value.__notes__)
    assert notes[0] == notes[1]
    assert "run 0," not in notes[0][0]


def test_a_users_recorder_is_new_in_each_run_of_a_span_and_sees_that_runs_tables():
    class Keeps(rlsim.Recorder):
        @rlsim.hookimpl
        def on_run_start(self, run):
            self.run, self.seen = run, [run.values.sum()]

        @rlsim.hookimpl
        def on_checkpoint(self):
            self.seen.append(self.run.values.sum())

        @rlsim.hookimpl
        def on_run_end(self, run):
            EFFECTS.append((run.index, [*self.seen, run.values.sum()]))

    @rlsim.compiled
    class Counts(rlsim.Learner):
        @rlsim.hookimpl
        def on_transition(self, transition):
            self.values[transition.state] += 1

    rlsim.run("garnet", Counts(initial=1.0), steps=5, every=2, runs=3, recorders=Keeps, workers=1)
    assert [(run, [50, 52, 54, 55, 55]) for run in range(3)] == EFFECTS


def test_a_users_recorder_meets_controllers_run_by_run():
    class Notes(rlsim.Recorder):
        @rlsim.hookimpl
        def on_run_start(self, run):
            EFFECTS.append((run.index, *run.learners))

    names = ["sarsa", "q-learning"]
    rlsim.run("cliff", names, steps=5, runs=3, recorders=Notes, workers=1)
    assert list(itertools.product(range(3), names)) == EFFECTS


def test_a_controller_that_is_stuck_in_one_run_starts_the_next_afresh(monkeypatch):
    monkeypatch.setattr("rlsim.streams.tally.LONGEST_EPISODE", 400)
    result = same_apart("cliff", "q-learning", episodes=5, runs=12)
    assert 0 < result.metrics.groupby("run")["stuck"].any().sum() < 12


@pytest.mark.parametrize("workers", [None, 2])
@pytest.mark.parametrize(("source", "learners"), [("gridworld", PREDICTORS), ("maze", CONTROLLERS)])
def test_spans_are_the_same_however_runs_are_shared_or_saved(source, learners, workers, tmp_path):
    keywords = {"steps": 30, "every": 10, "gamma": 0.9}
    alone = rlsim.run(source, learners, runs=40, workers=1, **keywords)
    rlsim.run(source, learners, runs=7, out=tmp_path, workers=workers, **keywords)
    identical(
        alone, rlsim.run(source, learners, runs=40, out=tmp_path, workers=workers, **keywords)
    )


def test_a_changed_copy_of_a_models_problem_is_checked():
    class Shrunk(type(rlsim.source("garnet"))):
        def problem(self, task):
            problem = super().problem(task)
            return attrs.evolve(problem, terminal=np.arange(self.states) > 0)

    with pytest.raises(rlsim.InputError, match="goes on at a terminal state"):
        rlsim.run(Shrunk, "td0", steps=9, runs=2)


def test_the_check_finds_a_recorder_that_does_not_start_afresh():
    class Counts(rlsim.Recorder):
        spans_runs = True
        steps = 0

        @rlsim.hookimpl
        def on_checkpoints(self, checkpoints):
            so_far = self.steps + checkpoints.stops
            self.steps += len(checkpoints.batch)
            return {"so_far": so_far}

    (case,) = [case for case in rlsim.testing.cases(Counts) if str(case).endswith(": blocks")]
    assert case.finding.status == "failed"
    result = rlsim.run("garnet", "td0", steps=4, runs=2, recorders=type("Heir", (Counts,), {}))
    close(result.metrics["so_far"], [1, 2, 3, 4] * 2)


@pytest.mark.parametrize("scaled", [False, True])
def test_a_rule_may_keep_a_view_of_features_that_differ_from_run_to_run(scaled):
    @rlsim.compiled
    @attrs.define
    class Keeps(rlsim.LinearLearner):
        alpha: float = 0.1
        uses_rho = True

        @rlsim.hookimpl
        def on_transition(self, transition):
            self.x = self.features[transition.state]
            if scaled and transition.terminated:
                self.x = self.alpha * self.x
            self.weights += self.alpha * self.x

    sweep = rlsim.learner(Keeps, alpha=[0.1, 0.2, 0.3])
    fast, plain = (
        rlsim.run("collision", sweep, steps=30, runs=3, compiled=each) for each in (True, False)
    )
    close(fast.tables["weights"]["weight"], plain.tables["weights"]["weight"])


def test_a_stream_is_closed_before_the_next_is_opened():
    class Holds(rlsim.Source):
        def problem(self, task):
            def stream(rng):
                EFFECTS.append("open")
                try:
                    yield from itertools.repeat(
                        rlsim.Transitions.of(state=0, reward=1, next_state=0)
                    )
                finally:
                    EFFECTS.append("close")

            return rlsim.Problem(stream=stream, gamma=0.5, states=["a"])

    assert set_ups("td0", Holds) == 1
    assert EFFECTS == ["open", "close"] * 4


def test_a_run_that_a_recorder_keeps_goes_on_showing_its_own_tables():
    class Keeps(rlsim.Recorder):
        @rlsim.hookimpl
        def on_run_end(self, run):
            EFFECTS.append(run)

    result = rlsim.run("garnet", "mc", steps=90, runs=4, recorders=Keeps, workers=1)
    close(np.ravel([run.values for run in EFFECTS]), result.values["value"])


@pytest.mark.parametrize("base", [rlsim.Learner, rlsim.Controller])
def test_recorders_hear_of_every_checkpoint_before_a_learners_failure(base):
    @rlsim.compiled
    @attrs.define
    class Fails(base):
        limit: float = 0.0

        @rlsim.hookimpl
        def on_run_start(self):
            self.steps = 0

        @rlsim.hookimpl
        def on_transition(self):
            self.steps += 1
            if self.steps == self.limit:
                raise KeyError("mine")

    class Notes(rlsim.Recorder):
        @rlsim.hookimpl
        def on_checkpoint(self, checkpoint):
            EFFECTS.append(checkpoint.step)

    learners = rlsim.learner(Fails, limit=[45.0] if base is rlsim.Controller else [70.0, 45.0])
    with pytest.raises(KeyError, match=r"limit=45\), run 0, step 45"):
        rlsim.run("garnet", learners, steps=99, every=10, runs=2, recorders=Notes, workers=1)
    assert EFFECTS == [10, 20, 30, 40]


def test_an_error_in_a_recorder_that_spans_runs_names_the_runs_of_its_block():
    class Fails(rlsim.Recorder):
        spans_runs = True

        @rlsim.hookimpl
        def on_checkpoints(self):
            raise KeyError("mine")

    with pytest.raises(KeyError, match="Fails, runs 0 to 5"):
        rlsim.run("garnet", "td0", steps=9, runs=6, recorders=Fails, workers=1)


def test_a_large_buffer_is_made_anew_and_not_copied():
    @rlsim.compiled
    class Buffers(rlsim.Learner):
        @rlsim.hookimpl
        def on_run_start(self):
            self.buffer = np.zeros(10**6)

        @rlsim.hookimpl
        def on_transition(self, transition):
            self.buffer[transition.state] += 1

    assert set_ups(Buffers) == 4


def test_a_twin_that_spans_runs_must_take_restarts():
    class Idle(rlsim.Learner):
        pass

    class IdleTwin(rlsim.Twin):
        twin_of, spans_runs = Idle, True
        on_transitions = rlsim.hookimpl(lambda self: None)

        def learn_block(self, batch, stops, out):
            out[:] = self.values

    with pytest.raises(rlsim.InputError, match="restarts=None"):
        rlsim.run("garnet", Idle, steps=9)


def test_a_table_that_cannot_be_written_at_the_last_checkpoint_is_an_error():
    @rlsim.compiled
    class Shrinks(rlsim.Controller):
        @rlsim.hookimpl
        def on_episode_end(self):
            self.q = self.q[:2]

    with pytest.raises(ValueError, match=r"(?s)broadcast.*step 5"):
        rlsim.run("cliff", Shrinks, steps=5, every=5)


@pytest.mark.parametrize("recorders", [[], PACES[2]])
def test_the_runs_before_a_failure_are_saved(recorders, tmp_path):
    @rlsim.compiled
    class Fails(rlsim.Learner):
        @rlsim.hookimpl
        def on_transition(self, transition):
            assert transition.next_state < 14

    steps = rlsim.run("random-walk", "td0", steps=4, runs=99, recorders="stream").tables["stream"]
    first = steps.query("next_state == 14")["run"].min()
    keywords = {"steps": 4, "runs": 99, "recorders": recorders, "workers": 1}
    with pytest.raises(AssertionError, match=f"run {first}, step 4"):
        rlsim.run("random-walk", Fails, out=tmp_path, **keywords)
    assert rlsim.load(tmp_path).values["run"].nunique() == first > 2


@pytest.mark.parametrize("compiled", [True, False])
def test_a_learner_cannot_write_to_the_truth(compiled):
    @rlsim.compiled
    class Overwrites(rlsim.Learner):
        @rlsim.hookimpl
        def on_run_start(self, run):
            self.kept = run.problem.true_values

        @rlsim.hookimpl
        def on_transition(self, transition):
            self.kept[transition.state] += 1

    with pytest.raises(ValueError, match="read-only"):
        rlsim.run("random-walk", ["td0", Overwrites], steps=5, runs=2, compiled=compiled)


def test_a_recorder_may_read_the_tables_before_the_template_is_made():
    class Early(rlsim.Recorder):
        @rlsim.hookimpl
        def on_run_start(self, run):
            assert not run.values.any()

    keywords = {"episodes": 3, "runs": 50, "recorders": Early}
    close(*(table("random-walk", "linear-td", compiled=x, **keywords) for x in (True, False)))
