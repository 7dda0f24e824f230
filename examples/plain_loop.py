"""Scoring inside your own loop, and picking up where it left off."""

import random
from pathlib import Path

from streamforest import Job, Processor, load, save

STATE = Path("hosts.sf")
job = Job.from_dict({"name": "hosts", "entity": "host", "fields": ["cpu", "latency_ms"]})
processor = load(STATE) if STATE.exists() else Processor(job)

for minute in range(300):
    # A call costs about as much as a hundred records, so pass what you have at once.
    records = [
        {"host": host, "cpu": random.gauss(10 * host, 2), "latency_ms": random.gauss(40, 3)} for host in range(20)
    ]
    if 250 <= minute < 270:
        records[7]["latency_ms"] = 400
    results = processor.process(records)
    for event in processor.take_events():
        print(event["event"], event["entity"], event["reasons"][0])

save(processor, STATE)
print(results[-1]["id"])
