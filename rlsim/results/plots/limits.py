"""Limits for a y axis on which a few points would press all the others flat."""

import numpy as np
import pandas as pd

_NEAR, _FAR = 3, 10
"""Times the usual size. Where some points are far, the axis shows those that are near."""


def of_a_sweep(points: pd.DataFrame) -> tuple[float, float] | None:
    """Without the settings on the brink of divergence."""
    finite = points[np.isfinite(points["_y"])]
    ys = finite["_y"]
    usual = max(ys.median(), finite.groupby(["_panel", "_line"])["_y"].min().max())
    if not 0 < _FAR * usual < ys.max():
        return None
    return min(0.0, ys.min()), 1.15 * ys[ys <= _NEAR * usual].max()


def of_errors(points: pd.DataFrame, x: str) -> tuple[float, float] | None:
    """The whole of each learning curve, but for those that rise far above where most begin."""
    finite = points[np.isfinite(points["_y"])]
    lines = finite.sort_values(x).groupby(["_panel", "_line"])["_y"]
    peaks = lines.max()
    usual = max(lines.first().quantile(0.5, "lower"), peaks.min())
    if not 0 < _FAR * usual < peaks.max():
        return None
    return min(0.0, finite["_y"].min()), 1.15 * peaks[peaks <= _FAR * usual].max()


def of_returns(points: pd.DataFrame) -> tuple[float, float] | None:
    """Without the losses of a controller's first episodes."""
    finite = points[np.isfinite(points["_y"])]
    ys = finite["_y"]
    usual = finite.groupby(["_panel", "_line"])["_y"].median().min()
    size = max(abs(usual), ys.max() - usual)
    if not (size > 0 and ys.min() < usual - _FAR * size):
        return None
    return usual - _NEAR * size, ys.max() + size / 5
