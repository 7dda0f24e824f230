"""Opens a job's source and sink on a Kafka cluster."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.errors import KafkaConfigurationError, KafkaError

from streamforest.errors import JobError
from streamforest.job import Format, Job
from streamforest.runtime.kafka.failures import trying_to
from streamforest.runtime.kafka.seams import BulkSender, check_version, network_client
from streamforest.runtime.kafka.settings import Settings
from streamforest.runtime.kafka.sink import Destinations, KafkaSink
from streamforest.runtime.kafka.source import KafkaSource
from streamforest.runtime.kafka.tail import Tail
from streamforest.runtime.kafka.topics import Topic, ensure_topic, existing_topic

_CLOSE_SECONDS = 2
# One fetch is in flight to each broker that leads an input partition, so they share a budget.
_ALL_FETCHES_BYTES = 24 << 20
_MAX_FETCH_BYTES = 8 << 20


@contextmanager
def connect(job: Job) -> Iterator[tuple[KafkaSource, KafkaSink]]:
    """Join the job's group on its input topic, and create the topics that it writes if they are missing.

    Leaving the context abandons sends that have not been acknowledged.
    """
    check_version()
    if not job.kafka.get("bootstrap_servers") or not job.input.topic:
        raise JobError("to run on Kafka, a job needs `kafka.bootstrap_servers` and `input.topic`")
    checked = Settings(job.kafka)
    _keep_secrets_out_of_logs()
    with _quietly(), closing(_open(KafkaAdminClient, checked)) as admin:
        source_topic = existing_topic(admin, job.input.topic)
        output = ensure_topic(admin, job.output_topic, source_topic.partitions)
        labels = existing_topic(admin, job.labels.topic) if job.labels and job.labels.topic else None
        others = [ensure_topic(admin, name, 1) for name in (job.dead_letter_topic, job.incident_topic)]
    with ExitStack() as clients:
        sink = _open_sink(checked, source_topic, Destinations(output, *others), job.output.format, clients)
        tail = _open_tail(checked, labels, clients) if labels else None
        yield _open_source(checked, source_topic, tail, job, clients), sink


def _keep_secrets_out_of_logs() -> None:
    """At DEBUG, kafka-python logs its settings, passwords included, and every byte that it sends and receives."""
    logger = logging.getLogger("kafka")
    if logger.getEffectiveLevel() < logging.INFO:
        logger.setLevel(logging.INFO)


@contextmanager
def _quietly() -> Iterator[None]:
    """The client logs each failed attempt, where one line should say why the job cannot start."""
    logger = logging.getLogger("kafka")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)


def _open_sink(
    settings: Settings, source_topic: Topic, topics: Destinations, format: Format, clients: ExitStack
) -> KafkaSink:
    producer = _open(KafkaProducer, settings)
    sender = BulkSender(producer)
    clients.callback(sender.close, _CLOSE_SECONDS)

    def ready(topic: Topic) -> Topic:
        with trying_to(f"look up the topic {topic.name}"):
            producer.partitions_for(topic.name)  # From here on the producer follows the topic's leaders.
        return topic._replace(max_message_bytes=min(topic.max_message_bytes, settings.max_request_size))

    return KafkaSink(sender, source_topic.partitions, Destinations(*map(ready, topics)), settings.codec, format)


def _open_source(settings: Settings, topic: Topic, labels: Tail | None, job: Job, clients: ExitStack) -> KafkaSource:
    fetch_bytes = min(_ALL_FETCHES_BYTES // topic.leaders, _MAX_FETCH_BYTES)
    consumer = _open(KafkaConsumer, settings, group_id=job.name, fetch_max_bytes=fetch_bytes)

    @clients.callback
    def leave() -> None:
        with suppress(KafkaError):  # The group drops a member that could not say goodbye when its session ends.
            consumer.close(autocommit=False, timeout_ms=1000 * _CLOSE_SECONDS)

    return KafkaSource(consumer, topic, labels, watches_idleness=bool(job.entity and job.incidents.silence))


def _open_tail(settings: Settings, topic: Topic, clients: ExitStack) -> Tail:
    consumer = _open(KafkaConsumer, settings.for_tail(), fetch_max_bytes=_MAX_FETCH_BYTES)
    clients.callback(consumer.close, autocommit=False, timeout_ms=1000 * _CLOSE_SECONDS)
    return Tail(consumer, topic)


def _open(client: Any, settings: Settings, **defaults: Any) -> Any:
    """A constructor that fails leaves its I/O thread running, so the network client is closed from here."""
    with trying_to(f"connect to Kafka at {settings.servers}"), ExitStack() as on_failure:

        def network(**options: Any) -> Any:
            return on_failure.enter_context(closing(network_client(**options)))

        try:
            opened = client(**defaults | settings.of(client), kafka_client=network)
        except (KafkaConfigurationError, ValueError) as error:
            raise JobError(f"kafka: {' '.join(str(error).split())}") from None
        on_failure.pop_all()
        return opened
