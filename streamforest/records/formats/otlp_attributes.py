"""OTLP's attributes as plain values. Each encoded set is parsed once, however often it comes."""

import hashlib
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from opentelemetry.proto.common.v1.common_pb2 import InstrumentationScope
from opentelemetry.proto.metrics.v1 import metrics_pb2
from opentelemetry.proto.resource.v1.resource_pb2 import Resource

from streamforest.records.buffers import as_array
from streamforest.records.formats.otlp_layout import EXPONENTIAL_ATTRIBUTES, HISTOGRAM_ATTRIBUTES
from streamforest.records.formats.words import factorize_words
from streamforest.records.values import Coded

_PLAIN_KINDS = {"string_value", "bool_value", "int_value", "double_value"}
_POINT_CLASSES: dict[bytes, Any] = {  # By the tag of their attributes.
    bytes([HISTOGRAM_ATTRIBUTES]): metrics_pb2.HistogramDataPoint,
    bytes([EXPONENTIAL_ATTRIBUTES]): metrics_pb2.ExponentialHistogramDataPoint,
}
_KEPT_BYTES = 8 << 20  # Of encoded attributes: some tens of thousands of hosts.
_ENTRY_BYTES = 128  # Counted for each set, so that tiny ones are not kept without end.


class Attributes(NamedTuple):
    values: dict[str, Any]  # Without arrays, maps and bytes.
    hash: int  # Of all of them, in any order and either encoding.


_MALFORMED = Attributes({}, 0)


class Sets:
    """Sets of attributes, of which few are distinct."""

    def __init__(self, codes: NDArray[np.intp], distinct: list[Attributes]) -> None:
        self.codes = codes
        self.distinct = distinct
        self.keys: set[str] = set().union(*(attributes.values for attributes in distinct))

    def find_hashes(self) -> NDArray[np.uint64]:
        return np.array([attributes.hash for attributes in self.distinct], np.uint64)[self.codes]

    def find_malformed(self) -> NDArray[np.bool_]:
        return np.array([attributes is _MALFORMED for attributes in self.distinct], np.bool_)[self.codes]

    def read(self, key: str, places: NDArray[np.intp]) -> Coded:
        return Coded(self.codes[places], [attributes.values.get(key) for attributes in self.distinct])


class SetReader(dict[bytes, Attributes]):
    """It remembers sets by their encoding, and starts afresh when it is full."""

    def __init__(self, parse: Callable[[bytes], Attributes]) -> None:
        self._parse = parse
        self._n_bytes = 0

    def read(self, data: bytes, starts: NDArray[np.int64], ends: NDArray[np.int64]) -> Sets:
        codes, firsts = factorize_words(as_array(data), starts, ends)
        bounds = zip(starts[firsts].tolist(), ends[firsts].tolist(), strict=True)
        return Sets(codes, [self[data[start:end]] for start, end in bounds])

    def __missing__(self, encoded: bytes) -> Attributes:
        if self._n_bytes > _KEPT_BYTES:
            self.clear()
            self._n_bytes = 0
        self._n_bytes += len(encoded) + _ENTRY_BYTES
        try:
            self[encoded] = self._parse(encoded)
        except DecodeError:
            self[encoded] = _MALFORMED
        return self[encoded]


def parse_resource(encoded: bytes) -> Attributes:
    return _read(Resource.FromString(encoded).attributes)


def parse_scope(encoded: bytes) -> Attributes:
    scope = InstrumentationScope.FromString(encoded)
    return _read(scope.attributes, scope.name, scope.version)


def parse_point(encoded: bytes) -> Attributes:
    """Of the part of a data point that holds its attributes."""
    return _read(_POINT_CLASSES.get(encoded[:1], metrics_pb2.NumberDataPoint).FromString(encoded).attributes)


def _read(pairs: Iterable[Any], *names: str) -> Attributes:
    values = {pair.key: _read_value(pair.value) for pair in pairs}
    plain = {key: value for key, value in values.items() if isinstance(value, str | int | float)}
    digest = hashlib.blake2b(repr((names, sorted(values.items()))).encode(), digest_size=8).digest()
    return Attributes(plain, int.from_bytes(digest))


def _read_value(value: Any) -> Any:
    kind = value.WhichOneof("value")
    return getattr(value, kind) if kind in _PLAIN_KINDS else value.SerializeToString(deterministic=True)
