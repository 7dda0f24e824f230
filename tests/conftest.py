import shutil

import pytest

from tests.kafka_support import give_up, start_kafka


def require_program(name):
    return shutil.which(name) or give_up(f"there is no `{name}` on the PATH")


@pytest.fixture(scope="session")
def broker():
    """The address of a real Apache Kafka that lasts for the test run."""
    with start_kafka() as (_, address):
        yield address


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "broker" in item.fixturenames:
            item.add_marker(pytest.mark.broker)
