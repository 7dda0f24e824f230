"""What estimators offer beyond arrays: frames with text, conversion to and from scikit-learn, and `nearest`."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import sklearn.ensemble
from sklearn.compose import make_column_transformer
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

import streamforest
from benchmarks.common import print_header, print_row, race
from tests.estimators import answers

# scikit-learn has no equal of these, so they stand beside models that do less.
STAND_INS = {"AnomalyForest": "IsolationForest", "RareEventClassifier": "RandomForestClassifier"}
N_VALUES = {"channel": 3, "country": 60, "merchant": 2_000, "card": 1_000_000}
FRAMES = {
    "pandas text": lambda frame: frame,
    "pandas objects": lambda frame: frame.astype(dict.fromkeys(N_VALUES, object)),
    "pandas categories": lambda frame: frame.astype(dict.fromkeys(N_VALUES, "category")),
    "polars text": pl.from_pandas,
    "polars categories": lambda frame: pl.from_pandas(frame).cast(dict.fromkeys(N_VALUES, pl.Categorical)),
}
CONVERTED = ["IsolationForest", "RandomTreesEmbedding", "RandomForestClassifier", "ExtraTreesRegressor"]


def spell(ratios):
    return " / ".join(f"{each:.1f}" if each < 10 else f"{each:.0f}" for each in ratios)


def compare(ours, theirs, rounds=3):
    seconds = race({"ours": ours, "theirs": theirs}, rounds)
    return seconds["theirs"] / seconds["ours"]


def make_payments(n_rows=20_000):
    """Twelve columns of numbers and four of text, whose values follow Zipf's law. One row in a hundred is a case."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.lognormal(size=(n_rows, 12))).add_prefix("f")
    for name, n_values in N_VALUES.items():
        frame[name] = [f"{name} {value}" for value in random.zipf(1.1, n_rows) % n_values]
    risk = frame["f0"] * (frame["channel"] == "channel 2")
    return frame, (risk > risk.quantile(0.99)).to_numpy()


def compare_frames(targets):
    """The peer is a pipeline with an `OrdinalEncoder`. Supervised forests have 20 trees."""
    print_header("fit / predict / one row", *FRAMES)
    payments, y = make_payments()
    for name in ("AnomalyForest", "RareEventClassifier", "RandomTreesEmbedding"):
        settings = {"n_estimators": 20} if "Classifier" in name else {}
        encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
        theirs = make_pipeline(
            make_column_transformer((encoder, list(N_VALUES)), remainder="passthrough"),
            getattr(sklearn.ensemble, STAND_INS.get(name, name))(**settings),
        )
        ours = getattr(streamforest, name)(**settings)
        models = ours, theirs
        ratios = []
        for hold in FRAMES.values():
            frame = hold(payments)
            ratios.append([compare(*(partial(model.fit, frame, y) for model in models), rounds=2)])
            for rows in (frame, frame[:1]):
                calls = (model.transform if "Embedding" in name else partial(answers, model) for model in models)
                ratios[-1].append(compare(*(partial(call, rows) for call in calls)))
        print_row(name, *map(spell, ratios))
        targets.at_least(f"{name} on frames with text, worst ratio", np.min(ratios), 1)


def compare_conversions(targets):
    """No other library converts, so the yardstick is a copy of scikit-learn's model by pickle."""
    print_header("100 trees on 5,000 x 12", "from_sklearn, ms", "to_sklearn, ms", "pickle, ms", "their fit, ms")
    payments, _ = make_payments(5_000)
    X = payments.drop(columns=list(N_VALUES)).to_numpy()
    for name in CONVERTED:
        theirs = getattr(sklearn.ensemble, name)(random_state=0)
        y = np.digitize(X[:, 0] * X[:, 1], [0.5, 1, 2]) if "Classifier" in name else X[:, 0] * X[:, 1]
        fit = race({"fit": partial(theirs.fit, X, y)}, rounds=1)["fit"]
        calls = {
            "from": partial(streamforest.from_sklearn, theirs),
            "to": streamforest.from_sklearn(theirs).to_sklearn,
            "pickle": lambda theirs=theirs: pickle.loads(pickle.dumps(theirs)),
        }
        seconds = race(calls, rounds=2)
        print_row(name, *(f"{1_000 * each:.0f}" for each in (*seconds.values(), fit)))
        targets.at_least(f"{name}, their fit over a conversion", fit / max(seconds["from"], seconds["to"]), 1)


def search_with_numpy(queries, among):
    table = np.asarray(among.tolist() if isinstance(among, pd.Series) else among)
    return [np.argpartition((table != query).sum(axis=1), 5)[:5] for query in queries]


def search_with_sklearn(queries, among):
    table = among.tolist() if isinstance(among, pd.Series) else among
    return NearestNeighbors(metric="hamming", algorithm="brute").fit(table).kneighbors(queries)


def compare_searches(targets):
    """Beside the faster of NumPy and scikit-learn's `NearestNeighbors`."""
    print_header("nearest among 100,000 rows of 32 leaves", "1 query", "100 queries")
    payments, _ = make_payments(100_000)
    leaves = streamforest.RandomTreesEmbedding(32, random_state=0).fit(payments).apply(payments)
    holders = {
        "uint8 array": leaves,
        "int64 array": leaves.astype(np.int64),
        "Python lists": leaves.tolist(),
        "pandas column of lists": pd.Series(leaves.tolist()),
        "pandas column of arrays": pd.Series(list(leaves.astype(np.int64))),
    }
    for name, among in holders.items():
        ratios = []
        for queries in (leaves[:1], leaves[:100]):
            searches = streamforest.nearest, search_with_numpy, search_with_sklearn
            ours, *peers = race({search: partial(search, queries, among) for search in searches}, rounds=2).values()
            ratios.append(min(peers) / ours)
        print_row(name, *(spell([ratio]) for ratio in ratios))
        targets.at_least(f"nearest in a {name}, worst ratio", min(ratios), 1)


FEATURES = {"frames": compare_frames, "conversion": compare_conversions, "nearest": compare_searches}
