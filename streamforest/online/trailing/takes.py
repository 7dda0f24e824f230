"""What an entity remembers for each `take`, and how a row's value is read from that.

A field has up to three trees. Most map a time, in microseconds, to what came then.

| take | its trees |
| --- | --- |
| count, min, max | The sum or the extreme of the values. A counted record's is 1. |
| sum | Their sum, and that of their squares. |
| share | Their sum, and their number. |
| mean | Their sum, their number, and the sum of their squares. |
| distinct | How many values were last seen at that time; and by each value's hash, when it was last seen. |
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import as_int, inline
from streamforest.job import Job
from streamforest.online.shaping.takes import COUNT, DISTINCT, MAX, MEAN, MIN, SHARE, TOTAL, find_take
from streamforest.online.trailing.treaps import ADD, LEAST, MOST, NO_NODE, Arena, Roots, find, put, reduce_range
from streamforest.records.layout import Layout

TICKS_PER_SECOND = 1e6  # In whole numbers, a record that is exactly one span old is surely left out.
LATENESS_TICKS = 300 * 10**6  # For which records are kept past their span. The clock allows producers as much.
_TREES_BY_TIME = {TOTAL: 2, SHARE: 2, MEAN: 3}  # Other takes have one.

FIELD = np.dtype([("column", "i8"), ("kind", "i8"), ("span", "i8"), ("tree", "i8"), ("operation", "i8")])
TREE = np.dtype([("span", "i8"), ("operation", "i1"), ("is_by_hash", "?")], align=True)


class Reading(NamedTuple):
    value: float  # NaN if it has none.
    variance: float  # That chance gives it, if records come independently.
    n_records: float  # That it rests on. In a sum, small ones count for less.


class Plan(NamedTuple):
    fields: NDArray[Any]  # Of FIELD.
    trees: NDArray[Any]  # Of TREE: those that each entity has.

    @classmethod
    def of(cls, job: Job) -> "Plan":
        fields = []
        trees: list[tuple[int, int, bool]] = []
        for column, field in enumerate(Layout.of(job).fields):
            if not field.over:
                continue
            kind = find_take(field)
            span = round(field.over * TICKS_PER_SECOND)
            operation = {MIN: LEAST, MAX: MOST}.get(kind, ADD)
            fields.append((column, kind, span, len(trees), operation))
            trees += [(span, operation, False)] * _TREES_BY_TIME.get(kind, 1)
            if kind == DISTINCT:
                trees.append((span, ADD, True))
        return cls(np.array(fields, FIELD), np.array(trees, TREE))


@inline
def as_ticks(seconds: float) -> int:
    return as_int(np.rint(seconds * TICKS_PER_SECOND))


@inline
def add_and_read(arena: Arena, roots: Roots, field: Any, own: float, time: int, now: int) -> Reading:
    """Of the span that ends at `time`. `own` is the record's value, which counts if it is finite."""
    if field.kind == DISTINCT:
        count = _count_distinct(arena, roots, field, own, time, now)
        return Reading(count, count, count)
    is_given = math.isfinite(own)
    total = _add_and_reduce(arena, roots, field, 0, is_given, own, time)
    if field.kind in (MIN, MAX):
        return Reading(total, 0.0, 0.0)
    if field.kind == COUNT:
        return Reading(total, total, total)
    if field.kind == TOTAL:
        squares = _add_and_reduce(arena, roots, field, 1, is_given, own**2, time)
        return Reading(total, squares, total**2 / squares)
    count = _add_and_reduce(arena, roots, field, 1, is_given, 1.0, time)
    squares = total if field.kind == SHARE else _add_and_reduce(arena, roots, field, 2, is_given, own**2, time)
    mean = total / count
    return Reading(mean, (squares / count - mean**2) / count, count)


@inline
def _add_and_reduce(arena: Arena, roots: Roots, field: Any, place: int, is_given: bool, own: float, time: int) -> float:
    """`place` is the tree's among those of the field."""
    tree = field.tree + place
    if is_given:
        roots[tree] = put(arena, roots[tree], field.operation, time, own)
    return reduce_range(arena.nodes, roots[tree], field.operation, time - field.span, time)


@inline
def _count_distinct(arena: Arena, roots: Roots, field: Any, value: float, time: int, now: int) -> float:
    """Only a value's last time is known, so a late record also counts the values of those that have overtaken it."""
    until = time + LATENESS_TICKS
    is_left_out = False
    if math.isfinite(value):
        is_left_out = _note_seen(arena, roots, field.tree, as_int(value), time, now) > until
    count = reduce_range(arena.nodes, roots[field.tree], ADD, time - field.span, until)
    return max(count, 0.0) + is_left_out


@inline
def _note_seen(arena: Arena, roots: Roots, tree: int, text_hash: int, time: int, now: int) -> int:
    """Gives the time at which the value counts from now on."""
    node = find(arena.nodes, roots[tree + 1], text_hash)
    if node == NO_NODE:
        roots[tree + 1] = put(arena, roots[tree + 1], ADD, text_hash, float(time))
    else:
        last = as_int(arena.nodes[node].value)
        if time <= last <= max(time, now) + LATENESS_TICKS:  # A time beyond that was wrong.
            return last
        arena.nodes[node].value = time  # The totals of this tree are never read.
        roots[tree] = put(arena, roots[tree], ADD, last, -1.0)
    roots[tree] = put(arena, roots[tree], ADD, time, 1.0)
    return time
