"""What surrounds a record in JSON or MessagePack: a registry's prefix, and Kafka Connect's and Debezium's envelopes.

A message in an envelope is rewritten as a plain one that has only what the job reads. Other messages are not decoded.
"""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamforest.records.batch import Batch, Spans
from streamforest.records.connect import Convert, JsonSchema, convert_variable_decimal, plan_conversion
from streamforest.records.debezium import DELETED, is_change, open_change
from streamforest.records.framing import FIRST_BYTES, measure_prefix, prefixed_values, read_schema_id, strip_prefixes
from streamforest.records.parsed import Fields
from streamforest.records.searching import Prefilter, find_holding, find_opening
from streamforest.records.wanted import Wanted, find_holder

_CACHED_SCHEMAS = 64  # A topic has a schema for each version of each of its tables.
_CHANGE_KEYS = {"after", "before", "payload.after", "payload.before"}
_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4})*[A-Za-z0-9+/]{2}(?:[A-Za-z0-9+/][A-Za-z0-9+/=]|==)")
_DECIMAL_TEXT = re.compile(r"-?\d+(?:\.\d+)?")


class _Codec(NamedTuple):
    encode: Callable[[Any], bytes]
    decode: Callable[[Any], Any]
    split: Callable[[bytes], dict[str, msgspec.Raw]]  # An object's members, still encoded.


_CODECS = {
    "json": _Codec(msgspec.json.encode, msgspec.json.decode, msgspec.json.Decoder(dict[str, msgspec.Raw]).decode),
    "msgpack": _Codec(
        msgspec.msgpack.encode, msgspec.msgpack.decode, msgspec.msgpack.Decoder(dict[str, msgspec.Raw]).decode
    ),
}
ENVELOPE_FORMATS = _CODECS.keys()


class Opened(NamedTuple):
    batch: Batch  # With null in place of a skipped message, and an empty object in place of a refused one.
    n_skipped: int
    reasons: dict[int, str]  # Why some are refused, by row.

    def amend(self, fields: Fields) -> Fields:
        """`fields` have been read from `batch`."""
        places = np.searchsorted(fields.rows, list(self.reasons)).tolist()
        fields.faults.reasons.update(zip(places, self.reasons.values(), strict=True))
        return fields._replace(n_skipped=fields.n_skipped + self.n_skipped)


class _RefusedError(Exception):
    pass


