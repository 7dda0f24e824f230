import json
import re
import time
from pathlib import Path

import pytest

from streamforest.runtime.offline.files import records
from tests.browser import PHONE, count_drawn_pixels, fits_the_screen, read_plot
from tests.kafka_support import create_topic, partition_counts, produce
from tests.streams import Fleet, Stream, as_records, make_job, normal_rows, on, strict_json

RECORDS = as_records(normal_rows(2_000))
HOSTILE = "<img src=x onerror=alert(1)>\x1b[2J"


@pytest.fixture
def backtest(command):
    def run(lines, *options, job="name: in\nfields: [f0, f1, f2, f3]\n", **expected):
        Path("job.yaml").write_text(job)
        Path("in.jsonl").write_bytes(b"\n".join(lines))
        return command("backtest", "job.yaml", "in.jsonl", *options, **expected)

    return run


def read_results():
    return [strict_json(line) for line in Path("out").read_text().splitlines()]


def test_a_file_gives_the_results_of_the_same_records_in_a_topic(backtest):
    job = "name: a\nfields: [f0, f1, f2, f3]\ninput: {topic: in, format: msgpack}\noutput: {format: msgpack}"
    run = backtest([b"\xef\xbb\xbf\r", *RECORDS, b" ", b'{"f0": 99}'], "--output", "out", job=job)
    assert read_results()[:-1] == Stream(make_job()).results(RECORDS)
    assert (run.stderr, "line 2,003 scored" in run.stdout) == ("", True)


def test_lines_keep_their_numbers_across_chunks_blanks_and_bad_lines(backtest, monkeypatch):
    monkeypatch.setattr(records, "_CHUNK_BYTES", 100)
    run = backtest([*RECORDS[:3], b"", b'{"f0": "high"}', *RECORDS[:2], b'{"f0": 1'], "--output", "out")
    assert [result["id"] for result in read_results()] == [f"in/0/{number}" for number in (0, 1, 2, 4, 5)]
    assert "line 5: wrong type in f0" in run.stderr
    assert "line 8: not valid JSON" in run.stderr


def test_an_endless_line_is_refused(backtest):
    assert "line 1 is longer than 16 MiB" in backtest([b'{"a": [' + b"1," * 10_000_000], exit_code=1).stderr


def test_the_input_is_never_overwritten(backtest):
    backtest(RECORDS[:1], "--report", "./in.jsonl", exit_code=2)
    assert Path("in.jsonl").read_bytes() == RECORDS[0]


def test_mistakes_give_one_line(backtest):
    for run in backtest(RECORDS, job="nmae: a", exit_code=2), backtest(RECORDS, "--output", "no/such", exit_code=1):
        assert len(run.stderr.splitlines()) == 1


def test_incidents_pages_labels_and_the_report(backtest, page):
    def named(record):
        return record | {"host": HOSTILE if record["host"] == "web-2" else record["host"], "y": record["cpu"] > 400}

    fleet = Fleet()
    lines = (
        fleet.records(900, named)
        + fleet.records(8, lambda record: named(on("web-2", cpu=500)(record)))
        + fleet.records(100, named)
    )
    lines[0] = lines[0].replace(b"1767225660", b"0")
    job = "name: a\ntime: ts\nentity: host\nfields: [cpu, load]\nlabels: {field: y}"
    output = backtest(lines, "--report", "report.html", "--pages-per-week", 5, job=job).stdout
    assert re.search(r"2026-01-01 15:01:00Z .*img.*: cpu 500, too high, expected \d", output)
    assert "\x1b" not in output
    assert re.search(r"recall 100.0%.*\n +0 +1 +10.1 +1 +<- the job's.*sensitivity: -12", output, re.DOTALL)

    page.goto(address := Path("report.html").resolve().as_uri())
    assert (page.requests, page.locator("img").count()) == ([address], 0)
    assert re.search(r"<img src=x.*Closed: recovered", page.locator("#incidents").inner_text(), re.DOTALL)
    assert count_drawn_pixels(page.locator("#incidents canvas").first) > 100
    assert "out of bag" in page.locator("body").inner_text()
    history = read_plot(page.locator("#histories figure").first)
    assert (history["title"], max(history["data"][1])) == ("cpu", 500)
    assert history["data"][0][-1] - history["data"][0][0] > 1_000 * 60
    assert Path("report.html").stat().st_size < 600_000


