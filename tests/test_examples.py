import json
import subprocess
import sys
from itertools import compress
from pathlib import Path

import pytest
from sklearn.metrics import average_precision_score

from streamforest import Job, Processor
from streamforest.plugins import check_plugins
from tests.kafka_support import create_topic, end_offsets, eventually, produce, read_all
from tests.streams import normal_rows

EXAMPLES = Path(__file__).parent.parent / "examples"


def python(folder, *arguments):
    return subprocess.run(
        [sys.executable, *arguments], cwd=folder, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_the_payments_job_finds_fraud_by_habits_and_by_its_head(tmp_path):
    python(tmp_path, EXAMPLES / "payments" / "generate.py")
    options = "--labels", "chargebacks.jsonl", "--output", "results.jsonl"
    python(tmp_path, "-m", "streamforest", "backtest", EXAMPLES / "payments" / "job.yaml", "payments.jsonl", *options)
    frauds = {label["payment_id"] for label in read_lines(tmp_path / "chargebacks.jsonl")}
    results = read_lines(tmp_path / "results.jsonl")
    is_fraud = [result["record"]["payment_id"] in frauds for result in results]
    victims = {result["entity"] for result in compress(results, is_fraud)}
    caught = {result["entity"] for result in compress(results, is_fraud) if result["anomaly"]}
    assert len(caught) >= 0.9 * len(victims) > 0
    assert sum(result["anomaly"] and not fraud for result, fraud in zip(results, is_fraud, strict=True)) < 100
    probabilities = [result["probability"] for result in results[30_000:]]
    assert average_precision_score(is_fraud[30_000:], probabilities) > 0.5


def test_the_plain_loop_pages_and_resumes(tmp_path):
    for last in ("hosts/0/5999", "hosts/0/11999"):
        output = python(tmp_path, EXAMPLES / "plain_loop.py")
        assert "open 7 {'field': 'latency_ms'" in output
        assert output.splitlines()[-1] == last


def test_a_model_fitted_with_pandas_scores_a_file(tmp_path):
    assert "2026-01-06 13:2" in python(tmp_path, EXAMPLES / "offline_pandas.py").partition("opened")[2].splitlines()[1]
    (tmp_path / "today.csv").write_text("cpu,requests,region\n50,500,eu\n80,200,eu\n50,500,test\n")
    results = python(tmp_path, "-m", "streamforest", "score", "model.sf", "today.csv").splitlines()
    assert [json.loads(result)["anomaly"] for result in results] == [False, True, True]


def test_quix_streams_on_a_real_broker(broker, tmp_path):
    topic, output = create_topic(broker), create_topic(broker)
    records = [{"cpu": cpu, "latency_ms": latency} for cpu, latency in normal_rows(1_500, 2).tolist()]
    produce(broker, topic, map(json.dumps, [*records, {"cpu": 0, "latency_ms": 400}]))
    with subprocess.Popen([sys.executable, EXAMPLES / "quix_streams.py", broker, topic, output], cwd=tmp_path) as app:
        try:
            eventually(lambda: end_offsets(broker, output) == {0: 1_501})
        finally:
            app.kill()
    assert json.loads(read_all(broker, output)[-1].value())["reasons"][0]["field"] == "latency_ms"


@pytest.mark.parametrize(("job", "field"), [("pyod.yaml", "errors"), ("river.yaml", "error_percent")])
def test_a_plugged_in_detector_passes_the_checks_and_finds_the_failing_host(job, field, tmp_path):
    python(tmp_path, EXAMPLES / "plugins" / "generate.py")
    settings = Job.from_file(EXAMPLES / "plugins" / job)
    check_plugins(settings)
    processor = Processor(settings)
    processor.process(read_lines(tmp_path / "hosts.jsonl")[1_500:2_500])
    results = processor.process(read_lines(tmp_path / "hosts.jsonl")[2_500:2_600])
    assert [result["anomaly"] for result in results].count(True) < 25
    assert min(result["score"] for result in results[3::5]) > 2
    assert [(event["entity"], event["reasons"][0]["field"]) for event in processor.take_events()] == [("web-3", field)]
