"""Fetching schemas from a Confluent-style schema registry.

Only the registry's own word makes a dead letter: that it has no such schema, or a schema that cannot be used.
Any other answer may come from a proxy or a wrong URL, so reading pauses and nothing is lost.
"""

import logging
import math
import re
import time
from dataclasses import replace
from http import HTTPStatus
from typing import Any
from urllib.parse import quote, urlencode
from uuid import UUID

import msgspec

from streamforest.errors import InputError, JobError
from streamforest.job import SchemaRegistry
from streamforest.records.avro import parse_schema as parse_avro_schema
from streamforest.records.batch import Batch
from streamforest.records.connect import parse_json_schema
from streamforest.records.converters import require_protobuf
from streamforest.records.framing import SchemaId, Unusable, find_schema_ids
from streamforest.remote.secret_values import reveal
from streamforest.remote.web import Answer, NoAnswerError, OversizeAnswerError, ask

_MEDIA_TYPE = "application/vnd.schemaregistry.v1+json"
_NOT_FOUND_CODES = (40401, 40402, 40403)  # No such subject, version or schema.
# How a sound registry refuses an id past 31 bits, a malformed reference, or a GUID if it is older than GUIDs.
_BAD_REQUEST_STATUSES = (400, 404, 405, 414, 422)
_PROBE_PATH = f"schemas/ids/{2**31 - 1}"  # Every registry can answer this, if only with "not found".
_CONTEXT = re.compile(r":\.[^:]*:")  # As a subject starts that lies outside the default context.
_AS_DESCRIPTOR = {"format": "serialized"}  # In place of .proto text, which only protoc can read.
_MAX_REFERENCES = 200  # Of one schema, direct or not. Each takes a request.
_RETRY_UNUSABLE_SECONDS = 60  # A schema may reach a mirrored registry after its first records.
_TURN_SECONDS = 5  # A batch of garbage can name thousands of ids, and the job must stay stoppable meanwhile.
_WARNING_SECONDS = 30

log = logging.getLogger(__name__)


class _Reference(msgspec.Struct):
    subject: str
    version: int
    name: str = ""  # As Protobuf imports it.


