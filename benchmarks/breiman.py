"""The experiments of Breiman's "Bagging Predictors" (1996), beside scikit-learn. Trees here are not pruned."""

import numpy as np
import sklearn.ensemble
import sklearn.tree
from sklearn.datasets import make_friedman1, make_friedman2, make_friedman3
from sklearn.impute import SimpleImputer
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import streamforest as sf
from benchmarks.common import Targets, data_folder, load, print_header, print_row

CLASSES = ["breast_cancer", "ionosphere", "diabetes", "glass", "soybean", "letter", "satellite", "dna"]


def make_waveform(n_rows, seed):
    """Each of three classes mixes two of three triangular waves, with noise (Breiman and others, 1984)."""
    random = np.random.default_rng(seed)
    waves = np.maximum(6 - np.abs(np.arange(1, 22) - np.array([[7], [15], [11]])), 0)
    y, share = random.integers(3, size=n_rows), random.random((n_rows, 1))
    return share * waves[y] + (1 - share) * waves[(y + 1) % 3] + random.standard_normal((n_rows, 21)), y


def held_out(path):
    X, y = load(path)
    return [train_test_split(X, y, test_size=0.1, random_state=seed) for seed in range(50 if len(X) < 1_000 else 3)]


def generated(make, n_train, n_test):
    return [train_test_split(*make(n_train + n_test, seed), train_size=n_train, shuffle=False) for seed in range(50)]


def classify(seed, train, test, y_train, y_test):
    def error(model, X=(train, test)):
        return 100 * (1 - model.fit(X[0], y_train).score(X[1], y_test))

    bagged = sf.BaggingClassifier(None, 50, oob_score=True, random_state=seed)
    scaler = make_pipeline(SimpleImputer(), StandardScaler()).fit(train)
    scaled, nearest = [scaler.transform(X) for X in (train, test)], KNeighborsClassifier(1)
    # Full trees have pure leaves, where votes and probabilities are the same thing.
    leafy = sf.DecisionTreeClassifier(min_samples_leaf=3)
    return {
        "tree": error(sf.DecisionTreeClassifier(random_state=seed)),
        "10 bags": error(sf.BaggingClassifier(None, 10, random_state=seed)),
        "25 bags": error(sf.BaggingClassifier(None, 25, random_state=seed)),
        "50 bags": error(bagged),
        "out of bag": 100 * (1 - bagged.oob_score_),
        "scikit-learn tree": error(sklearn.tree.DecisionTreeClassifier(random_state=seed)),
        "scikit-learn 50 bags": error(sklearn.ensemble.BaggingClassifier(None, 50, random_state=seed)),
        "averaged": error(sf.BaggingClassifier(leafy, 50, random_state=seed)),
        "voted": error(sf.BaggingClassifier(leafy, 50, random_state=seed, voting="hard")),
        "1-NN": error(nearest, scaled),
        "bagged 1-NN": error(sf.BaggingClassifier(nearest, 50, random_state=seed), scaled),
        "% left out": 100 * np.mean([1 - len(set(rows)) / len(train) for rows in bagged.estimators_samples_]),
    }


def regress(seed, train, test, y_train, y_test):
    models = {
        "tree": sf.DecisionTreeRegressor(random_state=seed),
        "25 bags": sf.BaggingRegressor(None, 25, random_state=seed),
        "scikit-learn tree": sklearn.tree.DecisionTreeRegressor(random_state=seed),
        "scikit-learn 25 bags": sklearn.ensemble.BaggingRegressor(None, 25, random_state=seed),
    }
    return {name: np.mean((model.fit(train, y_train).predict(test) - y_test) ** 2) for name, model in models.items()}


def tabulate(title, experiment, tables):
    """Each figure's mean over the splits, for each table."""
    rows = []
    for name, splits in tables.items():
        results = [experiment(seed, *split) for seed, split in enumerate(splits)]
        if not rows:
            print_header(title, *results[0])
        rows.append(np.mean([list(result.values()) for result in results], axis=0))
        print_row(name, *(f"{value:,.1f}" if value > 1 else f"{value:.4f}" for value in rows[-1]))
    return dict(zip(results[0], np.transpose(rows), strict=True))


def main():
    folder, targets = data_folder(__doc__) / "supervised", Targets()
    tables = {"waveform": generated(make_waveform, 300, 1_500)} | {
        name: held_out(folder / f"{name}.npz") for name in CLASSES
    }
    error = {name: values.mean() for name, values in tabulate("error %", classify, tables).items()}
    tables = {name: held_out(folder / f"{name}.npz") for name in ("boston", "ozone")}
    for number, (make, noise) in enumerate([(make_friedman1, 1), (make_friedman2, 125), (make_friedman3, 0.1)], 1):
        tables[f"Friedman {number}"] = generated(
            lambda n, seed, f=make, sd=noise: f(n, noise=sd, random_state=seed), 200, 1_000
        )
    squared = tabulate("squared error", regress, tables)

    gain = error["tree"] - error["50 bags"]
    targets.at_least("share of a tree's error that bagging removes", gain / error["tree"], 0.2)
    targets.at_least("the same for squared error", np.mean(1 - squared["25 bags"] / squared["tree"]), 0.2)
    targets.at_most("bagged error over scikit-learn's, points", error["50 bags"] - error["scikit-learn 50 bags"], 0.5)
    targets.at_least("share of the gain that 25 bags give", (error["tree"] - error["25 bags"]) / gain, 0.9)
    targets.at_most("rows out of bag, points from 36.8", abs(error["% left out"] - 36.8), 0.2)
    for first, second in [("out of bag", "50 bags"), ("voted", "averaged"), ("bagged 1-NN", "1-NN")]:
        targets.at_most(f"{first} against {second}, points apart", abs(error[first] - error[second]), 1)
    targets.finish()


if __name__ == "__main__":
    main()
