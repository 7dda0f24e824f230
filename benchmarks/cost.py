"""What keeping state costs: bytes a day, a restart after a week, and how long a checkpoint holds up the stream."""

import argparse
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from threading import Event
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import psutil

from benchmarks.common import Targets, print_header, print_row
from benchmarks.hosts import Hosts
from streamforest import Job, Processor
from streamforest.runtime.kafka.connection import connect
from streamforest.runtime.loop import run_loop
from streamforest.runtime.precompile import precompile
from streamforest.runtime.replica import checkpoints, schedule, sharing
from streamforest.runtime.replica.rebuilds import RebuildThread
from streamforest.runtime.replica.replica import Replica
from tests.kafka_support import eventually, start_kafka, unique_name
from tests.service import Service

HOUR = 3_600
DAY = 24 * HOUR
WEEK = 7 * DAY
FAULTS_A_DAY = 96  # Each opens an incident and closes it, and each of those events needs a checkpoint.
FAULT_SECONDS = 180
RECORD_OVERHEAD_BYTES = 70  # Of a batch of one record.


class Run:
    """A real replica on a real broker, in this process, so that a script can act between the turns of its loop."""

    def __init__(self, broker, hosts):
        self.hosts = hosts
        self.name = unique_name()
        kafka = {"bootstrap_servers": broker, "session_timeout_ms": 60_000}
        self.job = Job.from_dict(hosts.job | {"name": self.name, "kafka": kafka, "input": {"topic": hosts.topic}})
        self.written = Counter()  # Bytes, by topic.
        self.n_events = 0
        self.n_processed = 0
        self.replica = None

    def play(self, script):
        """The script is a generator, which yields to let the loop take a turn."""
        stop = Event()

        def observe(batch, outcome):
            self.n_processed += len(batch)
            self.n_events += len(outcome.events)
            if next(script, stop) is stop:
                stop.set()

        precompile(self.job)
        with connect(self.job) as cluster, closing(RebuildThread(lambda seconds: None)) as rebuilder:
            self._count_writes(cluster.sink)
            self.processor = Processor(self.job, rebuilder)
            with closing(Replica(self.processor, rebuilder, cluster, stop)) as self.replica:
                run_loop(self.replica, self.processor, self.replica, observe, stop)

    def catch_up(self):
        yield
        while self.n_processed < self.hosts.n_sent or self.replica.checkpoints.is_running:
            yield

    def _count_writes(self, sink):
        """All but results, dead letters and events go through this method."""
        write = sink.write

        def count_and_write(topic, partition, keys, values):
            size = sum(
                len(key) + len(value or b"") + RECORD_OVERHEAD_BYTES for key, value in zip(keys, values, strict=True)
            )
            self.written[topic.name.rpartition(".")[2]] += size
            return write(topic, partition, keys, values)

        sink.write = count_and_write


@contextmanager
def pace_by(hosts):
    """Checkpoints and models are then paced by the records' time, which runs faster than the real one."""
    clock = SimpleNamespace(monotonic=lambda: hosts.now, thread_time=time.thread_time, time=time.time)
    clock.time_ns = time.time_ns
    with ExitStack() as stack:
        for module in (checkpoints, schedule, sharing):
            stack.enter_context(patch.object(module, "time", clock))
        yield


