"""Keeping a job's model current.

The model is the one thing that flows back to earlier stages. It changes only at a *review*, and reviews come after
numbers of rows that follow from the rows alone. So batches, and the speed of the machine, change no score.
"""

import logging
import math
from concurrent.futures import Future, wait
from functools import partial

from streamforest.jit import kernel_in_place
from streamforest.job import Job
from streamforest.online.labels.supervisor import Supervisor
from streamforest.online.learning.episodes import FLAGGED
from streamforest.online.learning.memory import Memory, take_sample
from streamforest.online.learning.publishing import PublishedEmbedding
from streamforest.online.learning.rebuilding import HeadFailure, Rebuilder, UnfitModel, build_model, describe_failure
from streamforest.online.learning.window import Sample
from streamforest.online.scoring.generation import Generation
from streamforest.online.stage import Part, Share, Stage
from streamforest.online.step import LONGEST_STEP, Step, StepTable
from streamforest.plugins.guard import PluginError

FIRST_MODEL_ROWS = 256
_SHORT_STEP = 1_024  # Rows between reviews in a stream that is slow or flags much, and between periodic rebuilds.
_SHORTEST_STEP = 64
_LATE_SHARE = 1 / 256  # Of its episode's length, by which a new normal may be learnt late.
_WARY_SHARE = 0.004  # Of flagged rows: four times as many as usual.
_DUE_SHARE = 1 / 8  # Of the window, which must be new for a rebuild,
_MATURE_SHARE = 1 / 4  # or once the window is full, and new rows seldom bring anything new,
_OVERDUE_SHARE = 1 / 100  # or after `window.rebuild_every`.
_DUE_SURPRISES = 12  # About as many as move the threshold. In a steady stream, two enter between rebuilds.
_RIVAL_SHARE = 0.9  # A model from elsewhere stays until the window has this share of its rows.
_RECENT_ROWS = 1_024  # Before a review, which a new model is checked on.
_LEAST_PATIENCE = 1.0  # Seconds.

log = logging.getLogger(__name__)


