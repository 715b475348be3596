"""Puts a log's rows in order, episode by episode."""

import numpy as np
import pandas as pd

import rlsim
from rlsim import Array
from rlsim_plugins.sheets import labels, times
from rlsim_plugins.sheets.doubts import Doubt, answer
from rlsim_plugins.sources.log import disorder, flagged
from rlsim_plugins.sources.log.roles import Roles
from rlsim_plugins.sources.log.view import ByEpisode


def episodes_of(roles: Roles) -> ByEpisode:
    sheet, order = roles.sheet, roles.all("order")
    named = roles.all("episode") and [*roles.all("environment"), *roles.all("episode")]
    standing = ByEpisode.of(sheet, labels.keys(sheet, named)) if named else flagged.episodes(roles)
    if not order:
        disorder.ask_about_unused(standing, roles)
        return standing
    keys = _keys(roles)
    views = {form: standing.sorted_by(key) for form, key in keys.items()}
    (form, view), *_ = views.items()
    for other in views.values():
        if other is not view and (apart := view.places != other.places).any():
            text = view.where(
                apart, order[-1], "the order of the rows depends on how this is read."
            )
            if roles.options.date_format is not None:
                raise rlsim.InputError(f"{text} Write dates as 2024-01-31")
            raise Doubt("order", text, [answer(_words(f), date_format=f) for f in views])
    if not named:
        problem = "it is lower than in row {before}, and no end flag lies between them"
        standing.refuse(standing.falls(standing(keys[form])), order[-1], problem)
    disorder.ask_about_order(standing, view, standing(keys[form]), roles)
    return view


def _keys(roles: Roles) -> dict[times.DateFormat, Array]:
    """A sort key for each reading of the columns, of which the first counts most."""
    sheet, order, asked = roles.sheet, roles.all("order"), roles.options.date_format
    readings = [times.orders(sheet, at, asked, within=at != order[0]) for at in order]
    if len(readings) == 1:
        return readings[0]
    keys = {}
    for form in [form for each in readings if len(each) > 1 for form in each] or [None]:
        parts = (each.get(form, next(iter(each.values()))) for each in readings)
        keys[form] = labels.combined([pd.factorize(np.asarray(x), sort=True)[0] for x in parts])
    return keys


def _words(date_format: times.DateFormat) -> str:
    if not isinstance(date_format, str):
        return "they are plain numbers"
    names = {"d": "day", "m": "month", "b": "month", "y": "year"}
    parts = [part[:1] for part in date_format.replace("%Y", "%y").split("%")]
    return ", then ".join(names[part] for part in parts if part in names)
