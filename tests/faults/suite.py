"""Faults on real brokers, with replicas under load. confluent-kafka is the oracle."""

import json
import random
import signal
import time
from collections import Counter
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from threading import Event, Thread
from typing import NamedTuple

import psutil
from confluent_kafka import KafkaException, Producer
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource

from streamforest import Job
from streamforest.online.verdicts.verdict import make_mute
from streamforest.runtime.kafka.verdicts import give_verdict
from tests.faults.saboteur import CHECKPOINT_STEPS
from tests.kafka_support import (
    PATIENCE,
    committed_offsets,
    create_topic,
    end_offsets,
    eventually,
    read_all,
    unique_name,
)
from tests.service import Service

FAULTS = [
    "kill",
    *(f"kill_after:{step}" for step in CHECKPOINT_STEPS),
    "freeze",
    "join_and_leave",
    "kill_broker",
    "roll_brokers",
    "kill_all_brokers",
    "refuse_writes",
    "idle",
]
HOSTS = 200
START = 1_767_225_600
_DEPLOYED = range(100, 120)  # Hosts that are ill together now and then.
_MUTED = 110


class Verdict(NamedTuple):
    records: int
    lost: int
    duplicates: int
    miscounted: int  # Results of buckets whose count is not that of the records in the topic.
    unclosed: int  # Incidents that were opened, and not closed although their cause is gone.
    unmuted: int  # Incidents of a host that was muted before the first record.
    groups: int
    seconds_to_resume: list  # By fault: from its end until all that had been sent by then was committed.


