"""A processor's state as parts that can be stored, and can move to another processor.

The parts are apart because they change at different rates, and because the replica that trains wants only the samples.
To load them, absorb the samples, restore the partitions, and then restore what is shared.
"""

import hashlib
from typing import Any

import msgspec

from streamforest.job import Job
from streamforest.online.incidents.events import Notice, make_event
from streamforest.online.incidents.ledger import Ledger, read_incidents
from streamforest.online.processor import Processor
from streamforest.online.stage import Part
from streamforest.records.layout import Layout


def fingerprint(job: Job) -> str:
    """Of all that gives a model's and a state's numbers their meaning."""
    layout = Layout.of(job)
    columns = [[name, field.type] for name, field in zip(layout.names, layout.fields, strict=True)]
    seasons = job.seasons and [job.seasons.period, job.seasons.timezone]
    labels = job.labels
    head = labels and [labels.field, labels.task, labels.embedding, bool(labels.topic), labels.on]
    meaning: list[Any] = [columns, job.time, job.entity, seasons, head]
    # The job's own `where` is left out, so that it can be narrowed without forgetting anything.
    shapes = [[field.source, sorted(field.where.items()), field.by_paths, field.take] for field in layout.fields]
    if job.every or any(map(any, shapes)):  # Other jobs keep the fingerprints that they have in format 1.
        meaning += [job.every and float(job.every), shapes]
    if any(field.over for field in layout.fields):
        meaning.append([float(field.over or 0) for field in layout.fields])
    fields = job.field_settings
    meaning += [[name, plugin.seal, fields[name].list_inputs(name)] for name, plugin in job.function_plugins.items()]
    return hashlib.blake2b(msgspec.json.encode(meaning), digest_size=6).hexdigest()


def fits(processor: Processor, part: Part) -> bool:
    """Whether the part was stored by a job whose numbers mean the same."""
    return bool(part["fingerprint"] == fingerprint(processor.job))


def snapshot_window(processor: Processor, partition: int) -> Part:
    return _stamp(processor) | processor.pipeline.learner.snapshot_window(partition)


def snapshot_labels(processor: Processor, partition: int) -> Part:
    assert processor.pipeline.supervisor
    return _stamp(processor) | processor.pipeline.supervisor.snapshot_window(partition)


def snapshot_partition(processor: Processor, partition: int, *, is_lazy: bool = False) -> Part:
    """All of a partition that must match its offset exactly. `is_lazy` is as for `Pipeline.snapshot`."""
    part = _stamp(processor) | processor.pipeline.snapshot(partition, is_lazy=is_lazy)
    if processor.buckets:
        part["buckets"] = processor.buckets.snapshot(partition)
    if origins := processor.repeats.snapshot(partition):
        part["origins"] = origins
    return part


def snapshot_shared(processor: Processor) -> Part:
    """What belongs to no one partition."""
    return _stamp(processor) | {
        "shared": processor.pipeline.snapshot_shared(),
        "day_first": processor.decoder.day_first,
    }


def absorb(processor: Processor, part: Part, *, is_own: bool) -> None:
    """Add the rows of a window or of labels. `is_own` says that the processor takes their partition over."""
    if not fits(processor, part):
        return
    pipeline = processor.pipeline
    shift = _find_shift(processor, part)
    if "window" in part:
        pipeline.learner.absorb_window(part, float(part["time"]), shift, is_own=is_own)
    if "labelled" in part and pipeline.supervisor:
        pipeline.supervisor.absorb_window(part, shift)


def restore_partition(processor: Processor, partition: int, part: Part) -> None:
    """For a part that `fits`."""
    processor.pipeline.restore(partition, part, _find_shift(processor, part))
    if processor.buckets:
        processor.buckets.restore(partition, part["buckets"])
    processor.repeats.restore(partition, part.get("origins", {}))


def restore_shared(processor: Processor, part: Part) -> None:
    """For a part that `fits`. A processor that has such state already takes only what it lacks."""
    processor.pipeline.restore_shared(part["shared"])
    if processor.decoder.day_first is None and part["day_first"] is not None:
        processor.decoder.day_first = bool(part["day_first"])


def close_incidents(part: Part) -> list[Notice]:
    """For a partition's state that is being discarded."""
    incidents = [incident for _, incident in read_incidents(part["stages"][Ledger.name]) if not incident.hold]
    return [Notice(make_event(incident, part["time"], "reset"), part["time"]) for incident in incidents]


def _stamp(processor: Processor) -> Part:
    return {
        "fingerprint": fingerprint(processor.job),
        "time": processor.pipeline.clock.latest,
        "half_life": processor.job.window.half_life,
    }


def _find_shift(processor: Processor, part: Part) -> float:
    """In half-lives. If the setting has changed, this keeps stored rows in their place beside new ones."""
    return float(part["time"] / processor.job.window.half_life - part["time"] / part["half_life"])
