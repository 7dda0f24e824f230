"""A job running on Kafka."""

import logging
from contextlib import closing
from threading import Event

from streamforest.job import Job
from streamforest.online.processor import Outcome, Processor
from streamforest.records.batch import Batch
from streamforest.runtime.endpoints import serve_endpoints
from streamforest.runtime.kafka.connection import connect
from streamforest.runtime.loop import run_loop
from streamforest.runtime.metrics import Metrics
from streamforest.runtime.rebuilds import RebuildThread
from streamforest.runtime.rehearsal import rehearse
from streamforest.runtime.replica import Replica

log = logging.getLogger(__name__)


def serve(job: Job, stop: Event) -> None:
    """Consume, score and publish until `stop` is set."""
    rebuilder = RebuildThread(lambda seconds: metrics.record_rebuild(seconds))
    processor = Processor(job, rebuilder)
    metrics: Metrics = Metrics(processor)
    checks = {"/healthz": lambda: True, "/readyz": lambda: False}
    with connect(job) as cluster, serve_endpoints(job.metrics, metrics, checks) as port, closing(rebuilder):
        log.info("metrics are at http://%s:%d/metrics", job.metrics.host, port)
        rehearse(job)
        metrics.replica = replica = Replica(processor, cluster, stop)
        checks |= {"/healthz": replica.is_alive, "/readyz": replica.is_ready}
        has_warned = False

        def observe(batch: Batch, outcome: Outcome) -> None:
            nonlocal has_warned
            metrics.record_batch(batch, outcome, replica.lag())
            if outcome.dead_letters and not has_warned:
                first, has_warned = outcome.dead_letters[0], True
                origin = f"{first.topic}/{first.partition}/{first.offset}"
                log.warning("%s is the first record sent to %s: %s", origin, job.dead_letter_topic, first.reason)

        log.info("reading %s and writing %s", job.input.topic, job.output_topic)
        run_loop(replica, processor, replica, observe, stop)
    log.info("stopped, with all results acknowledged and committed")
