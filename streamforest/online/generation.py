"""Everything that scores a record, built together and swapped whole."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import repeat
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streamforest.detectors.calibration import Calibration
from streamforest.detectors.depth import DepthModel
from streamforest.job import Job
from streamforest.online.head import LEAST_LABELS, Head, Labelled
from streamforest.online.window import Sample
from streamforest.trees.forest import Forest
from streamforest.trees.leaves import find_leaves, prepare
from streamforest.trees.random_splits import grow_random_forest

_FITTING_SHARE = 0.25  # Trees need few rows, while a threshold of one in a thousand needs many.
_EMBEDDING_TREES = 32
_EMBEDDING_DEPTH = 5


@dataclass(frozen=True, eq=False)
class Generation:
    """Leaf ids change when trees are regrown, so a head is only valid beside the embedding that it was fitted on."""

    id: str
    detector: DepthModel
    calibration: Calibration
    embedding: Forest | None
    head: Head | None

    @classmethod
    def build(cls, job: Job, window: Sample, labelled: Labelled | None) -> Self:
        """The same window and labels give the same generation."""
        digest = hashlib.blake2b(window.hashes.data, digest_size=6)
        digest.update(window.values.data)
        digest.update(labelled.codes.data if labelled else b"")
        seed = int(digest.hexdigest(), 16)

        fitting, reference = np.split(window.values, [int(window.size * _FITTING_SHARE)])  # Rows lie in hash order.
        detector = DepthModel.fit(fitting, 100, 256, seed)
        prepare(detector.forest)  # Here, instead of on the scoring thread.
        calibration = Calibration.fit(detector.score(reference))

        embedding = head = None
        if job.output.embedding or job.labels:
            embedding = grow_random_forest(
                fitting, n_trees=_EMBEDDING_TREES, sample_size=1_024, max_depth=_EMBEDDING_DEPTH, seed=seed + 1
            ).forest
            prepare(embedding)
            if labelled and len(labelled.codes) >= LEAST_LABELS:
                head = Head.fit(labelled, find_leaves(embedding, labelled.X), seed + 2)
        return cls(digest.hexdigest(), detector, calibration, embedding, head)

    def judge(self, job: Job, X: NDArray[np.float64]) -> tuple[NDArray[np.float64], dict[str, Iterable[Any]]]:
        """The scores of rows X, and the members of their results."""
        scores = self.calibration.score(self.detector.score(X))
        members: dict[str, Iterable[Any]] = {
            "status": repeat("scored"),
            "score": scores.tolist(),
            "anomaly": (scores >= job.threshold).tolist(),
            "model": repeat(self.id),
        }
        if self.embedding:
            leaves = find_leaves(self.embedding, X)
            if job.output.embedding:
                members["embedding"] = leaves.tolist()
            if self.head:
                members["prediction"], probabilities = self.head.predict(X, leaves)
                members["probability"] = probabilities.tolist()
        return scores, members
