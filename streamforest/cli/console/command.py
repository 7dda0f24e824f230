"""What `streamforest console` does."""

import logging
import os
import socket
from contextlib import closing
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

import click
import waitress

from streamforest.cli.console.app import make_app
from streamforest.errors import JobError
from streamforest.job import Job
from streamforest.remote.secret_values import reveal
from streamforest.runtime.oncall.desk import Desk

_TOKEN_VARIABLE = "STREAMFOREST_CONSOLE_TOKEN"
_SHORTEST_TOKEN = 16  # Nothing limits the pace of guesses, so it must be out of their reach.
_LONGEST_BODY_BYTES = 1 << 20  # The server stores a body before any check sees it.
_THREADS = 8


def show_console(job: Job, host: str, port: int, token_file: Path | None) -> None:
    from streamforest.runtime.oncall.kafka_desk import KafkaDesk  # The Kafka client is slow to import.

    token = _read_token(token_file)
    try:
        is_loopback = ip_address(host).is_loopback
    except ValueError:
        raise JobError("--host is an IP address, such as 127.0.0.1") from None
    if token is None and not is_loopback:
        raise JobError(f"anyone who reaches {host} could mute your pages: set {_TOKEN_VARIABLE}, or give --token-file")
    with closing(KafkaDesk(job)) as desk:
        desk.refresh()  # A wrong address or login is told at once.
        serve(desk, host, port, token)


def serve(desk: Desk, host: str, port: int, token: str | None) -> None:
    """Until Ctrl-C."""
    is_version_6 = ip_address(host).version == 6
    with socket.create_server((host, port), family=socket.AF_INET6 if is_version_6 else socket.AF_INET) as listener:
        name = f"[{host}]" if is_version_6 else host
        click.echo(f"The console is at http://{name}:{listener.getsockname()[1]}/ until Ctrl-C.")
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # It warns whenever a request has to wait.
        waitress.serve(
            make_app(desk, token),
            sockets=[listener],
            threads=_THREADS,
            max_request_body_size=_LONGEST_BODY_BYTES,
            url_prefix=urlsplit(desk.job.incidents.console).path,
        )


def _read_token(file: Path | None) -> str | None:
    token: str | None = reveal({"file": str(file)}, "--token-file") if file else os.environ.get(_TOKEN_VARIABLE)
    if token is not None and len(token) < _SHORTEST_TOKEN:
        raise JobError(f"the token needs {_SHORTEST_TOKEN} characters or more. `openssl rand -hex 16` makes one")
    return token
