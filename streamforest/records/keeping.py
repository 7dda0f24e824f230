"""`output.keep`: writing some of each record's values, as they are, in one line of JSON."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from streamforest.job import MAX_PATH_PARTS
from streamforest.job.sections import OMITTED
from streamforest.records.batch import Spans
from streamforest.records.buffers import as_array
from streamforest.records.encode import define_object
from streamforest.records.values import as_plain

MAX_KEPT_BYTES = 8 * 1024  # Of one record's values. Each open incident has them in every checkpoint.
_CONTAINERS = dict, list, tuple

log = logging.getLogger(__name__)


class KeptWriter:
    """What is too large, or is more than JSON can hold, is left out and named. Its record is scored all the same."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._paths = paths
        self._struct = define_object(tuple(paths))
        self._encoder = msgspec.json.Encoder(enc_hook=as_plain)
        self._warned_of: set[str] = set()

    def write(self, columns: Sequence[Sequence[Any]]) -> Spans:
        """From each path's values. Each span ends with its line break."""
        if all(map(_are_storable, columns)):
            with suppress(TypeError, ValueError):
                lines = split_lines(self._encoder.encode_lines(map(self._struct, *columns)))
                if lines.lengths.max(initial=0) <= MAX_KEPT_BYTES:
                    return lines
        return Spans.of([self._write_one(values) for values in zip(*columns, strict=True)])

    def _write_one(self, values: Sequence[Any]) -> bytes:
        texts = dict(zip(self._paths, map(self._encode, values), strict=True))
        omitted = [path for path, text in texts.items() if text is None]
        largest_last = sorted((path for path in texts if texts[path]), key=lambda path: len(texts[path] or b""))
        while True:
            record: dict[str, Any] = {
                path: None if path in omitted else msgspec.Raw(text or b"") for path, text in texts.items()
            }
            line = self._encoder.encode(record | {OMITTED: omitted} if omitted else record) + b"\n"
            if len(line) <= MAX_KEPT_BYTES or not largest_last:
                self._warn(omitted)
                return line
            omitted.append(largest_last.pop())

    def _encode(self, value: Any) -> bytes | None:
        try:
            return self._encoder.encode(value) if _is_storable(value) else None
        except (TypeError, ValueError):  # Such as half of a surrogate pair.
            return None

    def _warn(self, omitted: list[str]) -> None:
        for path in set(omitted) - self._warned_of:
            self._warned_of.add(path)
            log.warning("some results lack the kept field %r: it is too large, or JSON cannot hold it", path)


def split_lines(lines: bytes) -> Spans:
    """Each with its line break."""
    spans = Spans.of_lines(lines, np.flatnonzero(as_array(lines) == ord("\n")))
    return spans._replace(lengths=spans.lengths + 1)


def _are_storable(values: Sequence[Any]) -> bool:
    has_containers = any(issubclass(kind, _CONTAINERS) for kind in set(map(type, values)))
    return not has_containers or all(map(_is_storable, values))


def _is_storable(value: Any, depth: int = 0) -> bool:
    """A checkpoint may hold it. There depth is limited, and a key that starts with NUL marks an object of our own."""
    if not isinstance(value, _CONTAINERS):
        return True
    if isinstance(value, dict):
        if any(isinstance(key, str) and key.startswith("\0") for key in value):
            return False
        value = value.values()
    return depth < MAX_PATH_PARTS and all(_is_storable(item, depth + 1) for item in value)
