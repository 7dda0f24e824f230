"""Fetching Avro schemas from a Confluent-style schema registry."""

import base64
import json
import logging
import time
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

from streamforest.job import SchemaRegistry
from streamforest.records.avro import find_schema_ids, parse_schema, require_avro
from streamforest.records.batch import Batch
from streamforest.runtime.secret_values import reveal

_NO_SUCH_SCHEMA = 40403
_TIMEOUT_SECONDS, _FORGET_UNKNOWN_SECONDS, _WARNING_SECONDS = 5, 60, 30

log = logging.getLogger(__name__)


class Registry:
    def __init__(self, settings: SchemaRegistry) -> None:
        require_avro()
        self.schemas: dict[int, Any] = {}
        self._url, self._credentials = settings.url.rstrip("/"), None
        if settings.username is not None:
            login = [
                reveal(part or "", "the schema registry's login") for part in (settings.username, settings.password)
            ]
            self._credentials = base64.b64encode(":".join(login).encode()).decode()
        self._unknown: set[int] = set()
        self._forgot_at = self._warned_at = -float("inf")

    def resolve(self, batch: Batch) -> bool:
        """Whether the registry has answered for all of the batch's schemas. Only its own "not found" is final."""
        if time.monotonic() - self._forgot_at > _FORGET_UNKNOWN_SECONDS:
            self._unknown, self._forgot_at = set(), time.monotonic()
        try:
            for number in find_schema_ids(batch.values) - self.schemas.keys() - self._unknown:
                if (schema := self._fetch(number)) is None:
                    self._unknown.add(number)
                else:
                    self.schemas[number] = schema
        except (OSError, HTTPException, ValueError, KeyError) as error:
            if time.monotonic() - self._warned_at > _WARNING_SECONDS:
                self._warned_at, cause = time.monotonic(), getattr(error, "reason", type(error).__name__)
                log.warning("the schema registry at %s gave no schema (%s), so reading is paused", self._url, cause)
            return False
        return True

    def _fetch(self, number: int) -> Any:
        try:
            answer = self._get(f"schemas/ids/{number}")
        except HTTPError as error:
            if error.code == 404 and json.load(error)["error_code"] == _NO_SUCH_SCHEMA:
                return None
            raise
        return (
            parse_schema(self._with_references(answer, set())) if answer.get("schemaType", "AVRO") == "AVRO" else None
        )

    def _with_references(self, answer: dict[str, Any], seen: set[str]) -> list[str]:
        """The texts of the schemas that it names, and then its own."""
        texts = []
        for each in answer.get("references") or ():
            if (path := f"subjects/{quote(each['subject'], safe='')}/versions/{int(each['version'])}") not in seen:
                seen.add(path)
                texts += self._with_references(self._get(path), seen)
        return [*texts, answer["schema"]]

    def _get(self, path: str) -> dict[str, Any]:
        request = Request(f"{self._url}/{path}", headers={"Accept": "application/vnd.schemaregistry.v1+json"})
        if self._credentials:
            request.add_unredirected_header("Authorization", f"Basic {self._credentials}")
        with urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
            answer: dict[str, Any] = json.load(response)
        return answer
