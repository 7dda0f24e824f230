"""Each entity's latest `tags`. Rows hold a hash of theirs, as they do for a category."""

from functools import lru_cache

import msgspec
import numpy as np

from streamforest.jit import kernel_in_place
from streamforest.online.stage import Part, Share, Stage, Table
from streamforest.online.step import Step, StepTable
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
            return
        self._texts.prune(lambda: [self._hashes.array])
        texts = step.rows.tag_texts
        self._texts.by_hash |= {code: texts[code] for code in np.unique(step.rows.tags).tolist() if code in texts}
        _follow(self._hashes.array, step.rows.tags, step.table)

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
def _follow(latest: Floats, tags: Floats, step: StepTable) -> None:
    """A row without tags has its entity's."""
    for row in range(len(step)):
        slot = step.slots[row]
        step.earlier_tags[row] = latest[slot]
        if tags[row] != NO_TAGS:
            latest[slot] = tags[row]
        step.tags[row] = latest[slot]
