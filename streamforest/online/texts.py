"""The texts of categories and tags, for parts that keep only their hashes."""

from collections.abc import Callable, Mapping

import numpy as np

from streamforest.online.rows import Objects
from streamforest.trees.tables import Floats

_SPARE_TEXTS = 16_384  # So many that nothing needs may be kept, so that a search for those is rare.


class Texts:
    def __init__(self, by_hash: Mapping[float, str] | None = None) -> None:
        self.by_hash = dict(by_hash or {})
        self._most_texts = _SPARE_TEXTS

    def add(self, hashes: Floats, texts: Objects | None) -> None:
        """Of the same shape. A missing value has no text."""
        if texts is not None:
            has_text = texts.astype(np.bool_)
            self.by_hash.update(zip(hashes[has_text].tolist(), texts[has_text].tolist(), strict=True))

    def find(self, *hashes: Floats) -> dict[float, str]:
        """Those that are known."""
        distinct = np.unique(np.concatenate([each.ravel() for each in hashes])).tolist()
        return {code: self.by_hash[code] for code in distinct if code in self.by_hash}

    def spell(self, hashes: Floats) -> Objects | None:
        """Of (n_rows, n_categories), as `Rows` has them."""
        if not hashes.shape[1]:
            return None
        return np.fromiter(map(self.by_hash.get, hashes.ravel().tolist()), object, hashes.size).reshape(hashes.shape)

    def prune(self, list_needed: Callable[[], list[Floats]]) -> None:
        if len(self.by_hash) > self._most_texts:
            self.by_hash = self.find(*list_needed())
            self._most_texts = 2 * len(self.by_hash) + _SPARE_TEXTS
