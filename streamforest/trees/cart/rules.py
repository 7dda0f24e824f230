"""How supervised trees are grown."""

from typing import NamedTuple

UNLIMITED = 1 << 40

# How a feature's threshold is found.
EXACT = 0  # Every one is tried.
ZOOMED = 1  # Large nodes try a grid, then look closely around the best point of the best feature.
RANDOM = 2

# The measure of impurity.
SQUARES = 0  # Squared error for numbers, and Gini for classes.
ENTROPY = 1
POISSON = 2
ABSOLUTE = 3


class GrowthRules(NamedTuple):
    """Sizes count a sample's distinct rows. Weights and impurity decreases are shares of the sample's weight."""

    max_features: int = UNLIMITED
    thresholds: int = ZOOMED
    criterion: int = SQUARES
    max_depth: int = UNLIMITED
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_leaf_nodes: int = UNLIMITED
    ccp_alpha: float = 0.0

    def normalise(self) -> "GrowthRules":
        """With the types that kernels are compiled for, and with the limits that others imply."""
        rules = GrowthRules._make(
            kind(value) for kind, value in zip(GrowthRules.__annotations__.values(), self, strict=True)
        )
        return rules._replace(
            max_depth=min(rules.max_depth, rules.max_leaf_nodes - 1),
            min_samples_split=max(rules.min_samples_split, 2 * rules.min_samples_leaf, 2),
        )
