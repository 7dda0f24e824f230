"""Reading the two spellings of a time that logs have, without a Python object for each."""

from datetime import tzinfo

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import inline, kernel
from streamforest.records.buffers import Bytes, as_array

_SPACE, _PLUS, _MINUS, _DOT, _SLASH, _ZERO, _NINE, _COLON, _T, _Z, _OPEN, _CLOSE = b" +-./09:TZ[]"
_MONTH_NAMES = as_array(b"JanFebMarAprMayJunJulAugSepOctNovDec").reshape(12, 3)
_DAYS_BEFORE_MONTH = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_FIRST_YEAR = 1970
_LAST_YEAR = 2200  # A float holds the microseconds until then exactly.
_ISO_LENGTH = len("2026-01-02T03:04:05")
_LOG_LENGTH = len("02/Jan/2026:03:04:05 +0000")
_WRONG = -(10**12)  # So negative that any sum with it is too.


def is_utc(zone: tzinfo) -> bool:
    return str(zone) == "UTC"


def read_dates(texts: list[str], *, is_utc: bool) -> NDArray[np.float64]:
    """Epoch seconds of `2026-01-02T03:04:05.678+01:00` and `02/Jan/2026:03:04:05 +0100`, and NaN for anything else.

    A time without an offset is read only if `is_utc`. As in `datetime`, what is finer than a microsecond is cut off.
    """
    data = as_array("".join(texts).encode("ascii", "replace"))
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    ends = np.cumsum(lengths)
    return read_dates_at(data, ends - lengths, ends, is_utc)


@kernel
def read_dates_at(data: Bytes, starts: NDArray[np.int64], ends: NDArray[np.int64], is_utc: bool) -> NDArray[np.float64]:
    """The same, for stretches of a buffer."""
    seconds = np.empty(len(starts))
    for row in range(len(starts)):
        seconds[row] = _read(data, starts[row], ends[row], is_utc)
    return seconds


@inline
def _read(data: Bytes, start: int, end: int, is_utc: bool) -> float:
    if end - start < _ISO_LENGTH:
        return np.nan
    if data[start + 4] == _MINUS:
        return _read_iso(data[start:end], is_utc)
    if data[start] == _OPEN and data[end - 1] == _CLOSE:  # As Apache writes it.
        return _read_log_time(data[start + 1 : end - 1])
    return _read_log_time(data[start:end])


@inline
def _read_iso(text: Bytes, is_utc: bool) -> float:
    if text[7] != _MINUS or (text[10] != _T and text[10] != _SPACE):
        return np.nan
    seconds = _read_day(_read_digits(text, 0, 4), _read_digits(text, 5, 2), _read_digits(text, 8, 2))
    seconds += _read_clock(text, 11)
    place = _ISO_LENGTH
    microseconds = 0
    if place + 1 < len(text) and text[place] == _DOT and _ZERO <= text[place + 1] <= _NINE:
        place += 1
        unit = 100_000
        while place < len(text) and _ZERO <= text[place] <= _NINE:
            microseconds += unit * _read_digits(text, place, 1)
            unit //= 10
            place += 1
    seconds += _read_offset(text[place:], is_utc)
    return (seconds * 1_000_000 + microseconds) / 1e6 if seconds >= 0 else np.nan


@inline
def _read_log_time(text: Bytes) -> float:
    if len(text) != _LOG_LENGTH or text[2] != _SLASH or text[6] != _SLASH or text[11] != _COLON or text[20] != _SPACE:
        return np.nan
    month = 0
    for index in range(len(_MONTH_NAMES)):
        if (
            text[3] == _MONTH_NAMES[index, 0]
            and text[4] == _MONTH_NAMES[index, 1]
            and text[5] == _MONTH_NAMES[index, 2]
        ):
            month = index + 1
    seconds = _read_day(_read_digits(text, 7, 4), month, _read_digits(text, 0, 2))
    seconds += _read_clock(text, 12) + _read_offset(text[21:], False)
    return seconds if seconds >= 0 else np.nan


@inline
def _read_day(year: int, month: int, day: int) -> int:
    """The epoch seconds at its start."""
    if not (_FIRST_YEAR <= year <= _LAST_YEAR and 1 <= month <= 12):
        return _WRONG
    has_leap_day = _count_leap_years(year) > _count_leap_years(year - 1)
    first = _DAYS_BEFORE_MONTH[month - 1] + (has_leap_day and month > 2)
    n_days = _DAYS_BEFORE_MONTH[month] + (has_leap_day and month >= 2) - first
    if not 1 <= day <= n_days:
        return _WRONG
    before_year = 365 * (year - _FIRST_YEAR) + _count_leap_years(year - 1) - _count_leap_years(_FIRST_YEAR - 1)
    return int(86_400 * (before_year + first + day - 1))


@inline
def _count_leap_years(last: int) -> int:
    return last // 4 - last // 100 + last // 400


@inline
def _read_clock(text: Bytes, start: int) -> int:
    second = _read_digits(text, start + 6, 2)
    if text[start + 2] != _COLON or text[start + 5] != _COLON or not 0 <= second < 60:
        return _WRONG
    seconds = _read_hour_and_minute(text, start, start + 3)
    return seconds + second


@inline
def _read_offset(text: Bytes, is_utc: bool) -> int:
    """The seconds to add for `Z`, `+01:00` or `+0100`."""
    if (len(text) == 0 and is_utc) or (len(text) == 1 and text[0] == _Z):
        return 0
    is_signed = len(text) > 0 and (text[0] == _PLUS or text[0] == _MINUS)
    if not (is_signed and (len(text) == 5 or (len(text) == 6 and text[3] == _COLON))):
        return _WRONG
    seconds = _read_hour_and_minute(text, 1, len(text) - 2)
    return -seconds if text[0] == _PLUS and seconds >= 0 else seconds


@inline
def _read_hour_and_minute(text: Bytes, hour_start: int, minute_start: int) -> int:
    hour = _read_digits(text, hour_start, 2)
    minute = _read_digits(text, minute_start, 2)
    return 3_600 * hour + 60 * minute if 0 <= hour < 24 and 0 <= minute < 60 else _WRONG


@inline
def _read_digits(text: Bytes, start: int, count: int) -> int:
    number = 0
    for place in range(start, start + count):
        if not _ZERO <= text[place] <= _NINE:
            return _WRONG
        number = 10 * number + int(np.int64(text[place])) - _ZERO
    return number
