"""What the kernels that fill and close buckets are given."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforest.online.rows import Bools, Indices
from streamforest.trees.tables import Floats

NO_BUCKET = -1

# An entity that has, or lately had, records. Buckets are numbered from 1970.
OWNER = np.dtype(
    [
        ("clock", "f8"),  # The time that its own records vouch for,
        ("clock_elapsed", "f8"),  # and its partition's two measures of time when they did.
        ("clock_now", "f8"),
        ("run_earliest", "f8"),  # Of the run of records that will vouch next.
        ("run_records", "i8"),
        ("run_length", "i8"),
        ("newest", "i8"),  # The bucket of its newest record.
        ("next", "i8"),  # The first bucket that has not closed.
        ("last_given", "i8"),  # The last one that closed with records in it.
        ("name_hash", "i8"),
        ("tags", "f8"),  # The hash of its latest.
        ("first_open", "i4"),  # Its open buckets are a list, the oldest first.
        ("partition", "i4"),
        ("group", "i4"),  # Of the fields that it has.
        ("has_closed", "?"),  # Any bucket.
        ("is_active", "?"),
    ],
    align=True,
)

BUCKET = np.dtype([("number", "i8"), ("n_records", "i8"), ("following", "i4")], align=True)

PARTITION = np.dtype(
    [
        ("now", "f8"),  # A producer with a fast clock makes this leap,
        ("elapsed", "f8"),  # and one that replays its past makes this leap: the sum of its entities' advances.
        ("swept_at", "f8"),  # The second, when all of its entities were last looked at.
        ("idle_at", "f8"),  # By the wall clock, when it was last known to have nothing for the job, or 0.
        ("is_present", "?"),  # Whether it has been read to its end in the present, rather than only as a backlog.
    ],
    align=True,
)

# Counts that the kernels keep.
N_OWNERS, N_FREE, N_LATE, N_OVERFLOW, N_CLOSED, ROW, IS_ADDED = range(7)
N_COUNTS = 7


class Tables(NamedTuple):
    owners: NDArray[Any]  # By slot, as are the next two.
    usuals: NDArray[Any]  # (n_slots, n_columns) of USUAL.
    totals: Floats  # (n_slots, n_columns): a counter's sum of gains.
    buckets: NDArray[Any]  # By place, as are the next two.
    cells: NDArray[Any]  # (n_places, n_columns) of CELL.
    sketches: NDArray[np.int32]  # (n_places, n_sketches, SKETCH_WORDS)
    free: NDArray[np.int32]  # A stack of N_FREE places.
    partitions: NDArray[Any]
    counts: NDArray[np.int64]
    mixed: NDArray[np.int64]  # By column, the buckets in which series have met.


class Settings(NamedTuple):
    takes: NDArray[Any]  # By column.
    fills: Bools  # By group: whether its empty buckets are rows too.
    every: float
    grace: float
    most_empty: int  # Buckets in a row, after which an entity is forgotten.
    keep: float  # Of what is usual, from one bucket to the next.
    owner_bytes: int
    bucket_bytes: int
    most_bytes: int


class Records(NamedTuple):
    slots: Indices
    partitions: NDArray[np.int32]
    times: Floats  # The credible ones, which choose the bucket.
    given_times: Floats
    nows: Floats
    values: Floats
    marks: NDArray[Any]  # One for each record, or one for all, as is the next.
    tags: Floats
    present: float  # A later time cannot be far ahead of the truth. Infinite unless the job is live.


class Closed(NamedTuple):
    """Room for buckets that have closed, of which N_CLOSED are filled in."""

    causes: Indices  # The record after which each closed.
    slots: Indices
    partitions: NDArray[np.int32]
    numbers: NDArray[np.int64]
    values: Floats
    judged: Floats
    value_times: Floats
    tags: Floats

    @classmethod
    def empty(cls, count: int, n_columns: int) -> "Closed":
        return cls(
            causes=np.empty(count, np.intp),
            slots=np.empty(count, np.intp),
            partitions=np.empty(count, np.int32),
            numbers=np.empty(count, np.int64),
            values=np.empty((count, n_columns)),
            judged=np.empty((count, n_columns)),
            value_times=np.empty((count, n_columns)),
            tags=np.empty(count),
        )
