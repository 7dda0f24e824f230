"""What a replica knows of each input partition that it holds."""

from collections.abc import Generator, Mapping
from dataclasses import dataclass, field

import numpy as np

from streamforest.online.incidents.events import Event, Notice
from streamforest.online.results import Outcome
from streamforest.online.stage import Part
from streamforest.online.stored.compressed import Compressed, compress_part
from streamforest.records.batch import DeadLetter, Results
from streamforest.runtime.kafka.chunks import StoredValue
from streamforest.runtime.kafka.source import Commit
from streamforest.runtime.replica.state_topic import Name


class Deltas:
    """Chooses whether a partition's checkpoint is whole, or holds only what has changed since the last whole one."""

    def __init__(self) -> None:
        self._base: Compressed | None = None
        self._sizes: list[int] = []  # Of the base, and of each checkpoint since.

    @property
    def base_name(self) -> str | None:
        """Of the value that must stay on the topic beside the last checkpoint."""
        return self._base.name if self._base else None

    def compress(self, name: str, part: Part) -> Generator[None, None, Compressed]:
        # Differences grow as the base ages. Once one costs more than the mean so far, a new base is cheaper.
        if len(self._sizes) > 1 and self._sizes[-1] * len(self._sizes) > sum(self._sizes):
            self._base = None
            self._sizes = []
        compressed = yield from compress_part(name, part, self._base)
        self._base = self._base or compressed
        self._sizes.append(len(compressed.data))
        return compressed


@dataclass
class HeldPartition:
    position: int  # The offset that the processor's state belongs to.
    commits: set[Commit | None]  # Any other in the group means that another replica has held it since.
    stored: list[StoredValue]  # All that may still be on the state topic, and is this holder's to erase.
    events: list[Event] = field(default_factory=list)  # Not yet known to be published.
    notices: list[Notice] = field(default_factory=list)  # Not yet known to be sent to the leader.
    window: Name | None = None  # Its stored share of the window, unless that is out of date.
    deltas: Deltas = field(default_factory=Deltas)
    replay_end: int = 0  # The records before this offset have their results. They are read only to catch the state up.

    def move_to(self, position: int) -> None:
        if not self.position <= position < self.replay_end:  # The replay is over, or the log has been truncated.
            self.replay_end = 0
        self.position = position


def find_unsent(outcome: Outcome, held: Mapping[int, HeldPartition], topic: str) -> tuple[Results, list[DeadLetter]]:
    """The results and dead letters, without those that an earlier holder has sent. `topic` is the one that is read."""
    results = outcome.results
    ends = {
        number: held[number].replay_end
        for number, position in outcome.positions.items()
        if held[number].replay_end and position >= held[number].position
    }
    if not ends:
        return results, outcome.dead_letters
    letters = [
        each for each in outcome.dead_letters if each.topic != topic or each.offset >= ends.get(each.partition, 0)
    ]
    rows = outcome.rows
    if rows is None or outcome.job.every:  # A bucket has no offset, so its result is sent again.
        return results, letters
    is_sent = np.zeros(len(rows), np.bool_)
    for number, end in ends.items():
        is_sent |= (rows.partitions == number) & (rows.offsets < end)
    unsent = np.flatnonzero(~is_sent)
    headers = results.headers and results.headers.take(unsent)
    return Results(results.partitions[unsent], results.keys.take(unsent), results.values.take(unsent), headers), letters
