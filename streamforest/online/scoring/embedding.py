"""A job's embeddings: the one that it publishes, and the one that its head reads."""

import hashlib
from dataclasses import dataclass
from typing import Self

from streamforest.categories import Category, encode_ranks
from streamforest.embed.growth import MOST_FEATURES, grow_neighbour_forest
from streamforest.trees.forest import Forest
from streamforest.trees.leaves import Leaves, find_leaves
from streamforest.trees.random_splits import grow_random_forest
from streamforest.trees.tables import Floats

# Programs downstream rely on these two: 32 leaves, each from 0 to 31.
_TREES = 32
_DEPTH = 5
_RANDOM_SAMPLE = 1_024  # Rows for each random tree.


@dataclass(frozen=True, eq=False)
class Embedding:
    """It owns its encoding of categories, so that a row's leaves never change within a version."""

    version: str
    categories: tuple[Category, ...]
    forest: Forest

    @classmethod
    def grow(cls, categories: tuple[Category, ...], rows: Floats) -> Self:
        """One to publish, in which like rows share leaves."""
        version = hashlib.sha256(rows.tobytes()).hexdigest()[:12]
        seed = int(version, 16)
        if rows.shape[1] > MOST_FEATURES:
            return cls.grow_random(version, categories, rows, seed)
        forest = grow_neighbour_forest(encode_ranks(categories, rows), n_trees=_TREES, max_depth=_DEPTH, seed=seed)
        return cls(version, categories, forest)

    @classmethod
    def grow_random(cls, version: str, categories: tuple[Category, ...], rows: Floats, seed: int) -> Self:
        """Far quicker, as a head's must be, since that is regrown with every model."""
        X = encode_ranks(categories, rows)
        grown = grow_random_forest(X, n_trees=_TREES, sample_size=_RANDOM_SAMPLE, max_depth=_DEPTH, seed=seed)
        return cls(version, categories, grown.forest)

    def apply(self, features: Floats) -> Leaves:
        return find_leaves(self.forest, encode_ranks(self.categories, features))
