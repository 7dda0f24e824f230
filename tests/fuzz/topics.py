"""Targets for Kafka's own encodings, and for the topics that a job reads beside its input."""

import json
from dataclasses import replace
from datetime import UTC, datetime

import msgspec
import numpy as np

from streamforest import Processor
from streamforest.errors import InputError
from streamforest.online.incidents.events import Notice
from streamforest.online.verdicts.verdict import make_accept, make_dismiss, make_mute, make_undo
from streamforest.records.batch import Spans
from streamforest.records.headers import VALUE_HEADERS, add_headers, pass_on, read_headers
from streamforest.runtime.kafka.incidents import decode_events
from streamforest.runtime.kafka.verdicts import decode_verdicts
from streamforest.runtime.oncall.incidents import Stories
from tests.fuzz.damage import damage_packed, garble, mutate, pick, scramble
from tests.online.regrouping import test_blocks
from tests.runtime.kafka.batches import build, make_rows, read_ours, reseal
from tests.runtime.memory_kafka import DrivenReplica, MemoryKafka
from tests.streams import Fleet, full_fleet, make_batch, on


def batches():
    originals = [build(make_rows(range(count), b"abc" * 9), codec) for codec in range(5) for count in (1, 5)]

    def attempt(random):
        data = scramble(pick(originals, random), random)
        try:
            rows, position = read_ours(reseal(data) if random.random() < 0.85 else data + originals[0])
        except InputError:
            return [True]
        assert all(row.offset < position for row in rows)
        return [False]

    return attempt


def headers():
    """What is passed on must be sound, since a broker refuses a whole batch for one damaged header."""
    original = add_headers({"traceparent": "00-" + "a" * 70, "Content-Type": "text/plain", "": "", "x": "1"})

    def attempt(random):
        damaged = [garble(original, random) for _ in range(20)]
        passed = pass_on(Spans.of([original, *damaged]), VALUE_HEADERS).to_list()[1:]
        for before, after in zip(damaged, passed, strict=True):
            assert bool(read_headers(after or b"")) == (after is not None)
            assert read_headers(after or b"").items() <= read_headers(before).items()
            assert read_headers(add_headers({"id": "1"}, after))[b"id"] == b"1"
        return [after is None for after in passed]

    return attempt


def blocks():
    original = test_blocks.write(test_blocks.read_input(0, 0, 6))[0][0]

    def attempt(random):
        damaged = [damage_packed(original, random) for _ in range(4)]
        outcome = Processor(test_blocks.JOB).process_batch(test_blocks.as_regrouped(damaged))
        for result in outcome.results.values.to_list():
            msgspec.json.decode(result)
        return np.arange(len(damaged)) < len(outcome.dead_letters)

    return attempt


def _damage_documents(documents, random):
    texts = [json.dumps(mutate(document, random)).encode() for document in documents]
    return [garble(text, random) if random.random() < 0.3 else text for text in texts]


def _list_events():
    """Of three hosts that go wrong together, and of their fleet."""
    fleet = Fleet(6, window={"size": 1_024})
    fleet.run(300)
    fleet.run(10, lambda record: record | {"cpu": 200} if record["host"] < "web-3" else record)
    fleet.run(30)
    return fleet.events


def verdicts():
    events = [event for event in _list_events() if event.entity == "web-0"]
    time = datetime.fromtimestamp(Fleet.START, UTC)
    mute = make_mute("web-[12]*", {}, 60, time, starts=time)
    given = [make_accept(events, time), make_dismiss(events, time), mute, make_undo(mute.id, time)]
    originals = json.loads(msgspec.json.encode(given))

    def attempt(random):
        read = decode_verdicts(make_batch(_damage_documents(originals, random)))
        fleet = Fleet(3, fields={"cpu": {"limit": 150}}, entity_memory_mb=16)
        fleet.run(2, on("web-1", cpu=200))
        fleet.processor.pipeline.book.receive(read)
        fleet.processor.pipeline.hurry(None)
        fleet.run(2, on("web-0", cpu=200))
        return np.arange(len(originals)) >= len(read)

    return attempt


def events():
    """As the console reads them, and as the leader groups the notices of other replicas."""
    published = _list_events()
    originals = json.loads(msgspec.json.encode(published))
    own = [msgspec.structs.replace(event, group=None) for event in published if event.kind != "fleet"]
    notices = json.loads(msgspec.json.encode([Notice(event, event.time.timestamp(), 60) for event in own]))
    job = Fleet(entity_memory_mb=16).processor.job

    def attempt(random):
        read = decode_events(make_batch(_damage_documents(originals, random)))
        stories = Stories()
        stories.add(read)
        for story in stories.list_leading():
            story.summarise()
        kafka = MemoryKafka(2)
        kafka.append(kafka.notices, 0, _damage_documents(notices, random))
        DrivenReplica(kafka, job, [0]).processor.pipeline.take_events(is_end=True)
        return np.arange(len(originals)) >= len(read)

    return attempt


def labels():
    fleet = full_fleet("classes")
    record = json.loads(fleet.records(1)[0])
    originals = [{"id": f"in/0/{fleet.offset - 1}", "y": 1}, {"id": "old", "y": "a", "record": record}] * 10

    def attempt(random):
        late = make_batch(_damage_documents(originals, random), timestamps=[0] * len(originals))
        outcome = fleet.processor.process_batch(replace(make_batch([]), labels=late))
        return np.isin(late.offsets, [letter.offset for letter in outcome.dead_letters])

    return attempt