def measure_week(broker, hours):
    """Gives the bytes a day by topic, the events a day, and the seconds and CPU seconds until a new result."""
    hosts = Hosts(broker, 2_000, start=time.time() - WEEK - DAY)
    run = Run(broker, hosts)
    found = {}

    def report_each_ten_seconds(seconds):
        for second in range(0, int(seconds), 10):
            fault, age = divmod(second, DAY // FAULTS_A_DAY)
            hosts.report(10, ill=[fault * 37 % hosts.count] if age < FAULT_SECONDS else [])
            yield from run.catch_up()

    def script():
        # To save time, hosts report seldom in the part of the week that is not measured.
        for _ in range(int(WEEK / HOUR - hours - 1) // 6):
            for _ in range(24):
                hosts.report(900)
            yield from run.catch_up()
        yield from report_each_ten_seconds(HOUR)
        run.written.clear()
        run.n_events = 0
        yield from report_each_ten_seconds(hours * HOUR)
        found["bytes"] = {topic: size * 24 / hours for topic, size in run.written.items()}
        found["events"] = run.n_events * 24 / hours

        # The worst crash: just before a checkpoint, after the longest gap.
        run.replica.checkpoints._is_due = lambda: False
        for _ in range(60):
            hosts.report(10)
            yield from run.catch_up()
        run.replica.finish = lambda deadline: None

    with pace_by(hosts):
        run.play(script())
    hosts.report(10)
    n_replayed = 60 * hosts.count
    started = time.monotonic()
    with (
        tempfile.TemporaryDirectory() as folder,
        Service(Path(folder), broker, hosts.topic, run.name, **hosts.job) as service,
    ):
        eventually(lambda: time.sleep(0.05) or service.metric("records_total", status="scored") > n_replayed)
        restart_seconds = time.monotonic() - started
        restart_cpu_seconds = sum(psutil.Process(service.process.pid).cpu_times()[:2])
        assert service.metric("entities") == hosts.count
    return found["bytes"], found["events"], restart_seconds, restart_cpu_seconds


def measure_stalls(broker, count):
    """Hosts report each minute, live, through three checkpoints. Gives the loop's turns, and those checkpoints."""
    n_rounds = 40  # By then each is a series.
    hosts = Hosts(broker, count, start=time.time() - 60 * n_rounds)
    run = Run(broker, hosts)
    turns = []  # Seconds by the wall clock, and of the thread's own CPU.
    costs = []  # Seconds, CPU seconds and bytes.

    def script():
        checkpoints = run.replica.checkpoints
        is_due = checkpoints._is_due
        checkpoints._is_due = lambda: False
        for _ in range(n_rounds):
            hosts.report(60)
            yield from run.catch_up()
        assert len(run.processor.pipeline.series.pool) == count
        checkpoints._is_due = is_due

        began = time.monotonic()
        n_reported = 0
        for _ in range(3):
            checkpoints.schedule.hurry()
            number = checkpoints.request()
            before = time.monotonic(), checkpoints.cpu_seconds, run.written["state"]
            while checkpoints.last_committed < number or checkpoints.is_running:
                # At least one, so that no turn waits for records.
                n_due = max(int((time.monotonic() - began) * count / 60) - n_reported, 1)
                hosts.report(60, n_due)
                n_reported += n_due
                started = time.monotonic(), time.thread_time()
                yield
                turns.append(np.subtract((time.monotonic(), time.thread_time()), started))
            costs.append(np.subtract((time.monotonic(), checkpoints.cpu_seconds, run.written["state"]), before))
        run.replica.finish = lambda deadline: None

    run.play(script())
    return np.array(turns), costs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["week", "stalls"], help="by default, both")
    parser.add_argument("--hours", type=float, default=2, help="of the week, to run at the full rate and measure")
    arguments = parser.parse_args()
    targets = Targets()
    with start_kafka() as (_, broker):
        if arguments.part != "stalls":
            written, n_events, restart_seconds, restart_cpu_seconds = measure_week(broker, arguments.hours)
            print_header(f"2,000 hosts, and {n_events:.0f} events a day", "GB a day")
            for topic, size in written.items():
                print_row(topic, f"{size / 1e9:.2f}")
            targets.at_most("GB a day to the job's own topics", sum(written.values()) / 1e9, 2)
            targets.at_most("seconds from a crashed job's restart to a new result", restart_seconds, 5)
            targets.at_most("the CPU seconds of that", restart_cpu_seconds, 5)
        if arguments.part != "week":
            turns, costs = measure_stalls(broker, 100_000)
            print_header("checkpoint of 100,000 hosts", "seconds", "CPU seconds", "MB")
            for number, (seconds, cpu_seconds, size) in enumerate(costs):
                print_row(number + 1, f"{seconds:.1f}", f"{cpu_seconds:.1f}", f"{size / 1e6:.0f}")
            targets.at_most("ms in the loop's longest turn", 1_000 * turns[:, 0].max(), 100)
            targets.at_most("ms of its own CPU in a turn", 1_000 * turns[:, 1].max(), 100)
    targets.finish()


if __name__ == "__main__":
    main()
