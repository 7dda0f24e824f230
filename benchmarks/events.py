"""Attacks among made-up payments, logins and API calls; and a million cards on Kafka, beside an expert's script."""

import argparse

import msgspec
import numpy as np

from benchmarks.broker import run_peer, run_service
from benchmarks.common import Targets, print_header, print_row
from tests import events
from tests.kafka_support import create_topic, produce, start_kafka

STREAMS = {
    "payments": events.purchases,
    "payments, with fraud from the first day": lambda seed: events.purchases(seed, n_victims=50, first_attack_day=0),
    "logins": events.logins,
    "API calls": events.api_calls,
}
SEEDS = range(100, 105)
N_CARDS, MILLIONS = 1_000_000, 6
CATEGORY = {"type": "category"}
CARD_JOB = {"time": "ts", "entity": "card", "fields": {"amount": None, "country": CATEGORY, "device": CATEGORY}}


def card_records(million):
    """Each card pays about twice a day."""
    random = np.random.default_rng(million)
    cards = random.integers(N_CARDS, size=1_000_000)
    times = events.START + events.DAY / 2 * (million + np.sort(random.random(len(cards))))
    amounts = (10 + cards % 90) * random.lognormal(0, 0.4, len(cards))
    names = [f"c{card:015d}" for card in cards.tolist()]
    rows = map(
        msgspec.defstruct("Payment", ["ts", "card", "amount", "country", "device"]),
        times.round(3).tolist(),
        names,
        amounts.round(2).tolist(),
        events.COUNTRIES[cards % len(events.COUNTRIES)].tolist(),
        [f"d{card}" for card in cards.tolist()],
    )
    return list(zip(names, map(msgspec.json.encode, rows), strict=True))


def measure_detection(targets):
    print_header("stream", "attack", "victims flagged", "victims paged for", "honest records flagged", "false pages")
    for name, make in STREAMS.items():
        runs = [events.measure(stream, *events.run_events(stream)) for stream in map(make, SEEDS)]
        honest = np.mean([run.honest_flagged for run in runs])
        false_pages = np.mean([run.false_pages for run in runs])
        for attack in runs[0].flagged:
            flagged = np.mean([run.flagged[attack] for run in runs])
            paged = np.mean([run.paged[attack] for run in runs])
            print_row(name, attack, f"{flagged:.0%}", f"{paged:.0%}", f"{honest:.2%}", f"{false_pages:.1f}")
            targets.at_least(f"{name}: {attack} flagged", flagged, 0.85)
        targets.at_most(f"{name}: honest records flagged", honest, 0.002)


def measure_speed(targets):
    with start_kafka() as (_, broker):
        topic = create_topic(broker, partitions=4)
        for million in range(MILLIONS):
            produce(broker, topic, card_records(million), {"linger.ms": 20})
        small = create_topic(broker)
        produce(broker, small, card_records(0)[:1_000])
        run_service(broker, small, 1_000, **CARD_JOB)  # Fills numba's cache.
        before = run_peer("tuned", broker, topic, 1_000_000, fields=["amount"])
        ours = run_service(broker, topic, MILLIONS * 1_000_000, **CARD_JOB)
        tuned = max(before, run_peer("tuned", broker, topic, 1_000_000, fields=["amount"]))
    print_header("pipeline", "records per CPU-second", "ratio", "median resident MB", "peak")
    print_row("tuned, on the amount alone", f"{tuned:,.0f}", "1.0x", "", "")
    megabytes = f"{np.median(ours.megabytes):.0f}", f"{ours.megabytes.max():.0f}"
    print_row("a million cards", f"{ours.steady_rate:,.0f}", f"{ours.steady_rate / tuned:.1f}x", *megabytes)
    targets.at_least("ratio to tuned with a million cards", ours.steady_rate / tuned, 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["detection", "speed"])
    only, targets = parser.parse_args().only, Targets()
    if only != "speed":
        measure_detection(targets)
    if only != "detection":
        measure_speed(targets)
    targets.finish()


if __name__ == "__main__":
    main()
