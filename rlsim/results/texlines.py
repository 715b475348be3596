"""Estimates how wide LaTeX will set a cell, and breaks it into lines. Widths are in ems."""

import functools
import re
from collections.abc import Callable, Iterator

_TOKEN = re.compile(r"\\[a-zA-Z]+ *|\\.|.", re.DOTALL)
_ALIKE = {
    0.0: "{}^_$",
    0.28: ".,:;!'`[]il",
    0.34: " ~-fj",
    0.4: "()Irst",
    0.45: "cez",
    0.5: "0123456789/*ago",
    0.56: "bdhknpquvxyJS",
    0.84: "mw",
    1.03: "MW",
}
_WIDTHS = {character: width for width, alike in _ALIKE.items() for character in alike} | {
    r"\_": 0.5,
    r"\times": 1.23,
    r"\infty": 1.0,
    r"\dag": 0.45,
}
"""Computer Modern's, rounded up."""
_OTHER = 0.8
_IN_MATHEMATICS = {"-": 0.78, "+": 1.23, "=": 1.34, "<": 1.34, ">": 1.34}
_SCALES = {r"\scriptsize": 0.82, r"\boldmath": 1.16, r"\textbf": 1.16}
_UNSEEN = re.compile(r"\\(ensuremath|math..|text(..|superscript)|emph|selectfont|[()])")
_OPENING, _CLOSING = ("{", r"\(", r"\begin"), ("}", r"\)", r"\end")


@functools.lru_cache(maxsize=65_536)
def width(latex: str) -> float:
    total, scales, is_mathematics = 0.0, [1.0], False
    for token in _TOKEN.findall(latex):
        name = token.rstrip() or token
        if name == "{":
            scales.append(scales[-1])
        elif name == "}":
            scales = scales[:-1] or [1.0]
        elif name == "$":
            is_mathematics = not is_mathematics
        elif name in _SCALES:
            scales[-1] *= _SCALES[name]
        elif is_mathematics and name in _IN_MATHEMATICS:
            total += scales[-1] * _IN_MATHEMATICS[name]
        elif not _UNSEEN.fullmatch(name):
            total += scales[-1] * _WIDTHS.get(name, _OTHER)
    return total


def wrapped(latex: str, most: float) -> list[str]:
    """Broken at spaces. A word too long for a line is broken where its parts meet."""
    if width(latex) <= most:
        return [latex]
    lines = [""]
    for word in _split(latex, lambda before, _: before == " "):
        for piece in [word] if width(word.rstrip()) <= most else _split(word, _parts_meet):
            if lines[-1] and width((lines[-1] + piece).rstrip()) > most:
                lines.append("")
            lines[-1] += piece
    return [line.rstrip() for line in lines]


def _parts_meet(before: str, after: str) -> bool:
    return before in (r"\_", "/") or after == r"\rlsimchar" or (before.isalpha() and after == "(")


def _split(latex: str, may_break: Callable[[str, str], bool]) -> Iterator[str]:
    """Never inside braces or mathematics, which must end on the line on which they begin."""
    piece, before, depth, is_mathematics = "", "", 0, False
    for token in _TOKEN.findall(latex):
        if piece and token != " " and not depth and not is_mathematics and may_break(before, token):
            yield piece
            piece = ""
        depth += (token in _OPENING) - (token in _CLOSING)
        is_mathematics ^= token == "$"
        piece, before = piece + token, token
    yield piece
