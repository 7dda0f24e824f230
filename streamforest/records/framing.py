"""Confluent's framing, which Avro, Protobuf and JSON Schema share.

A prefix names the writer's schema: a zero and a 4-byte id, or a one and a 16-byte GUID. It comes before the record, or
else is the value of a header. In Protobuf, indexes follow it that pick one of the schema's message types.
"""

from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple, Self, TypeVar
from uuid import UUID

import numpy as np

from streamforest.records.batch import Batch, Spans
from streamforest.records.buffers import as_array
from streamforest.records.headers import SCHEMA_HEADER, read_headers

SchemaId = int | UUID
Schemas = Mapping[SchemaId, Any]
_Schema = TypeVar("_Schema")

_ID_MAGIC = 0
_GUID_MAGIC = 1
_PREFIX_BYTES = {_ID_MAGIC: 5, _GUID_MAGIC: 17}
FIRST_BYTES = bytes(_PREFIX_BYTES.keys())
_NO_PREFIX = b"\xff"  # In place of a damaged header, so that the record's own first bytes are not taken for an id.
_MAX_PROBLEM_CHARACTERS = 200


class Unusable(NamedTuple):
    """In place of a schema. Its records are dead letters."""

    reason: str  # Follows "its schema 7".

    @classmethod
    def of(cls, error: Exception) -> Self:
        return cls(f"cannot be used: {ascii(error)[:_MAX_PROBLEM_CHARACTERS]}")


def prefixed_values(batch: Batch, *, has_indexes: bool = False) -> Spans:
    """The batch's values, with each prefix that came in a header put before its record."""
    if batch.headers is None or SCHEMA_HEADER not in batch.headers.data:
        return batch.values

    @cache  # A producer often gives every record the same headers.
    def find_prefix(headers: bytes) -> bytes:
        prefix = read_headers(headers).get(SCHEMA_HEADER)
        if prefix is None:
            return b""
        size = measure_prefix(prefix)
        is_sound = size > 0 and (has_indexes or len(prefix) == size)
        return prefix if is_sound else _NO_PREFIX

    values = []
    for headers, value in zip(batch.headers.to_list(), batch.values.to_list(), strict=True):
        values.append(None if value is None else find_prefix(headers or b"") + value)
    return Spans.of_optional(values)


def strip_prefixes(values: Spans) -> Spans:
    """For JSON, which never starts as a prefix does. No bytes are copied."""
    if not values.data:
        return values
    first_bytes = as_array(values.data).take(values.starts, mode="clip")
    if not ((first_bytes <= _GUID_MAGIC) & (values.lengths > 0)).any():
        return values
    sizes = np.zeros(len(first_bytes), np.int64)
    for magic, size in _PREFIX_BYTES.items():
        sizes[(first_bytes == magic) & (values.lengths > size)] = size
    return Spans(values.data, values.starts + sizes, values.lengths - sizes)


def find_schema_ids(batch: Batch) -> set[SchemaId]:
    values = prefixed_values(batch, has_indexes=True)
    data = as_array(values.data)

    def bytes_after(magic: int) -> Any:
        size = _PREFIX_BYTES[magic]
        starts = values.starts[values.lengths >= size]
        starts = starts[data[starts] == magic]
        return data[starts[:, None] + np.arange(1, size)]

    ids = np.unique(bytes_after(_ID_MAGIC).view(">u4")).tolist()
    guids = set(bytes_after(_GUID_MAGIC).view("V16").ravel().tolist())
    return {*ids, *(UUID(bytes=guid) for guid in guids)}


def measure_prefix(message: bytes) -> int:
    """0 if it has none."""
    size = _PREFIX_BYTES.get(message[0], 0) if message else 0
    return size if len(message) >= size else 0


def read_schema_id(message: bytes, size: int) -> SchemaId:
    """`size` is its prefix's."""
    return int.from_bytes(message[1:size]) if message[0] == _ID_MAGIC else UUID(bytes=message[1:size])


def find_schema(message: bytes, schemas: Schemas, kind: type[_Schema]) -> tuple[SchemaId, _Schema, bytes]:
    """Its schema's id, that schema, and what follows the prefix. A ValueError tells why there is none of that kind."""
    size = measure_prefix(message)
    if not size:
        raise ValueError("neither its first bytes nor its headers hold a schema id")
    schema_id = read_schema_id(message, size)
    schema = schemas.get(schema_id)
    if isinstance(schema, kind):
        return schema_id, schema, message[size:]
    if schema is None:
        raise ValueError(f"its schema {schema_id} is not known")
    if isinstance(schema, Unusable):
        raise ValueError(f"its schema {schema_id} {schema.reason}")
    raise ValueError(f"its schema {schema_id} is for `format: {schema.format}`")
