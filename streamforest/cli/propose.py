"""What `streamforest init` proposes for each column of a sample, and why."""

import re
from collections import defaultdict
from datetime import UTC
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from streamforest.errors import InputError
from streamforest.job import is_field_name
from streamforest.records.times import TimeReader

_YEARS = 9.4e8, 4.2e9  # 2000 to 2100.
_MOST_CATEGORIES = 200
_NUMBER_WITH_UNIT = re.compile(r"-?([$€£¥] ?-?[\d.,]+|[\d.,]+ ?[%$€£¥])")
_HINTS = {
    "time": "time|timestamp|ts|date|datetime|at|t",
    "entity": "host|hostname|node|server|instance|machine|device|sensor|pod|container|entity"
    "|service|user|customer|account",
    "label": "label|labels|anomaly|anomalous|outlier|y|target|class|fraud|outage|attack",
    "id": "id|uuid|guid|index|idx|seq|sequence|offset|row|unnamed",
    "amount": "total|count|sum|bytes|packets|seconds",
    "code": "code|status|port|type|kind|version|zip",
}


class Column(NamedTuple):
    name: str
    values: list[Any]  # None where a record has none.

    @property
    def present(self) -> list[Any]:
        return [value for value in self.values if value is not None and value == value]

    def hints(self, role: str) -> bool:
        """By the last word of its name; for an entity or a time, by any."""
        words = re.findall(r"[a-z]+", re.sub(r"([a-z])([A-Z])", r"\1 \2", self.name).lower())
        return any(re.fullmatch(_HINTS[role], word) for word in (words if role in ("entity", "time") else words[-1:]))

    def holds(self, *kinds: type) -> bool:
        present = self.present
        return bool(present) and sum(isinstance(value, kinds) for value in present) >= 0.95 * len(present)

    def count_distinct(self) -> int:
        return len(set(map(str, self.present)))


class Proposal(NamedTuple):
    time: str | None
    day_first: bool | None
    entity: str | None
    fields: dict[str, tuple[str, str]]  # The settings, and a remark.
    left_out: dict[str, str]


def propose(columns: list[Column], *, is_keyed: bool) -> Proposal:
    left_out = {
        column.name: "a name with a quote or a backslash" for column in columns if not is_field_name(column.name)
    }
    columns = [column for column in columns if column.name not in left_out]
    readers = {column.name: TimeReader(UTC, None) for column in columns}
    times = [column for column in columns if _is_time(column, readers[column.name])]
    time = max(times, key=lambda column: (len(column.present), column.hints("time")), default=None)
    left_out |= {column.name: "another timestamp" for column in times if column is not time}
    columns = [column for column in columns if column not in times]
    entity = _choose_entity(columns, time)
    if entity and not is_keyed:
        left_out[entity.name] = "it could be the entity, if the topic were keyed by it"
    fields = {}
    for column in columns:
        if column is not entity:
            settings, remark = _classify(column, entity if is_keyed else None)
            if settings is None:
                left_out[column.name] = remark
            else:
                fields[column.name] = settings, remark
    entity_name = entity.name if entity and is_keyed else None
    return Proposal(
        time.name if time else None, readers[time.name].day_first if time else None, entity_name, fields, left_out
    )


def _is_time(column: Column, reader: TimeReader) -> bool:
    if not column.holds(int, float, str) or column.holds(bool) or column.hints("amount"):
        return False
    present, is_text = [value for value in column.present if isinstance(value, int | float | str)], column.holds(str)
    if (
        is_text
        and np.isnan(TimeReader(UTC, True).read(present[:5])).all()
        and np.isnan(TimeReader(UTC, False).read(present[:5])).all()
    ):
        return False
    try:
        seconds = reader.read(present, must_decide=is_text)
    except InputError:
        # Days that are taken for months spread the records out. The job that is printed asks the user to check this.
        by_day, by_month = (TimeReader(UTC, each).read(present) for each in (True, False))
        reader.day_first = not np.nanstd(by_month) < np.nanstd(by_day)
        seconds = reader.read(present)
    seconds = seconds[(seconds > _YEARS[0]) & (seconds < _YEARS[1])]
    if len(seconds) < 0.95 * len(present):
        return False
    # Bytes of memory are in the same range, but do not keep rising.
    is_rising = len(seconds) > 1 and np.mean(np.diff(seconds) >= 0) > 0.9 and 0 < np.ptp(seconds) < 0.3 * seconds.min()
    return (
        is_text
        or (column.hints("time") and np.ptp(seconds) < 0.3 * seconds.min())
        or bool(is_rising and np.ptp(seconds) < 0.02 * seconds.min())
    )


