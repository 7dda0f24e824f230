"""The tables of `explain`."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from streamforest.online.wording import count_telling_digits, show_number
from streamforest.records.layout import Layout
from streamforest.runtime.oncall.entity_trace import EntityTrace, Observation
from streamforest.runtime.phrases import phrase_time

_FIELDS_SHOWN = 20


def tabulate_fields(trace: EntityTrace, observation: Observation) -> Iterator[str]:
    job = trace.processor.job
    layout = Layout.of(job)
    lines = [_describe(trace, observation, index) for index in _rank_fields(trace, observation)]
    lines = [line for line in lines if line[1:3] != ["missing", ""]]  # As are those that belong to another `by`.
    for column in layout.find("category"):
        text = observation.step.rows.read_text(observation.row, column, layout.find("category"))
        lines.append([layout.names[column], show_number(text), "", ""])
    yield from _align([["field", "value", "expected", ""], *lines[:_FIELDS_SHOWN]])
    if len(lines) > _FIELDS_SHOWN:
        yield f"  ... and {len(lines) - _FIELDS_SHOWN:,} more fields"


def tabulate_rows(trace: EntityTrace, nearest: Observation, observations: Sequence[Observation]) -> Iterator[str]:
    """With the field that is furthest out in the nearest or, if none is, in the one that came closest to a page."""
    strongest = max([nearest, *observations], key=lambda each: each.read("urgencies"))
    fields = _rank_fields(trace, nearest if nearest.is_outside.any() else strongest)[:1]
    headings = [heading for index in fields for heading in (trace.reader.names[index], "expected")]
    lines = [["time", *headings, "score", "evidence", ""]]
    for observation in observations:
        cells = [cell for index in fields for cell in _describe(trace, observation, index)[1:3]]
        score = "" if math.isnan(observation.read("scores")) else f"{observation.read('scores'):.1f}"
        evidence = f"{max(observation.read('urgencies'), 0):.0%}" if observation.read("is_series") else ""
        if observation.is_alarmed and observation.read("urgencies") <= 0:  # Only a further fault counts by then.
            evidence = "open"
        lines.append(
            [phrase_time(observation.time, True), *cells, score, evidence, "<-" if observation is nearest else ""]
        )
    yield from _align(lines)
    threshold = trace.processor.job.threshold
    yield f"A score of {threshold:g} flags a record. Evidence of 100% pages, and so does a run of high scores."


def _rank_fields(trace: EntityTrace, observation: Observation) -> list[int]:
    """Those that are furthest outside their ranges come first."""
    values, lows, highs = observation.point.cells[0]
    with np.errstate(all="ignore"):
        widths = np.where(highs > lows, highs - lows, np.abs(highs))
        distances = np.nan_to_num(np.maximum(values - highs, lows - values) / widths, nan=-np.inf)
    return list(map(int, np.argsort(-distances, kind="stable")))


def _describe(trace: EntityTrace, observation: Observation, index: int) -> list[str]:
    """The field's name, its value, what was expected, and which side of that it is on."""
    name = trace.reader.names[index]
    value, low, high = trace.reader.read_field(observation.point, index)[0].tolist()
    unit = trace.processor.job.units.get(name, "")
    digits = count_telling_digits(value, low, high)
    shown = show_number(None if math.isnan(value) else value, unit, digits)
    if math.isnan(low):
        return [name, shown, "", ""]
    if low == high and not observation.read("is_series"):
        return [name, shown, f"about {show_number(low)}", ""]
    side = "above" if value > high else "below" if value < low else ""
    return [name, shown, f"{show_number(low, '', digits)} to {show_number(high, '', digits)}", side]


def _align(lines: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        yield ("  " + "   ".join(map(str.ljust, line, widths))).rstrip()
