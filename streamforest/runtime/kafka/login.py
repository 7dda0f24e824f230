"""What logging in to Kafka takes on this machine: TLS files, OAuth tokens and AWS credentials.

All is checked first. The client would meet a fault only while it connects, and then retry and report a timeout.
"""

import logging
import math
import re
import ssl
import time
from collections.abc import Mapping
from http import HTTPStatus
from threading import Lock
from typing import Any
from urllib.parse import quote_plus, urlencode

from kafka.errors import KafkaConnectionError
from kafka.net.sasl.oauth import AbstractTokenProvider

from streamforest.errors import JobError, PassingError
from streamforest.remote.web import NoAnswerError, ask

# Named as in librdkafka.
_URL = "sasl_oauthbearer_token_endpoint_url"
_CLIENT_ID = "sasl_oauthbearer_client_id"
_CLIENT_SECRET = "sasl_oauthbearer_client_secret"
_SCOPE = "sasl_oauthbearer_scope"
_EXTENSIONS = "sasl_oauthbearer_extensions"
OAUTH_SETTINGS = (_URL, _CLIENT_ID, _CLIENT_SECRET, _SCOPE, _EXTENSIONS)

_RENEW_AFTER = 0.75  # Of a token's life. The client logs in again at 0.85 or later, and must find a new one.
_ASSUMED_LIFE_SECONDS = 60  # Where the endpoint does not say.
_RETRY_SECONDS = 5  # Between requests to an endpoint that fails, however many connections want a token.
_OAUTH_ERROR = re.compile(r"[a-z_]{1,40}")  # Such as invalid_client. Free text might quote the secret.
_TOKEN = re.compile(r"[!-~]+")
_EXTENSION = re.compile(r"[A-Za-z]+=[ -~]+")

log = logging.getLogger(__name__)


class TokenError(KafkaConnectionError):  # type: ignore[misc]
    """Of this kind so that a running client connects again, and fails no write for it."""


class ClientCredentials(AbstractTokenProvider):  # type: ignore[misc]
    """OAuth 2's client credentials grant. All of a job's clients share one, each from its own I/O thread."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        _require(settings, "OAUTHBEARER", _URL, _CLIENT_ID, _CLIENT_SECRET)
        self._url = settings[_URL]
        if not re.fullmatch(r"https?://[^@\s]+", self._url):
            raise JobError(f"kafka.{_URL} starts with https:// or http://, and holds no password")
        self._login = (quote_plus(settings[_CLIENT_ID]), quote_plus(settings[_CLIENT_SECRET]))
        self._form = {"grant_type": "client_credentials"}
        if _SCOPE in settings:
            self._form["scope"] = settings[_SCOPE]
        self._extensions = _parse_extensions(settings.get(_EXTENSIONS, ""))
        self._lock = Lock()
        self._token = ""
        self._problem = ""
        self._renews_at = -math.inf
        self._expires_at = -math.inf

    def token(self) -> str:
        """While the endpoint fails, the last token serves until it expires."""
        with self._lock:
            now = time.monotonic()
            if now >= self._renews_at:
                self._renew(now)
            if now >= self._expires_at:
                raise TokenError(self._problem)
            return self._token

    def extensions(self) -> dict[str, str]:
        return self._extensions

    def _renew(self, now: float) -> None:
        try:
            self._token, life_seconds = self._request()
        except NoAnswerError as error:
            self._problem = f"kafka.{_URL} gave no token ({error})"
            self._renews_at = time.monotonic() + _RETRY_SECONDS
            if self._token:  # Or else the job is starting, and ends with this line.
                log.warning("%s; trying again", self._problem)
        else:
            self._renews_at = now + _RENEW_AFTER * life_seconds
            self._expires_at = now + life_seconds

    def _request(self) -> tuple[str, float]:
        status, body = ask(self._url, "application/json", self._login, urlencode(self._form).encode())
        token = body.get("access_token")
        if status != HTTPStatus.OK or not isinstance(token, str) or not _TOKEN.fullmatch(token):
            code = str(body.get("error"))
            raise NoAnswerError(f"HTTP status {status}" + (f", {code}" if _OAUTH_ERROR.fullmatch(code) else ""))
        life = re.fullmatch(r"[1-9]\d{0,9}(\.\d+)?", str(body.get("expires_in")))  # Some endpoints give it as text.
        return token, float(life[0]) if life else _ASSUMED_LIFE_SECONDS


def _parse_extensions(text: str) -> dict[str, str]:
    pairs = [pair.strip() for pair in text.split(",") if pair.strip()]
    if not all(map(_EXTENSION.fullmatch, pairs)):
        raise JobError(f"kafka.{_EXTENSIONS} must be like name=value,name=value")
    return dict(pair.split("=", 1) for pair in pairs)


def prepare_login(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Gives further settings for the clients."""
    protocol = settings.get("security_protocol", "PLAINTEXT")
    mechanism = settings.get("sasl_mechanism") if protocol.startswith("SASL") else None
    if protocol.endswith("SSL") and "ssl_context" not in settings:
        _check_tls_files(settings)
    if protocol.startswith("SASL"):
        _require(settings, protocol, "sasl_mechanism")
    if mechanism != "OAUTHBEARER" and settings.keys() & set(OAUTH_SETTINGS):
        raise JobError("the OAuth settings need kafka.sasl_mechanism: OAUTHBEARER, and a SASL security_protocol")
    if mechanism in ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"):
        _require(settings, mechanism, "sasl_plain_username", "sasl_plain_password")
    elif mechanism == "AWS_MSK_IAM":
        _check_aws(protocol)
    elif mechanism == "OAUTHBEARER" and "sasl_oauth_token_provider" not in settings:
        return {"sasl_oauth_token_provider": _start_oauth(settings)}
    return {}


