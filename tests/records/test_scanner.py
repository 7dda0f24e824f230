import json
import math
import random
import struct
from decimal import Decimal

import msgpack
import numpy as np
import pytest

from streamforest.records.absence import UNPARSED, has_mark
from streamforest.records.batch import Spans
from streamforest.records.scanner.batches import Scanner
from streamforest.records.scanner.cells import KNOWN_KEYS, MAX_DEPTH
from tests.records.oracle import compare, make_message, make_reader
from tests.records.test_documents import list_numbers, read


@pytest.mark.parametrize("format", ["json", "msgpack"])
def test_values_and_refusals_are_those_of_msgspec(format):
    source = random.Random(0)
    n_refused, n_read = compare(make_reader(), [make_message(source, format) for _ in range(6_000)], format)
    assert n_refused > 300
    assert n_read > 2_000


def spell_floats(source):
    number = struct.unpack("d", source.randbytes(8))[0]
    usual = source.gauss(0, 1) * 10 ** source.randint(-6, 18)
    tie = (Decimal(usual) + Decimal(math.nextafter(usual, math.inf))) / 2
    digits = source.randrange(40)
    return [
        json.dumps(number),
        repr(usual),
        f"{usual:.{digits}f}",
        f"{tie:.{digits}E}",
        str(source.getrandbits(digits * 2)),
    ]


def test_numbers_are_rounded_as_python_rounds_them():
    source = random.Random(0)
    texts = [text for _ in range(10_000) for text in spell_floats(source)]
    texts += [
        str(2**53 + 1),
        "1e23",
        "5e-324",
        "1e-400",
        "1e400",
        "0e99999",
        "1e00001",
        "-0.0",
        "1" * 32 + ".5",
        "1" * 31 + ".5",
    ]
    for form in ('{"a":%s}', '{"a":"%s"}'):
        usable = [text for text in texts if '"%' not in form or text != "1e400"]
        found = read([(form % text).encode() for text in usable]).numbers[:, 0]
        np.testing.assert_array_equal(found, list(map(float, usable)))


def test_few_floats_are_left_to_the_slower_reader():
    messages = [json.dumps({"a": number}).encode() for number in np.random.default_rng(0).lognormal(0, 9, 10_000)]
    assert has_mark(Scanner(["a"], []).scan(Spans.of(messages), "json").numbers, UNPARSED).mean() < 0.01


@pytest.mark.parametrize(("format", "opener", "closer"), [("json", b"[", b"]"), ("msgpack", b"\x91", b"")])
def test_nesting_is_limited(format, opener, closer):
    start, middle, end = (b'{"a":1,"b":', b"0", b"}") if format == "json" else (b"\x82\xa1a\x01\xa1b", b"\0", b"")
    messages = [start + opener * depth + middle + closer * depth + end for depth in (MAX_DEPTH - 1, MAX_DEPTH)]
    fields = read(messages, scalars=["b"], format=format)
    assert list_numbers(fields) == [[1], [None]]
    assert list(fields.faults.reasons) == [1]


def test_keys_may_be_many_and_change_their_order():
    source = random.Random(0)
    names = [f"k{index}" for index in range(2 * KNOWN_KEYS + 1)]
    records = [{name: int(name[1:]) for name in order} for order in (names, names, source.sample(names, len(names)))]
    assert (
        list_numbers(read([json.dumps(record).encode() for record in records], names)) == [list(range(len(names)))] * 3
    )


def test_of_two_values_for_a_path_the_later_counts():
    assert list_numbers(read([b'{"a.b": 1, "a": {"b": 2}}', b'{"a": {"b": "-"}, "a.b": 3}'], ["a.b"])) == [[2], [3]]


def test_two_spellings_of_a_path_both_get_its_value():
    assert list_numbers(read([b'{"a": [4]}'], ["a[0]", "a.0"])) == [[4, 4]]


def test_a_count_that_the_message_cannot_hold_is_refused():
    fields = read([b"\xdd\xff\xff\xff\xff", b"\xdf\xff\xff\xff\xff", msgpack.packb({"a": 1})], format="msgpack")
    assert fields.faults.reasons == dict.fromkeys([0, 1], "not valid MessagePack: it ends too early")
