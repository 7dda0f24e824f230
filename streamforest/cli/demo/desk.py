"""The demo's incidents and verdicts, which live in memory."""

import time
from collections.abc import Collection
from contextlib import ExitStack
from datetime import UTC, datetime
from io import BytesIO

from streamforest.job import Job
from streamforest.online.processor import Processor
from streamforest.online.results import Outcome
from streamforest.online.verdicts.verdict import Verdict
from streamforest.records.batch import Batch
from streamforest.runtime.monitoring.tally import Tally
from streamforest.runtime.offline.replay import read_records, replay
from streamforest.runtime.oncall.desk import Desk, Past
from streamforest.runtime.oncall.incidents import Story


class MemoryDesk(Desk):
    """The job has run on `records`, and its clock goes on from their end."""

    def __init__(self, job: Job, records: bytes) -> None:
        super().__init__(job)
        self.tally = Tally()
        self._records = records
        self._pipeline = replay(job, BytesIO(records), None, self._observe).pipeline
        self._ended_at = time.monotonic()

    def now(self) -> datetime:
        return datetime.fromtimestamp(self._pipeline.clock.latest + time.monotonic() - self._ended_at, UTC)

    def refresh(self) -> None:
        self._pipeline.hurry(None)
        self.stories.add(self._pipeline.take_events(is_end=True))

    def read_past(self, processor: Processor, stories: Collection[Story], since: float, stack: ExitStack) -> Past:
        return Past(read_records(self.job, BytesIO(self._records), keeps_order=True))

    def _store(self, verdict: Verdict) -> None:
        self._pipeline.book.receive([verdict])

    def _observe(self, _: Batch, outcome: Outcome) -> None:
        self.tally.add(outcome)
        self.stories.add(outcome.events)
