"""What `streamforest init` prints."""

import json
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import click
import msgspec

from streamforest.cli.sources import open_input
from streamforest.errors import JobError
from streamforest.job import Job
from streamforest.job.reading import read_settings
from streamforest.job.sections import Input
from streamforest.runtime.offline.files.opening import read_batches
from streamforest.runtime.offline.propose.jobs import propose
from streamforest.runtime.offline.propose.proposal import Proposal
from streamforest.runtime.offline.propose.sample import Sample

# Kafka allows a topic's name 249 characters, and the job's topics add to its own.
_LONGEST_TOPIC_PART = 200
_LONGEST_NAME = 220
_MOST_SINGLE_LINES = 5  # More names that are left out for one reason share their lines.
_MOST_NAMES_SHOWN = 30
_LINE_WIDTH = 120
_SECRET_SETTING = re.compile(r"(password|secret|extensions)$")


def init_from_file(path: str) -> None:
    with open_input(path, "Sampling") as file:
        sample = Sample(read_batches(file, ""), Input())
    name = "job" if path == "-" else re.split(r"[/\\]", path)[-1].partition(".")[0]
    lines = ["# To run it on Kafka, add:", '# kafka: {bootstrap_servers: "127.0.0.1:9092"}']
    if sample.format in ("influx", "otlp"):
        lines.append(f"input: {{format: {sample.format}}}  # Add `topic: TOPIC`.")
    else:
        lines.append("# input: {topic: TOPIC}")
    _show(name, lines, sample)


def init_from_topic(job_file: Path | None, servers: str | None, topic: str | None) -> None:
    """The servers and the topic, if they are given, replace those of the partial job in `job_file`."""
    from streamforest.runtime.offline.propose.topics import sample_topic  # The Kafka client is slow to import.

    given = read_settings(job_file) if job_file else {}
    kafka = _read_section(given, "kafka") | ({"bootstrap_servers": servers} if servers else {})
    source = _read_section(given, "input") | ({"topic": topic} if topic else {})
    if not (kafka.get("bootstrap_servers") and source.get("topic")):
        raise JobError("`init` needs `kafka.bootstrap_servers` and `input.topic` from --job, or else their options")
    if source.get("descriptor"):
        source.setdefault("format", "protobuf")
    # A stand-in, so that the two sections are checked as any job's are.
    job = Job.from_dict({"name": "init", "every": "1m", "fields": ["value"], "kafka": kafka, "input": source})
    if job_file:
        job = msgspec.structs.replace(job, input=job.input.relative_to(job_file.parent))
    sample = sample_topic(job, knows_format="format" in source)
    source["format"] = sample.format
    lines = [*_describe_section("kafka", kafka), *_describe_section("input", source)]
    _show(str(given.get("name") or f"{source['topic'][:_LONGEST_TOPIC_PART]}-anomalies"), lines, sample)


def _read_section(settings: Mapping[str, Any], key: str) -> dict[str, Any]:
    section = settings.get(key) or {}
    if not isinstance(section, dict):
        raise JobError(f"`{key}` must be a mapping")
    return section


def _describe_section(key: str, section: Mapping[str, Any], indent: str = "") -> Iterator[str]:
    """A secret that is spelt out becomes the name of an environment variable, since the job may be printed anywhere."""
    yield f"{indent}{key}:"
    for name, value in section.items():
        if name == "schema_registry" and value:
            yield from _describe_section(name, value, indent=indent + "  ")
        elif _SECRET_SETTING.search(name) and not isinstance(value, dict):
            variable = f"{key}_{name}".upper()
            yield f"{indent}  {name}: {{env: {variable}}}  # Set this variable. The secret is not repeated here."
        else:
            yield f"{indent}  {name}: {_spell(value)}"


def _show(name: str, source_lines: list[str], sample: Sample) -> None:
    proposal = propose(sample)
    name = re.sub(r"[^A-Za-z0-9._-]+", "-", name)[:_LONGEST_NAME] or "job"
    lines = [f"# Proposed from {sample.size:,} records.", f"name: {_spell(name)}", *source_lines, *_describe(proposal)]
    click.echo("\n".join(lines))


def _describe(proposal: Proposal) -> Iterator[str]:
    if proposal.time:
        yield f"time: {_spell(proposal.time)}"
        if proposal.day_first is not None:
            yield f"day_first: {_spell(proposal.day_first)}  # Check this: is 01/02/2026 in February?"
        yield "# seasons: {period: day, timezone: UTC}  # If flags, as well as pages, should follow the hour."
    if proposal.where:
        yield f"where: {_spell(proposal.where)}"
    if entity := proposal.entity:
        yield f"entity: {_spell(entity if len(entity) > 1 else entity[0])}  # Each is judged against its own normal."
    if proposal.every:
        yield f"every: {proposal.every}  # {proposal.every_remark}"
    yield "fields:  # Add {direction: up} where a fall is harmless."
    for name, (settings, remark) in proposal.fields.items():
        yield f"  {_spell(name)}: {_spell(settings) if settings else ''}".rstrip() + f"  # {remark}"
    if proposal.kept:
        yield f"output: {_spell({'keep': proposal.kept})}  # So that results and incidents name their record."
    if proposal.left_out:
        yield "# Left out:"
        yield from _describe_left_out(proposal.left_out)


def _describe_left_out(reasons: Mapping[str, str]) -> Iterator[str]:
    names_by_reason = defaultdict(list)
    for name, reason in reasons.items():
        names_by_reason[reason].append(_spell(name))
    for reason, names in names_by_reason.items():
        if len(names) <= _MOST_SINGLE_LINES:
            yield from (f"#   {name}: {reason}" for name in names)
            continue
        shown = ", ".join(names[:_MOST_NAMES_SHOWN])
        if len(names) > _MOST_NAMES_SHOWN:
            shown += f" and {len(names) - _MOST_NAMES_SHOWN:,} more"
        text = f"{shown}: {reason}"
        yield from textwrap.wrap(text, _LINE_WIDTH, initial_indent="#   ", subsequent_indent="#     ")


def _spell(value: Any) -> str:
    """As YAML on one line."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_spell(key)}: {_spell(member)}" for key, member in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_spell, value)) + "]"
    if not isinstance(value, str):
        return json.dumps(value, default=str)
    is_plain = re.fullmatch(r"[A-Za-z_][\w.-]*", value, re.ASCII) and value.lower() not in ("true", "false", "null")
    return value if is_plain else json.dumps(value, ensure_ascii=not value.isprintable())
