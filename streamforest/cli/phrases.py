"""Reasons in words."""

from collections.abc import Iterable, Mapping
from typing import Any


def phrase(reasons: Iterable[Mapping[str, Any]]) -> str:
    """
    >>> phrase([{"field": "cpu", "value": 97.04, "typical": 21.5}, {"field": "rx", "value": None, "typical": 12345.6}])
    'cpu 97, usually 21.5; rx missing, usually 12,346'
    """
    return "; ".join(f"{each['field']} {_show(each['value'])}, usually {_show(each['typical'])}" for each in reasons)


def _show(value: float | None) -> str:
    if value is None:
        return "missing"
    return f"{value:,.0f}" if 100 <= abs(value) < 1e12 else f"{value:.3g}"
