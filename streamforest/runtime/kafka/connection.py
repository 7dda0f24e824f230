"""Opens a job's topics and clients on a Kafka cluster."""

import logging
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.errors import KafkaConfigurationError, KafkaError

from streamforest.errors import JobError, PassingError
from streamforest.job import Job
from streamforest.runtime.kafka.failures import trying_to
from streamforest.runtime.kafka.group import group_settings, read_all_commits, regrouping_settings
from streamforest.runtime.kafka.seams import (
    BATCH_FRAMING_BYTES,
    BulkSender,
    NetworkClient,
    check_version,
    room_for_batches,
)
from streamforest.runtime.kafka.settings import Settings
from streamforest.runtime.kafka.sink import Destinations, KafkaSink
from streamforest.runtime.kafka.source import Commit, KafkaSource
from streamforest.runtime.kafka.tail import Tail
from streamforest.runtime.kafka.topics import (
    Topic,
    ensure_queue,
    ensure_store,
    ensure_topic,
    existing_topic,
    is_present,
    warn_of_missing_right,
)

_CLOSE_SECONDS = 2  # For each client, so that a broker that is away cannot hold up the end of a job.
_WRITE_SECONDS = 15  # For one message, for which a person is waiting.
# One fetch is in flight to each broker that leads an input partition, so they share a budget.
ALL_FETCHES_BYTES = 24 << 20
_MAX_FETCH_BYTES = 8 << 20
_LEAST_ROOM_BYTES = 1_024  # In a request: about one result with its reasons.
# A backlog is judged only once there is a fetch from every partition, so with many each gets less.
_ALL_PARTITIONS_BYTES = 8 << 20
_LEAST_PARTITION_BYTES = 256 << 10
_MOST_PARTITION_BYTES = 4 << 20  # Enough records to be worth a batch's fixed costs.

log = logging.getLogger(__name__)


