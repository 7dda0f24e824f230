"""What a job says of its fields, and of the records that it wants."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

from msgspec import Meta, field

from streamforest.errors import JobError
from streamforest.job.sections import Duration, Plugin, Section

MAX_FIELDS = 2_000
MAX_PATH_PARTS = 32
_PLAIN_TAKES = "last", "mean", "sum", "min", "max", "count", "share", "distinct"
_TRAILING_TAKES = {  # Each with what a reason says between the value and the span.
    "count": "",
    "sum": "",
    "share": "",
    "distinct": " different",
    "mean": " on average",
    "min": " at the lowest",
    "max": " at the highest",
}
_SHORTEST_SPAN = 0.001  # Seconds. Kafka's timestamps are no finer.
_LONGEST_SPAN = 366 * 86_400
_PERCENTILE = re.compile(r"p(\d\d?(\.\d{1,6})?)")

Value = str | int | float | bool | None  # None stands for a record that has no value there.


class Condition(Section, frozen=True):
    """All of its parts must hold. A range includes its ends."""

    min: float | None = None
    max: float | None = None
    prefix: str | None = None
    excluded: Value | list[Value] = field(default_factory=list, name="not")


Where = dict[str, Value | list[Value] | Condition]  # By path. A list holds if any of its values does.


class Field(Section, frozen=True):
    type: Literal["number", "counter", "category", "vector"] = "number"
    size: Annotated[int, Meta(ge=1, le=MAX_FIELDS)] | None = None
    direction: Literal["both", "up", "down"] = "both"
    min_change: Annotated[float, Meta(ge=0)] = 0.0
    limit: float | None = None
    source: str | None = field(default=None, name="from")
    where: Where = field(default_factory=dict)
    by: str | list[str] | None = None
    take: str | None = None
    over: Duration | None = None
    function: str | Plugin | None = None
    of: str | list[str] | None = None

    @property
    def plugin(self) -> Plugin | None:
        return Plugin.of(self.function)

    @property
    def by_paths(self) -> tuple[str, ...]:
        return as_paths(self.by)

    @property
    def percentile(self) -> float | None:
        """From 0 to 100, if that is what it takes."""
        match = _PERCENTILE.fullmatch(self.take or "")
        return float(match[1]) if match else None

    @property
    def is_shaped(self) -> bool:
        return bool(self.source or self.where or self.by or self.take or self.of)

    @property
    def unit(self) -> str:
        """What follows its value in a reason, as in "6 different in an hour"."""
        if self.take and self.over:
            return f"{_TRAILING_TAKES[self.take]} in {self.over.phrase()}"
        return "/s" if self.type == "counter" else ""

    def find_path(self, name: str) -> str | None:
        """Where records hold it. A count or a share needs no value, and nor does a function of other fields."""
        if self.of:
            return None
        return self.source or (None if self.take in ("count", "share") else name)

    def list_inputs(self, name: str) -> tuple[str, ...]:
        """The fields that its function reads."""
        return as_paths(self.of) or (name,)


def as_paths(setting: str | list[str] | None) -> tuple[str, ...]:
    return (setting,) if isinstance(setting, str) else tuple(setting or ())


def shorten_paths(paths: Sequence[str]) -> Sequence[str]:
    """`tags.path` is shown as `path`, unless another ends the same."""
    ends = [path.rpartition(".")[2] for path in paths]
    return [end if ends.count(end) == 1 else path for end, path in zip(ends, paths, strict=True)]


def check_field(name: str, settings: Field, *, has_buckets: bool) -> None:
    problem = (
        _find_type_problem(settings)
        or _find_span_problem(settings, has_buckets)
        or _find_take_problem(settings, has_buckets)
    )
    if problem:
        raise JobError(f"field {name!r}: {problem}")
    check_field_name(name)
    check_where(settings.where)


def check_functions(fields: Mapping[str, Field]) -> None:
    """Functions run in the order of the fields, so each can read only the results of earlier ones."""
    uncomputed = {name for name, settings in fields.items() if settings.function}
    for name, settings in fields.items():
        if problem := _find_function_problem(settings) or _find_input_problem(settings, fields, uncomputed):
            raise JobError(f"field {name!r}: {problem}")
        uncomputed.discard(name)


def _find_function_problem(settings: Field) -> str | None:
    if settings.plugin is None:
        return None if settings.of is None else "`of` lists what a `function` reads, and needs one"
    if settings.type not in ("number", "vector"):
        return f"a `function` gives a number or a vector, not a {settings.type}"
    if settings.take:
        return "a `function` has no `take`: give that to another field, and name it in `of`"
    if settings.of and (settings.source or settings.where):
        return "with `of` it reads other fields, so it has no `from` or `where`"
    return None


def _find_input_problem(settings: Field, fields: Mapping[str, Field], uncomputed: set[str]) -> str | None:
    for name in as_paths(settings.of):
        if name not in fields:
            return f"`of` names {name!r}, which is not one of the job's `fields`"
        if name in uncomputed:
            return f"`of` names {name!r}, which has a function itself, so it must be listed before this field"
        if fields[name].type == "category":
            return f"`of` names the category {name!r}, but a function reads only numbers"
        if fields[name].by_paths != settings.by_paths:
            return f"it needs the same `by` as {name!r}, which it reads"
    return None


def _find_type_problem(settings: Field) -> str | None:
    if (settings.type == "vector") != (settings.size is not None):
        return "a vector needs a `size`, and no other type takes one"
    if settings.type == "category" and (settings.direction != "both" or settings.min_change):
        return "a category has no `direction` or `min_change`"
    if settings.limit is not None and (settings.type == "category" or not math.isfinite(settings.limit)):
        return "`limit` is a finite number, and a category has none"
    return None


def _find_span_problem(settings: Field, has_buckets: bool) -> str | None:
    if settings.over is None:
        return None
    if has_buckets:
        return "`over` looks back from each record, and `every` makes buckets: leave out one of them"
    if settings.take not in _TRAILING_TAKES:
        return f"`over` needs a `take` that is one of {', '.join(_TRAILING_TAKES)}"
    if settings.type in ("counter", "category"):
        return f"`over` gives a number, so leave out `type: {settings.type}`"
    if not _SHORTEST_SPAN <= settings.over <= _LONGEST_SPAN:
        return "`over` is from a millisecond to a year"
    return None


def _find_take_problem(settings: Field, has_buckets: bool) -> str | None:
    if settings.take is None:
        return None
    if settings.take not in _PLAIN_TAKES and settings.percentile is None:
        return f"`take` is one of {', '.join(_PLAIN_TAKES)}, or a percentile such as p95"
    if not (has_buckets or settings.over):
        return "`take` needs `every` in the job, such as `every: 1m`, or `over` in the field, such as `over: 10m`"
    if settings.type in ("counter", "category") and settings.take != "last":
        return f"a {settings.type} takes only its `last` value, so leave out `take` or `type`"
    if settings.type == "vector" and settings.take in ("count", "share", "distinct"):
        return f"`take: {settings.take}` gives one number, not a vector"
    if settings.take == "share" and not settings.where:
        return "`take: share` needs a `where`, which says what it is the share of"
    return None


def check_where(where: Where) -> None:
    for path, test in where.items():
        if test == [] or test == Condition():
            raise JobError(f"`where` says nothing of {path!r}: give a value, a list, or min, max, prefix or not")
        if isinstance(test, Condition) and test.min is not None and test.max is not None and not test.min <= test.max:
            raise JobError(f"`where` has a `min` over its `max` for {path!r}, so no record would pass")


def is_field_name(path: str) -> bool:
    return bool(re.fullmatch(r'[^"\\\x00-\x1f\ud800-\udfff]+', path)) and path.count(".") < MAX_PATH_PARTS


def check_field_name(path: str) -> None:
    if not is_field_name(path):
        raise JobError(
            f"{path!r} cannot name a field: a name has 1 to {MAX_PATH_PARTS} dotted parts, "
            "and no double quote, backslash or control character. For a file's column, write spaces in their place"
        )
