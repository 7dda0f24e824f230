"""Asking an HTTP service for JSON, within limits of time and size."""

import base64
import json
import time
from http.client import HTTPException
from typing import Any, NamedTuple
from urllib.error import HTTPError, URLError
from urllib.request import Request, urlopen

TIMEOUT_SECONDS = 5
MAX_ANSWER_BYTES = 16 << 20  # Hosted registries refuse schemas over 1 MB.
_READ_BYTES = 64 << 10


class NoAnswerError(Exception):
    """Says why, and quotes nothing that was sent."""


class OversizeAnswerError(NoAnswerError):
    pass


class Answer(NamedTuple):
    status: int
    body: dict[str, Any]  # Empty unless it is a JSON object.


def ask(url: str, accept: str, login: tuple[str, str] | None, form: bytes | None = None) -> Answer:
    """GET, or POST a form. `login` is a name and a password, which never follow a redirect."""
    try:
        request = Request(url, form, {"Accept": accept})
        if login:
            credentials = base64.b64encode(":".join(login).encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {credentials}")
        try:
            response = urlopen(request, timeout=TIMEOUT_SECONDS)
        except HTTPError as refusal:
            response = refusal
        with response:
            return Answer(response.status, _parse(_read(response)))
    except URLError as error:
        raise NoAnswerError(str(error.reason)) from None
    except (OSError, HTTPException, ValueError) as error:
        raise NoAnswerError(type(error).__name__) from None


def _read(response: Any) -> bytearray:
    deadline = time.monotonic() + TIMEOUT_SECONDS  # The socket's own timeout starts again with every byte.
    body = bytearray()
    while part := response.read1(_READ_BYTES):
        body += part
        if len(body) > MAX_ANSWER_BYTES:
            raise OversizeAnswerError(f"the answer is longer than {MAX_ANSWER_BYTES >> 20} MiB")
        if time.monotonic() > deadline:
            raise TimeoutError
    return body


def _parse(body: bytearray) -> dict[str, Any]:
    try:
        parsed = json.loads(body)
    except (ValueError, RecursionError):
        return {}
    return parsed if isinstance(parsed, dict) else {}
