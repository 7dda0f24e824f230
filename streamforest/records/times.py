"""Reading a record's time, however it is spelt."""

import math
import re
import warnings
from collections.abc import Sequence
from datetime import UTC, datetime, tzinfo
from typing import Any

import msgspec
import numpy as np
from dateutil import parser

from streamforest.errors import InputError
from streamforest.jit import kernel
from streamforest.records.formats.dates import is_utc, read_dates
from streamforest.records.values import Coded, Numbers, take_values
from streamforest.trees.tables import Floats

_LATEST_SECONDS = 1e11  # The year 5138. A larger number is in a smaller unit.
_N_SMALLER_UNITS = 3  # Milliseconds, microseconds and nanoseconds.
_MONTHS = 12
_DAY_AND_MONTH = re.compile(r"\s*(?P<first>\d\d?)(?P<separator>[/.-])(?P<second>\d\d?)(?P=separator)\d\d")
_EPOCH = re.compile(r"\s*\d+(\.\d*)?([eE][+-]?\d+)?\s*")
# dateutil takes GMT+2 for two hours behind, as POSIX does. JavaScript also adds the zone's name in brackets.
_ZONE_BEFORE_OFFSET = re.compile(r"(?:GMT|UTC)([+-]\d[\d:]*)(?: \([^()]*\))?", re.IGNORECASE)
_LONGEST_TEXT = 96  # Room for JavaScript's spelling. dateutil is slow, so it is not given more.
# dateutil takes whatever a text leaves out from a default, so two defaults show whether it is a whole date.
_DEFAULTS = datetime(4, 4, 4), datetime(8, 8, 8)
_DAY_NUMBERS = {
    (36_500, 55_000): "a spreadsheet's day numbers",
    (2e7, 2.05e7): "dates written as 20260102",
    (2e8, 2.05e8): "dates written as 202601020304",  # These two have been taken for milliseconds.
    (2e10, 2.05e10): "dates written as 20260102030405",
}


class TimeReader:
    """`zone` is for times without an offset. Without `day_first`, the first date that can be only one way decides."""

    def __init__(self, zone: tzinfo, day_first: bool | None) -> None:
        self._zone = zone
        self._is_utc = is_utc(zone)
        self.day_first = day_first

    def read(self, values: Sequence[Any], *, looks_ahead: bool = True, must_decide: bool = False) -> Floats:
        """Epoch seconds, or NaN for what is not a time.

        With `looks_ahead`, the date that decides the order also counts for the values before it. With `must_decide`,
        it is an error if none does and most values need it.
        """
        if isinstance(values, Numbers):
            return as_epoch_seconds(values.array)
        if isinstance(values, Coded):
            times = self._read_common(values.distinct)[values.codes]
        else:
            times = self._read_common(list(values))
        rest = np.isnan(times).nonzero()[0]
        if len(rest):
            others = list(take_values(values, rest))
            times[rest] = self._read_mixed(others, looks_ahead, len(values) / 2 if must_decide else math.inf)
        return as_epoch_seconds(times)

    def _read_common(self, values: list[Any]) -> Floats:
        """If all are numbers, those. Or else the dates that a kernel reads, and NaN for the rest."""
        try:
            return np.fromiter(msgspec.convert(values, list[float]), np.float64, len(values))
        except (msgspec.ValidationError, UnicodeError):
            return self._read_dates(values)

    def _read_dates(self, values: list[Any]) -> Floats:
        try:
            return read_dates(values, is_utc=self._is_utc)
        except TypeError:
            return read_dates([value if isinstance(value, str) else "" for value in values], is_utc=self._is_utc)

    def _read_mixed(self, values: list[Any], looks_ahead: bool, most_undecided: float) -> Floats:
        distinct = dict.fromkeys(values)
        if 0 in distinct or 1 in distinct:  # Which Python takes for false and true.
            values = [None if isinstance(value, bool) else value for value in values]
            distinct = dict.fromkeys(values)
        known = {value: self._read_usual(value) for value in distinct}
        unusual = [value for value, seconds in known.items() if seconds is None]

        deciding = self._decide(unusual) if self.day_first is None else None
        is_undecided = bool(unusual) and self.day_first is None
        if is_undecided and sum(map(_needs_order, values)) > most_undecided:
            raise InputError("dates such as 01/02/2026 may have the day or the month first: set `day_first` in the job")
        known |= {text: _read_unusual(text, self._zone, self.day_first) for text in unusual}
        times = np.fromiter(map(known.__getitem__, values), np.float64, len(values))
        if deciding is not None and not looks_ahead:
            too_early = [place for place in range(values.index(deciding)) if _needs_order(values[place])]
            times[too_early] = np.nan
        return times

    def _read_usual(self, value: Any) -> float | None:
        """None for a text that is neither ISO 8601 nor a number."""
        try:
            if isinstance(value, str) and not _EPOCH.fullmatch(value):
                return _as_seconds(datetime.fromisoformat(value), self._zone)
            return float(value)
        except (TypeError, ValueError, OverflowError):
            return None if isinstance(value, str) else math.nan

    def _decide(self, texts: list[str]) -> str | None:
        """Take the order from the first real date that can be read only one way, and give that date."""
        for text in filter(_needs_order, texts):
            date = _DAY_AND_MONTH.match(text)
            if date and max(int(date["first"]), int(date["second"])) > _MONTHS:
                day_first = int(date["first"]) > _MONTHS
                if _read_unusual(text, self._zone, day_first) >= 0:
                    self.day_first = day_first
                    return text
        return None