class Learner(Stage):
    name = "learner"

    def __init__(self, job: Job, rebuilder: Rebuilder, supervisor: Supervisor | None) -> None:
        super().__init__()
        self.model: Generation | None = None
        self.memory = Memory(job)
        self.embedding = PublishedEmbedding(job)
        self.rows_to_review = FIRST_MODEL_ROWS
        self.swaps = 0
        self.failures = 0
        self.rejections = 0
        self._job = job
        self._rebuilder = rebuilder
        self._supervisor = supervisor
        self._rebuild: Future[Generation] | None = None
        self._model_id: str | None = None  # Of the model that the memory's counts are from.
        self._rebuilt_at = 0.0
        self._rows_since_rebuild = 0
        self._others_time = 0.0  # The latest that other replicas' samples have reached.
        self._is_timed = False
        # Since the last review.
        self._reviewed_at = 0.0
        self._n_rows = 0
        self._n_flagged = 0
        self._longest_episode = 0
        self._recent = [self.memory.window.empty]
        self._recent_steps: list[Step] = []  # Their rows are taken only if they are needed.

    @property
    def has_lost_model(self) -> bool:
        """Whether its state was restored without the model that it had. The window can then give another at once."""
        return self.model is None and self._model_id is not None

    def process(self, step: Step) -> None:
        self.memory.add(step)
        n_recent, n_flagged, longest_episode = _survey(self.rows_to_review - _RECENT_ROWS, step.table)
        if n_recent:
            self._recent_steps.append(step)
        count = len(step)
        self._is_timed = step.rows.has_times
        self._longest_episode = max(self._longest_episode, longest_episode)
        self._rows_since_rebuild += count
        self._n_rows += count
        self._n_flagged += n_flagged
        self.rows_to_review -= count

    def review(self, now: float, wall: float | None) -> None:
        """Rebuild what is due. `now` is the stream's time, and `wall` the present for a live job."""
        # Scoring waits for a model about as long as its rows have waited already. So a backlog gets every model on
        # time, as a backtest does, while a slow rebuild holds up current rows only briefly.
        patience = None if wall is None else max(wall - now, _LEAST_PATIENCE)
        own_now = now
        now = max(now, self._others_time)
        self.memory.review()
        self.finish_rebuild()
        if self.has_lost_model:
            self._model_id = None
        if self._rebuild is None and self._rebuilder.may_build():
            if self._is_due(now):
                self.rebuild(now)
            else:
                self.refresh_head(now)
            self.finish_rebuild(patience if self.model else None)
        if self.embedding.is_due:
            self.grow_embedding(now)
        self.revise_head(own_now)
        self._plan_review(now)

    def rebuild(self, now: float) -> None:
        self._rebuilt_at = now
        self._rows_since_rebuild = 0
        self.memory.start_rebuild()
        labelled = None
        if self._supervisor and not self._can_keep_head():
            labelled = self._supervisor.gather(self.memory.window.find_cutoff())
        training = self.memory.gather(now)
        build = partial(build_model, self._job, self.model, training, self._gather_recent(), labelled)
        self._rebuild = self._rebuilder.start(self.embedding.extend(build, training))

    def grow_embedding(self, now: float) -> None:
        """A new one to publish. A job does that once, so it is done on this thread."""
        if self.model and self._job.output.embedding:
            self._swap(self.embedding.add_new(self.model, self.memory.gather(now)))

    def refresh_head(self, now: float) -> None:
        """Fit a new head to the model in use, if enough labels are new. That changes no score."""
        settings = self._job.labels
        if not (settings and self._supervisor and self.model) or self._rebuild or not self._rebuilder.may_build():
            return
        is_due = self._supervisor.changed_share() >= self._find_due_share(now)
        if is_due and not self._supervisor.has_current_head(self.model):
            labelled = self._supervisor.gather(self.memory.window.find_cutoff())
            build = partial(self.model.with_head, settings, labelled, self.memory.gather(now))
            self._rebuild = self._rebuilder.start(build)

    def revise_head(self, now: float) -> None:
        """Update its leaves, or suspend its alerts. That is quick, so it is done on this thread."""
        if self._supervisor:
            own = self.model if self._rebuilder.may_build() else None
            if own and not self._rebuild:
                self._swap(self._supervisor.revise(own))
            self._supervisor.plan_check(self.model if own else None, now)

    def _can_keep_head(self) -> bool:
        if not (self._supervisor and self.model):
            return False
        return self._supervisor.has_current_head(self.model)

    def finish_rebuild(self, patience: float | None = 0) -> None:
        """Swap in the model that is being built, if it is ready within so many seconds."""
        if self._rebuild is None or not wait([self._rebuild], patience).done:
            return
        finished = self._rebuild
        self._rebuild = None
        error = finished.exception()
        if isinstance(error, UnfitModel):
            self.rejections += 1
            log.warning("a new model is not used: %s", error)
        elif isinstance(error, HeadFailure):
            self.failures += 1
            log.error("%s, so the head stays as it is", error)
            self._swap(error.model)
        elif isinstance(error, PluginError):
            self._keep_model(error)
        elif error:
            self.failures += 1
            log.error("a rebuild failed with %s, so the model stays", describe_failure(error))
        else:
            model = finished.result()
            if self._supervisor:  # New trees do not end a suspension.
                model = model.with_standing(is_failing=self._supervisor.quality.is_failing)
            self._swap(model)

    def adopt(self, model: Generation) -> None:
        """Use a model that was stored, or built elsewhere."""
        try:
            model = model.with_plugins(self._job, self.model)
        except PluginError as error:
            self._keep_model(error)
            return
        model.check(self._job)
        model.prepare()
        self._rebuild = None
        if model.id != self._model_id:
            self.memory.start_rebuild()
        self._swap(model)

    def snapshot_window(self, partition: int) -> Part:
        rows = self.memory.window.rows.of_partition(partition)
        recent = self._gather_recent().of_partition(partition)
        return {"window": rows._asdict(), "recent": recent._asdict(), "texts": self.memory.find_texts(rows)}

    def absorb_window(self, part: Part, time: float, shift: float, *, is_own: bool) -> None:
        """The rows stay when their partition goes, since they are still a sample of the job."""
        empty = self.memory.window.empty
        self.memory.absorb(empty.read_like(part["window"]).later_by(shift), part["texts"])
        if is_own:
            self._recent.append(empty.read_like(part["recent"]))
        else:
            self._others_time = max(self._others_time, time)
        self.rows_to_review = 0

    def snapshot(self, share: Share) -> Part:
        rows = self.memory.quarantine.rows.of_partition(share.partition)
        return {"quarantine": rows._asdict(), "texts": self.memory.find_texts(rows)}

    def restore(self, share: Share, part: Part) -> None:
        quarantine = self.memory.quarantine
        quarantine.add(quarantine.empty.read_like(part["quarantine"]).later_by(share.shift))
        self.memory.texts.by_hash.update(part["texts"])

    def drop(self, share: Share) -> None:
        quarantine = self.memory.quarantine
        quarantine.remove(quarantine.rows.partitions == share.partition)

    def snapshot_shared(self) -> Part:
        return {
            "memory": self.memory.snapshot_shared(),
            "model_id": self._model_id,
            "embedding": self.embedding.current,
            "times": [self._rebuilt_at, self._reviewed_at],
            "counts": [self.rows_to_review, self._n_rows, self._n_flagged],
            "rows_since_rebuild": self._rows_since_rebuild,
            "longest_episode": self._longest_episode,
            "is_timed": self._is_timed,
        }

    def restore_shared(self, part: Part) -> None:
        self.memory.restore_shared(part["memory"])
        self._model_id = part["model_id"]
        self.take_embedding(part.get("embedding"))  # Format 1 has none here.
        self._rebuilt_at, self._reviewed_at = map(float, part["times"])
        self.rows_to_review, self._n_rows, self._n_flagged = map(int, part["counts"])
        self.rows_to_review = min(self.rows_to_review, LONGEST_STEP)
        self._rows_since_rebuild = int(part["rows_since_rebuild"])
        self._longest_episode = int(part["longest_episode"])
        self._is_timed = bool(part["is_timed"])

    def merge_shared(self, part: Part) -> None:
        self.memory.merge_shared(part["memory"])
        self.take_embedding(part.get("embedding"))  # Format 1 has none here.

    def take_embedding(self, stored: object) -> None:
        """Publish one that was grown earlier or elsewhere, if there is none yet."""
        self.embedding.restore(stored)
        if self.model:
            self.model = self.embedding.pass_on(self.model)

    def _gather_recent(self) -> Sample:
        recent = Sample.join(self._recent + [take_sample(step, step.is_recent) for step in self._recent_steps])
        self._recent = [recent]
        self._recent_steps = []
        return recent

    def _keep_model(self, error: PluginError) -> None:
        """Without a model to keep, going on would pass every record unscored."""
        self.failures += 1
        if self.model is None:
            raise error
        log.error("%s, so the model stays", error)

    def _swap(self, model: Generation) -> None:
        self.swaps += self.model is None or self.model.id != model.id
        self.model = self.embedding.pass_on(model)
        self._model_id = model.id

    def _is_due(self, now: float) -> bool:
        memory = self.memory
        window = memory.window
        if self.model is None:
            return window.size >= FIRST_MODEL_ROWS
        if window.size < _RIVAL_SHARE * min(self.model.n_rows, window.capacity):
            return False
        return memory.n_surprises >= _DUE_SURPRISES or memory.n_fresh >= self._find_due_share(now) * window.size

    def _find_due_share(self, now: float) -> float:
        is_overdue = self._is_timed and abs(now - self._rebuilt_at) >= self._job.window.rebuild_every
        is_mature = self.model and self.model.n_rows == self.memory.window.capacity
        share = _MATURE_SHARE if is_mature else _DUE_SHARE
        if is_overdue and self._rows_since_rebuild >= _SHORT_STEP:
            share = _OVERDUE_SHARE
        return max(share, self._rebuilder.least_change) if is_mature else share

    def _plan_review(self, now: float) -> None:
        window = self.memory.window
        if self.model:
            young = int(_DUE_SHARE * max(self.memory.n_admitted, self.model.n_rows)) + 1
            self.rows_to_review = min(young, window.capacity // 4, self._choose_step(now))
        elif window.size < FIRST_MODEL_ROWS:
            self.rows_to_review = FIRST_MODEL_ROWS - window.size
        else:  # The first rebuild has failed, or is another replica's to do.
            self.rows_to_review = FIRST_MODEL_ROWS
        self._reviewed_at = now
        self._n_rows = 0
        self._n_flagged = 0
        self._longest_episode = 0
        self._recent = [window.empty]
        self._recent_steps = []

    def _choose_step(self, now: float) -> int:
        """A long one, unless the model may soon have to change."""
        settings = self._job.window
        rows_a_second = self._n_rows / (now - self._reviewed_at) if now > self._reviewed_at else math.inf
        is_slow = self._is_timed and rows_a_second * settings.rebuild_every < _SHORT_STEP
        is_wary = self._n_flagged > _WARY_SHARE * self._n_rows
        size: float = _SHORT_STEP if is_slow or is_wary else LONGEST_STEP
        if self.memory.promotes:  # A new normal stays flagged until the next review.
            size = min(size, rows_a_second * settings.relearn_seconds / 2)
            if self._longest_episode:
                size = min(size, _LATE_SHARE * self._longest_episode)
        return int(max(size, _SHORTEST_STEP))


@kernel_in_place
def _survey(first_recent: int, step: StepTable) -> tuple[int, int, int]:
    """Marks the normal rows from `first_recent` on. Counts those, the flagged rows and the longest episode's."""
    n_recent = n_flagged = longest_episode = 0
    for row in range(len(step)):
        is_flagged = step.raw_scores[row] >= FLAGGED
        is_normal = not (is_flagged or step.is_unlearnt[row] or step.episodes[row] != 0)
        step.is_recent[row] = is_normal and row >= first_recent
        n_recent += step.is_recent[row]
        n_flagged += is_flagged
        longest_episode = max(longest_episode, step.sustained_rows[row])
    return n_recent, n_flagged, longest_episode
