"""The memory that a replica can need, worked out from its job's caps. `benchmarks.limit` fills them and checks it."""

import math

from streamforest.job import Job
from streamforest.online.features.columns import ModelColumns
from streamforest.online.ordering import MOST_WAITING_BYTES
from streamforest.online.shaping.buckets import BUCKETS_SHARE, SERIES_SHARE
from streamforest.runtime.kafka.connection import ALL_FETCHES_BYTES
from streamforest.runtime.kafka.wire.compression import MAX_EXPANDED_BYTES
from streamforest.runtime.loop import MAX_UNACKNOWLEDGED_BYTES

_PROGRAM_BYTES = 400_000_000  # Python, its libraries and the kernels, with room for the allocator's holes.
# The state itself, a checkpoint's copy of it, and the compressed base and difference, which together are about as
# large. A restore has the same three at once.
_STATE_COPIES = 3
_BUFFER_COPIES = 2  # What is in a buffer is copied on its way out.
# A row of a sample has 8 bytes and a flag for each column, and a few numbers of its own.
_VALUE_BYTES = 9
_ROW_BYTES = 100
_WINDOW_COPIES = 8  # The window and the quarantine, their copies in a merge or a checkpoint, and a rebuild's.
_JOINED_ROW_BYTES = 400  # Of a record that waits for its label: its own columns, its key, and labels that came early.
_STEP_BYTES = 128 << 20


def list_memory_needs(job: Job) -> dict[str, int]:
    """The most bytes, by what takes them. Plugins, and the baselines of a pushed model, are not counted."""
    entities = job.entity_memory_mb * 1_000_000
    row_bytes = _VALUE_BYTES * ModelColumns.of(job).size + _ROW_BYTES
    buffers = MOST_WAITING_BYTES + ALL_FETCHES_BYTES + MAX_EXPANDED_BYTES + MAX_UNACKNOWLEDGED_BYTES
    needs = {
        "program": _PROGRAM_BYTES,
        "buffers": _BUFFER_COPIES * buffers,
        "window": _WINDOW_COPIES * job.window.size * row_bytes,
    }
    if job.has_entities or any(field.over for field in job.field_settings.values()):
        needs["entities"] = _STATE_COPIES * entities
    if job.every:
        needs["buckets"] = int(_STATE_COPIES * (BUCKETS_SHARE + SERIES_SHARE) * entities)
    if job.labels:
        needs["labelled window"] = needs["window"]
    if job.labels and job.labels.topic:
        needs["late labels"] = _STATE_COPIES * job.labels.max_records * (row_bytes + _JOINED_ROW_BYTES)
    return needs


def find_memory_limit(job: Job) -> int:
    """In MiB, rounded up to a handy number."""
    return math.ceil(sum(list_memory_needs(job).values()) / _STEP_BYTES) * _STEP_BYTES >> 20
