"""A job's model as it is stored: alone on the models topic, and with its state in a file."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamforest.categories import Category
from streamforest.errors import ModelError
from streamforest.job import Job, Plugin
from streamforest.online.processor import Processor
from streamforest.online.scoring.embedding import Embedding
from streamforest.online.scoring.generation import Generation
from streamforest.online.scoring.head import Head
from streamforest.online.scoring.pushed import Pushed, PushedModel
from streamforest.online.stage import Part
from streamforest.online.stored import migration, snapshots
from streamforest.online.stored.kinds import MODEL_KINDS
from streamforest.packing import Kind, pack, read_version, unpack
from streamforest.plugins.detectors import DetectorRows, PluginDetector
from streamforest.plugins.heads import PluginModel


class StoredModel(NamedTuple):
    job: Job
    generation: Generation | None
    partitions: Mapping[int, Part] = {}  # In a file: each one's state and samples,
    shared: Part | None = None  # what they share,
    calls: Part | None = None  # and what `Processor.process` keeps.
    pushed: tuple[Pushed, ...] = ()


def _describe_job(job: Job) -> dict[str, Any]:
    """Without what may be secret, or names code."""
    job = job.replace_plugins(lambda plugin: Plugin(plugin.seal))
    settings = msgspec.to_builtins(job, enc_hook=lambda seconds: f"{seconds:f}")
    settings["kafka"] = {}
    if job.input.schema_registry:
        settings["input"]["schema_registry"] = {"url": job.input.schema_registry.url}
    return {"settings": settings}


def _make_job(settings: dict[str, Any]) -> Job:
    job = Job.from_dict(settings)
    if not all(plugin.is_sealed for plugin in job.plugins):
        raise ModelError("it names code to import, which only a job file may do")
    return job


_PLUGIN_DETECTOR = Kind.of("plugin_detector", PluginDetector, "rows", "calibration", "scales", "distances")

JOB_KINDS = (
    *MODEL_KINDS,
    Kind("job", Job, _make_job, _describe_job),
    Kind.of("detector_rows", DetectorRows, "X", "is_unknown", "seed", "seal"),
    _PLUGIN_DETECTOR._replace(make=PluginDetector.from_stored),
    Kind.of("plugin_model", PluginModel, "X", "y", "columns", "is_classifier", "seed", "seal"),
    Kind.of("category", Category, "column", "hashes", "counts", "commonest", "is_judged"),
    migration.accept_old_embeddings(Kind.of("embedding", Embedding, "version", "categories", "forest")),
    Kind.of(
        "head",
        Head,
        "task",
        "model",
        "classes",
        "names",
        "corrections",
        "quality",
        "flag_threshold",
        "page_threshold",
        "reads_behaviour",
        "is_failing",
        "categories",
    ),
    Kind("pushed", Pushed, Pushed, vars),
    migration.accept_old_generations(
        Kind.of(
            "generation",
            Generation,
            "id",
            "n_rows",
            "population",
            "categories",
            "detector",
            "embedding",
            "head",
            "output_embedding",
            "is_estimator",
        )
    ),
    Kind.of("stored_job", StoredModel, *StoredModel._fields),
    *migration.make_old_kinds(Kind.of("stored_job", StoredModel).make),
)


def pack_part(part: Part) -> bytes:
    return pack(part, JOB_KINDS)


def unpack_part(data: bytes) -> Part:
    """Of any released format. Keys that are not the processor's are kept as they are."""
    part: Part = unpack(data, JOB_KINDS)
    return migration.upgrade_part(part) if read_version(data) == 1 else part


def store_processor(processor: Processor) -> StoredModel:
    processor.fuse.check()
    pipeline = processor.pipeline
    pipeline.learner.finish_rebuild(patience=None)
    with_entities = pipeline.registry.find_partitions(pipeline.registry.slots)
    with_buckets = processor.buckets.partitions if processor.buckets else ()
    parts = {}
    for partition in np.union1d(
        [0, *with_entities, *with_buckets], pipeline.learner.memory.window.rows.partitions
    ).tolist():
        part = snapshots.snapshot_partition(processor, partition) | snapshots.snapshot_window(processor, partition)
        if pipeline.supervisor:
            part |= snapshots.snapshot_labels(processor, partition)
        parts[partition] = part
    shared = snapshots.snapshot_shared(processor)
    pushed = tuple(model.pushed for model in pipeline.pushed)
    return StoredModel(processor.job, pipeline.learner.model, parts, shared, processor.snapshot_calls(), pushed)


def check_suits(stored: StoredModel, job: Job) -> None:
    if snapshots.fingerprint(job) != snapshots.fingerprint(stored.job):
        raise ModelError(
            "the model was fitted with other fields, functions, time, entity, seasons or labels than the job's"
        )


def restore_processor(stored: StoredModel, job: Job | None = None) -> Processor:
    """`job` takes the place of the stored one, which can name no plugin."""
    if job:
        check_suits(stored, job)
    processor = Processor(job or stored.job)
    processor.may_ask_registry = job is not None  # Or else a stored file could have a secret sent to any address.
    try:
        for partition, part in stored.partitions.items():
            processor.pipeline.assign(stored.partitions, int(part["n_partitions"]))
            snapshots.absorb(processor, part, is_own=True)
            snapshots.restore_partition(processor, partition, part)
        if stored.shared:
            snapshots.restore_shared(processor, stored.shared)
        if stored.calls:
            processor.restore_calls(stored.calls)
        if stored.generation:
            processor.pipeline.learner.adopt(stored.generation)
        processor.pipeline.pushed = [PushedModel(pushed, processor.job) for pushed in stored.pushed]
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, OSError) as error:
        raise ModelError(f"the stored state does not fit its job ({type(error).__name__})") from None
    return processor
