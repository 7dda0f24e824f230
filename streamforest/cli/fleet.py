"""A generated fleet of web servers, with incidents injected at known places."""

from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

FIELDS = ("requests", "cpu", "latency_ms", "errors", "memory", "queue")
HOSTS = 40
MINUTES = 2 * 24 * 60


class Incident(NamedTuple):
    story: str
    host: int
    start: int  # The minute.
    minutes: int
    factors: dict[str, float]

    def rows(self) -> NDArray[np.intp]:
        return np.arange(self.start, self.start + self.minutes) * HOSTS + self.host


INCIDENTS = (
    Incident("traffic flood", 17, 1_500, 12, {"requests": 3, "cpu": 2.5, "latency_ms": 3, "queue": 8}),
    Incident("bad release", 4, 1_830, 15, {"errors": 40, "latency_ms": 4, "cpu": 1.8, "queue": 6}),
    Incident("memory leak", 29, 2_210, 20, {"memory": 1.9, "cpu": 2, "latency_ms": 3, "queue": 5}),
    Incident("cut off from the balancer", 8, 2_640, 10, {"requests": 0, "cpu": 0.1, "latency_ms": 0.1, "memory": 0.6}),
)


def host_name(host: int) -> str:
    return f"web-{host:02d}"


def generate_fleet(seed: int = 0) -> bytes:
    """One JSON line for each host in each minute."""
    random, count = np.random.default_rng(seed), HOSTS * MINUTES
    minute, host = np.divmod(np.arange(count), HOSTS)
    load = (1 + 0.3 * np.sin(2 * np.pi * minute / 1_440)) * random.lognormal(0, 0.1, count)
    columns = {
        "requests": 400 * load,
        "cpu": 5 + 25 * load + random.normal(0, 1.5, count),
        "latency_ms": (30 + 10 * load) * random.lognormal(0, 0.12, count),
        "errors": random.gamma(4, 0.05, count),
        "memory": random.normal(48, 3, count),
        "queue": random.gamma(6, 0.5 * load),
    }
    for incident in INCIDENTS:
        for field, factor in incident.factors.items():
            columns[field][incident.rows()] *= factor
    values = [columns[field].round(2).tolist() for field in FIELDS]
    record = msgspec.defstruct("Record", ["host", *FIELDS])
    return msgspec.json.Encoder().encode_lines(map(record, map(host_name, host.tolist()), *values))
