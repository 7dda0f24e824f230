"""The columns that the model reads. They are made from the job's fields, but are not the same thing."""

from typing import NamedTuple

import numpy as np

from streamforest.job import Job
from streamforest.online.rows import Indices
from streamforest.records.layout import Layout


def find_numeric_fields(job: Job) -> Indices:
    """All but the categories. A step's findings tell of these, in order."""
    return Layout.of(job).find("number", "counter", "vector")


class ModelColumns(NamedTuple):
    """The window, the detector, the embedding and the head know only these."""

    fields: Indices  # For each column, the field in the job's `Layout` that it tells of, and that a reason names.
    categories: Indices  # The columns that hold the hash of a category.

    @classmethod
    def of(cls, job: Job) -> "ModelColumns":
        layout = Layout.of(job)
        return cls(np.arange(len(layout.names)), layout.find("category"))

    @property
    def size(self) -> int:
        return len(self.fields)
