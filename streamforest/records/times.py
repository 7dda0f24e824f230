"""Reading a record's time, however it is spelt."""

import math
import re
import warnings
from datetime import datetime, tzinfo
from typing import Any

import msgspec
import numpy as np
from dateutil import parser

from streamforest.errors import InputError
from streamforest.trees.tables import Floats

_LATEST_SECONDS = 1e11  # The year 5138. A larger number is in a smaller unit.
_DAY_AND_MONTH = re.compile(r"\s*(\d\d?)([/.-])(\d\d?)\2\d\d")
_EPOCH = re.compile(r"\s*\d+(\.\d*)?([eE]\+?\d+)?\s*")
# dateutil takes GMT+2 for two hours behind, as POSIX does. JavaScript also adds the zone's name in brackets.
_ZONE_BEFORE_OFFSET = re.compile(r"(?:GMT|UTC)([+-]\d[\d:]*)(?: \([^()]*\))?", re.IGNORECASE)
_LONGEST_TEXT = 96
_DAY_NUMBERS = {
    (36_500, 55_000): "a spreadsheet's day numbers",
    (2e7, 2.05e7): "dates written as 20260102",
    (2e8, 2.05e8): "dates written as 202601020304",  # These two have been taken for milliseconds.
    (2e10, 2.05e10): "dates written as 20260102030405",
}


class TimeReader:
    """`zone` is for times without an offset. Without `day_first`, the first date that can be only one way decides."""

    def __init__(self, zone: tzinfo, day_first: bool | None) -> None:
        self._zone, self.day_first = zone, day_first

    def read(self, values: list[Any], *, must_decide: bool = False) -> Floats:
        """Epoch seconds, or NaN for what is not a time. With `must_decide`, a date that may be either is an error."""
        try:
            times = np.fromiter(msgspec.convert(values, list[float]), np.float64, len(values))
        except msgspec.ValidationError:
            times = self._read_each(values, must_decide)
        for _ in ("milliseconds", "microseconds", "nanoseconds"):
            times[times >= _LATEST_SECONDS] /= 1_000
        return np.where((times >= 0) & (times < _LATEST_SECONDS), times, np.nan)

    def _read_each(self, values: list[Any], must_decide: bool) -> Floats:
        known = {value: self._read_usual(value) for value in dict.fromkeys(values)}
        if others := [value for value, time in known.items() if time is None and len(value) <= _LONGEST_TEXT]:
            self._decide(others, must_decide)
            known |= {text: self._read_unusual(text) for text in others}
        return np.fromiter(map(known.__getitem__, values), np.float64, len(values))

    def _read_usual(self, value: Any) -> float | None:
        try:
            if isinstance(value, str) and not _EPOCH.fullmatch(value):
                return self._as_seconds(datetime.fromisoformat(value))
            return math.nan if isinstance(value, bool) else float(value)
        except (TypeError, ValueError, OverflowError):
            return None if isinstance(value, str) else math.nan

    def _decide(self, texts: list[str], must_decide: bool) -> None:
        dates = [date for date in map(_DAY_AND_MONTH.match, texts) if date and date[2] != "."]
        if self.day_first is not None or not dates:
            return
        if deciding := next((date for date in dates if max(int(date[1]), int(date[3])) > 12), None):
            self.day_first = int(deciding[1]) > 12
        elif must_decide:
            raise InputError("dates such as 01/02/2026 may have the day or the month first: set `day_first` in the job")

    def _read_unusual(self, text: str) -> float:
        date = _DAY_AND_MONTH.match(text)
        day_first = (date[2] == "." or self.day_first) if date else False
        if date and (day_first is None or int(date[3 if day_first else 1]) > 12):
            return math.nan
        try:
            text = _ZONE_BEFORE_OFFSET.sub(r"\1", text)
            with warnings.catch_warnings(action="error"):  # Of a zone's name that it does not know.
                # Whatever the text leaves out comes from the default, so two defaults show whether it is a whole date.
                first, second = (parser.parse(text, default=datetime(n, n, n), dayfirst=day_first) for n in (4, 8))
            return self._as_seconds(first) if first == second else math.nan
        except (ValueError, ArithmeticError, Warning):
            return math.nan

    def _as_seconds(self, moment: datetime) -> float:
        return (moment if moment.tzinfo else moment.replace(tzinfo=self._zone)).timestamp()


def refuse_day_numbers(times: Floats) -> None:
    """For the first times of a table. As epoch numbers, these would all fall in the 1970s, or in 2600."""
    known = times[~np.isnan(times)]
    for (low, high), form in _DAY_NUMBERS.items():
        if len(known) and low < known.min() and known.max() < high:
            raise InputError(f"the times look like {form}, not epoch seconds: save them as ISO 8601")