def _require(settings: Mapping[str, Any], purpose: str, *names: str) -> None:
    for name in names:
        if name not in settings:
            raise JobError(f"kafka.{name} is required for {purpose}")


def _start_oauth(settings: Mapping[str, Any]) -> ClientCredentials:
    provider = ClientCredentials(settings)
    try:
        provider.token()
    except TokenError as error:
        raise PassingError(error.args[0]) from None
    return provider


def _check_tls_files(settings: Mapping[str, Any]) -> None:
    """The client reads them anew for each connection, so that certificates can be renewed while the job runs."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if "ssl_cafile" in settings:
        try:
            context.load_verify_locations(settings["ssl_cafile"])
        except OSError:
            raise JobError("kafka.ssl_cafile cannot be read as certificates in PEM format") from None
    if "ssl_certfile" in settings:
        password = settings.get("ssl_password", "")  # With None, OpenSSL would ask for it on the terminal.
        try:
            context.load_cert_chain(settings["ssl_certfile"], settings.get("ssl_keyfile"), password)
        except (OSError, ValueError):
            raise JobError(
                "kafka.ssl_certfile cannot be used: it must be readable PEM, with its own key there or in ssl_keyfile, "
                "and ssl_password must open that key"
            ) from None


def _check_aws(protocol: str) -> None:
    if protocol != "SASL_SSL":
        raise JobError("AWS_MSK_IAM needs kafka.security_protocol: SASL_SSL")
    try:
        from botocore.exceptions import BotoCoreError, ClientError
        from botocore.session import Session
    except ImportError:
        raise JobError("AWS_MSK_IAM needs the extra: pip install '.[msk]'") from None
    try:
        session = Session()
        if not session.get_config_variable("region"):
            raise JobError("AWS_MSK_IAM needs the cluster's region: set AWS_DEFAULT_REGION")
        credentials = session.get_credentials()
        if credentials is None:
            raise JobError("AWS_MSK_IAM found no AWS credentials in the environment, in a profile or from a role")
        credentials.get_frozen_credentials()
    except (BotoCoreError, ClientError) as error:
        raise PassingError(f"could not get AWS credentials: {type(error).__name__}") from None
