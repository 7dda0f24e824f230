"""Real replicas on a simulated cluster, through a seeded schedule of faults. The same seed gives the same run."""

import hashlib
import logging
from collections import Counter
from contextlib import contextmanager, suppress
from typing import NamedTuple

from greenlet import GreenletExit

from streamforest.errors import BrokerError
from streamforest.runtime.service import _run_replica
from tests.faults.simulated import checks
from tests.faults.simulated.broker import Broker
from tests.faults.simulated.clients import Cluster, LostRequest, without_seams
from tests.faults.simulated.load import HEALING_SECONDS, TOPIC, Load, make_job
from tests.faults.simulated.world import Event, Process, World

_WRITES = ["scores", "dead", "state", "commit", "incidents", "notices", "models", "regrouped"]
_REQUEST_STEPS = [f"{when} {write}" for write in _WRITES for when in ("before", "after")]
_STEPS = [*_REQUEST_STEPS, "fetching", "joining", "reading commits", "looking up offsets"]
# With the steps at which each can strike. A request that is lost after its step has taken effect all the same.
FAULTS = {"crash": _STEPS, "freeze": _STEPS, "eviction": _STEPS, "stop": _STEPS, "loss": _REQUEST_STEPS}
N_JOBS = 4  # Seeds take the kinds of job in turn.
_N_PARTITIONS = 4
_MOST_REPLICAS = 3
_ARMING_SECONDS = 0.25  # On average, between faults. With less, few checkpoints would get through.
# Now and then none is armed for a while, so that the next meets a checkpoint that is a delta, and progress past it.
_LULL_SHARE = 0.005
_LULL_SECONDS = 25
_COMPACTING_SECONDS = 1.0
_LONGEST_SESSION_SECONDS = 1.5  # For which a group waits for a member that has fallen silent.
_LONGEST_ZOMBIE_SECONDS = 8.0  # For which one sleeps, or runs on, without knowing that it has been dropped.
_PATIENCE_SECONDS = 60


class Report(NamedTuple):
    faults: Counter  # By kind and step.
    findings: list  # Each is a kind and a detail.
    n_records: int
    n_illnesses: int
    digest: str  # Of all that is in the topics at the end.


class _Replica(Process):
    """One `streamforest run`. It also stands in for the metrics, through which it sees each outcome."""

    def __init__(self, simulation):
        super().__init__()
        self.cluster = None
        self.stop = Event(simulation.world)
        self._simulation = simulation

    def attach(self, *_):
        pass

    def record_batch(self, batch, outcome):
        self._simulation.findings += self._simulation.totals.check(outcome)

    def record_unjudged(self, *_):
        pass

    def record_rebuild(self, seconds):
        pass


