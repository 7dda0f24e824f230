"""Results for a Python caller, in the order of their records: as dicts, or a member at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamforest.records.encode import Constant, ResultColumns, Sparse
from streamforest.records.inputs import find_library

_LACKING = Constant(None)


@dataclass(eq=False)
class Arranged:
    parts: list[ResultColumns]
    offsets: NDArray[np.int64] | None  # Of each result's record, part after part. None for buckets, which have many.
    is_in_order: bool = False  # If that is known.

    @classmethod
    def join(cls, groups: Sequence["Arranged"]) -> Self:
        offsets = [group.offsets for group in groups if group.offsets is not None]
        return cls([part for group in groups for part in group.parts], np.concatenate(offsets) if offsets else None)

    def list_dicts(self) -> list[dict[str, Any]]:
        return self._put_in_order(msgspec.to_builtins(list(chain.from_iterable(self.parts))))

    def has_member(self, name: str) -> bool:
        return any(name in part.members for part in self.parts)

    def read_member(self, name: str) -> list[Any]:
        """With None where a result lacks it."""
        values: list[Any] = []
        for part in self.parts:
            column = part.ids if name == "id" else part.members.get(name, _LACKING)
            if isinstance(column, Constant):
                values += [column.value] * len(part.ids)
            elif isinstance(column, Sparse):
                values += map(column.by_row.get, range(column.n_rows))
            else:
                values += column
        return self._put_in_order(values)

    def find_index(self, records: Any, first_offset: int) -> Any:
        """If the records are a pandas frame, the label of each result's row in it."""
        if find_library(records) != "pandas" or self.offsets is None:
            return None
        if len(self.offsets) == len(records):  # Each row has a result at least, so each has just one.
            return records.index
        return records.index.take(np.sort(self.offsets) - first_offset)

    @cached_property
    def _order(self) -> list[int] | None:
        """None if they are in order already."""
        if self.offsets is None or (self.offsets[1:] >= self.offsets[:-1]).all():
            return None
        order: list[int] = np.argsort(self.offsets, kind="stable").tolist()
        return order

    def _put_in_order(self, values: list[Any]) -> list[Any]:
        return values if self.is_in_order or self._order is None else list(map(values.__getitem__, self._order))
