"""What leaves predict: class shares or mean targets. Most leaves hold one class, so only what is not zero is kept."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Self

import numpy as np
from numpy.typing import NDArray

from streamforest.errors import ModelError
from streamforest.jit import inline, kernel, kernel_in_place
from streamforest.trees.cart.growth import Samples
from streamforest.trees.forest import Forest
from streamforest.trees.leaves import Leaves, sum_leaves, visit_chunks
from streamforest.trees.tables import Floats, Table

Indices = NDArray[np.uint32]
_MOST_COLUMNS = 1 << 24  # Bounds what a stored model can make a prediction allocate.
_ROUNDING = 1e-12  # Of a share of the weight.
_ALL = np.empty((0, 0), np.bool_)  # In place of a choice of trees. None would be a second compilation.


@dataclass(frozen=True, eq=False)
class LeafValues:
    """A sparse (n_leaves, n_columns) matrix, by row. Every leaf has an entry."""

    start: Indices  # (n_leaves + 1,)
    column: Indices
    value: Floats
    n_columns: int

    def __post_init__(self) -> None:
        for name, dtype in {"start": np.uint32, "column": np.uint32, "value": np.float64}.items():
            array = np.array(getattr(self, name), dtype).ravel()
            array.flags.writeable = False
            object.__setattr__(self, name, array)
        start = self.start
        if not (
            len(start) > 1
            and start[0] == 0
            and start[-1] == len(self.column) == len(self.value)
            and (start[:-1] < start[1:]).all()
            and self.column.max() < self.n_columns <= _MOST_COLUMNS
        ):
            raise ModelError("the leaves' values do not form a matrix")

    @classmethod
    def of(cls, samples: Samples, leaf_end: NDArray[np.int64], y: Floats, n_classes: int) -> Self:
        """From samples sorted by leaf. `y` is as in `Targets`."""
        room = y.shape[1] * (int(samples.start[-1]) if n_classes else len(leaf_end))
        start = np.zeros(len(leaf_end) + 1, np.uint32)
        column = np.empty(room, np.uint32)
        value = np.empty(room)
        _summarise(samples, leaf_end, y, np.full(n_classes, -1), start, column, value)
        return cls(start, column[: start[-1]], value[: start[-1]], n_classes or y.shape[1])

    @classmethod
    def of_medians(cls, samples: Samples, leaf_end: NDArray[np.int64], y: Floats) -> Self:
        """As `of`, for absolute error."""
        return cls.from_dense(_find_medians(samples, leaf_end, y))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        offsets = accumulate((len(part.value) for part in parts), initial=0)
        starts = [part.start[1:] + offset for part, offset in zip(parts, offsets, strict=False)]
        start = np.concatenate([parts[0].start[:1], *starts])
        columns = [part.column for part in parts]
        values = [part.value for part in parts]
        return cls(start, np.concatenate(columns), np.concatenate(values), parts[0].n_columns)

    @classmethod
    def from_dense(cls, values: Floats) -> Self:
        n_leaves, n_columns = values.shape
        start = np.arange(n_leaves + 1, dtype=np.uint32) * np.uint32(n_columns)
        return cls(start, np.tile(np.arange(n_columns, dtype=np.uint32), n_leaves), values, n_columns)

    @classmethod
    def from_shares(cls, shares: Floats) -> Self:
        """As `from_dense`, without the zeros."""
        is_kept = shares != 0
        is_kept[:, 0] |= ~is_kept.any(axis=1)
        start = np.cumsum(np.append(0, is_kept.sum(axis=1)))
        return cls(start, is_kept.nonzero()[1].astype(np.uint32), shares[is_kept], shares.shape[1])

    def as_dense(self) -> Floats:
        values = np.zeros((len(self), self.n_columns))
        values[np.arange(len(self)).repeat(np.diff(self.start)), self.column] = self.value
        return values

    def __len__(self) -> int:
        return len(self.start) - 1

    def take(self, first_leaf: int, end_leaf: int) -> Self:
        start = self.start[first_leaf : end_leaf + 1]
        entries = slice(start[0], start[-1])
        return type(self)(start - start[0], self.column[entries], self.value[entries], self.n_columns)

    def as_votes(self) -> Self:
        """One for each leaf's likeliest class, or the first of those that tie."""
        leaf_of_entry = np.arange(len(self)).repeat(np.diff(self.start))
        order = np.lexsort((self.column, -self.value, leaf_of_entry))
        winners = self.column[order[self.start[:-1]]]
        return type(self)(np.arange(len(self) + 1, dtype=np.uint32), winners, np.ones(len(self)), self.n_columns)

    def sum(self, forest: Forest, X: Table, n_threads: int) -> Floats:
        """(n_rows, n_columns): the sum over the leaves that each row reaches."""
        if self.n_columns == 1:
            return sum_leaves(forest, X, self.value, n_threads)[:, None]
        return self.sum_chosen(forest, X, None, n_threads)

    def sum_chosen(self, forest: Forest, X: Table, chosen: NDArray[np.bool_] | None, n_threads: int) -> Floats:
        """As `sum`, over the trees that `chosen` (n_trees, n_rows) marks for each row, or over all."""
        if len(self) != forest.n_leaves:
            raise ValueError(f"expected values for {forest.n_leaves} leaves")
        if chosen is not None and chosen.shape != (forest.n_trees, X.shape[0]):
            raise ValueError("expected a choice for each tree and row")

        def add_chunk(first_row: int, rows: Floats, leaves: Leaves, out: Floats) -> None:
            chosen_here = _ALL if chosen is None else chosen[:, first_row : first_row + len(rows)].copy()
            _add_entries(forest.leaf_start, self.start, self.column, self.value, leaves, out, chosen_here)

        totals = np.zeros((X.shape[0], self.n_columns))
        visit_chunks(forest, X, add_chunk, totals, n_threads)
        return totals


