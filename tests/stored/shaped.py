"""Jobs with the state that came after format 1: events and spans in one, and buckets and a verdict in the other.

As in `histories`, the past must never change, and no exact score is asked for.
"""

import json
import math
import random
from collections.abc import Callable
from typing import NamedTuple

from tests.kafka_support import produce
from tests.stored.histories import START, draw_noise

DAY = 86_400
N_CARDS = 24
SHOP_NOW = START + 20 * DAY
SERVICES = "api", "cart", "search"
WEB_NOW = START + 6 * 3_600 + 30  # In the middle of a bucket.
MUTED = "cart"


class Shaped(NamedTuple):
    job: dict
    past: list[dict]
    future: list[dict]
    assert_goes_on: Callable  # Is given the future's results and events.
    muted: str | None = None  # From the end of the past, for a day.

    def produce(self, broker, records):
        produce(broker, self.job["input"]["topic"], [(each[self.job["entity"]], json.dumps(each)) for each in records])


def usual_amount(card):
    return 10 * 2 ** (card % 6)


def make_shop():
    generator = random.Random(3)
    past = []
    time = START
    while (time := time - 400 * math.log(1 - generator.random())) < SHOP_NOW:
        card = int(N_CARDS * generator.random())
        amount = round(usual_amount(card) * math.exp(0.1 * draw_noise(generator)), 2)
        items = 1 + int(3 * generator.random())
        past.append({"ts": round(time), "card": f"card-{card}", "amount": amount, "items": items})
    future = [
        {"ts": SHOP_NOW + 1, "card": "card-5", "amount": usual_amount(5), "items": 1},
        {"ts": SHOP_NOW + 2, "card": "card-0", "amount": usual_amount(5), "items": 1},
        {"ts": SHOP_NOW + 3, "card": "card-1", "amount": usual_amount(1), "items": 1_000},
    ]
    bought = sum(each["items"] for each in past if each["card"] == "card-1" and each["ts"] > SHOP_NOW + 3 - DAY)

    def assert_goes_on(results, events):
        _, unlike_its_habits, bulk = results
        assert [each["anomaly"] for each in results] == [False, True, True]
        assert unlike_its_habits["reasons"][0]["field"] == "amount"
        assert (bulk["reasons"][0]["field"], bulk["reasons"][0]["value"]) == ("bought", 1_000 + bought)
        assert bought > 0

    fields = {"amount": None, "bought": {"from": "items", "take": "sum", "over": "1d"}}
    return Shaped(make_job("shop", entity="card", fields=fields), past, future, assert_goes_on)


def make_web():
    generator = random.Random(4)
    records = []
    for time in range(START, WEB_NOW + 1_800, 2):
        service = SERVICES[int(len(SERVICES) * generator.random())]
        latency = 100 + 10 * draw_noise(generator)
        if time >= WEB_NOW + 60 and service != "api":
            latency += 2_000
        records.append({"ts": time, "service": service, "latency": round(latency, 1)})
    in_open_bucket = [each for each in records if each["ts"] // 60 == WEB_NOW // 60]

    def assert_goes_on(results, events):
        assert {each["status"] for each in results} == {"scored"}
        for service in SERVICES:
            (bucket,) = (each for each in results if each["entity"] == service and each["time"].endswith("06:00:00Z"))
            latencies = [each["latency"] for each in in_open_bucket if each["service"] == service]
            assert bucket["values"]["requests"] == len(latencies)
            assert min(latencies) <= bucket["values"]["slow"] <= 1.05 * max(latencies)
        assert [(event["event"], event["entity"]) for event in events] == [("open", "search")]

    fields = {"requests": {"take": "count"}, "slow": {"from": "latency", "take": "p95"}}
    past = [each for each in records if each["ts"] < WEB_NOW]
    job = make_job("web", entity="service", every="1m", fields=fields)
    return Shaped(job, past, records[len(past) :], assert_goes_on, MUTED)


def make_job(name, **settings):
    job = {"name": f"stored-{name}", "input": {"topic": f"stored-{name}-input"}, "time": "ts"}
    return job | {"window": {"size": 1_024}} | settings


SHAPED = {"shop": make_shop, "web": make_web}
