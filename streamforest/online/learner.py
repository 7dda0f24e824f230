"""Keeping a job's model current: what is remembered, when a rebuild is due, and the swap."""

import logging
import traceback
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial

import numpy as np

from streamforest.job import Job
from streamforest.online.categories import Texts
from streamforest.online.episodes import Verdicts
from streamforest.online.generation import Generation, Material
from streamforest.online.memory import FLAGGED, Memory
from streamforest.online.teacher import Teacher
from streamforest.online.window import Sample
from streamforest.records.layout import Layout
from streamforest.trees.tables import Floats

FIRST_MODEL_ROWS = 256
_LONGEST_STEP, _WARY_STEP = 4_096, 1_024
_WARY_SHARE = 0.004
_DUE_SHARE = 1 / 8
_PERIODIC_SHARE = 1 / 100
_DUE_SURPRISES = 12  # About as many as move the threshold. In a steady stream, two enter between rebuilds.
_MOST_FLAGGED_SHARE = 0.05
_PATIENCE = 1.0  # Seconds.

log = logging.getLogger(__name__)


class UnfitModel(Exception):
    """A new model would flag much of the traffic that the old one found normal."""


def build_checked(job: Job, material: Material, recent: Floats) -> Generation:
    generation = Generation.build(job, material)
    if len(recent) and (share := np.mean(generation.score(recent) >= FLAGGED)) > _MOST_FLAGGED_SHARE:
        raise UnfitModel(f"it would flag {share:.0%} of the recent normal records")
    return generation


class Rebuilder:
    """Builds at once on the caller's thread, which makes a run repeatable. The service has one with a thread."""

    def __init__(self, least_change: float = 0.0) -> None:
        self.least_change = least_change  # The share of a full window that must be new, unless surprises enter it.

    def is_rested(self) -> bool:
        return True

    def start(self, build: Callable[[], Generation]) -> Future[Generation]:
        future: Future[Generation] = Future()
        try:
            future.set_result(build())
        except Exception as error:
            future.set_exception(error)
        return future


class Learner:
    def __init__(self, job: Job, rebuilder: Rebuilder, teacher: Teacher | None) -> None:
        self.generation: Generation | None = None
        self.swaps = self.failures = self.rejections = 0
        n_columns = len(Layout.of(job).names)
        self.memory = Memory(job.window.size, n_columns, promotes=not (job.entity or job.seasons))
        self.texts = Texts()
        self.window = self.memory.window
        self.may_build = True
        self._teacher = teacher
        self._others_time = 0.0
        self._job, self._rebuilder = job, rebuilder
        self._rebuild: Future[Generation] | None = None
        self._started_at = 0.0
        self._longest_step = _LONGEST_STEP
        self._model_rows = self._rebuild_rows = 0

    def step_size(self) -> int:
        """How many rows to score before learning from them: few while the model is young, or flags many."""
        if self.generation is None:
            return max(1, FIRST_MODEL_ROWS - self.window.size) if self.failures == 0 else FIRST_MODEL_ROWS
        return min(
            int(max(self.window.admitted, self.generation.n_rows) * _DUE_SHARE) + 1,
            self._longest_step,
            self.window.capacity // 4,
        )

    def learn(self, rows: Sample, scores: Floats, verdicts: Verdicts) -> None:
        self.memory.add(rows, scores, verdicts)
        self._longest_step = _WARY_STEP if np.mean(scores >= FLAGGED) > _WARY_SHARE else _LONGEST_STEP

    def absorb(self, rows: Sample, time: float) -> None:
        """Take rows of another window, whose stream had reached `time`."""
        self.window.add(rows.take(~np.isin(rows.hashes, self.window.rows.hashes)))
        self._others_time = max(self._others_time, time)

    def adopt(self, generation: Generation) -> None:
        """Use a model that was built elsewhere."""
        generation.check(self._job)
        generation.prepare()
        self.swaps += self.generation is None or self.generation.id != generation.id
        self.generation, self._rebuild, self._model_rows = generation, None, generation.n_rows
        self.window.fresh = 0

    def rebuild(self, time: float) -> None:
        self._started_at, self._rebuild_rows = time, self.window.size
        material, recent = self._gather(time)
        self._rebuild = self._rebuilder.start(partial(build_checked, self._job, material, recent))
        self._finish()

    def refresh(self, time: float, *, is_timed: bool) -> None:
        """Swap in a finished rebuild, and start one that is due. `time` is the stream's, or else a count."""
        self._finish()
        time = max(time, self._others_time)
        if self._rebuild is None and self.may_build and self._is_due(time if is_timed else None):
            self.rebuild(time)

    def _is_due(self, time: float | None) -> bool:
        if self.generation is None:
            return self.window.fresh >= FIRST_MODEL_ROWS
        if self.window.size < 0.9 * min(self.generation.n_rows, self.window.capacity):
            return False  # The model in use has seen more.
        is_full = self.window.size == self.window.capacity == self._rebuild_rows
        if is_full and not self._rebuilder.is_rested():
            return False
        changed = self.window.fresh / self.window.size
        if self._teacher:
            changed = max(changed, self._teacher.labelled.changed_share())
        overdue = time is not None and abs(time - self._started_at) >= self._job.window.rebuild_every
        due_share = max(_PERIODIC_SHARE if overdue else _DUE_SHARE, is_full * self._rebuilder.least_change)
        return self.memory.surprises >= _DUE_SURPRISES or changed >= due_share

    def _gather(self, time: float) -> tuple[Material, Floats]:
        """What the next generation is built from, and the recent rows that it is checked on."""
        window, recent = self.memory.snapshot()
        material = Material(
            window.values, self.window.population(time / self._job.window.half_life), self.texts.snapshot()
        )
        if self._teacher:
            material = material._replace(
                labelled=self._teacher.labelled.snapshot(), class_names=dict(self._teacher.codes.names)
            )
        if self.generation:
            return material._replace(embedding=self.generation.embedding), recent
        return material, recent[:0]

    def _finish(self) -> None:
        if self._rebuild is None:
            return
        if self.generation is None:
            wait([self._rebuild])
        elif self.window.size > 2 * self._model_rows:
            # A backlog outruns the rebuilds: without a pause, a model of a few hundred rows would score thousands.
            wait([self._rebuild], _PATIENCE)
            self._model_rows = self.window.size
        if not self._rebuild.done():
            return
        finished, self._rebuild = self._rebuild, None
        if isinstance(error := finished.exception(), UnfitModel):
            self.rejections += 1
            log.warning("a new model is not used: %s", error)
        elif error:
            self.failures += 1
            place = traceback.extract_tb(error.__traceback__)[-1]  # The message might quote a record's value.
            log.error("a rebuild failed with %s in %s, so the model stays", type(error).__name__, place.name)
        else:
            self.generation, self._model_rows = finished.result(), self._rebuild_rows
            self.swaps += 1