@kernel_in_place
def _summarise(
    samples: Samples,
    leaf_end: NDArray[np.int64],
    y: Floats,
    class_entry: NDArray[np.int64],
    start: Indices,
    column: Indices,
    value: Floats,
) -> None:
    """Fills `start`, `column` and `value`. `class_entry` is each class's latest entry, and is empty for numbers."""
    first = n_entries = 0
    for leaf in range(len(leaf_end)):
        rows = samples.rows[first : leaf_end[leaf]]
        weights = samples.weights[first : leaf_end[leaf]]
        total_weight = 0.0
        for index in range(len(rows)):
            total_weight += weights[index]
        if len(class_entry) == 0:
            for output in range(y.shape[1]):
                column[n_entries] = output
                value[n_entries] = _weighted_mean(y[:, output], rows, weights, total_weight)
                n_entries += 1
        else:
            first_entry = n_entries
            for output in range(y.shape[1]):
                for index in range(len(rows)):
                    code = int(y[rows[index], output])
                    if class_entry[code] < first_entry:
                        class_entry[code] = n_entries
                        column[n_entries] = code
                        value[n_entries] = 0
                        n_entries += 1
                    value[class_entry[code]] += weights[index]
            for entry in range(first_entry, n_entries):
                value[entry] /= total_weight
        start[leaf + 1] = n_entries
        first = leaf_end[leaf]


@inline
def _weighted_mean(targets: Floats, rows: Indices, weights: Floats, total_weight: float) -> float:
    """Measured from the first row, so that equal targets give exactly their value."""
    base: float = targets[rows[0]]
    shift = 0.0
    for index in range(len(rows)):
        shift += weights[index] / total_weight * (targets[rows[index]] - base)
    return base + shift


@kernel
def _find_medians(samples: Samples, leaf_end: NDArray[np.int64], y: Floats) -> Floats:
    """Where exactly half of the weight lies below a gap between targets, the median is the gap's middle."""
    medians = np.empty((len(leaf_end), y.shape[1]))
    first = 0
    for leaf in range(len(leaf_end)):
        for output in range(y.shape[1]):
            targets = y[:, output][samples.rows[first : leaf_end[leaf]]]
            order = np.argsort(targets)
            weight_so_far = np.cumsum(samples.weights[first : leaf_end[leaf]][order])
            shares = weight_so_far / weight_so_far[-1]
            low = targets[order[np.searchsorted(shares, 0.5 - _ROUNDING)]]
            high = targets[order[np.searchsorted(shares, 0.5 + _ROUNDING)]]
            medians[leaf, output] = low / 2 + high / 2
        first = leaf_end[leaf]
    return medians


@kernel
def _add_entries(
    leaf_start: NDArray[np.int64],
    start: Indices,
    column: Indices,
    value: Floats,
    leaves: Leaves,
    totals: Floats,
    chosen: NDArray[np.bool_],
) -> None:
    for tree in range(len(leaves)):
        firsts = start[leaf_start[tree] :]
        ends = start[leaf_start[tree] + 1 :]
        for row in range(len(totals)):
            entry = np.uint64(firsts[leaves[tree, row]])
            end = ends[leaves[tree, row]]
            while True:  # Every leaf has an entry, and most have only one.
                amount = value[entry]
                if len(chosen):
                    amount *= chosen[tree, row]  # A branch on the choice would often be mispredicted.
                totals[row, column[entry]] += amount
                entry += np.uint64(1)
                if entry == end:
                    break
