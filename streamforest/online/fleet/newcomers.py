"""Newcomers that are far outside all that their peers show. They have no past of their own to be judged against.

Until such an entity is back among its peers, or has been accepted, nothing is learnt from it.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforest.detectors.reasons import NO_FIELD
from streamforest.jit import inline, kernel_in_place
from streamforest.job import Job
from streamforest.online.features.columns import find_numeric_fields
from streamforest.online.incidents.faults import CALM_ROWS
from streamforest.online.prefetch import prefetch
from streamforest.online.rows import Bools, Indices
from streamforest.online.series.times import HOUR
from streamforest.online.stage import Part, Stage, Table
from streamforest.online.step import Step, StepTable
from streamforest.online.verdicts.book import ACCEPTED
from streamforest.records.layout import Layout
from streamforest.trees.tables import Floats

_WATCHED, _PAGED, _SETTLED, _PEER = range(4)

_HOURS = 24  # For which the peers' extremes are kept.
_LEAST_HOURS = 2
_SPARED_SHARE = 4  # One in this many of those hours may have held another entity's incident.
_LEAST_PEERS = 5
_PEER_STRIDE = 4  # A peer's values count in one row of this many.
_FAR_WIDTHS = 0.75  # Of the peers' range, outside it,
_FAR_SHARE = 0.25  # and of the size of its edge, for peers that are all alike.
_BUSY_SECONDS = 1_800.0  # A start may be busy for this long,
_BUSY_ROWS = 6  # and for this many rows.
_BREAK_ROWS = 3  # Among its peers, after which its time far from them starts again.
_SETTLING_ROWS = 100  # After so many it is a series, and its own past is the better judge.

NEWCOMER = np.dtype(
    [
        ("far_since", "f8"),
        ("far_column", "u2"),  # 1 + the column in which it was last far out, or 0 if it is not.
        ("n_rows", "u1"),
        ("calm_rows", "u1"),
        ("state", "u1"),
    ]
)

# The places in a field's entry of `peers`. Lows are kept negated, so that both sides are treated alike.
_HIGH, _LOW = range(2)
_USUAL = _HOURS  # After the extremes of each hour.


class _Tables(NamedTuple):
    newcomers: NDArray[Any]
    extremes: Floats  # (n_fields, 2, _HOURS + 1), or -inf.
    n_peers: NDArray[np.int64]  # By field.
    hour: NDArray[np.int64]  # (1,): the latest.


class _Settings(NamedTuple):
    columns: Indices
    harmful: Bools  # (n_fields, 2): whether the job cares about that side.
    least_moves: Floats
    relearn_seconds: float


class Newcomers(Stage):
    name = "newcomers"

    def __init__(self, job: Job) -> None:
        super().__init__()
        columns = find_numeric_fields(job) if job.has_entities else np.empty(0, np.intp)
        fields = [Layout.of(job).fields[column] for column in columns]
        harmful = np.array([[field.direction != "down", field.direction != "up"] for field in fields], np.bool_)
        least_moves = np.array([field.min_change for field in fields], np.float64)
        self._settings = _Settings(columns, harmful.reshape(-1, 2), least_moves, job.window.relearn_seconds)
        self._newcomers = self.by_entity["newcomers"] = Table(NEWCOMER)
        self.shared["extremes"] = np.full((len(columns), 2, _HOURS + 1), -math.inf)
        self.shared["n_peers"] = np.zeros(len(columns), np.int64)
        self.shared["hour"] = np.zeros(1, np.int64)

    def process(self, step: Step) -> None:
        if len(self._settings.columns):
            tables = self._newcomers.array, self.shared["extremes"], self.shared["n_peers"], self.shared["hour"]
            _follow(tables, tuple(self._settings), step.table, step.values)

    def merge_shared(self, part: Part) -> None:
        if part["hour"][0] == self.shared["hour"][0]:
            np.maximum(self.shared["extremes"], part["extremes"], out=self.shared["extremes"])
            np.maximum(self.shared["n_peers"], part["n_peers"], out=self.shared["n_peers"])


@kernel_in_place
def _follow(arrays: tuple[Any, ...], given_settings: tuple[Any, ...], step: StepTable, values: Floats) -> None:
    tables = _Tables(*arrays)
    settings = _Settings(*given_settings)
    for row in range(len(step)):
        prefetch(tables.newcomers, step.slots, row)
        newcomer = tables.newcomers[step.slots[row]]
        if step.is_reset[row] and newcomer.state == _PAGED:  # Its incident has been closed.
            newcomer.state = _WATCHED
        if step.is_muted[row]:
            continue
        if newcomer.state < _SETTLED:
            _watch(tables, settings, step, row, values[row])
        elif step.is_steady[row]:
            _learn_from_peer(tables, settings, step, row, values[row])


@inline
def _watch(tables: _Tables, settings: _Settings, step: StepTable, row: int, values: Floats) -> None:
    newcomer = tables.newcomers[step.slots[row]]
    now = step.nows[row]
    has_outlasted = newcomer.far_column > 0 and now - newcomer.far_since >= settings.relearn_seconds
    if step.answers[row] == ACCEPTED or has_outlasted or not _has_peers(tables):
        step.is_adopted[row] = newcomer.state == _PAGED
        newcomer.state = _SETTLED
        return
    column = _find_farthest(tables, settings, step, row, values)
    step.is_unlearnt[row] |= column != NO_FIELD
    if column != NO_FIELD:
        _note_far(newcomer, column, now)
        if newcomer.state == _WATCHED and now - newcomer.far_since >= _BUSY_SECONDS and newcomer.n_rows > _BUSY_ROWS:
            newcomer.state = _PAGED
            step.odd_fields[row] = column
    elif newcomer.far_column == 0 or not math.isnan(values[min(newcomer.far_column, len(values)) - 1]):
        _note_calm(newcomer)
    step.is_odd[row] = newcomer.state == _PAGED


@inline
def _has_peers(tables: _Tables) -> bool:
    for field in range(len(tables.n_peers)):  # noqa: SIM110 (numba compiles no generators)
        if _knows_range(tables, field):
            return True
    return False


@inline
def _knows_range(tables: _Tables, field: int) -> bool:
    return bool(tables.n_peers[field] >= _LEAST_PEERS and tables.extremes[field, _HIGH, _USUAL] > -math.inf)


@inline
def _note_far(newcomer: Any, column: int, now: float) -> None:
    if newcomer.far_column == 0:
        newcomer.far_since = now
        newcomer.n_rows = 0
    newcomer.far_column = 1 + column
    newcomer.n_rows = min(newcomer.n_rows + 1, _BUSY_ROWS + 1)
    newcomer.calm_rows = 0


@inline
def _note_calm(newcomer: Any) -> None:
    newcomer.calm_rows += 1
    if newcomer.calm_rows >= (CALM_ROWS if newcomer.state == _PAGED else _BREAK_ROWS):
        newcomer.far_column = 0
        newcomer.state = _SETTLED if newcomer.calm_rows >= _SETTLING_ROWS else _WATCHED


@inline
def _find_farthest(tables: _Tables, settings: _Settings, step: StepTable, row: int, values: Floats) -> int:
    """The column that is farthest outside, if any is far. Fills in its peers' range."""
    farthest = NO_FIELD
    most = 1.0
    for field in range(len(settings.columns)):
        if not _knows_range(tables, field):
            continue
        high = _find_edge(tables.extremes[field, _HIGH], tables.hour[0])
        low = -_find_edge(tables.extremes[field, _LOW], tables.hour[0])
        value = values[settings.columns[field]]
        side = _HIGH if value > high else _LOW
        edge = high if value > high else low
        far = max(_FAR_WIDTHS * (high - low), _FAR_SHARE * abs(edge), settings.least_moves[field])
        distance = max(value - high, low - value) / far if far > 0 else 0.0
        if distance > most and settings.harmful[field, side] and math.isfinite(value):
            most = distance
            farthest = settings.columns[field]
            step.peer_lows[row] = low
            step.peer_highs[row] = high
    return farthest


