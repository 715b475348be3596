"""Greedy policies: as arrows on a grid, or as a map of the actions."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.path import Path

from rlsim.core.columns import OF_LESSON
from rlsim.core.errors import InputError, unknown
from rlsim.core.states import DIRECTIONS, on_grid
from rlsim.results import captions, policies, probes
from rlsim.results.analysis import Analysis
from rlsim.results.plots import colouring, grids, legends, naming, spaces, splits, style
from rlsim.results.plots.options import PolicyPlot
from rlsim.results.plots.questions import Questions
from rlsim.results.plots.sheet import Sheet, in_rows, maps_across

_GRID = ["row", "column"]
_CELL_INCHES, _WIDEST_INCHES = 0.42, 12.0
_TIE, _TIE_OF_PROBES = "several", "tied"


class _Policy(NamedTuple):
    title: str
    cells: pd.DataFrame
    """A row for each state: its label, its parts, and a tuple of its `best` actions."""
    landmarks: Sequence[Sequence[Any]]
    path: pd.DataFrame | None = None
    learner: int | None = None
    """Its row in the layout. The exact policy has none."""


class _Look(NamedTuple):
    """Of maps with a colour for each action."""

    actions: list[str]
    tie: str
    """What the legend calls a state with several best actions."""
    inches: tuple[float, float]
    draw: Callable[[Axes, pd.DataFrame, Normalize, Colormap], None]
    """It is given the cells with the number of a colour as `best`."""


def draw(result: Analysis, plot: PolicyPlot) -> Figure:
    asked, parts = Questions(result.layout, []), spaces.parts_of(result)
    if parts and plot.width:
        raise InputError("width is for numbered states, and these are continuous; give x and y")
    learners = splits.only_groups(result.layout.learner_frame, plot.groups)
    panels = ["source", *["question"] * asked.need_a_place]
    result, title = asked.thinned(result, plot.title, panels, copies=len(learners) + 1)
    plot = attrs.evolve(plot, title=title)
    found = list(_policies(result, plot, asked.need_a_place))
    splits.refuse_many_panels(len(found))
    if parts:
        return _of_probes(result, found, plot, parts)
    if plot.x is None and plot.y is None and all(set(_GRID) <= set(p.cells) for p in found):
        return _grids(result, found, plot)
    return _maps(result, found, plot)


def _policies(result: Analysis, plot: PolicyPlot, names_questions: bool) -> Iterator[_Policy]:
    layout, values = result.layout, policies.of_run(result, plot.run)
    drawn = splits.only_groups(pd.DataFrame(layout.learners), plot.groups).index
    names = list(captions.in_layout(layout).values())
    has_paths = "greedy_path" in result.tables and plot.table == "values"
    kept = pd.concat(result.with_divergence(plot.table, policies.places_of_run(result, plot.run)))
    moment, caption = layout.unit if plot.table == "snapshots" else None, splits.captioner(layout)
    paths = policies.of_run(result, plot.run, "greedy_path") if has_paths else values[:0]
    for source, own in enumerate(layout.sources):
        where = f"{own['source']}\n" if layout.has_several_sources else ""
        where += f"{captions.of_question(layout.questions[source])}\n" * names_questions
        landmarks = [] if plot.width else layout.landmarks.get(own["source"], [])
        parts = probes.parts_in(values[values["source"] == source], result.pieces)
        here = kept[(kept["source"] == source) & kept["learner"].isin(drawn)]
        stages = (
            (learner, when, rows)
            for learner in drawn[drawn.isin(here["learner"])]
            for when, rows in splits.levels(here[here["learner"] == learner], moment, caption)
        )
        for learner, when, rows in stages:
            title = where + names[learner] + f"\n{when}" * bool(when)
            path = paths.merge(rows[list(OF_LESSON)].head(1))
            cells = _cells(rows, "value", plot, parts)
            if rows["_diverged"].any():
                cells["best"] = [()] * len(cells)
                title, path = f"{title}\ndiverged", path[:0]
            if result.experiment["runs"] > 1:
                title += f", run {rows['run'].iloc[0]}"
            if len(path) and path["state"].duplicated().iloc[-1]:
                title += ": its path loops"
            yield _Policy(
                title, cells, landmarks, _placed(path, plot) if len(path) else None, learner
            )
        if "true_value" in here and here["true_value"].notna().any():
            name = "optimal" if layout.is_control else "greedy in the true values"
            cells = _cells(_with_ties(rows), "true_value", plot, parts)
            yield _Policy(where + name, cells, landmarks)


def _with_ties(rows: pd.DataFrame) -> pd.DataFrame:
    """Exact values that are equal can differ in their last digits."""
    exact = rows["true_value"]
    best = exact.groupby(pd.factorize(rows["state"])[0]).transform("max")
    return rows.assign(true_value=exact.mask(np.isclose(exact, best, 1e-9, 0.0), best))


def _cells(rows: pd.DataFrame, column: str, plot: PolicyPlot, parts: list[str]) -> pd.DataFrame:
    states, actions, chances = policies.greedy(rows, column, parts)
    actions = captions.of_actions(actions, plot.actions)
    best = [tuple(str(actions[a]) for a in np.flatnonzero(row)) for row in chances]
    cells = pd.DataFrame(states.columns(np.arange(len(states))) | {"best": best})
    if not states.parts and {isinstance(s, tuple) and len(s) for s in states} == {states.depth}:
        cells = cells.join(pd.DataFrame(list(states)).add_prefix("obs_"))
    is_known = rows[column].notna().groupby(pd.factorize(rows["state"])[0]).any()
    return _placed(cells[is_known if is_known.any() else ~is_known], plot)


def _placed(cells: pd.DataFrame, plot: PolicyPlot) -> pd.DataFrame:
    if plot.width is None:
        return cells
    return cells.drop(columns=list(_GRID), errors="ignore").join(
        on_grid(cells["state"], plot.width)
    )


def _learners(result: Analysis, found: Sequence[_Policy]) -> dict[int, str]:
    """The captions of those that are drawn, by their rows."""
    names = list(captions.in_layout(result.layout).values())
    return {each.learner: names[each.learner] for each in found if each.learner is not None}


def _grids(result: Analysis, found: Sequence[_Policy], plot: PolicyPlot) -> Figure:
    for policy in found:
        if policy.cells.duplicated(_GRID).any():
            raise InputError("several states share a cell; give x, y and rows, for maps")
        named = {name for best in policy.cells["best"] for name in best}
        if named and named.isdisjoint(DIRECTIONS):
            raise InputError(
                f"no action is named {' or '.join(DIRECTIONS)}; give actions=[...], with such "
                "a name for each"
            )
    learners, known = _learners(result, found), naming.in_study(result)
    rows = result.layout.learner_frame.loc[list(learners)]
    naming.check_order(result, rows, labels=plot.labels, colors=plot.colors)
    own = colouring.pens(result, rows, [], [result.layout.naming_column])
    pens = dict(zip(learners.values(), own, strict=True))
    naming.recolour(pens, plot.colors, known)
    label = naming.labeller(plot.labels, list(pens), known, [each.title for each in found])

    shapes = list(map(_shape, found))
    height, width = np.max(shapes, axis=0)
    inches = min(_CELL_INCHES, _WIDEST_INCHES / max(height, width))
    across = max(1, min(len(found), int(_WIDEST_INCHES / (inches * width))))
    size = max(inches * width, 2.4), inches * height + 0.4
    sheet = Sheet(plot.ax, in_rows(len(found), across), size, plot.title, width / height)
    for panel, policy, shape in zip(sheet.panels, found, shapes, strict=True):
        if policy.path is not None and policy.learner is not None:
            colour = pens[learners[policy.learner]]["color"]
            _draw_path(panel, policy.path, _reaches_an_end(policy), colour)
        grids.draw_board(panel, policy.cells, policy.landmarks or _ends_of(policy), shape)
        grids.draw_arrows(panel, policy.cells, policy.cells["best"])
        sheet.name(panel, label(policy.title))
    return sheet.figure


def _shape(policy: _Policy) -> tuple[int, int]:
    named = pd.DataFrame(list(policy.landmarks), columns=[*_GRID, "name"])
    places = [each[_GRID] for each in (policy.cells, policy.path, named) if each is not None]
    height, width = np.concatenate(places).max(axis=0)
    return int(height) + 1, int(width) + 1


def _ends_of(policy: _Policy) -> list[list[Any]]:
    """Where its path shows a start and an end, on a grid whose source has named none."""
    if policy.path is None:
        return []
    first, last = policy.path[_GRID].to_numpy(int)[[0, -1]].tolist()
    return [[*first, "start"], *([[*last, "end"]] if _reaches_an_end(policy) else [])]


def _reaches_an_end(policy: _Policy) -> bool:
    return policy.path is not None and policy.path[-1:].merge(policy.cells, on=_GRID).empty


def _draw_path(panel: Axes, path: pd.DataFrame, ends: bool, colour: Any) -> None:
    look: dict[str, Any] = {"linewidth": style.marker_size(0.8), "alpha": 0.45, "linestyle": "-"}
    panel.plot(path["column"], path["row"], color=colour, marker="", solid_capstyle="butt", **look)
    if ends:  # in the cell's own units, so that it stays above the cell's name at any size
        x, y = Path.unit_regular_star(5, 0.4).vertices.T  # type: ignore[union-attr]
        column, row = path[["column", "row"]].iloc[-1]
        panel.fill(column + 0.27 * x, row - 0.19 - 0.27 * y, color=style.ink(0.85), lw=0, zorder=3)


def _maps(result: Analysis, found: Sequence[_Policy], plot: PolicyPlot) -> Figure:
    parts = [str(name) for name in found[0].cells if name not in ("state", "best")]
    if len({tuple(policy.cells) for policy in found}) > 1:
        raise InputError("the sources' states have different parts; select one source to draw")
    x, y, split = _axes(parts, plot)
    rows = _split(result, found, split)
    maps = itertools.chain(*rows)
    if any(cells.duplicated([name for name in (x, y) if name]).any() for _, cells in maps):
        raise InputError("a map would mix several states; tell them apart by x, y and rows")
    best = {each for policy in found for each in policy.cells["best"]}
    names = sorted(each[0] for each in best if len(each) == 1)

    def draw_map(panel: Axes, cells: pd.DataFrame, scale: Normalize, shades: Colormap) -> None:
        table = cells.assign(**{" ": ""}).pivot_table("best", y or " ", x, dropna=False)
        grids.draw_map(panel, table, scale, shades)

    return _coloured(result, found, plot, rows, _Look(names, _TIE, (2.9, 2.9), draw_map))


def _of_probes(
    result: Analysis, found: Sequence[_Policy], plot: PolicyPlot, parts: list[str]
) -> Figure:
    for name in filter(None, (plot.x, plot.y, plot.rows)):
        if name not in parts:
            raise unknown("part", name, parts)
    every = pd.concat([policy.cells for policy in found])
    x, y = spaces.axes(every, parts, plot.x, plot.y, [plot.rows], needs_both=True)
    rows = [
        [(title, spaces.distinct(cells, parts, x, y)) for title, cells in row]
        for row in _split(result, found, plot.rows)
    ]
    if len(rows) == 1:  # each learner's snapshots have a row
        count = len(found) // len({policy.learner for policy in found})
        across = count if 1 < count < len(found) else maps_across(len(found))
        rows = [rows[0][first : first + across] for first in range(0, len(found), across)]
    # Every action keeps its colour, whether or not some figure shows it.
    actions = list(pd.unique(policies.of_run(result, plot.run)["action"]))
    names = list(map(str, captions.of_actions(actions, plot.actions)))

    def draw_map(panel: Axes, cells: pd.DataFrame, scale: Normalize, shades: Colormap) -> None:
        spaces.draw(panel, cells, x, y, cells["best"], scale, shades)
        spaces.note_others(panel, cells, parts, x, y)

    look = _Look(names, _TIE_OF_PROBES, spaces.INCHES if y else spaces.STRIP_INCHES, draw_map)
    return _coloured(result, found, plot, rows, look)


def _split(result: Analysis, found: Sequence[_Policy], part: str | None) -> list[splits.Cells]:
    """A column for each policy, and a row for each value of the part."""
    caption = splits.captioner(result.layout)
    columns = [
        [
            ("\n".join(filter(None, (policy.title, level))), cells)
            for level, cells in splits.levels(policy.cells, part, caption)
        ]
        for policy in found
    ]
    rows = [list(filter(None, row)) for row in itertools.zip_longest(*columns)]
    splits.refuse_many_panels(sum(map(len, rows)))
    return rows


def _coloured(
    result: Analysis,
    found: Sequence[_Policy],
    plot: PolicyPlot,
    rows: list[splits.Cells],
    look: _Look,
) -> Figure:
    maps, names = list(itertools.chain(*rows)), look.actions
    best = {each for policy in found for each in policy.cells["best"]}
    colours = style.colours(len(names), ordered=False)
    pens = {name: {"color": colour} for name, colour in zip(names, colours, strict=True)}
    if any(len(each) > 1 for each in best):
        pens[look.tie] = {"color": style.ink(0.15)}
    naming.refuse_lists("the colours are of actions", colors=plot.colors)
    known = {name: name for each in (*best, [look.tie]) for name in each}
    naming.recolour(pens, plot.colors, naming.Known(known))
    learners, others = _learners(result, found), [*pens, look.tie, *(title for title, _ in maps)]
    naming.check_order(result, result.layout.learner_frame.loc[list(learners)], labels=plot.labels)
    label = naming.labeller(plot.labels, list(learners.values()), naming.in_study(result), others)

    sheet = Sheet(
        plot.ax, list(map(len, rows)), look.inches, plot.title, 1 if len(rows) == 1 else None
    )
    shades = ListedColormap([pen["color"] for pen in pens.values()] or ["none"])
    codes = {(name,): number for number, name in enumerate(names)} | {(): np.nan}
    for panel, (title, cells) in zip(sheet.panels, maps, strict=True):
        coded = cells.assign(best=[codes.get(each, len(names)) for each in cells["best"]])
        look.draw(panel, coded, Normalize(-0.5, shades.N - 0.5), shades)
        sheet.name(panel, label(title))
    if plot.legend:
        handles = [Patch(color=pen["color"]) for pen in pens.values()]
        sheet.explain(legends.Key(handles, list(map(label, pens))))
    return sheet.figure


def _axes(parts: list[str], plot: PolicyPlot) -> tuple[str, str | None, str | None]:
    """As given, or else the state's first parts: up the side, along the foot, and by panel."""
    for name in filter(None, (plot.x, plot.y, plot.rows)):
        if name not in ("state", *parts):
            raise unknown("column", name, ["state", *parts])
    spare = iter(name for name in parts if name not in (plot.x, plot.y, plot.rows))
    y = plot.y or (None if plot.x == "state" or len(parts) < 2 else next(spare, None))
    return plot.x or next(spare, "state"), y, plot.rows or next(spare, None)
