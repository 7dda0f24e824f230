"""Batches from what a program holds: dicts, bytes or a frame."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
import numpy as np

from streamforest.records.batch import Batch, Spans

_ENCODER = msgspec.msgpack.Encoder()


def as_batch(records: Iterable[Any], topic: str, first_offset: int, paths: Sequence[str]) -> Batch:
    """Of a frame, only the columns that may hold `paths` are looked at."""
    if hasattr(records, "columns"):
        import pyarrow as pa  # Slow to import, and of no use to others.

        from streamforest.records.arrow import ArrowTable, choose_columns

        frame: Any = records
        table = pa.table(_without_mixed_columns(frame[choose_columns(frame.columns, paths)]))
        return Batch.of_file(topic, first_offset, np.arange(len(table)), table=ArrowTable(table))
    items = list(records)
    if all(isinstance(item, bytes | str) for item in items):
        values = Spans.of([item.encode() if isinstance(item, str) else item for item in items])
        return Batch.of_file(topic, first_offset, np.arange(len(items)), values)
    items = msgspec.to_builtins(items, enc_hook=_as_builtin)
    try:
        values, format = Spans.of(list(map(_ENCODER.encode, items))), "msgpack"
    except (OverflowError, UnicodeError):  # MessagePack holds no integer over 64 bits, nor half a surrogate pair.
        values, format = Spans.of([json.dumps(item).encode() for item in items]), "json"
    return Batch.of_file(topic, first_offset, np.arange(len(items)), values, format=format)


def _without_mixed_columns(frame: Any) -> Any:
    """A pandas column of objects may hold a stray text among numbers, which must fail only its own row."""
    if not hasattr(frame, "iloc"):
        return frame
    from pandas.api.types import infer_dtype

    if not any(frame.index.names):
        frame = frame.reset_index(drop=True)
    is_mixed = {
        name: infer_dtype(column).startswith("mixed") and column.map(np.isscalar).any()
        for name, column in frame.items()
    }
    return frame.astype(dict.fromkeys(filter(is_mixed.get, is_mixed), "string"))


def _as_builtin(value: Any) -> Any:
    """NumPy's numbers and arrays. Anything else matters only if the job names it, and then fails as a text."""
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas's missing values.
        return None
    return value.tolist() if hasattr(value, "tolist") else str(value)
