"""What a report plots, gathered in bounded memory: scores, whole histories, and the records around what stood out."""

import heapq
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from itertools import islice

import numpy as np

from streamforest.job import Job
from streamforest.online.results import Outcome
from streamforest.online.rows import Bools
from streamforest.online.step import Step
from streamforest.runtime.backtest.misses import LabelledRun, LabelledRuns, NearMisses
from streamforest.runtime.offline.points import PointReader, Points, find_subjects
from streamforest.runtime.oncall.incidents import Stories, Story, Subject

_MOST_INCIDENTS = 24  # That get a close-up,
_MOST_MISSED = 8  # and labelled runs that do.
_BINS = 500  # Of time. Each gives two points, so there is about one for each pixel across the page.
_ROWS_BEFORE = 180  # Of the entity's, in a close-up.
_ROWS_AFTER = 60
_RECENT_CELLS = 6_000_000  # Kept in case something stands out.
_HISTORY_CELLS = 2_000_000  # For the first entities, and as many again for later ones that stand out.


class Closeup:
    def __init__(self, subject: Subject, time: float, recent: Points) -> None:
        self._subject = subject
        self._time = time
        self.points = self._trim(recent)

    def extend(self, points: Points) -> None:
        if np.count_nonzero(self.points.times > self._time) < _ROWS_AFTER:
            self.points = self._trim(Points.join([self.points, points.of([self._subject])]))

    def _trim(self, points: Points) -> Points:
        points = points.sort()
        middle = int(np.searchsorted(points.times, self._time, "right"))
        return points.take(np.arange(max(middle - _ROWS_BEFORE, 0), min(middle + _ROWS_AFTER, len(points.times))))


class Traces:
    def __init__(self, job: Job, stories: Stories, find_positives: Callable[[Step], Bools]) -> None:
        """`stories` must have an outcome's events before this sees it."""
        self.reader = PointReader(job)
        self.near_misses = NearMisses(stories)
        self.labelled = LabelledRuns(stories)
        self.closeups: dict[Hashable, Closeup] = {}  # By an incident's id, a labelled run, or a subject and a time.
        self.followed: dict[Subject, None] = {}  # Those whose histories are kept, in order.
        self.bin_seconds = 0.001
        self.peaks: dict[int, float] = {}  # The highest score in each bin of time, or NaN.
        self.rebuilds: set[int] = set()  # The bins that had any.
        self._stories = stories
        self._find_positives = find_positives
        self._strongest: list[Story] = []
        self._missed: list[LabelledRun] = []
        self._model_id: str | None = None
        self._recent: deque[Points] = deque([self.reader.make_empty()])
        self._histories = [self.reader.make_empty()]
        self._most_followed = max(_HISTORY_CELLS // (2 * _BINS * 3 * max(len(self.reader.names), 1)), 1)

    def list_strongest(self) -> list[Story]:
        return list(self._strongest)

    def read_history(self, subject: Subject) -> Points:
        points = Points.join(part.of([subject]) for part in self._histories)
        return points.thin(self.bin_seconds) if len(points.times) > 2 * _BINS else points.sort()

    def observe(self, outcome: Outcome) -> None:
        for step in outcome.steps:
            points = self.reader.read(step)
            self._note_scores(step)
            self._extend_histories(step, points)
            self._recent.append(points)
            for closeup in self.closeups.values():
                closeup.extend(points)
            self.near_misses.observe(step, outcome)
            self._missed += self.labelled.observe(step, self._find_positives(step))
        self._choose_closeups(outcome)
        n_cells = sum(points.cells.size + len(points.times) for points in self._recent)
        while n_cells > _RECENT_CELLS and len(self._recent) > 1:
            oldest = self._recent.popleft()
            n_cells -= oldest.cells.size + len(oldest.times)

    def _choose_closeups(self, outcome: Outcome) -> None:
        """A fleet's members share one, so that a deploy does not take them all."""
        opened = [self._stories.by_id[event.id] for event in outcome.events if event.event == "open"]
        leading = [story for story in self._strongest + opened if not story.group]
        self._strongest = heapq.nlargest(_MOST_INCIDENTS, leading, key=lambda story: story.latest.score or 0)
        self._missed = list(islice(filter(self.labelled.is_missed, self._missed), _MOST_MISSED))
        wanted: dict[Hashable, tuple[Subject, float]] = {}
        for story in self._strongest:
            example = story.find_example()
            wanted[story.id] = example.subject, example.started
        wanted |= {run: (run.subject, run.start) for run in self._missed}
        wanted |= {(miss.subject, miss.time): (miss.subject, miss.time) for miss in self.near_misses.list_closest()}
        self.closeups = {key: self.closeups.get(key) or self._look_closely(*place) for key, place in wanted.items()}

    def _look_closely(self, subject: Subject, time: float) -> Closeup:
        recent = Points.join(points.of([subject]) for points in self._recent)
        if subject not in self.followed and len(self.followed) < 2 * self._most_followed:
            self.followed[subject] = None
            self._histories.append(recent)
        return Closeup(subject, time, recent)

    def _extend_histories(self, step: Step, points: Points) -> None:
        room = self._most_followed - len(self.followed)
        if room > 0:
            new = [subject for subject in dict.fromkeys(find_subjects(step).tolist()) if subject not in self.followed]
            self.followed |= dict.fromkeys(new[:room])
        self._histories.append(points.of(self.followed))
        if sum(part.cells.size for part in self._histories[1:]) > _HISTORY_CELLS:
            self._histories = [Points.join(self._histories).thin(self.bin_seconds)]

    def _note_scores(self, step: Step) -> None:
        while True:
            bins, places = np.unique((step.nows // self.bin_seconds).astype(np.int64), return_inverse=True)
            if len(self.peaks.keys() | bins.tolist()) <= _BINS:
                break
            self._widen_bins()
        peaks = np.full(len(bins), np.nan)
        np.fmax.at(peaks, places, step.scores)
        self._raise_peaks(zip(bins.tolist(), peaks.tolist(), strict=True))
        if step.model and self._model_id != step.model.id:
            self._model_id = step.model.id
            self.rebuilds.add(int(bins[0]))

    def _widen_bins(self) -> None:
        self.bin_seconds *= 2
        self.rebuilds = {number // 2 for number in self.rebuilds}
        halved = [(number // 2, peak) for number, peak in self.peaks.items()]
        self.peaks = {}
        self._raise_peaks(halved)

    def _raise_peaks(self, peaks: Iterable[tuple[int, float]]) -> None:
        for number, peak in peaks:
            self.peaks[number] = float(np.fmax(peak, self.peaks.get(number, np.nan)))
