"""Which partitions this member of the group reads, and how far each has been fetched, finished and committed."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from kafka.errors import CommitFailedError, RebalanceInProgressError, RetriableError, UnknownBrokerIdError

from streamforest.runtime.kafka.reader import Fetch

# What a rebalance or a broker's absence causes, and a later attempt gets past.
PASSING_ERRORS = (RetriableError, CommitFailedError, RebalanceInProgressError, UnknownBrokerIdError)

_log = logging.getLogger(__name__)


@dataclass
class Progress:
    """Every field is the offset after the last record concerned."""

    end: int
    fetched: int
    finished: int  # With its results acknowledged.
    committed: int


class Offsets:
    """Needs no lock: the client runs rebalance listeners on its I/O thread, but only while a poll waits for them."""

    def __init__(self) -> None:
        self.held: dict[int, Progress | None] = {}  # None until it is known where to start.
        self.lost = 0  # Offsets that were deleted before they could be read.

    def hold(self, partitions: Collection[int]) -> None:
        """The client carries on from its own position in a partition that it keeps, so the progress is kept too."""
        self.held = {partition: self.held.get(partition) for partition in sorted(partitions)}

    def note_fetch(self, fetch: Fetch, end: int) -> bool:
        """Returns whether the fetch gives a new position."""
        if (progress := self.held.get(fetch.partition)) is None:
            return False
        if is_elsewhere := fetch.offset != progress.fetched:
            self.lost += max(0, fetch.offset - progress.fetched)
            message = "%s/%d no longer has offset %d, so records are lost, and reading goes on from %d"
            _log.error(message, fetch.topic, fetch.partition, progress.fetched, fetch.offset)
            progress.finished, progress.committed = (
                min(progress.finished, fetch.offset),
                min(progress.committed, fetch.offset),
            )
        progress.fetched, progress.end = fetch.next_offset, end
        return is_elsewhere or fetch.next_offset > fetch.offset

    def finish(self, positions: Mapping[int, int]) -> None:
        """Ignores partitions that are gone, and positions left over from before a partition was lost and regained."""
        for partition, position in positions.items():
            if (progress := self.held.get(partition)) and progress.finished <= position <= progress.fetched:
                progress.finished = int(position)

    def are_finished(self, positions: Mapping[int, int]) -> bool:
        return all(
            (progress := self.held.get(number)) and progress.finished >= offset for number, offset in positions.items()
        )

    def are_past_the_log(self, positions: Mapping[int, int]) -> bool:
        """As when a partition has been truncated."""
        return any((each := self.held.get(number)) and each.fetched < offset for number, offset in positions.items())

    def note_commit(self, positions: Mapping[int, int]) -> None:
        for partition, position in positions.items():
            if progress := self.held.get(partition):
                progress.committed = position

    def lag(self) -> dict[int, int | None]:
        return {number: max(each.end - each.committed, 0) if each else None for number, each in self.held.items()}
