import json
import subprocess
import sys
from pathlib import Path

from sklearn.metrics import average_precision_score

EXAMPLES = Path(__file__).parent.parent / "examples"


def python(folder, *arguments):
    return subprocess.run(
        [sys.executable, *arguments], cwd=folder, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_the_payments_head_finds_fraud(tmp_path):
    python(tmp_path, EXAMPLES / "payments" / "generate.py")
    options = "--labels", "chargebacks.jsonl", "--output", "results.jsonl"
    python(tmp_path, "-m", "streamforest", "backtest", EXAMPLES / "payments" / "job.yaml", "payments.jsonl", *options)
    frauds = {label["payment_id"] for label in read_lines(tmp_path / "chargebacks.jsonl")}
    probabilities = [result["probability"] for result in read_lines(tmp_path / "results.jsonl")[30_000:]]
    assert average_precision_score([f"p{number}" in frauds for number in range(30_000, 60_000)], probabilities) > 0.3
