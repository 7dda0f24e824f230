"""Bringing labels to the labelled window, whether they come in a record, on a topic or from a file."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from streamforest.job import Job, Labels
from streamforest.online.features.columns import ModelColumns
from streamforest.online.labels.codes import YES, Codes
from streamforest.online.labels.inputs import add_unknown_behaviour, count_behaviour_columns
from streamforest.online.labels.join import Join
from streamforest.online.labels.quality import LiveQuality
from streamforest.online.labels.queue import LabelQueue, LateLabels
from streamforest.online.labels.window import Labelled, LabelledWindow
from streamforest.online.learning.episodes import FLAGGED
from streamforest.online.learning.window import Sample
from streamforest.online.scoring.generation import Generation
from streamforest.online.stage import Part, Share, Stage
from streamforest.online.step import LONGEST_STEP, Step
from streamforest.records.label_messages import LabelMessages
from streamforest.records.layout import Layout
from streamforest.records.values import hash_texts
from streamforest.trees.tables import Floats

# Gives the features of records from outside the stream, from their entities, times and values.
Peek = Callable[[list[Any], Floats, Floats], Floats]

# A head whose leaves follow drift needs new trees less often, once its window holds so many labels:
_AMPLE_LABELS = 1_024
_YOUNG_DUE_SHARE = 1 / 4  # when this share of some class is new,
_FULL_DUE_SHARE = 3 / 4  # or this, once the window is full.
_ALERTING_ROWS = 1_024  # Between two looks at whether a head that may flag is failing.
_LEAST_CHECK_SECONDS = 0.1  # Of the stream's time, between checks. So they take little of a fast stream's CPU.


class Supervisor(Stage):
    name = "labels"

    def __init__(self, job: Job, settings: Labels, peek: Peek) -> None:
        super().__init__()
        has_classes = settings.task != "regression"
        self._n_behaviour_columns = count_behaviour_columns(job)
        self.labelled = LabelledWindow(
            job.window.size // 2, ModelColumns.of(job).size, self._n_behaviour_columns, has_classes=has_classes
        )
        self.codes = Codes(settings.task)
        self.quality = LiveQuality(settings.task)
        self.join = Join(settings, self.labelled, self.quality) if settings.topic else None
        self.received = 0
        self.rows_to_check = LONGEST_STEP  # Then labels are delivered and the head is revised, as at a review.
        self._planned_at = 0.0  # By the stream's time,
        self._n_since_plan = 0  # and the rows since.
        self._settings = settings
        self._half_life = job.window.half_life
        self._n_fields = len(Layout.of(job).names)
        self._peek = peek
        self._queue = LabelQueue()

    @property
    def has_room(self) -> bool:
        """For more labels that lie ahead of the stream."""
        return self._queue.size < self._settings.max_records // 2

    def process(self, step: Step) -> None:
        rows = step.rows
        self.rows_to_check -= len(step)
        self._n_since_plan += len(step)
        self.labelled.latest.count_records(len(step))
        guesses = step.predictions.guesses if step.predictions else np.full(len(step), np.nan)
        if self.join:
            codes = np.full(len(step), np.nan)
            sample = self._make_sample(
                step.head_inputs, step.identities, step.past_times, rows.partitions, codes, -np.inf
            )
            self.join.remember(sample, find_keys(step), step.past_times, step.raw_scores >= FLAGGED, guesses)
        elif rows.labels is not None:
            codes = self.codes.encode(rows.labels.tolist())
            known = np.flatnonzero(~np.isnan(codes))
            sample = self._make_sample(step.head_inputs, step.identities, step.past_times, rows.partitions, codes, 0)
            self.received += len(known)
            self.quality.add(codes[known], guesses[known])
            self.labelled.add(sample.take(known))

    def receive(self, messages: LabelMessages) -> None:
        """Late labels wait until `deliver` is called with their time."""
        codes = self.codes.encode(messages.labels)
        records = np.full(len(codes), None, object)
        carried = messages.carried
        for place, row in messages.carriers.items():
            entity = 0 if carried.entities is None else carried.entities[row]
            time = math.inf if carried.times is None else float(carried.times[row])
            records[place] = [entity, time, carried.numbers[row].tolist()]
        labels = LateLabels(messages.keys, codes, messages.times, records).take(~np.isnan(codes))
        self.received += labels.size
        self._queue.add(labels)

    def deliver(self, until: float, now: float, *, takes_carried: bool) -> None:
        """Use the labels that were given up to `until`. `now` is the stream's time."""
        if not (self.join and self._queue.size):
            return
        unmatched = self.join.match(self._queue.take_until(until))
        # Sampled negatives would be no match for every positive, taught at once.
        if takes_carried and not self._settings.negative_after:
            carries = np.array([record is not None for record in unmatched.records], np.bool_)
            self._learn_carried(unmatched.take(carries), now)
            self.join.matched += int(carries.sum())
            unmatched = unmatched.take(~carries)
        self.join.keep_early(unmatched, now)

    def review(self, now: float) -> None:
        if self.join:
            self.join.review(now)
        self.labelled.review()

    def changed_share(self) -> float:
        return self.labelled.changed_share()

    def has_current_head(self, model: Generation) -> bool:
        """Whether updates of its leaves will do for now, in place of new trees."""
        size = self.labelled.size
        if not (model.head and model.head.follows_drift) or size < min(_AMPLE_LABELS, self.labelled.capacity):
            return False
        return self.changed_share() < (_FULL_DUE_SHARE if size == self.labelled.capacity else _YOUNG_DUE_SHARE)

    def revise(self, model: Generation) -> Generation:
        """With what the latest labels say of its head. If that is nothing new, it is the same model."""
        latest = self.labelled.latest
        if model.head and model.head.follows_drift and latest.is_due:
            updated = model.with_updated_leaves(self._settings, latest.unused)
            latest.note_check(is_used=updated is not model)
            return updated
        return model.with_standing(is_failing=self.quality.is_failing)

    def plan_check(self, model: Generation | None, now: float) -> None:
        """`model` is the one that this replica may revise."""
        if not self._n_since_plan and self.rows_to_check > 0:  # A job that waits for records would learn no pace.
            return
        head = model.head if model else None
        if head and head.follows_drift:
            wait = self.labelled.latest.estimate_wait()
        else:
            wait = _ALERTING_ROWS if head and head.flag_threshold < math.inf else LONGEST_STEP
        rows_a_second = self._n_since_plan / (now - self._planned_at) if now > self._planned_at else math.inf
        self.rows_to_check = int(min(max(wait, rows_a_second * _LEAST_CHECK_SECONDS), LONGEST_STEP))
        self._planned_at = now
        self._n_since_plan = 0

    def gather(self, window_cutoff: float) -> Labelled:
        return self.labelled.gather(self.codes.names, window_cutoff)

    def find_queued_positives(self) -> Floats:
        """The keys whose latest label to come is yes."""
        labels = self._queue.labels
        latest = dict(zip(labels.keys.tolist(), labels.codes.tolist(), strict=True))
        return np.array([key for key, code in latest.items() if code == YES])

    def snapshot_window(self, partition: int) -> Part:
        return {"labelled": self.labelled.snapshot(partition), "class_names": dict(self.codes.names)}

    def absorb_window(self, part: Part, shift: float) -> None:
        self.codes.names = part["class_names"] | self.codes.names
        self.labelled.absorb(part["labelled"], shift)

    def snapshot(self, share: Share) -> Part:
        return {"join": self.join.snapshot(share.partition)} if self.join else {}

    def restore(self, share: Share, part: Part) -> None:
        if self.join:
            self.join.restore(part["join"], share.shift)

    def drop(self, share: Share) -> None:
        if self.join:
            self.join.drop(share.partition)

    def snapshot_shared(self) -> Part:
        part = {
            "labelled": self.labelled.snapshot_shared(),
            "rows_to_check": self.rows_to_check,
            "planned_at": self._planned_at,
            "n_since_plan": self._n_since_plan,
            "yeses": self.quality.yeses.tolist(),
        }
        if self.join:
            part |= {"join": self.join.snapshot_shared(), "queue": self._queue.snapshot()}
        return part

    def restore_shared(self, part: Part) -> None:
        self.labelled.restore_shared(part["labelled"])
        self.rows_to_check = int(part.get("rows_to_check", LONGEST_STEP))
        self._planned_at = float(part.get("planned_at", 0))
        self._n_since_plan = int(part.get("n_since_plan", 0))
        self.quality.yeses = np.array([bool(is_right) for is_right in part.get("yeses", ())], np.bool_)
        if self.join:
            self.join.restore_shared(part["join"])
            self._queue.restore(part["queue"], self._n_fields)

    def merge_shared(self, part: Part) -> None:
        if self.join:
            self.join.merge_shared(part["join"])
            self._queue.restore(part["queue"], self._n_fields)

    def _learn_carried(self, labels: LateLabels, now: float) -> None:
        if not labels.size:
            return
        entities, own_times, values = zip(*labels.records, strict=True)
        times = np.minimum(own_times, now) if now else np.nan_to_num(own_times, posinf=0)
        features = add_unknown_behaviour(self._peek(list(entities), times, np.array(values)), self._n_behaviour_columns)
        partitions = np.zeros(labels.size, np.int32)
        sample = self._make_sample(
            features, labels.keys.view(np.int64), times, partitions, labels.codes, labels.given_at
        )
        self.labelled.add(sample._replace(hashes=labels.keys), may_replace=True)

    def _make_sample(
        self, features: Floats, identities: Any, times: Floats, partitions: Any, codes: Floats, given_at: Floats | float
    ) -> Sample:
        half_lives = times / self._half_life
        no_mask = np.empty((len(features), 0), np.bool_)
        sample = Sample.of(features, no_mask, identities, half_lives, partitions)
        return sample.with_columns(half_lives, codes, np.broadcast_to(given_at, sample.size))


def find_keys(step: Step) -> Floats:
    """The hashes of what late labels call the rows."""
    rows = step.rows
    return hash_texts(list(rows.ids) if rows.join_keys is None else rows.join_keys.tolist())
