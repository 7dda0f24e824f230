"""A job's model as it is stored, in a file or on the models topic."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from streamforest.job import Job
from streamforest.online.categories import Category
from streamforest.online.generation import Embedding, Generation
from streamforest.online.head import Head
from streamforest.online.kinds import MODEL_KINDS
from streamforest.online.state import Part
from streamforest.online.window import Sample
from streamforest.packing import Kind


class StoredModel(NamedTuple):
    job: Job
    generation: Generation | None
    partitions: Mapping[int, Part] = {}  # In a file, the state too.
    positions: Mapping[int, int] = {}


def _describe_job(job: Job) -> dict[str, Any]:
    """Without the sections that may hold secrets."""
    settings = msgspec.to_builtins(job, enc_hook=lambda seconds: f"{seconds:f}")
    return {"settings": settings | {"kafka": {}, "input": {"topic": job.input.topic}}}


JOB_KINDS = (
    *MODEL_KINDS,
    Kind("job", Job, lambda settings: Job.from_dict(settings), _describe_job),
    Kind.of("sample", Sample, "values", "hashes", "priorities", "partitions"),
    Kind.of("category", Category, "column", "hashes", "counts", "commonest"),
    Kind.of("embedding", Embedding, "version", "categories", "forest", "is_final"),
    Kind.of("head", Head, "task", "model", "classes", "names", "corrections", "quality"),
    Kind.of("generation", Generation, "id", "n_rows", "population", "categories", "detector", "embedding", "head"),
    Kind.of("stored_model", StoredModel, "job", "generation", "partitions", "positions"),
)
