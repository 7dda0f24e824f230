import json

import msgpack
import numpy as np
import pytest

from streamforest.records.encode import Codes, Constant, ResultColumns, Sparse, encode_results
from streamforest.records.ids import RecordIds
from tests.streams import items

VALUES = ["plain", 'line\nbreak "quoted" é', "", "x" * 30, "y" * 62, None, 1.5, True, [1, 2], {"a": "\n"}]


def test_ids_follow_changes_of_partition():
    ids = RecordIds("a.b", np.array([0, 0, 7, 0], np.int32), np.array([4, 9, 2**40, 10]), np.zeros(4, np.int32))
    assert list(ids) == [ids[row] for row in range(4)] == ["a.b/0/4", "a.b/0/9", f"a.b/7/{2**40}", "a.b/0/10"]


def random_part(rng):
    """Columns of each kind in any order, and the results that they stand for."""
    n_rows = rng.integers(5)
    expected = [{"id": f"t/3/{row}"} for row in range(n_rows)]
    members = {}
    for name in "abcde"[: rng.integers(6)]:
        by_row = dict(enumerate(VALUES[pick] for pick in rng.integers(len(VALUES), size=n_rows)))
        kind = rng.choice(["list", "constant", "sparse", "booleans", "numbers"])
        if kind == "list":
            members[name] = list(by_row.values())
        elif kind in ("booleans", "numbers"):
            numbers = rng.integers(10 ** rng.integers(1, 5), size=(n_rows, rng.integers(1, 20)))
            array = numbers if kind == "numbers" else numbers[:, 0] % 2 == 0
            members[name] = Codes(array)
            by_row = dict(enumerate(array.tolist()))
        elif kind == "constant":
            members[name] = Constant(by_row.get(0))
            by_row = dict.fromkeys(by_row, by_row.get(0))
        else:
            by_row = {row: value for row, value in by_row.items() if rng.random() < 0.5}
            members[name] = Sparse(by_row, n_rows)
        for row, value in by_row.items():
            expected[row][name] = value
    return ResultColumns(
        RecordIds("t", np.full(n_rows, 3, np.int32), np.arange(n_rows), np.zeros(n_rows, np.int32)), members
    ), expected


@pytest.mark.parametrize(("format", "load"), [("json", json.loads), ("msgpack", msgpack.unpackb)])
def test_each_result_is_one_whole_value(format, load):
    rng = np.random.default_rng(0)
    for _ in range(300):
        parts = [random_part(rng) for _ in range(rng.integers(3))]
        decoded = [load(value) for value in items(encode_results([columns for columns, _ in parts], format))]
        assert decoded == [result for _, expected in parts for result in expected]
