"""A job's model, and its state, in a file. Only a file of an estimator needs scikit-learn, which is slow to import."""

import hashlib
from pathlib import Path
from typing import Any

from streamforest.errors import ModelError
from streamforest.job import Job
from streamforest.online.processor import Processor
from streamforest.online.stored.models import JOB_KINDS, StoredModel, check_suits, restore_processor, store_processor
from streamforest.packing import pack, unpack
from streamforest.runtime.offline.estimators import infer_job, store_estimator
from streamforest.writing import write_atomically


def save_processor(processor: Processor, path: Path) -> None:
    write_atomically(path, pack(store_processor(processor), JOB_KINDS))


def load_processor(path: Path, job: Job | None = None) -> Processor:
    """From a job's file, or from an estimator's. Without a job, that must have been fitted on a frame."""
    return restore_processor(load_model(path, job), job)


def load_model(path: Path, job: Job | None) -> StoredModel:
    """For this job, or else for its own."""
    data = path.read_bytes()
    try:
        stored = unpack_model(data)
    except ModelError as error:
        raise ModelError(f"cannot load {path}: {error}") from None
    if not isinstance(stored, StoredModel):
        try:
            return store_estimator(stored, make_id(data), job or infer_job(stored))
        except ModelError as error:
            raise ModelError(f"cannot use {path}: {error}") from None
    if stored.generation is None and not stored.pushed:
        raise ModelError(f"{path} was saved before it had a model")
    if job:
        check_suits(stored, job)
    return stored


def pack_model(stored: StoredModel) -> bytes:
    if not stored.pushed:
        return pack(stored, JOB_KINDS)
    from streamforest.persistence import ALL_KINDS

    return pack(stored, ALL_KINDS)


def unpack_model(data: bytes) -> Any:
    try:
        return unpack(data, JOB_KINDS)
    except ModelError:
        from streamforest.persistence import ALL_KINDS

        return unpack(data, ALL_KINDS)


def make_id(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=6).hexdigest()
