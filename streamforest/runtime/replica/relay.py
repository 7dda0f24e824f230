"""Grouping incidents across replicas.

The replica that holds partition 0 groups the whole job's incidents, and publishes their events. Any other sends its
notices to `<name>.notices` once a checkpoint holds them, and learns from the published events which to show as alerts.
"""

import time
from collections.abc import Callable, Iterable, Sequence

import msgspec

from streamforest.online.incidents.events import Incident, Notice
from streamforest.online.processor import Processor
from streamforest.records.batch import Batch
from streamforest.runtime.kafka.connection import Cluster
from streamforest.runtime.kafka.incidents import decode_events, decode_notices
from streamforest.runtime.kafka.tail import Tail
from streamforest.runtime.ports import Receipt

# An incident that the leader has not published after so long is shown anyway. It is more than a hold and a failover.
_PATIENCE_SECONDS = 240
_REMEMBERED_CLOSINGS = 100_000


class Relay:
    def __init__(self, processor: Processor, cluster: Cluster) -> None:
        self.position = 0  # In the notices, up to which the leader has grouped them.
        self._pipeline = processor.pipeline
        self._cluster = cluster
        self._notices: Tail | None = None
        self._events: Tail | None = None
        self._closed: dict[str, None] = {}  # A notice that is sent again must not open these anew.
        self._published: dict[str, str] = {}  # The group of each open incident, or an empty text.
        self._awaited_since: dict[str, float] = {}

    def send(self, notices: Sequence[Notice]) -> Receipt:
        if self._cluster.notices is None:
            return self._cluster.sink.publish([notice.event for notice in notices])
        keys = [notice.event.id.encode() for notice in notices]
        return self._cluster.sink.write(self._cluster.notices, 0, keys, list(map(msgspec.json.encode, notices)))

    def take_up(self, meanwhile: Callable[[], None]) -> None:
        """After a rebalance: read all that has been sent, since an incident's closing may now come by a shorter way."""
        topic = self._cluster.notices
        if topic is None or self._pipeline.n_partitions == 1:
            return
        if self._pipeline.leads:
            self._notices = self._notices or self._cluster.open_tail(topic)
            if self.position > self._notices.find_offsets()[0]:  # It has been made again.
                self.position = 0
            self._notices.seek({0: self.position})
            for batch in self._notices.read_to_end(meanwhile=meanwhile):
                self._group(batch)
        else:
            self._events = self._events or self._cluster.open_tail(self._cluster.incidents)
            for batch in self._events.read_to_end(meanwhile=meanwhile):
                self._note_published(batch)

    def poll(self) -> None:
        if self._pipeline.leads and self._notices and (batch := self._notices.poll()):
            self._group(batch)
        if not self._pipeline.leads and self._events and (batch := self._events.poll()):
            self._note_published(batch)

    def hand_over(self, notices: Iterable[Notice]) -> None:
        """To this replica's own grouper."""
        for notice in notices:
            # A replica that was frozen may send an opening late, after another leader has taken the closing.
            if notice.event.id in self._closed or self._pipeline.grouper.has_lately_closed(notice.event.id):
                continue
            self._pipeline.grouper.receive(notice)
            if notice.event.event == "close":
                self._closed[notice.event.id] = None
        if len(self._closed) > 2 * _REMEMBERED_CLOSINGS:
            self._closed = dict.fromkeys(list(self._closed)[-_REMEMBERED_CLOSINGS:])

    def rewind(self, position: int) -> None:
        """The grouper has been restored to what it was at this position."""
        self.position = position
        self._closed.clear()

    def find_groups(self, incidents: Iterable[Incident]) -> dict[str, str]:
        """For each of these that has been published, by id: its group, or an empty text."""
        names = [incident.id for incident in incidents]
        if self._pipeline.leads or self._events is None:
            grouper = self._pipeline.grouper
            groups = grouper.groups
            held = grouper.held
            return {name: groups.get(name, "") for name in names if name not in held}
        now = time.monotonic()
        self._awaited_since = {
            name: self._awaited_since.get(name, now) for name in names if name not in self._published
        }
        return {
            name: self._published.get(name, "")
            for name in names
            if name in self._published or now - self._awaited_since[name] > _PATIENCE_SECONDS
        }

    def _group(self, batch: Batch) -> None:
        self.hand_over(decode_notices(batch))
        self.position = batch.positions[0]

    def _note_published(self, batch: Batch) -> None:
        for event in decode_events(batch):
            if event.event == "close":
                self._published.pop(event.id, None)
            else:
                self._published[event.id] = event.group or self._published.get(event.id, "")
                self._published |= dict.fromkeys(event.includes, event.id)
