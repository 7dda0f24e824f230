"""Many small sorted maps in one array, each of which gives the sum or the extreme of a range of keys in log time.

They are treaps whose priorities are hashes of the keys. So a tree's shape, and the rounding of its sums, depend
only on what it holds. Nothing is deleted: trees are listed, and built again from the entries that are still wanted.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import as_int, inline, kernel_in_place
from streamforest.trees.sampling import scramble
from streamforest.trees.tables import Floats

ADD, LEAST, MOST = range(3)  # How a tree combines its values.
NO_NODE = 0  # The first node is never used, so that a new entity's zeros are empty trees.

NODE = np.dtype([("key", "i8"), ("value", "f8"), ("total", "f8"), ("left", "i4"), ("right", "i4")])

Roots = NDArray[np.int32]


class Arena(NamedTuple):
    nodes: NDArray[Any]
    n_used: NDArray[np.int64]  # (1,)
    path: NDArray[np.int32]  # A stack that any tree fits. Only its first few places are ever touched.

    @classmethod
    def empty(cls) -> "Arena":
        return cls(np.zeros(1, NODE), np.ones(1, np.int64), np.empty(1, np.int32))

    def with_room(self, n_new: int) -> "Arena":
        n_used = int(self.n_used[0])
        if n_used + n_new <= len(self.nodes):
            return self
        nodes = np.zeros(n_used + n_new, NODE)
        nodes[:n_used] = self.nodes[:n_used]
        return Arena(nodes, self.n_used, np.empty(len(nodes), np.int32))


class Entries(NamedTuple):
    """Of some trees, one after another, each in the order of its keys. The arrays may go on past the last."""

    sizes: NDArray[np.int32]  # By tree.
    keys: NDArray[np.int64]
    values: Floats


@inline
def combine(operation: int, first: float, second: float) -> float:
    if operation == ADD:
        return first + second
    return min(first, second) if operation == LEAST else max(first, second)


@inline
def find(nodes: NDArray[Any], root: int, key: int) -> int:
    """The key's node, or NO_NODE."""
    node = as_int(root)
    while node != NO_NODE and nodes[node].key != key:
        node = as_int(nodes[node].left if key < nodes[node].key else nodes[node].right)
    return node


@inline
def put(arena: Arena, root: int, operation: int, key: int, value: float) -> int:
    """Combine the value with that of the key, which may be new. Gives the root. There must be room for a node."""
    nodes = arena.nodes
    depth = 0
    node = as_int(root)
    while node != NO_NODE and nodes[node].key != key:
        arena.path[depth] = node
        depth += 1
        node = as_int(nodes[node].left if key < nodes[node].key else nodes[node].right)
    if node == NO_NODE:
        node = _make_node(arena, key, value)
    else:
        nodes[node].value = combine(operation, nodes[node].value, value)
    _refresh(nodes, operation, node)

    while depth and scramble(key) > scramble(nodes[arena.path[depth - 1]].key):
        depth -= 1
        _rotate_up(nodes, operation, node, arena.path[depth])
    while depth:
        depth -= 1
        parent = as_int(arena.path[depth])
        if key < nodes[parent].key:
            nodes[parent].left = node
        else:
            nodes[parent].right = node
        _refresh(nodes, operation, parent)
        node = parent
    return node


@inline
def reduce_range(nodes: NDArray[Any], root: int, operation: int, after: int, until: int) -> float:
    """Of the keys with `after < key <= until`. If there are none, a sum is 0 and an extreme is NaN."""
    top = as_int(root)
    while top != NO_NODE and not after < nodes[top].key <= until:
        top = as_int(nodes[top].right if nodes[top].key <= after else nodes[top].left)
    if top == NO_NODE:
        return 0.0 if operation == ADD else math.nan
    total: float = nodes[top].value
    node = nodes[top].left
    while node != NO_NODE:
        if nodes[node].key > after:
            total = _add_subtree(nodes, operation, combine(operation, total, nodes[node].value), nodes[node].right)
            node = nodes[node].left
        else:
            node = nodes[node].right
    node = nodes[top].right
    while node != NO_NODE:
        if nodes[node].key <= until:
            total = _add_subtree(nodes, operation, combine(operation, total, nodes[node].value), nodes[node].left)
            node = nodes[node].right
        else:
            node = nodes[node].left
    return total


def list_entries(arena: Arena, roots: Roots) -> Entries:
    most = int(arena.n_used[0])
    entries = Entries(np.zeros(len(roots), np.int32), np.empty(most, np.int64), np.empty(most))
    _list_entries(arena, roots, entries)
    return entries


@kernel_in_place
def _list_entries(arena: Arena, roots: Roots, entries: Entries) -> None:
    count = 0
    for tree in range(len(roots)):
        node = roots[tree]
        depth = 0
        while node != NO_NODE or depth:
            if node != NO_NODE:
                arena.path[depth] = node
                depth += 1
                node = arena.nodes[node].left
                continue
            depth -= 1
            visited = arena.nodes[arena.path[depth]]
            entries.keys[count] = visited.key
            entries.values[count] = visited.value
            entries.sizes[tree] += 1
            count += 1
            node = visited.right


@kernel_in_place
def build(arena: Arena, entries: Entries, operations: NDArray[np.int8], roots: Roots) -> None:
    """Fills `roots`, in linear time. There must be room for the entries."""
    nodes = arena.nodes
    spine = arena.path  # From the root to the largest key so far. These nodes' totals are yet to be found.
    start = 0
    for tree in range(len(roots)):
        depth = 0
        for place in range(start, start + entries.sizes[tree]):
            node = _make_node(arena, entries.keys[place], entries.values[place])
            while depth and scramble(nodes[node].key) > scramble(nodes[spine[depth - 1]].key):
                depth -= 1
                _refresh(nodes, operations[tree], spine[depth])
                nodes[node].left = spine[depth]
            if depth:
                nodes[spine[depth - 1]].right = node
            spine[depth] = node
            depth += 1
        roots[tree] = spine[0] if depth else NO_NODE
        while depth:
            depth -= 1
            _refresh(nodes, operations[tree], spine[depth])
        start += entries.sizes[tree]


@inline
def _make_node(arena: Arena, key: int, value: float) -> int:
    node = as_int(arena.n_used[0])
    arena.n_used[0] += 1
    arena.nodes[node].key = key
    arena.nodes[node].value = value
    return node


@inline
def _rotate_up(nodes: NDArray[Any], operation: int, node: int, parent: int) -> None:
    if nodes[node].key < nodes[parent].key:
        nodes[parent].left = nodes[node].right
        nodes[node].right = parent
    else:
        nodes[parent].right = nodes[node].left
        nodes[node].left = parent
    _refresh(nodes, operation, parent)
    _refresh(nodes, operation, node)


@inline
def _refresh(nodes: NDArray[Any], operation: int, node: int) -> None:
    with_left = _add_subtree(nodes, operation, nodes[node].value, nodes[node].left)
    nodes[node].total = _add_subtree(nodes, operation, with_left, nodes[node].right)


@inline
def _add_subtree(nodes: NDArray[Any], operation: int, total: float, subtree: int) -> float:
    return total if subtree == NO_NODE else combine(operation, total, nodes[subtree].total)
