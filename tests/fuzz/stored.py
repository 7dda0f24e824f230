"""Targets for what `save` writes, and for checkpoints."""

import json
import tempfile
import warnings
from pathlib import Path

import numpy as np

from streamforest import load, save
from streamforest.errors import ModelError
from streamforest.online.stage import Table
from streamforest.online.stored import compressed
from streamforest.online.stored.models import pack_part, unpack_part
from tests.estimators import NAMES, answers, make, make_data
from tests.fuzz.damage import damage_packed, mutate, pick, scramble
from tests.online.stored.test_compressed import RECORD, compress, make_part
from tests.streams import Fleet, full_fleet, on


def _leave_out_settings(contents):
    return contents.get("fitted") or {key: contents[key] for key in ("generation", "partitions", "shared")}


def _saved_files(saved, use):
    folder = tempfile.TemporaryDirectory()
    originals = []
    for each in saved:
        save(each, Path(folder.name, "file"))
        use(load(Path(folder.name, "file")))
        originals.append(Path(folder.name, "file").read_bytes())

    def attempt(random):
        Path(folder.name, "file").write_bytes(damage_packed(pick(originals, random), random, _leave_out_settings))
        try:
            loaded = load(Path(folder.name, "file"))
        except ModelError:
            return [True]
        with warnings.catch_warnings(action="ignore"):
            use(loaded)
        return [False]

    return attempt


def models():
    X, y = make_data(60)
    fitted = [make(name, n_estimators=3).fit(X, y) for name in NAMES]
    return _saved_files(fitted, lambda model: answers(model, X)[len(X) - 1])


def state():
    fleets = [full_fleet(task) for task in ("rare", "classes")]
    records = fleets[0].records(3)

    def use(processor):
        processor.learns = False
        assert len(processor.process(records)) == len(records)

    return _saved_files([fleet.processor for fleet in fleets], use)


def shaping_state():
    """Of open buckets, and of trailing spans."""
    takes = {take: {"from": "cpu", "take": take} for take in ("sum", "distinct", "max")}
    spans = {name: field | {"over": "10m"} for name, field in takes.items()}
    small = {"window": {"size": 1_024}, "entity_memory_mb": 16}
    fleets = [
        Fleet(4, every="2m", fields=takes | {"cpu": {"take": "p95", "limit": 89}}, **small),
        Fleet(4, fields=spans | {"cpu": {"limit": 89}}, **small),
    ]
    for fleet in fleets:
        fleet.run(30)
        fleet.run(9, on("web-2", cpu=90))
    records = fleets[0].records(5)

    def use(processor):
        processor.learns = False
        assert processor.process(records) + processor.flush()

    return _saved_files([fleet.processor for fleet in fleets], use)


def checkpoints():
    """The blocks and the index of one that has a base. What they hold is as in `state`."""
    base = compress(make_part(200, seed=1))
    table = Table(RECORD)
    table.reserve(150)
    data = bytes(compress(make_part(150) | {"records": table.freeze(np.arange(150))}, base).data)
    index_span = compressed._find_index(data)
    blocks = data[: index_span[0]]
    index = unpack_part(compressed._expand_block(data, index_span, 1).tobytes())

    def attempt(random):
        is_in_index = random.random() < 0.7
        damaged = compressed.Compressed("name", bytearray(blocks if is_in_index else scramble(blocks, random)))
        damaged.checksum = compressed.crc32c(damaged.data)
        cuts = json.dumps(mutate(json.loads(index["cuts"]), random)).encode() if is_in_index else index["cuts"]
        start, _ = damaged.append(pack_part(index | {"cuts": cuts}))
        try:
            compressed.expand_part(
                damaged.data + compressed._TRAILER.pack(start, damaged.checksum), lambda _: base.data
            )
        except ModelError:
            return [True]
        return [False]

    return attempt
