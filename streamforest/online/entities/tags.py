"""Each entity's latest `tags`. Rows hold a hash of theirs, as they do for a category."""

from functools import lru_cache

import msgspec
import numpy as np

from streamforest.jit import kernel_in_place
from streamforest.online.rows import Indices
from streamforest.online.stage import Part, Share, Stage, Table
from streamforest.online.step import Step
from streamforest.online.texts import Texts
from streamforest.records.naming import NO_TAGS
from streamforest.trees.tables import Floats


class Tags(Stage):
    name = "tags"

    def __init__(self, *, has_tags: bool) -> None:
        super().__init__()
        self._hashes = Table(np.float64)
        if has_tags:
            self.by_entity["hashes"] = self._hashes
        self._texts = Texts()

    def read(self, code: float) -> dict[str, str]:
        return dict(_parse(self._texts.by_hash.get(code, "{}")))

    def read_latest(self, slot: int) -> dict[str, str]:
        return self.read(float(self._hashes.array[slot])) if self.by_entity else {}

    def process(self, step: Step) -> None:
        if step.rows.tags is None:
            step.tags = step.earlier_tags = np.zeros(len(step))
            return
        self._texts.prune(lambda: [self._hashes.array])
        texts = step.rows.tag_texts
        self._texts.by_hash |= {code: texts[code] for code in np.unique(step.rows.tags).tolist() if code in texts}
        step.tags = step.rows.tags.copy()
        step.earlier_tags = np.empty(len(step))
        _follow(self._hashes.array, step.slots, step.tags, step.earlier_tags)

    def snapshot(self, share: Share) -> Part:
        part = super().snapshot(share)
        return part | {"texts": self._texts.find(part["hashes"])} if part else part

    def restore(self, share: Share, part: Part) -> None:
        super().restore(share, part)
        for code, text in part.get("texts", {}).items():
            _parse(text)  # Fails now, if it is damaged.
            self._texts.by_hash[float(code)] = text


@lru_cache(1_024)
def _parse(text: str) -> dict[str, str]:
    return msgspec.json.decode(text, type=dict[str, str])


@kernel_in_place
def _follow(latest: Floats, slots: Indices, tags: Floats, earlier_tags: Floats) -> None:
    """A row without tags has its entity's."""
    for row in range(len(slots)):
        earlier_tags[row] = latest[slots[row]]
        if tags[row] != NO_TAGS:
            latest[slots[row]] = tags[row]
        tags[row] = latest[slots[row]]