@inline
def _find_edge(extremes: Floats, hour: int) -> float:
    """What the peers show just now counts in full, since newcomers often come with a surge."""
    return float(max(extremes[_USUAL], extremes[hour % _HOURS], extremes[(hour - 1) % _HOURS]))


@inline
def _learn_from_peer(tables: _Tables, settings: _Settings, step: StepTable, row: int, values: Floats) -> None:
    newcomer = tables.newcomers[step.slots[row]]
    newcomer.n_rows = (newcomer.n_rows + 1) % _PEER_STRIDE
    if newcomer.n_rows:
        return
    hour = int(step.nows[row] // HOUR)
    if hour > tables.hour[0] or hour < tables.hour[0] - _HOURS:  # The second is a clock that was wrong.
        _turn_hour(tables, hour)
    place = tables.hour[0] % _HOURS
    for field in range(len(settings.columns)):
        value = values[settings.columns[field]]
        if math.isfinite(value):
            tables.n_peers[field] += newcomer.state == _SETTLED
            extremes = tables.extremes[field]
            extremes[_HIGH, place] = max(extremes[_HIGH, place], value)
            extremes[_LOW, place] = max(extremes[_LOW, place], -value)
    newcomer.state = _PEER


@inline
def _turn_hour(tables: _Tables, hour: int) -> None:
    tables.hour[0] = hour
    for field in range(len(tables.extremes)):
        for extremes in tables.extremes[field]:
            extremes[_USUAL] = _find_usual(extremes[:_HOURS])
            extremes[hour % _HOURS] = -math.inf


@inline
def _find_usual(extremes: Floats) -> float:
    """The highest, but for the spared hours."""
    n_hours = 0
    for extreme in extremes:
        n_hours += int(extreme > -math.inf)
    usual = math.inf
    for extreme in extremes:
        n_higher = 0
        for other in extremes:
            n_higher += int(other > extreme)
        if n_higher <= n_hours // _SPARED_SHARE:
            usual = min(usual, extreme)
    return usual if n_hours >= _LEAST_HOURS else -math.inf
