"""The path of a record: decode it, put it in order, and run it through the stages."""

import math
from collections import Counter, deque
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec
import numpy as np

from streamforest.embed.similarity import nearest, similarity
from streamforest.errors import InputError
from streamforest.job import Job
from streamforest.online.incidents.events import Event
from streamforest.online.learning.rebuilding import Rebuilder
from streamforest.online.ordering import Ordering
from streamforest.online.pipeline import Pipeline
from streamforest.online.regrouping.blocks import BlockReader
from streamforest.online.regrouping.repeats import Repeats
from streamforest.online.regrouping.routing import note_origins, route
from streamforest.online.results import Outcome
from streamforest.online.rows import Rows
from streamforest.online.shaping.buckets import Buckets
from streamforest.online.verdicts.verdict import Verdict, make_accept, make_dismiss, make_mute, make_undo
from streamforest.plugins.guard import Fuse
from streamforest.plugins.loading import require_plugins
from streamforest.records.batch import Batch, DeadLetter, Spans
from streamforest.records.decode import Decoder
from streamforest.records.inputs import as_batch
from streamforest.records.label_messages import LabelDecoder
from streamforest.trees.leaves import Leaves

_MOST_UNTAKEN_EVENTS = 100_000


class Processor:
    """All that `streamforest run` does to a record, without Kafka. Each is scored before anything is learnt from it.

    The same records give the same results and incidents, however they are cut into calls, and across `save` and
    `load`. A processor is for one thread.

    Parameters
    ----------
    job : Job
        What to read, and how to judge it.

    Attributes
    ----------
    learns : bool
        Set it to False to freeze the model. Entities' baselines still follow them.

    Examples
    --------
    >>> processor = Processor(Job.from_dict({"name": "hosts", "fields": ["cpu"]}))
    >>> results = processor.process({"cpu": 20 + number % 7} for number in range(2_000))
    >>> processor.process({"cpu": 97})["reasons"][0]["text"]
    'cpu 97, too high, expected 20 to 26'
    """

    def __init__(self, job: Job, rebuilder: Rebuilder | None = None) -> None:
        require_plugins(job)
        self.job = job
        self.fuse = Fuse()
        self.learns = True
        self.decoder = Decoder(job)
        self.ordering = Ordering()
        self.pipeline = Pipeline(job, rebuilder or Rebuilder())
        self.buckets = Buckets(job, float(job.every), self.pipeline.mixing) if job.every else None
        self.repeats = Repeats()
        self.regroups_in_memory = False  # As a backtest does, where the live job regroups through Kafka.
        self.awaits_regrouping = False  # Then the end of the regrouped topic is not the end of the input.
        self.blocks = BlockReader(job)
        self._label_decoders: dict[bool, LabelDecoder] = {}
        self._n_processed = 0  # By `process`, which numbers its records.
        self._events: deque[Event] = deque(maxlen=_MOST_UNTAKEN_EVENTS)

    def process(self, records: Any) -> Any:
        """Take dicts, bytes in the job's input format, or a pandas or polars frame, and give their results in order.

        One dict or bytes gives one result, or a list if it holds several. That of a record that cannot be read has the
        status "dead_letter", and that of an unwanted one "skipped". With `every`, it always gives a list: the dead
        letters, and the buckets that have closed.
        """
        if isinstance(records, Mapping | bytes | str):
            results = self.process([records])
            return results[0] if len(results) == 1 and not self.buckets else results
        batch = self._make_batch(records)
        self._n_processed += len(batch)
        return self._list_results(batch)

    def transform(self, records: Any) -> Leaves:
        """Give the leaves that the job would publish as `embedding`, if these records came next. Nothing is learnt.

        Parameters
        ----------
        records : dicts, bytes or a frame
            As for `process`. One that cannot be read, or that the job skips, raises `InputError`.

        Returns
        -------
        ndarray of shape (n_records, n_trees), or (n_trees,) for one dict
            With `every`, there is a row for each bucket that `process` and then `flush` would give.

        Examples
        --------
        >>> processor = Processor(Job.from_dict({"name": "hosts", "fields": ["cpu"], "output": {"embedding": True}}))
        >>> results = processor.process({"cpu": 20 + number % 7} for number in range(1_000))
        >>> processor.transform({"cpu": 25}).tolist() == results[-1]["embedding"]
        True
        """
        from streamforest.online.transforming import find_published_leaves  # It copies processors, so imports this.

        is_single = isinstance(records, Mapping | bytes | str)
        leaves = find_published_leaves(self, self._make_batch([records] if is_single else records))
        return leaves[0] if is_single and len(leaves) == 1 else leaves

    # They need no model. They are here too so that a loaded one has all that a search for like records takes.
    similarity = staticmethod(similarity)
    nearest = staticmethod(nearest)

    def flush(self) -> list[dict[str, Any]]:
        """At the end of the records: give the results of the buckets that are still open, and hold no event back."""
        return self._list_results(replace(self._make_batch([]), is_end=True))

    def take_events(self) -> list[dict[str, Any]]:
        """The incidents that `process` has opened and closed since the last call."""
        events: list[dict[str, Any]] = msgspec.to_builtins(list(self._events))
        self._events.clear()
        return events

    def accept(self, events: Iterable[Mapping[str, Any]]) -> str:
        """Take an incident's state as the new normal, now. Gives the verdict's id.

        `events` are those of the incident and, for a fleet's, of its members.
        """
        return self._give(make_accept(msgspec.convert(list(events), list[Event]), self._read_time()))

    def dismiss(self, events: Iterable[Mapping[str, Any]]) -> str:
        """Do not page for the like of an incident again. It is called as `accept` is."""
        return self._give(make_dismiss(msgspec.convert(list(events), list[Event]), self._read_time()))

    def mute(self, pattern: str, seconds: float, tags: Mapping[str, str] | None = None) -> str:
        """Neither page for the matching entities nor learn from them, for so long by the records' time."""
        return self._give(make_mute(pattern, tags or {}, seconds, self._read_time()))

    def undo(self, verdict_id: str) -> None:
        if verdict_id not in self.pipeline.book.given:
            raise InputError(f"there is no verdict {verdict_id!r}")
        self._give(make_undo(verdict_id, self._read_time()))

    def process_batch(self, batch: Batch, wall: float | None = None) -> Outcome:
        """`wall` is the present in epoch seconds, for a live job. No record's time can be after it."""
        read, dead_letters, counts = self._read(batch)
        bad_labels = self.receive_labels(batch.labels) if batch.labels else []
        released = self.ordering.take(batch, read, dead_letters, wall)
        rows = released.rows
        timestamps = batch.timestamps
        if batch.topic == self.job.regrouped_topic:
            rows = self.repeats.remove(rows) if rows else None
            timestamps = None if rows is None or rows.origins is None else rows.origins["timestamp"]
        elif rows and self.regroups_in_memory:
            rows = route(self.job, rows, self.pipeline.n_partitions)
        if self.buckets:
            rows = self._gather(self.buckets, rows, batch, wall)
            counts.update(self.buckets.take_counts())
            if wall is not None:
                wall -= self.job.grace_seconds  # No bucket is any newer.
        with self.fuse:
            steps = [] if rows is None else self.pipeline.run(rows, wall, learns=self.learns)
        counts["mixed"] = self.pipeline.mixing.take_count()

        is_listening = wall is not None or batch.labels is not None
        has_caught_up = not (batch.behind or batch.is_pause or self.ordering.has_due or self.awaits_regrouping)
        if self.learns and is_listening and has_caught_up:
            self.pipeline.catch_up()
        idle = [partition for partition in batch.idle if partition not in self.ordering.partitions]
        if idle and wall is not None:
            self.pipeline.note_idle(idle, wall)
        if wall is not None and has_caught_up:
            self.pipeline.hurry(wall)
        return Outcome(
            self.job,
            rows,
            steps,
            self.pipeline.explain,
            released.dead_letters + bad_labels,
            self.pipeline.take_events(is_end=batch.is_end),
            counts,
            released.positions,
            self.pipeline.take_notices(),
            timestamps,
        )

    def receive_labels(self, batch: Batch) -> list[DeadLetter]:
        """Each counts once the stream has reached the time at which it was given, or has nothing more to read."""
        if not (self.pipeline.supervisor and self.job.labels):
            return []
        is_file = batch.timestamps is None
        if is_file not in self._label_decoders:
            self._label_decoders[is_file] = LabelDecoder(self.job, self.job.labels, is_file=is_file)
        decoder = self._label_decoders[is_file]
        if self.decoder.day_first is not None:
            decoder.day_first = self.decoder.day_first
        messages = decoder.decode(batch)
        self.pipeline.supervisor.receive(messages)
        return messages.dead_letters

    def drop(self, partitions: Collection[int]) -> None:
        """Forget partitions that another replica now holds, or that start again elsewhere."""
        for partition in partitions:
            self.ordering.drop(partition)
            self.repeats.drop(partition)
            self.pipeline.drop(partition)
            if self.buckets:
                self.buckets.drop(partition)

    def snapshot_calls(self) -> dict[str, Any]:
        """What only `process` keeps."""
        return {
            "n_processed": self._n_processed,
            "learns": self.learns,
            "verdicts": msgspec.json.encode(list(self.pipeline.book.given.values())),
            "events": msgspec.to_builtins(list(self._events)),
        }

    def restore_calls(self, part: Mapping[str, Any]) -> None:
        self._n_processed = int(part["n_processed"])
        self.learns = bool(part["learns"])
        self._events += msgspec.convert(part["events"], list[Event])
        if verdicts := msgspec.json.decode(part.get("verdicts", "[]"), type=list[Verdict]):
            self.pipeline.book.receive(verdicts)
            self.pipeline.book.advance(self.pipeline.clock.latest, given_by=math.inf)

    def _read_time(self) -> datetime:
        """Each verdict has its own, from which its id is made."""
        now = datetime.fromtimestamp(self.pipeline.clock.latest, UTC)
        return now + timedelta(microseconds=len(self.pipeline.book.given))

    def _give(self, verdict: Verdict) -> str:
        self.pipeline.book.receive([verdict])
        self.pipeline.hurry(None)
        self._events += self.pipeline.take_events()
        return verdict.id

    def _make_batch(self, records: Any) -> Batch:
        return as_batch(records, self.job.input.topic or self.job.name, self._n_processed, self.job.paths)

    def _list_results(self, batch: Batch) -> list[dict[str, Any]]:
        outcome = self.process_batch(batch)
        self._events += outcome.events
        with self.fuse:  # Finding reasons calls plugins too.
            return outcome.list_results(batch)

    def _gather(self, buckets: Buckets, rows: Rows | None, batch: Batch, wall: float | None) -> Rows | None:
        """The buckets that close."""
        closed = [buckets.add(rows, wall)] if rows else []
        quiet = set(batch.idle)
        if batch.topic != self.job.regrouped_topic:  # There, rows that are left out are repeats after a failure.
            quiet.update(batch.positions)  # A partition that gives only unwanted records is as quiet as an empty one.
        quiet.difference_update(batch.behind, self.ordering.partitions)
        if wall is not None and quiet:
            quiet.difference_update(np.flatnonzero(np.bincount(rows.partitions)).tolist() if rows else [])
            closed.append(buckets.pass_time(quiet, wall) if quiet else None)
        if batch.is_end:
            closed.append(buckets.flush())
        parts = [part for part in closed if part]
        return Rows.join(parts) if parts else None

    def _read(self, batch: Batch) -> tuple[Rows, list[DeadLetter], Counter[str]]:
        if batch.topic == self.job.regrouped_topic:
            return self.blocks.read(batch)
        # In a topic that is read as it is, a stray record without a key may be in any partition.
        needs_keys = bool(self.job.entity) and self.pipeline.n_partitions > 1 and not self.regroups_in_memory
        columns = self.decoder.decode(batch, needs_keys=needs_keys)
        rows = Rows.of(batch, columns)
        if self.buckets:  # Their results have keys of their own, so these need not be carried along.
            rows = replace(rows, keys=Spans.nulls(len(rows)))
        if self.regroups_in_memory:
            rows = note_origins(rows, batch, columns.rows)
        return rows, columns.dead_letters, columns.counts