def test_the_report_folds_a_fleet_and_shows_what_did_not_page(backtest, page):
    fleet = Fleet(6)
    lines = fleet.records(1_600) + fleet.records(3, on("web-1", y=True))
    lines += fleet.records(1, on("web-0", cpu=26.5)) + fleet.records(200)  # Nearly six standard deviations.
    lines += fleet.records(10, lambda record: record | {"load": 5 * record["load"], "y": True})
    job = "name: a\ntime: ts\nentity: host\nfields: [cpu, load]\nlabels: {field: y}"
    output = backtest(lines, "--report", "report.html", job=job).stdout
    assert re.search(r"6 entities: load too high\n +web-0, web-1, web-2 and 3 more; web-0 paged first\n", output)
    assert not re.search(r"Z  web-\d: load", output)

    page.set_viewport_size(PHONE)
    page.goto(Path("report.html").resolve().as_uri())
    assert page.locator("#incidents details li").count() == 6
    assert re.match(r"web-1: 3 labelled from 2026-01-02 02:41", page.locator("#missed > li").inner_text())
    assert re.match(r"web-0: cpu 26.5, too high.*had \d\d%", page.locator("#near-misses").inner_text(), re.DOTALL)
    assert page.locator("#missed canvas").count() == 2
    assert fits_the_screen(page)


def test_a_range_of_the_topic_is_read_and_nothing_is_written(command, broker):
    topic, now = create_topic(broker, 2), int(time.time())
    produce(
        broker,
        topic,
        [{"value": record, "timestamp": 1_000 * (now - 60 * (2_000 - index))} for index, record in enumerate(RECORDS)],
    )
    Path("job.yaml").write_text(command("init", "--bootstrap-servers", broker, "--topic", topic).stdout)
    topics = partition_counts(broker)
    assert (
        "records      1,000\n"
        in command("backtest", "job.yaml", "--since", "1500.5m", "--until", "500.5m", "-o", "out").stdout
    )
    assert json.loads(Path("out").read_text().splitlines()[0])["id"].startswith(topic)
    assert partition_counts(broker) == topics


def test_a_page_before_the_first_model_is_reported(backtest):
    values = normal_rows(200, 1)
    values[150:160] += 50
    lines = as_records(values, ts=range(1_767_225_600, 1_767_225_600 + 200 * 3_600, 3_600))
    output = backtest(lines, "--report", "report.html", job="name: a\ntime: ts\nfields: [f0]").stdout
    assert re.search(r"\n +0 +1 +1\.\d +<- the job's", output)
    assert 'aria-label="f0"' in Path("report.html").read_text()


def test_a_failure_leaves_the_last_results(backtest):
    Path("out").write_text("earlier")
    backtest([b"{}"], "--output", "out", exit_code=1)
    assert Path("out").read_text() == "earlier"


def test_a_misspelt_field_is_named_once(backtest, caplog):
    backtest(RECORDS, job="name: a\nfields: [f0, f1, ff2]")
    (message,) = caplog.messages
    assert "has 'ff2': check" in message


@pytest.mark.parametrize("order", ["by time", "newest first", "by host"])
def test_a_file_out_of_order_is_sorted(backtest, order, caplog):
    lines = Fleet(4).records(2_000)
    lines = {"by time": lines, "newest first": lines[::-1]}.get(order) or sorted(
        lines, key=lambda line: json.loads(line)["host"]
    )
    run = backtest(lines, job="name: a\ntime: ts\nentity: host\nfields: [cpu, load]")
    assert "oldest first" not in run.stderr
    assert ("it is sorted" in caplog.text) == (order != "by time")


def test_it_says_who_cannot_page_yet(backtest):
    job = "name: a\ntime: ts\nentity: host\nfields: [cpu, load]"
    assert (
        "150 records came before paging was possible, and 3 of 3 entities still cannot"
        in backtest(Fleet(3).records(50), job=job).stdout
    )
    assert re.search(
        r"too new +2\d\d records came before paging was possible\n", backtest(Fleet(3).records(200), job=job).stdout
    )
