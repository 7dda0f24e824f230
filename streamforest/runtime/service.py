"""A job running on Kafka."""

import logging
from contextlib import closing
from threading import Event

from streamforest.errors import JobError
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
    if not job.kafka.get("bootstrap_servers") or not job.input.topic:
        raise JobError("to run on Kafka, a job needs `kafka.bootstrap_servers` and `input.topic`")
    metrics = Metrics(job)
    with (
        connect(job.kafka, job.name, job.input.topic, job.output_topic, job.dead_letter_topic) as (source, sink),
        metrics.serve() as port,
        closing(RebuildThread(metrics.record_rebuild)) as rebuilder,
    ):
        log.info("metrics are at http://%s:%d/metrics", job.metrics.host, port)
        rehearse(job)
        processor = Processor(job, rebuilder)
        has_warned = False

        def observe(batch: Batch, outcome: Outcome) -> None:
            nonlocal has_warned
            metrics.record_batch(batch, outcome, source.lag(), processor)
            if outcome.dead_letters and not has_warned:
                first, has_warned = outcome.dead_letters[0], True
                origin = f"{first.topic}/{first.partition}/{first.offset}"
                log.warning("%s is the first record sent to %s: %s", origin, job.dead_letter_topic, first.reason)

        log.info("reading %s and writing %s", job.input.topic, job.output_topic)
        run_loop(source, processor, sink, observe, stop)
    log.info("stopped, with all results acknowledged and committed")
