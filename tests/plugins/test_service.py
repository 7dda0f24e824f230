import json
import subprocess
import sys

from tests.kafka_support import PATIENCE, committed_offsets, create_topic, eventually, produce, read_all
from tests.plugins.support import command, plugin, records
from tests.service import Service


def test_a_job_survives_its_detectors_hang_and_failure_and_a_crash(broker, tmp_path):
    topic = create_topic(broker)
    signal = tmp_path / "signal"
    signal.write_text("")
    detector = plugin("OnSignal", timeout=2, signal=str(signal))
    stream = records(701)

    def start(name=None):
        kafka = {"bootstrap_servers": broker, "group_instance_id": "only"}  # It need not wait for its own dead self.
        return Service(tmp_path, broker, topic, name, detector=detector, kafka=kafka)

    def wait_for_commit(service, offset):
        eventually(lambda: committed_offsets(broker, service.name, topic) == {0: offset})

    produce(broker, topic, stream[:260])
    with start() as first:
        first.wait_for(260)
        signal.write_text("hang in fit")
        produce(broker, topic, stream[260:330])
        eventually(lambda: first.metric("rebuild_failures_total") == 1)
        wait_for_commit(first, 330)
        eventually(lambda: "current" in command("models", "list", first.job_file).stdout)
        signal.write_text("hang")
        produce(broker, topic, stream[330:500])
        assert first.process.wait(PATIENCE) == 1
    assert "specimens:OnSignal hung while fitting" in first.log
    assert "specimens:OnSignal hung in `anomaly_score`" in first.log.splitlines()[-1]
    assert committed_offsets(broker, first.name, topic) == {0: 330}

    signal.write_text("")
    with start(first.name) as second:  # Leaving this kills it.
        wait_for_commit(second, 500)
    produce(broker, topic, stream[500:700])
    with start(first.name) as third:
        wait_for_commit(third, 700)
        assert third.stop() == 0
    (current,) = [line for line in command("models", "list", first.job_file).stdout.splitlines() if "current" in line]
    produce(broker, topic, stream[700:])
    with start(first.name) as fourth:  # After a clean stop nothing is replayed, so only the stored model can score.
        fourth.wait_for(1)
        assert fourth.stop() == 0

    results = [json.loads(message.value()) for message in read_all(broker, f"{first.name}.scores")]
    assert [result["id"] for result in results] == [f"{topic}/0/{offset}" for offset in range(701)]
    assert {result["status"] for result in results[256:]} == {"scored"}
    assert results[700]["model"] in current


def test_the_process_ends_when_native_code_hangs_with_the_gil():
    program = """if True:
        from streamforest.plugins import watchdog
        from tests.plugins.specimens import misbehave
        from tests.streams import make_job

        watchdog._SPARE_SECONDS = 0
        with watchdog.exiting_if_frozen(make_job(detector={"plugin": "any:Any", "timeout": 0.5})):
            misbehave("freeze")
    """
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=PATIENCE)
    assert ended.returncode == 1
    assert "in misbehave" in ended.stderr
