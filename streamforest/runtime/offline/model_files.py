"""A job's model, and its state, in a file. Only a file of an estimator needs scikit-learn, which is slow to import."""

import hashlib
from pathlib import Path
from typing import Any

from streamforest.detectors.calibrated import CalibratedDetector
from streamforest.errors import ModelError
from streamforest.job import Job
from streamforest.online.processor import Processor
from streamforest.online.scoring.generation import Generation
from streamforest.online.stored import snapshots
from streamforest.online.stored.models import JOB_KINDS, StoredModel, restore_processor, store_processor
from streamforest.packing import pack, unpack
from streamforest.writing import write_atomically


def save_processor(processor: Processor, path: Path) -> None:
    write_atomically(path, pack(store_processor(processor), JOB_KINDS))


def load_processor(path: Path, job: Job | None = None) -> Processor:
    """From a job's file, or from an `AnomalyForest` that was fitted on a frame."""
    stored = _read(path)
    if isinstance(stored, StoredModel):
        if stored.generation is None:
            raise ModelError(f"{path} was saved before it had a model")
        return restore_processor(stored, job)
    if not hasattr(stored, "feature_names_in_"):
        raise ModelError(f"{path} does not name its fields: fit it on a frame, or with `streamforest fit`")
    job = job or Job.from_dict(
        {"name": "model", "fields": list(stored.feature_names_in_), "threshold": getattr(stored, "threshold", 3)}
    )
    return restore_processor(StoredModel(job, _as_generation(stored, path, job)))


def load_generation(path: Path, job: Job) -> Generation:
    """A model for the job: one that a job like it made, or an `AnomalyForest` that was fitted on its fields."""
    return _as_generation(_read(path), path, job)


def _as_generation(stored: Any, path: Path, job: Job) -> Generation:
    if isinstance(stored, StoredModel) and stored.generation:
        if snapshots.fingerprint(stored.job) != snapshots.fingerprint(job):
            raise ModelError(f"{path} was fitted with other fields, time, entity, seasons or labels than the job's")
        return stored.generation
    model = getattr(stored, "_model", None)
    if not isinstance(model, CalibratedDetector):
        raise ModelError(f"{path} holds neither a job's model nor a fitted AnomalyForest")
    if stored.categories_:
        raise ModelError(f"{path} was fitted on text or categories: use `streamforest fit`")
    names = list(job.fields)
    if job.has_entities or job.seasons or any(field.type != "number" for field in job.field_settings.values()):
        raise ModelError(
            "an AnomalyForest suits only plain numbers, without entities or seasons: use `streamforest fit`"
        )
    if model.n_columns != len(names) or list(getattr(stored, "feature_names_in_", names)) != names:
        raise ModelError(f"{path} was not fitted on the job's fields, in the job's order")
    return Generation(
        hashlib.blake2b(path.read_bytes(), digest_size=6).hexdigest(), job.window.size, 1.0, (), model, None, None
    )


def _read(path: Path) -> Any:
    try:
        return unpack(path.read_bytes(), JOB_KINDS)
    except ModelError:
        from streamforest.persistence import read_file

        return read_file(path)
