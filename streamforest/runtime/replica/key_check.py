"""Deciding, before a batch is processed, that the job must regroup its input."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

import numpy as np

from streamforest.errors import InputError, PassingError
from streamforest.online.processor import Processor
from streamforest.online.regrouping.keying import is_keyed_by_entity, is_scattered, read_sample
from streamforest.records.batch import NULL, Batch
from streamforest.remote.schema_registry import Registry
from streamforest.runtime.kafka.connection import Cluster
from streamforest.runtime.offline.history import SAMPLE_RECORDS, read_latest, take_sample

_LOOK_SECONDS = 60  # Between samples of a topic whose keys are not the entities' names.
_LOOK_GROWTH = 4  # Until a sample can be full, one is also taken whenever the records read have grown by this factor.
_KEYLESS_LEAD = 64  # By so many, records without a key must outnumber the others. Fewer are strays.
_GLANCE_RECORDS = 64  # Of a batch, which are enough to show that the keys are still the entities' names.

log = logging.getLogger(__name__)


class KeyCheck:
    """A replica may hold only one of the partitions that an entity is in, so it samples them all."""

    def __init__(self, processor: Processor, cluster: Cluster, registry: Registry | None, *, is_new_job: bool) -> None:
        self._processor = processor
        self._cluster = cluster
        self._registry = registry
        self._is_new_job = is_new_job  # Until the keys have been found sound.
        self._n_records = 0
        self._looks_again_after = 0  # Records.
        self._looked_at = -math.inf
        self._keyless_lead = 0

    def find_reason(self, batch: Batch) -> str | None:
        """Why the job must regroup, if it must."""
        pipeline = self._processor.pipeline
        if pipeline.n_partitions == 1:
            self._is_new_job &= not len(batch)
            return None
        if not self._processor.job.has_entities:
            return "each bucket needs the records of all partitions"
        if not len(batch):
            return None
        if self._lacks_keys(batch):
            return "records have no key"
        if pipeline.registry.is_scattered or (self._is_look_due(batch) and self._look()):
            return "the records of one entity come in several partitions"
        return None

    def _lacks_keys(self, batch: Batch) -> bool:
        """Only records that the job can use count, so junk and other kinds of record do not."""
        keyless = np.flatnonzero(batch.keys.lengths == NULL)
        rows = read_sample(self._processor.job, [batch.take(keyless)]) if len(keyless) else None
        n_keyless = len(set(zip(rows.partitions.tolist(), rows.offsets.tolist(), strict=True))) if rows else 0
        self._keyless_lead = max(self._keyless_lead + n_keyless - (len(batch) - len(keyless)), 0)
        return self._keyless_lead >= _KEYLESS_LEAD or (self._is_new_job and n_keyless > 0)

    def _is_look_due(self, batch: Batch) -> bool:
        self._n_records += len(batch)
        if self._looks_again_after < min(self._n_records, SAMPLE_RECORDS):
            return True
        if time.monotonic() < self._looked_at + _LOOK_SECONDS:
            return False
        self._looked_at = time.monotonic()
        glance = read_sample(self._processor.job, [batch.take(np.arange(min(len(batch), _GLANCE_RECORDS)))])
        return not (glance and is_keyed_by_entity(glance))

    def _look(self) -> bool:
        self._looked_at = time.monotonic()
        self._looks_again_after = _LOOK_GROWTH * self._n_records
        try:
            batches = take_sample(self._read_latest())
        except (PassingError, InputError) as error:
            log.info("%s, so the input's keys are checked later", error)
            return False
        rows = read_sample(self._processor.job, batches)
        if rows is None:
            return False
        if is_scattered(rows, is_new_job=self._is_new_job):
            return True
        if sum(map(len, batches)) >= SAMPLE_RECORDS // 2 or is_keyed_by_entity(rows):
            self._looks_again_after = SAMPLE_RECORDS
        self._is_new_job &= self._looks_again_after < SAMPLE_RECORDS
        return False

    def _read_latest(self) -> Iterator[Batch]:
        partitions = range(self._processor.pipeline.n_partitions)
        with closing(self._cluster.open_tail(self._cluster.input, partitions)) as tail:
            for batch in read_latest(tail, SAMPLE_RECORDS):
                if self._registry is None:
                    yield batch
                elif self._registry.resolve(batch):
                    yield replace(batch, schemas=self._registry.schemas)
