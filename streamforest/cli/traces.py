"""What a report plots, gathered in bounded memory: scores over time, and the records around each incident."""

from collections import deque
from dataclasses import dataclass, field

import numpy as np

from streamforest.online.evidence import OPENS
from streamforest.online.features import Step
from streamforest.online.processor import Judged, Processor
from streamforest.records.layout import Layout
from streamforest.trees.tables import Floats

MOST_TRACES = 24
_BUCKETS = 1_000
_BEFORE, _AFTER = 60, 60  # An entity's records around an opening.
_RECENT_VALUES = 2_000_000


@dataclass
class Trace:
    score: float
    slot: int
    columns: dict[str, int]
    typical: Floats  # Of the features in `columns`.
    wanted: int = _AFTER
    points: list[Floats] = field(default_factory=list)  # Each (n_rows, 1 + 2 * n_columns): time, values, typical ones.

    def add(self, step: Step, rows: np.ndarray) -> None:
        places = rows[:, None], list(self.columns.values())
        self.points.append(
            np.column_stack(
                [step.times[rows], step.values[places], step.levels[places] + step.scales[places] * self.typical]
            )
        )


class Traces:
    def __init__(self, processor: Processor) -> None:
        self.bucket_seconds = 0.001
        self.peaks: dict[int, float] = {}  # The highest score in each bucket of time.
        self.rebuilds: set[int] = set()  # The buckets that had any.
        self.by_record: dict[str, Trace] = {}  # For the incidents that opened highest.
        self._processor, self._swaps, layout = processor, 0, Layout.of(processor.job)
        self._columns = {layout.names[column]: int(column) for column in layout.find("number", "counter", "vector")}
        self._recent: deque[Step] = deque()
        processor.watchers.append(self._watch)

    def _watch(self, judged: Judged) -> None:
        step, scores = judged.step, judged.scored.scores
        if not np.isnan(scores[0]):
            self._note_scores(step.nows, scores)
        for trace in self.by_record.values():
            if trace.wanted and len(rows := np.flatnonzero(step.slots == trace.slot)[: trace.wanted]):
                trace.add(step, rows)
                trace.wanted -= len(rows)
        for row in np.flatnonzero(judged.changes == OPENS).tolist():
            if len(self.by_record) >= MOST_TRACES:
                least = min(self.by_record, key=lambda record: self.by_record[record].score)
                if self.by_record[least].score >= scores[row]:
                    continue
                del self.by_record[least]
            self.by_record[judged.ids[row]] = self._start_trace(judged, row)
        self._recent.append(step)
        while sum(each.values.size for each in self._recent) > _RECENT_VALUES and len(self._recent) > 1:
            self._recent.popleft()

    def _note_scores(self, times: Floats, scores: Floats) -> None:
        while True:
            buckets, places = np.unique((times // self.bucket_seconds).astype(np.int64), return_inverse=True)
            if len(self.peaks) + len(buckets) <= _BUCKETS:
                break
            self.bucket_seconds, self.rebuilds = 2 * self.bucket_seconds, {each // 2 for each in self.rebuilds}
            self.peaks = {bucket // 2: peak for bucket, peak in sorted(self.peaks.items(), key=lambda each: each[1])}
        np.maximum.at(peaks := np.zeros(len(buckets)), places, scores)
        for bucket, peak in zip(buckets.tolist(), peaks.tolist(), strict=True):
            self.peaks[bucket] = max(peak, self.peaks.get(bucket, 0))
        if self._swaps != self._processor.learner.swaps:
            self._swaps = self._processor.learner.swaps
            self.rebuilds.add(int(buckets[0]))

    def _start_trace(self, judged: Judged, row: int) -> Trace:
        step, model, (reasons,) = judged.step, self._processor.learner.generation, judged.explain(np.array([row]))
        assert model
        columns = {each["field"]: self._columns[each["field"]] for each in reasons if each["field"] in self._columns}
        trace = Trace(
            float(judged.scored.scores[row]),
            int(step.slots[row]),
            columns,
            model.detector.scales.typical[list(columns.values())],
        )
        own = np.flatnonzero(step.slots == trace.slot)
        for earlier in self._recent if columns else ():
            trace.add(earlier, np.flatnonzero(earlier.slots == trace.slot)[-_BEFORE:])
        if columns:
            trace.add(step, own[own <= row])
            trace.points = [np.vstack(trace.points)[-_BEFORE:]]
            trace.add(step, own[own > row][:_AFTER])
        trace.wanted = _AFTER - len(trace.points[-1]) if columns else 0
        return trace
