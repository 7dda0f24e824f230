"""Ranking values among a feature's sorted thresholds, in a search tree whose nodes are a cache line each."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import inline
from streamforest.trees.tables import Floats
from streamforest.trees.vectors import LINE_WORDS, allocate_lines, count_below

_FAN_OUT = LINE_WORDS + 1
_MOST_LEVELS = 12  # Enough for more thresholds than a forest can have.


class SearchTrees(NamedTuple):
    start: NDArray[np.int64]  # (n_trees + 1,), in lines.
    thresholds: Floats  # Full trees, level by level.

    @staticmethod
    def build(thresholds: Floats, counts: NDArray[np.int64]) -> "SearchTrees":
        """Each tree takes its count of the thresholds, which are sorted.

        Written in base `_FAN_OUT`, a threshold's rank (from 1) is its path from the root, followed by zeros.
        """
        tree = np.arange(len(counts)).repeat(counts)
        rank = np.arange(len(thresholds)) - (np.cumsum(counts) - counts)[tree] + 1
        powers = _FAN_OUT ** np.arange(_MOST_LEVELS)
        nodes_above = (powers - 1) // LINE_WORDS
        n_levels = np.searchsorted(powers, counts, "right")
        start = np.cumsum(np.append(0, nodes_above[n_levels]))
        n_zeros = np.searchsorted(powers, np.gcd(rank, powers[-1]), "right") - 1
        node, place = np.divmod(rank // powers[n_zeros], _FAN_OUT)
        level = n_levels[tree] - 1 - n_zeros
        line = start[tree] + nodes_above[level] + node
        nodes = allocate_lines(start[-1]).view(np.float64)
        nodes.fill(np.inf)
        nodes[line * LINE_WORDS + place - 1] = thresholds
        return SearchTrees(start, nodes)


@inline
def rank_values(search: SearchTrees, tree: int, values: Floats, ranks: NDArray[np.int64]) -> None:
    """How many of the tree's thresholds each value exceeds. All go down a level together, so none waits for another."""
    root = search.start[tree]
    n_nodes = search.start[tree + 1] - root
    nodes = ranks
    for row in range(len(values)):
        nodes[row] = 1 + count_below(search.thresholds, root, values[row])
    while nodes[0] < n_nodes:
        for row in range(len(values)):
            nodes[row] = nodes[row] * _FAN_OUT + 1 + count_below(search.thresholds, root + nodes[row], values[row])
    for row in range(len(values)):
        ranks[row] = nodes[row] - n_nodes
