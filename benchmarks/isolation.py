"""IsolationForest and RandomTreesEmbedding beside their peers, on one thread."""

from functools import partial

import coniferest.isoforest
import numpy as np
import onnxruntime
import sklearn.ensemble
from skl2onnx import to_onnx

from benchmarks.common import Targets, data_folder, load, print_header, print_row, race
from streamforest import IsolationForest, RandomTreesEmbedding

TABLES = ["http", "shuttle", "pendigits", "aloi", "satellite", "optdigits", "mnist"]
ROWS = 20_000


def peer_scorers(X):
    """Each peer's `score_samples`, fitted on X."""
    reference = sklearn.ensemble.IsolationForest(random_state=0).fit(X)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    graph = to_onnx(reference, X[:1].astype(np.float32), target_opset={"": 17, "ai.onnx.ml": 3})
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
    return {
        "scikit-learn": reference.score_samples,
        "coniferest": fit_coniferest(X).score_samples,
        "ONNX Runtime": lambda rows: session.run(["scores"], {"X": rows.astype(np.float32)}),
    }


def fit_coniferest(X):
    return coniferest.isoforest.IsolationForest(n_jobs=1, random_seed=0).fit(X)


def fit_ours(X):
    return IsolationForest(random_state=0).fit(X)


def compare_isolation(X):
    scorers = {"ours": fit_ours(X).score_samples, **peer_scorers(X)}
    scoring = race({name: partial(score, X) for name, score in scorers.items()})
    fit = race({"ours": partial(fit_ours, X), "coniferest": partial(fit_coniferest, X)}, rounds=15)
    one_row = race({name: partial(scorers[name], X[:1]) for name in fit}, repeats=500)
    ours, peer = scoring.pop("ours"), min(scoring, key=scoring.get)
    return len(X) / ours, peer, [scoring[peer] / ours, *(each["coniferest"] / each["ours"] for each in (fit, one_row))]


def compare_embedding(X):
    models = {"ours": RandomTreesEmbedding(splitter="random"), "theirs": sklearn.ensemble.RandomTreesEmbedding()}
    seconds = [
        race({name: partial(getattr(model, step), X) for name, model in models.items()}, 3)
        for step in ("fit", "transform")
    ]
    return [each["theirs"] / each["ours"] for each in seconds]


def main():
    folder, targets, ratios = data_folder(__doc__), Targets(), []
    steps = {"score": 10, "fit": 1, "one row": 1, "embedding fit": 5, "embedding transform": 5}
    print_header("table", "shape", "rows/s", "fastest peer", *steps)
    for name in TABLES:
        X = np.random.default_rng(0).permutation(load(folder / "tabular" / f"{name}.npz")[0])[:ROWS]
        rate, peer, isolation = compare_isolation(X)
        ratios.append(isolation + compare_embedding(X))
        print_row(
            name, "{:,} x {}".format(*X.shape), f"{rate / 1e6:.1f}M", peer, *(f"{ratio:.1f}x" for ratio in ratios[-1])
        )
    for (step, target), worst in zip(steps.items(), np.min(ratios, axis=0), strict=True):
        targets.at_least(f"{step}, worst ratio", worst, target)
    targets.finish()


if __name__ == "__main__":
    main()
