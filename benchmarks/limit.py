"""The peak memory of a replica whose caps are full, beside the limit that `streamforest check` gives. It needs Linux.

Each job fills its state, and stops. It starts again, on a backlog of long records, and checkpoints without rest. A
third start loads what that has left.
"""

import argparse
import re
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from benchmarks.common import Targets, print_header, print_row
from benchmarks.hosts import Hosts
from streamforest import Job
from streamforest.runtime.memory_limit import find_memory_limit
from tests.kafka_support import eventually, start_kafka, unique_name
from tests.service import Service

PATIENCE = 900  # Seconds.
NOTE_BYTES = 1_000  # Kept in each result, so that these records fill the buffers for ordering and sending.
N_LONG_RECORDS = 200_000


class Case(NamedTuple):
    hosts_per_megabyte: int  # Of `entity_memory_mb`. More than fit.
    n_fields: int
    n_rounds: int
    n_partitions: int  # One is the worst for a restore, and many for ordering.
    job: dict
    interval: int = 60  # Seconds between a host's records.


SPANS = {f"sum{index}": {"from": f"f{index}", "take": "sum", "over": "1d"} for index in range(4)}
CASES = {
    "series": Case(195, 10, 36, 1, {}),
    "cards": Case(1_700, 4, 1, 32, {}),
    "spans": Case(1_000, 4, 3, 4, {"fields": SPANS}),
    "buckets": Case(3_000, 2, 1, 4, {"every": "1m", "fields": {"f0": {"take": "p95"}}, "output": {}}, interval=900),
}


def read_peak(service):
    """In MiB."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{service.process.pid}/status").read_text())[1]) >> 10


def measure(broker, folder, case, megabytes):
    """Gives the peak of each start, the limit, and the entities that were held."""
    count = case.hosts_per_megabyte * megabytes
    hosts = Hosts(broker, count, time.time() - 86_400, case.n_fields, case.n_partitions)
    kafka = {"bootstrap_servers": broker, "session_timeout_ms": 60_000}
    job = hosts.job | {"entity_memory_mb": megabytes, "output": {"keep": ["note"]}, "kafka": kafka} | case.job
    name = unique_name()
    peaks = []

    def wait_until(condition):
        eventually(lambda: time.sleep(0.5) or condition(), PATIENCE)

    def stop():
        """Its last checkpoint counts too."""
        peak = read_peak(service)
        service.process.terminate()
        while service.process.poll() is None:
            with suppress(TypeError, OSError):  # It has just ended.
                peak = read_peak(service)
            time.sleep(0.01)
        peaks.append(peak)

    def await_checkpoint():
        last = service.metric("checkpoint_timestamp_seconds")
        wait_until(lambda: service.metric("checkpoint_timestamp_seconds") > last)

    with Service(folder, broker, hosts.topic, name, **job) as service:
        for _ in range(case.n_rounds):
            hosts.report(case.interval)
        wait_until(lambda: service.metric("records_total") >= hosts.n_sent and service.metric("lag_records") == 0)
        limit = find_memory_limit(Job.from_file(service.job_file))
        stop()
    hosts.report(case.interval, N_LONG_RECORDS, note="x" * NOTE_BYTES)
    with Service(folder, broker, hosts.topic, name, "benchmarks.restless", **job) as service:
        for _ in range(2):  # A base, and then a difference.
            hosts.report(case.interval)
            await_checkpoint()
        wait_until(lambda: service.metric("lag_records") == 0)
        n_entities = service.metric("entities")
        stop()
    with Service(folder, broker, hosts.topic, name, **job) as service:
        await_checkpoint()
        stop()
    return peaks, limit, n_entities


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=f"of {', '.join(CASES)}")
    parser.add_argument("--megabytes", type=int, default=768, help="the job's entity_memory_mb")
    arguments = parser.parse_args()
    targets = Targets()
    print_header("job", "entities", "MiB, filling", "restless", "restoring", "limit")
    with start_kafka() as (_, broker), tempfile.TemporaryDirectory() as folder:
        for name in arguments.cases:
            peaks, limit, n_entities = measure(broker, Path(folder), CASES[name], arguments.megabytes)
            print_row(name, f"{n_entities:,.0f}", *peaks, limit)
            targets.at_most(f"peak MiB of {name}", max(peaks), limit)
            targets.at_least("the MiB after filling, as a sign of full caps", peaks[0], arguments.megabytes)
    targets.finish()


if __name__ == "__main__":
    main()
