"""`Processor` reads bytes whose schemas are in a registry."""

import json

import pytest
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from google.type.latlng_pb2 import LatLng

from streamforest import Job, Processor, backtest, load, save
from streamforest.errors import InputError
from tests.registry import ConfluentRegistry, framed, serve_registry

HOST = {"type": "record", "name": "Host", "fields": [{"name": "ts", "type": "long"}, {"name": "cpu", "type": "int"}]}
RECORDS = [{"ts": 1_767_225_600 + 60 * number, "cpu": 20 + number % 7} for number in range(300)]
MESSAGES = [framed(1, HOST, record) for record in RECORDS]


@pytest.fixture
def registry():
    with serve_registry({"/schemas/ids/1": {"schema": json.dumps(HOST)}}) as server:
        yield server


def make_job(server, format="avro", **settings):
    input = {"format": format, "schema_registry": {"url": server.url, "username": "a", "password": "b"}}
    return Job.from_dict({"name": "hosts", "time": "ts", "fields": ["cpu"], "input": input} | settings)


def test_avro_gives_the_results_of_dicts_and_an_outage_loses_nothing(registry):
    job = make_job(registry)
    processor = Processor(job)
    registry.outage = 503
    with pytest.raises(InputError, match=r"gave no schema .*503"):
        processor.process(MESSAGES)
    expected = Processor(job).process(RECORDS)
    registry.outage = None
    assert processor.process(MESSAGES) == expected
    assert registry.logins == {"Basic YTpi"}
    assert "schema 9 is not in the registry" in processor.process(framed(9, HOST, RECORDS[0]))["reason"]
    assert backtest(job, MESSAGES[::-1]).scores[::-1] == expected


def test_a_loaded_processor_asks_no_registry_unless_it_is_given_the_job(registry, tmp_path):
    job = make_job(registry)
    save(Processor(job), tmp_path / "job.sf")
    processor = load(tmp_path / "job.sf")
    with pytest.raises(InputError, match="a stored job does not ask"):
        processor.process(MESSAGES)
    assert registry.logins == set()
    processor = load(tmp_path / "job.sf", job)
    assert processor.process(MESSAGES)[-1]["status"] == "scored"


def test_protobuf():
    with ConfluentRegistry() as registry:
        message, _ = registry.serialize(ProtobufSerializer(LatLng, registry.client), LatLng(latitude=59.9))
        job = make_job(registry.server, "protobuf", time=None, fields=["latitude"], output={"keep": ["latitude"]})
        assert Processor(job).process(message)["record"] == {"latitude": 59.9}
