"""What a reader of any format gives."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforest.records.batch import Batch
from streamforest.records.faults import Faults
from streamforest.records.times import as_known_seconds
from streamforest.records.values import take_values
from streamforest.trees.tables import Floats

MAX_RECORDS = 100_000  # In one message. Each takes memory for all of the job's fields, however short it is.
TOO_MANY_RECORDS = f"the message holds more than {MAX_RECORDS:,} records"


class Fields(NamedTuple):
    """The records in a batch's messages, tombstones aside. A record with a fault holds nothing of use."""

    rows: NDArray[np.intp]  # The places of their messages in the batch, never falling.
    numbers: Floats  # (n_records, n_columns), with `ABSENT` where a record lacks the field, or it is unreadable.
    scalars: dict[str, Sequence[Any]]  # By path, as the records have them.
    faults: Faults
    is_unreadable: NDArray[np.bool_] | None = None  # (n_records, n_columns): something else in place of a number.
    times: Floats | None = None  # Epoch seconds, where the format has a place for them.
    marks: NDArray[Any] | None = None  # Of MARK, where the format tells them.
    n_skipped: int = 0  # Records that have been left out already, since no job could want them or this one does not.
    kept: Sequence[list[Any]] = ()  # For each path in `output.keep`, the records' values.

    def take(self, places: NDArray[np.intp]) -> "Fields":
        """`places` rise, and include every record with a fault."""
        return Fields(
            self.rows[places],
            self.numbers.take(places, axis=0),
            {path: take_values(values, places) for path, values in self.scalars.items()},
            self.faults.take(places),
            None if self.is_unreadable is None else self.is_unreadable[places],
            None if self.times is None else self.times[places],
            None if self.marks is None else self.marks.take(places),
            kept=[list(take_values(values, places)) for values in self.kept],
        )


class Sample(NamedTuple):
    """A whole record, for proposing a job."""

    row: int  # Its message's place in the batch.
    values: dict[str, Any]  # By path.
    tags: tuple[str, ...] = ()  # The paths that say which series it belongs to, where the format tells.
    time: float | None = None  # Epoch seconds, where the format has a place for them.
    kind: str | None = None  # Of an OTLP metric: gauge, histogram, or sum if it only ever adds.
    unit: str = ""
    is_cumulative: bool = False


def fill_times(seconds: Floats, batch: Batch, rows: NDArray[np.intp]) -> Floats:
    """A record without a time of its own has its message's."""
    if batch.timestamps is not None:
        missing = np.flatnonzero(np.isnan(seconds))
        seconds[missing] = as_known_seconds(batch.timestamps[rows[missing]] / 1_000)
    return seconds
