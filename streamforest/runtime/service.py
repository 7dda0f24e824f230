"""A job running on Kafka."""

import gc
import logging
from collections import Counter
from contextlib import ExitStack, closing
from functools import cache
from threading import Event

from streamforest.job import Job
from streamforest.online.processor import Processor
from streamforest.online.results import Outcome
from streamforest.records.batch import Batch, DeadLetter
from streamforest.runtime.kafka.connection import Cluster, connect
from streamforest.runtime.kafka.monitor import TopicChanged
from streamforest.runtime.loop import run_loop
from streamforest.runtime.monitoring.endpoints import serve_endpoints
from streamforest.runtime.monitoring.metrics import Metrics
from streamforest.runtime.precompile import precompile
from streamforest.runtime.replica.rebuilds import RebuildThread
from streamforest.runtime.replica.regrouper import Regrouper
from streamforest.runtime.replica.replica import Replica

_OBJECTS_BETWEEN_COLLECTIONS = 10_000  # A collection then holds records up for a millisecond or two.

log = logging.getLogger(__name__)


def serve(job: Job, stop: Event) -> None:
    """Consume, score and publish until `stop` is set."""
    metrics = Metrics(Processor(job))
    checks = {"/healthz": metrics.is_alive, "/readyz": metrics.is_ready}
    with serve_endpoints(job.metrics, metrics, checks) as port:
        while not stop.is_set():
            try:
                with connect(job) as cluster:
                    log.info("metrics are at http://%s:%d/metrics", job.metrics.host, port)
                    precompile(job)
                    _shorten_collections()
                    if not _run_replica(job, cluster, metrics, stop):
                        break
            except TopicChanged as change:
                # Every client holds offsets or sequence numbers of the old topic, so none is kept.
                log.warning("%s, so the replica starts again from its last checkpoint", change)
    log.info("stopped, with all results acknowledged and committed")


@cache
def _shorten_collections() -> None:
    """Once a process. Imports and kernels make a million objects that never die, and need not be searched."""
    gc.collect(generation=1)
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)


def _run_replica(job: Job, cluster: Cluster, metrics: Metrics, stop: Event) -> bool:
    """Gives whether it has ended so that regrouping can begin."""
    has_warned = False

    def warn_once(dead_letters: list[DeadLetter]) -> None:
        nonlocal has_warned
        if dead_letters and not has_warned:
            has_warned = True
            first = dead_letters[0]
            origin = f"{first.topic}/{first.partition}/{first.offset}"
            log.warning("%s is the first record sent to %s: %s", origin, job.dead_letter_topic, first.reason)

    def observe(batch: Batch, outcome: Outcome) -> None:
        metrics.record_batch(batch, outcome)
        warn_once(outcome.dead_letters)

    def observe_regrouping(dead_letters: list[DeadLetter], counts: Counter[str]) -> None:
        metrics.record_unjudged(dead_letters, counts)
        warn_once(dead_letters)

    with ExitStack() as stack:
        rebuilder = stack.enter_context(closing(RebuildThread(metrics.record_rebuild)))
        processor = Processor(job, rebuilder)
        regrouper = None
        if cluster.ungrouped:
            regrouper = stack.enter_context(closing(Regrouper(job, cluster, cluster.ungrouped, observe_regrouping)))
        replica = stack.enter_context(closing(Replica(processor, rebuilder, cluster, stop, regrouper)))
        metrics.attach(processor, replica)
        log.info("reading %s and writing %s", job.input.topic, job.output_topic)
        run_loop(replica, processor, replica, observe, stop)
        return replica.must_regroup
