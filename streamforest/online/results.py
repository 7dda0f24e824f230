"""What became of a batch, and its results as they are published."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamforest.job import Format, Job
from streamforest.online.incidents.events import Event, Notice
from streamforest.online.rows import Rows
from streamforest.online.step import Explain, Step
from streamforest.records.batch import Batch, DeadLetter, Results, Spans
from streamforest.records.encode import Column, Constant, Encoded, ResultColumns, Sparse, encode_results
from streamforest.records.layout import Layout
from streamforest.trees.tables import Floats

Members = dict[str, Column]  # By name.


@dataclass(frozen=True, eq=False)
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

    def iterate_results(self) -> Iterator[msgspec.Struct]:
        return chain.from_iterable(self._make_columns())

    def list_results(self, batch: Batch) -> list[dict[str, Any]]:
        """As dicts, for the batch of one partition that gave this. Without buckets, each message has one at least."""
        results: list[dict[str, Any]] = msgspec.to_builtins(list(self.iterate_results()))
        others = {
            letter.offset: _describe_unscored(batch, letter.offset, "dead_letter") | {"reason": letter.reason}
            for letter in self.dead_letters
        }
        if self.job.every:
            return [*others.values(), *results]
        if not others and len(results) == len(batch) and not (self.rows and self.rows.parts.any()):
            return results
        offsets = self.rows.offsets.tolist() if self.rows else []
        for offset in set(batch.offsets.tolist()).difference(offsets, others):
            others[offset] = _describe_unscored(batch, offset, "skipped")
        in_order = sorted([*zip(offsets, results, strict=True), *others.items()], key=itemgetter(0))
        return [result for _, result in in_order]

    def _make_columns(self) -> list[ResultColumns]:
        return [ResultColumns(step.rows.ids, self._describe(step)) for step in self.steps]

    def _describe(self, step: Step) -> Members:
        members = self._describe_own(step)
        if step.pushed and step.model is None:
            members |= {"status": Constant("scored"), "model": Constant(step.pushed[0].pushed.id)}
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
            return members | {
                "status": Constant("warming_up"),
                "score": Constant(None),
                "anomaly": Constant(False),
                "model": Constant(None),
            }
        members["status"] = Constant("scored")
        members["score"] = step.scores.tolist()
        members["anomaly"] = step.is_flagged.tolist()
        members["model"] = Constant(step.model.id)
        if step.is_flagged.any():
            members["reasons"] = self._find_reasons(step)
        return members | _describe_predictions(step) | self._describe_embedding(step)

    def _describe_buckets(self, step: Step) -> Members:
        layout = Layout.of(self.job)
        starts = (step.rows.offsets * int(self.job.every or 0)).astype("datetime64[s]")
        values = step.values.astype(object)
        if step.rows.texts is not None:
            values[:, layout.find("category")] = step.rows.texts
        is_given = np.isfinite(step.values).tolist()
        return {
            "time": np.datetime_as_string(starts, timezone="UTC").tolist(),
            "values": [
                dict(compress(zip(layout.names, own, strict=True), given))
                for own, given in zip(values.tolist(), is_given, strict=True)
            ],
        }

    def _find_reasons(self, step: Step) -> Sparse:
        flagged = np.flatnonzero(step.is_flagged)
        return Sparse(dict(zip(flagged.tolist(), self.explain(step, flagged), strict=True)), len(step))

    def _describe_embedding(self, step: Step) -> Members:
        if not (step.model and step.model.output_embedding) or step.output_leaves is None:
            return {}
        version = Constant(step.model.output_embedding.version)
        return {"embedding": step.output_leaves.tolist(), "embedding_version": version}


def _describe_unscored(batch: Batch, offset: int, status: str) -> dict[str, Any]:
    return {"id": f"{batch.topic}/0/{offset}", "status": status, "score": None, "anomaly": False, "model": None}


def _describe_predictions(step: Step) -> Members:
    if not (step.predictions and step.model and step.model.head):
        return {}
    guesses, classes, probabilities = step.predictions
    if classes is None or probabilities is None:
        return {"prediction": guesses.tolist()}
    names = step.model.head.names
    return {"prediction": list(map(names.__getitem__, classes.tolist())), "probability": probabilities.tolist()}
