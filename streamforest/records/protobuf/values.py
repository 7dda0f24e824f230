"""From a parsed message to plain values. Only the wanted fields are touched, which is most of the speed."""

from base64 import b64encode
from collections.abc import Callable
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any

from google.protobuf.json_format import MessageToDict

from streamforest.records.debezium import EVENT_KEYS, may_be_change
from streamforest.records.decimals import read_decimal
from streamforest.records.wanted import Wanted

Convert = Callable[[Any], Any]

_NANOS_PER_UNIT = 1e9
_WRAPPED = "Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String"


def _read_seconds(message: Any) -> Any:
    return message.seconds + message.nanos / _NANOS_PER_UNIT


def _read_decimal(message: Any) -> float | None:
    return read_decimal(message.value, message.scale)


def _read_date(message: Any) -> float | None:
    """None for one that is only a year, say, or a birthday."""
    try:
        return datetime(message.year, message.month, message.day, tzinfo=UTC).timestamp()
    except ValueError:
        return None


_SPECIAL_TYPES: dict[str, Convert] = {
    **{f"google.protobuf.{kind}Value": attrgetter("value") for kind in _WRAPPED},
    **{f"google.protobuf.{name}": MessageToDict for name in ("Struct", "Value", "ListValue")},
    "google.protobuf.Timestamp": _read_seconds,
    "google.protobuf.Duration": _read_seconds,
    "google.type.Date": _read_date,
    "google.type.Decimal": attrgetter("value"),
    "google.type.Money": lambda money: money.units + money.nanos / _NANOS_PER_UNIT,
    "confluent.type.Decimal": _read_decimal,
}


def plan_conversion(descriptor: Any, wanted: Wanted) -> Convert:
    """For the type of a whole Kafka message."""
    also = EVENT_KEYS if may_be_change(descriptor.fields_by_name) else ()
    return _Planner(wanted).plan_message(descriptor, also)


class _Planner:
    def __init__(self, wanted: Wanted) -> None:
        self._wanted = wanted
        self._plans: dict[str, Convert] = {}  # By type, since a type may contain itself.

    def plan_message(self, descriptor: Any, also: tuple[str, ...] = ()) -> Convert:
        if descriptor.full_name in _SPECIAL_TYPES:
            return _SPECIAL_TYPES[descriptor.full_name]
        if descriptor.name == "VariableScaleDecimal":  # Debezium's, which is nested in each type that has one.
            return _read_decimal
        if descriptor.full_name in self._plans:
            return self._plans[descriptor.full_name]
        plain: list[str] = []
        others: list[tuple[str, bool, Convert | None]] = []

        def convert(message: Any) -> dict[str, Any]:
            record = {name: getattr(message, name) for name in plain}
            for name, may_be_unset, convert_value in others:
                if not may_be_unset or message.HasField(name):
                    value = getattr(message, name)
                    record[name] = convert_value(value) if convert_value else value
                elif name in also:
                    record[name] = None
            return record

        self._plans[descriptor.full_name] = convert
        for field in descriptor.fields:
            if field.name in also or self._wanted.has(field.name):
                planner = _Planner(Wanted()) if self._wanted.is_kept(field.name) else self
                convert_value = planner._plan_field(field)
                if convert_value or field.has_presence:
                    others.append((field.name, field.has_presence, convert_value))
                else:
                    plain.append(field.name)  # In proto3, its zero is not written, and is a value all the same.
        return convert

    def _plan_field(self, field: Any) -> Convert | None:
        """None if its value is plain already."""
        if field.message_type and field.message_type.GetOptions().map_entry:
            convert_entry = self._plan_value(field.message_type.fields_by_name["value"]) or (lambda value: value)
            return lambda entries: {str(key): convert_entry(entries[key]) for key in entries}
        convert = self._plan_value(field)
        if not field.is_repeated:
            return convert
        return (lambda items: list(map(convert, items))) if convert else list

    def _plan_value(self, field: Any) -> Convert | None:
        if field.message_type:
            return self.plan_message(field.message_type)
        if field.enum_type:
            names = {value.number: value.name for value in reversed(field.enum_type.values)}  # The first alias wins.
            return lambda number: names.get(number, number)
        if field.type != field.TYPE_BYTES:
            return None
        if self._wanted.is_number(field.name):
            return lambda _: None  # Its base64 may look like a number.
        return lambda data: b64encode(data).decode()
