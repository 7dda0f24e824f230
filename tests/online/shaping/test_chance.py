"""Small counts are judged as counts."""

import numpy as np
import pandas as pd
import pytest

from streamforest import Job, Processor

START = 1_800_000_000
FIELDS = {
    "requests": {"take": "count"},
    "errors": {"take": "count", "where": {"status": {"min": 500}}},
    "failing": {"take": "share", "where": {"status": {"min": 500}}},
    "latency": {"take": "p95"},
}


def find_pages(requests, errors, seed=0, fields=FIELDS):
    """Both are by minute. Gives the minute and the first reason of each page."""
    random = np.random.default_rng(seed)
    minutes = np.repeat(np.arange(len(requests)), requests)
    is_error = np.arange(len(minutes)) - (np.cumsum(requests) - requests)[minutes] < errors[minutes]
    table = pd.DataFrame({"t": START + np.sort(60 * minutes + random.uniform(0, 60, len(minutes)))})
    table = table.assign(service="a", status=200 + 300 * is_error, latency=random.lognormal(-2, 0.6, len(minutes)))
    processor = Processor(
        Job.from_dict({"name": "t", "time": "t", "entity": "service", "every": "1m", "fields": fields})
    )
    processor.process(table)
    processor.flush()
    return [
        ((pd.Timestamp(event["time"]).timestamp() - START) / 60, event["reasons"][0])
        for event in processor.take_events()
        if event["event"] == "open"
    ]


def make_days(seed, failing):
    """Two days, with 200 requests a minute at noon, when they start, and 3 at night."""
    random = np.random.default_rng(seed)
    requests = random.poisson(3 + 200 * np.cos(np.arange(2_880) / 1_440 * 2 * np.pi).clip(0) ** 2)
    return requests, random.binomial(requests, failing)


@pytest.mark.parametrize("failing", [0, 0.005])
def test_one_error_in_three_requests_at_night_is_no_page(failing):
    requests, errors = make_days(0, failing)
    requests[[700, 2_100, 2_200]] = 3
    errors[[700, 2_100, 2_200]] = 1
    assert find_pages(requests, errors) == []


def test_the_first_errors_of_a_flawless_service_are_no_page_but_many_are():
    requests = np.random.default_rng(0).poisson(200, 800)
    errors = np.zeros(800, int)
    errors[[400, 500]] = 1, 2
    errors[700:720] = 20
    ((minute, reason),) = find_pages(requests, errors)
    assert 700 < minute <= 703
    assert reason["value"] in (20, 20 / requests[int(minute) - 1])
    assert 0 == reason["low"] <= reason["high"] <= 2


def test_a_night_in_which_everything_fails_pages():
    requests, errors = make_days(1, 0.005)
    errors[2_100:2_130] = requests[2_100:2_130]
    pages = find_pages(requests, errors, fields={"failing": FIELDS["failing"]})
    assert [2_100 < minute <= 2_106 for minute, _ in pages] == [True]


def test_traffic_that_stops_pages_and_the_end_of_the_records_does_not():
    requests = np.random.default_rng(0).poisson(30, 600)
    requests[400:420] = 0
    requests[-1] = 1
    ((minute, reason),) = find_pages(requests, np.zeros(600, int))
    assert 400 < minute <= 405
    assert (reason["field"], reason["value"]) == ("requests", 0)


def test_the_gaps_of_a_quiet_night_are_no_page():
    hours = np.arange(6 * 1_440) % 1_440 / 60
    requests = np.random.default_rng(0).poisson(0.3 + 10 * np.sin(2 * np.pi * (hours - 7) / 28).clip(0))
    pages = find_pages(requests, np.zeros_like(requests), fields={"requests": FIELDS["requests"]})
    assert [minute for minute, _ in pages if minute > 2 * 1_440] == []
