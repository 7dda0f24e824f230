"""A replica that the group has dropped, and that does not know it yet."""

from tests.runtime.memory_kafka import DrivenReplica, MemoryKafka
from tests.streams import Fleet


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
