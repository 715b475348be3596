"""Limits for a y axis on which a few points would press all the others flat."""

import numpy as np
import pandas as pd

_NEAR, _FAR = 3, 10
"""Times the usual size."""


def of_errors(points: pd.DataFrame, x: str, *, is_swept: bool) -> tuple[float, float] | None:
    """Without the settings that blow up, but for their points that are still ordinary."""
    finite = points[np.isfinite(points["_y"])]
    ys, lines = finite["_y"], finite.sort_values(x).groupby(["_panel", "_line"])["_y"]
    if is_swept:  # a method that is worse throughout is no outlier
        usual = max(ys.quantile(0.5, "lower"), lines.min().max())
    else:
        usual = lines.first().quantile(0.5, "lower")
    peaks = ys if is_swept else lines.max()  # of each setting
    if not (usual > 0 and peaks.min() <= _FAR * usual < peaks.max()):
        return None
    top = max(peaks[peaks <= _FAR * usual].max(), ys[ys <= _NEAR * usual].max())
    return min(0.0, ys.min()), 1.15 * top


def of_returns(points: pd.DataFrame) -> tuple[float, float] | None:
    """Without the losses of a controller's first episodes."""
    finite = points[np.isfinite(points["_y"])]
    ys = finite["_y"]
    usual = finite.groupby(["_panel", "_line"])["_y"].median().min()
    size = max(abs(usual), ys.max() - usual)
    if not (size > 0 and ys.min() < usual - _FAR * size):
        return None
    return usual - _NEAR * size, ys.max() + size / 5
