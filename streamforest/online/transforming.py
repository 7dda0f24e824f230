"""The leaves that a job publishes for some records, found without changing its processor."""

from dataclasses import replace
from warnings import warn

import numpy as np

from streamforest.errors import InputError, ModelError
from streamforest.online.features.baselines import find_baselined
from streamforest.online.processor import Processor
from streamforest.online.results import Outcome
from streamforest.online.step import Step
from streamforest.online.stored.models import JOB_KINDS, restore_processor, store_processor
from streamforest.packing import pack, unpack
from streamforest.records.batch import Batch
from streamforest.records.layout import Layout
from streamforest.trees.leaves import Leaves


def find_published_leaves(processor: Processor, batch: Batch) -> Leaves:
    for pushed in processor.pipeline.pushed:
        if pushed.pushed.role == "embedding":
            no_rows = np.empty((0, len(Layout.of(processor.job).names)))
            values = np.concatenate([no_rows, *(step.values for step in _run_in_copy(processor, batch))])
            return pushed.find_leaves(values)

    model = processor.pipeline.learner.model
    if not processor.job.output.embedding:
        raise ModelError("the job has no embedding: set `output.embedding: true` in it")
    if model is None or model.output_embedding is None:
        raise ModelError("the model has no embedding yet: it needs a few hundred records that have all their fields")
    if len(find_baselined(processor.job)) and not len(processor.pipeline.registry):
        warn(
            "this job's leaves depend on baselines, which a pulled model does not hold: they are learnt from the"
            " records of this call, so pass some history first, or use the leaves in the job's results",
            stacklevel=3,
        )
    no_rows = np.empty((0, model.output_embedding.forest.n_features))
    features = np.concatenate([no_rows, *(step.features for step in _run_in_copy(processor, batch))])
    return model.output_embedding.apply(features)


def _run_in_copy(processor: Processor, batch: Batch) -> list[Step]:
    """Baselines, rates and spans follow the records as they would in the stream, but in a copy of the processor."""
    state = store_processor(processor)._replace(generation=None, pushed=())  # So no time goes on scoring.
    copy = restore_processor(unpack(pack(state, JOB_KINDS), JOB_KINDS), processor.job)
    copy.learns = False
    outcome = copy.process_batch(replace(batch, is_end=True))
    _require_all_read(outcome, batch)
    return outcome.steps


def _require_all_read(outcome: Outcome, batch: Batch) -> None:
    """Leaving a record out would put every later row of leaves beside the wrong one."""
    if outcome.dead_letters:
        letter = outcome.dead_letters[0]
        raise InputError(f"record {letter.offset - batch.offsets[0]} cannot be read: {letter.reason}")
    skipped = np.flatnonzero(~np.isin(batch.offsets, outcome.rows.offsets if outcome.rows else []))
    if len(skipped) and not outcome.job.every:
        raise InputError(f"record {skipped[0]} has no leaves, since the job skips it: see its `where`")
