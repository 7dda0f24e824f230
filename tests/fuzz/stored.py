"""Targets for what `save` writes."""

import tempfile
import warnings
from pathlib import Path

from streamforest import load, save
from streamforest.errors import ModelError
from tests.estimators import NAMES, answers, make, make_data
from tests.fuzz.damage import damage_packed, pick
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
