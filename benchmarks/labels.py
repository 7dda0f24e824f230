"""Learning from few labels on tables, and from late ones on drifting streams."""

import time
from io import BytesIO

import msgspec
import numpy as np
from catboost import CatBoostClassifier
from river.forest import ARFClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.common import Targets, data_folder, print_header, print_row, tabular_splits
from benchmarks.drifts import make_streams
from streamforest import AnomalyForest, RareEventClassifier
from streamforest.runtime.offline.replay import replay
from tests.streams import as_records, make_job

DELAY = 48  # Rows, which for Elec2 is a day.
# The seconds between rows. They decide how far back the default window reaches, and how often the model is reviewed.
PACES = {"a row each half hour": 1_800, "a row each second": 1}
HEADS = {
    "RareEventClassifier": lambda seed: RareEventClassifier(random_state=seed),
    "random forest": lambda seed: RandomForestClassifier(random_state=seed),
    "balanced CatBoost": lambda seed: CatBoostClassifier(
        200, auto_class_weights="Balanced", random_seed=seed, verbose=False, allow_writing_files=False, thread_count=1
    ),
}


def judge(share, seed, train, test, y_train, y_test):
    cases, marks = np.flatnonzero(y_train), np.zeros(len(train), int)
    marks[np.random.default_rng(seed).choice(cases, max(1, round(share * len(cases))), replace=False)] = 1
    scores = [make(seed).fit(train, marks).predict_proba(test)[:, 1] for make in HEADS.values()]
    scores.append(AnomalyForest(random_state=seed).fit(train).anomaly_score(test))
    return [[100 * measure(y_test, each) for measure in (roc_auc_score, average_precision_score)] for each in scores]


def compare_few_labels(folder, targets):
    splits = [split for path in sorted(folder.glob("*.npz")) for split in tabular_splits(path)]
    print_header("anomalies labelled", *HEADS, "no labels")
    for share in (0.01, 0.05, 0.1):
        figures = np.mean([judge(share, *split) for split in splits], axis=0)
        print_row(f"{share:.0%}", *(f"{auc:.1f} / {precision:.1f}" for auc, precision in figures))
        for column, name in enumerate(("ROC-AUC", "AP") if share == 0.05 else ()):
            targets.at_least(f"{name} over the random forest", figures[0, column] - figures[1, column], 10)
            targets.at_least(f"{name} over no labels", figures[0, column] - figures[3, column], 0)


def compare_many_labels(folder, targets):
    """Every training row has its true label."""
    names = "RareEventClassifier", "random forest"
    precisions = [
        [
            100 * average_precision_score(y_test, HEADS[name](seed).fit(train, y_train).predict_proba(test)[:, 1])
            for name in names
        ]
        for path in sorted(folder.glob("*.npz"))
        for seed, train, test, y_train, y_test in tabular_splits(path)
    ]
    ours, forest = np.mean(precisions, axis=0)
    print_header("all rows labelled", *names)
    print_row("AP", f"{ours:.1f}", f"{forest:.1f}")
    targets.at_least("AP over the random forest, with all labels", ours - forest, 0)


def stream_ours(X, y, row_seconds):
    times = row_seconds * np.arange(len(X))
    records = BytesIO(b"\n".join(as_records(X, ts=times.tolist(), n=range(len(X)))))
    late = as_records(X[:, :0], ts=(times + DELAY * row_seconds).tolist(), n=range(len(X)), y=y.tolist())
    labels = BytesIO(b"\n".join(late))
    results = BytesIO()
    job = make_job(X.shape[1], time="ts", labels={"topic": "late", "on": "n", "field": "y"})
    started = time.process_time()
    replay(job, records, results, lambda *_: None, labels)
    seconds = time.process_time() - started
    return [msgspec.json.decode(line).get("prediction") for line in results.getvalue().splitlines()], seconds


def stream_river(X, y):
    model, rows, predictions = ARFClassifier(seed=0), list(map(dict, map(enumerate, X.tolist()))), []
    started = time.process_time()
    for index, row in enumerate(rows):
        predictions.append(model.predict_one(row))
        if index >= DELAY:
            model.learn_one(rows[index - DELAY], int(y[index - DELAY]))
    return predictions, time.process_time() - started


def compare_late_labels(streams, targets):
    print_header("accuracy / records per CPU-second", *PACES, "river's adaptive random forest")
    for name, (X, y) in streams.items():
        stream_ours(X[:3_000], y[:3_000], 1)  # Loads the kernels.
        runs = [*(stream_ours(X, y, seconds) for seconds in PACES.values()), stream_river(X, y)]
        figures = [(100 * np.mean(np.array(predictions) == y), len(y) / seconds) for predictions, seconds in runs]
        print_row(name, *(f"{accuracy:.1f} / {round(rate, -3):,.0f}" for accuracy, rate in figures))
        accuracy, rate = np.min(figures[:-1], axis=0)
        targets.at_least(f"{name}: accuracy over river's", accuracy - figures[-1][0], -1)
        targets.at_least(f"{name}: speed, ratio to river", rate / figures[-1][1], 5)


def main():
    folder = data_folder(__doc__)
    targets = Targets()
    compare_few_labels(folder / "tabular", targets)
    compare_many_labels(folder / "tabular", targets)
    compare_late_labels(make_streams(folder), targets)
    targets.finish()


if __name__ == "__main__":
    main()
