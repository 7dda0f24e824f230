"""The path of a record: decode it, put it in order, and run it through the stages."""

import math
from collections import Counter, deque
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from streamforest.embed.similarity import nearest, similarity
from streamforest.errors import InputError
from streamforest.job.job import JobLike, as_job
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
from streamforest.records.arranged import Arranged
from streamforest.records.batch import Batch, DeadLetter, Spans
from streamforest.records.decode import Decoder
from streamforest.records.inputs import Library, as_batch, find_library
from streamforest.records.label_messages import LabelDecoder
from streamforest.trees.leaves import Leaves

if TYPE_CHECKING:
    from streamforest.remote.schema_registry import Registry

_MOST_UNTAKEN_EVENTS = 100_000


class Processor:
    """All that `streamforest run` does to a record, without Kafka. Each is scored before anything is learnt from it.

    The same records give the same results and incidents, however they are cut into calls, and across `save` and
    `load`. A processor is for one thread.

    Parameters
    ----------
    job : Job, dict or path
        What to read, and how to judge it.
    rebuilder : Rebuilder, optional
        For streamforest's own runtime. By default, models are rebuilt within `process`.

    Attributes
    ----------
    learns : bool
        Set it to False to freeze the model. Entities' baselines still follow them.

    Examples
    --------
    >>> processor = Processor({"name": "hosts", "fields": ["cpu"]})
    >>> results = processor.process({"cpu": 20 + number % 7} for number in range(2_000))
    >>> processor.process({"cpu": 97})["reasons"][0]["text"]
    'cpu 97, too high, expected 20 to 26'
    """

    def __init__(self, job: JobLike, rebuilder: Rebuilder | None = None) -> None:
        job = as_job(job)
        require_plugins(job)
        self.job = job
        self.fuse = Fuse()
        self.learns = True
        self.may_ask_registry = True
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
        self._library: Library | None = None  # Of the last records, if `process_frame` took them.
        self._registry: Registry | None = None
        self._events: deque[Event] = deque(maxlen=_MOST_UNTAKEN_EVENTS)

    def process(self, records: Any) -> Any:
        """Score records and learn from them, and give their results in order.

        A record that cannot be read has the status "dead_letter", and an unwanted one "skipped". With `every`, the
        results are instead the dead letters, and then the buckets that have closed.

        Parameters
        ----------
        records : dict, bytes, iterable of those, or pandas or polars frame
            Bytes are in the job's input format. Their schemas are fetched from its `input.schema_registry`.

        Returns
        -------
        dict, or list of dicts
            One dict or bytes gives one result, unless it holds several or the job has `every`.

        Raises
        ------
        InputError
            If a frame lacks a column that the job names, or the registry does not answer. No record is taken then.

        Examples
        --------
        >>> processor = Processor({"name": "hosts", "fields": ["cpu"]})
        >>> [result["status"] for result in processor.process([{"cpu": 20}, {"cpu": "high"}])]
        ['warming_up', 'dead_letter']
        """
        if isinstance(records, Mapping | bytes | str):
            results = self.process([records])
            return results[0] if len(results) == 1 and not self.buckets else results
        arranged = self._take(records)
        self._library = None
        return arranged.list_dicts()

    def process_frame(self, frame: Any) -> Any:
        """As `process`, but give a frame back for a frame.

        Parameters
        ----------
        frame : pandas or polars frame
            With a row for each record.

        Returns
        -------
        frame
            Of the same library, with a column for each member of a result. A pandas index is kept, except with `every`.

        Examples
        --------
        >>> import pandas as pd
        >>> processor = Processor({"name": "hosts", "fields": ["cpu"]})
        >>> processor.process_frame(pd.DataFrame({"cpu": [20, "high"]}, index=["a", "b"]))["status"].to_dict()
        {'a': 'warming_up', 'b': 'dead_letter'}
        """
        library = find_library(frame)
        if library is None:
            raise InputError(f"`process_frame` takes a pandas or polars DataFrame, not a {type(frame).__name__}")
        first_offset = self._n_processed
        arranged = self._take(frame)
        self._library = library
        return self._present(arranged, arranged.find_index(frame, first_offset))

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
        >>> processor = Processor({"name": "hosts", "fields": ["cpu"], "output": {"embedding": True}})
        >>> results = processor.process({"cpu": 20 + number % 7} for number in range(1_000))
        >>> processor.transform({"cpu": 25}).tolist() == results[-1]["embedding"]
        True
        """
        from streamforest.online.transforming import find_published_leaves  # It copies processors, so imports this.

        is_single = isinstance(records, Mapping | bytes | str)
        leaves = find_published_leaves(self, self.make_batch([records] if is_single else records))
        return leaves[0] if is_single and len(leaves) == 1 else leaves

    # They need no model. They are here too so that a loaded one has all that a search for like records takes.
    similarity = staticmethod(similarity)
    nearest = staticmethod(nearest)

    def flush(self) -> Any:
        """At the end of the records: close the buckets that are still open, and hold no event back.

        Returns
        -------
        list of dicts, or frame
            Those buckets' results. They are a frame after `process_frame`.

        Examples
        --------
        >>> settings = {"name": "web", "time": "at", "every": "1m", "fields": {"requests": {"take": "count"}}}
        >>> processor = Processor(settings)
        >>> processor.process([{"at": "2026-01-01T00:00:10Z"}, {"at": "2026-01-01T00:00:20Z"}])
        []
        >>> [result["values"] for result in processor.flush()]
        [{'requests': 2.0}]
        """
        return self._present(self._find_results(replace(self.make_batch([]), is_end=True)))

    def take_events(self) -> list[dict[str, Any]]:
        """Give the events of the incidents that have opened and closed since the last call.

        Returns
        -------
        list of dicts
            As the incidents topic has them. Up to 100,000 wait for this call.

        Examples
        --------
        >>> processor = Processor({"name": "hosts", "fields": {"disk": {"limit": 95}}})
        >>> results = processor.process([{"disk": 40}] * 300 + [{"disk": 99}] * 10)
        >>> [(event["event"], event["reasons"][0]["field"]) for event in processor.take_events()]
        [('open', 'disk')]
        """
        events: list[dict[str, Any]] = msgspec.to_builtins(list(self._events))
        self._events.clear()
        return events

    def accept(self, events: Iterable[Mapping[str, Any]]) -> str:
        """Take an incident's state as the new normal, now.

        Parameters
        ----------
        events : iterable of dicts
            From `take_events`: those of the incident and, for a fleet's, of its members.

        Returns
        -------
        str
            The verdict's id, for `undo`.

        Examples
        --------
        >>> processor = Processor({"name": "hosts", "fields": ["cpu"]})
        >>> results = processor.process([{"cpu": 20 + number % 7} for number in range(500)] + [{"cpu": 97}] * 10)
        >>> verdict_id = processor.accept(processor.take_events())
        >>> [event["cause"] for event in processor.take_events()]
        ['accepted']
        """
        return self._give(make_accept(msgspec.convert(list(events), list[Event]), self._read_time()))

    def dismiss(self, events: Iterable[Mapping[str, Any]]) -> str:
        """Close an incident, and do not page for its like again.

        Parameters
        ----------
        events : iterable of dicts
            As for `accept`.

        Returns
        -------
        str
            The verdict's id, for `undo`.

        Examples
        --------
        >>> processor = Processor({"name": "hosts", "fields": ["cpu"]})
        >>> results = processor.process([{"cpu": 20 + number % 7} for number in range(500)] + [{"cpu": 97}] * 10)
        >>> verdict_id = processor.dismiss(processor.take_events())
        >>> [event["cause"] for event in processor.take_events()]
        ['dismissed']
        """
        return self._give(make_dismiss(msgspec.convert(list(events), list[Event]), self._read_time()))

    def mute(self, pattern: str, seconds: float, tags: Mapping[str, str] | None = None) -> str:
        """Neither page for the matching entities nor learn from them, for a while.

        Parameters
        ----------
        pattern : str
            Of entities' names, where `*` stands for any text.
        seconds : float
            For how long, by the records' own time.
        tags : dict, optional
            Only entities with all of these tags are muted.

        Returns
        -------
        str
            The verdict's id, for `undo`.

        Examples
        --------
        >>> processor = Processor({"name": "hosts", "entity": "host", "fields": ["cpu"]})
        >>> verdict_id = processor.mute("web-*", seconds=3_600)
        """
        return self._give(make_mute(pattern, tags or {}, seconds, self._read_time()))

    def undo(self, verdict_id: str) -> None:
        """Take a verdict back.

        Parameters
        ----------
        verdict_id : str
            As `accept`, `dismiss` or `mute` gave it.

        Raises
        ------
        InputError
            If there is no such verdict.

        Examples
        --------
        >>> processor = Processor({"name": "hosts", "entity": "host", "fields": ["cpu"]})
        >>> processor.undo(processor.mute("web-*", seconds=3_600))
        """
        if verdict_id not in self.pipeline.book.given:
            raise InputError(f"there is no verdict {verdict_id!r}")
        self._give(make_undo(verdict_id, self._read_time()))

    def make_batch(self, records: Any) -> Batch:
        """Of what `process` takes, numbered on from its last record."""
        batch = as_batch(records, self.job.input.topic or self.job.name, self._n_processed, self.job.paths)
        is_encoded = len(batch) and batch.format is None and batch.table is None
        return self._add_schemas(batch) if is_encoded else batch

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
            "library": self._library,
            "verdicts": msgspec.json.encode(list(self.pipeline.book.given.values())),
            "events": msgspec.to_builtins(list(self._events)),
        }

    def restore_calls(self, part: Mapping[str, Any]) -> None:
        self._n_processed = int(part["n_processed"])
        self.learns = bool(part["learns"])
        self._library = msgspec.convert(part.get("library"), Library | None)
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

    def _add_schemas(self, batch: Batch) -> Batch:
        settings = self.job.input
        if settings.schema_registry and self.may_ask_registry:
            from streamforest.remote.schema_registry import Registry  # HTTP is slow to import.

            self._registry = self._registry or Registry(settings.schema_registry)
            return self._registry.add_schemas(batch)
        if settings.schema_registry and settings.format != "json":  # JSON can do without.
            raise InputError(
                "these bytes need a schema registry, which a stored job does not ask: "
                "give your own, as in `load(path, Job.from_file(...))`"
            )
        return batch

    def _take(self, records: Any) -> Arranged:
        batch = self.make_batch(records)
        arranged = self._find_results(batch)
        self._n_processed += len(batch)
        return arranged

    def _find_results(self, batch: Batch) -> Arranged:
        outcome = self.process_batch(batch)
        self._events += outcome.events
        with self.fuse:  # Finding reasons calls plugins too.
            return outcome.arrange(batch)

    def _present(self, results: Arranged, index: Any = None) -> Any:
        if self._library is None:
            return results.list_dicts()
        from streamforest.online.result_frames import tabulate_results  # Arrow is slow to import.

        return tabulate_results(self.job, results, self._library, index)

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
