"""Bringing labels to the labelled window, whether they come in a record, on a topic or from a file."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from streamforest.job import Job, Labels
from streamforest.online.features import Features
from streamforest.online.join import Join
from streamforest.online.labelled import LabelledWindow
from streamforest.online.labels import YES, Codes
from streamforest.online.quality import LiveQuality
from streamforest.online.window import Sample
from streamforest.records.batch import Batch, DeadLetter
from streamforest.records.label_messages import LabelDecoder, LabelMessages
from streamforest.records.layout import Layout
from streamforest.records.values import hash_texts
from streamforest.trees.tables import Floats


class Teacher:
    def __init__(self, job: Job, settings: Labels, features: Features) -> None:
        n_columns = len(Layout.of(job).names)
        self.labelled = LabelledWindow(job.window.size // 2, n_columns, has_classes=settings.task != "regression")
        self.codes, self.quality = Codes(settings.task), LiveQuality(settings.task)
        self.join = Join(settings, n_columns, self.labelled, self.quality) if settings.topic else None
        self.received = 0
        self.positions: dict[int, int] = {}  # In the label topic.
        self.adopts = True  # Whether records that labels carry are this replica's to learn.
        self._job, self._settings, self._features = job, settings, features
        self._decoders: dict[bool, LabelDecoder] = {}
        self._scheduled: list[
            tuple[LabelMessages, Floats, Any]
        ] = []  # With their codes, and the order of those to come.

    def observe(
        self,
        rows: Sample,
        times: Floats,
        keys: Iterable[Any],
        labels: list[Any] | None,
        scores: Floats,
        guesses: Floats,
    ) -> None:
        """Take scored records, with their own labels or else the keys that late ones will name."""
        codes = np.full(rows.size, np.nan) if labels is None else self.codes.encode(labels)
        if self.join:
            self.join.remember(
                self._extend(rows, times, codes, -np.inf), hash_texts(list(keys)), times, scores, guesses
            )
            self.deliver(now := self._features.clocks.latest)
            self.join.advance(now)
        elif len(known := np.flatnonzero(~np.isnan(codes))):
            self.received += len(known)
            self.quality.add(codes[known], guesses[known])
            self.labelled.add(self._extend(rows.take(known), times[known], codes[known], 0))

    def receive(self, batch: Batch, *, is_scheduled: bool = False) -> list[DeadLetter]:
        """Labels count at once, unless they are to wait until the stream reaches their times."""
        is_file = batch.timestamps is None
        if is_file not in self._decoders:
            self._decoders[is_file] = LabelDecoder(self._job, self._settings, is_file=is_file)
        messages = self._decoders[is_file].decode(batch)
        codes = self.codes.encode(messages.labels)
        usable = np.flatnonzero(~np.isnan(codes))
        if is_scheduled:
            self._scheduled.append((messages, codes, usable[np.argsort(messages.times[usable], kind="stable")]))
        else:
            self._match(messages, codes, usable)
            self.positions |= batch.positions
        return messages.dead_letters

    def find_scheduled_positives(self) -> Floats:
        """The keys whose latest label to come is yes."""
        labels = [
            (each.times[row], each.keys[row], codes[row]) for each, codes, order in self._scheduled for row in order
        ]
        latest = {key: code for _, key, code in sorted(labels, key=lambda label: label[0])}
        return np.array([key for key, code in latest.items() if code == YES])

    def deliver(self, now: float) -> None:
        waiting = []
        for messages, codes, order in self._scheduled:
            count = int(np.count_nonzero(messages.times[order] <= now))
            self._match(messages, codes, order[:count])
            waiting += [(messages, codes, order[count:])] * (count < len(order))
        self._scheduled = waiting

    def _match(self, messages: LabelMessages, codes: Floats, rows: Any) -> None:
        adopted: list[int] = []

        def adopt(index: int) -> bool:
            # Sampled negatives would be no match for every positive, taught at once.
            is_taken = self.adopts and not self._settings.negative_after and rows[index] in messages.carriers
            adopted.extend([rows[index]] * is_taken)
            return is_taken

        self.received += len(rows)
        if self.join and len(rows):
            self.join.match(messages.keys[rows], codes[rows], messages.times[rows], adopt)
        if adopted:
            features, times = self._features.peek(messages.carried, [messages.carriers[index] for index in adopted])
            keys = messages.keys[adopted]
            sample = Sample.of(
                features,
                np.zeros(len(keys), np.int32),
                (keys * 2**46).astype(np.int64),
                times / self._job.window.half_life,
            )
            self.labelled.add(
                self._extend(sample._replace(hashes=keys), times, codes[adopted], messages.times[adopted]),
                may_replace=True,
            )

    def _extend(self, rows: Sample, times: Floats, codes: Floats, labelled_at: Floats | float) -> Sample:
        extra = times / self._job.window.half_life, codes, np.broadcast_to(labelled_at, rows.size)
        return rows.with_column(np.column_stack(extra))
