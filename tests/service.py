"""`streamforest run` as a process of its own."""

import json
import os
import re
import subprocess
import sys
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

from prometheus_client.parser import text_string_to_metric_families

from tests.kafka_support import PATIENCE, eventually, unique_name


class Service:
    def __init__(
        self, folder, broker, topic, name=None, module="streamforest", environment=None, prefix=(), **settings
    ):
        self.name = name or unique_name()
        job = {
            "name": self.name,
            "kafka": {"bootstrap_servers": broker, "session_timeout_ms": 6_000, "heartbeat_interval_ms": 1_000},
            "input": {"topic": topic},
            "fields": ["f0", "f1", "f2", "f3"],
            "metrics": {"port": 0},
        }
        self.job_file, self._log = folder / unique_name("job"), folder / unique_name("log")
        self.job_file.write_text(json.dumps(job | settings))
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*prefix, sys.executable, "-m", module, "run", self.job_file],
                stdout=log,
                stderr=log,
                env=os.environ | (environment or {}),
            )

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        self.process.kill()
        self.process.wait()
        if failure:
            print(self.log)

    @property
    def log(self):
        return self._log.read_text()

    @property
    def address(self):
        return eventually(lambda: re.search(r"http://(127\.0\.0\.1:\d+)/metrics", self.log))[1]

    def scrape(self):
        assert self.process.poll() is None
        with build_opener(ProxyHandler({})).open(f"http://{self.address}/metrics") as response:
            return response.read().decode()

    def status(self, path):
        try:
            with build_opener(ProxyHandler({})).open(f"http://{self.address}/{path}") as response:
                return response.status
        except HTTPError as error:
            return error.code

    def metric(self, name, **labels):
        """The sum of the series that have these labels, or None if there is none."""
        samples = [sample for family in text_string_to_metric_families(self.scrape()) for sample in family.samples]
        values = [s.value for s in samples if s.name == f"streamforest_{name}" and labels.items() <= s.labels.items()]
        return sum(values) if values else None

    def wait_for(self, records):
        eventually(lambda: self.metric("records_total") >= records and self.metric("lag_records") == 0)

    def stop(self):
        self.process.terminate()
        return self.process.wait(PATIENCE)
