"""Turning columns of scores into one encoded result for each record."""

from collections.abc import Iterable, Mapping
from functools import cache
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamforest.job import Format
from streamforest.records.batch import Spans

_JSON, _MSGPACK = msgspec.json.Encoder(), msgspec.msgpack.Encoder()


def record_ids(topic: str, partitions: NDArray[np.int32], offsets: NDArray[np.int64]) -> list[str]:
    """topic/partition/offset for each record."""
    ids: list[str] = []
    for start, end in pairwise([*np.flatnonzero(np.diff(partitions, prepend=-1)).tolist(), len(offsets)]):
        prefix = f"{topic}/{partitions[start]}/"
        ids += [f"{prefix}{offset}" for offset in offsets[start:end].tolist()]
    return ids


def make_results(columns: Mapping[str, Iterable[Any]]) -> list[Any]:
    """One struct a row. It ends with the shortest column, and a member that is `msgspec.UNSET` is left out."""
    return list(map(_result_type(tuple(columns)), *columns.values()))


def encode_results(results: list[Any], format: Format) -> Spans:
    if format == "msgpack" or not results:
        return Spans.of(list(map(_MSGPACK.encode, results)))
    data = _JSON.encode_lines(results)  # JSON escapes every newline within a value.
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
    lengths = np.diff(ends, prepend=-1) - 1
    return Spans(data, ends - lengths, lengths)


@cache
def _result_type(names: tuple[str, ...]) -> type[msgspec.Struct]:
    return msgspec.defstruct("Result", names, gc=False)
