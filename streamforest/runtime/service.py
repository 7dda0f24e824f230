"""A job running on Kafka."""

import logging
from contextlib import closing
from threading import Event

from streamforest.job import Job
from streamforest.online.processor import Outcome, Processor
from streamforest.records.batch import Batch
from streamforest.runtime.kafka.connection import connect
from streamforest.runtime.loop import run_loop
from streamforest.runtime.metrics import Metrics
from streamforest.runtime.rebuilds import RebuildThread, rehearse

log = logging.getLogger(__name__)


def serve(job: Job, stop: Event) -> None:
    """Consume, score and publish until `stop` is set."""
    rebuilder = RebuildThread(lambda seconds: metrics.record_rebuild(seconds))
    processor = Processor(job, rebuilder)
    metrics: Metrics = Metrics(processor)
    with (
        connect(job) as (source, sink),
        metrics.serve() as port,
        closing(rebuilder),
    ):
        log.info("metrics are at http://%s:%d/metrics", job.metrics.host, port)
        rehearse(job)
        has_warned = False

        def observe(batch: Batch, outcome: Outcome) -> None:
            nonlocal has_warned
            metrics.record_batch(batch, outcome, source.lag())
            if outcome.dead_letters and not has_warned:
                first, has_warned = outcome.dead_letters[0], True
                origin = f"{first.topic}/{first.partition}/{first.offset}"
                log.warning("%s is the first record sent to %s: %s", origin, job.dead_letter_topic, first.reason)

        log.info("reading %s and writing %s", job.input.topic, job.output_topic)
        run_loop(source, processor, sink, observe, stop)
    log.info("stopped, with all results acknowledged and committed")
