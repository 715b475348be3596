"""A picture in the manual carries a summary of the numbers that it was drawn from.

Its pixels would differ between versions of matplotlib, and its numbers do not.
"""

import io
import json

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image, PngImagePlugin

_KEY = "Plotted"
_SAVE = Figure.savefig


def saved_figures(monkeypatch):
    """A list that gains each figure as it is saved."""
    figures = []

    def save(figure, *arguments, **keywords):
        figures.append(figure)
        return _SAVE(figure, *arguments, **keywords)

    monkeypatch.setattr(Figure, "savefig", save)
    return figures


def numbers_in(figure):
    arrays = []
    for axes in figure.axes:
        # A line in the axes' own units is a mark of the layout, and shows no result.
        lines = [line for line in axes.lines if line.get_transform() == axes.transData]
        arrays += [line.get_xydata() for line in lines]
        arrays += [image.get_array() for image in axes.images]
    return [number for array in arrays for number in _summary(array)]


def _summary(array):
    numbers = np.ma.masked_invalid(np.ma.asarray(array, float)).compressed()
    squeezed = np.arcsinh(numbers)  # so that a diverging line does not hide the rest
    return len(numbers), float(squeezed.sum()), float(squeezed @ np.cos(np.arange(len(numbers))))


def is_current(path, figure):
    if not path.exists():
        return False
    with Image.open(path) as picture:
        kept = json.loads(picture.info.get(_KEY, "[]"))
    return bool(kept) and kept == pytest.approx(numbers_in(figure), rel=1e-4, abs=1e-4)


def redraw(path, figure):
    drawn, notes = io.BytesIO(), PngImagePlugin.PngInfo()
    _SAVE(figure, drawn, format="png", dpi=120)
    notes.add_text(_KEY, json.dumps([round(number, 6) for number in numbers_in(figure)]), zip=True)
    with Image.open(drawn) as picture:
        small = picture.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, dither=0)
    small.save(path, pnginfo=notes, optimize=True)
