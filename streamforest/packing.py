"""The stored format: a signature, a version, a checksum, and then MessagePack. Nothing in it is ever run.

Beyond MessagePack's own types, a value may be an array or an object of a listed kind. Objects are made only by their
constructors, which check them, so no index reaches a kernel unchecked.
"""

import hashlib
import math
import struct
from collections.abc import Callable, Mapping, Sequence
from types import UnionType
from typing import Any, NamedTuple, get_type_hints

import msgpack
import numpy as np

from streamforest.errors import ModelError

VERSION = 2
_SIGNATURE = b"\x89streamforest\r\n\x1a"
_HEADER = struct.Struct(f">{len(_SIGNATURE)}sIQ32s")  # Signature, version, length of the rest, and its SHA-256.
_KIND = "\0kind"  # The key that marks a mapping as an object, and names its kind.
# NumPy's letters for types. Objects and strings of any length are stored one by one, and the rest as their bytes.
_ITEMWISE_TYPES = "OT"
_BYTEWISE_TYPES = "biufUSMm"


class Kind(NamedTuple):
    """How a class is stored: as the keyword arguments that `make` rebuilds it from."""

    name: str
    stored: type
    make: Callable[..., Any]
    describe: Callable[[Any], Mapping[str, Any]]

    @classmethod
    def of(cls, name: str, stored: type, *attributes: str) -> "Kind":
        """An attribute whose annotation is a class, or a union of them, is checked against it."""
        hints = {attribute: hint for attribute, hint in get_type_hints(stored).items() if _is_class(hint)}

        def make(**values: Any) -> Any:
            for attribute in values.keys() & hints.keys():
                allowed = int | float if hints[attribute] is float else hints[attribute]
                if not isinstance(values[attribute], allowed):
                    raise ModelError(f"a part of its {name} has the wrong type")
            return stored(**values)

        def describe(value: Any) -> dict[str, Any]:
            return {attribute: getattr(value, attribute) for attribute in attributes}

        return cls(name, stored, make, describe)


def _is_class(hint: Any) -> bool:
    return all(map(_is_class, hint.__args__)) if isinstance(hint, UnionType) else isinstance(hint, type)


def _describe_array(array: Any) -> dict[str, Any]:
    if array.dtype.kind in _ITEMWISE_TYPES:
        return {"dtype": "O", "shape": list(array.shape), "data": array.ravel().tolist()}
    stored = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
    return {"dtype": stored.dtype.str, "shape": list(array.shape), "data": stored.tobytes()}


def _make_array(dtype: str, shape: list[int], data: Any) -> Any:
    if dtype == "O":
        return np.fromiter(data, object).reshape(shape)
    stored_type = np.dtype(dtype)
    if stored_type.kind not in _BYTEWISE_TYPES or math.prod(shape) * stored_type.itemsize != len(data):
        raise ModelError("an array's type or size is wrong")
    return np.frombuffer(data, stored_type).astype(stored_type.newbyteorder("=")).reshape(shape)


_BASIC_KINDS = (
    Kind("array", np.ndarray, _make_array, _describe_array),
    Kind("integer", int, lambda digits: int(digits), lambda value: {"digits": str(value)}),  # Over 64 bits.
    Kind("tuple", tuple, lambda items: tuple(items), lambda value: {"items": list(value)}),
    Kind("range", range, lambda start, stop: range(start, stop), lambda each: {"start": each.start, "stop": each.stop}),
)


def pack(value: Any, kinds: Sequence[Kind]) -> bytes:
    by_type = {kind.stored: kind for kind in (*_BASIC_KINDS, *kinds)}

    def describe(item: Any) -> Any:
        if kind := by_type.get(type(item)):
            return {_KIND: kind.name, **kind.describe(item)}
        if isinstance(item, np.generic):
            return item.item()
        if isinstance(item, float):  # Subclasses, which MessagePack would not take as they are.
            return float(item)
        if isinstance(item, dict):
            return dict(item)
        raise ModelError(f"a {type(item).__name__} cannot be saved in this format, which holds no code: use joblib")

    body: bytes = msgpack.packb(value, default=describe, strict_types=True)
    return _HEADER.pack(_SIGNATURE, VERSION, len(body), hashlib.sha256(body).digest()) + body


def unpack(data: bytes, kinds: Sequence[Kind]) -> Any:
    by_name = {kind.name: kind for kind in (*_BASIC_KINDS, *kinds)}

    def make(members: dict[Any, Any]) -> Any:
        if _KIND not in members:
            return members
        kind = by_name.get(members.pop(_KIND))
        if kind is None:
            raise ModelError("it holds a kind of model that is not known here; a newer streamforest may read it")
        return kind.make(**members)

    body = _check_header(data)
    try:
        return msgpack.unpackb(body, object_hook=make, strict_map_key=False)
    except ModelError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, SyntaxError) as error:
        raise ModelError(f"its contents do not describe a model ({type(error).__name__})") from None


def read_version(data: bytes) -> int:
    """Of data that `unpack` has taken."""
    return int(_HEADER.unpack_from(data)[1])


def _check_header(data: bytes) -> memoryview:
    if not data or not data.startswith(_SIGNATURE[: len(data)]):
        raise ModelError("it was not saved by streamforest" if data else "it is empty")
    if len(data) < _HEADER.size:
        raise ModelError("it is truncated")
    _, version, length, digest = _HEADER.unpack_from(data)
    body = memoryview(data)[_HEADER.size :]
    if version > VERSION:
        raise ModelError(
            f"it has the newer format {version}, and this release reads up to {VERSION}: upgrade streamforest"
        )
    if len(body) < length:
        raise ModelError(f"it is truncated: {length - len(body):,} bytes are missing")
    if version < 1 or len(body) > length or hashlib.sha256(body).digest() != digest:
        raise ModelError("it has been altered or damaged: its checksum does not match")
    return body
