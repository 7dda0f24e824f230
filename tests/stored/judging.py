"""What a user must see when a job goes on from stored state. No exact score is asked for, as detectors may change."""

from datetime import datetime

from tests.stored import histories
from tests.stored.histories import (
    ALREADY_FAULTY,
    GROSSLY_FAULTY,
    HOUR,
    NEW_FAULT,
    OLD_FAULT,
    OUT_OF_SEASON,
    PEAK,
    RACING_COUNTER,
    step_of,
)

MOST_FALSE_FLAGS = 0.02  # One in a thousand is expected, but a model of 1,024 rows knows its tail only roughly.
MOST_STEPS_TO_PAGE = 8


def count_parts(processor):
    """The rows in each sample of a job with late labels."""
    memory = processor.pipeline.learner.memory
    supervisor = processor.pipeline.supervisor
    join = supervisor.join
    return [
        memory.window.size,
        memory.quarantine.size,
        supervisor.labelled.settle().size,
        len(join.rows),
        len(join.early),
    ]


def event_step(event):
    return step_of({"ts": datetime.fromisoformat(event["time"]).timestamp()})


def assert_rarely_flagged(results):
    assert sum(result["anomaly"] for result in results) <= MOST_FALSE_FLAGS * len(results) > 0


def assert_recovers(events, incident):
    (event,) = (event for event in events if event["id"] == incident)
    assert (event["event"], event["cause"]) == ("close", "recovered")
    assert OLD_FAULT.stop <= event_step(event) <= OLD_FAULT.stop + 4 * HOUR


def assert_pages(opening, fault, field):
    assert opening["kind"] == "anomaly"
    assert fault.start <= event_step(opening) < fault.start + MOST_STEPS_TO_PAGE
    assert opening["reasons"][0]["field"] == field


def assert_fleet_goes_on(records, results, events, incident):
    assert [result["status"] for result in results] == ["scored"] * len(records)
    judged = {(record["host"], step_of(record)): result for record, result in zip(records, results, strict=True)}

    # The very first record needs the stored baseline, the counter's last total and the season.
    faults = {ALREADY_FAULTY: "cpu", GROSSLY_FAULTY: "cpu", RACING_COUNTER: "requests", OUT_OF_SEASON: "cpu"}
    for host, field in faults.items():
        first = judged[host, NEW_FAULT.start]
        assert first["anomaly"], host
        assert first["reasons"][0]["field"] == field, host
    assert 1_000 < judged[RACING_COUNTER, NEW_FAULT.start]["reasons"][0]["value"] < 4_000

    healthy = {(host, step): result for (host, step), result in judged.items() if host not in faults}
    assert sum(result["anomaly"] for (_, step), result in healthy.items() if step in NEW_FAULT) <= 1
    assert_rarely_flagged([result for (_, step), result in judged.items() if step >= NEW_FAULT.stop])
    assert_rarely_flagged([result for (_, step), result in judged.items() if step in PEAK])

    assert_recovers(events, incident)
    openings = {event["entity"]: event for event in events if event["event"] == "open"}
    assert openings.keys() <= faults.keys() - {ALREADY_FAULTY}
    for host in GROSSLY_FAULTY, RACING_COUNTER:
        assert_pages(openings[host], NEW_FAULT, faults[host])


def assert_plain_job_goes_on(results, events, incident):
    assert [result["status"] for result in results] == ["scored"] * len(histories.FUTURE)
    judged = dict(zip(histories.FUTURE, results, strict=True))
    assert judged[histories.FUTURE.start]["anomaly"]
    assert judged[PEAK.start]["anomaly"]
    assert_rarely_flagged([judged[step] for step in range(OLD_FAULT.stop, PEAK.start)])
    assert_recovers(events, incident)
    (opening,) = (event for event in events if event["event"] == "open")
    assert_pages(opening, PEAK, "latency")
