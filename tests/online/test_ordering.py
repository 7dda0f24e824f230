import json
from dataclasses import replace

import numpy as np
import pytest

from streamforest import Job, Processor
from streamforest.online import ordering
from streamforest.online.ordering import Ordering
from streamforest.online.rows import Rows
from streamforest.records.decode import Decoder
from tests.streams import as_records, items, make_batch, make_job

N_PARTITIONS = 4


def make_partitions(seed):
    """Of unequal pace, with ties, late records, and some that cannot be read."""
    random, partitions = np.random.default_rng(seed), []
    for number in range(N_PARTITIONS):
        times = 1e9 + random.integers(3 + 5 * number, size=600).cumsum() - 50 * (random.random(600) < 0.05)
        partitions.append([json.dumps({"ts": time, "f0": 1}).encode() if time % 37 else b"junk" for time in times])
    return partitions


def merge_slowly(partitions):
    """The ids, taking the earliest first record of any partition each time."""
    queues = [
        [(json.loads(record)["ts"], number, offset) for offset, record in enumerate(records) if record != b"junk"]
        for number, records in enumerate(partitions)
    ]
    ids = []
    while any(queues):
        _, number, offset = min(filter(None, queues), key=lambda queue: queue[0]).pop(0)
        ids.append(f"in/{number}/{offset}")
    return ids


def fetch_at_random(partitions, seed):
    random, positions = np.random.default_rng(seed), [0] * len(partitions)
    behind = list(range(len(partitions)))
    while behind:
        number = int(random.choice(behind))
        first, positions[number] = positions[number], min(positions[number] + random.integers(1, 200), 600)
        behind = [each for each, position in enumerate(positions) if position < 600]
        keys = [b"%d/%d" % (number, offset) for offset in range(first, positions[number])]
        yield replace(
            make_batch(partitions[number][first : positions[number]], first, number, keys=keys), behind=behind
        )


def process_live(processor, batches):
    for batch in batches:
        yield processor.process_batch(batch, 2e9)
        while processor.ordering.has_due:
            yield processor.process_batch(replace(make_batch([]), positions={}, behind=batch.behind), 2e9)


@pytest.mark.parametrize("most_rows", [25, 10_000])
@pytest.mark.parametrize("seed", range(5))
def test_partitions_are_merged_by_time_however_they_are_fetched(seed, most_rows, monkeypatch):
    monkeypatch.setattr(ordering, "_MOST_RELEASED_ROWS", most_rows)
    partitions, processor = make_partitions(seed), Processor(make_job(1, time="ts"))
    ids, done, positions = [], set(), {}
    for outcome in process_live(processor, fetch_at_random(partitions, seed)):
        assert len(outcome.scores) <= most_rows
        results = [json.loads(value)["id"] for value in items(outcome.results.values)]
        assert results == [f"in/{key.decode()}" for key in items(outcome.results.keys)]
        ids += results
        done |= {*results, *(f"in/{letter.partition}/{letter.offset}" for letter in outcome.dead_letters)}
        positions |= outcome.positions
        # What would be committed is exactly what has come out.
        assert done == {f"in/{number}/{offset}" for number, end in positions.items() for offset in range(end)}
    assert ids == merge_slowly(partitions)
    assert positions == dict.fromkeys(range(N_PARTITIONS), 600)


def test_rows_wait_only_for_a_partition_that_has_more_and_within_a_limit(monkeypatch):
    processor, records = Processor(make_job(1, time="ts")), make_partitions(0)[0]
    assert processor.process_batch(replace(make_batch(records[:10]), behind=[1])).positions == {}
    assert processor.process_batch(replace(make_batch([], 10), is_pause=True, positions={})).positions == {}
    assert processor.process_batch(replace(make_batch([], 10), positions={})).positions == {0: 10}
    monkeypatch.setattr(ordering, "MOST_WAITING_BYTES", 10_000)
    assert processor.process_batch(replace(make_batch(records[10:20], 10), behind=[1])).positions == {}
    assert processor.process_batch(replace(make_batch(records[20:], 20), behind=[1])).positions == {0: 600}


def test_dead_letters_that_wait_count_towards_the_limits(monkeypatch):
    processor = Processor(make_job(1, time="ts"))
    records = [b'{"ts": 1e9, "f0": 1}', *[b"junk"] * 10_000]
    assert processor.process_batch(replace(make_batch(records), behind=[0, 1])).dead_letters == []
    assert processor.ordering.ample == {0}
    monkeypatch.setattr(ordering, "MOST_WAITING_BYTES", 5_000_000)
    large = replace(make_batch([b"junk" * 250_000] * 5, len(records)), behind=[0, 1])
    assert len(processor.process_batch(large).dead_letters) == 10_005


def test_a_partition_that_is_always_ahead_keeps_only_the_tags_that_wait():
    job = {"name": "test", "time": "ts", "tags": ["user"], "fields": {"user": {"type": "category"}}}
    processor = Processor(Job.from_dict(job))
    processor.learns = False
    for first in range(0, 5_000, 100):
        for partition in (1, 0):
            times = range(first + 150 * partition, first + 150 * partition + 100)
            records = [json.dumps({"ts": 1e9 + time, "user": f"{partition} {time}"}).encode() for time in times]
            outcome = processor.process_batch(replace(make_batch(records, first, partition), behind=[0, 1]))
    assert set(outcome.rows.tags) <= outcome.rows.tag_texts.keys()
    assert len(outcome.rows.tag_texts) < 1_000


def test_a_dropped_partitions_rows_never_come_out():
    processor = Processor(make_job(1, time="ts"))
    processor.process_batch(replace(make_batch(make_partitions(0)[0]), behind=[1]))
    processor.drop([0])
    outcome = processor.process_batch(replace(make_batch([]), positions={}))
    assert (outcome.steps, outcome.dead_letters, outcome.positions) == ([], [], {})


@pytest.mark.parametrize("size", [7, 50, 10_000])
def test_partitions_that_are_filled_in_turn_come_out_in_order_despite_a_wrong_time(size):
    job = make_job(1, time="ts")
    times = 1e9 + 10 * np.arange(1_200.0)
    given = np.where(np.arange(1_200) == 450, times + 86_400, times)
    places = [np.flatnonzero(np.arange(1_200) // 100 % 3 == partition) for partition in range(3)]
    ordering = Ordering()
    released = []
    for start in range(0, 400, size):
        for partition in range(3):
            own = places[partition][start : start + size]
            batch = make_batch(as_records(times[own, None], ts=given[own].tolist()), start, partition)
            behind = [other for other in range(3) if start + size < 400 or other > partition]
            read = Rows.of(batch, Decoder(job).decode(batch))
            rows = ordering.take(replace(batch, behind=behind), read, [], None).rows
            released += rows.values[:, 0].tolist() if rows else []
    assert released == times.tolist()
