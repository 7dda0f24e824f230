"""A job's settings, what follows from them, and the checks that span several keys."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo

import msgspec
from msgspec import Meta, field
from msgspec.structs import replace

from streamforest.errors import JobError
from streamforest.job.fields import (
    MAX_FIELDS,
    Field,
    Where,
    as_paths,
    check_field,
    check_field_name,
    check_functions,
    check_where,
    shorten_paths,
)
from streamforest.job.mistakes import explain_mistake, name_field
from streamforest.job.reading import read_settings
from streamforest.job.sections import (
    Duration,
    Incidents,
    Input,
    Labels,
    Metrics,
    Output,
    Plugin,
    Seasons,
    Section,
    Window,
)

_LONGEST_TOPIC = 230  # Kafka allows 249 characters, and the job's own topics add a suffix to its name.
_DEFAULT_GRACE = 60.0  # Seconds. Agents flush every 10 to 30, and retry.
_MOST_TAGS = 16  # Each is a label on every one of an incident's Prometheus series.
_LONGEST_BUCKET = 7 * 86_400  # Seconds. With longer ones, a series would take years to learn.
_DETECTORS = "anomaly_forest", "isolation_forest"


class Job(Section, frozen=True):
    """What to read, which fields to judge, and where results go.

    Make one with `from_file` or `from_dict`. Its attributes are the keys of the job file, and cannot be changed.

    Parameters
    ----------
    name : str
        Of the job, its consumer group and its topics.
    fields : list of str, or dict
        What to judge. The other parameters are the job file's other keys, which the manual's job page lists.

    Examples
    --------
    >>> job = Job.from_dict({"name": "hosts", "entity": "host", "fields": ["cpu", "memory"]})
    >>> job.output_topic
    'hosts.scores'
    """

    name: str
    fields: list[str] | dict[str, Field | None]
    kafka: dict[str, Any] = field(default_factory=dict)
    input: Input = Input()
    output: Output = Output()
    time: str | None = None
    day_first: bool | None = None
    where: Where = field(default_factory=dict)
    entity: str | list[str] | None = None
    tags: Annotated[list[str], Meta(max_length=_MOST_TAGS)] = field(default_factory=list)
    every: Duration | None = None
    grace: Duration | None = None
    entity_memory_mb: Annotated[int, Meta(ge=16, le=65_536)] = 768
    seasons: Seasons | None = None
    incidents: Incidents = Incidents()
    labels: Labels | None = None
    detector: str | Plugin = "anomaly_forest"
    threshold: Annotated[float, Meta(gt=0, le=1_000)] = 3.0
    window: Window = Window()
    metrics: Metrics = Metrics()

    @classmethod
    def from_dict(cls, settings: Mapping[str, Any]) -> Self:
        """Make a job from what a job file would hold.

        Parameters
        ----------
        settings : mapping
            At least `name` and `fields`.

        Raises
        ------
        JobError
            If a key is unknown or missing, or its value does not fit. The message names the key.
        """
        # A key with nothing after it is what remains when a section's lines are commented out.
        given = {key: value for key, value in settings.items() if value is not None or key not in cls.__struct_fields__}
        try:
            return msgspec.convert(given, cls, dec_hook=lambda _, value: Duration.parse(value))
        except msgspec.ValidationError as error:
            raise JobError(name_field(explain_mistake(str(error), cls), given.get("fields"))) from None
        except UnicodeError:
            raise JobError(r'a text holds half of a surrogate pair, such as "\ud800"') from None

    @classmethod
    def from_file(cls, path: str | PathLike[str]) -> Self:
        """Read a job file.

        Parameters
        ----------
        path : str or path
            Of a YAML file in UTF-8.

        Raises
        ------
        JobError
            If the file is not valid YAML, or not a valid job. The message names the line or the key.
        """
        settings = read_settings(path)
        try:
            job = cls.from_dict(settings)
        except JobError as error:
            raise JobError(f"{path}: {error}") from None
        folder = Path(path).parent
        job = job.replace_plugins(lambda plugin: plugin.relative_to(folder))
        return replace(job, input=job.input.relative_to(folder))

    def replace_plugins(self, change: Callable[[Plugin], Plugin]) -> Self:
        changes: dict[str, Any] = {}
        if self.detector_plugin:
            changes["detector"] = change(self.detector_plugin)
        if self.labels and self.labels.plugin:
            changes["labels"] = replace(self.labels, estimator=change(self.labels.plugin))
        if self.function_plugins:
            fields = self.field_settings
            for name, plugin in self.function_plugins.items():
                fields[name] = replace(fields[name], function=change(plugin))
            changes["fields"] = fields
        return replace(self, **changes)

    @property
    def detector_plugin(self) -> Plugin | None:
        return Plugin.of(self.detector, _DETECTORS)

    @property
    def head_plugin(self) -> Plugin | None:
        return self.labels.plugin if self.labels else None

    @property
    def function_plugins(self) -> dict[str, Plugin]:
        """By field."""
        return {name: settings.plugin for name, settings in self.field_settings.items() if settings.plugin}

    @property
    def plugins(self) -> list[Plugin]:
        candidates = [*self.function_plugins.values(), self.detector_plugin, self.head_plugin]
        return [plugin for plugin in candidates if plugin]

    @property
    def output_topic(self) -> str:
        return self.output.topic or f"{self.name}.scores"

    @property
    def dead_letter_topic(self) -> str:
        return f"{self.name}.dead"

    @property
    def incident_topic(self) -> str:
        return f"{self.name}.incidents"

    @property
    def state_topic(self) -> str:
        return f"{self.name}.state"

    @property
    def model_topic(self) -> str:
        return f"{self.name}.models"

    @property
    def regrouped_topic(self) -> str:
        return f"{self.name}.regrouped"

    @property
    def verdict_topic(self) -> str:
        return f"{self.name}.verdicts"

    @property
    def notice_topic(self) -> str:
        return f"{self.name}.notices"

    @property
    def regrouping_group(self) -> str:
        return f"{self.name}.regroup"

    @property
    def needs_grouping(self) -> bool:
        """Whether some records must meet in one partition."""
        return self.has_entities or bool(self.every)

    @property
    def field_settings(self) -> dict[str, Field]:
        given = self.fields if isinstance(self.fields, dict) else dict.fromkeys(self.fields)
        return {name: settings or Field() for name, settings in given.items()}

    @property
    def label_field(self) -> str | None:
        """If records hold their own labels."""
        return self.labels.field if self.labels and not self.labels.topic else None

    @property
    def join_field(self) -> str | None:
        """If late labels name records by something other than their results' ids."""
        return self.labels.on if self.labels else None

    @property
    def paths(self) -> list[str]:
        """All that the job reads of a record."""
        return list(dict.fromkeys([*self.judged_paths, *self.output.keep]))

    @property
    def judged_paths(self) -> list[str]:
        """All that the job reads of a record, apart from what only `output.keep` names."""
        paths = [settings.find_path(name) for name, settings in self.field_settings.items()]
        paths += [*self._role_paths, *self.where, *self.tags]
        for settings in self.field_settings.values():
            paths += [*settings.where, *settings.by_paths]
        return [path for path in dict.fromkeys(paths) if path is not None]

    @property
    def entity_paths(self) -> tuple[str, ...]:
        return as_paths(self.entity)

    @property
    def tag_names(self) -> Sequence[str]:
        """What events call the tags."""
        return shorten_paths(self.tags)

    @property
    def has_entities(self) -> bool:
        """Each value of a field's `by` is an entity too."""
        return bool(self.entity) or any(settings.by for settings in self.field_settings.values())

    @property
    def has_times(self) -> bool:
        """Whether the records themselves tell their time."""
        return bool(self.time) or self.input.format in ("influx", "otlp")

    @property
    def grace_seconds(self) -> float:
        """For how long after its end a bucket still takes records."""
        return float(self.grace or _DEFAULT_GRACE) if self.every else 0.0

    @property
    def _role_paths(self) -> list[str]:
        paths = self.label_field, self.join_field, self.time, *self.entity_paths
        return [path for path in paths if path is not None]

    @property
    def units(self) -> dict[str, str]:
        return {name: settings.unit for name, settings in self.field_settings.items() if settings.unit}

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.seasons.timezone if self.seasons else "UTC")

    def __post_init__(self) -> None:
        self._check_topics()
        self._check_fields()
        self._check_buckets()
        check_where(self.where)
        check_functions(self.field_settings)
        _ = self.detector_plugin  # Refuses an unknown name.

    def _check_topics(self) -> None:
        label_topic = self.labels.topic if self.labels else None
        names = {
            "name": self.name,
            "input.topic": self.input.topic,
            "output.topic": self.output.topic,
            "labels.topic": label_topic,
        }
        for key, name in names.items():
            if name is not None and not re.fullmatch(rf"[A-Za-z0-9._-]{{1,{_LONGEST_TOPIC}}}", name):
                raise JobError(f"`{key}` must be 1 to {_LONGEST_TOPIC} letters, digits, dots, dashes or underscores")
        own = [
            self.dead_letter_topic,
            self.incident_topic,
            self.state_topic,
            self.model_topic,
            self.regrouped_topic,
            self.verdict_topic,
            self.notice_topic,
        ]
        topics = [self.input.topic, self.output_topic, *own]
        if len(set(topics)) < len(topics):
            raise JobError(f"the input and the output need a topic each, apart from the job's own: {', '.join(own)}")
        if label_topic and label_topic in topics:
            raise JobError("`labels.topic` must not be the input, the output or one of the job's own topics")

    def _check_fields(self) -> None:
        n_columns = sum(settings.size or 1 for settings in self.field_settings.values())
        if not 1 <= n_columns <= MAX_FIELDS:
            raise JobError(f"`fields` must name 1 to {MAX_FIELDS:,} fields, counting each element of a vector")
        for name, settings in self.field_settings.items():
            check_field(name, settings, has_buckets=bool(self.every))
        sources = [settings.find_path(name) for name, settings in self.field_settings.items()]
        if self.labels and self.labels.field in (*self.fields, *sources):
            raise JobError(f"{self.labels.field!r} is the label, so it cannot be in `fields`: the head would read it")
        self._check_repeats()
        for path in self.paths:
            check_field_name(path)
        if self.labels:
            check_field_name(self.labels.field)

    def _check_repeats(self) -> None:
        fields = self.field_settings
        elements = [f"{name}[{index}]" for name, settings in fields.items() for index in range(settings.size or 0)]
        plain = [name for name in self.fields if not fields[name].is_shaped]
        for names in ([*self.fields, *elements], [*plain, *self._role_paths], self.tags, self.output.keep):
            for name, count in Counter(names).items():
                if count > 1:
                    raise JobError(f"the job names {name!r} more than once")

    def _check_buckets(self) -> None:
        if not self.every:
            if self.grace:
                raise JobError("`grace` is how long a bucket waits for late records, so it needs `every`")
            if self.input.format == "otlp":
                raise JobError("`format: otlp` needs `every`, such as `every: 1m`, to gather each entity's metrics")
            return
        if not (self.every.is_integer() and self.every <= _LONGEST_BUCKET):
            raise JobError("`every` is a whole number of seconds, up to a week")
        if self.output.keep:
            raise JobError("with `every`, a result has no one record for `output.keep` to copy from: use `tags`")
        if self.label_field or self.join_field:
            raise JobError("with `every`, a label belongs to a bucket: send it to `labels.topic`, with the result's id")

    def __repr__(self) -> str:
        return f"Job(name={self.name!r}, fields={list(self.fields)!r})"  # `kafka` may hold a password.


JobLike = Job | Mapping[str, Any] | str | PathLike[str]


def as_job(job: JobLike) -> Job:
    """Of a job, what its file would hold, or that file's path."""
    if isinstance(job, Job):
        return job
    return Job.from_dict(job) if isinstance(job, Mapping) else Job.from_file(job)
