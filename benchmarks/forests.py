"""Random forests and extra trees beside scikit-learn and scikit-learn-intelex, on one thread."""

from functools import partial

import numpy as np
import sklearn.ensemble
import sklearnex.ensemble
from sklearn.model_selection import train_test_split

import streamforest
from benchmarks.common import Targets, data_folder, load, print_header, print_row, race

LIBRARIES = {"ours": streamforest, "scikit-learn": sklearn.ensemble, "intelex": sklearnex.ensemble}
CLASSES = ["glass", "diabetes", "dna", "satellite", "letter", "drift_elec2"]
TABLES = [
    *((f"supervised/{name}", "Classifier") for name in CLASSES),
    *((f"tabular/{name}", "Classifier") for name in ("mnist", "magic.gamma")),
    *((f"supervised/{name}", "Regressor") for name in ("boston", "ozone")),
]


def compare(kind, X, y):
    """Speed over the faster peer, then our accuracy (or R²) and scikit-learn's. Small tables get more splits."""
    seconds, scores = [], []
    for seed in range(int(np.clip(20_000 // len(X), 2, 20))):
        train, test, y_train, y_test = train_test_split(X, y, random_state=seed)
        models = {name: getattr(library, kind)(n_jobs=1, random_state=seed) for name, library in LIBRARIES.items()}
        fit = race({name: partial(model.fit, train, y_train) for name, model in models.items()}, rounds=1)
        predict = race({name: partial(model.predict, test) for name, model in models.items()}, rounds=3)
        seconds.append([list(fit.values()), list(predict.values())])
        scores.append([100 * models[name].score(test, y_test) for name in ("ours", "scikit-learn")])
    best = np.min(seconds, axis=0)
    return *(best[:, 1:].min(axis=1) / best[:, 0]), *np.mean(scores, axis=0)


def main():
    folder, targets = data_folder(__doc__), Targets()
    for family in ("RandomForest", "ExtraTrees"):
        print_header(family, "shape", "fit", "predict", "score", "scikit-learn's")
        results = []
        for table, task in TABLES:
            X, y = load(folder / f"{table}.npz")
            X = np.where(np.isnan(X), np.nanmedian(X, axis=0), X)  # With NaN, intelex hands over to scikit-learn.
            results.append(result := compare(family + task, X, y))
            cells = *(f"{ratio:.1f}x" for ratio in result[:2]), *(f"{score:.1f}" for score in result[2:])
            print_row(table.partition("/")[2], "{:,} x {}".format(*X.shape), *cells)
        fit, predict, ours, theirs = np.transpose(results)
        targets.at_least(f"{family} fit, worst ratio", fit.min(), 2)
        targets.at_least(f"{family} predict, worst ratio", predict.min(), 2)
        targets.at_least(f"{family} mean score over scikit-learn's", np.mean(ours - theirs), -0.5)
    targets.finish()


if __name__ == "__main__":
    main()
