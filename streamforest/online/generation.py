"""Everything that scores a record, built together and swapped whole."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import repeat
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamforest.detectors.joint import MOST_FITTING_ROWS, JointModel
from streamforest.detectors.reasons import Reasons
from streamforest.job import Job
from streamforest.online.head import LEAST_LABELS, Head, Labelled
from streamforest.online.window import Sample
from streamforest.trees.forest import Forest
from streamforest.trees.leaves import find_leaves, prepare
from streamforest.trees.random_splits import grow_random_forest

_EMBEDDING_TREES = 32
_EMBEDDING_DEPTH = 5


@dataclass(frozen=True, eq=False)
class Generation:
    """Leaf ids change when trees are regrown, so a head is only valid beside the embedding that it was fitted on."""

    id: str
    detector: JointModel
    embedding: Forest | None
    head: Head | None

    @classmethod
    def build(cls, job: Job, window: Sample, labelled: Labelled | None) -> Self:
        """The same window and labels give the same generation."""
        digest = hashlib.blake2b(window.hashes.data, digest_size=6)
        digest.update(window.values.data)
        digest.update(labelled.codes.data if labelled else b"")
        seed = int(digest.hexdigest(), 16)

        # Rows lie in hash order, which is random.
        detector = JointModel.fit(window.values, seed, plain=job.detector == "isolation_forest")
        prepare(detector.depth.forest)  # Here, instead of on the scoring thread.

        embedding = head = None
        if job.output.embedding or job.labels:
            embedding = grow_random_forest(
                window.values[:MOST_FITTING_ROWS],
                n_trees=_EMBEDDING_TREES,
                sample_size=1_024,
                max_depth=_EMBEDDING_DEPTH,
                seed=seed + 1,
            ).forest
            prepare(embedding)
            if labelled and len(labelled.codes) >= LEAST_LABELS:
                head = Head.fit(labelled, find_leaves(embedding, labelled.X), seed + 2)
        return cls(digest.hexdigest(), detector, embedding, head)

    def judge(self, job: Job, X: NDArray[np.float64]) -> tuple[NDArray[np.float64], dict[str, Iterable[Any]]]:
        """The scores of rows X, and the members of their results."""
        scores = self.detector.score(X)
        members: dict[str, Iterable[Any]] = {
            "status": repeat("scored"),
            "score": scores.tolist(),
            "anomaly": (scores >= job.threshold).tolist(),
            "model": repeat(self.id),
        }
        if len(flagged := np.flatnonzero(scores >= job.threshold)):
            column: list[Any] = [msgspec.UNSET] * len(X)
            found = Reasons.find(self.detector, X[flagged]).describe(list(job.fields))
            for row, reasons in zip(flagged.tolist(), found, strict=True):
                column[row] = reasons
            members["reasons"] = column
        if self.embedding:
            leaves = find_leaves(self.embedding, X)
            if job.output.embedding:
                members["embedding"] = leaves.tolist()
            if self.head:
                members["prediction"], probabilities = self.head.predict(X, leaves)
                members["probability"] = probabilities.tolist()
        return scores, members
