"""A job as a Python object: records in, and results, events and verdicts as plain values."""

import math
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

import msgspec

from streamforest.embed.similarity import nearest, similarity
from streamforest.errors import InputError
from streamforest.job.job import JobLike, as_job
from streamforest.online.batches import BatchProcessor
from streamforest.online.incidents.events import Event
from streamforest.online.learning.rebuilding import Rebuilder
from streamforest.online.verdicts.verdict import Verdict, make_accept, make_dismiss, make_mute, make_undo
from streamforest.records.arranged import Arranged
from streamforest.records.batch import Batch
from streamforest.records.inputs import Library, as_batch, find_library
from streamforest.trees.leaves import Leaves

if TYPE_CHECKING:
    from streamforest.remote.schema_registry import Registry

_MOST_UNTAKEN_EVENTS = 100_000
_SINGLE_RECORDS = dict, bytes, str, Mapping  # A dict is a Mapping, but is recognised sooner as itself.


class Processor(BatchProcessor):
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
        super().__init__(as_job(job), rebuilder or Rebuilder())
        self.may_ask_registry = True
        self._topic = self.job.input.topic or self.job.name
        self._paths = self.job.paths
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
        is_single = isinstance(records, _SINGLE_RECORDS)
        results = self._take([records] if is_single else records).list_dicts()
        self._library = None
        return results[0] if is_single and len(results) == 1 and not self.buckets else results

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

        is_single = isinstance(records, _SINGLE_RECORDS)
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
        batch = as_batch(records, self._topic, self._n_processed, self._paths)
        is_encoded = batch.format is None and batch.table is None and len(batch)
        return self._add_schemas(batch) if is_encoded else batch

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
