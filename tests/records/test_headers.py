"""Passing headers on, against kafka-python's own writer."""

from hypothesis import given, settings
from hypothesis import strategies as st

from streamforest import Job, Processor
from streamforest.records.batch import Spans
from streamforest.records.headers import MAX_PASSED_BYTES, VALUE_HEADERS, pass_on
from tests.registry import batch_of

OF_THE_VALUE = ["__value_schema_id", "Content-Type", "contentType", "__TypeId__", "apicurio.value.globalId", "ce_type"]
OTHERS = ["traceparent", "__key_schema_id", "content", "contenttypes", "ce_traceparent", "", "é"]
HEADER = st.tuples(st.sampled_from(OF_THE_VALUE + OTHERS), st.none() | st.binary(max_size=70))


def encode(all_headers):
    return batch_of(*((b"{}", headers) for headers in all_headers)).headers


def list_passed(spans):
    passed = pass_on(spans, VALUE_HEADERS) or Spans.nulls(len(spans.starts))
    return [headers or b"\0" for headers in passed.to_list()]


@settings(max_examples=50, deadline=None)
@given(st.lists(st.lists(HEADER, max_size=5), min_size=1, max_size=5), st.sampled_from([1, 20]))
def test_all_but_those_of_the_value_pass_in_order(all_headers, n_repeats):
    all_headers = [headers * n_repeats for headers in all_headers]
    expected = [[header for header in headers if header[0] in OTHERS] for headers in all_headers]
    assert list_passed(encode(all_headers)) == encode(expected).to_list()


def test_one_that_is_too_large_is_left_out():
    trace = "traceparent", b"00"
    many = [("", None)] * MAX_PASSED_BYTES
    sent = encode([[("baggage", bytes(MAX_PASSED_BYTES)), trace], many])
    assert list_passed(sent) == encode([[trace], many[: MAX_PASSED_BYTES // 2]]).to_list()


def test_damaged_ones_count_as_none_and_spoil_no_neighbour():
    (whole,) = encode([[("a", b"1"), ("b", b"22")]]).to_list()
    damaged = [*(whole[:end] for end in range(len(whole))), b"\x02\x01\x01", b"\xfe" * 12]
    assert list_passed(Spans.of([*damaged, whole])) == [b"\0"] * len(damaged) + [whole]


def test_the_job_can_say_no():
    batch = batch_of((b'{"a": 1}', [("token", b"secret")]), (b"junk", [("token", b"secret")]))
    job = Job.from_dict({"name": "any", "fields": ["a"], "output": {"headers": False}})
    outcome = Processor(job).process_batch(batch)
    assert outcome.results.headers is None
    assert [letter.headers for letter in outcome.dead_letters] == [None]
