"""A saved study grows by questions, and plays only those that it lacks."""

import attrs
import pandas as pd
import pytest

import rlsim
from rlsim import InputError, question
from tests.helpers import MyTD

BUDGET = {"steps": 60, "every": 20, "runs": 3, "workers": 1}


def same(one, other):
    for name in ("metrics", "values"):
        pd.testing.assert_frame_equal(getattr(one, name), getattr(other, name))


@pytest.fixture
def played(monkeypatch):
    """The question, learners and runs of each part that is saved."""
    lessons, add = [], rlsim.study.opening.Study.add

    def note(study, positions, part):
        lessons.extend(
            (source, position, run) for source, run in part.jobs for position in positions
        )
        add(study, positions, part)

    monkeypatch.setattr(rlsim.study.opening.Study, "add", note)
    return lessons


@pytest.mark.parametrize(
    "source",
    ["random-walk", rlsim.source("garnet", seed=[0, 1]), rlsim.source("gym", id="Blackjack-v1")],
)
def test_new_questions_learners_and_runs_are_all_that_is_played(source, tmp_path, played):
    rlsim.run(source, "td0", gamma=[0.5, 0.9], out=tmp_path, **BUDGET)
    n_sources = len(played) // 6
    played.clear()
    whole = BUDGET | {"gamma": [0.5, 0.7, 0.9], "runs": 4, "recorders": "episodes"}
    rlsim.run(source, "td0", out=tmp_path, **BUDGET | {"gamma": [0.5, 0.7, 0.9]})
    assert sorted(played) == [(3 * s + 1, 0, run) for s in range(n_sources) for run in range(3)]
    grown = rlsim.run(source, ["td0", MyTD], out=tmp_path, **whole)
    fresh = rlsim.run(source, ["td0", MyTD], **whole)
    same(grown, fresh)
    same(rlsim.load(tmp_path), fresh)
    played.clear()
    same(rlsim.run(source, ["td0", MyTD], out=tmp_path, **whole), fresh)
    assert not played


def test_questions_that_never_ran_together_load_as_if_they_had(tmp_path):
    asked = [
        question(gamma=0.5),
        question(visits=3),
        question(reward=lambda t: t.state, label="own"),
    ]
    sources = rlsim.source("garnet", seed=[0, 1])
    for each in asked:
        rlsim.run(sources, MyTD, questions=each, out=tmp_path, **BUDGET)
    loaded, fresh = rlsim.load(tmp_path), rlsim.run(sources, MyTD, questions=asked, **BUDGET)
    pd.testing.assert_frame_equal(loaded.summary(), fresh.summary())
    assert loaded.values["source"].nunique() == 2


def test_a_study_with_no_questions_gains_some(tmp_path):
    plain = rlsim.run("two-loops", "td0", out=tmp_path, **BUDGET)
    asked = rlsim.run("two-loops", "td0", questions=question(reward=1), out=tmp_path, **BUDGET)
    values = rlsim.load(tmp_path).values
    assert values["value"].tolist() == [*plain.values["value"], *asked.values["value"]]
    assert values["question"].isna().tolist() == [True] * 27 + [False] * 27
    same(rlsim.run("two-loops", "td0", out=tmp_path, **BUDGET), plain)


@pytest.mark.parametrize("source", ["two-loops", rlsim.source("gym", id="Blackjack-v1")])
@pytest.mark.parametrize(
    ("before", "now"),
    [
        ({"reward": 1}, {"reward": 2}),
        ({"reward": lambda t: t.reward + 1}, {"reward": lambda t: t.reward + 2}),
        ({"gamma": 0.5}, {"gamma": lambda _: 0.25}),
        ({}, {"policy": lambda _: [0.2, 0.8]}),
    ],
)
def test_a_label_keeps_its_meaning(source, before, now, tmp_path):
    others = question(gamma=[0.1, 0.2, 0.3])
    rlsim.run(
        source, "td0", questions=[others, question(label="x", **before)], out=tmp_path, **BUDGET
    )
    with pytest.raises(InputError, match=r"the question x changed.*new label"):
        rlsim.run(source, "td0", questions=question(label="x", **now), out=tmp_path, **BUDGET)
    rlsim.run(source, "td0", questions=question(label="y", **now), out=tmp_path, **BUDGET)
    assert rlsim.load(tmp_path).values["question"].nunique() == 5


def test_the_runs_discount_is_part_of_a_question_that_has_none(tmp_path):
    rlsim.run("two-loops", "td0", questions=question(reward=1), out=tmp_path, **BUDGET)
    with pytest.raises(InputError, match=r"gamma was 0\.9, now 0\.5"):
        rlsim.run(
            "two-loops", "td0", questions=question(reward=1), gamma=0.5, out=tmp_path, **BUDGET
        )


@pytest.mark.parametrize("saved", [question(visits=2, gamma={0: 0}), question(reward=lambda t: 1)])
def test_an_edited_learner_is_noticed_though_only_new_questions_are_asked(saved, tmp_path):
    def version(scale):
        @attrs.define
        class Mine(rlsim.Learner):
            @rlsim.hookimpl
            def on_transition(self, transition):
                self.values[transition.state] += scale * transition.reward

        return Mine

    rlsim.run("two-loops", version(1), questions=saved, out=tmp_path, **BUDGET)
    with pytest.raises(InputError, match="the learner Mine"):
        rlsim.run("two-loops", version(2), questions=question(reward=3), out=tmp_path, **BUDGET)
    rlsim.run("two-loops", version(1), questions=question(reward=3), out=tmp_path, **BUDGET)


def test_a_label_has_one_meaning_on_all_the_sources_of_a_folder(tmp_path):
    def ask(seed, gamma):
        source, asked = rlsim.source("garnet", seed=seed), question(gamma=gamma, label="a")
        return rlsim.run(source, "td0", questions=asked, steps=50, out=tmp_path)

    ask(0, 0.5)
    with pytest.raises(InputError, match="the question a changed"):
        ask(1, 0.9)
    ask(1, 0.5)
    assert rlsim.load(tmp_path).summary()["runs"].tolist() == [2]
