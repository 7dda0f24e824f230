import numpy as np
import pytest
from click.testing import CliRunner

from streamforest.cli.main import main
from streamforest.runtime import files
from tests.streams import Stream, as_records, make_job, normal_rows, strict_json

RECORDS = as_records(np.vstack([normal_rows(2_000), [[9.0] * 4]]))


@pytest.fixture
def backtest(tmp_path, monkeypatch):
    def run(content, *options, job="name: in\nfields: [f0, f1, f2, f3]\n"):
        (tmp_path / "job.yaml").write_text(job)
        (tmp_path / "in.jsonl").write_bytes(content)
        run = CliRunner().invoke(main, ["backtest", "job.yaml", "in.jsonl", *(options or ["--output", "out.jsonl"])])
        output = tmp_path / "out.jsonl"
        return run, [strict_json(line) for line in output.read_text().splitlines()] if output.exists() else None

    monkeypatch.chdir(tmp_path)
    return run


@pytest.mark.parametrize(
    "content",
    [b"\n".join(RECORDS), b"\xef\xbb\xbf" + b"\r\n".join(RECORDS) + b"\r\n\r\n  \n"],
    ids=["plain", "windows"],
)
def test_a_file_gives_the_results_of_the_same_records_in_a_topic(backtest, content):
    run, results = backtest(content)
    assert (run.exit_code, run.stderr) == (0, "")
    assert results == Stream(make_job()).results(RECORDS)
    assert "line 2,001 scored" in run.stdout


def test_lines_keep_their_numbers_across_chunks_blanks_and_bad_lines(backtest, monkeypatch):
    monkeypatch.setattr(files, "_CHUNK_BYTES", 100)
    run, results = backtest(b"\n".join([*RECORDS[:3], b"", b'{"f0": "high"}', *RECORDS[:2], b'{"f0": 1']))
    assert [result["id"] for result in results] == [f"in/0/{line}" for line in (0, 1, 2, 5, 6)]
    assert "line 5: wrong type in f0" in run.stderr
    assert "line 8: not valid JSON" in run.stderr


def test_files_are_json_whatever_the_topics_hold(backtest):
    job = "name: a\nfields: [f0]\ninput: {topic: b, format: msgpack}\noutput: {format: msgpack}"
    assert backtest(RECORDS[0], job=job)[1][0]["id"] == "b/0/0"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no readable record"),
        (b'{"F0": 1}\n' * 50, "30 more lines"),
        (b"f0,f1\n1,2\n", "one JSON object a line"),
        (b"\n".join(RECORDS[:5]).decode().encode("utf-16"), "not UTF-8"),
        (b"[" + b"1," * 10_000_000, "line 1 is longer than 16 MiB"),
    ],
    ids=["empty", "other fields", "csv", "utf-16", "one long line"],
)
def test_a_file_without_records_is_an_error(backtest, content, cause):
    run, _ = backtest(content)
    assert run.exit_code == 1
    assert cause in run.stderr


def test_the_input_is_never_overwritten(backtest, tmp_path):
    assert backtest(RECORDS[0], "--output", "./in.jsonl")[0].exit_code == 2
    assert (tmp_path / "in.jsonl").read_bytes() == RECORDS[0]


def test_mistakes_give_one_line(backtest):
    for run, _ in backtest(RECORDS[0], job="nmae: a"), backtest(RECORDS[0], "--output", "no/such/folder.jsonl"):
        assert run.exit_code != 0
        assert len(run.stderr.splitlines()) == 1
