"""Numbers, durations and reasons in words."""

import math
from collections.abc import Mapping
from typing import Any

PROBLEMS = {  # By a reason's kind.
    "high": "too high",
    "low": "too low",
    "rising": "rising",
    "falling": "falling",
    "noisy": "far noisier than usual",
    "stuck": "stuck",
    "predicted": "like labelled cases",
    "missed": "without its routine",
    "limit": "at or past its limit",
    "peers": "far from its peers",
    "burst": "in a burst",
    "new": "new",
    "rare": "rare",
}
_UNIT_SECONDS = {"days": 86_400, "hours": 3_600, "minutes": 60}
_RATE_HOURS = {"a second": 1 / 3_600, "a minute": 1 / 60, "an hour": 1, "a day": 24, "a week": 168, "a year": 8_766}
# Numbers in this range are shown whole, and others to three digits.
_LEAST_WHOLE = 100
_MOST_WHOLE = 1e12
_DIGITS = 3
_MOST_DIGITS = 12


def phrase_reason(reason: Mapping[str, Any], unit: str = "") -> str:
    """What is wrong with one field.

    >>> phrase_reason({"field": "rx", "value": None, "typical": 1e4})
    'rx missing, usually 10,000'
    >>> disk = {"field": "disk", "value": 62.0, "typical": 44.0, "low": 43.1, "high": 45.0}
    >>> phrase_reason(disk | {"kind": "rising", "per_hour": 1.2, "seconds": 54_000})
    'disk 62, rising 1.2 an hour for 15 hours, expected 43.1 to 45'
    """
    field = reason["field"]
    kind = reason.get("kind")
    if kind is None:
        return f"{field} {show_number(reason['value'], unit)}, usually {show_number(reason['typical'])}"
    if kind == "burst":
        return _phrase_burst(reason)
    if kind in ("new", "rare"):
        return f"{field} {show_number(reason['value'], unit)}, {kind} for this {reason['noun']}"
    if kind == "limit":
        return f"{field} {show_number(reason['value'], unit)}, {PROBLEMS[kind]} of {show_number(reason['limit'])}"
    if kind == "predicted":
        finding = phrase_reason({**reason, "kind": reason.get("basis")}, unit)
        if isinstance(reason["typical"], str):  # A category's commonest value says little of why this one counts.
            finding = f"{field} {show_number(reason['value'], unit)}"
        return f"{finding}, points to {reason['label']} (probability {reason['probability']:.0%})"
    digits = count_telling_digits(reason["value"], reason["low"], reason["high"])
    value = show_number(reason["value"], unit, digits)
    expected = f"expected {show_number(reason['low'], '', digits)} to {show_number(reason['high'], '', digits)}"
    if reason["low"] == reason["high"]:
        expected = f"usually {show_number(reason['low'], '', digits)}"
    if kind in ("rising", "falling"):
        pace = f"{show_number(abs(reason['per_hour']))} an hour for {phrase_seconds(reason['seconds'])}"
        if "seconds_left" in reason:
            expected += (
                f", and at its limit of {show_number(reason['limit'])} in {phrase_seconds(reason['seconds_left'])}"
            )
        return f"{field} {value}, {kind} {pace}, {expected}"
    if kind == "stuck":
        return f"{field} stuck at {value} for {phrase_seconds(reason['seconds'])}"
    if kind == "missed":
        due = f"was due {phrase_seconds(reason['seconds'])} ago"
        return f"{field} {value}, but its routine move to about {show_number(reason['typical'])} {due}"
    if kind == "unusual":
        return f"{field} {value}, where the rest of the record suggests {show_number(reason['typical'])}"
    return f"{field} {value}, {PROBLEMS[kind]}, {expected}"


def _phrase_burst(reason: Mapping[str, Any]) -> str:
    """
    >>> _phrase_burst({"value": 8.0, "noun": "payments", "seconds": 56.0, "per_hour": 0.08})
    '8 payments in 56 seconds, usually 2 a day'
    """
    rates = {unit: reason["per_hour"] * hours for unit, hours in _RATE_HOURS.items()}
    unit = next((unit for unit, rate in rates.items() if rate >= 1), "a year")
    span = "a second" if reason["seconds"] < 1.5 else phrase_seconds(reason["seconds"])
    return f"{reason['value']:,.0f} {reason['noun']} in {span}, usually {max(rates[unit], 1):,.0f} {unit}"


def phrase_fleet(n_members: int, tags: Mapping[str, str], reason: Mapping[str, Any] | None) -> str:
    """What a group of entities has in common. Without a reason, they are silent.

    >>> phrase_fleet(20, {"team": "shop"}, {"field": "mem", "value": 57.0, "typical": 45.0, "kind": "high"})
    '20 entities with team=shop: mem too high'
    """
    shared = ", ".join(f"{name}={printable(value)}" for name, value in tags.items())
    who = f"{n_members:,} entities with {shared}" if shared else f"{n_members:,} entities"
    if reason is None:
        return f"{who}: silent"
    return f"{who}: {reason['field']} {PROBLEMS.get(reason.get('kind', ''), 'unusual')}"


def phrase_seconds(seconds: float) -> str:
    """In the largest unit of which there are two, so that it is always plural."""
    for unit, size in _UNIT_SECONDS.items():
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} seconds"


def show_number(value: float | str | None, unit: str = "", digits: int = _DIGITS) -> str:
    if value is None:
        return "missing"
    if isinstance(value, str):
        return printable(value)
    is_whole = max(_LEAST_WHOLE, 10 ** (digits - 1)) <= abs(value) < _MOST_WHOLE
    return (f"{value:,.0f}" if is_whole else f"{value:.{digits}g}") + unit


def printable(text: str) -> str:
    """A record's text must not steer the terminal."""
    return text if text.isprintable() else repr(text)


def count_telling_digits(value: float, low: float, high: float) -> int:
    """Enough to tell the ends of a narrow range apart."""
    width = high - low or abs(value - low)
    if not 0 < width < abs(high):
        return _DIGITS
    return min(max(math.ceil(math.log10(abs(high) / width)) + 1, _DIGITS), _MOST_DIGITS)
