"""Every estimator's fit and predict, as ratios to the fastest peer. One thing at a time differs from the base case.

Run by itself, it takes the names of the estimators or features to time.
"""

import argparse
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
import sklearn.ensemble
import sklearn.tree
import sklearnex.ensemble
from coniferest.isoforest import IsolationForest as Coniferest

import streamforest
from benchmarks.common import Targets, print_header, print_row
from benchmarks.speed.estimator_features import FEATURES, STAND_INS, spell
from tests.estimators import NAMES, answers

CASES = {
    "10,000 x 16": {},
    "1 row": {"n_rows": 1},
    "100 rows": {"n_rows": 100},
    "a million x 4": {"n_rows": 1_000_000, "n_columns": 4},
    "3 columns": {"n_columns": 3},
    "1,000 x 1,000": {"n_rows": 1_000, "n_columns": 1_000},
    "float32": {"form": lambda X: X.astype(np.float32)},
    "by column": {"form": np.asfortranarray},
    "frame": {"form": lambda X: pd.DataFrame(X).add_prefix("f")},
    "missing": {"form": lambda X: np.where(np.random.default_rng(1).random(X.shape) < 0.05, np.nan, X)},
    "two threads": {"n_jobs": 2},
}
SCORING_TARGETS = {"IsolationForest": 10, "AnomalyForest": 1}


def make_models(name, n_rows, n_columns, n_jobs, has_missing):
    """Ours, and then its peers. Supervised ensembles get fewer trees where the peers would take many minutes."""
    stand_in = STAND_INS.get(name, name)
    kinds = [getattr(streamforest, name)]
    kinds += filter(
        None, (getattr(module, stand_in, None) for module in (sklearn.ensemble, sklearn.tree, sklearnex.ensemble))
    )
    settings = {"n_jobs": n_jobs}
    if name.endswith("Embedding"):
        settings["splitter"] = "random"  # Like for like.
    if name.endswith(("Classifier", "Regressor")):
        is_slow = n_rows * n_columns >= 1e6 or name.startswith("Bagging")
        settings["n_estimators"] = 2 if n_rows > 1e5 else 4 if is_slow else 20
    elif name.endswith("Embedding") and n_rows > 1e5:
        settings["n_estimators"] = 10
    models = [
        kind().set_params(**{key: value for key, value in settings.items() if key in kind().get_params()})
        for kind in kinds
    ]
    return models + [Coniferest(n_jobs=n_jobs)] * (stand_in == "IsolationForest" and not has_missing)


def best_seconds(call, clock):
    """Quick calls are repeated, and all but the slowest run thrice."""
    times = []
    while len(times) < 200 and sum(times) < (2 if len(times) < 3 else 0.15):
        started = clock()
        call()
        times.append(clock() - started)
    return min(times)


def time_models(name, n_rows=10_000, n_columns=16, form=np.asarray, n_jobs=1, *, n_asked=None, peers=True):
    """Seconds to fit and to predict, for each model. One row is predicted by a model of 10,000."""
    random = np.random.default_rng(0)
    X = random.standard_t(5, (10_000 if n_rows == 1 else n_rows, n_columns))
    y = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + 0.3 * random.standard_normal(len(X))
    if "Classifier" in name:
        y = y > np.quantile(y, 0.99 if "Rare" in name else 0.5)
    X = form(X)
    clock = time.process_time if n_jobs == 1 else time.perf_counter  # Only the wall clock shows what threads gain.
    seconds = []
    for model in make_models(name, len(y), n_columns, n_jobs, np.isnan(np.asarray(X)).any())[: None if peers else 1]:
        table = np.asarray(X) if isinstance(model, Coniferest) else X
        fit = partial(model.fit, table, y) if name.endswith(("Classifier", "Regressor")) else partial(model.fit, table)
        predict = partial(
            model.transform if "Embedding" in name else partial(answers, model), table[: n_asked or n_rows]
        )
        seconds.append([best_seconds(fit, clock), best_seconds(predict, clock)])
    return np.array(seconds)


def compare_cases(name, targets):
    for case in ("1 row", "100 rows", "float32", "missing"):  # Loads the kernels.
        time_models(name, **{"n_rows": 300} | CASES[case], peers=False)
    times = [time_models(name, **settings) for settings in CASES.values()]
    ratios = np.array([seconds[1:].min(axis=0) / seconds[0] for seconds in times])
    print_row(name, *map(spell, ratios))
    targets.at_least(f"{name}, worst ratio", ratios.min(), 1)
    if name in SCORING_TARGETS:
        is_whole_table = [case not in ("1 row", "100 rows") for case in CASES]
        targets.at_least(f"{name}, worst ratio of scoring", ratios[is_whole_table, 1].min(), SCORING_TARGETS[name])


def measure_growth(name, targets):
    time_ours = partial(time_models, name, peers=False)
    million = time_ours(1_000_000, 4)[0]
    tenth = time_ours(100_001, 4)[0, 0], time_ours(1_000_000, 4, n_asked=100_000)[0, 1]
    growth = np.array([million / tenth, time_ours(2_001, 5_000)[0] / time_ours(2_001, 500)[0]])
    print_row(name, *map(spell, growth))
    targets.at_most(f"{name}, time at ten times the size", growth.max(), 13)


def compare(targets, chosen=(*NAMES, *FEATURES), with_growth=True):
    warnings.simplefilter("ignore")
    names = [name for name in chosen if name in NAMES]
    if names:
        print_header("fit / predict", *CASES)
        for name in names:
            compare_cases(name, targets)
    if names and with_growth:
        print_header("time to fit / predict", "at ten times the rows", "at ten times the columns")
        for name in names:
            measure_growth(name, targets)
    for name, compare_feature in FEATURES.items():
        if name in chosen:
            compare_feature(targets)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=[*NAMES, *FEATURES])
    parser.add_argument("--growth", action="store_true", help="also time ten times the rows, and the columns")
    arguments = parser.parse_args()
    targets = Targets()
    compare(targets, arguments.names, arguments.growth)
    targets.finish()


if __name__ == "__main__":
    main()
