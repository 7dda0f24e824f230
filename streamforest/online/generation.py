"""Everything that scores a record, built together and swapped whole."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from streamforest.detectors.joint import MOST_FITTING_ROWS, JointModel
from streamforest.job import Job
from streamforest.online.categories import Category, encode_rarity
from streamforest.online.head import LEAST_LABELS, Head, Labelled
from streamforest.online.window import Sample
from streamforest.records.layout import Layout
from streamforest.trees.forest import Forest
from streamforest.trees.leaves import find_leaves, prepare
from streamforest.trees.random_splits import grow_random_forest

_EMBEDDING_TREES = 32
_EMBEDDING_DEPTH = 5


@dataclass(frozen=True, eq=False)
class Generation:
    """Leaf ids change when trees are regrown, so a head is only valid beside the embedding that it was fitted on."""

    id: str
    n_rows: int  # In its window.
    population: float  # The records that those stand for, each counted by its weight.
    categories: tuple[Category, ...]
    detector: JointModel
    embedding: Forest | None
    head: Head | None

    @classmethod
    def build(
        cls, job: Job, window: Sample, labelled: Labelled | None, texts: Mapping[float, str], population: float
    ) -> Self:
        """The same window and labels give the same generation."""
        digest = hashlib.blake2b(window.hashes.data, digest_size=6)
        digest.update(window.values.data)
        digest.update(labelled.codes.data if labelled else b"")
        seed = int(digest.hexdigest(), 16)

        categories = tuple(Category.fit(window.values, column, texts) for column in Layout.of(job).find("category"))
        X = encode_rarity(categories, window.values, is_window=True)
        # Rows lie in hash order, which is random.
        detector = JointModel.fit(X, seed, plain=job.detector == "isolation_forest")
        prepare(detector.depth.forest)  # Here, instead of on the scoring thread.

        embedding = head = None
        if job.output.embedding or job.labels:
            embedding = grow_random_forest(
                X[:MOST_FITTING_ROWS],
                n_trees=_EMBEDDING_TREES,
                sample_size=1_024,
                max_depth=_EMBEDDING_DEPTH,
                seed=seed + 1,
            ).forest
            prepare(embedding)
            if labelled and len(labelled.codes) >= LEAST_LABELS:
                labelled = labelled._replace(X=encode_rarity(categories, np.ascontiguousarray(labelled.X)))
                head = Head.fit(labelled, find_leaves(embedding, labelled.X), seed + 2)
        return cls(digest.hexdigest(), window.size, population, categories, detector, embedding, head)
