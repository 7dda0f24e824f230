import time
from contextlib import suppress
from datetime import UTC

import numpy as np
import pytest
from google.protobuf.message import DecodeError
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

from streamforest import Job, Processor
from streamforest.job import Field
from streamforest.records.absence import is_absent
from streamforest.records.batch import Batch, Spans
from streamforest.records.fields import FieldReader
from streamforest.records.marks import BAR, READING, SUM
from streamforest.records.parsed import MAX_RECORDS
from streamforest.records.samples import guess_format, read_samples
from tests.fuzz.damage import scramble
from tests.records.otlp import Service, as_json, as_protobuf, at_fixed_times

either = pytest.mark.parametrize("encode", [as_protobuf, as_json])


def as_batch(messages):
    return Batch.of_file("t", 0, np.arange(len(messages)), Spans.of(messages))


def read(messages, numbers, scalars=()):
    return FieldReader(dict.fromkeys(numbers, Field()), scalars, UTC).read(as_batch(messages), "otlp")


def busy(**settings):
    service = Service(**settings)
    service.load.set(0, {"zone": "b"})
    service.queued.add(-2)
    service.requests.add(7, {"status": 200})
    service.requests.add(1.5, {"status": 503})
    for seconds in (0.5, 3, 3, 9):
        service.latency.record(seconds)
    return service


def find_metric(request, name):
    return next(metric for metric in request.resource_metrics[0].scope_metrics[0].metrics if metric.name == name)


@either
def test_gauges_and_sums(encode):
    before = time.time()
    fields = read([encode(busy().export())], ["load", "queued", "requests", "status"], ["host.name", "zone", "ips"])
    assert np.where(is_absent(fields.numbers), None, fields.numbers).tolist() == [
        [0, None, None, None],
        [None, -2, None, None],
        [None, None, 1, 200],
        [None, None, 1, 503],
    ]
    assert fields.marks[["kind", "weight", "is_cumulative"]].tolist() == [
        (READING, 1, False),
        (READING, 1, False),
        (SUM, 7, True),
        (SUM, 1.5, True),
    ]
    scalars = {path: list(values) for path, values in fields.scalars.items()}
    assert scalars == {"host.name": ["web-1"] * 4, "zone": ["b", "a", "a", "a"], "ips": [None] * 4}
    assert ((before - 1 < fields.times) & (fields.times < time.time() + 1)).all()
    assert fields.n_skipped == 1


@either
@pytest.mark.parametrize(
    ("is_delta", "bars"),
    [(False, [(0, 1, 1), (1, 1, 0), (2, 2, 2), (4, 0, 1)]), (True, [(0, 1, 1), (2, 2, 2), (4, 0, 1)])],
)
def test_a_histogram_gives_its_bars_and_totals(encode, is_delta, bars):
    fields = read([encode(busy(is_delta=is_delta).export())], ["latency", "latency.count", "latency.sum"])
    marks = fields.marks
    assert list(zip(fields.numbers[:-2, 0], marks["width"], marks["weight"], strict=False)) == bars
    assert marks["kind"].tolist() == [BAR] * len(bars) + [SUM] * 2
    assert marks["weight"][-2:].tolist() == [4, 15.5]
    assert set(marks["is_cumulative"]) == {not is_delta}


@either
def test_exponential_bars_hold_what_was_recorded(encode):
    service = Service()
    sizes = np.append(np.random.default_rng(0).lognormal(0, 2, 200), 0)
    for size in sizes:
        service.size.record(size)
    request = service.export()
    point = find_metric(request, "size").exponential_histogram.data_points[0]
    point.negative.CopyFrom(point.positive)
    sizes = np.append(sizes, -sizes[:-1])
    fields = read([encode(request)], ["size"])
    bars = zip(fields.numbers[:, 0], fields.marks["width"], strict=True)
    assert fields.marks["weight"].tolist() == [np.sum((low <= sizes) & (sizes <= low + width)) for low, width in bars]
    assert fields.marks["weight"].sum() == len(sizes)


def test_a_series_lasts_through_exports_and_encodings_but_not_a_restart():
    def find_series(message):
        return read([message], ["queued", "requests", "latency", "latency.count"]).marks["series"].tolist()

    service = busy()
    first = find_series(as_protobuf(service.export()))
    assert len(set(first)) == len(first) == 8
    assert find_series(as_json(service.export())) == first
    assert set(find_series(as_protobuf(busy().export()))) & set(first) == {first[0]}  # A reading has no start.
    assert not set(find_series(as_protobuf(busy(host="web-2").export()))) & set(first)


@either
def test_summaries_and_points_without_a_value(encode):
    request = busy().export()
    find_metric(request, "requests").sum.data_points[0].flags = 1
    find_metric(request, "load").gauge.data_points[0].ClearField("value")
    find_metric(request, "latency").summary.data_points.add(count=3, sum=2.5)
    fields = read([encode(request)], ["load", "requests", "latency.count", "latency.sum"])
    assert fields.marks["weight"].tolist() == [1.5, 3, 2.5]
    assert fields.marks["is_cumulative"].all()


