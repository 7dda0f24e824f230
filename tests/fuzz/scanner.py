"""The scanner, against msgspec: a different value or refusal is a finding."""

from random import Random

from tests.records.oracle import compare, make_message, make_reader

_MESSAGES = 200  # In a batch, so that each follows others with like keys.


def _against_msgspec(format):
    reader = make_reader()

    def attempt(random):
        source = Random(int(random.integers(2**63)))
        n_refused, n_read = compare(reader, [make_message(source, format) for _ in range(_MESSAGES)], format)
        return [True] * n_refused + [False] * n_read

    return attempt


def json():
    return _against_msgspec("json")


def messagepack():
    return _against_msgspec("msgpack")
