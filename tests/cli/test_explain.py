import json
import re
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import msgspec
import pytest

from streamforest.online.incidents.events import Event
from streamforest.online.verdicts.verdict import make_dismiss, make_mute, make_undo
from tests.streams import Fleet, as_records, normal_rows, on

JOB = {"name": "a", "time": "ts", "entity": "host", "fields": ["cpu", "load"]}


def at(minute):
    return datetime.fromtimestamp(Fleet.START + 60 * minute, UTC)


def write_verdicts(*verdicts):
    Path("verdicts.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(verdicts))
    return "--verdicts", "verdicts.jsonl"


@pytest.fixture
def explain(command):
    def run(lines, name, minute, *options, exit_code=0, **settings):
        Path("job.yaml").write_text(json.dumps(JOB | settings))
        Path("in.jsonl").write_bytes(b"\n".join(lines))
        where = ["--entity", name] if name else []
        return command(
            "explain", "job.yaml", "in.jsonl", *where, "--at", at(minute), *options, exit_code=exit_code
        ).output

    return run


def spiking(cpu, minutes=10, before=400, n_hosts=4):
    fleet = Fleet(n_hosts)
    return fleet.records(before) + fleet.records(minutes, on("web-0", cpu=cpu)) + fleet.records(60)


def test_a_page_an_open_incident_and_the_calm_around_them(explain):
    lines = spiking(90)
    paged = explain(lines, "web-0", 401)
    assert "It paged at 2026-01-01 06:41:00Z.\n  cpu 90, too high" in paged
    assert re.search(r"cpu +90 +\d[\d.]* to [\d.]+ +above", paged)
    assert "It had paged already, at 2026-01-01 06:41:00Z" in explain(lines, "web-0", 405)
    assert re.search(r"did not page.\n  Nothing was.*\n\nAn incident opened later", explain(lines, "web-0", 390))
    assert re.search(r"An earlier incident had closed .*\(recovered\)", explain(lines, "web-0", 440))


def test_evidence_that_falls_short(explain):
    assert re.search(r"That is \d+% of the evidence", explain(spiking(26, 1, 1_600), "web-0", 1_601))


@pytest.mark.parametrize(
    ("cpu", "settings", "text"),
    [(-50, {"direction": "up"}, "`direction: up`"), (40, {"min_change": 30}, "`min_change")],
)
def test_a_harmless_move(explain, cpu, settings, text):
    assert f"harmless with {text}" in explain(spiking(cpu), "web-0", 402, fields={"cpu": settings, "load": None})


def test_too_new(explain):
    assert "too new, with 52 records" in explain(spiking(90, before=50), "web-0", 52)


def test_a_routine(explain):
    fleet = Fleet(1)
    lines = []
    for _ in range(5):
        lines += fleet.records(1_420) + fleet.records(20, lambda record: record | {"cpu": record["cpu"] + 60})
    assert "It was in a routine" in explain(lines, "web-0", 5 * 1_440 - 10)


def test_a_mute_until_it_is_undone(explain):
    mute = make_mute("web-*", {}, 7_200, at(390), "a move")
    output = explain(spiking(90), "web-0", 403, *write_verdicts(mute))
    assert re.search(rf"It was muted.*Verdict {mute.id}.*\(a move\)", output)
    assert "It had paged" in explain(spiking(90), "web-0", 403, *write_verdicts(mute, make_undo(mute.id, at(395))))


def test_a_dismissal_which_the_backtest_follows_too(explain, command):
    fleet = Fleet(4)
    lines = fleet.records(400)
    for cpu in (60, 75):
        lines += fleet.records(5, on("web-0", cpu=cpu)) + fleet.records(1_700)
    assert "It paged" in explain(lines, "web-0", 2_106)
    command("backtest", "job.yaml", "in.jsonl", "--incidents", "events")
    events = msgspec.json.Decoder(Event).decode_lines(Path("events").read_bytes())
    dismissal = make_dismiss(events[:2], at(500))
    options = write_verdicts(dismissal)
    assert f"had been dismissed. Verdict {dismissal.id}" in explain(lines, "web-0", 2_107, *options)
    assert "incidents    1\n" in command("backtest", "job.yaml", "in.jsonl", *options).stdout


def test_a_member_of_a_group(explain):
    fleet = Fleet(4)
    lines = fleet.records(400) + fleet.records(10, lambda record: record | {"load": 5 * record["load"]})
    assert re.search(r"did not page alone.*Its group: 4 entities", explain(lines, "web-3", 405), re.DOTALL)


def test_silent_gone_or_not_there_yet(explain):
    def rename(name, record):
        return record | {"host": name} if record["host"] == "web-3" else record

    fleet = Fleet(4)
    lines = fleet.records(100)
    for number in range(6):
        lines += fleet.records(60, partial(rename, f"pod-{number}"))
    assert "It was silent: its last record had come at 2026-01-01 01:40" in explain(lines, "web-3", 130)
    assert "silence: false" in explain(lines, "web-3", 130, incidents={"silence": False})
    assert "It had left, and was not silent" in explain(lines, "pod-4", 430)
    assert "It had no record yet" in explain(lines, "pod-5", 390)
    assert "The replay ends before that time" in explain(lines, "web-0", 900)


def test_mistakes(explain):
    lines = Fleet(2).records(10)
    assert "Did you mean web-1 or web-0?" in explain(lines, "wbe-1", 5, exit_code=1)
    assert "name one with --entity" in explain(lines, None, 5, exit_code=2)
    assert "needs `time`" in explain(lines, "web-1", 5, exit_code=2, time=None)
    assert "partition 0 at" in explain(lines, None, 5, entity=None)
    Path("bad").write_text("\n{}")
    assert "line 2 of bad is not a verdict" in explain(lines, "web-1", 5, "--verdicts", "bad", exit_code=1)


def test_a_heads_flag_is_explained_and_agrees_with_the_backtest(explain, command):
    X = normal_rows(3_000, 2)
    y = abs(X[:, 0] - 0.8) < 0.05
    X[-1, 0] = 0.8
    lines = as_records(X, fraud=y.tolist(), ts=[Fleet.START + 60 * minute for minute in range(3_000)])
    job = {"entity": None, "fields": ["f0", "f1"]}
    output = explain(lines, None, 2_999, **job, labels={"field": "fraud", "alerts": "flag"})
    assert re.search(r"did not page.*head flagged the record: f0 0.8, .*`labels.alerts` is flag", output, re.DOTALL)
    assert re.search(
        r"paged .*\n  f0 0.\d+, .* points to fraud", explain(lines, None, 2_999, **job, labels={"field": "fraud"})
    )

    summary = command("backtest", "job.yaml", "in.jsonl", "--output", "out.jsonl").output
    n_flagged = sum(json.loads(line)["anomaly"] for line in Path("out.jsonl").read_text().splitlines())
    assert re.search(rf"flagged +{n_flagged} .* or by the head.*pages above 90%.*points to fraud", summary, re.DOTALL)
