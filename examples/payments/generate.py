"""Writes two weeks of made-up payments, and the chargebacks that follow some of them, into the working folder.

python examples/payments/generate.py
streamforest backtest examples/payments/job.yaml payments.jsonl --labels chargebacks.jsonl --output results.jsonl
"""

import json
from pathlib import Path

import numpy as np

COUNT, START, DAY = 60_000, 1_767_225_600, 86_400

random = np.random.default_rng(0)
with Path("payments.jsonl").open("w") as payments, Path("chargebacks.jsonl").open("w") as chargebacks:
    for number in range(COUNT):
        time, is_fraud = START + number * 14 * DAY // COUNT, random.random() < 0.003
        # Each of a fraud's values is ordinary, so the anomaly score alone does not find it.
        payment = {
            "ts": time,
            "payment_id": f"p{number}",
            "amount": round(random.lognormal(4.8, 0.3) if is_fraud else random.lognormal(3.5, 1), 2),
            "account_days": int(random.exponential(10 if is_fraud else 300)),
            "hour": time % DAY // 3_600,
            "country": "BE" if is_fraud and random.random() < 0.7 else random.choice(["DE", "FR", "NL", "BE"]),
        }
        print(json.dumps(payment), file=payments)
        if is_fraud:
            chargeback = {"ts": time + int(random.uniform(0.2, 2) * DAY), "payment_id": f"p{number}", "fraud": True}
            print(json.dumps(chargeback), file=chargebacks)
