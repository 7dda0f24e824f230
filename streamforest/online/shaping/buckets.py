"""`every`: gathering each entity's records into buckets of event time, and giving a row for each that has closed."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Collection
from typing import Any

import msgspec
import numpy as np

from streamforest.job import Job
from streamforest.online.entities.clock import Clock, count_idle
from streamforest.online.rows import Rows, count_partitions
from streamforest.online.shaping.closing import retire_all, sweep_idle
from streamforest.online.shaping.filling import fill
from streamforest.online.shaping.gains import SERIES_BYTES, Gains
from streamforest.online.shaping.mixing import MixedSeries
from streamforest.online.shaping.settings import make_settings
from streamforest.online.shaping.store import Store
from streamforest.online.shaping.tables import N_CLOSED, N_LATE, N_OVERFLOW, ROW, Closed, Records
from streamforest.online.stage import Part, Share
from streamforest.online.texts import Texts
from streamforest.records.batch import Spans
from streamforest.records.layout import Layout
from streamforest.records.marks import MARK
from streamforest.records.naming import NO_TAGS

# Beside `entity_memory_mb`, and as shares of it.
BUCKETS_SHARE = 1 / 2
SERIES_SHARE = 1 / 4
_CLOSED_VALUES = 32_768  # That one call of a kernel has room for.
_PLAIN_MARKS = np.zeros(1, MARK)
_NO_SLOTS = np.empty(0, np.intp)

log = logging.getLogger(__name__)


class Buckets:
    """Like a stage, it takes rows one after another, so how they are cut into batches changes nothing."""

    def __init__(self, job: Job, every: float, mixing: MixedSeries) -> None:
        settings = make_settings(job, every)
        memory = job.entity_memory_mb * 1_000_000
        self._job = job
        self._mixing = mixing
        self._store = Store(settings.takes)
        self._settings = settings._replace(
            owner_bytes=self._store.owner_bytes,
            bucket_bytes=self._store.bucket_bytes,
            most_bytes=int(BUCKETS_SHARE * memory),
        )
        self._gains = Gains(every, int(SERIES_SHARE * memory / SERIES_BYTES))
        self._clock = Clock()  # Its own, since it runs ahead of the stages'.
        self._categories = Layout.of(job).find("category")
        self._texts = Texts()  # Of the tags, and the categories in open buckets.
        self._counts = Counter[str]()
        self._warned: set[str] = set()

    @property
    def partitions(self) -> set[int]:
        """Those that have had records."""
        return set(self._store.owners["partition"][self._store.owners["is_active"]].tolist())

    def take_counts(self) -> Counter[str]:
        """Of the records since the last call that were `bucketed`, `late`, or an `overflow` of the memory."""
        counts = self._counts
        self._counts = Counter()
        return counts

    def add(self, rows: Rows, wall: float | None) -> Rows | None:
        """Gives the buckets that close meanwhile."""
        if not len(rows):
            return None
        store = self._store
        self._reserve_partitions(count_partitions(rows.partitions))
        times, nows = self._clock.advance(rows.partitions, rows.times, wall)
        given_times = np.where(np.isnan(rows.times), times, rows.times)
        slots = store.admit((rows.partitions if rows.entities is None else rows.entities).tolist())
        marks = _PLAIN_MARKS
        if rows.marks is not None:
            marks = rows.marks.take(np.arange(len(rows)))  # A copy, which `copy` would make member by member.
            name_hashes = store.owners["name_hash"][slots]
            store.counts[N_OVERFLOW] += self._gains.convert(marks, name_hashes, rows.partitions, given_times)
        self._texts.by_hash |= rows.tag_texts
        self._texts.add(rows.values[:, self._categories], rows.texts)
        tags = np.full(1, NO_TAGS) if rows.tags is None else np.ascontiguousarray(rows.tags)
        present = math.inf if wall is None else wall - self._settings.grace / 2
        values = np.ascontiguousarray(rows.values)
        records = Records(slots, rows.partitions, times, given_times, nows, values, marks, tags, present)
        closed = self._run(fill, records)
        self._count(len(rows))
        return closed

    def pass_time(self, quiet: Collection[int], wall: float) -> Rows | None:
        """These partitions are read to their ends, and have given no row just now."""
        self._reserve_partitions(max(quiet) + 1)
        partitions = self._store.partitions.array
        is_idle = np.isin(np.arange(len(partitions)), list(quiet))
        is_watched = is_idle & (partitions["idle_at"] > 0)
        passed = count_idle(wall - partitions["idle_at"][is_watched])
        partitions["elapsed"][is_watched] += passed
        partitions["now"][is_watched] += passed
        partitions["idle_at"][is_idle] = wall
        partitions["is_present"] |= is_idle & (wall - partitions["now"] <= self._job.incidents.max_delay)
        return self._run(sweep_idle, is_idle)

    def flush(self) -> Rows | None:
        """At the end of the input: close all, and start afresh."""
        closed = self._run(retire_all)
        for partition in range(len(self._store.partitions.array)):
            self.drop(partition)
        return closed

    def snapshot(self, partition: int) -> Part:
        self._reserve_partitions(partition + 1)
        part = self._store.snapshot(partition)
        return part | {
            "clock": self._clock.snapshot(Share(partition, _NO_SLOTS)),
            "gains": self._gains.snapshot(partition),
            "texts": self._texts.find(part["cells"]["value"][:, self._categories], part["owners"]["tags"]),
        }

    def restore(self, partition: int, part: Part) -> None:
        msgspec.convert(part["names"], list[str] if self._job.has_entities else list[int])
        self._reserve_partitions(partition + 1)
        self._store.restore(partition, part)
        self._clock.restore(Share(partition, _NO_SLOTS), part["clock"])
        self._gains.restore(partition, part["gains"])
        self._texts.by_hash |= {float(code): str(text) for code, text in part["texts"].items()}

    def drop(self, partition: int) -> None:
        self._reserve_partitions(partition + 1)
        self._store.drop(partition)
        self._clock.drop(Share(partition, _NO_SLOTS))
        self._gains.drop(partition)

    def _reserve_partitions(self, count: int) -> None:
        self._store.partitions.reserve(count)
        self._clock.reserve_partitions(count)

    def _run(self, kernel: Callable[..., bool], *arguments: Any) -> Rows | None:
        """Call a kernel until it has done, with more room each time."""
        store = self._store
        n_columns = len(self._settings.takes)
        store.counts[ROW] = 0
        pieces = []
        is_done = False
        while not is_done:
            store.reserve_buckets(1)
            store.counts[N_CLOSED] = 0
            closed = Closed.empty(_CLOSED_VALUES // n_columns, n_columns)
            is_done = kernel(store.tables, self._settings, closed, *arguments)
            if store.counts[N_CLOSED]:
                pieces.append([column[: store.counts[N_CLOSED]] for column in closed])
        rows = self._make_rows(Closed(*map(np.concatenate, zip(*pieces, strict=True)))) if pieces else None
        store.tidy()
        self._mixing.note(store.mixed)
        store.mixed[:] = 0
        self._texts.prune(lambda: [store.read_open_values(self._categories), store.owners["tags"]])
        return rows

    def _make_rows(self, closed: Closed) -> Rows:
        # A sweep goes by slot, which a restart would change.
        order = np.lexsort((self._store.owners["name_hash"][closed.slots], closed.numbers, closed.causes))
        closed = Closed._make(column.take(order, axis=0) for column in closed)
        names = list(map(self._store.names.__getitem__, closed.slots.tolist()))
        every = int(self._settings.every)
        topic = self._job.input.topic or self._job.name
        ids = [f"{topic}/{name}/{start}" for name, start in zip(names, (closed.numbers * every).tolist(), strict=True)]
        has_entities = self._job.has_entities
        return Rows(
            topic,
            closed.partitions,
            closed.numbers,
            np.zeros(len(ids), np.int32),
            Spans.of(list(map(str.encode, names))) if has_entities else Spans.nulls(len(ids)),
            (closed.numbers + 1.0) * every,  # Its end, since only then is all of it known.
            closed.values,
            np.fromiter(names, object, len(ids)) if has_entities else None,
            labels=None,
            join_keys=None,
            tag_texts=self._texts.find(closed.tags),
            texts=self._texts.spell(closed.values[:, self._categories]),
            has_times=True,
            is_unknown=np.isnan(closed.judged),
            tags=closed.tags if self._job.tags else None,
            buckets=np.fromiter(ids, object, len(ids)),
            judged=closed.judged,
            value_times=closed.value_times,
        )

    def _count(self, n_records: int) -> None:
        counts = self._store.counts
        late = int(counts[N_LATE])
        overflow = int(counts[N_OVERFLOW])
        counts[[N_LATE, N_OVERFLOW]] = 0
        self._counts.update(bucketed=max(n_records - late - overflow, 0), late=late, overflow=overflow)
        if late:
            self._warn_once("records that came after their buckets had closed are left out: raise `grace`")
        if overflow:
            self._warn_once("the open buckets fill their memory, so records are left out: raise `entity_memory_mb`")

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            log.warning(message)
