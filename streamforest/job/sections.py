"""The sections of a job, apart from its fields."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

import msgspec
from msgspec import Meta, field

from streamforest.errors import JobError

_SECONDS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 604_800}
_UNIT_NAMES = {
    "s": ("a second", "seconds"),
    "m": ("a minute", "minutes"),
    "h": ("an hour", "hours"),
    "d": ("a day", "days"),
}
# Of `output.keep`. Within both limits, the paths take at most half of the 8 KiB that a record's kept values may have.
_MOST_KEPT = 32
_LONGEST_KEPT_PATH = 120
_IMPORT_PATH = re.compile(r"\w+(\.\w+)*:\w+(\.\w+)*")
_ENTRY_POINT = re.compile(r"[\w.-]+")
_SEAL = re.compile(r"#[0-9a-f]{16}")
_ESTIMATORS = "bagging", "random_forest", "extra_trees"

OMITTED = "_omitted"  # Among a record's kept values, the list of those that had to be left out.

Format = Literal["json", "msgpack"]
Task = Literal["classes", "rare", "regression"]


class Duration(float):
    """Seconds. A job file gives a number of seconds, or a number and a unit, such as `15m`."""

    @classmethod
    def parse(cls, value: object) -> Self:
        match = re.fullmatch(r"(\d{1,12}(?:\.\d+)?) ?([smhdw]?)", str(value))
        if not match or float(match[1]) == 0:
            raise ValueError("Expected a positive duration such as 90s, 15m, 12h or 7d")
        return cls(float(match[1]) * _SECONDS[match[2] or "s"])

    def phrase(self) -> str:
        """In the largest unit that fits exactly.

        >>> [Duration.parse(text).phrase() for text in ("60m", "90m", "0.5")]
        ['an hour', '90 minutes', '0.5 seconds']
        """
        letter = next((letter for letter in "dhm" if self % _SECONDS[letter] == 0), "s")
        count = self / _SECONDS[letter]
        one, several = _UNIT_NAMES[letter]
        return one if count == 1 else f"{count:,.12g} {several}"


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Plugin(Section, frozen=True):
    """The user's own code. In stored data it is *sealed*: a hash that tells it from others, and names nothing."""

    name: str = field(name="plugin")  # An import path, or an entry point.
    settings: dict[str, Any] = field(default_factory=dict)
    timeout: Duration = Duration.parse("1m")  # For each call.

    def __post_init__(self) -> None:
        if not (self.is_import_path or self.is_sealed or _ENTRY_POINT.fullmatch(self.name)):
            raise JobError(f"{self.name!r} is neither an import path, `package.module:name`, nor an entry point's name")
        if ".py:" in self.name:
            raise JobError(f"a plugin is named by its module, not its file: write {self.name.replace('.py:', ':')!r}")
        try:
            msgspec.json.encode(self.settings, order="sorted")
        except TypeError:
            raise JobError("`settings` may hold only plain values, lists, and mappings whose keys are text") from None

    @classmethod
    def of(cls, setting: "str | Plugin | None", built_in: Sequence[str] = ()) -> "Plugin | None":
        """None for no setting, or one of our own names. Beside those, a bare word is more likely a slip than a name."""
        if not isinstance(setting, str):
            return setting
        if setting in built_in:
            return None
        if built_in and not _IMPORT_PATH.fullmatch(setting):
            raise JobError(
                f"{setting!r} is not one of {', '.join(built_in)}; a plugin is `package.module:name`, "
                "or `{plugin: name}` for an entry point"
            )
        return cls(setting)

    @property
    def is_import_path(self) -> bool:
        return bool(_IMPORT_PATH.fullmatch(self.name))

    @property
    def is_sealed(self) -> bool:
        return bool(_SEAL.fullmatch(self.name))

    @property
    def seal(self) -> str:
        """Of all that decides its results, but for the code itself."""
        if self.is_sealed:
            return self.name
        meaning = msgspec.json.encode([self.name, self.settings], order="sorted")
        return "#" + hashlib.blake2b(meaning, digest_size=8).hexdigest()

    @property
    def folder(self) -> str | None:
        """Where to look for its module, after the installed ones."""
        return None

    def relative_to(self, folder: Path) -> "Plugin":
        return _PluginOfFile(self.name, self.settings, self.timeout, job_folder=str(folder.absolute()))


