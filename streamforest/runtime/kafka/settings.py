"""Checks a job's `kafka:` settings and shares them out among kafka-python's three clients."""

from collections.abc import Collection, Mapping
from copy import copy
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.net.sasl import SASL_MECHANISMS

from streamforest.errors import JobError
from streamforest.remote.secret_values import reveal
from streamforest.runtime.kafka.login import OAUTH_SETTINGS, prepare_login
from streamforest.runtime.kafka.wire.compression import CODECS

_KNOWN: dict[str, Any] = KafkaAdminClient.DEFAULT_CONFIG | KafkaProducer.DEFAULT_CONFIG | KafkaConsumer.DEFAULT_CONFIG
_KNOWN.update(dict.fromkeys(OAUTH_SETTINGS))

_DEFAULTS: dict[str, Any] = {
    "client_id": "streamforest",
    "auto_offset_reset": "earliest",
    "bootstrap_timeout_ms": 8_000,  # A wrong address should be told soon.
    "metadata_max_age_ms": 20_000,  # Added partitions must be noticed before their entities seem silent.
    "session_timeout_ms": 15_000,  # How long a dead replica's partitions go unread.
    "reconnect_backoff_max_ms": 1_000,  # A broker that is back should be used at once.
    "max_request_size": 1_046_528,  # Azure Event Hubs closes the connection on a longer request.
    "delivery_timeout_ms": 600_000,  # Long enough to sit out a restart of the whole cluster.
}
# A job may repeat these values, but not change them.
_FIXED = {
    "enable_auto_commit": (False, "offsets are committed only after their results are stored"),
    "acks": (-1, "a result counts as stored only once every in-sync replica has it"),
    "enable_idempotence": (True, "retries would repeat and reorder results"),
    "isolation_level": ("read_committed", "records of aborted transactions would be scored"),
    "allow_auto_create_topics": (False, "a misspelt input topic would be created, and stay empty"),
    "check_crcs": (True, "damaged records would be scored"),
    "metrics_enabled": (False, "the job publishes its own metrics"),
}
_REFUSED = {
    name: reason
    for reason, names in {
        "the job's name is its consumer group": "group_id",
        "results are not written in transactions": "transactional_id transaction_timeout_ms",
        "offsets are committed only after their results are stored": "auto_commit_interval_ms",
        "the job's formats decide how records are read and written": (
            "key_serializer value_serializer key_deserializer value_deserializer"
        ),
        "a write is retried until delivery_timeout_ms has passed": "retries",
        "results follow the partition or the key of their input": "partitioner",
        "records move in whole batches, as large as the backlog allows": "batch_size linger_ms max_poll_records",
        "the job runs until it is stopped": "consumer_timeout_ms",
        "kafka-python fails to load it": "ssl_crlfile",
        "the broker is asked for its version": "api_version",
        "the job relies on kafka-python's own": (
            "kafka_client selector partition_assignment_strategy default_offset_commit_callback"
        ),
    }.items()
    for name in names.split()
}
# kafka-python takes a misspelling of these for a choice: an unknown protocol, for one, means no encryption.
_CHOICES: dict[str, Collection[str]] = {
    "compression_type": [name for name in CODECS if name],
    "auto_offset_reset": ["earliest", "latest"],
    "security_protocol": ["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"],
    "sasl_mechanism": SASL_MECHANISMS,
}
_TEXT = {
    "sasl_plain_username",
    "sasl_plain_password",
    "ssl_password",
    "client_id",
    "group_instance_id",
    *OAUTH_SETTINGS,
}


class Settings:
    """Raises JobError, which never quotes a value, for any setting that is unknown, malformed or unsafe."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        given = {name: reveal(value, f"kafka.{name}") for name, value in given.items() if value is not None}
        for name, value in given.items():
            if problem := _name_problem(name, value) or _value_problem(name, value):
                raise JobError(f"kafka.{name} {problem}")
        if not given.get("bootstrap_servers"):
            raise JobError('kafka.bootstrap_servers is required: add `kafka: {bootstrap_servers: "HOST:9092"}`')
        fixed: dict[str, Any] = {name: value for name, (value, _) in _FIXED.items()}
        self._all: dict[str, Any] = _DEFAULTS | given | fixed | prepare_login(given)
        # Batches arrive at the producer compressed, so it need not look for codec packages of its own.
        self.codec = CODECS[self._all.pop("compression_type", None)]
        self.client_id: str = self._all["client_id"]
        self.max_request_size: int = self._all["max_request_size"]
        servers = self._all["bootstrap_servers"]
        self.servers: str = servers if isinstance(servers, str) else ",".join(servers)

    @property
    def offset_reset(self) -> str:
        return str(self._all["auto_offset_reset"])

    def for_tail(self) -> "Settings":
        """For a consumer outside the group, which reads its topic from the start."""
        return self.changed(auto_offset_reset="earliest", group_instance_id=None)

    def changed(self, **settings: Any) -> "Settings":
        """A copy that gives other values to the clients. They are not checked."""
        changed = copy(self)
        changed._all = self._all | settings
        return changed

    def of(self, client: Any) -> dict[str, Any]:
        return {name: value for name, value in self._all.items() if name in client.DEFAULT_CONFIG}


def _name_problem(name: str, value: Any) -> str | None:
    if name not in _KNOWN:
        guesses = get_close_matches(str(name), _KNOWN, n=1)
        return "is not a kafka-python setting" + (f"; did you mean {guesses[0]}?" if guesses else "")
    if name in _REFUSED:
        return f"cannot be set: {_REFUSED[name]}"
    if name in _FIXED:
        fixed_value, reason = _FIXED[name]
        is_synonym = name == "acks" and value == "all"
        if value != fixed_value and not is_synonym:
            return f"cannot be changed: {reason}"
    return None


def _value_problem(name: str, value: Any) -> str | None:
    if name in _FIXED:
        return None
    if name in _CHOICES:
        is_choice = isinstance(value, str) and value in _CHOICES[name]
        return None if is_choice else f"must be one of {', '.join(_CHOICES[name])}"
    if name == "bootstrap_servers":
        servers = value if isinstance(value, list | tuple) else [value]
        plain = all(isinstance(server, str) and "@" not in server for server in servers)
        return None if plain else "must be host:port, or a list of those"
    if name.endswith("file") and not Path(str(value)).is_file():
        return "is not a file"
    if name in _TEXT and not isinstance(value, str):
        return "must be a string"
    if type(_KNOWN[name]) is bool and not isinstance(value, bool):
        return "must be true or false"
    if type(_KNOWN[name]) is int and (type(value) is not int or value < 0):
        return "must be a whole number, zero or more"
    return None
