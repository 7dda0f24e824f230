"""Targets for the files that commands read."""

import gzip
import json
import tempfile
from contextlib import suppress
from io import BytesIO
from pathlib import Path

import msgpack
import pyarrow as pa
import pyarrow.parquet

from streamforest import Job, Processor
from streamforest.errors import InputError, JobError
from streamforest.job.reading import read_settings
from streamforest.job.sections import Input
from streamforest.records.decode import Decoder
from streamforest.runtime.offline.files.opening import read_batches
from streamforest.runtime.offline.propose.jobs import propose
from streamforest.runtime.offline.propose.sample import Sample
from streamforest.runtime.offline.replay import read_records
from tests.fuzz.damage import garble, mutate, pick, scramble

_JOB = Job.from_dict({"name": "any", "time": "time", "entity": "host", "fields": ["cpu"], "output": {"keep": ["cpu"]}})
_RECORDS = [{"time": 1_767_225_600 + 60 * row, "host": f"web-{row % 2}", "cpu": 1.5 * row} for row in range(8)]
_TABLES = [
    b"time,host,cpu\n" + b"".join(b"%d,web-%d,%d.5\n" % (1_767_225_600 + row, row % 2, row) for row in range(8)),
    b'\xef\xbb\xbfA title\r\n# A note\r\n"time";"host";"cpu"\r\n13.01.2026 10:00;"a ""b""";1.234,5\r\n;;\r\n'
    b"13.01.2026 10:01;b;12 %\r\n13.01.2026 10:02;b;-3,0\r\n",
    b"#n\ttime\thost\tcpu\n1\t2026-01-02T03:04:05Z\ta\t1.5 GiB\n2\t2026-01-02T03:05:05Z\ta\t$1,200\n"
    b"3\t2026-01-02T03:06:05Z\ta\tN/A",
]
_JOB_FILES = [
    b"""name: hosts
kafka: {bootstrap_servers: "127.0.0.1:9092"}
input: {topic: host.metrics, format: influx}
where: {env: [prod, test], path: {prefix: /api}, error: {not: null}}
entity: [host, container]
tags: [team]
every: 1m
grace: 30s
fields:
  cpu: &cpu {from: cpu.usage, where: {status: {min: 500, max: 599}}, take: p99.9}
  again: *cpu
  disk: {by: path, limit: 95, direction: up, min_change: 10}  # A comment.
incidents: {sensitivity: 1, max_delay: 15m}
""",
    b"""name: payments
time: at
day_first: true
entity: card
seasons: {period: week, timezone: Europe/Berlin}
fields:
  amount:
  sent: {type: counter}
  shop: {type: category}
  disks[0].used: {type: vector, size: 4}
  recent: {take: count, over: 10m}
labels: {topic: late, field: fraud, "on": id, task: rare}
output: {keep: [id], format: msgpack, embedding: true}
window: {size: 2048, half_life: 1d}
threshold: 3.5
""",
]


def _read(data):
    """As `init` does, and then as `backtest` does."""
    with suppress(InputError):
        propose(Sample(read_batches(BytesIO(data), ""), Input()))
    decoder = Decoder(_JOB)
    try:
        return [sum(len(decoder.decode(batch).dead_letters) for batch in read_records(_JOB, BytesIO(data))) > 0]
    except InputError:
        return [True]


def csv():
    """Headers, delimiters, and numbers as spreadsheets write them."""
    return lambda random: _read(garble(pick(_TABLES, random), random))


def files():
    """Telling the formats apart, cutting them into records, and gzip."""
    parquet = BytesIO()
    pyarrow.parquet.write_table(pa.Table.from_pylist(_RECORDS), parquet)
    originals = [
        b"\n".join(json.dumps(record).encode() for record in _RECORDS),
        b"".join(map(msgpack.packb, _RECORDS)),
        b"".join(b"m,host=a cpu=%d.5 1700000000%09d\n" % (row, row) for row in range(8)),
        parquet.getvalue(),
        _TABLES[0],
    ]

    def attempt(random):
        data = pick(originals, random)
        n_layers = pick([0, 0, 1, 2, 3], random)
        damaged_layer = random.integers(n_layers + 1)
        for layer in range(n_layers + 1):
            data = gzip.compress(data, mtime=0) if layer else data
            data = pick([garble, scramble], random)(data, random) if layer == damaged_layer else data
        return _read(data)

    return attempt


def jobs():
    folder = tempfile.TemporaryDirectory()
    path = Path(folder.name, "job.yaml")
    documents = []
    for text in _JOB_FILES:
        path.write_bytes(text)
        Job.from_file(path)
        documents.append(read_settings(path))

    def attempt(random):
        mutated = json.dumps(mutate(pick(documents, random), random)).encode()
        Path(folder.name, "job.yaml").write_bytes(pick([mutated, garble(pick(_JOB_FILES, random), random)], random))
        try:
            Processor(Job.from_file(path))
        except JobError:
            return [True]
        return [False]

    return attempt
