"""Reading the topics `<name>.incidents` and `<name>.notices`. A message that is not the job's stops nothing."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from streamforest.online.incidents.events import Event, Notice
from streamforest.records.batch import Batch

_JSON_EVENTS = msgspec.json.Decoder(Event)
_MSGPACK_EVENTS = msgspec.msgpack.Decoder(Event)
_NOTICES = msgspec.json.Decoder(Notice)

_Message = TypeVar("_Message")

log = logging.getLogger(__name__)


class _Reason(msgspec.Struct):
    """What every reason has."""

    field: str
    value: Any
    typical: Any
    kind: str | None = None


def decode_events(batch: Batch) -> list[Event]:
    """Each message tells its own format, since `output.format` may have been changed."""
    return _decode_all(batch, _decode_event)


def decode_notices(batch: Batch) -> list[Notice]:
    return _decode_all(batch, _decode_notice)


def _decode_all(batch: Batch, decode: Callable[[bytes], _Message]) -> list[_Message]:
    values = [value for value in batch.values.to_list() if value]
    messages = []
    for value in values:
        with suppress(ValueError, RecursionError):
            messages.append(decode(value))
    if n_skipped := len(values) - len(messages):
        log.warning("skipped messages of %s that are not incident events: %d", batch.topic, n_skipped)
    return messages


def _decode_event(value: bytes) -> Event:
    event = (_JSON_EVENTS if value.startswith(b"{") else _MSGPACK_EVENTS).decode(value)
    _check(event)
    return event


def _decode_notice(value: bytes) -> Notice:
    notice = _NOTICES.decode(value)
    _check(notice.event)
    return notice


def _check(event: Event) -> None:
    """Raises ValueError unless it has all that grouping and the console rely on."""
    if event.time.tzinfo is None or event.started.tzinfo is None:
        raise ValueError("a time has no zone")
    msgspec.convert(event.reasons, list[_Reason])
