"""The frames of an experiment, and the tables computed from them."""

import copy
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import attrs
import numpy as np
import pandas as pd

from rlsim.core import memory
from rlsim.core.arrays import Columns, Ints, Mask, first_rows
from rlsim.core.columns import OF_LESSON, OF_PROBE, PARTIAL, STUCK
from rlsim.core.errors import InputError, say_once, unknown
from rlsim.core.metrics import Metric
from rlsim.results import averages, fairness, probes, selecting, statistics, tuning, typeset
from rlsim.results.frames import Frames, Tables, numbered
from rlsim.results.scoring import Over, Scorer
from rlsim.specs import problems
from rlsim.storage.layout import Layout
from rlsim.storage.pieces import Pieces

_A_RESAMPLED_SCORE = 40
"""In bytes, with the copies that a curve makes of it."""


class Criterion(NamedTuple):
    """What a result's tables and plots are of, unless they are told otherwise."""

    metric: str = "rmse"
    over: Over = "mean"


@attrs.frozen(slots=False, eq=False)
class _Readings:
    """What takes a pass over the tables to work out, and is the same under every criterion."""

    pieces: Pieces
    layout: Layout

    @functools.cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.pieces, self.layout)

    @functools.cached_property
    def scored_states(self) -> fairness.ScoredStates:
        return fairness.ScoredStates(self.layout, self.pieces)

    @functools.cached_property
    def probes(self) -> dict[int, probes.Probes]:
        return probes.by_source(self.pieces)


