"""A schema registry on loopback, with the parts of Confluent's documented API that a reader uses."""

import json
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from threading import Thread

import fastavro


def framed(number, schema, record):
    fastavro.schemaless_writer(body := BytesIO(), schema, record)
    return b"\0" + number.to_bytes(4) + body.getvalue()


@contextmanager
def serve_registry(answers):
    """`answers` are by path. Setting the server's `outage` to a status makes it give that instead."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.logins.add(self.headers["Authorization"])
            status = server.outage or (200 if self.path in answers else 404)
            self.send_response(status)
            self.end_headers()
            error = {"error_code": server.outage or 40403, "message": "No"}
            self.wfile.write(json.dumps(answers[self.path] if status == 200 else error).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.outage, server.logins, server.url = None, set(), f"http://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever).start()
        try:
            yield server
        finally:
            server.shutdown()
