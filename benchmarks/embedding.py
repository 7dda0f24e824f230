"""How well embeddings find like cases and clusters, beside plain scaling; and how fast stored leaves are searched."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import sklearn.ensemble
from scipy.sparse import issparse
from sklearn import datasets
from sklearn.cluster import KMeans
from sklearn.impute import SimpleImputer
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score, pairwise_distances
from sklearn.preprocessing import OneHotEncoder, quantile_transform, scale

from benchmarks.common import Targets, data_folder, load, print_header, print_row, race
from streamforest import Job, Processor, RandomTreesEmbedding, nearest

MOST_ROWS = 2_000
NEIGHBOURS = 10
SEEDS = range(3)
# The method was chosen on the first tables of each kind, and then run on the others.
CLASSES = "breast_cancer diabetes dna drift_elec2 glass ionosphere letter satellite soybean"
BUNDLED = {
    "digits": datasets.load_digits,
    "iris": datasets.load_iris,
    "wdbc": datasets.load_breast_cancer,
    "wine": datasets.load_wine,
}
ANOMALIES = "cardio donors magic.gamma mnist pendigits shuttle stamps vertebral waveform yeast"


def embed_in_stream(X, seed):
    """A job's default, which is grown on the first 256 rows."""
    frame = pd.DataFrame(X).add_prefix("x")
    processor = Processor(Job.from_dict({"name": "any", "fields": list(frame), "output": {"embedding": True}}))
    processor.process(frame[:256] if len(frame) >= 256 else pd.concat([frame] * 2)[:256])
    return OneHotEncoder().fit_transform(processor.transform(frame))


METHODS = {
    "logs": lambda X, seed: scale(np.sign(X) * np.log1p(np.abs(X))),
    "quantiles": lambda X, seed: quantile_transform(X, n_quantiles=min(len(X), 1_000)),
    "scikit-learn": lambda X, seed: sklearn.ensemble.RandomTreesEmbedding(random_state=seed).fit_transform(X),
    "32 random trees": lambda X, seed: RandomTreesEmbedding(32, splitter="random", random_state=seed).fit_transform(X),
    "ours": lambda X, seed: RandomTreesEmbedding(random_state=seed).fit_transform(X),
    "stream": embed_in_stream,
}


def measure_agreement(vectors, y):
    """For each row, the share of its nearest others that have its class."""
    distances = pairwise_distances(vectors.astype(np.float32).toarray() if issparse(vectors) else vectors)
    np.fill_diagonal(distances, np.inf)
    neighbours = np.argpartition(distances, NEIGHBOURS, axis=1)[:, :NEIGHBOURS]
    return (y[neighbours] == y[:, None]).mean(axis=1)


def judge_classes(vectors, y, seed):
    clusters = KMeans(len(set(y)), n_init=4, random_state=seed).fit_predict(vectors)
    agreement = measure_agreement(vectors, y).mean()
    return agreement, adjusted_rand_score(y, clusters), normalized_mutual_info_score(y, clusters)


def judge_anomalies(vectors, y, seed):
    return (measure_agreement(vectors, y)[y == 1].mean(),)


def judge_table(X, y, judge):
    """(n_methods, n_measures), in points out of 100."""
    runs = []
    for seed in SEEDS:
        rows = np.random.default_rng(seed).permutation(len(X))[:MOST_ROWS]
        if np.unique(y[rows], return_counts=True)[1].max() > len(rows) - NEIGHBOURS:
            return None  # Too few anomalies to be each other's neighbours.
        filled = SimpleImputer(strategy="median").fit_transform(X[rows])
        runs.append([judge(method(filled, seed), y[rows], seed) for method in METHODS.values()])
    return 100 * np.mean(runs, axis=0)


def print_figures(name, figures):
    print_row(name, *(" / ".join(f"{figure:.1f}" for figure in method) for method in figures))


def compare(title, groups, judge):
    """Gives the mean of all tables, by method."""
    print_header(title, *METHODS)
    everything = []
    for group, tables in groups.items():
        judged = []
        for name, (X, y) in tables:
            if (figures := judge_table(X, y, judge)) is not None:
                print_figures(name, figures)
                judged.append(figures)
        print_figures(f"**mean, {group}**", np.mean(judged, axis=0))
        everything += judged
    print_figures("**mean of all**", np.mean(everything, axis=0))
    return dict(zip(METHODS, np.mean(everything, axis=0), strict=True))


def time_searches(targets):
    stored = np.random.default_rng(0).integers(32, size=(1_000_000, 32), dtype=np.uint8)
    holders = {
        "uint8 array": lambda: stored,
        "uint8 array of 100 trees": lambda: np.hstack([stored] * 4)[:, :100].copy(),
        "int64 array": lambda: stored.astype(np.int64),
        "pandas frame of int64": lambda: pd.DataFrame(stored.astype(np.int64)),
        "polars column of lists": lambda: pl.Series(stored.astype(np.int64)).arr.to_list(),
        "Python lists": stored.tolist,
    }
    print_header("a million rows, held as", "ms a query")
    for name, hold in holders.items():
        among = hold()
        query = [0] * (100 if "100" in name else 32)
        seconds = race({name: partial(nearest, query, among, NEIGHBOURS)}, rounds=3)[name]
        print_row(name, f"{1_000 * seconds:.1f}")
        if not isinstance(among, list):  # Reading 32 million Python objects takes longer, whatever is done with them.
            targets.at_most(f"ms a query, {name}", 1_000 * seconds, 50)


def time_fits():
    print_header("ms to fit", "scikit-learn", "ours", 'ours, `splitter="random"`')
    models = sklearn.ensemble.RandomTreesEmbedding(), RandomTreesEmbedding(), RandomTreesEmbedding(splitter="random")
    for n_rows in (1_000, 100_000):
        X = np.random.default_rng(0).standard_t(5, (n_rows, 16))
        seconds = race({model: partial(model.fit, X) for model in models}, rounds=2)
        print_row(f"{n_rows:,} x 16", *(f"{1_000 * each:.0f}" for each in seconds.values()))


def main():
    folder = data_folder(__doc__)
    warnings.filterwarnings("ignore", module="sklearn")
    targets = Targets()
    time_searches(targets)
    time_fits()

    def read(subfolder, names):
        return ((name, load(folder / subfolder / f"{name}.npz")) for name in names)

    bundled = ((name, read_bundled(return_X_y=True)) for name, read_bundled in BUNDLED.items())
    groups = {"chosen on": read("supervised", CLASSES.split()), "left out": bundled}
    means = compare("agreement / ARI / NMI", groups, judge_classes)
    for method in ("ours", "stream"):
        for place, measure in enumerate(["agreement", "ARI", "NMI"]):
            best = max(means[peer][place] for peer in ("logs", "quantiles", "scikit-learn"))
            targets.at_least(f"{measure}, {method}", means[method][place], best)

    others = sorted({path.stem for path in (folder / "tabular").glob("*.npz")}.difference(ANOMALIES.split()))
    groups = {"chosen on": read("tabular", ANOMALIES.split()), "left out": read("tabular", others)}
    compare("anomalies' agreement", groups, judge_anomalies)
    targets.finish()


if __name__ == "__main__":
    main()
