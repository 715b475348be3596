"""Means and intervals. Runs are the independent units, or sources where there are several."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from rlsim.arrays import Floats
from rlsim.errors import InputError, unknown

NOT_METRICS = ("source", "run", "learner", "episode", "step", "diverged")


def interval(
    samples: Floats, confidence: float = 0.95, *, resampled: bool = False
) -> tuple[Floats, Floats, Floats]:
    """The mean of each row with its interval. NaN is a missing sample; infinity is never skipped.

    The interval is Student's t, or the percentiles of the row if that holds bootstrap samples.
    """
    present = ~np.isnan(samples)
    count, tail = present.sum(axis=1), _risk(confidence) / 2
    with np.errstate(all="ignore"):
        mean = np.where(present, samples, 0.0).sum(axis=1) / count
        squares = np.where(present, (samples - mean[:, None]) ** 2, 0.0).sum(axis=1)
        reach = special.stdtrit(count - 1, 1 - tail) * np.sqrt(squares / (count - 1) / count)
        low, high = mean - reach, mean + reach
        if resampled and (several := count > 1).any():
            low[several], high[several] = np.nanquantile(samples[several], [tail, 1 - tail], axis=1)
    low, high = (np.where(np.isinf(mean), mean, bound) for bound in (low, high))
    return mean, np.where(count > 1, low, np.nan), np.where(count > 1, high, np.nan)


def metric_names(metrics: pd.DataFrame) -> list[str]:
    numeric = metrics.select_dtypes(["number", "bool"])
    return [name for name in numeric.columns if name not in NOT_METRICS]


def checked_metric(metrics: pd.DataFrame, metric: str) -> str:
    if metric not in (names := metric_names(metrics)):
        if metric == "rmse" and not names:
            raise InputError("there is no rmse, because the source's true values are unknown")
        raise unknown("metric", metric, names)
    return metric


def counting_divergence(metrics: pd.DataFrame) -> pd.DataFrame:
    """The metrics, infinite wherever the learner has diverged."""
    diverged = metrics["diverged"]
    names = metric_names(metrics)
    return metrics.assign(**{n: metrics[n].astype(float).mask(diverged, np.inf) for n in names})


def run_scores(metrics: pd.DataFrame, over: str) -> pd.DataFrame:
    """A row for each source, run and learner: its metrics' mean over checkpoints, or their last."""
    if over not in ("mean", "final"):
        raise unknown("over", over, ("mean", "final"))
    grouped = counting_divergence(metrics).groupby(["source", "run", "learner"])
    names = metric_names(metrics)
    scores = grouped[names].mean() if over == "mean" else grouped[names].last(skipna=False)
    return scores.assign(diverged=grouped["diverged"].any()).reset_index()


def by_unit(scores: pd.DataFrame, keys: Sequence[str], metric: str) -> pd.DataFrame:
    """A row for each value of `keys`, and a column for each independent unit."""
    pooled = "source" not in keys and scores["source"].nunique() > 1
    grouped = scores.groupby([*keys, "source" if pooled else "run"], dropna=False)
    return grouped[metric].mean().unstack()


def with_interval(
    units: pd.DataFrame, name: str, confidence: float, resampled: bool
) -> pd.DataFrame:
    """The columns `name`, `name_low` and `name_high`, from a table made by `by_unit`."""
    columns: Any = interval(units.to_numpy(float), confidence, resampled=resampled)
    names = name, f"{name}_low", f"{name}_high"
    return pd.DataFrame(dict(zip(names, columns, strict=True)), units.index)


def paired(units: pd.DataFrame, baseline: int, confidence: float, resampled: bool) -> pd.DataFrame:
    """Each row's difference from the baseline's, with Bonferroni's correction."""
    others = units.drop(index=baseline)
    differences = others - units.loc[baseline]
    undecided = (others.eq(np.inf) & units.loc[baseline].eq(np.inf)).any(axis=1)
    level = 1 - _risk(confidence) / len(others)
    table = with_interval(differences, "difference", level, resampled).mask(undecided, axis=0)
    return table.assign(significant=(table["difference_low"] > 0) | (table["difference_high"] < 0))


def bias_and_variance(values: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """Squared bias and variance across runs, averaged over the scored states.

    Both are unbiased, so they sum to the mean squared error and `bias2` can dip below 0.
    """
    if "true_value" not in values:
        raise InputError("bias needs a source whose true values are known")
    scored = values[values["_scored"]]
    errors = scored[["source", "learner"]].assign(
        error=(scored["value"] - scored["true_value"]).fillna(np.inf),
        place=scored.groupby(["source", "run", "learner"]).cumcount(),
    )
    with np.errstate(all="ignore"):
        states = errors.groupby(["source", "learner", "place"])["error"].agg(
            ["mean", "var", "size"]
        )
        if (states["size"] < 2).any():
            raise InputError("variance across runs needs runs=2 or more")
        bias2 = states["mean"] ** 2 - states["var"] / states["size"]
        table = pd.DataFrame({"bias2": bias2, "variance": states["var"]}).fillna(np.inf)
        means = table.groupby(["source", "learner"]).mean().groupby(list(keys)).mean()
    return means.assign(mse=means["bias2"] + means["variance"])


def _risk(confidence: float) -> float:
    if not (isinstance(confidence, float) and 0 < confidence < 1):
        raise InputError(f"confidence must be between 0 and 1, not {confidence!r}")
    return 1 - confidence
