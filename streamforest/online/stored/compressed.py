"""A part as it lies on the state topic: compressed a block at a time, and if it has a *base*, only what has changed.

    signature | block | block | ... | index | where the index starts, and a checksum

Each large array, and each long list, is cut into blocks of rows. The index has the rest of the part, and says where the
blocks are. A block is transposed, which puts like bytes side by side, such as the exponents of a column. It is then
XORed with the same block of the base, which leaves zeros wherever nothing has changed, and compressed with Zstandard.

A base is an earlier value that has no base itself. So there are no chains: a part is read from two values at most.
"""

import math
import struct
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import cramjam
import msgspec
import numpy as np
from crc32c import crc32c
from numpy.typing import NDArray

from streamforest.errors import ModelError
from streamforest.online.frozen import ByteRows, FrozenEntries, as_byte_rows
from streamforest.online.stage import Part, as_columns
from streamforest.online.stored.models import pack_part, unpack_part

_SIGNATURE = b"\x89streamforest blocks\r\n\x1a"
_TRAILER = struct.Struct(">QI")
_BLOCK_BYTES = 512 << 10  # About a millisecond's work.
_BLOCK_ITEMS = 4_096  # Of a list. About as much work.
# Anything smaller stays in the index, since a block of its own would cost more than it saves.
_LEAST_BYTES = 1_024
_LEAST_ITEMS = 128
_LEVEL = -1  # Nearly twice as fast as level 1, for 1% more bytes.
_NUMBER_TYPES = "biuf"  # NumPy's letters.

Path = tuple[str, ...]  # The keys that lead to a value in a part.
Span = tuple[int, int]  # Where a block starts and ends.
Bytes = bytes | bytearray


