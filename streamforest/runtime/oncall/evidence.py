"""What the console plots of an incident. It comes from replaying the records around it."""

import time
from collections.abc import Collection
from contextlib import ExitStack
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from streamforest.online.processor import Processor
from streamforest.online.results import Outcome
from streamforest.online.series.times import DAY, HOUR
from streamforest.online.verdicts.verdict import Verdict
from streamforest.records.batch import Batch
from streamforest.runtime.offline.points import PointReader, Points, find_subjects
from streamforest.runtime.offline.replay import replay_batches
from streamforest.runtime.oncall.desk import Desk
from streamforest.runtime.oncall.incidents import Story

_SECONDS_BEFORE = 3 * DAY  # Enough for a daily routine to show, and to be learnt.
_LEAST_SECONDS_AFTER = 2 * HOUR
_PATIENCE_SECONDS = 30
_MOST_CELLS = 8_000_000  # Past this, points are thinned as they come.
_THINNED_BINS = 1_000
_EXACT_POINTS = 300  # On either side of the incident's start, which are never thinned.


class Evidence(NamedTuple):
    points: Points
    end: float  # Of the time that was replayed.
    is_trimmed: bool  # Whether retention has removed records that were wanted.
    is_cut_short: bool  # Whether the replay ran out of time.


def gather_evidence(desk: Desk, stories: Collection[Story], verdicts: Collection[Verdict]) -> Evidence:
    """For incidents of one entity each, at about the same time."""
    started = min(story.started for story in stories)
    last_started = max(story.started for story in stories)
    ended = max(story.ended for story in stories)
    since = max(started - _SECONDS_BEFORE, 0)
    until = ended + max(ended - started, _LEAST_SECONDS_AFTER)
    subjects = {story.subject for story in stories}
    processor = Processor(desk.job)
    processor.learns = False  # A series' ranges need no model, and building one would take most of the time.
    processor.pipeline.book.receive(verdicts)
    reader = PointReader(desk.job)
    parts = [reader.make_empty()]
    reached = 0.0
    deadline = time.monotonic() + _PATIENCE_SECONDS
    is_cut_short = False

    def observe(batch: Batch, outcome: Outcome) -> None:
        nonlocal reached
        # Buckets that the end of the replay closes are not full, and would look like a fall.
        latest = last_started if batch.is_end and desk.job.every else until
        for step in outcome.steps:
            reached = float(step.nows[-1])
            is_own = np.fromiter(map(subjects.__contains__, find_subjects(step).tolist()), np.bool_, len(step))
            parts.append(reader.read(step, np.flatnonzero(is_own & (since <= step.times) & (step.times <= latest))))
        if sum(part.cells.size for part in parts) > _MOST_CELLS:
            parts[:] = [_thin_around(Points.join(parts), started)]

    def goes_on(_: Batch) -> bool:
        nonlocal is_cut_short
        is_cut_short = reached <= until and time.monotonic() > deadline
        return reached <= until and not is_cut_short

    with ExitStack() as stack:
        past = desk.read_past(processor, stories, since, stack)
        replay_batches(processor, takewhile(goes_on, past.batches), None, observe)
    return Evidence(_thin_around(Points.join(parts), started), min(reached, until), past.is_trimmed, is_cut_short)


def _thin_around(points: Points, moment: float) -> Points:
    if len(points.times) <= 2 * (_THINNED_BINS + _EXACT_POINTS):
        return points.sort()
    by_distance = np.argsort(np.abs(points.times - moment), kind="stable")
    near, far = map(points.take, np.split(by_distance, [2 * _EXACT_POINTS]))
    seconds = float(np.ptp(points.times)) / _THINNED_BINS or 1.0
    return Points.join([near, far.thin(seconds)]).sort()