class Analysis:
    """What `Result` can compute. `Result` adds what it can write and draw."""

    def __init__(
        self,
        layout: Layout,
        pieces: Pieces,
        experiment: Callable[[], dict[str, Any]],
        criterion: Criterion | None = None,
        unselected: Layout | None = None,
    ) -> None:
        self.unselected = unselected or layout
        """The layout before any `select` or `tuned`, by which a method keeps its colour."""
        self._chosen = criterion
        """None leaves it to each selection, whose sources may have another metric."""
        self.layout, self.pieces, self._experiment = layout, pieces, experiment
        self.frames, self._readings = Frames(pieces, layout), _Readings(pieces, layout)
        self._run_scores: dict[Over, pd.DataFrame] = {}

    @functools.cached_property
    def experiment(self) -> dict[str, Any]:
        """The experiment's settings as a dict, with every default filled in."""
        return self._experiment()

    @functools.cached_property
    def metrics(self) -> pd.DataFrame:
        """A frame with a row for each learner, run and checkpoint.

        It has `episode`, `step`, `diverged`, and the recorders' columns, such as `rmse`.
        """
        return self.frames.whole("metrics")

    @functools.cached_property
    def values(self) -> pd.DataFrame:
        """A frame of the final values, with a row for each learner, run and non-terminal state.

        It has `state`, `value`, `visits`, and a column for each part of a state, such as a grid's
        `row`. It also has `true_value` if that is known, `action` for action values, and `seen_as`
        if states look alike.

        Where the truth is unknown, `value` is blank for a state that was never visited, so that an
        initial value cannot pass for a result. Off-policy, it is also blank if none of the state's
        steps had any weight, or if the value depends on actions that a log lacks.

        Among continuous states the rows are of the probes, which `rlsim.run` describes. They have
        no `visits` and are never blanked, so a probe far from every step may show an initial value.
        """
        return self.frames.whole("values")

    @property
    def tables(self) -> Mapping[str, pd.DataFrame]:
        """The recorders' own tables, as frames by name."""
        return Tables(self.frames)

    @property
    def metric_names(self) -> list[str]:
        return self.scorer.names

    @property
    def scorer(self) -> Scorer:
        return self._readings.scorer

    @property
    def criterion(self) -> Criterion:
        return self._chosen or Criterion(self._usual_metric())

    @property
    def probes(self) -> dict[int, probes.Probes]:
        """By the row of each source whose states are continuous."""
        return self._readings.probes

    @property
    def noises(self) -> dict[int, float]:
        """The RMS standard error of the true values, by the row of each source that has one."""
        if "true_value_se" not in self.pieces.outline.tables["values"]:
            return {}
        return {row: each.noise for row, each in self.probes.items() if each.noise}

    @property
    def caveat(self) -> str:
        """A sentence on any noise in what the criterion's metric is measured against."""
        return probes.caveat(self.criterion.metric, self.layout, self.noises)

    @property
    def described(self) -> Metric:
        """The criterion's metric."""
        return self.layout.metric(self.criterion.metric)

    @property
    def caption(self) -> str:
        """The criterion in words."""
        name, over = self.criterion
        if self.described.summarises:
            return f"{name} of the whole run"
        span = "the run" if self.described.per else "checkpoints"
        return f"{name} averaged over {span}" if over == "mean" else f"{name} at the end"

    def summary(
        self, over: Over | None = None, *, by_source: bool = False, confidence: float = 0.95
    ) -> pd.DataFrame:
        """Each metric's mean and interval, with a row for each problem, question and learner.

        A metric `m` has the columns `m`, `m_low` and `m_high`. A checkpoint at which the learner
        had diverged counts as infinitely bad, except in metrics of the stream itself, such as
        `episode_return`. The column `diverged` counts the runs that had such a checkpoint, or with
        `over="final"` that ended at one.

        Args:
            over: How a run becomes one number: "mean" averages its checkpoints, and "final" takes
                the last. The default is "mean", unless the result was tuned otherwise.
            by_source: Give each source its own rows. Otherwise, sources that differ only in their
                `seed` are averaged as one problem. Questions are never averaged.
            confidence: The level of the intervals.
        """
        scores = self.run_scores(over or self.criterion.over)
        keys = row_keys(by_source)
        grouped = self.layout.with_problems(scores).groupby(keys)
        counts = grouped[[name for name in ("diverged", STUCK) if name in scores]].sum()
        counts.insert(0, "runs", grouped.size())
        columns = [self.means(scores, keys, name, confidence) for name in self.metric_names]
        table = self.layout.widen(pd.concat([counts, *columns], axis=1).reset_index())
        return typeset.with_directions(table, self.layout.metrics)

    def curves(
        self, metric: str | None = None, *, by_source: bool = False, confidence: float = 0.95
    ) -> pd.DataFrame:
        """The numbers behind `plot`: each learner's mean and interval at each checkpoint.

        Each interval holds for its own checkpoint, and not for the whole curve at once. A mean is
        infinite where any run had diverged, or has a blank that counts as a failure. Other blanks
        are skipped.

        Args:
            metric: By default, the one that `plot` draws.
            by_source, confidence: As in `rlsim.Result.summary`.
        """
        ranked = self.ranked_by(metric, "final", None)
        table = self.layout.widen(ranked.numbered_curves(by_source, confidence))
        table.attrs["better"] = {ranked.criterion.metric: None}  # its rows are no rivals
        return table

    def compare(
        self,
        baseline: str,
        metric: str | None = None,
        over: Over | None = None,
        *,
        highest: bool | None = None,
        confidence: float = 0.95,
    ) -> pd.DataFrame:
        """Each learner's paired `difference` from a baseline: negative where it scores lower.

        The intervals have Bonferroni's correction, so all those of one problem and question hold
        together. The column `significant` says whether an interval excludes 0. Learners that are
        scored on different states are refused.

        Args:
            baseline: A learner's label, or a group that has one setting on each problem, as in a
                tuned result.
            metric, over, highest, confidence: As in `rlsim.Result.best`.
        """
        ranked, named = self.ranked_by(metric, over, highest), self._rows_named(baseline)
        tables, baselines = {}, []
        for problem, units in ranked.units():
            rows = [row for row in named if row in units.index]
            if len(rows) > 1:
                example = self.layout.learners[rows[0]]["learner"]
                raise InputError(
                    f"{baseline} has {len(rows)} settings; name one, such as {example!r}, "
                    "or compare the tuned result"
                )
            if rows and len(units) > 1:
                tables[problem] = ranked.differences(problem, units, rows[0], confidence)
                baselines += [self.layout.learners[rows[0]]["learner"]] * (len(units) - 1)
        if not tables:
            raise InputError("there is no other learner to compare with the baseline")
        table = pd.concat(tables, names=["_problem"])
        table.insert(0, "baseline", baselines)
        table = self.layout.widen(table.reset_index())
        return typeset.with_directions(table, {"difference": ranked.described})

    def best(
        self,
        by: str | Sequence[str] = "group",
        metric: str | None = None,
        over: Over | None = None,
        *,
        highest: bool | None = None,
        confidence: float = 0.95,
    ) -> pd.DataFrame:
        """Each method's best setting on each problem and question, with its held-out score.

        A winner is picked on half of the runs (or seeds), and scored on the other half. Its row
        has the parameters that were searched or are in `by`. The column `settings` counts those
        tried. `at_edge` names each parameter, of three values or more, whose least or greatest
        value won, so its range may be too narrow.

        A setting that diverged while being picked loses to any that did not, whatever its steps
        earned. If all diverged, the one that did so least often wins. Where a winning controller
        diverged in any run, held out or not, the column `diverged` is that of `summary`. A problem
        that lacks the metric is left out. A method may have a different grid on each problem, or be
        absent from one. Ranking is refused if some learners lack runs that their rivals have, or
        are scored on different states.

        Args:
            by: The column or columns that define a method, such as `["group", "lam"]`.
            metric: The score. By default it is "rmse", or "return_rmse" if there is only that, or
                for controllers a return.
            over, confidence: As in `rlsim.Result.summary`.
            highest: Whether the highest score wins. By default the lowest does, unless the metric's
                plugin lists it in `higher_is_better` or describes it so with `rlsim.Metric`.
        """
        ranked, layout = self.ranked_by(metric, over, highest), self.layout
        methods = list(tuning.methods(layout, by).values())
        choices = ranked.choices(methods)
        table = ranked.held_out_means(choices, "_problem", confidence)
        table = table.assign(**tuning.searches(choices.values(), layout))
        if layout.is_control:  # a score for the steps does not show it
            runs = ranked.with_units(ranked.run_scores(ranked.criterion.over))
            diverged = runs.groupby(["_problem", "learner"])["diverged"].sum().loc[table.index]
            table = table.assign(diverged=diverged) if diverged.any() else table
        table, keys = table.reset_index(), layout.split(by)[0]
        table = layout.widen(table, groups="group" in keys)
        shown = {*keys, *tuning.searched(layout, methods)}
        table = table.drop(columns=[name for name in layout.parameters if name not in shown])
        return typeset.with_directions(table, ranked.layout.metrics)

    def bias_variance(self, *, by_source: bool = False) -> pd.DataFrame:
        """The `bias2`, `variance` and `mse` of each learner's final values across runs.

        Each is averaged over the scored states. The first two are unbiased and sum to the third,
        so `bias2` can dip below 0. All are infinite for a learner that ended any run diverged.

        Where true values are the means of rollouts, the square of `true_value_se` is taken off
        `bias2`. So `bias2` and `mse` estimate the errors against the exact values.

        Args:
            by_source: As in `rlsim.Result.summary`.
        """
        table = self.numbered_bias_variance(by_source)
        return self.layout.widen(table.reset_index())

    def numbered_curves(self, by_source: bool, confidence: float = 0.95) -> pd.DataFrame:
        """Of the criterion's metric."""
        metric = self.scorer.checked(self.criterion.metric)
        statistics.risk(confidence)
        if self.layout.resampled:
            size = _A_RESAMPLED_SCORE * self.pieces.n_rows("metrics")
            memory.refuse_oversize(size, "the resampled runs' percentiles; select fewer learners")
        checkpoints = self.scorer.at_checkpoints(metric, self.described.worst)
        return averages.curves(checkpoints, self.layout, metric, by_source, confidence)

    def numbered_bias_variance(self, by_source: bool) -> pd.DataFrame:
        values = ((each, self.ended_diverged(each)) for each in self.pieces.of("values"))
        return averages.bias_and_variance(values, self.layout, row_keys(by_source), self.noises)

    def run_scores(self, over: Over) -> pd.DataFrame:
        """A numbered row for each run and learner. Most tables start here, so it is kept."""
        if over not in self._run_scores:
            self._run_scores[over] = self.scorer.of_runs(over, self.layout)
        return self._run_scores[over]

    def mean_values(
        self, table: str, apart: Sequence[str] = (), *, greedy: bool = False
    ) -> pd.DataFrame:
        """The values or snapshots, numbered, and averaged over the runs; see `averages.over_runs`.

        Rows that differ in a column named in `apart` are kept apart too. If `greedy`, each state
        has the value of the action that is best in each run.
        """
        frames = self.with_divergence(table)
        keys = dict.fromkeys(["source", "learner", self.layout.unit, "state", "action", *apart])
        means = averages.over_runs(map(averages.at_best, frames) if greedy else frames, list(keys))
        blanks = means.isna().all().to_dict().items()
        return means[[name for name, is_blank in blanks if self.pieces.keeps(str(name), is_blank)]]

    def with_divergence(self, table: str, places: Ints | None = None) -> Iterator[pd.DataFrame]:
        """The values or snapshots, numbered and piece by piece, with the column `_diverged`."""
        names = [self.frames.checked(table), *["metrics"] * (table != "values")]
        return (
            numbered(own).assign(
                _diverged=self.ended_diverged(own)
                if table == "values"
                else _had_diverged(own, piece["metrics"])
            )
            for piece in self.pieces.each(*names, places=places)
            if (own := piece.get(table))
        )

    def ended_diverged(self, table: Columns | pd.DataFrame) -> Mask:
        """For each row of a numbered table."""
        return self.scorer.ended_diverged(*(np.asarray(table[key]) for key in OF_LESSON))

    def with_units(self, scores: pd.DataFrame, by_source: bool = False) -> pd.DataFrame:
        """With `_problem`, and `_unit`: the sources of a problem that has several, or else runs."""
        scores = self.layout.with_problems(scores)
        if by_source or not self.layout.pooled.any():
            return scores.assign(_unit=scores["run"])
        is_pooled = self.layout.pooled[scores["_problem"]]
        return scores.assign(
            _unit=scores["run"].mask(is_pooled, self._seed_places[scores["source"]])
        )

    def means(
        self, scores: pd.DataFrame, keys: Sequence[str], metric: str, confidence: float = 0.95
    ) -> pd.DataFrame:
        """A numbered table's mean and interval for each value of `keys`, from `row_keys`."""
        pooled = self.layout.pooled & ("source" not in keys)
        units = statistics.by_unit(self.with_units(scores, "source" in keys), keys, metric)
        resampled = self.layout.resampled & ~pooled[units.index.get_level_values("_problem")]
        return statistics.with_interval(
            units, metric, self.layout.metric(metric), confidence, resampled
        )

    def ranked_by(self, metric: str | None, over: Over | None, highest: bool | None) -> Self:
        """The same with another criterion. What is None stays as it is."""
        if not (metric or self._chosen):
            self._say_if_left_out()
        metric = metric or (over == "final" and self.described.summarises) or self.criterion.metric
        criterion = Criterion(metric, over or self.criterion.over)
        if criterion == self.criterion and highest is None:
            return self  # so that what it works out is kept
        ranked = copy.copy(self)
        ranked._chosen = criterion
        if not isinstance(highest, bool | None):
            raise InputError(f"highest must be True or False, not {highest!r}")
        if highest is not None:
            turned = attrs.evolve(ranked.described, better="higher" if highest else "lower")
            ranked.layout, ranked._run_scores = self.layout.with_metrics({metric: turned}), {}
        return ranked

    @property
    def is_highest_best(self) -> bool:
        return self.described.better == "higher"

    def units(self, *, by_source: bool = False) -> Iterator[tuple[Any, pd.DataFrame]]:
        """Each problem or source that has the criterion's metric, and scores [learner, unit]."""
        metric, over = self.criterion
        self.scorer.checked(metric)
        scores = self.with_units(self.run_scores(over), by_source)
        keys = ["source" if by_source else "_problem", "learner"]
        units = statistics.by_unit(scores, keys, metric)
        if units.isna().all(axis=None):
            raise InputError(self.why_unscored(min(self.scorer.learners_with(metric), default=0)))
        numbers, learners = units.to_numpy(float), units.index.get_level_values("learner")
        owners = units.index.get_level_values(0).to_numpy()
        for first, end in itertools.pairwise([*first_rows(owners), len(units)]):
            if (has_scores := ~np.isnan(numbers[first:end]).all(axis=0)).any():
                own = numbers[first:end].compress(has_scores, axis=1)
                axes = learners[first:end], units.columns[has_scores]
                yield int(owners[first]), pd.DataFrame(own, *axes, copy=False)

    def choices(
        self, methods: Sequence[Sequence[int]], *, by_source: bool = False
    ) -> dict[Any, tuning.Choice]:
        """For each problem or source, the best of each method's rows by the criterion."""
        metric, choices = self.criterion.metric, {}
        if self.described.better is None:
            raise fairness.Unrankable(
                f"{metric} is no score: neither more nor less of it is better. Rank by another "
                "metric, or give highest=True or False"
            )
        scores = self.with_units(self.run_scores(self.criterion.over), by_source)
        keys = ["source" if by_source else "_problem", "learner"]
        shares = statistics.by_unit(scores, keys, "diverged")
        for key, units in self.units(by_source=by_source):
            diverged = shares.loc[key].reindex_like(units).to_numpy(float) > 0
            choices[key] = tuning.choose(units, diverged, methods, self.is_highest_best)
            problem = self.layout.problem_numbers[key] if by_source else key
            for rows in (rows for rows in choices[key].rivals.values() if len(rows) > 1):
                rivals = units.take(units.index.get_indexer(pd.Index(rows)))
                fairness.refuse_gaps(self.layout, problem, rivals, metric)
                if self.described.of_scored_states:
                    self._readings.scored_states.refuse_others(problem, rows)
        return choices

    def held_out_means(
        self, choices: Mapping[Any, tuning.Choice], key: str, confidence: float = 0.95
    ) -> pd.DataFrame:
        """The winners' means and intervals. `key` names what the `choices` are by."""
        metric, described = self.criterion.metric, self.described
        tables = {
            own: statistics.with_interval(choice.held_out, metric, described, confidence, False)
            for own, choice in choices.items()
        }
        means: pd.DataFrame = pd.concat(tables, names=[key])
        return means

    def differences(
        self, problem: int, units: pd.DataFrame, baseline: int, confidence: float
    ) -> pd.DataFrame:
        """The other learners' paired differences from one, from a problem's `units`."""
        if self.described.of_scored_states:
            self._readings.scored_states.refuse_others(problem, [baseline, *units.index])
        return statistics.paired(units, baseline, confidence, self.is_resampled(problem))

    def why_unscored(self, row: int) -> str:
        """The cause and the remedy, for a learner that has too few scores to be ranked."""
        metric, group = self.criterion.metric, self.layout.learners[row]["group"]
        scores = self.run_scores(self.criterion.over)
        own = scores[scores["learner"] == row]
        other = "choose another metric, or select the other learners first"
        if own[metric].notna().any() or (PARTIAL in own and own[PARTIAL].any()):
            return f"{group} has {metric} on too few runs; run the whole study, {other}"
        if row in self.scorer.learners_with(metric):
            return f"some runs of {group} have no value of {metric}; lengthen the runs, {other}"
        return f"{group} gives no value of {metric}; {other}"

    def is_resampled(self, problem: int) -> bool:
        return self.layout.resampled and not self.layout.pooled[problem]

    def on_sources(self, rows: Sequence[int]) -> Self:
        """With only these rows of the layout's sources."""
        learners = range(len(self.layout.learners))
        return self._narrowed(
            self.layout, self.pieces.lessons, learners, rows, self.experiment["runs"]
        )

    def _narrowed(
        self,
        layout: Layout,
        wanted: Mask,
        learners: Sequence[int],
        sources: Sequence[int],
        runs: int,
    ) -> Self:
        kept, pieces = selecting.narrowed(self.pieces, wanted, learners, sources)
        experiment = selecting.settings(self.experiment, kept, sources, runs)
        layout = layout.only(kept, sources)
        return type(self)(layout, pieces, experiment.copy, self._chosen, self.unselected)

    def _usual_metric(self) -> str:
        layout = self.layout
        if not layout.is_control:
            return (
                probes.OF_RETURNS
                if self._has_returns and "rmse" not in self.metric_names
                else "rmse"
            )
        if layout.unit == "episode":
            return "episode_return"
        # A mean over the episodes that ended would pass over one that is stuck.
        return "mean_return" if "mean_return" in layout.metrics else "running_return"

    @property
    def _has_returns(self) -> bool:
        """The outline answers for most results, without a pass over the metrics."""
        name = probes.OF_RETURNS
        return name in self.pieces.outline.tables["metrics"] and name in self.metric_names

    def _say_if_left_out(self) -> None:
        metric, columns = self.criterion.metric, self.pieces.outline.tables["values"]
        if metric not in ("rmse", probes.OF_RETURNS) or set(OF_PROBE).isdisjoint(columns):
            return
        for row, own in self.probes.items():
            if not (own.has_truth if metric == "rmse" else own.has_returns):
                lacked = "true values" if metric == "rmse" else "returns"
                remedy = f"; select it, or give the metric {probes.OF_RETURNS}" * own.has_returns
                say_once(
                    f"{self.layout.problems[row]} has no {lacked}, so what goes by {metric} leaves "
                    f"it out{remedy}"
                )

    @functools.cached_property
    def _seed_places(self) -> Ints:
        """All the questions of a source share its place, so that they need no more columns."""
        sources = self.layout.source_frame["source"].factorize()[0]
        firsts = np.unique(sources, return_index=True)[1]
        described = [self.experiment["sources"][row] for row in firsts]
        return np.take(problems.places_by_seed(described), sources)

    def _rows_named(self, name: str) -> list[int]:
        """The learner with this label, or else those of this group or algorithm."""
        learners = self.layout.learners
        for column in (*["group"] * self.layout.tuned, "learner", "group", "algorithm"):
            if rows := [row for row, learner in enumerate(learners) if learner[column] == name]:
                return rows
        names = dict.fromkeys(learner[self.layout.naming_column] for learner in learners)
        raise unknown("learner", name, names)


def _had_diverged(table: Columns, metrics: Columns) -> Mask:
    """For each row of a table, whether its learner had at the row's step."""
    keys = [*OF_LESSON, "step"]
    diverged = pd.MultiIndex.from_arrays([metrics[key][metrics["diverged"]] for key in keys])
    return pd.MultiIndex.from_arrays([table[key] for key in keys]).isin(diverged)


def row_keys(by_source: bool) -> list[str]:
    """What tells the rows of a table of scores apart. Different problems never share a row."""
    return [*["source"] * by_source, "_problem", "learner"]
