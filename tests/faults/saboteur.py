"""`streamforest run`, with a fault built in. The fault is armed when the file that SABOTAGE names holds its name."""

import os
import signal
import time
from pathlib import Path

from streamforest.cli.main import main
from streamforest.online.regrouping.repeats import Repeats
from streamforest.runtime.kafka.sink import KafkaSink
from streamforest.runtime.kafka.source import KafkaSource
from streamforest.runtime.replica import state_topic
from streamforest.runtime.replica.regrouper import Regrouper
from streamforest.runtime.replica.replica import Replica
from tests.kafka_support import PATIENCE

CHECKPOINT_STEPS = {
    "results": (KafkaSink, "send"),
    "state": (state_topic.StateTopic, "_send"),
    "commit": (KafkaSource, "send_commit"),
    "events": (KafkaSink, "publish"),
    "erasure": (state_topic, "erase_values"),
}
STEPS = CHECKPOINT_STEPS | {"blocks": (Regrouper, "_send")}


def die_at(step, owner, name):
    function, trigger = getattr(owner, name), Path(os.environ["SABOTAGE"])

    def call(*arguments):
        result = function(*arguments)
        if trigger.read_text() == step:
            trigger.write_text("")
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    setattr(owner, name, call)


def commit_before_sending():
    """The bug that the suite must be able to find."""
    send = Replica.send

    def send_late(replica, outcome):
        replica.checkpoints.note_processed(outcome.positions)
        replica.commit(outcome.positions)
        replica.finish(time.monotonic() + PATIENCE)
        return send(replica, outcome)

    Replica.send = send_late


if __name__ == "__main__":
    for step, place in STEPS.items():
        die_at(step, *place)
    if os.environ.get("COMMIT_EARLY"):
        commit_before_sending()
    if os.environ.get("KEEP_REPEATS"):  # The other bug that the suite must find.
        Repeats.remove = lambda _, rows: rows
    main()
