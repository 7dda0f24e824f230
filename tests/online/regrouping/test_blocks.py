import json
from collections import Counter
from dataclasses import fields, replace

import numpy as np
import pytest

from streamforest import Job, Processor
from streamforest.errors import InputError
from streamforest.online.regrouping.blocks import BLOCK_KEY, BlockReader, BlockWriter
from streamforest.online.regrouping.routing import note_origins, route
from streamforest.online.rows import Rows
from streamforest.online.stored import snapshots
from streamforest.online.stored.models import pack_part, unpack_part
from streamforest.packing import pack, unpack
from streamforest.records.decode import Decoder
from streamforest.records.marks import MARK
from tests.streams import make_batch

SETTINGS = {
    "name": "test",
    "input": {"topic": "in"},
    "time": "ts",
    "entity": "host",
    "fields": {"cpu": None, "zone": {"type": "category"}, "disk": {"by": "path"}},
    "labels": {"field": "y"},
    "tags": ["rack"],
}
JOB = Job.from_dict(SETTINGS)


def read_input(partition, start, end, job=JOB):
    """Each message gives two rows."""
    records = [
        {"ts": 1e9 + at, "host": f"hôte-{at % 5}", "cpu": at, "zone": f"z{at % 3}", "disk": 1, "path": "/", "y": at % 2}
        | {"rack": f"r{at % 2}"}
        for at in range(start, end)
    ]
    keys = [None if at % 2 else b"key %d" % at for at in range(start, end)]
    batch = make_batch([json.dumps(each).encode() for each in records], start, partition, range(start, end), keys)
    columns = Decoder(job).decode(batch)
    return note_origins(Rows.of(batch, columns), batch, columns.rows)


def write(rows, n_partitions=1, stream=1, most_bytes=1 << 20):
    return BlockWriter(JOB, most_bytes).write(route(JOB, rows, n_partitions), stream)


def as_regrouped(blocks, offset=0, partition=0, key=BLOCK_KEY):
    return replace(make_batch(blocks, offset, partition, keys=[key] * len(blocks)), topic=JOB.regrouped_topic)


def test_every_column_survives_in_blocks_of_limited_size():
    rows = read_input(3, 0, 200)
    marks = np.zeros(len(rows), MARK)
    marks["series"] = marks["weight"] = np.arange(len(rows))
    rows = replace(rows, marks=marks)
    blocks = write(rows, most_bytes=5_000)[0]
    assert len(blocks) > 5
    assert max(map(len, blocks)) <= 5_000
    read = BlockReader(JOB).read(as_regrouped(blocks)).rows
    for name in {each.name for each in fields(Rows)} - {"partitions", "offsets", "parts", "keys", "origins"}:
        np.testing.assert_array_equal(getattr(read, name), getattr(rows, name))
    assert read.keys.to_list() == rows.keys.to_list()
    assert list(read.ids)[:3] == ["in/3/0", "in/3/0/1", "in/3/1"]


def test_an_entity_has_the_same_partition_in_every_release():
    rows = route(JOB, read_input(0, 0, 3), 12)
    assert rows.partitions.tolist() == [9, 0, 3, 7, 1, 10]


def test_a_changed_job_finds_its_fields_by_name():
    job = Job.from_dict(SETTINGS | {"fields": ["new", "zone", "cpu"], "labels": None})
    read = BlockReader(job).read(as_regrouped(write(read_input(0, 7, 8))[0])).rows
    np.testing.assert_array_equal(read.values[0], [np.nan, np.nan, 7])
    assert read.is_unknown[0].tolist() == [True, True, False]
    assert read.labels is None


DAMAGE = [
    {"times": 5},
    {"times": np.full(4, np.inf)},
    {"values": np.zeros((4, 2))},
    {"entities": np.full(4, 99, np.int32)},
    {"key_lengths": np.full(4, 99, np.int32)},
    {"labels": [1]},
    {"stream": 2**63},
    {"origins": {}},
    {"tags": np.ones(4), "category_texts": {1.0: "{"}},
    {"marks": {"kind": np.zeros(4, np.uint8)}},
]


