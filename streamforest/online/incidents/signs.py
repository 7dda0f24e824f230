"""Telling whether incidents are alike, by their reasons."""

import math
from collections.abc import Iterable, Sequence
from itertools import chain

from streamforest.detectors.reasons import MOST_REASONS
from streamforest.online.step import Reason

_GRAVE_WIDTHS = 0.5  # Of its expected range. A field that is less far outside may only have followed another.


def find_sign(reason: Reason) -> str:
    """Which field is wrong, and which way. Reasons with the same sign are alike.

    >>> find_sign({"field": "cpu", "value": 97.0, "typical": 21.5, "kind": "rising"})
    'cpu up'
    """
    kind = reason.get("kind")
    if kind in ("noisy", "stuck", "missed", "limit", "new", "rare"):
        return f"{reason['field']} {kind}"
    if kind == "predicted":  # Apart from the detector's, so that dismissing one hides no other.
        return f"{reason['field']} predicted"
    if not find_move(reason):
        return f"{reason['field']} is {reason.get('value')}"
    return f"{reason['field']} {'up' if reason['value'] > reason['typical'] else 'down'}"


def find_main_sign(reasons: Sequence[Reason], kind: str) -> str:
    """For an incident of this kind."""
    return find_sign(reasons[0]) if reasons else kind


def find_move(reason: Reason, value: float | None = None) -> float:
    """How far the reason's value, or this later one, is from what is typical. 0 if they are not numbers."""
    value = reason.get("value") if value is None else value
    typical = reason.get("typical")
    return abs(value - typical) if isinstance(value, float) and isinstance(typical, float) else 0.0


def choose_reasons(*candidates: Iterable[Reason]) -> list[Reason]:
    """The first of each field's, and no more than are published."""
    chosen: dict[str, Reason] = {}
    for reason in chain(*candidates):
        chosen.setdefault(reason["field"], reason)
    return list(chosen.values())[:MOST_REASONS]


def list_moved(reasons: Sequence[Reason]) -> list[Reason]:
    """The first, and any others whose fields have moved."""
    return [*reasons[:1], *(reason for reason in reasons[1:] if reason.get("kind") not in ("unusual", "predicted"))]


def list_grave(reasons: Sequence[Reason]) -> list[Reason]:
    """The first, and any others that might have paged by themselves. A group or a verdict must cover them all."""
    return [*reasons[:1], *filter(is_grave, reasons[1:])]


def is_still_wrong(reason: Reason, value: float) -> bool:
    """Whether a later value of its field is at least half as far out, on the same side."""
    is_no_move = reason.get("kind") in ("limit", "noisy", "missed", "stuck", "predicted")
    if is_no_move or not (find_move(reason) and math.isfinite(value)):
        return False
    return bool((value - reason["typical"]) / (reason["value"] - reason["typical"]) >= 1 / 2)


def is_grave(reason: Reason) -> bool:
    if reason.get("kind") not in ("high", "low"):
        return reason.get("kind") not in (None, "unusual", "predicted")
    if not all(isinstance(reason.get(name), float) for name in ("value", "low", "high")):
        return True  # JSON has null in place of infinity.
    outside = max(reason["value"] - reason["high"], reason["low"] - reason["value"])
    return bool(outside >= _GRAVE_WIDTHS * (reason["high"] - reason["low"]))
