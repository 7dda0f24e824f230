"""Groups and verdicts across replicas, without a broker."""

import json
from datetime import UTC, datetime

import msgspec
import pytest

from streamforest.online.incidents.events import Event, Notice
from streamforest.online.verdicts.verdict import make_accept, make_mute
from tests.online.fleet.test_grouping import shift
from tests.runtime.memory_kafka import DrivenReplica, MemoryKafka
from tests.streams import Fleet

DEPLOY = shift(*range(20))


class Cluster:
    """Two replicas, with the even hosts in partition 0 and the odd ones in partition 1."""

    def __init__(self):
        self.kafka = MemoryKafka(2)
        self.fleet = Fleet()
        self.replicas = [self.start([0]), self.start([1])]
        self.send(400)
        self.settle()

    def start(self, partitions):
        return DrivenReplica(self.kafka, self.fleet.processor.job, partitions)

    def send(self, minutes, change=lambda record: record):
        for record in self.fleet.records(minutes, change):
            self.kafka.append(self.kafka.input, int(json.loads(record)["host"][4:]) % 2, [record])

    def settle(self):
        for replica in [*reversed(self.replicas)] * 2:
            replica.catch_up()
            replica.checkpoint()

    def give(self, verdict):
        self.kafka.append(self.kafka.verdicts, 0, [b"not a verdict", msgspec.json.encode(verdict)])

    def read_clock(self):
        return datetime.fromtimestamp(Fleet.START + 60 * self.fleet.minute, UTC)

    def find(self, what):
        return {event.id: event for event in self.kafka.events if event.event == what}

    def find_pages(self):
        return [event.kind for event in self.find("open").values() if not event.group]


@pytest.fixture
def cluster():
    return Cluster()


def test_one_group_has_the_members_of_both_replicas_and_each_knows_its_own(cluster):
    cluster.send(10, DEPLOY)
    cluster.settle()
    assert cluster.find_pages() == ["anomaly", "fleet"]
    (fleet,) = cluster.replicas[0].processor.pipeline.grouper.open_fleets
    assert fleet.members == 20
    for replica in cluster.replicas:
        groups = replica.replica.checkpoints.relay.find_groups(replica.processor.pipeline.ledger.open.values())
        assert list(groups.values()) == [fleet.id] * 10
    cluster.send(60)
    cluster.settle()
    assert cluster.find("close").keys() == cluster.find("open").keys()


@pytest.mark.parametrize("is_committed", [False, True])
@pytest.mark.parametrize("change", ["the leader crashes", "the other crashes", "they swap", "one takes all", "a split"])
def test_no_page_is_lost_and_none_stays_open(cluster, change, is_committed):
    if change == "a split":
        cluster.replicas = [cluster.start([0, 1])]
    cluster.send(10, DEPLOY)
    for replica in reversed(cluster.replicas):
        replica.catch_up()
        if is_committed:
            replica.checkpoint()
    if change.endswith("crashes"):
        number = int(change == "the other crashes")
        cluster.replicas[number] = cluster.start([number])
    elif change == "they swap":
        cluster.replicas[0].assign([1])
        cluster.replicas[1].assign([0])
        cluster.replicas.reverse()
    elif change == "one takes all":
        cluster.replicas.pop(0)
        cluster.replicas[0].assign([0, 1])
    else:
        cluster.replicas[0].assign([0])
        cluster.replicas.append(cluster.start([1]))
    cluster.send(5, DEPLOY)
    cluster.settle()
    assert cluster.find_pages() == ["anomaly", "fleet"]
    assert len(cluster.find("open")) == 21
    cluster.send(60)
    cluster.settle()
    assert cluster.find("close").keys() == cluster.find("open").keys()


def test_verdicts_reach_every_replica_and_one_that_takes_over(cluster):
    cluster.send(10, DEPLOY)
    cluster.settle()
    cluster.give(make_accept(cluster.kafka.events, cluster.read_clock()))
    cluster.give(make_mute("web-[45]", {}, 86_400, cluster.read_clock()))
    cluster.send(1, DEPLOY)
    cluster.replicas[0].catch_up()
    cluster.replicas[0].checkpoint()
    cluster.replicas.pop()  # It has crashed before it applied them.
    cluster.replicas[0].assign([0, 1])
    cluster.send(100, DEPLOY)
    cluster.settle()
    assert cluster.find("close").keys() == cluster.find("open").keys()
    assert {event.cause for event in cluster.find("close").values()} == {"accepted"}

    cluster.replicas = [cluster.start([0]), cluster.start([1])]
    cluster.kafka.events.clear()
    cluster.send(10, lambda record: shift(4, 5, 6, by=200)(DEPLOY(record)))
    cluster.settle()
    assert [event.entity for event in cluster.kafka.events] == ["web-6"]


def test_no_notice_ends_the_leader_and_one_with_an_infinite_value_is_published():
    now = datetime.now(UTC)
    high = {"field": "cpu", "value": 90.0, "typical": 20.0, "kind": "high", "low": 10.0, "high": 30.0}

    def make_notice(name, *reasons):
        event = Event(name, "open", "anomaly", name, 1, now, now, None, None, list(reasons), backlog=False)
        return msgspec.json.encode(Notice(event, now.timestamp()))

    kafka = MemoryKafka(2)
    notices = [
        make_notice("nameless", {"value": 1.0}),
        make_notice("of no kind", high | {"kind": {}}),
        make_notice("first", high),
        make_notice("infinite", high, high | {"field": "load", "value": float("inf")}),
    ]
    kafka.append(kafka.notices, 0, notices)
    leader = DrivenReplica(kafka, Fleet().processor.job, [0])
    leader.checkpoint()
    held = leader.processor.pipeline.take_events(is_end=True)
    assert [event.id for event in kafka.events + held] == ["first", "infinite"]
