"""Means and intervals, over independent units: a problem's runs, or its seeds."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

from rlsim.core.arrays import Floats, Ints, Mask
from rlsim.core.columns import OF_LESSON
from rlsim.core.errors import InputError
from rlsim.core.metrics import Metric

_ROUNDING = 1e-11
"""Scores this close are equal. Rounding errors can lean one way, and would then be significant."""
_ENOUGH_TO_TELL_THE_SIGN = 10


def interval(
    samples: Floats, confidence: float = 0.95, *, resampled: bool | Mask = False
) -> tuple[Floats, Floats, Floats]:
    """The mean of each row with its interval. NaN is a missing sample; infinity is never skipped.

    The interval is Student's t, widened for skew. In the rows that are `resampled`, it is the
    range of the bootstrap samples themselves.
    """
    present = ~np.isnan(samples)
    count, tail = present.sum(axis=1), risk(confidence) / 2
    with np.errstate(all="ignore"):
        mean = np.where(present, samples, 0.0).sum(axis=1) / count
        offsets = np.where(present, samples - mean[:, None], 0.0)
        spread = np.hypot.reduce(offsets, axis=1) / np.sqrt(count)  # squares could overflow
        scaled = offsets / spread[:, None]
        skew = np.nan_to_num((scaled * scaled * scaled).sum(axis=1) / count)
        t = -special.stdtrit(count - 1, tail)
        # The mean has its standard error, and one more bootstrap sample has the whole spread too.
        error = spread * np.sqrt(np.where(resampled, count + 1, 1) / (count - 1))
        low = mean - error * _reach(t, -skew, count)
        high = mean + error * _reach(t, skew, count)
        # The k-th of n samples has k / (n + 1) below it, so no sample marks a smaller tail.
        if (ranked := resampled & ((count + 1) * tail >= 1)).any():
            tails = [tail, 1 - tail]
            low[ranked], high[ranked] = np.nanquantile(samples[ranked], tails, 1, method="weibull")
    low, high = (np.where(np.isinf(mean), mean, bound) for bound in (low, high))
    return mean, np.where(count > 1, low, np.nan), np.where(count > 1, high, np.nan)


def _reach(t: Floats, skew: Floats, count: Ints) -> Floats:
    """How many standard errors the upper bound lies above the mean: from t to 2t.

    This is Johnson's correction. A sample that lacks its long tail has a mean that is too low and
    also hides its skew, so the skew is taken to be larger: docs/statistics.md has the measurements.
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
    samples = units.to_numpy(float)
    mean, low, high = interval(samples, confidence, resampled=resampled)
    least, most = metric.range  # a bound that a sample breaks is none
    if metric.low is None:
        is_sure = (~np.isnan(samples)).sum(axis=1) >= _ENOUGH_TO_TELL_THE_SIGN
        low = np.where(is_sure & ~(samples < 0).any(axis=1), np.maximum(low, 0.0), low)
    low = np.where((samples < least).any(axis=1), low, np.maximum(low, least))
    high = np.where((samples > most).any(axis=1), high, np.minimum(high, most))
    return pd.DataFrame({name: mean, f"{name}_low": low, f"{name}_high": high}, units.index)


def paired(units: pd.DataFrame, baseline: int, confidence: float, resampled: bool) -> pd.DataFrame:
    """Each row's difference from the baseline's, with Bonferroni's correction."""
    others = units.drop(index=baseline)
    differences = others - units.loc[baseline]
    sizes = np.nan_to_num(np.abs(units.loc[baseline].to_numpy(float)), posinf=0.0)
    rounding = _ROUNDING * np.maximum(sizes, np.median(sizes))
    differences = differences.mask(differences.abs() <= rounding, 0.0)
    undecided = (others.abs().eq(np.inf) & others.eq(units.loc[baseline])).any(axis=1)
    level = 1 - risk(confidence) / len(others)
    table = with_interval(differences, "difference", Metric(low=-np.inf), level, resampled)
    table = table.mask(undecided, axis=0)
    return table.assign(significant=(table["difference_low"] > 0) | (table["difference_high"] < 0))


def bias_and_variance(values: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """Squared bias and variance across runs, averaged over the scored states.

    Both are unbiased, so they sum to the mean squared error and `bias2` can dip below 0.
    """
    if "true_value" not in values:
        raise InputError("bias needs a source whose true values are known")
    scored = values[values["_scored"] & values["true_value"].notna()]
    each = ["_problem", "source", "learner"]
    errors = scored[each].assign(
        error=(scored["value"] - scored["true_value"]).fillna(np.inf),
        place=scored.groupby(list(OF_LESSON)).cumcount(),
    )
    with np.errstate(all="ignore"):
        states = errors.groupby([*each, "place"])["error"].agg(["mean", "var", "size"])
        if (states["size"] < 2).any():
            raise InputError("variance across runs needs runs=2 or more")
        bias2 = states["mean"] ** 2 - states["var"] / states["size"]
        table = pd.DataFrame({"bias2": bias2, "variance": states["var"]}).fillna(np.inf)
        means = table.groupby(each).mean().groupby(list(keys)).mean()
    return means.assign(mse=means["bias2"] + means["variance"])


def risk(confidence: float) -> float:
    if not (isinstance(confidence, float) and 0 < confidence < 1):
        raise InputError(f"confidence must be between 0 and 1, not {confidence!r}")
    return 1 - confidence
