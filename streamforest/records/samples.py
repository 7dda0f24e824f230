"""Whole records of any format, and which format a message is in: what proposing a job needs."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from streamforest.job import MAX_PATH_PARTS
from streamforest.records.batch import NULL, Batch, Spans
from streamforest.records.formats.influx import is_line_protocol, read_influx_samples
from streamforest.records.parsed import Sample
from streamforest.records.scanner.batches import Scanner
from streamforest.records.scanner.tokens import decode_tokens


def guess_format(message: bytes) -> str | None:
    """json, msgpack, influx or otlp."""
    if message.startswith(b"\n") or b'"resourceMetrics"' in message:
        from streamforest.records.formats.otlp import is_otlp  # Protobuf is slow to import.

        if is_otlp(message):
            return "otlp"
    for format in ("json", "msgpack"):
        if _read_documents(Spans.of([message]), format):
            return format
    return "influx" if is_line_protocol(message) else None


def read_samples(batch: Batch, format: str) -> list[Sample]:
    """Of a format that `guess_format` gives. What cannot be read is left out."""
    rows = np.flatnonzero(batch.values.lengths != NULL)
    if format == "influx":
        return list(read_influx_samples(batch, rows))
    if format == "otlp":
        from streamforest.records.formats.otlp import read_otlp_samples

        return list(read_otlp_samples(batch, rows))
    found = _read_documents(batch.values.take(rows), format)
    return [Sample(int(rows[message]), flatten(record)) for message, record in found]


def flatten(record: dict[Any, Any]) -> dict[str, Any]:
    """By path. An array stays whole, unless it holds objects."""
    return dict(_walk(record, "", MAX_PATH_PARTS))


def _walk(record: dict[Any, Any], prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    for key, value in record.items() if depth else ():
        if isinstance(value, dict):
            yield from _walk(value, f"{prefix}{key}.", depth - 1)
        elif isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
            for index, item in enumerate(value):
                yield from _walk(item, f"{prefix}{key}[{index}].", depth - 1)
        else:
            yield f"{prefix}{key}", value


def _read_documents(messages: Spans, format: str) -> list[tuple[int, dict[Any, Any]]]:
    """Each record that can be read, with its message's place."""
    scanned = Scanner([], [], gives_records=True).scan(messages, format)
    starts, ends = scanned.tokens[0]
    records, _ = decode_tokens(messages.data, starts, ends, format)
    found = zip(scanned.messages.tolist(), records, strict=True)
    return [(message, record) for message, record in found if isinstance(record, dict)]
