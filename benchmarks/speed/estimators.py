"""Every estimator's fit and predict, as ratios to the fastest peer. One thing at a time differs from the base case."""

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
from benchmarks.common import print_header, print_row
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


def make_models(name, n_rows, n_columns, n_jobs, has_missing):
    """Ours, and then its peers. Supervised ensembles get fewer trees where the peers would take many minutes."""
    stand_in = {"AnomalyForest": "IsolationForest", "RareEventClassifier": "RandomForestClassifier"}.get(name, name)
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


def best_seconds(call):
    """By the wall clock, so that threads count. Quick calls are repeated, and all but the slowest run thrice."""
    times = []
    while len(times) < 200 and sum(times) < (2 if len(times) < 3 else 0.15):
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return min(times)


def time_models(name, n_rows=10_000, n_columns=16, form=np.asarray, n_jobs=1, *, n_asked=None, peers=True):
    """Seconds to fit and to predict, for each model. One row is predicted by a model of 10,000."""
    random = np.random.default_rng(0)
    X = random.standard_t(5, (10_000 if n_rows == 1 else n_rows, n_columns))
    y = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + 0.3 * random.standard_normal(len(X))
    y, X, seconds = y > np.quantile(y, 0.99 if "Rare" in name else 0.5) if "Classifier" in name else y, form(X), []
    for model in make_models(name, len(y), n_columns, n_jobs, np.isnan(np.asarray(X)).any())[: None if peers else 1]:
        table = np.asarray(X) if isinstance(model, Coniferest) else X
        fit = partial(model.fit, table, y) if name.endswith(("Classifier", "Regressor")) else partial(model.fit, table)
        predict = partial(
            model.transform if "Embedding" in name else partial(answers, model), table[: n_asked or n_rows]
        )
        seconds.append([best_seconds(fit), best_seconds(predict)])
    return np.array(seconds)


def spell(pair):
    return " / ".join(f"{each:.1f}" if each < 10 else f"{each:.0f}" for each in pair)


def compare(targets):
    warnings.simplefilter("ignore")
    print_header("fit / predict", *CASES)
    worst, growth = {}, {}
    for name in NAMES:
        for case in ("100 rows", "float32", "missing"):  # Loads the kernels.
            time_models(name, **{"n_rows": 300} | CASES[case], peers=False)
        times = {case: time_models(name, **settings) for case, settings in CASES.items()}
        ratios = {case: seconds[1:].min(axis=0) / seconds[0] for case, seconds in times.items()}
        print_row(name, *map(spell, ratios.values()))
        worst[name] = ratios
        tenth = (
            time_models(name, 100_001, 4, peers=False)[0, 0],
            time_models(name, 1_000_000, 4, n_asked=100_000, peers=False)[0, 1],
        )
        few, many = (time_models(name, 2_001, n_columns, peers=False)[0] for n_columns in (500, 5_000))
        growth[name] = np.array([times["a million x 4"][0] / tenth, many / few])
    print_header("time to fit / predict", "at ten times the rows", "at ten times the columns")
    for name, pairs in growth.items():
        print_row(name, *map(spell, pairs))
    for name, ratios in worst.items():
        targets.at_least(f"{name}, worst ratio", np.min(list(ratios.values())), 1)
    targets.at_least("IsolationForest scoring", worst["IsolationForest"]["10,000 x 16"][1], 8)
    targets.at_least("AnomalyForest scoring", worst["AnomalyForest"]["10,000 x 16"][1], 5)
    targets.at_most("time at ten times the size", np.max(list(growth.values())), 13)