class Envelopes:
    def __init__(self, wanted: Wanted, format: str) -> None:
        self._wanted = wanted
        self._format = format
        self._codec = _CODECS[format]
        self._keys = {name: self._codec.encode(name) for name in ("schema", "payload", "before", "op", DELETED)}
        self._names_envelope = bool(wanted.first_keys & {"payload", *_CHANGE_KEYS})
        self._prefilter = Prefilter(FIRST_BYTES, (self._keys["schema"], self._keys["before"]), self._keys[DELETED])
        self._plan = lru_cache(_CACHED_SCHEMAS)(self._make_plan)
        self._text_decimals: set[str] = set()  # Paths that have had a number as text, which base64 could not spell.

    def may_be_in(self, batch: Batch) -> bool:
        """A quick look, after which most batches need not be opened."""
        return self._names_envelope or bool(batch.schemas) or self._prefilter.may_be_in(batch.values)

    def open(self, batch: Batch) -> Opened:
        values = strip_prefixes(batch.values) if self._format == "json" else batch.values
        schemas = _find_connect_schemas(batch) if self._format == "json" else {}
        rows = schemas.keys() | np.flatnonzero(self._find_likely(values)).tolist()
        if not rows:
            return Opened(batch if values is batch.values else replace(batch, values=values), 0, {})
        messages = values.to_list()
        n_skipped = 0
        reasons = {}
        for row in sorted(rows):
            try:
                messages[row] = self._rewrite(messages[row] or b"", schemas.get(row))
                n_skipped += messages[row] is None
            except _RefusedError as error:
                messages[row] = self._codec.encode({})
                reasons[row] = str(error)
            except Exception:  # Of any kind, since the bytes are a stranger's.
                continue  # It is not one valid object. The usual reader will take it, or say what is wrong.
        return Opened(replace(batch, values=Spans.of_optional(messages)), n_skipped, reasons)

    def _find_likely(self, values: Spans) -> NDArray[np.bool_]:
        """Connect and Debezium write a known key first. Keys in other orders are looked for if the paths suggest it."""
        first_keys = self._wanted.first_keys
        is_likely = find_holding(values, self._keys[DELETED])
        find_schema = find_holding if "payload" in first_keys else find_opening
        is_connect = find_schema(values, self._keys["schema"])
        if is_connect.any():
            is_likely |= is_connect & find_holding(values, self._keys["payload"])
        is_event = find_opening(values, self._keys["before"]) | bool(first_keys & _CHANGE_KEYS)
        if is_event.any():
            is_likely |= is_event & np.array([self._keys["op"] in (message or b"") for message in values.to_list()])
        return is_likely

    def _rewrite(self, message: bytes, schema: JsonSchema | None) -> bytes | None:
        """None if it is to be skipped."""
        outer = self._decode(message)
        has_payload = schema is None and "schema" in outer and "payload" in outer
        record = outer["payload"] if has_payload else outer
        source = bytes(outer["schema"]) if has_payload else schema
        convert = self._plan(source) if source else None
        if convert:
            record = convert(record)
        if record is None and (convert or len(outer) == 2):  # How older converters spell a tombstone.
            return None
        if not isinstance(record, dict) or not (convert or is_change(record) or DELETED in record):
            return message
        opened = open_change(record, only_row=self._wanted.is_everything)
        if opened is None:
            return None
        if self._wanted.is_everything:
            return self._codec.encode({key: convert_variable_decimal(value) for key, value in opened.items()})
        if has_payload:
            opened = opened | outer
        if not convert:
            self._read_decimals_without_schema(opened)
        return self._codec.encode({key: opened[key] for key in self._wanted.first_keys if key in opened})

    def _decode(self, message: bytes) -> dict[str, Any]:
        """Beside a payload, the schema stays encoded. It is most of the message, and seldom changes."""
        try:
            if self._keys["payload"] not in message:
                outer = self._codec.decode(message)
            else:
                parts = self._codec.split(message)
                outer = {
                    key: part if key == "schema" and "payload" in parts else self._codec.decode(part)
                    for key, part in parts.items()
                }
        except msgspec.DecodeError:
            if self._format != "json":
                raise
            # Many producers write NaN and Infinity, which are not strictly JSON.
            outer = json.loads(message.decode("utf-8-sig"))
            if "schema" in outer and "payload" in outer:
                outer["schema"] = msgspec.Raw(self._codec.encode(outer["schema"]))
        if not isinstance(outer, dict):
            raise TypeError
        return outer

    def _make_plan(self, source: JsonSchema | bytes) -> Convert | None:
        """None if it is not a schema of Connect's."""
        schema = source.connect if isinstance(source, JsonSchema) else self._codec.decode(source)
        if not isinstance(schema, dict) or schema.get("type") != "struct":
            return None
        try:
            return plan_conversion(schema, self._wanted) or (lambda record: record)
        except Exception:  # Of any kind, since the schema is a stranger's.
            raise _RefusedError("its Kafka Connect schema is malformed") from None

    def _read_decimals_without_schema(self, record: dict[str, Any]) -> None:
        """By default a decimal is base64, such as "1234" for -26588.24, and only a schema has its scale."""
        for path in self._wanted.numbers:
            found = find_holder(record, path)
            if found is None:
                continue
            holder, key = found
            value = holder[key] = convert_variable_decimal(holder[key])
            if not isinstance(value, str):
                continue
            if not _BASE64.fullmatch(value):
                if _DECIMAL_TEXT.fullmatch(value):
                    self._text_decimals.add(path)
            elif path not in self._text_decimals or not value.isdigit():
                self._text_decimals.discard(path)
                raise _RefusedError(
                    f"{path} may be a decimal in base64, and no schema gives its scale: "
                    "set `decimal.handling.mode` to `double` in Debezium, or turn schemas on"
                )


def _find_connect_schemas(batch: Batch) -> dict[int, JsonSchema]:
    """By row, for the messages that Connect has written under a registry's JSON Schema."""
    known = {key: schema for key, schema in batch.schemas.items() if isinstance(schema, JsonSchema) and schema.connect}
    if not known:
        return {}
    found = {}
    for row, message in enumerate(prefixed_values(batch).to_list()):
        size = measure_prefix(message or b"")
        if message and size and (schema := known.get(read_schema_id(message, size))):
            found[row] = schema
    return found