class Cluster:
    """A job's topics, which are created if they are missing, and the clients that it has opened on them.

    `input` is what the replicas read. Once `<name>.regrouped` exists it is that, and `ungrouped` is the job's input.
    """

    def __init__(self, job: Job, clients: ExitStack) -> None:
        self._job = job
        self._clients = clients
        self._settings = Settings(job.kafka)
        if not job.kafka.get("bootstrap_servers") or not job.input.topic:
            raise JobError("to run on Kafka, a job needs `kafka.bootstrap_servers` and `input.topic`")
        with _quietly(), closing(_open(KafkaAdminClient, self._settings)) as admin:
            self.input = existing_topic(admin, job.input.topic)
            self.ungrouped: Topic | None = None
            is_regrouped = is_present(admin, job.regrouped_topic)
            # The topic whose appearance would mean that another replica has begun to regroup.
            self.awaited = job.regrouped_topic if is_regrouped is False and job.needs_grouping else None
            if is_regrouped:
                self.ungrouped = self.input
                self.input = ensure_queue(admin, job.regrouped_topic, self.input.partitions)
            self.labels = existing_topic(admin, job.labels.topic) if job.labels and job.labels.topic else None
            state = ensure_store(admin, job.state_topic, self.input.partitions)
            models = ensure_store(admin, job.model_topic, 1)
            output = ensure_topic(admin, job.output_topic, self.input.partitions)
            dead = ensure_topic(admin, job.dead_letter_topic, 1)
            incidents = ensure_topic(admin, job.incident_topic, 1)
            ensure_followed = partial(ensure_store, writes=False)
            self.verdicts = _ensure_if_allowed(admin, job.verdict_topic, ensure_followed, "follows no verdicts")
            notices = _ensure_if_allowed(admin, job.notice_topic, ensure_queue, "groups no incidents across replicas")
        if notices:  # Then a replica that does not lead learns from the events which incidents are in a group.
            warn_of_missing_right(incidents, "Read")
        names = [topic.name for topic in (state, models, output, dead, incidents, notices) if topic]
        if self.ungrouped:
            names.append(self.input.name)
        room = room_for_batches(self._settings.max_request_size, self._settings.client_id, names)
        sender = self._open_sender(names, room)

        def limited(topic: Topic) -> Topic:
            return topic._replace(max_message_bytes=min(topic.max_message_bytes, room - BATCH_FRAMING_BYTES))

        self.input = limited(self.input)
        self.incidents = incidents
        self.notices = notices and limited(notices)
        self.state = limited(state)
        self.models = limited(models)
        destinations = Destinations(limited(output), limited(dead), limited(incidents))
        self.sink = KafkaSink(sender, self.input.partitions, destinations, self._settings.codec, job.output.format)

    def _open_sender(self, topics: list[str], room: int) -> BulkSender:
        if room < _LEAST_ROOM_BYTES:
            raise JobError("kafka.max_request_size leaves no room for records")
        producer = _open(KafkaProducer, self._settings.changed(max_request_size=room))
        sender = BulkSender(producer)
        self._clients.callback(sender.close, _CLOSE_SECONDS)
        for topic in topics:
            with trying_to(f"look up the topic {topic}"):
                producer.partitions_for(topic)  # From here on the producer follows the topic's leaders.
        return sender

    def open_source(self) -> KafkaSource:
        # All that has been regrouped is to be read.
        settings = self._settings.changed(auto_offset_reset="earliest") if self.ungrouped else self._settings
        return self._open_source(self.input, settings, group_settings(self._job, self.input.name))

    def open_regrouping_source(self, topic: Topic) -> KafkaSource:
        return self._open_source(topic, self._settings, regrouping_settings(self._job, topic.name))

    def _open_source(self, topic: Topic, settings: Settings, group: Mapping[str, Any]) -> KafkaSource:
        fetch_bytes = min(ALL_FETCHES_BYTES // topic.leaders, _MAX_FETCH_BYTES)
        consumer = _open(KafkaConsumer, settings, **group, **_size_fetches(topic, fetch_bytes))

        @self._clients.callback
        def leave() -> None:
            with suppress(KafkaError):  # The group drops a member that could not say goodbye when its session ends.
                consumer.close(autocommit=False, timeout_ms=1000 * _CLOSE_SECONDS)

        return KafkaSource(consumer, topic, settings.offset_reset)

    def open_admin(self) -> KafkaAdminClient:
        """For the caller to close."""
        return _open(KafkaAdminClient, self._settings)

    def list_committed_topics(self) -> set[str]:
        """Those in which the job's group has an offset."""
        with closing(self.open_admin()) as admin:
            return {partition.topic for partition in read_all_commits(admin, self._job.name)}

    def read_direct_commits(self, topic: Topic) -> dict[int, Commit]:
        """Those of the job's group, by partition."""
        with closing(self.open_admin()) as admin:
            commits = read_all_commits(admin, self._job.name)
        return {partition.partition: commit for partition, commit in commits.items() if partition.topic == topic.name}

    def begin_regrouping(self, n_partitions: int) -> None:
        """It takes effect when the job connects again."""
        with closing(self.open_admin()) as admin:
            ensure_queue(admin, self._job.regrouped_topic, n_partitions)

    def has_regrouped(self) -> bool:
        """Whether any block has ever been written."""
        with closing(self.open_tail(self.input, range(self.input.partitions))) as tail:
            return any(tail.find_offsets().values())

    def is_recreated(self, topic: Topic) -> bool:
        with closing(self.open_admin()) as admin:
            return topic.has_other_id(existing_topic(admin, topic.name).id)

    def open_tail(self, topic: Topic, partitions: Collection[int] | None = None) -> Tail:
        """One for only some partitions is the caller's to close."""
        tail = _open_tail(self._settings, topic, partitions)
        if partitions is None:
            self._clients.callback(tail.close)
        return tail


@contextmanager
def connect(job: Job) -> Iterator[Cluster]:
    """Leaving the context abandons sends that have not been acknowledged."""
    check_version()
    _keep_secrets_out_of_logs()
    with ExitStack() as clients:
        yield Cluster(job, clients)


def open_reader(job: Job, topic: str | None) -> Tail:
    """As `open_topic`, on a job's cluster."""
    if not job.kafka.get("bootstrap_servers") or not topic:
        raise JobError("without a FILE, the job needs `kafka.bootstrap_servers` and `input.topic`")
    return open_topic(job.kafka, topic)


def open_topic(kafka_settings: Mapping[str, Any], topic: str) -> Tail:
    """For the caller to close. It creates no topic, and joins no group."""
    check_version()
    _keep_secrets_out_of_logs()
    settings = Settings(kafka_settings)
    with _quietly(), closing(_open(KafkaAdminClient, settings)) as admin:
        found = existing_topic(admin, topic)
    return _open_tail(settings, found, range(found.partitions))


@contextmanager
def open_admin(job: Job) -> Iterator[KafkaAdminClient]:
    """For a command that needs only some of a job's topics."""
    check_version()
    _keep_secrets_out_of_logs()
    with _quietly(), closing(_open(KafkaAdminClient, Settings(job.kafka))) as admin:
        yield admin


def write_message(job: Job, topic: str, key: bytes, value: bytes) -> None:
    """To the topic's first partition. Returns once it is stored, which a retry may do twice."""
    _keep_secrets_out_of_logs()
    # An idempotent producer that may write nowhere fails without naming the topic or the right.
    settings = Settings(job.kafka).changed(max_block_ms=1_000 * _WRITE_SECONDS, enable_idempotence=False)
    producer = _open(KafkaProducer, settings)
    sender = BulkSender(producer)  # Only it can close a producer whose broker is away.
    try:
        with trying_to(f"write to the topic {topic}"):
            producer.send(topic, value, key, partition=0).get(_WRITE_SECONDS)
    finally:
        sender.close(_CLOSE_SECONDS)


def _ensure_if_allowed(
    admin: KafkaAdminClient, name: str, ensure: Callable[[KafkaAdminClient, str, int], Topic], consequence: str
) -> Topic | None:
    """For a topic that a job can do without, so that a missing right does not stop its pages."""
    if is_present(admin, name) is None:
        log.warning("the job lacks the right Read to the topic %s, so it %s", name, consequence)
        return None
    return ensure(admin, name, 1)


def _open_tail(settings: Settings, topic: Topic, partitions: Collection[int] | None) -> Tail:
    consumer = _open(KafkaConsumer, settings.for_tail(), **_size_fetches(topic, _MAX_FETCH_BYTES))
    return Tail(consumer, topic, partitions)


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


def _size_fetches(topic: Topic, fetch_bytes: int) -> dict[str, int]:
    share = _ALL_PARTITIONS_BYTES // topic.partitions
    partition_bytes = min(max(share, _LEAST_PARTITION_BYTES), _MOST_PARTITION_BYTES)
    return {"fetch_max_bytes": fetch_bytes, "max_partition_fetch_bytes": partition_bytes}


def _open(client: Any, settings: Settings, **defaults: Any) -> Any:
    """A constructor that fails leaves its I/O thread running, so the network client is closed from here."""
    with trying_to(f"connect to Kafka at {settings.servers}"), ExitStack() as on_failure:
        networks: list[NetworkClient] = []

        def network(**options: Any) -> Any:
            networks.append(on_failure.enter_context(closing(NetworkClient(**options))))
            return networks[-1]

        try:
            opened = client(**defaults | settings.of(client), kafka_client=network)
        except (KafkaConfigurationError, ValueError) as error:
            raise JobError(f"kafka: {' '.join(str(error).split())}") from None
        except KafkaError:
            cause = networks[-1].explain_refusal() if networks else None
            if cause:
                raise PassingError(f"could not connect to Kafka at {settings.servers}: {cause}") from None
            raise
        on_failure.pop_all()
        return opened
