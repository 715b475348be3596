"""Probabilities as they are published: in percent, or to a few decimal places."""

import numpy as np

from rlsim import Floats, InputError, Ints

_FEWEST_PLACES, _FINE, _MOST_PLACES = 2, 4, 6
_MOST = 0.03
"""No rounding explains a row that is further than this from 1."""
_LEAST_LEAK = 0.00099


def normalised(chances: Floats, rows: Ints, *, may_leak: bool = False) -> Floats:
    """Each row scaled to sum to 1, where rounding explains the difference. Others are kept.

    With `may_leak`, what the rows lack could be a way out that was left out, as in transitions.
    """
    totals = np.bincount(rows, chances).astype(float)
    if not (is_off := (totals > 0) & (np.abs(totals - 1) > 1e-6)).any():
        return chances
    if abs(np.median(totals[totals > 0]) - 100) < 10:
        chances, totals = chances / 100, totals / 100
        is_off = totals > 0
    terms = np.bincount(rows, chances != 0).astype(float)
    explained = is_off & (np.abs(totals - 1) < _allowance(chances, terms))
    short = totals[explained & (totals < 1)]
    if may_leak and len(short) and _all_fall_short(chances, rows, totals, terms):
        raise InputError(
            f"probabilities sum to {short.min():.9g} of the whole in one row, and the others fall "
            "short too, as if a way out were missing; add it as an outcome, or divide each row by "
            "its sum if the figures were only rounded"
        )
    scaled: Floats = chances / np.where(explained, totals, 1.0)[rows]
    return scaled


def _all_fall_short(chances: Floats, rows: Ints, totals: Floats, terms: Floats) -> bool:
    """Rounding errs both ways, except in an even split or in one row that is repeated."""
    squares = np.bincount(rows, chances**2)
    uneven = (terms > 2) & ~np.isclose(squares * terms, totals**2)
    is_short = totals[uneven] < 1 - _LEAST_LEAK
    return bool(len(is_short) > 2 and is_short.all() and np.ptp(squares[uneven]) > 1e-12)


def _allowance(chances: Floats, terms: Floats) -> Floats | float:
    """Under half a unit in the last place of each term. Fine figures may have been cut short."""
    for places in range(_FEWEST_PLACES, _MOST_PLACES + 1):
        if np.allclose(chances, chances.round(places), rtol=2e-7, atol=0):  # float32 will do
            units = np.maximum(terms, 2) + 0.01 if places >= _FINE else terms / 2 - 0.01
            return np.minimum(units * 10.0**-places, _MOST)
    return 0.0
