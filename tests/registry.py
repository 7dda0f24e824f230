"""A schema registry on loopback, with the parts of Confluent's documented API that a reader uses."""

import json
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from threading import Thread
from urllib.parse import unquote

import fastavro
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.serialization import MessageField, SerializationContext
from kafka.record.default_records import DefaultRecordBatchBuilder

from streamforest import Job
from streamforest.records.decode import Decoder
from streamforest.remote.schema_registry import Registry
from streamforest.runtime.kafka.wire.reader import Fetch, join_pieces


def framed(number, schema, record):
    fastavro.schemaless_writer(body := BytesIO(), schema, record)
    return b"\0" + number.to_bytes(4) + body.getvalue()


@contextmanager
def serve_http(respond):
    """`respond(request)` gives a status and a body: bytes, or else anything to send as JSON."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = respond(self)
            self.send_response(status)
            self.end_headers()
            with suppress(ConnectionError):
                self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def serve_registry(answers):
    """`answers` are by path, with the query, one parameter of it, or none. `outage` is a status to give instead."""

    def respond(request):
        server.logins.add(request.headers["Authorization"])
        if server.outage:
            return server.outage, {"error_code": server.outage, "message": "No"}
        target = unquote(request.path)
        path, _, query = target.partition("?")
        for key in (target, *(f"{path}?{parameter}" for parameter in query.split("&")), path):
            if key in answers:
                return 200, answers[key]
        if path.startswith("/subjects/"):
            return 404, {"error_code": 40402, "message": "Version not found"}
        if path.startswith("/schemas/ids/") and int(path.rpartition("/")[2]) < 2**31:
            return 404, {"error_code": 40403, "message": "Schema not found"}
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}

    with serve_http(respond) as server:
        server.outage = None
        server.logins = set()
        yield server


class ConfluentRegistry(ExitStack):
    """Serves what Confluent's serializers register with `client`, which is Confluent's mock."""

    def __init__(self):
        super().__init__()
        self.client = SchemaRegistryClient.new_client({"url": "mock://"})
        self.answers = {}
        self.server = self.enter_context(serve_registry(self.answers))

    def serialize(self, serializer, value):
        """A value and its headers."""
        context = SerializationContext("hosts", MessageField.VALUE, [])
        data = serializer(value, context)
        for subject in self.client.get_subjects():
            for version in self.client.get_versions(subject):
                self._publish(self.client.get_version(subject, version))
        return data, context.headers

    def _publish(self, registered):
        entry = registered.schema.to_dict()
        paths = [
            f"/schemas/ids/{registered.schema_id}",
            f"/schemas/guids/{registered.guid}",
            f"/subjects/{registered.subject}/versions/{registered.version}",
        ]
        for path in paths:
            self.answers[path] = entry
            if entry.get("schemaType") == "PROTOBUF":  # A registry gives descriptors only if it is asked to.
                self.answers[path] = entry | {"schema": 'syntax = "proto3";'}
                self.answers[f"{path}?format=serialized"] = entry


def batch_of(*records):
    """Each is a value, or a value and its headers."""
    builder = DefaultRecordBatchBuilder(2, 0, False, -1, 0, 0, 1 << 30)
    for offset, record in enumerate(records):
        value, headers = record if isinstance(record, tuple) else (record, [])
        builder.append(offset, 1_767_225_600_000, None, value, headers)
    return join_pieces("hosts", list(Fetch("hosts", 0, 0, bytes(builder.build())).pieces()))


def with_schemas(server, format, batch, **settings):
    """The batch with its schemas, and the job."""
    job = Job.from_dict(
        {"name": "hosts", "input": {"format": format, "schema_registry": {"url": server.url}}, **settings}
    )
    registry = Registry(job.input.schema_registry)
    assert registry.fetch(batch)
    return replace(batch, schemas=registry.schemas), job


def decode(server, format, *records, **settings):
    batch, job = with_schemas(server, format, batch_of(*records), **settings)
    return Decoder(job).decode(batch)
