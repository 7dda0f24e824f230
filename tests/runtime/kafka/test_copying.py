"""What a result gets from its record on a real broker: its headers, and `output.keep`."""

import json

import msgpack
import pytest

from tests.kafka_support import create_topic, eventually, produce, read_all
from tests.service import Service

COUNT = 600
BIG = 10**30
OF_THE_VALUE = [("content-type", b"application/x-payment"), ("__TypeId__", b"shop.Payment")]


def find_headers(number):
    """Early batches have none at all."""
    if number < 100 or number % 3 == 0:
        return []
    return [("traceparent", b"00-%032x-01" % number), ("hop", b"\xff"), ("hop", None)]


def make_payment(number, is_keyed):
    record = {"id": BIG + number, "card": number % 20, "amount": 9_000 if number == 500 else 10 + number % 7}
    headers = find_headers(number)
    return {
        "value": json.dumps(record),
        "key": str(record["card"]) if is_keyed else None,
        "partition": record["card"] % 2 if is_keyed else number // 50 % 2,
        "headers": headers and [OF_THE_VALUE[0], *headers, OF_THE_VALUE[1]],
    }


@pytest.mark.parametrize(("is_keyed", "format"), [(True, "msgpack"), (False, "json")], ids=["keyed", "regrouped"])
def test_results_letters_and_events_get_what_their_records_had(broker, tmp_path, is_keyed, format):
    def read(suffix, count):
        eventually(lambda: len(read_all(broker, f"{service.name}.{suffix}")) >= count)
        return read_all(broker, f"{service.name}.{suffix}")

    decode, spell = (json.loads, int) if format == "json" else (msgpack.unpackb, str)
    topic = create_topic(broker, partitions=2)
    junk_headers = [("id", b"its own"), *find_headers(100), *OF_THE_VALUE]
    junk = {"value": "junk", "key": "0", "partition": 0, "headers": junk_headers}
    produce(broker, topic, [junk, *(make_payment(number, is_keyed) for number in range(COUNT))])
    fields = {"amount": {"limit": 1_000}, "recent": {"take": "count", "over": "1h"}}
    output = {"keep": ["id"], "format": format}
    with Service(tmp_path, broker, topic, entity="card", fields=fields, output=output) as service:
        results = read("scores", COUNT)
        (letter,) = read("dead", 1)
        event = decode(read("incidents", 1)[0].value())
        assert str(BIG)[:20] not in service.scrape() + service.log

    assert bool(read_all(broker, f"{service.name}.regrouped")) != is_keyed
    found = {decode(each.value())["record"]["id"]: each.headers() or [] for each in results}
    assert found == {spell(BIG + number): find_headers(number) for number in range(COUNT)}
    assert letter.headers()[:-1] == [*junk_headers[1:], ("id", f"{topic}/0/0".encode())]
    assert event["kept"] == {"id": spell(BIG + 500)}
