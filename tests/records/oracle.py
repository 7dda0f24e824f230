"""Damaged JSON and MessagePack, and what msgspec makes of them, to hold the scanner against."""

import json
import math
import re
from datetime import UTC

import msgpack
import msgspec
import numpy as np

from streamforest.job import Field
from streamforest.records.absence import is_absent
from streamforest.records.batch import Batch, Spans
from streamforest.records.fields import FieldReader
from streamforest.records.values import as_numbers, as_scalars

NUMBERS = ["a", "b.c", "b.c.d", "l[0]", "l.1.a", "é😀/", "a key that is longer than a window of bytes", "b.t"]
TEXTS = ["t", "b.t", "l[2]"]
_KEYS = ["a", "b", "c", "d", "l", "t", "b.c", "l[0]", "1", "", "aa", "metrics", *NUMBERS[5:7]]
_LEAVES = [None, True, False, 0, -1, 255, 2**63, -(2**53) - 1, "", "-", "7", "1e3", "true", 'é"\\\n😀', "x" * 40]
_JUNK = [bytes([byte]) for byte in b'{}[],:"\\ \n0159.eE-+tnu\0\x1f\x7f\x80\x91\xa1\xc0\xc1\xcb\xd9\xdd\xde\xff']
# What the scanner takes on purpose, and msgspec does not. There, `json` is the judge.
_LENIENT = re.compile(rb"NaN|Infinity|\\u[dD][89a-fA-F]|[eE]\+?0*[0-9]{3}|[0-9]{309}")
_ABSENT = object()


class AmbiguousError(Exception):
    """The message has no one meaning in Python, as when it has a path twice."""


def make_value(random, depth):
    choice = random.random()
    if depth and choice < 0.3:
        return make_record(random, depth - 1)
    if depth and choice < 0.45:
        return [make_value(random, depth - 1) for _ in range(random.randrange(4))]
    if choice < 0.6:
        return round(random.gauss(0, 1e3), random.randrange(6))
    if choice < 0.7:
        return random.gauss(0, 1) * 10.0 ** random.randint(-99, 99)
    return random.choice(_LEAVES)


def make_record(random, depth=3):
    return {key: make_value(random, depth) for key in random.sample(_KEYS, random.randrange(5))}


def make_message(random, format):
    """Two in three are damaged."""
    records = [make_record(random) for _ in range(random.randrange(3))]
    document = random.choice([make_record(random), make_record(random), records, {"metrics": records}])
    if format == "msgpack":
        message = msgpack.packb(document, use_single_float=random.random() < 0.1 and "e+" not in repr(document))
    else:
        style = random.choice([{}, {"separators": ",:"}, {"indent": 1}])
        message = json.dumps(document, ensure_ascii=random.random() < 0.5, **style).encode()
    for _ in range(random.randrange(3)):
        place = random.randrange(len(message) + 1)
        message = message[:place] + random.choice([b"", *_JUNK]) + message[place + random.randrange(2) :]
    return message


def expect_records(message, format):
    """None if it must be refused."""
    codec = getattr(msgspec, format)
    try:
        codec.decode(message, type=msgspec.Raw)
    except msgspec.DecodeError as error:
        if "trailing" in str(error) and "comma" not in str(error):
            raise AmbiguousError from None  # More records may follow, or lines that are read one by one.
        if format == "msgpack" or not _LENIENT.search(message):
            return None
    try:
        document = _decode_json(message) if format == "json" else _decode_messagepack(message)
    except json.JSONDecodeError as error:
        if "Extra data" in str(error):
            raise AmbiguousError from None
        return None
    except (ValueError, TypeError, OverflowError):  # Valid, but for a text or a key that Python cannot hold.
        raise AmbiguousError from None
    if format == "json" and isinstance(document, dict) and list(document) == ["metrics"]:
        batch = document["metrics"]
        document = batch if isinstance(batch, list) and batch and isinstance(batch[0], dict) else document
    records = document if isinstance(document, list) else [document]
    return records if all(isinstance(record, dict) for record in records) else None


def _decode_json(message):
    lenient = json.loads(message.decode(), object_pairs_hook=_refuse_repeats)
    try:
        return msgspec.json.decode(message)
    except msgspec.DecodeError:
        return lenient


def _decode_messagepack(message):
    msgpack.unpackb(message, object_pairs_hook=_refuse_repeats, strict_map_key=False)
    return msgspec.msgpack.decode(message)


def _refuse_repeats(pairs):
    members = dict(pairs)
    if len(members) < len(pairs):
        raise AmbiguousError
    return members


def look_up(holder, path):
    """Each value that the path may mean."""
    if isinstance(holder, list):
        holder = {str(index): element for index, element in enumerate(holder)}
    if isinstance(holder, dict):
        for key, value in holder.items():
            for spelling in {path, re.sub(r"\[(\d)\]", r".\1", path)}:
                if spelling == key:
                    yield value
            dotted = re.sub(r"\[(\d)\]", r".\1", path)
            if isinstance(key, str) and dotted.startswith(f"{key}."):
                yield from look_up(value, dotted[len(key) + 1 :])


def _expect_value(record, path):
    """Of several, the last counts."""
    return [_ABSENT, *look_up(record, path)][-1]


def _expect_number(record, path):
    value = _expect_value(record, path)
    number = math.nan if value is _ABSENT else as_numbers([value])[0]
    is_missing = value is None or (isinstance(value, float) and math.isnan(value))
    is_word = isinstance(value, str) and value.lower().lstrip("-") in ("nan", "null")
    return number if not math.isnan(number) else "missing" if is_missing or is_word else "absent"


def _expect_text(record, path):
    value = _expect_value(record, path)
    return repr(None if value is _ABSENT else as_scalars([value])[0])


def make_reader():
    return FieldReader(dict.fromkeys(NUMBERS, Field()), TEXTS, UTC)


def compare(reader, messages, format):
    """Asserts equal refusals and equal values. Gives how many messages were refused, and how many were read."""
    fields = reader.read(Batch.of_file("t", 0, np.arange(len(messages)), Spans.of(messages)), format)
    numbers = fields.numbers.astype(object)
    numbers[np.isnan(fields.numbers)] = "missing"
    numbers[is_absent(fields.numbers)] = "absent"
    n_refused = n_read = 0
    for row, message in enumerate(messages):
        try:
            records = expect_records(message, format)
        except AmbiguousError:
            continue
        places = np.flatnonzero(fields.rows == row).tolist()
        assert any(place in fields.faults.reasons for place in places) == (records is None), message
        n_refused += records is None
        n_read += records is not None
        for place, record in zip(places, records, strict=True) if records is not None else ():
            assert numbers[place].tolist() == [_expect_number(record, path) for path in NUMBERS], message
            texts = [repr(fields.scalars[path][place]) for path in TEXTS]
            assert texts == [_expect_text(record, path) for path in TEXTS], message
    return n_refused, n_read
