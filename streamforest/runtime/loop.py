"""The main loop, which every command shares."""

import time
from collections import deque
from collections.abc import Callable, Mapping
from threading import Event

from streamforest.errors import BrokerError
from streamforest.online.processor import Processor
from streamforest.online.results import Outcome
from streamforest.records.batch import Batch
from streamforest.runtime.ports import Receipt, Sink, Source

# Enough in flight to hide the round trip to the brokers. Past either limit, reading pauses.
MAX_UNACKNOWLEDGED_BYTES = 16 << 20
_MAX_UNACKNOWLEDGED_BATCHES = 256
_DRAIN_SECONDS = 20  # For the last results and the last commit together. Kubernetes allows 30 by default.
_WAIT_SECONDS = 0.1  # Between looks at `stop`.

Observer = Callable[[Batch, Outcome], None]  # Called for every poll, with an empty batch when the source is idle.


def run_loop(source: Source, processor: Processor, sink: Sink, observe: Observer, stop: Event) -> None:
    """Process until the source ends or `stop` is set, then wait for the last results and commit."""
    unacknowledged = _Unacknowledged(source)
    while not stop.is_set():
        batch = source.poll()
        if batch is None:
            break
        outcome = processor.process_batch(batch, time.time() if source.is_live else None)
        if outcome.positions or outcome.steps or outcome.events or outcome.notices or outcome.dead_letters:
            receipt = sink.send(outcome)
            unacknowledged.add(receipt, outcome.positions, _size(outcome) if source.is_live else 0)
        observe(batch, outcome)
        unacknowledged.commit_acknowledged(timeout=0)
        while unacknowledged.is_full() and not stop.is_set():
            unacknowledged.commit_acknowledged(timeout=_WAIT_SECONDS)
            source.commit({})  # Waiting for the sink is not being stuck.
    unacknowledged.drain()


class _Unacknowledged:
    """Batches whose results are on their way. An offset is committed only when all before it is stored."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._batches: deque[tuple[Receipt, Mapping[int, int], int]] = deque()
        self._bytes = 0

    def add(self, receipt: Receipt, positions: Mapping[int, int], size: int) -> None:
        self._batches.append((receipt, positions, size))
        self._bytes += size

    def is_full(self) -> bool:
        return self._bytes > MAX_UNACKNOWLEDGED_BYTES or len(self._batches) > _MAX_UNACKNOWLEDGED_BATCHES

    def commit_acknowledged(self, timeout: float) -> None:
        while self._batches and self._batches[0][0].acknowledged(timeout):
            _, positions, size = self._batches.popleft()
            self._bytes -= size
            timeout = 0  # Only the oldest is waited for.
            self._source.commit(positions)

    def drain(self) -> None:
        deadline = time.monotonic() + _DRAIN_SECONDS
        while self._batches:
            if time.monotonic() > deadline:
                raise BrokerError("the last results were not acknowledged in time; their records will be read again")
            self.commit_acknowledged(timeout=_WAIT_SECONDS)
        self._source.finish(deadline)


def _size(outcome: Outcome) -> int:
    keys = int(outcome.results.keys.lengths.clip(0).sum())
    return keys + len(outcome.results.values.data) + sum(len(letter.value) for letter in outcome.dead_letters)
