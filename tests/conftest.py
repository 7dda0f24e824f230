import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

KAFKA_SCRIPT = Path(__file__).parent.parent / "scripts" / "kafka"


def give_up(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def require_program(name):
    return shutil.which(name) or give_up(f"there is no `{name}` on the PATH")


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """The address of a real Apache Kafka that lasts for the test run."""
    errors = tmp_path_factory.mktemp("kafka") / "stderr"
    with (
        errors.open("w") as stderr,
        subprocess.Popen([sys.executable, KAFKA_SCRIPT], stdout=subprocess.PIPE, stderr=stderr, text=True) as kafka,
    ):
        try:
            address = kafka.stdout.readline().strip()
            if not address:
                kafka.wait()
                give_up(errors.read_text().strip())
            yield address
        finally:
            kafka.terminate()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "broker" in item.fixturenames:
            item.add_marker(pytest.mark.broker)
