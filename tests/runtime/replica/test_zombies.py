"""A replica that the group has dropped, and that does not know it yet."""

import msgspec

from streamforest.online.incidents.events import Notice
from tests.runtime.memory_kafka import DrivenReplica, MemoryKafka
from tests.streams import Fleet, on


def test_it_does_not_start_afresh_when_its_successor_erases_the_state_that_it_is_loading(caplog):
    kafka = MemoryKafka()
    fleet = Fleet(3)
    successor = DrivenReplica(kafka, fleet.processor.job, [0])

    def work():
        kafka.append(kafka.input, 0, fleet.records(5))
        successor.catch_up()
        successor.checkpoint()

    work()
    zombie = DrivenReplica(kafka, fleet.processor.job, [])
    read_state = zombie.replica._read_state

    def read_too_late(*arguments):
        work()
        kafka.logs[kafka.state.name, 0].clear()  # Compaction has emptied the stretch that it set out to read.
        return read_state(*arguments)

    zombie.replica._read_state = read_too_late
    zombie.assign([0])
    assert not zombie.replica.source.is_settled
    assert "starts afresh" not in caplog.text


def test_its_late_notice_does_not_open_an_incident_that_an_earlier_leader_has_closed():
    kafka = MemoryKafka(2)
    fleet = Fleet(1, fields={"cpu": {"limit": 50}})
    first = DrivenReplica(kafka, fleet.processor.job, [0])
    kafka.append(kafka.input, 0, fleet.records(2, on("web-0", cpu=90)) + fleet.records(15))
    first.catch_up()
    first.checkpoint()
    opening, closing = kafka.events

    second = DrivenReplica(kafka, fleet.processor.job, [0])
    kafka.append(kafka.notices, 0, [msgspec.json.encode(Notice(opening, opening.time.timestamp()))])
    second.catch_up()
    second.checkpoint()
    assert kafka.events == [opening, closing]
