"""Python objects for the scanned values that are wanted as more than a number."""

import json
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamforest.jit import kernel
from streamforest.records.buffers import Bytes, as_array
from streamforest.records.formats.words import Places, factorize_words
from streamforest.records.values import Coded

# In place of a value. Neither JSON nor MessagePack can hold these.
INVALID_UTF8 = object()
UNDECODABLE = object()  # Python cannot hold it, for its depth or its digits.

_DECODERS: dict[str, Any] = {"json": msgspec.json.Decoder(), "msgpack": msgspec.msgpack.Decoder()}
_JSON_NULL = as_array(b"null")
_MESSAGEPACK_NIL = as_array(b"\xc0")
_MESSAGEPACK_ARRAY = 0xDD  # A count of four bytes follows.
_FRAMING_BYTES = 6  # That mark and its count, and room for the bracket that only JSON keeps.
_OPEN, _COMMA, _CLOSE = b"[,]"


def decode_tokens(data: bytes, starts: Places, ends: Places, format: str) -> tuple[Coded, bool]:
    """The values, with None for an empty token, and whether all could be read. Each distinct one is decoded once."""
    buffer = as_array(data)
    codes, firsts = factorize_words(buffer, starts, ends)
    try:
        array = _join_into_array(buffer, starts[firsts], ends[firsts], format == "json")
        return Coded(codes, _DECODERS[format].decode(array)), True
    except (ValueError, RecursionError, OverflowError):
        bounds = zip(starts[firsts].tolist(), ends[firsts].tolist(), strict=True)
        return Coded(codes, [_decode_one(data[start:end], format) for start, end in bounds]), False


def _decode_one(token: bytes, format: str) -> Any:
    """Unlike msgspec, `json` takes NaN, Infinity and half of a surrogate pair."""
    if not token:
        return None
    try:
        return json.loads(token.decode()) if format == "json" else _DECODERS[format].decode(token)
    except (ValueError, RecursionError, OverflowError) as error:
        is_text_invalid = isinstance(error, UnicodeError) or "UTF-8" in str(error)  # msgspec has no type for it.
        return INVALID_UTF8 if is_text_invalid else UNDECODABLE


@kernel
def _join_into_array(data: Bytes, starts: Places, ends: Places, is_json: bool) -> NDArray[np.uint8]:
    null = _JSON_NULL if is_json else _MESSAGEPACK_NIL
    array = np.empty((ends - starts).sum() + (len(null) + 1) * len(starts) + _FRAMING_BYTES, np.uint8)
    array[0] = _OPEN if is_json else _MESSAGEPACK_ARRAY
    size = 1
    if not is_json:
        for shift in (24, 16, 8, 0):
            array[size] = (len(starts) >> shift) & 0xFF
            size += 1
    for row in range(len(starts)):
        if is_json and row:
            array[size] = _COMMA
            size += 1
        for place in range(starts[row], ends[row]):
            array[size] = data[place]
            size += 1
        for place in range(len(null) if starts[row] == ends[row] else 0):
            array[size] = null[place]
            size += 1
    array[size] = _CLOSE
    return array[: size + is_json]
