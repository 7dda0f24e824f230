"""A feature function, and one of river's detectors behind the batch protocol."""

from river.anomaly import HalfSpaceTrees


def percent(part, whole):
    return 100 * part / whole


class HalfSpace:
    """river takes one dict at a time. Each model learns the window once, and nothing while it scores."""

    def __init__(self, seed, n_trees=10, height=6):
        self.settings = {"seed": seed, "n_trees": n_trees, "height": height}

    def fit(self, X):
        # Past the rows' own range, so that some leaves stay empty for what lies outside it.
        limits = {
            column: (low - 3, high + 3) for column, (low, high) in enumerate(zip(X.min(0), X.max(0), strict=True))
        }
        self.trees = HalfSpaceTrees(window_size=len(X), limits=limits, **self.settings)
        for row in X.tolist():
            self.trees.learn_one(dict(enumerate(row)))

    def anomaly_score(self, X):
        return [self.trees.score_one(dict(enumerate(row))) for row in X.tolist()]
