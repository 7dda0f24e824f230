"""A proposed job, apart from where it reads."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple


class ProposedField(NamedTuple):
    settings: dict[str, Any]  # As a job file has them.
    remark: str


@dataclass
class Proposal:
    time: str | None = None
    day_first: bool | None = None
    where: dict[str, Any] = field(default_factory=dict)
    entity: list[str] = field(default_factory=list)
    every: str | None = None
    every_remark: str = ""
    fields: dict[str, ProposedField] = field(default_factory=dict)
    kept: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)  # The reason for each.

    def add(self, name: str, path: str | None, settings: dict[str, Any], remark: str) -> None:
        """A field that reads `path`. Its name gets a number if it is taken."""
        free_name = name
        number = 1
        while free_name in self.fields:
            number += 1
            free_name = f"{name}_{number}"
        source = {} if path in (None, free_name) else {"from": path}
        self.fields[free_name] = ProposedField(source | settings, remark)
