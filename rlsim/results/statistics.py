"""Means and intervals, over independent units: a problem's runs, or its seeds."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

from rlsim.core.arrays import Columns, Floats, Ints, Mask
from rlsim.core.errors import InputError
from rlsim.core.metrics import Metric
from rlsim.results.moments import Moments

_ROUNDING = 1e-11
"""Scores this close are equal. Rounding errors can lean one way, and would then be significant."""
_ENOUGH_TO_TELL_THE_SIGN = 10


def _bounds(
    moments: Moments, confidence: float, samples: Floats | None, resampled: bool | Mask
) -> tuple[Floats, Floats]:
    """Student's t, widened for skew. Where `resampled`, the range of the samples themselves."""
    count, mean, tail = moments.size, moments.mean, risk(confidence) / 2
    sizes, of_cell = np.unique(count, return_inverse=True)  # the quantile is slow to work out
    with np.errstate(all="ignore"):
        t = -special.stdtrit(sizes - 1, tail)[of_cell]
        # The mean has its standard error, and one more bootstrap sample has the whole spread too.
        error = moments.spread * np.sqrt(np.where(resampled, count + 1, 1) / (count - 1))
        low = mean - error * _reach(t, -moments.skew, count)
        high = mean + error * _reach(t, moments.skew, count)
        # The k-th of n samples has k / (n + 1) below it, so no sample marks a smaller tail.
        if samples is not None and (ranked := resampled & ((count + 1) * tail >= 1)).any():
            tails = [tail, 1 - tail]
            low[ranked], high[ranked] = np.nanquantile(
                samples[:, ranked], tails, 0, method="weibull"
            )
    low, high = (np.where(np.isinf(mean), mean, bound) for bound in (low, high))
    return np.where(count > 1, low, np.nan), np.where(count > 1, high, np.nan)


def _reach(t: Floats, skew: Floats, count: Ints) -> Floats:
    """How many standard errors the upper bound lies above the mean: from t to 2t.

    This is Johnson's correction. A sample that lacks its long tail has a mean that is too low and
    also hides its skew, so the skew is taken to be larger.
    """
    doubt = np.sqrt(6 * (count - 2) / ((count + 1) * (count + 3)))  # the skew's standard error
    feared = (1 + 6 / np.sqrt(count)) * skew + 2 * doubt
    extra = feared * (2 * t**2 + 1) / (6 * np.sqrt(count))
    reach: Floats = t + extra.clip(0, t)
    return reach


def by_unit(scores: pd.DataFrame, keys: Sequence[str], metric: str) -> pd.DataFrame:
    """A row for each value of `keys`, and a column for each independent `_unit`."""
    return scores.groupby([*keys, "_unit"], dropna=False)[metric].mean().unstack()


def with_interval(
    units: pd.DataFrame, name: str, metric: Metric, confidence: float, resampled: bool | Mask
) -> pd.DataFrame:
    """The columns `name`, `name_low` and `name_high`, from a table made by `by_unit`."""
    samples = units.to_numpy(float).T
    figures = columns(Moments.of(samples), name, metric, confidence, samples, resampled)
    return pd.DataFrame(figures, units.index)


def columns(
    moments: Moments,
    name: str,
    metric: Metric,
    confidence: float,
    samples: Floats | None,
    resampled: bool | Mask,
) -> Columns:
    """Those columns. `samples` is shaped [sample, row], and only the `resampled` rows need it."""
    low, high = _bounds(moments, confidence, samples, resampled)
    least, most = metric.range  # a bound that a sample breaks is none
    if metric.low is None:
        is_sure = moments.size >= _ENOUGH_TO_TELL_THE_SIGN
        low = np.where(is_sure & (moments.least >= 0), np.maximum(low, 0.0), low)
    low = np.where(moments.least < least, low, np.maximum(low, least))
    high = np.where(moments.most > most, high, np.minimum(high, most))
    return {name: moments.mean, f"{name}_low": low, f"{name}_high": high}


def paired(units: pd.DataFrame, baseline: int, confidence: float, resampled: bool) -> pd.DataFrame:
    """Each row's difference from the baseline's, with Bonferroni's correction."""
    scores, place = units.to_numpy(float).T, units.index.tolist().index(baseline)
    others, base = np.delete(scores, place, axis=1), scores[:, place, None]
    sizes = np.nan_to_num(np.abs(base), posinf=0.0)
    with np.errstate(all="ignore"):
        differences = others - base
    differences[np.abs(differences) <= _ROUNDING * np.maximum(sizes, np.median(sizes))] = 0.0
    undecided = (np.isinf(others) & (others == base)).any(axis=0)
    level, metric = 1 - risk(confidence) / others.shape[1], Metric(low=-np.inf)
    figures = columns(Moments.of(differences), "difference", metric, level, differences, resampled)
    table = {name: np.where(undecided, np.nan, each) for name, each in figures.items()}
    significant = (table["difference_low"] > 0) | (table["difference_high"] < 0)
    return pd.DataFrame(table | {"significant": significant}, units.index.delete(place))


def risk(confidence: float) -> float:
    if not (isinstance(confidence, float) and 0 < confidence < 1):
        raise InputError(f"confidence must be between 0 and 1, not {confidence!r}")
    return 1 - confidence