class _Entry(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str | None = None
    subject: str | None = None
    references: list[_Reference] | None = None


class _UnusableError(Exception):
    pass


class Registry:
    def __init__(self, settings: SchemaRegistry) -> None:
        self.schemas: dict[SchemaId, Any] = {}  # Each is a schema of its format, or Unusable.
        self.url = settings.url.rstrip("/")
        self._login = None
        if settings.username is not None:
            username = reveal(settings.username, "input.schema_registry.username")
            password = reveal(settings.password or "", "input.schema_registry.password")
            self._login = (username, password)
        self._is_mid_batch = False
        self._retried_at = time.monotonic()
        self._warned_at = -math.inf

    def resolve(self, batch: Batch) -> bool:
        """Whether `schemas` now has an entry for each of the batch's ids. If not, call again with the same batch."""
        try:
            return self.fetch(batch, _TURN_SECONDS)
        except NoAnswerError as error:
            if time.monotonic() - self._warned_at > _WARNING_SECONDS:
                self._warned_at = time.monotonic()
                log.warning("the schema registry at %s gave no schema (%s), so reading is paused", self.url, error)
            return False

    def add_schemas(self, batch: Batch) -> Batch:
        """For a caller that cannot pause."""
        try:
            self.fetch(batch)
        except NoAnswerError as error:
            raise InputError(f"the schema registry at {self.url} gave no schema ({error})") from None
        return replace(batch, schemas=self.schemas)

    def fetch(self, batch: Batch, seconds: float = math.inf) -> bool:
        """As `resolve`, but raises NoAnswerError. Gives False only when the time has run out."""
        started = time.monotonic()
        if not self._is_mid_batch and started - self._retried_at > _RETRY_UNUSABLE_SECONDS:
            self._retried_at = started
            self.schemas = {key: schema for key, schema in self.schemas.items() if not isinstance(schema, Unusable)}
        self._is_mid_batch = True
        for schema_id in find_schema_ids(batch) - self.schemas.keys():
            if time.monotonic() - started > seconds:
                return False
            self.schemas[schema_id] = self._fetch_schema(schema_id, batch.topic)
        self._is_mid_batch = False
        return True

    def _fetch_schema(self, schema_id: SchemaId, topic: str) -> Any:
        try:
            entry = self._find(schema_id, topic)
            if entry and entry.schema_type == "PROTOBUF":  # Some registries refuse this for other types.
                entry = self._find(schema_id, topic, **_AS_DESCRIPTOR)
            return self._parse(entry) if entry else Unusable("is not in the registry")
        except (_UnusableError, OversizeAnswerError, JobError) as error:
            return Unusable(f"cannot be used: {error}")

    def _parse(self, entry: _Entry) -> Any:
        if entry.schema_type in (None, "AVRO"):
            references = self._fetch_references(entry, set())
            return parse_avro_schema([*(text for _, text in references), entry.schema])
        if entry.schema_type == "JSON":
            return parse_json_schema(entry.schema)
        if entry.schema_type != "PROTOBUF":
            return Unusable("is not Avro, Protobuf or JSON Schema")
        require_protobuf()
        from streamforest.records.protobuf.schemas import parse_schema

        return parse_schema(entry.schema, dict(self._fetch_references(entry, set(), **_AS_DESCRIPTOR)))

    def _find(self, schema_id: SchemaId, topic: str, **query: str) -> _Entry | None:
        if isinstance(schema_id, UUID):
            return self._get(f"schemas/guids/{schema_id}", **query)
        # Each context counts its own ids, and the subject tells the registry which context is meant.
        # A producer may also name its subjects otherwise than after the topic.
        path = f"schemas/ids/{schema_id}"
        return self._get(path, subject=f"{topic}-value", **query) or self._get(path, **query)

    def _fetch_references(self, entry: _Entry, seen: set[str], **query: str) -> list[tuple[str, str]]:
        """The name and the text of each schema that it names, directly or not. Each follows those that it needs."""
        texts = []
        for reference in entry.references or ():
            subject = _qualify(reference.subject, entry.subject)
            path = f"subjects/{quote(subject, safe='', errors='replace')}/versions/{reference.version}"
            if path in seen:
                continue
            seen.add(path)
            if len(seen) > _MAX_REFERENCES:
                raise _UnusableError(f"it has more than {_MAX_REFERENCES} references")
            # A version that has been soft-deleted still serves the schemas that name it.
            referenced = self._get(path, deleted="true", **query)
            if referenced is None:
                raise _UnusableError(f"a schema that it names is not in the registry: {subject!a:.200}")
            referenced.subject = referenced.subject or subject
            texts += self._fetch_references(referenced, seen, **query)
            texts.append((reference.name, referenced.schema))
        return texts

    def _get(self, path: str, **query: str) -> _Entry | None:
        """None if the registry has no such thing."""
        if query:
            path += f"?{urlencode(query)}"
        answer = self._ask(path)
        if not _is_final(answer) and answer.status in _BAD_REQUEST_STATUSES:
            # The request is at fault, and not the URL, if it is refused again after another has been answered.
            _require_final(self._ask(_PROBE_PATH))
            answer = self._ask(path)
            if answer.status in _BAD_REQUEST_STATUSES:
                return None
        _require_final(answer)
        if answer.status != HTTPStatus.OK:
            return None
        try:
            return msgspec.convert(answer.body, _Entry)
        except (msgspec.ValidationError, ValueError):
            raise _UnusableError("the registry's entry for it is malformed") from None

    def _ask(self, path: str) -> Answer:
        return ask(f"{self.url}/{path}", _MEDIA_TYPE, self._login)


def _is_final(answer: Answer) -> bool:
    """Whether it is a registry's own: a schema, or the word that there is none."""
    if answer.status == HTTPStatus.OK:
        return "schema" in answer.body
    return answer.status == HTTPStatus.NOT_FOUND and answer.body.get("error_code") in _NOT_FOUND_CODES


def _require_final(answer: Answer) -> None:
    if not _is_final(answer):
        raise NoAnswerError(f"HTTP status {answer.status}, without a schema")


def _qualify(subject: str, referrer: str | None) -> str:
    """A reference that names no context lies in that of the schema that makes it."""
    context = _CONTEXT.match(referrer or "")
    if context is None or _CONTEXT.match(subject):
        return subject
    return context[0] + subject