class _PluginOfFile(Plugin, frozen=True, kw_only=True):
    """One that a job file names. Its module may lie beside that file."""

    job_folder: str

    @property
    def folder(self) -> str:
        return self.job_folder


class SchemaRegistry(Section, frozen=True):
    url: str
    username: str | dict[str, str] | None = None
    password: str | dict[str, str] | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"https?://[^@\s]+", self.url):
            raise JobError(
                "`url` starts with http:// or https://, and holds no password: use `username` and `password`"
            )


class Input(Section, frozen=True):
    topic: str | None = None
    format: Literal["json", "msgpack", "avro", "influx", "otlp", "protobuf"] = "json"
    schema_registry: SchemaRegistry | None = None
    descriptor: Annotated[str, Meta(min_length=1)] | None = None
    message: Annotated[str, Meta(min_length=1)] | None = None

    def __post_init__(self) -> None:
        if self.format == "avro" and not self.schema_registry:
            raise JobError("`format: avro` needs a `schema_registry`")
        if self.format == "protobuf" and bool(self.schema_registry) == bool(self.descriptor):
            raise JobError("`format: protobuf` needs either a `schema_registry` or a `descriptor`")
        if self.schema_registry and self.format not in ("avro", "protobuf", "json"):
            raise JobError("a `schema_registry` is for `format: avro`, `protobuf` or `json`")
        if self.descriptor and self.format != "protobuf":
            raise JobError("a `descriptor` is for `format: protobuf`")
        if self.message and not self.descriptor:
            raise JobError("`message` names a type in a `descriptor`, and needs one")

    def relative_to(self, folder: Path) -> Self:
        if self.descriptor is None:
            return self
        return msgspec.structs.replace(self, descriptor=str(folder.absolute() / self.descriptor))


class Output(Section, frozen=True):
    topic: str | None = None
    format: Format = "json"
    embedding: bool = False
    rebuild_embedding: bool = False
    keep: Annotated[list[Annotated[str, Meta(max_length=_LONGEST_KEPT_PATH)]], Meta(max_length=_MOST_KEPT)] = []
    headers: bool = True

    def __post_init__(self) -> None:
        if OMITTED in self.keep:
            raise JobError(f"{OMITTED!r} cannot be kept: results use that name for the fields that were left out")


class Seasons(Section, frozen=True):
    period: Literal["day", "week"] = "day"
    timezone: str = "UTC"

    def __post_init__(self) -> None:
        try:
            ZoneInfo(self.timezone)
        except (KeyError, ValueError, OSError):
            raise JobError(f"{self.timezone!r} is not a time zone, such as Europe/Berlin") from None


class Incidents(Section, frozen=True):
    sensitivity: Annotated[float, Meta(ge=-20, le=4)] = 0.0
    silence: bool = True
    max_delay: Duration = Duration.parse("15m")
    max_series: Annotated[int, Meta(ge=0, le=100_000)] = 200
    console: Annotated[str, Meta(pattern=r"^https?://[^@\s]*[^@\s/]$")] = "http://127.0.0.1:9465"


class Labels(Section, frozen=True):
    field: str
    task: Task = "classes"
    estimator: str | Plugin | None = None
    embedding: bool = True
    alerts: Literal["page", "flag", "none"] = "page"
    topic: str | None = None
    on: str | None = None
    negative_after: Duration | None = None
    max_age: Duration = Duration.parse("7d")
    max_records: Annotated[int, Meta(ge=1_000, le=20_000_000)] = 200_000

    def __post_init__(self) -> None:
        if not self.topic and (self.negative_after or self.on):
            raise JobError("`on` and `negative_after` are for late labels, and need `topic`")
        if self.negative_after and self.task == "regression":
            raise JobError("`negative_after` is for yes-or-no labels, not for regression")
        _ = self.plugin  # Refuses an unknown name.

    @property
    def plugin(self) -> Plugin | None:
        return Plugin.of(self.estimator, _ESTIMATORS)


class Window(Section, frozen=True):
    size: Annotated[int, Meta(ge=1_024, le=1_048_576)] = 16_384
    half_life: Duration = Duration.parse("1d")
    rebuild_every: Duration = Duration.parse("1h")
    relearn_after: Duration | None = None

    @property
    def relearn_seconds(self) -> float:
        return float(self.relearn_after or Duration.parse("1d"))


class Metrics(Section, frozen=True):
    host: Annotated[str, Meta(min_length=1)] = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65_535)] = 9464