def test_a_message_that_is_no_sound_block_is_a_dead_letter():
    (block,) = write(read_input(0, 0, 2))[0]
    good = unpack(block, ())
    below_zero = {"origins": good["origins"] | {"partition": np.full(4, -1, np.int32)}}
    bad = [b"junk", None, block[:-1], pack([], ()), *(pack(good | each, ()) for each in [*DAMAGE, below_zero])]
    read = BlockReader(JOB).read(as_regrouped([*bad, block]))
    assert [letter.offset for letter in read.dead_letters] == list(range(len(bad)))
    assert len(read.rows) == 4


def test_a_block_of_a_newer_format_ends_the_job():
    with pytest.raises(InputError, match="upgrade"):
        BlockReader(JOB).read(as_regrouped([b"?"], key=b"format 999"))


def list_ids(outcome):
    return [each for step in outcome.steps for each in step.rows.ids]


@pytest.mark.parametrize("seed", range(5))
def test_each_row_counts_once_however_writers_overlap_and_the_reader_restarts(seed):
    random = np.random.default_rng(seed)
    writers = [[0, 0]]  # How far each has got in the two input partitions.
    logs = {0: [], 1: []}
    while min(writers[-1]) < 100:
        if random.random() < 0.2:  # It starts from a commit, and the others may go on as zombies.
            writers.append([int(random.integers(position + 1)) for position in writers[-1]])
            writers[-1] = [max(each, position - 20) for each, position in zip(writers[-1], writers[-2], strict=True)]
        writer = writers[-1] if random.random() < 0.7 else writers[random.integers(len(writers))]
        source = int(random.integers(2))
        end = min(writer[source] + int(random.integers(1, 20)), 100)
        for partition, blocks in write(read_input(source, writer[source], end), 2).items():
            logs[partition] += blocks
        writer[source] = end

    seen = Counter()
    processor = Processor(JOB)
    positions = {0: 0, 1: 0}
    while any(positions[number] < len(log) for number, log in logs.items()):
        for number, log in logs.items():
            end = positions[number] + int(random.integers(1, 6))
            batch = as_regrouped(log[positions[number] : end], positions[number], number)
            behind = [1] if number == 0 or end < len(log) else []
            outcome = processor.process_batch(replace(batch, behind=behind))
            seen.update(list_ids(outcome))
            positions |= outcome.positions
        parts = [pack_part(snapshots.snapshot_partition(processor, number)) for number in logs]
        processor = Processor(JOB)
        for number, part in enumerate(parts):
            snapshots.restore_partition(processor, number, unpack_part(part))
    assert seen == Counter([*read_input(0, 0, 100).ids, *read_input(1, 0, 100).ids])


def test_the_same_offsets_of_a_topic_that_was_made_again_are_no_repeats():
    rows = read_input(0, 0, 10)
    blocks = [block for stream in (1, 2, 1, 2) for block in write(rows, stream=stream)[0]]
    assert list_ids(Processor(JOB).process_batch(as_regrouped(blocks))) == 2 * list(rows.ids)


def test_a_block_from_before_the_job_kept_anything_gives_nulls():
    keeping = Job.from_dict(SETTINGS | {"output": {"keep": ["cpu"]}})
    blocks = write(read_input(0, 0, 1))[0] + write(read_input(0, 1, 2, keeping))[0]
    rows = BlockReader(keeping).read(as_regrouped(blocks)).rows
    assert [rows.read_kept(row) for row in range(len(rows))] == [{"cpu": None}] * 2 + [{"cpu": 1}] * 2
    assert BlockReader(JOB).read(as_regrouped(blocks)).rows.kept is None


def test_an_infinite_value_is_regrouped_like_any_other():
    rows = read_input(0, 0, 3)
    rows.values[0, 0] = np.inf
    np.testing.assert_array_equal(BlockReader(JOB).read(as_regrouped(write(rows)[0])).rows.values, rows.values)