def as_epoch_seconds(times: Floats) -> Floats:
    """Of epoch numbers in any unit, which their size tells."""
    return _as_epoch_seconds(np.ascontiguousarray(times, np.float64))


@kernel
def _as_epoch_seconds(times: Floats) -> Floats:
    seconds = np.empty(len(times))
    for row in range(len(times)):
        time = times[row]
        for _ in range(_N_SMALLER_UNITS):
            if time >= _LATEST_SECONDS:
                time /= 1_000
        seconds[row] = time if 0 <= time < _LATEST_SECONDS else np.nan
    return seconds


def as_known_seconds(seconds: Floats) -> Floats:
    """With NaN for what is no time."""
    return np.where((seconds >= 0) & (seconds < _LATEST_SECONDS), seconds, np.nan)


def is_ambiguous(value: Any) -> bool:
    """Whether it is a date with the day first, and also with the month first."""
    return _needs_order(value) and all(_read_unusual(value, UTC, day_first) >= 0 for day_first in (True, False))


def _needs_order(value: Any) -> bool:
    """With dots, the day is always first."""
    date = _DAY_AND_MONTH.match(value) if isinstance(value, str) else None
    return date is not None and date["separator"] != "."


def _read_unusual(text: str, zone: tzinfo, day_first: bool | None) -> float:
    if len(text) > _LONGEST_TEXT:
        return math.nan
    date = _DAY_AND_MONTH.match(text)
    if not _needs_order(text):
        day_first = date is not None
    if day_first is None:
        return math.nan
    if date and int(date["second" if day_first else "first"]) > _MONTHS:
        return math.nan  # dateutil would swap the two in silence.
    text = _ZONE_BEFORE_OFFSET.sub(r"\1", text)
    try:
        with warnings.catch_warnings(action="error"):  # Of a zone's name that it does not know.
            first, second = (parser.parse(text, default=default, dayfirst=day_first) for default in _DEFAULTS)
        return _as_seconds(first, zone) if first == second else math.nan
    except Exception:  # dateutil meets odd texts with errors of many kinds.
        return math.nan


def _as_seconds(moment: datetime, zone: tzinfo) -> float:
    return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp()


def refuse_day_numbers(times: Floats) -> None:
    """For the first times of a table. As epoch numbers, these would all fall in the 1970s, or in 2600."""
    known = times[~np.isnan(times)]
    for (low, high), form in _DAY_NUMBERS.items():
        if len(known) and low < known.min() and known.max() < high:
            raise InputError(f"the times look like {form}, not epoch seconds: save them as ISO 8601")
