import numpy as np
import pytest

from streamforest.errors import ModelError
from streamforest.online.stage import Table
from streamforest.online.stored.compressed import compress_part, expand_part
from streamforest.online.stored.models import pack_part

RECORD = np.dtype([("count", "u1"), ("mean", "f8"), ("bins", "i2", (3,))], align=True)


def compress(part, base=None):
    steps = compress_part("name", part, base)
    try:
        while True:
            next(steps)
    except StopIteration as end:
        return end.value


def make_part(count, seed=0):
    random = np.random.default_rng(seed)
    return {
        "names": [f"host {number}" for number in range(count)],
        "inner": {"wide": random.random((count, 30)), "strided": random.random((count, 2))[:, 1], "none": None},
        "flags": random.random(count) < 0.5,
        "empty": np.zeros((count, 0)),
        "texts": {0.5: "a"},
    }


@pytest.mark.parametrize("n_before", [None, 0, 200, 5_000, 9_000])
@pytest.mark.parametrize("count", [0, 1, 5_000])
def test_a_part_comes_back_whatever_its_base_was(count, n_before):
    base = None if n_before is None else compress(make_part(n_before, seed=1))
    part = make_part(count)
    assert pack_part(expand_part(compress(part, base).data, lambda name: base.data)) == pack_part(part)


def test_only_what_has_changed_takes_room():
    part = make_part(20_000)
    base = compress(part)
    part["inner"]["wide"][::100] += 1
    part["names"].append("newcomer")
    assert len(compress(part, base).data) < len(base.data) / 30


def test_a_frozen_table_gives_what_it_held():
    table = Table(RECORD, (2,))
    table.reserve(100)
    table.array["mean"] = np.arange(200).reshape(100, 2)
    table.array["bins"] = 7
    places = np.arange(0, 100, 3)
    expected = pack_part({"table": table.read(places)})
    frozen = {"table": table.freeze(places)}
    table.reserve(200)
    table.clear(np.array([3, 150]))
    for _ in range(2):
        table.preserve(np.array([6, 6, 7, -1]))
        table.array["count"][6] += 1
    assert pack_part(expand_part(compress(frozen).data, None)) == expected


def test_damage_to_a_value_or_its_base_is_refused():
    base = compress(make_part(300))
    delta = compress(make_part(300, seed=1), base)
    for value in (delta.data, base.data):
        for place in range(0, len(value), len(value) // 20):
            value[place] ^= 1
            with pytest.raises(ModelError):
                expand_part(delta.data, lambda name: base.data)
            value[place] ^= 1
    with pytest.raises(ModelError, match="truncated"):
        expand_part(base.data[:30], None)