class _Column(NamedTuple):
    """Of an array of records."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    offset: int


class _Layout(NamedTuple):
    """Of an array. One of records has columns."""

    dtype: str
    shape: tuple[int, ...]
    columns: list[_Column]


class _Cut(msgspec.Struct):
    """An array or a list that has been cut into blocks."""

    path: Path
    layout: _Layout | None  # None for a list.
    blocks: list[tuple[Span, Span | None]] = []  # Each with the one in the base that it was XORed with.


@dataclass
class Compressed:
    """`data` is what is stored. The rest lets it be a base without being expanded."""

    name: str
    data: bytearray = field(default_factory=lambda: bytearray(_SIGNATURE))
    spans: dict[tuple[Path, int, int], Span] = field(default_factory=dict)  # By path, row width and block number.
    checksum: int = crc32c(_SIGNATURE)

    def append(self, raw: Any) -> Span:
        start = len(self.data)
        block = memoryview(cramjam.zstd.compress(raw, level=_LEVEL))
        self.data += block
        self.checksum = crc32c(block, self.checksum)
        return start, len(self.data)


def compress_part(name: str, part: Part, base: Compressed | None = None) -> Generator[None, None, Compressed]:
    """It yields after each block, so that the caller can do other work. The part may be a lazy snapshot."""
    compressed = Compressed(name)
    large: dict[Path, Any] = {}
    rest = _take_out_large(part, (), large)
    cuts = []
    for path, value in large.items():
        cut = _Cut(path, None if isinstance(value, list) else _describe_layout(value))
        for number, rows in enumerate(_cut_into_blocks(value)):
            planes = rows.T.copy()
            key = path, len(planes), number
            base_span = base.spans.get(key) if base else None
            if base and base_span:
                _xor(planes, _expand_block(base.data, base_span, len(planes)))
            compressed.spans[key] = compressed.append(planes.reshape(-1))
            cut.blocks.append((compressed.spans[key], base_span))
            yield
        cuts.append(cut)
    index = {"rest": rest, "cuts": msgspec.json.encode(cuts), "base": base.name if base else None}
    index_start, _ = compressed.append(pack_part(index))
    compressed.data += _TRAILER.pack(index_start, compressed.checksum)
    return compressed


def expand_part(data: Bytes, read_base: Callable[[str], Bytes]) -> Part:
    """`read_base` gives a value by its name. Format 1 stored parts whole, and those are read too."""
    if not data.startswith(_SIGNATURE):
        return unpack_part(bytes(data))
    try:
        index = unpack_part(_expand_block(data, _find_index(data), 1).tobytes())
        base: Bytes = b""
        if index["base"] is not None:
            base = read_base(index["base"])
            _find_index(base)  # For its checksum.
        part: Part = index["rest"]
        for cut in msgspec.json.decode(index["cuts"], type=list[_Cut]):
            holder = part
            for key in cut.path[:-1]:
                holder = holder[key]
            holder[cut.path[-1]] = _join_blocks(cut, data, base)
    except ModelError:
        raise
    except (ValueError, TypeError, LookupError, ArithmeticError, MemoryError, cramjam.DecompressionError) as error:
        raise ModelError(f"its blocks do not fit its index ({type(error).__name__})") from None
    return part


def _take_out_large(part: Part, path: Path, large: dict[Path, Any]) -> Part:
    """Gives a copy with None in their places."""
    rest: Part = {}
    for key, value in part.items():
        if _is_large(value):
            large[*path, key] = value
            rest[key] = None
        elif isinstance(value, dict) and isinstance(next(iter(value), None), str):  # Others hold only plain values.
            rest[key] = _take_out_large(value, (*path, key), large)
        else:
            rest[key] = value
    return rest


def _is_large(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype.kind in _NUMBER_TYPES and value.nbytes >= _LEAST_BYTES
    return isinstance(value, FrozenEntries) or (isinstance(value, list) and len(value) >= _LEAST_ITEMS)


def _cut_into_blocks(value: list[Any] | NDArray[Any] | FrozenEntries) -> Iterator[ByteRows]:
    if isinstance(value, list):
        for start in range(0, len(value), _BLOCK_ITEMS):
            packed = pack_part({"items": value[start : start + _BLOCK_ITEMS]})
            yield np.frombuffer(packed, np.uint8).reshape(-1, 1)
        return
    row_bytes = math.prod(value.shape[1:]) * value.dtype.itemsize
    if not row_bytes:
        return
    size = max(_BLOCK_BYTES // row_bytes, 1)
    for start in range(0, value.shape[0], size):
        if isinstance(value, FrozenEntries):
            yield value.table.read(value.places[start : start + size])
        else:
            yield as_byte_rows(np.ascontiguousarray(value[start : start + size]))


def _join_blocks(cut: _Cut, data: Bytes, base: Bytes) -> Any:
    def read_blocks(row_bytes: int) -> Iterator[ByteRows]:
        for span, base_span in cut.blocks:
            planes = _expand_block(data, span, row_bytes)
            if base_span:
                _xor(planes, _expand_block(base, base_span, row_bytes))
            yield planes.T

    if cut.layout is None:
        return [item for block in read_blocks(1) for item in unpack_part(block.tobytes())["items"]]
    array = np.empty(cut.layout.shape, _make_dtype(cut.layout))
    rows = as_byte_rows(array)
    n_filled = 0
    for block in read_blocks(rows.shape[1]):
        rows[n_filled : n_filled + len(block)] = block
        n_filled += len(block)
    if rows.size and n_filled != len(rows):
        raise ValueError("rows are missing")
    return as_columns(array)


def _expand_block(data: Bytes, span: Span, row_bytes: int) -> NDArray[np.uint8]:
    """Gives it still transposed, as (row_bytes, n_rows)."""
    start, end = span
    expanded = cramjam.zstd.decompress(memoryview(data)[start:end])
    return np.frombuffer(bytearray(expanded), np.uint8).reshape(row_bytes, -1)


def _xor(planes: NDArray[np.uint8], base_planes: NDArray[np.uint8]) -> None:
    """In place. One may have more rows, as when entities have been added."""
    n_rows = min(planes.shape[1], base_planes.shape[1])
    planes[:, :n_rows] ^= base_planes[:, :n_rows]


def _find_index(data: Bytes) -> Span:
    end = len(data) - _TRAILER.size
    if end < len(_SIGNATURE):
        raise ModelError("it is truncated")
    start, checksum = _TRAILER.unpack_from(data, end)
    if crc32c(memoryview(data)[:end]) != checksum:
        raise ModelError("it has been altered or damaged: its checksum does not match")
    return start, end


def _describe_layout(array: NDArray[Any] | FrozenEntries) -> _Layout:
    fields: Mapping[str, Any] = array.dtype.fields or {}
    columns = [_Column(name, dtype.base.str, dtype.shape, offset) for name, (dtype, offset, *_) in fields.items()]
    return _Layout(array.dtype.str, array.shape, columns)


def _make_dtype(layout: _Layout) -> np.dtype[Any]:
    """Only of numbers: bytes that were read as objects would be pointers."""
    if not layout.columns:
        return _make_number_dtype(layout.dtype)
    return np.dtype(
        {
            "names": [column.name for column in layout.columns],
            "formats": [np.dtype((_make_number_dtype(column.dtype), column.shape)) for column in layout.columns],
            "offsets": [column.offset for column in layout.columns],
            "itemsize": np.dtype(layout.dtype).itemsize,
        }
    )


def _make_number_dtype(text: str) -> np.dtype[Any]:
    dtype = np.dtype(text)
    if dtype.kind not in _NUMBER_TYPES:
        raise ModelError("an array's type is wrong")
    return dtype
