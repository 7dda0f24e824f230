"""AnomalyForest on labelled tables beside scikit-learn's isolation forest, and its speed beside the fastest one."""

from functools import partial

import numpy as np
import sklearn.ensemble
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.common import Targets, data_folder, load, print_header, print_row, race, tabular_splits
from benchmarks.isolation import peer_scorers
from streamforest import AnomalyForest, Job
from streamforest.online.learning.rebuilding import build_model
from streamforest.online.learning.window import Sample
from streamforest.online.scoring.generation import Training

MEASURES = {"contaminated ROC-AUC": 3, "contaminated AP": 3, "clean ROC-AUC": 3, "clean AP": 6, "recall": 0}
ENOUGH_NORMAL_ROWS = 1_000  # Fewer cannot show a false-alarm rate of one in a thousand.


def judge(seed, train, test, y_train, y_test):
    """Our measures, and scikit-learn's. For recall, its threshold is the lowest that raises no more false alarms."""
    ours, theirs = (
        [-kind(random_state=seed).fit(rows).score_samples(test) for rows in (train, train[y_train == 0])]
        for kind in (AnomalyForest, sklearn.ensemble.IsolationForest)
    )
    is_normal = y_test == 0
    our_flags = ours[1] >= AnomalyForest().threshold
    n_false = np.count_nonzero(our_flags[is_normal])
    their_flags = theirs[1] > np.sort(theirs[1][is_normal])[-1 - n_false]
    return [measure(y_test, ours, our_flags), measure(y_test, theirs, their_flags)]


def measure(y, scores, flags):
    rankings = [metric(y, each) for each in scores for metric in (roc_auc_score, average_precision_score)]
    return 100 * np.array([*rankings, flags[y == 1].mean()])


def compare_quality(folder, targets):
    print_header("ours / scikit-learn", *MEASURES)
    figures = []
    large = []
    for path in sorted(folder.glob("*.npz")):
        splits = list(tabular_splits(path))
        figures.append(np.mean([judge(*split) for split in splits], axis=0))
        y_test = splits[0][-1]
        is_large = np.count_nonzero(y_test == 0) >= ENOUGH_NORMAL_ROWS
        if is_large:
            large.append(figures[-1])
        print_row(path.stem if is_large else f"{path.stem} (small)", *map("{:.0f} / {:.0f}".format, *figures[-1]))
    ours, theirs = np.mean(figures, axis=0)
    print_row("mean", *map("{:.1f} / {:.1f}".format, ours, theirs))
    print_row("mean, not small", *map("{:.1f} / {:.1f}".format, *np.mean(large, axis=0)))
    for (name, target), gain in zip(MEASURES.items(), ours - theirs, strict=True):
        targets.at_least(f"{name}, points gained", gain, target)
    recall_gains = [our_row[-1] - their_row[-1] for our_row, their_row in large]
    targets.at_least("recall on tables that are not small, points gained", np.mean(recall_gains), 0)
    targets.at_least("recall on the worst of those, points gained", min(recall_gains), -10)


def compare_speed(X, targets):
    scorers = {"ours": AnomalyForest(random_state=0).fit(X).anomaly_score, **peer_scorers(X)}
    seconds = race({name: partial(score, X) for name, score in scorers.items()})
    print_header("16 fields", "rows/s")
    for name, each in seconds.items():
        print_row(name, f"{len(X) / each:,.0f}")
    ours = seconds.pop("ours")
    targets.at_least("scoring, ratio to the fastest plain forest", min(seconds.values()) / ours, 3)

    job = Job("speed", [f"f{index}" for index in range(X.shape[1])])
    window, zeros = X[: job.window.size], np.zeros(1_024, np.int64)
    training = Training(window, np.isnan(window), len(window), {})
    recent = Sample.of(X[-1_024:], np.isnan(X[-1_024:]), zeros, zeros, zeros)
    first = build_model(job, None, training, recent, None)
    rebuild = race({"": partial(build_model, job, first, training, recent, None)})[""]
    targets.at_most("a rebuild, ms", 1_000 * rebuild, 100)


def main():
    folder, targets = data_folder(__doc__), Targets()
    compare_quality(folder / "tabular", targets)
    compare_speed(load(folder / "supervised" / "letter.npz")[0], targets)
    targets.finish()


if __name__ == "__main__":
    main()
