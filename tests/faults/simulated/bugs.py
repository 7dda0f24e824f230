"""Bugs to plant, which the simulation must find."""

from contextlib import AbstractContextManager
from typing import NamedTuple
from unittest.mock import patch

from streamforest.online.regrouping.repeats import Repeats
from streamforest.online.shaping.buckets import Buckets
from streamforest.runtime.kafka.sink import KafkaReceipt, KafkaSink
from streamforest.runtime.kafka.source import KafkaSource
from streamforest.runtime.replica.recovery import Recovery

_send = KafkaSink.send
_start_at = KafkaSource.start_at
_recover = Recovery.recover


class Bug(NamedTuple):
    planting: AbstractContextManager
    first_seed: int  # It picks a kind of job in which the bug matters.
    finding: str


def _send_without_waiting(sink, results, dead_letters):
    _send(sink, results, dead_letters)
    return KafkaReceipt([], [])


def _start_one_early(source, partition, offset, end):
    _start_at(source, partition, max(offset - 1, 0), end)


def _recover_without_events(recovery, *arguments):
    partition = _recover(recovery, *arguments)
    partition.events = []
    partition.notices = []
    return partition


BUGS = {
    "early-commit": Bug(patch.object(KafkaSink, "send", _send_without_waiting), 0, "lost result"),
    "early-start": Bug(patch.object(KafkaSource, "start_at", _start_one_early), 0, "wrong total"),
    "forgotten-events": Bug(patch.object(Recovery, "recover", _recover_without_events), 0, "incident never opened"),
    "forgotten-buckets": Bug(patch.object(Buckets, "restore", lambda *_: None), 2, "wrong total"),
    "kept-repeats": Bug(patch.object(Repeats, "remove", lambda _, rows: rows), 3, "wrong total"),
}
