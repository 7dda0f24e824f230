"""The job, its records and verdicts, and what should come of them."""

import json
import zlib
from collections import defaultdict
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec

from streamforest import Job
from streamforest.online.verdicts.verdict import make_mute

TOPIC = "in"
BUCKET_SECONDS = 4
GRACE_SECONDS = 10
HEALING_SECONDS = 100  # After its last high value, by when an incident has closed.
_HOSTS = [f"web-{number}" for number in range(16)]
_HOSTS_PER_TICK = 8
_TICK_SECONDS = 1.0
_JUNK_SHARE = 0.01
_LIMIT = 100
_ILLNESS_SECONDS = 6
_ILLNESSES_PER_TICK = 0.15
_MUTE_SECONDS = 60
_MUTE_LEAD_SECONDS = 10  # Before an illness that it hides.
_MUTE_DELAY_SECONDS = 30  # After the start of one that it closes, which is still open then.


def make_job(*, has_buckets):
    """A total shows whether each of a host's records has counted once. A limit pages whatever the model says."""
    settings = {"name": "sim", "input": {"topic": TOPIC}, "time": "ts", "entity": "host", "window": {"size": 1_024}}
    total = {"from": "amount", "take": "sum"}
    if has_buckets:
        settings |= {"every": BUCKET_SECONDS, "grace": GRACE_SECONDS}
        return Job.from_dict(settings | {"fields": {"total": total, "level": {"take": "max", "limit": _LIMIT}}})
    return Job.from_dict(settings | {"fields": {"total": total | {"over": "1d"}, "level": {"limit": _LIMIT}}})


class Expected(NamedTuple):
    """A record, or a bucket."""

    host: str
    time: int
    amount: int


class Illness(NamedTuple):
    host: str
    start: float
    is_hidden: bool  # By a mute that is given before it.
    is_muted_later: bool


class Load:
    def __init__(self, job, world, broker, *, is_keyed):
        self.expected = {}  # By the id of a result.
        self.junk = set()  # Ids.
        self.illnesses = []
        self.is_calm = False
        self.is_over = False
        self._job = job
        self._world = world
        self._broker = broker
        self._is_keyed = is_keyed
        self._n_ticks = 0
        self._latest_illness = defaultdict(lambda: -float("inf"))  # Its start, by host.
        world.call_later(0, self._tick)

    def _tick(self):
        if self.is_over:
            return
        if not self.is_calm and self._world.random.random() < _ILLNESSES_PER_TICK:
            self._plan_illness()
        first = self._n_ticks * _HOSTS_PER_TICK % len(_HOSTS)
        for host in _HOSTS[first : first + _HOSTS_PER_TICK]:
            self._send_record(host)
        if self._world.random.random() < _JUNK_SHARE * _HOSTS_PER_TICK:
            self.junk.add(self._append(_HOSTS[first], b"junk"))
        self._n_ticks += 1
        self._world.call_later(_TICK_SECONDS, self._tick)

    def _send_record(self, host):
        random = self._world.random
        now = int(self._world.wall)
        amount = random.randint(90, 110)
        is_ill = 0 <= now - self._latest_illness[host] < _ILLNESS_SECONDS
        record = {"ts": now, "host": host, "amount": amount, "level": random.uniform(10, 20) + _LIMIT * is_ill}
        name = self._append(host, json.dumps(record).encode())
        if self._job.every:
            name = f"{TOPIC}/{host}/{now - now % BUCKET_SECONDS}"
            amount += self.expected[name].amount if name in self.expected else 0
        self.expected[name] = Expected(host, now, amount)

    def _append(self, host, value):
        """Gives the record's id."""
        n_partitions = self._broker.n_partitions
        key = host.encode() if self._is_keyed else None
        partition = zlib.crc32(key) % n_partitions if key else self._world.random.randrange(n_partitions)
        log = self._broker.logs[TOPIC, partition]
        log.append(self._world.wall, key, value)
        return f"{TOPIC}/{partition}/{log.end - 1}"

    def _plan_illness(self):
        """Of one host, or of enough for a fleet's incident."""
        random = self._world.random
        start = int(self._world.wall) + _MUTE_LEAD_SECONDS
        rest = HEALING_SECONDS + _MUTE_LEAD_SECONDS
        healthy = [host for host in _HOSTS if start - self._latest_illness[host] > rest]
        for host in random.sample(healthy, min(random.choice([1, 1, 4]), len(healthy))):
            fate = random.choice(["hidden", "muted later", None, None])
            self._latest_illness[host] = start
            self.illnesses.append(Illness(host, start, fate == "hidden", fate == "muted later"))
            if fate:
                delay = 0 if fate == "hidden" else _MUTE_LEAD_SECONDS + _MUTE_DELAY_SECONDS
                self._world.call_later(delay, lambda host=host: self._mute(host))

    def _mute(self, host):
        wall = self._world.wall
        verdict = make_mute(host, {}, _MUTE_SECONDS, datetime.fromtimestamp(wall, UTC))
        self._broker.logs[self._job.verdict_topic, 0].append(wall, verdict.id.encode(), msgspec.json.encode(verdict))