def spoil(change):
    request = busy().export()
    change(find_metric(request, "latency").histogram.data_points[0])
    return as_protobuf(request)


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (b"secret", "not valid OTLP"),
        (b'{"resourceLogs": []}', "holds no metrics"),
        (b'{"resourceMetrics": "secret"}', "wrong type in resourceMetrics"),
        (as_json(busy().export()).replace(b'Temporality": 2', b'Temporality": "secret"'), "out of range"),
        (as_protobuf(busy().export())[:-3], "not valid OTLP"),
        (spoil(lambda point: point.bucket_counts.append(1)), "one count more"),
        (spoil(lambda point: point.explicit_bounds.reverse()), "do not rise"),
    ],
    ids=range(7),
)
def test_a_bad_message_gives_nothing_and_spares_the_others(message, reason):
    good = as_protobuf(busy().export())
    fields = read([good, message, good], ["requests", "latency"], ["host.name"])
    assert fields.rows.tolist() == [0] * 6 + [1] + [2] * 6
    assert list(fields.faults.reasons) == [6]
    assert reason in fields.faults.reasons[6]
    assert "secret" not in fields.faults.reasons[6]


def test_a_batch_without_a_wanted_metric():
    for messages in ([], [b"", b"{}", as_protobuf(busy().export())]):
        fields = read(messages, ["other"], ["host.name"])
        assert (len(fields.rows), fields.faults.reasons) == (0, {})


@either
def test_samples_tell_each_metrics_kind(encode):
    message = encode(busy().export())
    assert guess_format(message) == "otlp"
    samples = read_samples(as_batch([message]), "otlp")
    found = [(*[item for item in one.values.items() if item[0] not in one.tags], one.kind, one.unit) for one in samples]
    assert found == [
        (("load", 0), "gauge", ""),
        (("queued", -2), "gauge", ""),
        (("requests", 7), "sum", ""),
        (("requests", 1.5), "sum", ""),
        (("latency", 3), "histogram", "s"),
        (("latency.count", 4), "sum", "1"),
        (("latency.sum", 15.5), "sum", "s"),
    ]


@either
@pytest.mark.parametrize("is_delta", [False, True])
def test_buckets_are_the_same_whatever_the_temporality(encode, is_delta):
    service = Service(is_delta=is_delta)
    messages = []
    for minute in range(4):
        service.requests.add(90, {"status": 200})
        service.requests.add(10 * minute, {"status": 503})
        for _ in range(10):
            service.latency.record(3)
        messages.append(encode(at_fixed_times(service.export(), 1_700_000_000 + 60 * minute)))
    fields = {
        "total": {"from": "requests", "take": "sum"},
        "errors": {"from": "requests", "take": "share", "where": {"status": {"min": 500}}},
        "median": {"from": "latency", "take": "p50"},
    }
    settings = {"name": "a", "input": {"format": "otlp"}, "entity": "host.name", "every": "1m", "fields": fields}
    processor = Processor(Job.from_dict(settings))
    results = [*processor.process(messages), *processor.flush()]
    assert results[-1]["values"] == {"total": 120, "errors": 0.25, "median": pytest.approx(3, rel=0.1)}


def wrap(tag, payload):
    return bytes([tag, len(payload)]) + payload


def test_fields_in_any_order_and_unpacked_are_read_as_protobuf_reads_them():
    def attribute(key):
        return wrap(0x4A, wrap(0x0A, key) + wrap(0x12, wrap(0x0A, b"x")))

    counts = b"".join(b"\x31" + count.to_bytes(8, "little") for count in (5, 6))
    point = attribute(b"a") + counts + b"\x39" + np.float64(2).tobytes() + attribute(b"b")
    message = wrap(0x0A, wrap(0x12, wrap(0x12, wrap(0x4A, wrap(0x0A, point)) + wrap(0x0A, b"latency"))))
    fields = read([message], ["latency"], ["a", "b"])
    assert (fields.numbers[:, 0].tolist(), fields.marks["weight"].tolist()) == ([0, 2], [5, 6])
    assert list(fields.scalars["a"]) == list(fields.scalars["b"]) == ["x", "x"]


def slow_numbers(request):
    for resource in request.resource_metrics:
        for metric in (metric for scope in resource.scope_metrics for metric in scope.metrics):
            for point in (*metric.gauge.data_points, *metric.sum.data_points):
                if metric.name in ("load", "queued") and point.HasField("value") and not point.flags & 1:
                    yield point.as_double or point.as_int


def test_damaged_messages_that_protobuf_accepts_give_its_values():
    random = np.random.default_rng(0)
    original = as_protobuf(at_fixed_times(busy().export()))
    accepted = {}
    for _ in range(3_000):
        message = scramble(original, random)
        with suppress(DecodeError):
            accepted[message] = list(slow_numbers(MetricsData.FromString(message)))
    fields = read(list(accepted), ["load", "queued"])
    refused = set(fields.rows[list(fields.faults.reasons)].tolist())
    assert len(accepted) > 500
    assert len(refused) < len(accepted) / 10
    for row, expected in enumerate(accepted.values()):
        if row not in refused:
            numbers = fields.numbers[fields.rows == row]
            np.testing.assert_array_equal(numbers[~is_absent(numbers)], np.array(expected, float))


def test_a_message_of_too_many_bars_is_refused_whole_and_fewer_are_read():
    def with_bars(count):
        request = busy().export()
        point = find_metric(request, "latency").exponential_histogram.data_points.add()
        point.positive.bucket_counts[:] = [1] * count
        return as_protobuf(request)

    fields = read([with_bars(MAX_RECORDS), with_bars(5_000)], ["latency"])
    assert fields.faults.reasons == {0: "the message holds more than 100,000 records"}
    assert fields.marks["weight"].sum() == 5_000
