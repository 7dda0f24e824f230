"""Avro in Confluent's framing: a zero, the id of the writer's schema, and the record."""

import json
from collections.abc import Mapping
from io import BytesIO
from typing import Any

import numpy as np

from streamforest.errors import JobError
from streamforest.records.batch import Spans

try:
    import fastavro
except ImportError:
    fastavro = None  # type: ignore[assignment]

_HEADER_BYTES = 5


def require_avro() -> None:
    if fastavro is None:
        raise JobError("`input.format: avro` needs the extra: pip install 'streamforest[avro]'")


def find_schema_ids(values: Spans) -> set[int]:
    data, starts = np.frombuffer(values.data, np.uint8), values.starts[values.lengths >= _HEADER_BYTES]
    numbers = data[starts[data[starts] == 0, None] + np.arange(1, _HEADER_BYTES)].view(">u4")
    return set(np.unique(numbers).tolist())


def parse_schema(texts: list[str]) -> Any:
    """The last of `texts`, which may name the others. Times are left as the numbers that they are stored as."""

    def without_times(node: dict[str, Any]) -> dict[str, Any]:
        return node if node.get("logicalType") == "decimal" else {k: v for k, v in node.items() if k != "logicalType"}

    named: dict[str, Any] = {}
    return [fastavro.parse_schema(json.loads(text, object_hook=without_times), named) for text in texts][-1]


def read_record(record: bytes, schemas: Mapping[int, Any]) -> Any:
    """Fields are found by name under the writer's own schema, so schemas may evolve freely."""
    if len(record) < _HEADER_BYTES or record[0]:
        raise ValueError("it does not start with a zero and a schema id")
    if (schema := schemas.get(int.from_bytes(record[1:_HEADER_BYTES]))) is None:
        raise ValueError("the registry has no Avro schema with its id")
    try:
        return fastavro.schemaless_reader(BytesIO(record[_HEADER_BYTES:]), schema)
    except (EOFError, LookupError, ValueError, ArithmeticError, MemoryError):
        raise ValueError("it does not fit its schema") from None