class Simulation:
    """The seed also picks the job: keyed or regrouped, and with buckets or without."""

    def __init__(self, seed):
        self.is_regrouped = bool(seed & 1)
        self.job = make_job(has_buckets=bool(seed & 2))
        self.world = World(seed)
        self.broker = Broker(_N_PARTITIONS)
        self.load = Load(self.job, self.world, self.broker, is_keyed=not self.is_regrouped)
        self.totals = checks.Totals(self.job, self.load)
        self.findings = []
        self._replicas = []
        self._armed = {}  # The kind of fault that waits at each step.
        self._struck = Counter()
        self._n_unstruck = 0

    def run(self, n_faults):
        """It ends early once it has found something."""
        self._n_unstruck = n_faults
        with self.world.in_charge(), without_seams(), self._noting_errors():
            self._compact()
            while self._n_unstruck and not self.findings:
                self._arm()
                self._start_some()
                is_lull = self.world.random.random() < _LULL_SHARE
                self.world.run(_LULL_SECONDS if is_lull else self.world.random.expovariate(1 / _ARMING_SECONDS))
            if not self.findings:
                self._calm_down()
                for check in checks.check_results, checks.check_incidents:
                    self.findings += check(self.job, self.broker, self.load, self.world.wall)
        logs = sorted((place, log.records) for place, log in self.broker.logs.items() if log.records)
        digest = hashlib.sha256(repr(logs).encode()).hexdigest()
        return Report(self._struck, self.findings, len(self.load.expected), len(self.load.illnesses), digest)

    def _calm_down(self):
        """The last replica takes over from all others, and goes on until every incident has had time to close."""
        self.load.is_calm = True
        self._stop_all()
        self._start()
        self.world.run(HEALING_SECONDS + 10)
        self.load.is_over = True
        if not self.world.run(_PATIENCE_SECONDS, until=self._has_committed_all):
            self.findings.append(("stuck", "the input is not committed to its end"))
        self._stop_all()

    def _has_committed_all(self):
        broker = self.broker
        if not self.is_regrouped:
            return broker.is_committed(broker.replicas, TOPIC)
        is_regrouped = broker.is_committed(broker.regroupers, TOPIC)
        return is_regrouped and broker.is_committed(broker.replicas, self.job.regrouped_topic)

    def _stop_all(self):
        for replica in self._replicas:
            replica.stop.set()
        if not self.world.run(_PATIENCE_SECONDS, until=lambda: not self._replicas):
            self.findings.append(("stuck", "a replica does not stop"))

    def _start_some(self):
        n_awake = sum(replica.frozen_until <= self.world.now for replica in self._replicas)
        if n_awake < self.world.random.randint(1, _MOST_REPLICAS):
            self._start()

    def _start(self):
        replica = _Replica(self)
        self._replicas.append(replica)
        self.world.start_thread(replica, lambda: self._serve(replica))

    def _serve(self, replica):
        replica.cluster = Cluster(self.job, self.world, self.broker, self._reach, is_regrouped=self.is_regrouped)
        with suppress(BrokerError):  # It exits with that message, as it should if a write has failed.
            _run_replica(self.job, replica.cluster, replica, replica.stop)
        self._end(replica, session_seconds=0)

    def _end(self, replica, session_seconds):
        if replica.is_dead:
            return
        replica.is_dead = True
        self._replicas.remove(replica)
        replica.cluster.sender.abandon()
        for member in replica.cluster.members:
            self.world.call_later(session_seconds, member.expire)

    def _arm(self):
        kind = self.world.random.choice(list(FAULTS))
        self._armed[self.world.random.choice(FAULTS[kind])] = kind

    def _reach(self, step):
        """Called by a replica's clients. A fault that is armed for the step strikes that replica now."""
        if step not in self._armed or not self._n_unstruck:
            return
        kind = self._armed.pop(step)
        self._struck[kind, step] += 1
        self._n_unstruck -= 1
        getattr(self, f"_inflict_{kind}")(self.world.process)

    def _inflict_crash(self, replica):
        self._end(replica, self.world.random.uniform(0, _LONGEST_SESSION_SECONDS))
        raise GreenletExit

    def _inflict_freeze(self, replica):
        """It wakes to find its partitions with others, and at first does not know it."""
        session_seconds = self.world.random.uniform(0, _LONGEST_SESSION_SECONDS)
        replica.frozen_until = self.world.now + self.world.random.uniform(session_seconds, _LONGEST_ZOMBIE_SECONDS)
        deaf_until = replica.frozen_until + self.world.random.random()
        for member in replica.cluster.members:
            self.world.call_later(session_seconds, lambda member=member: member.expire(deaf_until))
        self.world.sleep(0)

    def _inflict_eviction(self, replica):
        """Its heartbeats do not get through, while it reads and writes on."""
        for member in replica.cluster.members:
            member.expire(deaf_until=self.world.now + self.world.random.uniform(0, _LONGEST_ZOMBIE_SECONDS))

    def _inflict_stop(self, replica):
        replica.stop.set()

    def _inflict_loss(self, replica):
        raise LostRequest

    def _compact(self):
        for topic in self.job.state_topic, self.job.model_topic:
            for number in range(_N_PARTITIONS):
                self.broker.logs[topic, number].compact(self.world.random.randint(1, 20), self.world.wall)
        self.world.call_later(self.world.random.expovariate(1 / _COMPACTING_SECONDS), self._compact)

    @contextmanager
    def _noting_errors(self):
        """An error in the log, such as of state that is gone, is a finding. No line is shown."""
        handler = logging.Handler(logging.WARNING)
        handler.emit = self._note_line
        logger = logging.getLogger("streamforest")
        level = logger.level
        logger.setLevel(logging.WARNING)
        logger.addHandler(handler)
        try:
            yield
        finally:
            logger.removeHandler(handler)
            logger.setLevel(level)

    def _note_line(self, record):
        has_commits = len(self.broker.replicas.commits) == _N_PARTITIONS  # Until then, half a checkpoint may be used.
        if record.levelno >= logging.ERROR or (has_commits and "is gone" in record.msg):
            self.findings.append(("error in the log", record.getMessage()))
