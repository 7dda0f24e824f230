"""What a job reads of a record, so that the rest need not be converted."""

import re
from collections.abc import Sequence
from typing import Any

_STEP = re.compile(r"[.\[\]]")


class Wanted:
    """Without any paths, everything is wanted.

    A name counts wherever a path has it. That may convert a namesake at another depth, but never too little.
    """

    def __init__(
        self, numbers: Sequence[str] = (), others: Sequence[str] = (), time: str | None = None, kept: Sequence[str] = ()
    ) -> None:
        paths = [*numbers, *others, *kept]
        self.kept = kept
        self.numbers = numbers
        self.time = time
        self.is_everything = not paths
        # The keys that the paths may start with. A dot may be a part of a key.
        self.first_keys = {*paths, *(path[: step.start()] for path in paths for step in _STEP.finditer(path))}
        self._names = "".join(f".{_STEP.sub('.', path)}." for path in paths)

    def has(self, name: str) -> bool:
        return self.is_everything or f".{_STEP.sub('.', name)}." in self._names

    def is_time(self, name: str) -> bool:
        return self.is_everything or f".{self.time or ''}".endswith(f".{name}")

    def is_kept(self, name: str) -> bool:
        """Then all that lies within it is wanted too. So may be any element, or any entry of a map."""
        return any(name in _STEP.split(path) for path in self.kept)

    def is_number(self, name: str) -> bool:
        return any(f".{path}".endswith(f".{name}") for path in self.numbers)


def find_holder(record: Any, path: str) -> tuple[dict[str, Any], str] | None:
    """The object that has the path's value, and its key there.

    >>> find_holder({"after": {"amount": 3}}, "after.amount")
    ({'amount': 3}, 'amount')
    """
    while isinstance(record, dict):
        if path in record:
            return record, path
        key, _, path = path.partition(".")
        record = record.get(key)
    return None
