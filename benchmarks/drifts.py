"""Labelled streams whose concept changes, from the generators that the literature on drift uses."""

from itertools import islice

import numpy as np
from river.datasets import synth

from benchmarks.common import load

N_CONCEPTS = 4
CONCEPT_ROWS = 12_500
N_ROWS = N_CONCEPTS * CONCEPT_ROWS


def draw(generators):
    """An equal share of the rows from each generator in turn."""
    pairs = [pair for generator in generators for pair in islice(generator, N_ROWS // len(generators))]
    X = np.array([list(fields.values()) for fields, _ in pairs], np.float64)
    y = np.array([label for _, label in pairs], int)
    return X, y


def make_streams(folder):
    concepts = range(N_CONCEPTS)
    return {
        "Elec2": load(folder / "supervised" / "drift_elec2.npz"),
        "SEA, abrupt": draw([synth.SEA(variant, noise=0.1, seed=variant) for variant in concepts]),
        "Agrawal, abrupt": draw([synth.Agrawal(function, seed=function, perturbation=0.05) for function in concepts]),
        "rotating hyperplane": draw([synth.Hyperplane(0, n_drift_features=10, mag_change=0.001)]),
        "waveform, no drift": draw([synth.Waveform(seed=0)]),
        "random tree, no drift": draw(
            [synth.RandomTree(0, 0, n_num_features=8, n_cat_features=0, max_tree_depth=8, first_leaf_level=5)]
        ),
    }
