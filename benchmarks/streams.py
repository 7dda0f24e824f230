"""Average precision on real streams, through `backtest` and through a real broker, beside other detectors."""

import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec
import numpy as np
from krcf import RandomCutForest, RandomCutForestOptions
from river import anomaly, preprocessing
from sklearn.ensemble import IsolationForest
from sklearn.metrics import average_precision_score

from benchmarks.broker import run_service
from benchmarks.common import Targets, data_folder, load, print_header, print_row
from tests.kafka_support import create_topic, produce, read_all, start_kafka
from tests.streams import as_records

BASELINE_ROWS = 2_048


def field_names(X):
    return [f"f{index}" for index in range(X.shape[1])]


def read_scores(results):
    return np.array([msgspec.json.decode(result)["score"] or 0 for result in results])


def backtest(X, **settings):
    with tempfile.TemporaryDirectory() as folder:
        job, records, results = (Path(folder, name) for name in ("job.yaml", "records.jsonl", "results.jsonl"))
        job.write_bytes(msgspec.json.encode({"name": "stream", "fields": field_names(X), **settings}))
        records.write_bytes(b"\n".join(as_records(X)))
        command = [sys.executable, "-m", "streamforest", "backtest", job, records, "--output", results]
        subprocess.run(command, check=True, capture_output=True)
        return read_scores(results.read_bytes().splitlines())


def through_broker(broker, X):
    """The scores, and the run."""
    topic = create_topic(broker)
    produce(broker, topic, as_records(X))
    run = run_service(broker, topic, len(X), fields=field_names(X))
    return read_scores(message.value() for message in read_all(broker, f"{run.name}.scores")), run


def windowed_scikit_learn(X):
    scores = np.zeros(len(X))
    for start in range(BASELINE_ROWS, len(X), BASELINE_ROWS):
        forest = IsolationForest(random_state=0).fit(X[start - BASELINE_ROWS : start])
        scores[start : start + BASELINE_ROWS] = -forest.score_samples(X[start : start + BASELINE_ROWS])
    return scores


def half_space_trees(X):
    model, scores = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=0), []
    for row in map(dict, map(enumerate, X.tolist())):
        scores.append(model.score_one(row))
        model.learn_one(row)
    return np.nan_to_num(scores)


def random_cut_forest(X):
    model, scores = RandomCutForest(RandomCutForestOptions(dimensions=X.shape[1], shingle_size=1, random_seed=0)), []
    for row in X.tolist():
        scores.append(model.score(row))
        model.update(row)
    return np.array(scores)


def load_stream(path):
    """The rows, their labels, and the first row that is judged."""
    with np.load(path) as file:
        return *load(path), int(file.get("n_train", 0))


def compare(broker, paths):
    """Prints a table, and gives each detector's mean."""
    others = {"scikit-learn": windowed_scikit_learn, "river": half_space_trees, "krcf": random_cut_forest}
    print_header("stream", "shape", "records per CPU-second", "Kafka", "backtest", *others)
    precisions = []
    for path in paths:
        X, y, first = load_stream(path)
        live, run = through_broker(broker, X)
        scores = [live, backtest(X), *(detect(X) for detect in others.values())]
        precisions.append([average_precision_score(y[first:], each[first:]) for each in scores])
        shape = "{:,} x {}".format(*X.shape)
        print_row(path.stem, shape, f"{run.steady_rate:,.0f}", *(f"{value:.3f}" for value in precisions[-1]))
    means = np.mean(precisions, axis=0)
    print_row("mean", "", "", *(f"{value:.3f}" for value in means))
    return dict(zip(["Kafka", "backtest", *others], means, strict=True))


def main():
    paths, targets = sorted((data_folder(__doc__) / "stream").glob("*.npz")), Targets()
    servers = [path for path in paths if path.stem.startswith(("smd", "asd"))]
    with start_kafka() as (_, broker):
        means = compare(broker, servers)
        compare(broker, [path for path in paths if path not in servers])
    targets.at_least("servers, ratio to scikit-learn", means["backtest"] / means["scikit-learn"], 1.5)
    targets.finish()


if __name__ == "__main__":
    main()
