"""What the tests of the source and the sink share."""

from typing import NamedTuple

import numpy as np

from streamforest.records.batch import Results, Spans
from streamforest.runtime.kafka.connection import connect
from tests.kafka_support import PATIENCE, eventually
from tests.streams import make_job

NO_RESULTS = Results(np.empty(0, np.int32), Spans.of([]), Spans.of([]))


class Row(NamedTuple):
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None


def rows_of(batch):
    keys, values = ([spans.item(row) for row in range(len(batch))] for spans in (batch.keys, batch.values))
    return list(map(Row, batch.partitions.tolist(), batch.offsets.tolist(), batch.timestamps.tolist(), keys, values))


def rows_of_messages(messages):
    return [Row(each.partition(), each.offset(), each.timestamp()[1], each.key(), each.value()) for each in messages]


def open_job(broker, topic, **settings):
    """The group has the input topic's name."""
    return connect(make_job(name=topic, kafka={"bootstrap_servers": broker, **settings}, input={"topic": topic}))


def results_of(partitions, keys, values):
    return Results(np.array(partitions, np.int32), Spans.of_optional(keys), Spans.of_optional(values))


def echo(source, sink):
    """Pass one batch through, as the service does."""
    batch = source.poll()
    assert sink.send(Results(batch.partitions, batch.keys, batch.values), []).acknowledged(PATIENCE)
    source.commit(batch.positions, wait=False)
    return batch


def caught_up(source):
    return set(source.lag().values()) == {0}


def drain(source):
    """Read and commit until there is no lag. Returns the rows by partition and offset."""
    rows = []

    def step():
        batch = source.poll()
        rows.extend(rows_of(batch))
        source.commit(batch.positions, wait=True)
        return caught_up(source)

    eventually(step)
    return sorted(rows, key=lambda row: row.partition)