class Suite:
    """`kafka` is a `scripts/kafka --revive` of this process."""

    seconds_per_tick = 10

    def __init__(self, folder, kafka, broker, *, commits_early=False):
        self.kafka = psutil.Process(kafka.pid)
        self.broker = broker
        self.name = unique_name()
        self.topic = create_topic(broker, 4)
        self.job = {"time": "ts", "entity": "host", "fields": ["cpu", "load"]}
        self.job["window"] = {"size": 2_048, "half_life": "10m"}
        self.hops = [(self.name, self.topic)]  # Each group, and the topic that it reads.
        self.tick = 0
        self.random = random.Random(0)
        self.trigger = folder / "sabotage"
        self.folder = folder
        self.replicas = []
        self.services = ExitStack()
        self.is_flowing = Event()
        self.is_calm = Event()
        self.is_over = Event()
        self.environment = {"SABOTAGE": str(self.trigger), "COMMIT_EARLY": "1" if commits_early else ""}
        self.trigger.write_text("")

    def run(self, faults):
        job = Job.from_dict({"name": self.name, "kafka": {"bootstrap_servers": self.broker}} | self.job)
        give_verdict(job, make_mute(str(_MUTED), {}, 10 * 365 * 86_400, datetime.fromtimestamp(START - 1, UTC)))
        load, seconds = Thread(target=self._send_load), []
        self.is_flowing.set()
        load.start()
        with self.services:
            try:
                self.replicas = [self._start(), self._start()]
                self._catch_up()
                for fault in faults:
                    name, *arguments = fault.split(":")
                    time.sleep(self.random.random())
                    getattr(self, name)(*arguments)
                    seconds.append(self._catch_up())
                self.is_calm.set()
                time.sleep(4)  # Enough calm records for the last incidents to close.
            finally:
                self.is_over.set()
                load.join()
            self._catch_up()
            eventually(lambda: all(replica.status("readyz") == 200 for replica in self.replicas))
            assert [replica.stop() for replica in self.replicas] == [0, 0]
        return self._judge(seconds)

    def kill(self):
        self.random.choice(self.replicas).process.kill()

    def kill_after(self, step):
        self.trigger.write_text(step)
        eventually(lambda: any(replica.process.poll() is not None for replica in self.replicas))

    def freeze(self):
        """Past the session timeout, so that it wakes to find its partitions with another."""
        process = self.random.choice(self.replicas).process
        process.send_signal(signal.SIGSTOP)
        time.sleep(9)
        process.send_signal(signal.SIGCONT)

    def join_and_leave(self):
        """The window is small, so that rebuilds follow each other closely."""
        self.replicas.append(newcomer := self._start())
        eventually(lambda: "holding" in newcomer.log)
        self.replicas.pop(0).stop()

    def kill_broker(self):
        self._end_brokers([self.random.choice(self.kafka.children())], signal.SIGKILL)

    def roll_brokers(self):
        for node in self.kafka.children():
            self._end_brokers([node], signal.SIGTERM)

    def kill_all_brokers(self):
        self._end_brokers(self.kafka.children(), signal.SIGKILL)

    def refuse_writes(self, suffix="scores", size="100"):
        self._limit_messages(suffix, size)
        eventually(lambda: any(replica.process.poll() is not None for replica in self.replicas))
        self._limit_messages(suffix, "1048588")

    def idle(self):
        self.is_flowing.clear()
        time.sleep(8)
        assert all(replica.status("healthz") == 200 for replica in self.replicas)
        self.is_flowing.set()

    def _end_brokers(self, nodes, how):
        for node in nodes:
            node.send_signal(how)
        psutil.wait_procs(nodes, PATIENCE)

        def is_whole():
            assert all(
                replica.process.poll() is not None or replica.status("healthz") == 200 for replica in self.replicas
            )
            with suppress(KafkaException):
                topics = AdminClient({"bootstrap.servers": self.broker, "log_level": 0}).list_topics(timeout=2).topics
                return all(
                    len(each.isrs) == len(each.replicas)
                    for topic in topics.values()
                    for each in topic.partitions.values()
                )

        time.sleep(5)
        eventually(is_whole, 3 * PATIENCE)

    def _limit_messages(self, suffix, size):
        entry = ConfigEntry("max.message.bytes", size, incremental_operation=AlterConfigOpType.SET)
        resource, admin = (
            ConfigResource("topic", f"{self.name}.{suffix}", incremental_configs=[entry]),
            AdminClient({"bootstrap.servers": self.broker}),
        )
        admin.incremental_alter_configs([resource])[resource].result(PATIENCE)
        time.sleep(0.5)

    def _start(self):
        service = Service(
            self.folder, self.broker, self.topic, self.name, "tests.faults.saboteur", self.environment, **self.job
        )
        return self.services.enter_context(service)

    def _catch_up(self):
        """Restart replicas that have ended, as an orchestrator would."""
        started = time.monotonic()
        for group, topic in self.hops:
            self._await_commits(group, topic)
        return time.monotonic() - started

    def _await_commits(self, group, topic):
        ends = eventually(lambda: self._ask(end_offsets, topic))

        def is_done():
            self.replicas = [each if each.process.poll() is None else self._start() for each in self.replicas]
            committed = self._ask(committed_offsets, group, topic) or {}
            time.sleep(0.2)
            return all(committed.get(number, 0) >= end for number, end in ends.items()) and all(
                "holding" in each.log for each in self.replicas
            )

        eventually(is_done, 2 * PATIENCE)

    def _ask(self, question, *arguments):
        with suppress(KafkaException):
            return question(self.broker, *arguments)

    def _send_load(self):
        """About 3,000 records a second. One in a thousand is junk, and one host or twenty are in an incident."""
        settings = {"bootstrap.servers": self.broker, "enable.idempotence": True, "queue.buffering.max.messages": 0}
        producer = Producer(settings | {"log_level": 0})
        noise = random.Random(1)
        while not self.is_over.wait(0.06):
            if self.is_flowing.is_set():
                self._send_tick(producer, noise)
        self._end_load(producer, noise)
        producer.flush(PATIENCE)

    def _send_tick(self, producer, noise):
        self.tick += 1
        for host in range(HOSTS):
            is_deployed = host in _DEPLOYED and self.tick > 200 and self.tick % 170 < 20
            is_ill = (is_deployed or host == self.tick // 30 % HOSTS) and not self.is_calm.is_set()
            record = {
                "ts": START + self.seconds_per_tick * self.tick,
                "host": host,
                "cpu": noise.gauss(50 * is_ill),
                "load": noise.gauss(),
            }
            value = json.dumps(record) if noise.random() > 0.001 else "junk"
            producer.produce(self.topic, value, **self._place(host, noise))

    def _place(self, host, noise):
        return {"key": str(host)}

    def _end_load(self, producer, noise):
        pass

    def _judge(self, seconds):
        sent = {f"{self.topic}/{each.partition()}/{each.offset()}" for each in read_all(self.broker, self.topic)}
        seen = Counter(result["id"] for result in self._read_results()) + self._count_dead_letters()
        last_events = self._read_last_events()
        assert last_events or len(sent) < 50_000
        duplicates = seen.total() - len(seen)
        return self._conclude(
            seconds, records=len(sent), lost=len(sent - seen.keys()), duplicates=duplicates, miscounted=0
        )

    def _conclude(self, seconds, **counts):
        events = self._read_last_events()
        return Verdict(
            unclosed=sum(event["event"] == "open" for event in events),
            unmuted=sum(event["entity"] == str(_MUTED) for event in events),
            groups=sum(event["kind"] == "fleet" for event in events),
            seconds_to_resume=seconds,
            **counts,
        )

    def _read_results(self):
        return [json.loads(each.value()) for each in read_all(self.broker, f"{self.name}.scores")]

    def _count_dead_letters(self):
        return Counter(dict(each.headers())["id"].decode() for each in read_all(self.broker, f"{self.name}.dead"))

    def _read_last_events(self):
        """Of each incident. A `close` is final, although a replica that wakes from a freeze may repeat the `open`."""
        last = {}
        for message in read_all(self.broker, f"{self.name}.incidents"):
            if last.get(message.key(), {}).get("event") != "close":
                last[message.key()] = json.loads(message.value())
        return list(last.values())
