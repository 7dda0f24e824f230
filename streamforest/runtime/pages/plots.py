"""Plots as the data that plots.js draws."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from streamforest.job import Job
from streamforest.online.step import Reason
from streamforest.runtime.offline.points import PointReader, Points
from streamforest.runtime.oncall.incidents import Story
from streamforest.trees.tables import Floats

Plot = dict[str, Any]

_GAP_STEPS = 5  # A line is broken where rows are this many times as far apart as most.
_MOST_STEP_QUANTILE = 0.9
_RESOLVED_SHARE = 1e-5  # Of a plot's height. More digits would only make the page larger.
_MOST_SPANS = 200


def plot_fields(
    job: Job,
    points: Points,
    names: Iterable[str],
    stories: Sequence[Story] = (),
    reasons: Sequence[Reason] = (),
) -> list[Plot]:
    """Of one subject's points, in order of time. `stories` are shaded, and what `reasons` expected is marked."""
    reader = PointReader(job)
    plots = []
    # A burst or a category has no plot of its own, but any number shows when the records came.
    for name in [name for name in names if name in reader.names] or reader.names[:1]:
        index = reader.names.index(name)
        cells = reader.read_field(points, index)
        is_given = ~np.isnan(cells[:, 0])
        if is_given.any():
            unit = job.units.get(name, "").replace("/s", " a second")
            plot = make_plot(name + unit, points.times[is_given], cells[is_given], stories)
            plot["limit"] = reader.fields[index].limit
            plot["expected"] = next((_find_expected(reason) for reason in reasons if reason["field"] == name), None)
            plots.append(plot)
    return plots


def make_plot(title: str, times: Floats, cells: Floats, stories: Sequence[Story]) -> Plot:
    """`cells` are (n_points, 3): the values, and the ends of their ranges."""
    steps = np.diff(times)
    if len(steps):
        gaps = np.flatnonzero(steps > _GAP_STEPS * (np.quantile(steps, _MOST_STEP_QUANTILE) or math.inf))
        cells = np.insert(cells, gaps + 1, np.nan, axis=0)
        times = np.insert(times, gaps + 1, times[gaps] + steps[gaps] / 2)
    spans = [[story.started, None if story.is_open else story.ended] for story in stories[:_MOST_SPANS]]
    return {"title": title, "data": [times.round(3).tolist(), *_shorten(cells).T.tolist()], "spans": spans}


def _shorten(cells: Floats) -> Any:
    """With None for NaN, which JSON lacks."""
    is_known = np.isfinite(cells)
    known = cells[is_known]
    half_height = float(known.max() / 2 - known.min() / 2) if len(known) else 0.0
    decimals = math.ceil(-math.log10(half_height) - math.log10(_RESOLVED_SHARE)) if half_height else 12
    shortened = np.full(cells.shape, None)
    shortened[is_known] = [round(value, max(decimals, 2)) for value in known.tolist()]
    return shortened


def _find_expected(reason: Reason) -> list[Any] | None:
    ends = [reason.get("low", reason["typical"]), reason.get("high", reason["typical"])]
    return ends if reason.get("kind") != "limit" and all(isinstance(end, float) for end in ends) else None
