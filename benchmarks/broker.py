"""Measuring the service's process."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from benchmarks.pipelines import FIELDS
from tests.service import Service


class Run(NamedTuple):
    name: str
    steady_rate: float  # Records per CPU-second of the whole process, from when it is ready to read.
    life_rate: float  # With imports and loading kernels too.
    megabytes: np.ndarray  # Resident, five times a second.


def run_peer(name, broker, topic, count, format="json", fields=FIELDS):
    command = [sys.executable, "-m", "benchmarks.pipelines", name, broker, topic, str(count), format, *fields]
    return float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def run_service(broker, topic, count, statuses=None, **settings):
    """Until it has counted `count` records: of any status, or of one of `statuses`."""
    wanted = [{"status": status} for status in statuses] if statuses else [{}]
    with tempfile.TemporaryDirectory() as folder, Service(Path(folder), broker, topic, **settings) as service:
        process, megabytes = psutil.Process(service.process.pid), []
        while "reading" not in service.log:
            assert service.process.poll() is None, service.log
            time.sleep(0.002)
        started = sum(process.cpu_times()[:2])
        while sum(service.metric("records_total", **labels) for labels in wanted) < count:
            megabytes.append(process.memory_info().rss / 1e6)
            time.sleep(0.25)
        seconds = sum(process.cpu_times()[:2])
        assert service.stop() == 0
    return Run(service.name, count / (seconds - started), count / seconds, np.array(megabytes))
