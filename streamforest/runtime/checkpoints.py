"""Storing each partition's state, and committing exactly the offset that it belongs to.

A round has four steps. What a crash after each one leaves:

1. The state is packed at a batch boundary. Nothing has changed.
2. Once the results before it are acknowledged, it is written under new names. The next owner erases those.
3. Once that is acknowledged, the offset is committed with the checkpoint's name. The broker refuses this from a replica
   that has lost the partition. From here on, the next owner starts from this checkpoint.
4. Its incident events are published, and older checkpoints are erased. The next owner does both again.
"""

import secrets
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

import msgspec

from streamforest.online import state
from streamforest.online.incidents import Event
from streamforest.online.models import JOB_KINDS
from streamforest.online.processor import Processor
from streamforest.packing import pack
from streamforest.runtime.kafka.connection import Cluster
from streamforest.runtime.kafka.shelf import Shelved, erase_values, write_values
from streamforest.runtime.kafka.source import Commit, KafkaSource

MARK = "streamforest:"  # Starts the metadata of our commits.
_LEAST_SECONDS, _MOST_SECONDS = 1.0, 60.0
_BYTES_PER_SECOND = 500_000  # Sets the pace between those two.
_REST_PER_WORK = 20
_HURRY = 8  # How much sooner a round is due when an incident waits for it.
_WINDOW_SECONDS, _WINDOW_SHARE = 300, 1 / 16


@dataclass
class Holding:
    """A partition that this replica holds."""

    position: int  # Of the state in the processor.
    commits: set[Commit | None]  # Any other in the group means that someone else has had the partition since.
    written: list[Shelved]  # All that may still be on the topic.
    events: list[Event] = field(default_factory=list)  # Not yet known to be published.
    window: str | None = None  # The name of its stored share.
    is_dirty: bool = True


class Checkpoints:
    def __init__(self, processor: Processor, cluster: Cluster, source: KafkaSource) -> None:
        self.holdings: dict[int, Holding] = {}
        self.committed_at = 0.0  # By the wall clock.
        self.cpu_seconds = 0.0
        self.on_commit: list[Callable[[], None]] = []  # Each is called once a round that begins later is committed.
        self.waiting_since: float | None = None
        self._processor, self._cluster, self._source = processor, cluster, source
        self._round: Iterator[None] | None = None
        self._began_at, self._pause, self._least_pause = 0.0, 0.0, 0.0
        self._window_at, self._window_marks = 0.0, (0, 0)

    @property
    def is_clean(self) -> bool:
        return self._round is None and not any(each.is_dirty for each in self.holdings.values())

    def abandon(self) -> None:
        """After a rebalance. Whether the round's commit counted is learnt from the group."""
        self._round, self._pause, self._least_pause, self.waiting_since = None, 0.0, 0.0, None
        for holding in self.holdings.values():
            holding.is_dirty, holding.window = True, None

    def advance(self, *, is_final: bool = False) -> None:
        """Go as far as is possible without waiting. Call it only between batches."""
        if self._round is None and not self.is_clean and (is_final or self._is_due()):
            self._round, self.waiting_since = self._run_round(), time.monotonic()
        if self._round is not None:
            started = time.thread_time()
            if next(self._round, True):
                self._round = self.waiting_since = None
            self.cpu_seconds += time.thread_time() - started

    def _is_due(self) -> bool:
        is_urgent = self.on_commit or any(each.events for each in self.holdings.values())
        return time.monotonic() - self._began_at >= max(self._pause / (_HURRY if is_urgent else 1), self._least_pause)

    def _run_round(self) -> Iterator[None]:
        """Yields whenever it has to wait."""
        sink, topic, self._began_at, started = (
            self._cluster.sink,
            self._cluster.state,
            time.monotonic(),
            time.thread_time(),
        )
        self.expire_windows()
        due = {number: each for number, each in self.holdings.items() if each.is_dirty}
        token, callbacks = secrets.token_hex(8), list(self.on_commit)
        positions, n_events = (
            {number: each.position for number, each in due.items()},
            {number: len(each.events) for number, each in due.items()},
        )
        values = {number: self._pack(number, holding, token) for number, holding in due.items()}
        size = sum(len(value) for parts in values.values() for name, value in parts.items() if "/window/" not in name)
        self._pause = min(max(size / _BYTES_PER_SECOND, _LEAST_SECONDS), _MOST_SECONDS)
        self._least_pause = _REST_PER_WORK * (time.thread_time() - started)

        while not self._source.offsets.are_finished(positions):
            if self._source.offsets.are_past_the_log(positions):
                self.abandon()
                return
            yield
        receipts = []
        for number, holding in due.items():
            places, receipt = write_values(sink, topic, number % topic.partitions, values.pop(number))
            holding.written += places
            receipts.append(receipt)

        while not all(receipt.acknowledged(0) for receipt in receipts):
            yield
        commits = {number: Commit(position, MARK + token) for number, position in positions.items()}
        for number, holding in due.items():
            holding.commits.add(commits[number])
        answer: Future[bool] = self._source.send_commit(commits)

        while not answer.done():
            yield
        if not answer.result():
            for holding in due.values():
                holding.is_dirty = True
            return
        self._source.offsets.note_commit(positions)
        self.committed_at, self.on_commit = time.time(), self.on_commit[len(callbacks) :]
        for callback in callbacks:
            callback()
        receipts = [sink.publish([event for number, each in due.items() for event in each.events[: n_events[number]]])]
        for number, holding in due.items():
            old = [
                place for place in holding.written if not place.name.endswith(token) and place.name != holding.window
            ]
            receipts.append(erase_values(sink, topic, number % topic.partitions, old))
            holding.written, holding.commits = (
                [place for place in holding.written if place not in old],
                {commits[number]},
            )

        while not all(receipt.acknowledged(0) for receipt in receipts):
            yield
        for number, holding in due.items():
            holding.events, holding.is_dirty = (
                holding.events[n_events[number] :],
                holding.is_dirty or n_events[number] > 0,
            )

    def expire_windows(self, *, is_final: bool = False) -> None:
        """A window that lacks its latest rows is still a sample, so it is stored less often than the rest."""
        window, marks = self._processor.learner.window, self._window_marks
        changed, is_old = window.admitted - marks[0], time.monotonic() - self._window_at > _WINDOW_SECONDS
        has_news = self._processor.new_normals > marks[1] or changed >= _WINDOW_SHARE * window.size
        if changed and (is_final or is_old or has_news):
            self._window_at, self._window_marks = time.monotonic(), (window.admitted, self._processor.new_normals)
            for holding in self.holdings.values():
                holding.window, holding.is_dirty = None, True

    def _pack(self, partition: int, holding: Holding, token: str) -> dict[str, bytes]:
        parts: dict[str, Any] = {}
        if holding.window is None:
            holding.window = f"{partition}/window/{token}"
            parts[holding.window] = state.export_window(self._processor, partition)
        samples = [holding.window]
        if self._processor.teacher:
            samples.append(f"{partition}/labels/{token}")
            parts[samples[-1]] = state.export_labels(self._processor, partition)
        own = {"offset": holding.position, "samples": samples, "events": msgspec.to_builtins(holding.events)}
        parts[f"{partition}/checkpoint/{token}"] = state.export_rest(self._processor, partition) | own
        holding.is_dirty = False
        return {name: pack(part, JOB_KINDS) for name, part in parts.items()}