def _choose_entity(columns: list[Column], time: Column | None) -> Column | None:
    """Its values repeat, and it is named like one, or tells apart the records of each moment."""

    def suits(column: Column) -> bool:
        is_name = column.holds(str) or (column.hints("id") and column.holds(int, float))
        is_name |= (
            re.fullmatch(_HINTS["entity"], column.name.lower()) is not None
            and column.holds(int, float)
            and all(float(value).is_integer() for value in column.present)
        )
        if (
            not is_name
            or not 1 < column.count_distinct() <= len(column.values) / 2
            or len(column.present) < 0.99 * len(column.values)
        ):
            return False
        if column.hints("entity") or time is None:
            return column.hints("entity")
        pairs = set(zip(map(str, column.values), map(str, time.values), strict=True))
        return len(pairs) > 0.99 * len(column.values) > 1.5 * time.count_distinct()

    return max(
        filter(suits, columns), key=lambda column: (column.hints("entity"), column.count_distinct()), default=None
    )


def _classify(column: Column, entity: Column | None) -> tuple[str | None, str]:
    """The field's settings, or None to leave it out; and why."""
    present, distinct = column.present, column.count_distinct()
    if not present:
        return None, "always empty"
    if column.holds(list):
        sizes = {len(value) for value in present if isinstance(value, list)}
        is_numeric = all(
            isinstance(each, int | float | None) for value in present if isinstance(value, list) for each in value
        )
        if is_numeric and len(sizes) == 1 and 0 < max(sizes) <= 1_024:
            return f"{{type: vector, size: {max(sizes)}}}", "an array of numbers"
        return None, "a list, but not of so many numbers"
    if column.hints("label") and distinct <= 20:
        return None, "a label; see `labels` in the manual"
    if column.hints("id") or (column.holds(int, float) and len(present) > 20 and _counts_rows(present)):
        return None, "an id"
    if column.holds(int, float):
        if column.hints("code") and distinct <= _MOST_CATEGORIES:
            return "{type: category}", f"a code, with {distinct} values"
        if _is_counter(column, entity):
            return "{type: counter}", "it only rises, so its rate is judged"
        numbers = [value for value in present if isinstance(value, int | float)]
        return "", f"{min(numbers):g} to {max(numbers):g}"
    if not column.holds(str, int, float):
        return None, "of mixed types"
    if np.mean([bool(_NUMBER_WITH_UNIT.fullmatch(str(value))) for value in present]) > 0.95:
        return None, "numbers with a unit, such as % or $: save them as plain numbers"
    if distinct <= min(_MOST_CATEGORIES, max(len(present) / 5, 2)):
        return "{type: category}", f"{distinct} values"
    return None, "free text" if np.mean([" " in str(value) for value in present]) > 0.5 else "an id, or too many values"


def _counts_rows(values: list[Any]) -> bool:
    return all(isinstance(last, int | float) and value == last + 1 for last, value in pairwise(values))


def _is_counter(column: Column, entity: Column | None) -> bool:
    series = defaultdict(list)
    for name, value in zip(entity.values if entity else [None] * len(column.values), column.values, strict=True):
        if isinstance(value, int | float):
            series[str(name)].append(float(value))
    with np.errstate(invalid="ignore"):
        steps = np.concatenate([np.diff(values) for values in series.values()])
    return bool((steps > 0).sum() >= 10 and (steps < 0).sum() <= 0.05 * (steps > 0).sum())
