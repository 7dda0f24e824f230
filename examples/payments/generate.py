"""Writes a month of made-up card payments, and the chargebacks that follow the frauds, into the working folder.

python examples/payments/generate.py
streamforest backtest examples/payments/job.yaml payments.jsonl --labels chargebacks.jsonl --output results.jsonl

`streamforest init payments.jsonl` proposes much the same job, and that needs no chargebacks.
"""

import json
from pathlib import Path

import numpy as np

START = 1_767_225_600
HOUR = 3_600
DAY = 24 * HOUR
N_DAYS = 30
N_CARDS = 1_000
N_VICTIMS = 15  # Of each kind of fraud.
COUNTRIES = ["DE", "FR", "NL", "BE", "ES", "PL"]

random = np.random.default_rng(0)
usual_amounts = random.lognormal(3.4, 0.8, N_CARDS)
homes = random.integers(len(COUNTRIES), size=N_CARDS)


def pay(time, card, factor=1.0, is_abroad=False, device="phone", is_fraud=False):
    payment = {
        "ts": round(time, 3),
        "card": f"card-{card}",
        "amount": round(factor * usual_amounts[card] * random.lognormal(0, 0.4), 2),
        "country": COUNTRIES[(homes[card] + is_abroad) % len(COUNTRIES)],
        "device": f"{device}-{card}",
    }
    return payment, is_fraud


def live(card):
    """Some honest people travel, and some get a new phone."""
    leaves_at = START + random.uniform(0, 300 * DAY)
    changes_phone_at = START + random.uniform(0, 500 * DAY)
    count = random.poisson(N_DAYS * random.uniform(0.5, 3))
    for time in (START + random.uniform(0, N_DAYS * DAY, count)).tolist():
        device = "new-phone" if time > changes_phone_at else "phone"
        yield pay(time, card, is_abroad=0 < time - leaves_at < 5 * DAY, device=device)


def defraud(card, kind):
    start = START + random.uniform(10, N_DAYS - 3) * DAY
    if kind == "card testing":
        for delay in random.exponential(10, 8).cumsum().tolist():
            yield pay(start + delay, card, factor=0.5, is_fraud=True)
    elif kind == "takeover":
        for delay in random.exponential(HOUR / 2, 3).cumsum().tolist():
            yield pay(start + delay, card, factor=2, is_abroad=True, device="laptop", is_fraud=True)
    else:
        for delay in random.exponential(3 * HOUR, 2).cumsum().tolist():
            yield pay(start + delay, card, factor=15, is_fraud=True)


payments = [payment for card in range(N_CARDS) for payment in live(card)]
kinds = N_VICTIMS * ["card testing", "takeover", "large amounts"]
for card, kind in zip(random.permutation(N_CARDS).tolist(), kinds, strict=False):
    payments += defraud(card, kind)
payments.sort(key=lambda each: each[0]["ts"])

with Path("payments.jsonl").open("w") as payment_file, Path("chargebacks.jsonl").open("w") as chargeback_file:
    for number, (payment, is_fraud) in enumerate(payments):
        print(json.dumps({"payment_id": f"p{number}", **payment}), file=payment_file)
        if is_fraud:
            chargeback = {"ts": payment["ts"] + DAY, "payment_id": f"p{number}", "fraud": True}
            print(json.dumps(chargeback), file=chargeback_file)
