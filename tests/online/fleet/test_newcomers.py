"""Entities that come, and go."""

import pytest

from streamforest import Processor, load, save
from tests.streams import Fleet, on

FAR = 400  # The fleet's cpu is from about 10 to 85.


def with_newcomer(cpu):
    """It takes the place of a host that the fleet has not had."""
    return lambda record: (
        record | {"host": "canary", "cpu": cpu + record["cpu"] % 1, "load": 50 + record["load"] % 1}
        if record["host"] == "web-20"
        else record
    )


@pytest.fixture
def grown(fleet):
    fleet.n_hosts += 1
    return fleet


@pytest.mark.parametrize("ordinary_minutes", [0, 5])
def test_a_newcomer_that_stays_far_from_its_peers_pages_and_recovers_when_it_is_mended(grown, ordinary_minutes):
    grown.run(ordinary_minutes, with_newcomer(50))
    grown.run(45, with_newcomer(FAR))
    (page,) = grown.events
    assert (page.entity, page.reasons[0]["kind"]) == ("canary", "peers")
    assert page.reasons[0]["text"].startswith("cpu 40")
    grown.run(300, with_newcomer(50))
    assert grown.story()[1:] == [("close", "anomaly", "canary", "recovered")]


def test_one_that_is_just_different_pages_once_and_is_then_learnt(grown):
    grown.run(1_700, with_newcomer(FAR))
    assert [cause for *_, cause in grown.story()] == [None, "new_normal"]
    grown.run(10, with_newcomer(FAR + 50))
    assert grown.events[-1].reasons[0]["kind"] == "high"


@pytest.mark.parametrize(("minutes", "cpu"), [(20, FAR), (200, 95)], ids=["a busy start", "a little outside"])
def test_others_do_not(grown, minutes, cpu):
    grown.run(minutes, with_newcomer(cpu))
    grown.run(200, with_newcomer(95))
    assert grown.story() == []


def test_a_peers_past_incident_does_not_excuse_a_newcomer(fleet):
    fleet.run(30, on("web-3", cpu=FAR))
    fleet.run(150)
    fleet.n_hosts += 1
    fleet.run(45, with_newcomer(FAR))
    assert fleet.events[-1].entity == "canary"


def with_pods(fleet):
    """Half of the hosts are pods that live for about two hours."""

    def rename(record):
        number = int(record["host"][4:])
        generation = (int(record["ts"]) // 60 + 13 * number) // 120
        return record | {"host": f"api-{generation:x}d{number}-xkqzw"} if number >= 10 else record

    return rename


def test_pods_leave_without_a_page_and_are_forgotten_but_a_host_does_not():
    fleet = Fleet()
    fleet.run(400, with_pods(fleet))
    fleet.events.clear()
    fleet.run(1_000, with_pods(fleet))
    assert fleet.story() == []
    assert len(fleet.processor.pipeline.registry) < 45
    fleet.run(10, lambda record: on("web-3")(with_pods(fleet)(record)))
    assert fleet.story() == [("open", "silent", "web-3", None)]


def test_pods_whose_requests_are_summed_leave_without_a_page_but_a_host_does_not():
    fleet = Fleet(every="1m", fields={"requests": {"from": "load", "take": "sum"}})
    fleet.run(400, with_pods(fleet))
    fleet.events.clear()
    results = fleet.run(1_700, with_pods(fleet))  # Past the day for which a pod gets empty buckets.
    assert [event for event in fleet.story() if event[0] == "open"] == []
    assert sum(result["anomaly"] for result in results) < len(results) / 500
    assert len(fleet.processor.pipeline.registry) < len({result["entity"] for result in results}) - 20
    fleet.events.clear()
    fleet.run(10, lambda record: on("web-3")(with_pods(fleet)(record)))
    assert fleet.story() == [("open", "anomaly", "web-3", None)]


def test_batches_and_restarts_do_not_change_which_empty_buckets_are_judged(tmp_path):
    fleet = Fleet(every="1m", fields={"requests": {"from": "load", "take": "sum"}})
    records = fleet.records(400, with_pods(fleet))
    expected = fleet.processor.process(records)
    assert any(result["values"] == {} for result in expected)

    processor = Processor(fleet.processor.job)
    results = []
    for first in range(0, len(records), 777):
        results += processor.process(records[first : first + 777])
        save(processor, tmp_path / "job.sf")
        processor = load(tmp_path / "job.sf")
    assert results == expected
    assert processor.take_events() == fleet.processor.take_events()


def test_one_outage_of_late_hosts_does_not_excuse_the_next():
    fleet = Fleet(10)
    fleet.run(100)
    fleet.n_hosts = 20
    fleet.run(100)
    fleet.n_hosts = 11
    fleet.run(60)
    fleet.n_hosts = 10
    fleet.run(10)
    assert fleet.story()[-1] == ("open", "silent", "web-10", None)
