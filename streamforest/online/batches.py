"""The path of a batch: decode it, put it in order, and run it through the stages."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from streamforest.job.job import Job
from streamforest.online.learning.rebuilding import Rebuilder
from streamforest.online.ordering import Ordering
from streamforest.online.pipeline import Pipeline
from streamforest.online.regrouping.blocks import BlockReader
from streamforest.online.regrouping.repeats import Repeats
from streamforest.online.regrouping.routing import note_origins, route
from streamforest.online.results import Outcome
from streamforest.online.rows import Rows
from streamforest.online.shaping.buckets import Buckets
from streamforest.plugins.guard import Fuse
from streamforest.plugins.loading import require_plugins
from streamforest.records.batch import Batch, DeadLetter, Spans
from streamforest.records.decode import Decoder
from streamforest.records.label_messages import LabelDecoder


class BatchProcessor:
    """What the main loop drives. `Processor` adds the interface for Python programs."""

    def __init__(self, job: Job, rebuilder: Rebuilder) -> None:
        require_plugins(job)
        self.job = job
        self.fuse = Fuse()
        self.learns = True
        self.decoder = Decoder(job)
        self.ordering = Ordering()
        self.pipeline = Pipeline(job, rebuilder)
        self.buckets = Buckets(job, float(job.every), self.pipeline.mixing) if job.every else None
        self.repeats = Repeats()
        self.regroups_in_memory = False  # As a backtest does, where the live job regroups through Kafka.
        self.awaits_regrouping = False  # Then the end of the regrouped topic is not the end of the input.
        self.blocks = BlockReader(job)
        self._label_decoders: dict[bool, LabelDecoder] = {}
        self._regrouped_topic = job.regrouped_topic

    def process_batch(self, batch: Batch, wall: float | None = None) -> Outcome:
        """`wall` is the present in epoch seconds, for a live job. No record's time can be after it."""
        read, dead_letters, counts = self._read(batch)
        bad_labels = self.receive_labels(batch.labels) if batch.labels else []
        released = self.ordering.take(batch, read, dead_letters, wall)
        rows = released.rows
        timestamps = batch.timestamps
        if batch.topic == self._regrouped_topic:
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
        if wall is not None or batch.labels is not None:
            self._use_lull(batch, wall)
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

    def _use_lull(self, batch: Batch, wall: float | None) -> None:
        """What waits for the stream's time goes ahead, where there is nothing more to read."""
        has_caught_up = not (batch.behind or batch.is_pause or self.ordering.has_due or self.awaits_regrouping)
        if self.learns and has_caught_up:
            self.pipeline.catch_up()
        if wall is None:
            return
        idle = [partition for partition in batch.idle if partition not in self.ordering.partitions]
        if idle:
            self.pipeline.note_idle(idle, wall)
        if has_caught_up:
            self.pipeline.hurry(wall)

    def _gather(self, buckets: Buckets, rows: Rows | None, batch: Batch, wall: float | None) -> Rows | None:
        """The buckets that close."""
        closed = [buckets.add(rows, wall)] if rows else []
        quiet = set(batch.idle)
        if batch.topic != self._regrouped_topic:  # There, rows that are left out are repeats after a failure.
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
        if batch.topic == self._regrouped_topic:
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
