"""What became of a batch, and its results as they are published."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamforest.job import Format, Job
from streamforest.online.incidents.events import Event, Notice
from streamforest.online.rows import Rows
from streamforest.online.step import Explain, Step
from streamforest.records.arranged import Arranged
from streamforest.records.batch import Batch, DeadLetter, Results, Spans
from streamforest.records.encode import Codes, Column, Constant, Encoded, ResultColumns, Sparse, encode_results
from streamforest.records.ids import RecordIds
from streamforest.records.layout import Layout
from streamforest.trees.tables import Floats

Members = dict[str, Column]  # By name.

_SCORED = Constant("scored")


@dataclass(eq=False)
class Outcome:
    """Results are made only when they are asked for, in the format that is wanted."""

    job: Job
    rows: Rows | None
    steps: list[Step]  # Of those rows.
    explain: Explain
    dead_letters: list[DeadLetter]
    events: list[Event]
    counts: Counter[str]  # Those of `Columns`, and of `Buckets`.
    positions: dict[int, int]  # For each partition that has advanced, the offset to commit once all this is stored.
    notices: list[Notice]  # In place of events, on a replica that does not lead.
    timestamps: NDArray[np.int64] | None = None  # Kafka's, of the input records that have got this far.

    @cached_property
    def scores(self) -> Floats:
        """Each row's, or NaN."""
        return np.concatenate([np.empty(0), *(step.scores for step in self.steps)])

    @property
    def model_seconds(self) -> float:
        return sum(step.model_seconds for step in self.steps)

    @cached_property
    def results(self) -> Results:
        """In the job's output format, each with its input's key, headers and partition."""
        values = self.encode(self.job.output.format)
        if self.rows is None:
            return Results(np.empty(0, np.int32), Spans.nulls(0), values)
        return Results(self.rows.partitions, self.rows.keys, values, self.rows.headers)

    def encode(self, format: Format) -> Spans:
        return encode_results(self._make_columns(), format)

    def arrange(self, batch: Batch) -> Arranged:
        """For the batch of one partition that gave this. Without buckets, each message has a result at least."""
        parts = self._make_columns()
        rows = self.rows
        is_plain = not (self.dead_letters or self.job.every)
        if is_plain and rows is not None and rows.offsets.tobytes() == batch.offsets.tobytes():  # A row for each.
            return Arranged(parts, rows.offsets, is_in_order=True)
        reasons = {letter.offset: letter.reason for letter in self.dead_letters}
        dead = np.fromiter(reasons, np.int64, len(reasons))
        letters = [_describe_unscored(batch, dead, "dead_letter", reason=list(reasons.values()))] if reasons else []
        if self.job.every:
            return Arranged(letters + parts, None)
        scored = rows.offsets if rows else dead[:0]
        skipped = np.setdiff1d(batch.offsets, np.append(scored, dead))
        parts += [*letters, _describe_unscored(batch, skipped, "skipped")]
        return Arranged(parts, np.concatenate([scored, dead, skipped]))

    def _make_columns(self) -> list[ResultColumns]:
        return [ResultColumns(step.rows.ids, self._describe(step)) for step in self.steps]

    def _describe(self, step: Step) -> Members:
        members = self._describe_own(step)
        if step.pushed and step.model is None:
            members |= {"status": _SCORED, "model": Constant(step.pushed[0].pushed.id)}
            if step.is_flagged.any():
                members |= {"anomaly": step.is_flagged.tolist(), "reasons": self._find_reasons(step)}
        for model in step.pushed:
            members |= model.describe(step)
        return members

    def _describe_own(self, step: Step) -> Members:
        members: Members = {}
        if step.rows.entities is not None:
            members["entity"] = step.rows.entities.tolist()
        if step.rows.kept:
            members["record"] = Encoded(Spans.join([step.rows.kept]).data)
        if step.rows.buckets is not None:
            members |= self._describe_buckets(step)
        if step.model is None:
            return members | _describe_scoreless("warming_up")
        members["status"] = _SCORED
        members["score"] = step.scores.tolist()
        members["anomaly"] = Codes(step.is_flagged)
        members["model"] = Constant(step.model.id)
        if np.count_nonzero(step.is_flagged):
            members["reasons"] = self._find_reasons(step)
        return members | _describe_predictions(step) | self._describe_embedding(step)

    def _describe_buckets(self, step: Step) -> Members:
        layout = Layout.of(self.job)
        numbers, places = np.unique(step.rows.offsets, return_inverse=True)
        starts = (numbers * int(self.job.every or 0)).astype("datetime64[s]")
        times = np.datetime_as_string(starts, timezone="UTC").astype(object)
        values = step.values.astype(object)
        if step.rows.texts is not None:
            values[:, layout.find("category")] = step.rows.texts
        values[~np.isfinite(step.values)] = msgspec.UNSET
        return {"time": times[places].tolist(), "values": Encoded.of_objects(layout.names, values.T.tolist())}

    def _find_reasons(self, step: Step) -> Sparse:
        flagged = np.flatnonzero(step.is_flagged)
        return Sparse(dict(zip(flagged.tolist(), self.explain(step, flagged), strict=True)), len(step))

    def _describe_embedding(self, step: Step) -> Members:
        if not (step.model and step.model.output_embedding) or step.output_leaves is None:
            return {}
        version = Constant(step.model.output_embedding.version)
        return {"embedding": Codes(step.output_leaves), "embedding_version": version}


def _describe_unscored(batch: Batch, offsets: NDArray[np.int64], status: str, **others: Column) -> ResultColumns:
    zeros = np.zeros(len(offsets), np.int32)
    return ResultColumns(RecordIds(batch.topic, zeros, offsets, zeros), _describe_scoreless(status) | others)


def _describe_scoreless(status: str) -> Members:
    return {"status": Constant(status), "score": Constant(None), "anomaly": Constant(False), "model": Constant(None)}


def _describe_predictions(step: Step) -> Members:
    if not (step.predictions and step.model and step.model.head):
        return {}
    guesses, classes, probabilities = step.predictions
    if classes is None or probabilities is None:
        return {"prediction": guesses.tolist()}
    names = step.model.head.names
    return {"prediction": list(map(names.__getitem__, classes.tolist())), "probability": probabilities.tolist()}
