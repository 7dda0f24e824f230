import subprocess
import sys

from tests.kafka_support import (
    KAFKA_SCRIPT,
    committed_offsets,
    create_topic,
    end_offsets,
    produce,
    read_all,
    unique_name,
)


def test_the_broker_stores_records_on_loopback(broker):
    topic = create_topic(broker, partitions=2)
    produce(broker, topic, [{"value": b"a", "partition": 1}, {"value": b"b", "partition": 1}])

    assert broker.startswith("127.0.0.1:")
    assert [message.value() for message in read_all(broker, topic)] == [b"a", b"b"]
    assert end_offsets(broker, topic) == {0: 0, 1: 2}
    assert committed_offsets(broker, unique_name(), topic) == {}


def test_missing_java_is_one_line(tmp_path):
    run = subprocess.run([sys.executable, KAFKA_SCRIPT], env={"PATH": str(tmp_path)}, capture_output=True, text=True)

    assert (run.returncode, run.stdout) == (1, "")
    assert run.stderr == "Kafka needs Java 17 or later, and there is no `java` on the PATH\n"
