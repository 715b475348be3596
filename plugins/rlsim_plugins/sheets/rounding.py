"""Probabilities as they are published: in percent, or to a few decimal places."""

import numpy as np

from rlsim import Floats, Ints

TOLERANCE = 1e-6
_FEWEST_PLACES, _FINE, _MOST_PLACES = 2, 4, 6
_MOST = 0.03
"""No rounding explains a row that is further than this from 1."""


def as_shares(chances: Floats, rows: Ints) -> Floats:
    """Divided by 100, if the rows are in percent."""
    totals = np.bincount(rows, chances)
    in_percent = (totals > 0).any() and abs(np.median(totals[totals > 0]) - 100) < 10
    return chances / 100 if in_percent else chances


def normalised(chances: Floats, rows: Ints) -> Floats:
    """Each row scaled to sum to 1, where rounding explains the difference. Others are kept."""
    chances = as_shares(chances, rows)
    totals = np.bincount(rows, chances).astype(float)
    if not (is_off := (totals > 0) & (np.abs(totals - 1) > TOLERANCE)).any():
        return chances
    terms = np.bincount(rows, chances != 0).astype(float)
    explained = is_off & (np.abs(totals - 1) < _allowance(chances, terms))
    scaled: Floats = chances / np.where(explained, totals, 1.0)[rows]
    return scaled


def _allowance(chances: Floats, terms: Floats) -> Floats | float:
    """Under half a unit in the last place of each term. Fine figures may have been cut short."""
    for places in range(_FEWEST_PLACES, _MOST_PLACES + 1):
        if np.allclose(chances, chances.round(places), rtol=2e-7, atol=0):  # float32 will do
            units = np.maximum(terms, 2) + 0.01 if places >= _FINE else terms / 2 - 0.01
            return np.minimum(units * 10.0**-places, _MOST)
    return 0.0
