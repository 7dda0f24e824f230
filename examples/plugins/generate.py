"""Writes hosts.jsonl: five hosts for ten hours. Late on, web-3 fails a tenth of its requests for twenty minutes."""

import json
from pathlib import Path

import numpy as np

START = 1_796_083_200
random = np.random.default_rng(0)

with Path("hosts.jsonl").open("w") as file:
    for minute in range(600):
        for number in range(5):
            is_failing = number == 3 and 500 <= minute < 520
            requests = int(random.normal(2_000, 150))
            record = {
                "time": START + 60 * minute,
                "host": f"web-{number}",
                "cpu": round(requests / 50 + random.normal(), 1),
                "requests": requests,
                "errors": int(random.binomial(requests, 0.1 if is_failing else 0.01)),
            }
            print(json.dumps(record), file=file)
