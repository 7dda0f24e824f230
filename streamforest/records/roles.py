"""Reading the fields that have a role: a label, an entity or a key, and a time.

Each function gives one value for each record, and notes the records whose values will not do. What is left can be
stored, and published in any format.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamforest.job import Task
from streamforest.records.batch import Batch
from streamforest.records.parsed import Fields
from streamforest.records.times import TimeReader, is_ambiguous, refuse_day_numbers
from streamforest.records.values import MAX_TEXT_LENGTH, Label, as_utf8, factorize_names
from streamforest.trees.tables import Floats

_STORABLE_INTEGERS = range(-(2**63), 2**64)  # All that MessagePack holds.


def read_labels(fields: Fields, path: str, task: Task) -> list[Any]:
    """None where a record has no label."""
    values = list(fields.scalars[path])
    if task == "regression":
        return list(map(_as_target, values))
    if _are_classes(values):
        return values
    labels: list[Label | None] = []
    reason = (
        f"wrong type in {path}: a label is a boolean, a whole number of up to 64 bits, "
        f"or a text of up to {MAX_TEXT_LENGTH} characters"
    )
    for place, value in enumerate(values):
        try:
            labels.append(_as_class(value))
        except ValueError:
            labels.append(None)
            fields.faults.add([place], reason)
    return labels


def _are_classes(values: list[Any]) -> bool:
    """Whether all can stay as they are, which is quick to tell since few are distinct."""
    if float in set(map(type, values)):  # In a set, 1.0 would hide behind 1.
        return False
    try:
        return all(_as_class(value) == value for value in set(values))
    except ValueError:
        return False


def _as_class(value: Any) -> Label | None:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, int) and value in _STORABLE_INTEGERS:
        return value
    if isinstance(value, str) and len(value) <= MAX_TEXT_LENGTH:
        return as_utf8(value) or None
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    raise ValueError("not a class")


def _as_target(value: Any) -> float | str | None:
    """A label for regression. One that is no number stays a text, so that it is counted as ignored."""
    if isinstance(value, float):
        return None if math.isnan(value) else value
    if value is None:
        return None
    if isinstance(value, int) and value in _STORABLE_INTEGERS:
        return value
    return as_utf8(str(value)) or None


def read_required_names(fields: Fields, path: str, role: str) -> NDArray[np.object_]:
    codes, distinct = factorize_names(fields.scalars[path])
    names: list[Any] = distinct
    if not all(names) or max(map(len, names), default=0) > MAX_TEXT_LENGTH:
        is_wrong = np.array([not name or len(name) > MAX_TEXT_LENGTH for name in names])
        problem = f"no {role} in {path}: expected a number, or 1 to {MAX_TEXT_LENGTH} characters"
        fields.faults.add_where(is_wrong[codes], problem)
    return np.fromiter(names, object, len(names))[codes]


def read_times(fields: Fields, path: str, reader: TimeReader, batch: Batch) -> Floats:
    """Epoch seconds."""
    values = fields.scalars[path]
    # Where a topic's batches end is chance, so only earlier records may decide the order of day and month.
    is_from_topic = batch.timestamps is not None
    is_from_file = batch.lines is not None
    seconds = reader.read(values, looks_ahead=not is_from_topic, must_decide=is_from_file)
    if batch.table and len(batch) and batch.offsets[0] == 0:
        refuse_day_numbers(seconds)

    unread = np.isnan(seconds).nonzero()[0].tolist()
    if not unread:
        return seconds
    ambiguous = [place for place in unread if is_ambiguous(values[place])]
    fields.faults.add(ambiguous, f"no time in {path}: the day or the month may be first, so set `day_first` in the job")
    fields.faults.add(unread, f"no time in {path}: expected an epoch number, or a date such as ISO 8601's")
    return seconds
