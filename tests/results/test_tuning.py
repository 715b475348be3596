import attrs
import numpy as np
import openpyxl
import pandas as pd
import pytest

import rlsim
from tests.helpers import close, identical, refused
from tests.results.labels import LABELS
from tests.results.test_statistics import TICK, Guess, expected_interval

WALK = rlsim.source("random-walk", states=5)
GARNETS = rlsim.source("garnet", states=6, seed=range(6))
METHODS = [
    "mc",
    rlsim.learner("td0", alpha=[0.02, 0.2, 0.9]),
    rlsim.learner("n-step", n=[2, 8], alpha=[0.02, 0.2, 0.9], label="Steps"),
]
BUDGET = {"steps": 200, "every": 50, "recorders": ["snapshots", "stream"]}


class Merit(rlsim.Recorder):
    @rlsim.hookimpl
    def on_checkpoint(self, checkpoint):
        return {"merit": 100 - np.abs(checkpoint.values[:, 0] - 1)}


class DeclaredMerit(Merit):
    higher_is_better = ("merit",)


@attrs.define
class Exact(rlsim.Learner):
    """Its error is `error`, and a part that all learners share on a run."""

    error: float = 10.0

    @rlsim.hookimpl
    def on_run_start(self, run):
        self.values[0] = 1 + self.error + 7 * run.index


@pytest.fixture(scope="module")
def study():
    return rlsim.run([WALK, GARNETS], METHODS, runs=6, **BUDGET)


def marks(table):
    return [cell.mark for cell in table.iloc[:, 0]]


@pytest.mark.parametrize(("over", "reduce"), [("mean", "mean"), ("final", "last")])
def test_winners_are_picked_on_even_units_and_shown_on_odd_ones(study, over, reduce):
    tuned, metrics = study.tuned(over=over), study.metrics.astype({"learner": str})
    for problem, rows, unit in (
        ("random-walk", metrics[metrics["source_seed"].isna()], "run"),
        ("garnet", metrics[metrics["source_seed"].notna()], "source_seed"),
    ):
        runs = rows.groupby(list({"learner", "run", unit}))["rmse"].agg(reduce)
        units = runs.groupby(["learner", unit]).mean().unstack()
        for method in ("mc", "td0", "Steps"):
            own = units[units.index.str.startswith(method)]
            winner = own[[0, 2, 4]].mean(axis=1).idxmin()
            score, held_out = tuned.table().loc[method, problem], own.loc[winner, [1, 3, 5]]
            close(score.mean, held_out.mean())
            close([score.low, score.high], np.maximum(expected_interval(held_out), 0))
            shown = tuned.select(method, problem).metrics
            assert set(shown["learner"]) == {winner}
            assert set(shown[unit]) == {1, 3, 5}
    columns = ["rmse", "rmse_low", "rmse_high"]
    close(tuned.summary()[columns], study.best(over=over)[columns])


@pytest.mark.slow
def test_sixty_copies_tuned_do_no_better_than_one():
    learners = [rlsim.learner(Guess, tag=range(60), label="sixty"), Guess(tag=60)]
    results = [rlsim.run(TICK, learners, episodes=1, runs=4, seed=seed) for seed in range(50)]
    sixty, one = np.mean([each.tuned().table().astype(float)["chain"] for each in results], axis=0)
    error = 1 / np.sqrt(2 * 50)
    assert sixty == pytest.approx(10, abs=3 * error)
    assert sixty == pytest.approx(one, abs=3 * np.sqrt(2) * error)
    assert np.mean([each.summary()["rmse"].min() for each in results]) < 10 - 10 * error


def test_tuned_is_compared_with_tuned_and_exports(study):
    tuned = study.tuned()
    means, table = tuned.table().astype(float), tuned.compare("td0")
    assert table["group"].tolist() == ["mc", "Steps"] * 2
    close(table["difference"], (means - means.loc["td0"]).drop("td0").T.to_numpy().ravel())
    assert table["baseline"].tolist()[::2] == tuned.select("td0").summary()["learner"].tolist()
    assert len(tuned.export("out", baseline="td0")) == 6
    for name in ("snapshots", "stream"):
        walk = tuned.tables[name][tuned.tables[name]["source_seed"].isna()]
        assert set(walk["run"]) == {1, 3, 5}
    assert tuned.tables["snapshots"].groupby("source")["learner"].nunique().tolist() == [3] * 4


