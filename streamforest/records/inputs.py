"""Batches from what a program holds: dicts, bytes or a frame."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import msgspec

from streamforest.errors import InputError
from streamforest.records.batch import Batch, Spans, Table
from streamforest.records.objects import as_builtins, spell_as_json

Library = Literal["pandas", "polars"]

_ENCODER = msgspec.msgpack.Encoder()
_ENCODED = bytes, bytearray, memoryview, str


def find_library(records: Any) -> Library | None:
    """None unless they are a frame."""
    if hasattr(records, "iloc") and hasattr(records, "columns"):
        return "pandas"
    return "polars" if hasattr(records, "get_columns") else None


def as_batch(records: Iterable[Any], topic: str, first_offset: int, paths: Sequence[str]) -> Batch:
    """Of a frame, only the columns that may hold `paths` are looked at."""
    if find_library(records):
        frame: Any = records
        return Batch.of_records(topic, first_offset, len(frame), table=_read_frame(frame, paths))
    if hasattr(records, "iloc") or hasattr(type(records), "columns"):
        raise InputError(f"records are dicts, bytes, or a pandas or polars DataFrame, not a {type(records).__name__}")
    encoded, format = _encode(list(records))
    return Batch.of_records(topic, first_offset, len(encoded), Spans.of(encoded), format=format)


def _encode(items: list[Any]) -> tuple[list[bytes], str | None]:
    """Each item's bytes, and their format unless it is the job's."""
    kinds = set(map(type, items))
    has_mappings = dict in kinds or any(issubclass(kind, Mapping) for kind in kinds)
    if not has_mappings and any(issubclass(kind, _ENCODED) for kind in kinds):
        return list(map(_as_bytes, items)), None
    try:
        return list(map(_ENCODER.encode, as_builtins(items))), "msgpack"
    except Exception:  # MessagePack holds no integer over 64 bits, nor half a surrogate pair, and objects may fail.
        return [spell_as_json(item).encode() for item in items], "json"


def _as_bytes(item: Any) -> bytes:
    """What is neither bytes nor text becomes an empty record, which cannot be read."""
    if isinstance(item, bytes | bytearray | memoryview):
        return bytes(item)
    return item.encode(errors="surrogatepass") if isinstance(item, str) else b""


def _read_frame(frame: Any, paths: Sequence[str]) -> Table:
    """Numbers that are spelt as text have a decimal point, so that no cell decides how another is read."""
    from streamforest.records.arrow import ArrowTable, choose_columns  # Slow to import, and of no use to others.
    from streamforest.records.numbers import NumberReader

    chosen = frame[list(dict.fromkeys(choose_columns(frame.columns, paths)))]
    if find_library(frame) == "pandas":
        from streamforest.records.frames import convert_frame

        table = convert_frame(chosen, paths)
    else:
        table = chosen.to_arrow()  # Without polars's own views of text, from which Arrow cannot take rows.
    return ArrowTable(table, NumberReader(decimal_mark="."), trims=False)