@pytest.mark.parametrize(
    ("by", "names"),
    [
        ("algorithm", ["mc", "td0", "n-step"]),
        (["group", "n"], ["mc", "td0", "Steps(n=2)", "Steps(n=8)"]),
        ("n", ["no n", "n=2", "n=8"]),
        ([], ["best"]),
    ],
)
def test_methods_are_named_after_by(study, by, names):
    assert study.tuned(by).table().index.tolist() == names


@pytest.mark.parametrize(("recorder", "highest"), [(DeclaredMerit, None), (Merit, True)])
def test_more_is_better_and_divergence_is_still_worst(recorder, highest):
    learners = [
        rlsim.learner(Guess, error=[1e9, 30, 10, 50], label="a"),
        rlsim.learner(Guess, error=[70, 40], label="b"),
        rlsim.learner(Guess, error=1e9, label="c"),
    ]
    result = rlsim.run(TICK, learners, episodes=1, runs=12, recorders=recorder, out="out")
    for each in result, rlsim.load("out"):
        best = each.best(metric="merit", highest=highest)
        assert best["error"].tolist() == [10, 40, 1e9]
        assert best["merit"].iloc[-1] == -np.inf
        assert marks(each.tuned(metric="merit", highest=highest).table()) == ["best", "", ""]
    assert result.best(metric="merit", highest=False)["error"].tolist() == [50, 70, 1e9]
    tuned = result.tuned(metric="merit", highest=highest)
    for frame, bold in (best, [1, 0, 0]), (tuned.compare("b"), [1, 0]):
        lines = rlsim.write_table(frame, "t.md", overwrite=True).read_text().splitlines()[2:]
        assert [line.count("**") // 2 for line in lines] == bold


def test_a_declaration_must_name_metrics():
    with refused("higher_is_better must name its metrics"):
        vague = type("Vague", (Merit,), {"higher_is_better": True})
        rlsim.run(TICK, "td0", episodes=1, recorders=vague)


def test_a_method_that_lacks_the_metric_is_not_tuned_blindly():
    class Reports(Guess):
        @rlsim.hookimpl
        def on_checkpoint(self):
            return {"size": self.error}

    result = rlsim.run(TICK, [Reports, rlsim.learner(Guess, tag=[1, 2])], episodes=1, runs=2)
    with refused("Guess gives no value of size; choose another metric"):
        result.tuned(metric="size")


def test_the_order_of_seeds_does_not_move_the_split(study):
    shuffled = study.select(sources=[{"seed": seed} for seed in (3, 0, 5, 4, 1, 2)])
    assert set(shuffled.tuned().metrics["source_seed"]) == {1, 3, 5}


def test_a_tuned_result_is_not_split_again(study):
    for again in study.tuned().best, study.tuned().tuned:
        with refused("tuned already"):
            again()


def test_scores_on_other_runs_are_not_ranked():
    keywords = {"source": TICK, "episodes": 1, "out": "out"}
    rlsim.run(learners=[Exact(error=1.0), Guess], runs=6, **keywords)
    rlsim.run(learners=Exact(error=2.0), runs=2, **keywords)
    gappy = rlsim.load("out")
    for rank in gappy.table, gappy.tuned, gappy.best:
        with refused(r"Exact\(error=2\) has rmse on 2 of the 6 runs of chain"):
            rank()
    assert "**" not in rlsim.write_table(gappy.summary(), "t.md").read_text()
    assert gappy.select(runs=2).tuned().summary()["error"].tolist() == [1, 10]
    rlsim.run(learners=rlsim.learner(Guess, tag=1, label="brief"), runs=1, **keywords)
    with refused("brief has rmse on too few runs"):
        rlsim.load("out").select(["Guess", "brief"]).tuned()


def test_errors_over_other_states_are_not_ranked():
    learners = rlsim.learner("mc", visit=["start", "every"], alpha=[0.1, 0.2])
    result = rlsim.run(WALK, learners, episodes=5, runs=2)
    for rank in result.table, result.tuned, result.best:
        with refused("scored on different states"):
            rank()
    assert len(result.plot(x="alpha").axes[0].lines) == 2


def test_labels_name_problems_and_stand_for_their_settings():
    walks = rlsim.source("random-walk", states=[3, 5], label="Walk")
    result = rlsim.run([walks, rlsim.source("gridworld", label="Grid")], METHODS, steps=9, runs=2)
    table = result.tuned(["group", "n"]).select("Steps", ["Grid", "Walk"]).table()
    assert table.columns.tolist() == ["Grid", "Walk(states=3)", "Walk(states=5)"]
    assert table.index.tolist() == ["Steps(n=2)", "Steps(n=8)"]


def test_marks_follow_paired_differences_and_not_overlapping_intervals():
    learners = [Exact(error=10.5), Exact(error=10.0), Guess(error=1e12)]
    table = rlsim.run(TICK, learners, episodes=1, runs=6).table()
    assert table.iloc[0, 0].low < table.iloc[1, 0].high
    assert marks(table) == ["", "best", ""]
    assert "diverged" in repr(table)
    assert marks(rlsim.run(TICK, learners, episodes=1).table()) == ["tied", "best", ""]


@pytest.mark.slow
def test_the_truly_best_is_marked_with_the_stated_confidence():
    learners = [Guess(error=10.0), *rlsim.learner(Guess, error=10.01, tag=range(5))]
    learners.append(Guess(error=20.0))
    tables = [
        marks(rlsim.run(TICK, learners, episodes=1, runs=8, seed=seed).table(confidence=0.8))
        for seed in range(60)
    ]
    assert np.mean([each[0] != "" for each in tables]) >= 0.8
    assert not any(each[-1] for each in tables)


def test_every_format_keeps_the_intervals_and_the_marks():
    errors = [10.0, 10.01, *range(20, 27)]
    learners = [
        rlsim.learner(Guess, error=[error], label=label)
        for error, label in zip(errors, LABELS, strict=True)
    ]
    table = rlsim.run(TICK, learners, episodes=1, runs=20).tuned().table()
    expected, scores = marks(table), table["chain"]
    assert sorted(expected[:2]) == ["best", "tied"]

    def marked(rows, bold, dagger):
        return ["best" if bold in row else "tied" if dagger in row else "" for row in rows]

    def lines(name):
        return rlsim.write_table(table, name).read_text(encoding="utf-8").splitlines()

    tex, markdown, html = lines("t.tex")[5:-2], lines("t.md")[2:-2], table._repr_html_()
    assert marked(tex, r"\boldmath", r"\dag") == marked(markdown, "**", "†") == expected
    assert marked(html.partition("</table>")[0].split("<tr>")[1:], "<b>", "†") == expected
    assert "<i>" not in html
    assert lines("u.tex")[0].startswith("% rmse averaged over checkpoints, on held-out runs")
    assert f"{scores.iloc[-1].mean:.4f} [" in repr(table.round(4))
    for score, row in zip(scores, markdown, strict=True):
        shown = row.rpartition("[")[2].rstrip("] |").split(", ")
        np.testing.assert_allclose(np.array(shown, float), [score.low, score.high], atol=0.051)

    sheet = openpyxl.load_workbook(rlsim.write_table(table, "t.xlsx")).active
    names, means, lows, *_ = sheet.iter_cols(min_row=2)
    assert [cell.value for cell in names] == LABELS
    close([cell.value for cell in (*means, *lows)], [*map(float, scores), *(s.low for s in scores)])
    assert marked([f"{c.font.b}{c.number_format}" for c in means], "True", "†") == expected
    flat = pd.read_parquet(rlsim.write_table(table.T, "t.parquet"))
    assert flat.filter(like="_mark").iloc[0].tolist() == expected


@pytest.mark.parametrize(
    ("selection", "learners", "source"),
    [
        ({"learners": ["td0", "mc"], "sources": "random-walk"}, METHODS[1::-1], WALK),
        ({"learners": "n-step", "sources": WALK}, METHODS[2], WALK),
        ({"n": 8, "alpha": 0.1 + 0.1 + 1e-17, "sources": WALK}, METHODS[2][4], WALK),
        ({"learners": METHODS[1][1:], "sources": {"seed": 4}}, METHODS[1][1:], GARNETS[4]),
        (
            {"learners": [{"name": "td0", "alpha": [0.9]}, "Steps(n=2, alpha=0.2)"]},
            [METHODS[1][2], METHODS[2][1]],
            [WALK, GARNETS],
        ),
    ],
)
def test_a_selection_is_the_run_of_those_alone(study, selection, learners, source):
    identical(study.select(**selection, runs=4), rlsim.run(source, learners, runs=4, **BUDGET))


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        ({"learners": "steps"}, "did you mean 'Steps'"),
        ({"alpha": [0.2, 0.3]}, "has alpha=0.3; there is None, 0.02, 0.2, 0.9"),
        ({"alpah": 0.2}, "did you mean 'alpha'"),
        ({"sources": "gridworld"}, "unknown source 'gridworld'"),
        ({"runs": 7}, "runs is 7, and the result has 6"),
        ({"learners": []}, "by its name or parameters"),
    ],
)
def test_a_selection_of_what_is_not_there_is_refused(study, selection, message):
    with refused(message):
        study.select(**selection)
