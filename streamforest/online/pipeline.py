"""A job's stages, put together once and run in order."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from streamforest.job import Job
from streamforest.online.behaviour.stage import Behaviour
from streamforest.online.entities.clock import Clock
from streamforest.online.entities.names import NAME_BYTES, NO_SLOT
from streamforest.online.entities.pace import Pace
from streamforest.online.entities.registry import Registry
from streamforest.online.entities.silence import Silence
from streamforest.online.entities.tags import Tags
from streamforest.online.features.baselines import Baselines
from streamforest.online.features.computed import Computed
from streamforest.online.features.counters import Counters
from streamforest.online.fleet.departures import Departures
from streamforest.online.fleet.grouping import Grouper
from streamforest.online.fleet.newcomers import Newcomers
from streamforest.online.incidents.events import Event, Notice
from streamforest.online.incidents.ledger import Ledger
from streamforest.online.incidents.limits import Limits
from streamforest.online.incidents.rule import IncidentRule
from streamforest.online.incidents.trends import Trends
from streamforest.online.inheritance import Inheritance
from streamforest.online.labels.flags import Flags
from streamforest.online.labels.reasons import HeadExplainer
from streamforest.online.labels.rule import HeadRule
from streamforest.online.labels.supervisor import Supervisor
from streamforest.online.learning.episodes import Episodes
from streamforest.online.learning.learner import FIRST_MODEL_ROWS, Learner
from streamforest.online.learning.rebuilding import Rebuilder
from streamforest.online.reasons import Explainer
from streamforest.online.rows import Indices, Rows, count_partitions
from streamforest.online.scoring.pushed import PushedModel
from streamforest.online.scoring.scorer import Scorer
from streamforest.online.scoring.temporal import TemporalScore
from streamforest.online.series.stage import Series
from streamforest.online.shaping.mixing import MixedSeries, Overlaps
from streamforest.online.stage import Part, Pool, Share, Stage, Table
from streamforest.online.step import LONGEST_STEP, Step
from streamforest.online.trailing.stage import Trailing
from streamforest.online.verdicts.applying import apply_verdicts
from streamforest.online.verdicts.book import Book
from streamforest.trees.tables import Floats

LEADING_PARTITION = 0  # Its holder groups the whole job's incidents.
_LEAST_CAPACITY = 16
_GROWTH = 2  # Tables grow by this much at once, so that copying them costs little in all.
_NO_TIMES = np.empty(0)
_MOST_PARTITIONS = 1_000_000  # Far more than Kafka allows. Only a damaged file names more.


class Pipeline:
    def __init__(self, job: Job, rebuilder: Rebuilder) -> None:
        self.clock = Clock()
        self.registry = Registry(", ".join(job.entity_paths) or "by" if job.has_entities else None)
        self.silence = Silence(job)
        self.departures = Departures(self.registry, counts_zeros=self.silence.counts_zeros)
        self.tags = Tags(has_tags=bool(job.tags))
        self.book = Book(self.tags)
        self.mixing = MixedSeries(job)
        self.counters = Counters(job, self.mixing)
        self.trailing = Trailing(job)
        self.computed = Computed(job)
        self.baselines = Baselines(job)
        self.series = Series(job)
        self.scorer = Scorer(job)
        self.explain = Explainer(job, self.scorer.explain, HeadExplainer(job, self.scorer.describe))
        self.rule = IncidentRule(job, job.incidents.sensitivity)
        self.episodes = Episodes(job)
        self.ledger = Ledger(job, self.clock, self.registry, self.tags, self.book, self.explain)
        self.grouper = Grouper(job.name)
        self.supervisor = Supervisor(job, job.labels, self._peek) if job.labels else None
        self.learner = Learner(job, rebuilder, self.supervisor)
        pace = Pace(job)
        behaviour = Behaviour(job)
        newcomers = Newcomers(job)
        temporal = TemporalScore()
        heirs = pace, self.counters, self.trailing, behaviour, newcomers, self.baselines, self.series, self.episodes
        self.inheritance = Inheritance(self.registry, [*heirs, temporal])

        self._judging: list[Stage] = [
            self.inheritance,
            self.clock,
            self.registry,
            pace,
            self.silence,
            self.departures,
            self.tags,
            self.book,
            Overlaps(job, self.mixing),
            self.counters,
            self.trailing,
            self.computed,
            Limits(job),
            behaviour,
            newcomers,
            self.baselines,
            self.series,
            self.scorer,
            self.episodes,
            temporal,
            Flags(job),
            self.rule,
            HeadRule(job),
            Trends(job),
            self.ledger,
        ]
        self._learning: list[Stage] = [self.supervisor, self.learner] if self.supervisor else [self.learner]
        self.stages = self._judging + self._learning

        tables = [table for stage in self.stages for table in stage.by_entity.values()]
        entity_bytes = NAME_BYTES + sum(table.entry_bytes for table in tables)
        series_bytes = sum(table.member_bytes for table in tables if isinstance(table, Pool))
        self.series.slots_each = series_bytes / entity_bytes
        self.registry.capacity = max(_LEAST_CAPACITY, job.entity_memory_mb * 1_000_000 // entity_bytes)
        self._entity_bytes = entity_bytes
        self._all_slots = self.registry.capacity
        self.n_slots = 0  # That the stages' tables have.
        self.n_partitions = 1  # Of the input.
        self._n_reserved = 0
        self._max_delay = job.incidents.max_delay
        self.pushed: list[PushedModel] = []
        self.leads = True  # Whether this replica does what only one should.
        self._has_shared_state = False
        self._frozen: list[Table] = []  # By a lazy snapshot.
        self._is_preserved = np.empty(0, np.bool_)  # By slot, since then. The last stands for all newer slots.
        self._notices: list[Notice] = []  # For the replica that leads.

    def run(self, rows: Rows, wall: float | None, *, learns: bool) -> list[Step]:
        """`wall` is the present, for a live job."""
        self._reserve_partitions(count_partitions(rows.partitions))
        if self.inheritance.donor:
            self._reserve_partitions(self.n_partitions)
            self.inheritance.settle(spared=self.ledger.slots)
        stages = self.stages if learns else self._judging
        steps: list[Step] = []
        n_rows = len(rows)
        done = 0
        while True:
            if learns and (self.learner.rows_to_review <= 0 or self.learner.has_lost_model):
                self._review(wall)
            if learns and self.supervisor and self.supervisor.rows_to_check <= 0:
                now = self.clock.latest
                self.supervisor.deliver(now, now, takes_carried=self.leads)
                self.learner.revise_head(now)
            if done == n_rows:
                return steps
            size = self.learner.rows_to_review if learns else LONGEST_STEP
            size = self._leave_room_for_spans(size)
            if learns and self.supervisor:
                size = min(size, self.supervisor.rows_to_check)
            if self.book.next_change < math.inf:
                size = self._follow_verdicts(rows.times[done : done + size])
            step = Step(self._take_fitting(rows, done, size), self.learner.model, wall)
            size = len(step)
            step.pushed = self.pushed
            self._pass_notices()
            self._reserve_entities(size)
            self.inheritance.welcome(step.rows)
            if self._frozen:
                self._preserve(step.rows)
            for stage in stages:
                stage.process(step)
            self._pass_notices(step)
            steps.append(step)
            done += size
            self._has_shared_state = True

    def count_unable_to_page(self) -> int:
        """The entities that are too new for an anomaly incident. A job that has seen none counts as one."""
        return max(len(self.registry), 1) - self.rule.count_able()

    def catch_up(self) -> None:
        """There are no more rows for now, so labels need not wait for the stream to reach their time."""
        now = self.clock.latest
        if self.learner.has_lost_model:
            self._review(None)
        if self.supervisor:
            # Before the first row there is no telling how far behind the stream is.
            self.supervisor.deliver(math.inf if now else 0, now, takes_carried=self.leads)
            self.learner.refresh_head(now)
        self.learner.finish_rebuild()
        self.learner.revise_head(now)

    def finish_learning(self) -> None:
        """At the end of the past: take the labels that are still to come, and build a model of all that is known."""
        now = self.clock.latest
        if self.supervisor:
            self.supervisor.deliver(math.inf, now, takes_carried=True)
            self.supervisor.review(now)
        self.learner.memory.review()
        if self.learner.memory.window.size >= FIRST_MODEL_ROWS:
            self.learner.rebuild(now)
            self.learner.finish_rebuild(patience=None)
            self.learner.grow_embedding(now)  # Nothing has been published, so this too can be of all the rows.

    def note_idle(self, partitions: list[int], wall: float) -> None:
        self._reserve_partitions(max(partitions) + 1)
        self.ledger.note_idle(
            partitions, self.departures.mark_departures(self.silence.note_idle(partitions, wall)), wall
        )

    def is_present(self, wall: float) -> bool:
        return wall - self.clock.latest <= self._max_delay

    def hurry(self, wall: float | None) -> None:
        """There are no more rows for now, so verdicts and held events need not wait for the stream's time."""
        now = self.clock.latest
        if wall is not None and self.is_present(wall):
            now = wall
        if self.book.is_waiting or now >= self.book.next_change:
            apply_verdicts(self.book, self.ledger, self.registry, now, given_by=math.inf)
        self._pass_notices()
        if wall is not None:
            self.grouper.hurry(wall)

    def take_events(self, *, is_end: bool = False) -> list[Event]:
        """To be published. Only the replica that leads has any."""
        self._pass_notices()
        if is_end:
            self.grouper.advance(math.inf)
        return self.grouper.take_events()

    def take_notices(self) -> list[Notice]:
        """For the replica that leads, if this is another. Call `take_events` first."""
        notices = self._notices
        self._notices = []
        return notices

    def assign(self, held: Collection[int], n_partitions: int) -> None:
        """Call it after `drop`, and before `restore`."""
        self.leads = LEADING_PARTITION in held
        self.learner.embedding.may_grow = self.leads
        if n_partitions != self.n_partitions:
            self.n_partitions = n_partitions
            self._expect_moves(self.registry.slots)

    def snapshot(self, partition: int, *, is_lazy: bool = False) -> Part:
        """A lazy one holds `FrozenEntries` in place of the largest tables. Call `thaw` once they have been read."""
        self._reserve_partitions(partition + 1)
        share = self.registry.find_share(partition)._replace(is_lazy=is_lazy)
        if is_lazy:
            self._frozen = [table for stage in self.stages if stage.is_local for table in stage.by_entity.values()]
            self._is_preserved = np.zeros(len(self.registry.names) + 1, np.bool_)
            self._is_preserved[-1] = True
        grouping = {"grouper": self.grouper.snapshot()} if partition == LEADING_PARTITION else {}
        return grouping | {
            "n_partitions": self.n_partitions,
            "names": list(map(self.registry.names.__getitem__, share.slots.tolist())),
            "stages": {stage.name: stage.snapshot(share) for stage in self.stages},
        }

    def thaw(self) -> None:
        for table in self._frozen:
            table.thaw()
        self._frozen = []

    def restore(self, partition: int, part: Part, shift: float) -> None:
        if not 0 <= partition < _MOST_PARTITIONS:
            raise ValueError("no such partition")
        self._reserve_partitions(partition + 1)
        names = part["names"]
        # An entity that is known already has moved here from this partition.
        kept = np.flatnonzero(self.registry.look_up(names) == NO_SLOT)[: self.registry.capacity]
        self._make_room(len(kept))
        self._reserve_entities(len(kept))
        slots = np.full(len(names), NO_SLOT)
        slots[kept] = self.registry.admit([names[place] for place in kept.tolist()])
        for stage in self.stages:
            if stage.name in part["stages"]:  # A stage that is newer than the state starts afresh.
                stage.restore(Share(partition, slots, shift), part["stages"][stage.name])
        self.restore_groups(part)
        self.book.reconsider()
        if part["n_partitions"] != self.n_partitions:
            self._expect_moves(slots[kept])

    def restore_groups(self, part: Part) -> None:
        """They mean the same whatever the job's fields are."""
        if "grouper" in part:
            self.grouper.restore(part["grouper"])

    def drop(self, partition: int) -> None:
        """Forget a partition that another replica now holds. Its incidents go on there."""
        self._reserve_partitions(partition + 1)
        share = self.registry.find_share(partition)
        for stage in self.stages:
            stage.drop(share)
        if partition == LEADING_PARTITION:
            self.grouper.drop()

    def snapshot_shared(self) -> Part:
        return {stage.name: stage.snapshot_shared() for stage in self.stages}

    def restore_shared(self, part: Part) -> None:
        """Call it after the samples have been absorbed."""
        for stage in self.stages:
            if stage.name in part:
                restore = stage.merge_shared if self._has_shared_state else stage.restore_shared
                restore(part[stage.name])
        self._has_shared_state = True

    def _preserve(self, rows: Rows) -> None:
        """Keep what a lazy snapshot needs of the entities that these rows are about to change."""
        slots = self.registry.look_up((rows.partitions if rows.entities is None else rows.entities).tolist())
        slots = slots[slots != NO_SLOT]
        slots = slots[~self._is_preserved.take(slots, mode="clip")]
        if len(slots):
            self._is_preserved[slots] = True
            for table in self._frozen:
                table.preserve(slots)

    def _review(self, wall: float | None) -> None:
        now = self.clock.latest
        if self.supervisor:
            self.supervisor.deliver(now, now, takes_carried=self.leads)
            self.supervisor.review(now)
        self.learner.review(now, wall)
        self._forget(self.departures.find_gone(now), "left")

    def _follow_verdicts(self, times: Floats) -> int:
        """Apply those that are due before the first of these rows. Gives how many to take until the next may be."""
        now = self.clock.latest  # Not a row's own time, of which a wrong one would end a mute.
        if now >= self.book.next_change:
            apply_verdicts(self.book, self.ledger, self.registry, now, given_by=now)
        later = np.flatnonzero(times >= self.book.next_change)
        return 1 + int(later[0]) if len(later) else len(times)

    def _leave_room_for_spans(self, size: int) -> int:
        """What fields with `over` remember leaves less for entities. Gives how many rows to take until that changes."""
        if not len(self.trailing.columns):
            return size
        self.registry.capacity = max(_LEAST_CAPACITY, self._all_slots - self.trailing.n_bytes // self._entity_bytes)
        return min(size, self.trailing.rows_to_sweep)

    def _pass_notices(self, step: Step | None = None) -> None:
        notices = self.ledger.take_notices()
        if not (notices or self.grouper.is_waiting):
            return
        if self.leads:
            self.grouper.follow(notices, step.nows if step else _NO_TIMES)
        else:
            self._notices += [notice for _, notice in notices]

    def _take_fitting(self, rows: Rows, start: int, size: int) -> Rows:
        """Up to `size` rows. Entities are evicted only when the very next row needs the room."""
        taken = rows if start == 0 and size >= len(rows) else rows.take(slice(start, start + size))
        count = self.registry.count_fitting(taken, self.series.slots_taken, self.series.slots_each)
        if count == 0:
            self._make_room(1)
            count = self.registry.count_fitting(taken, self.series.slots_taken, self.series.slots_each)
        return taken if count == len(taken) else taken.take(slice(count))

    def _make_room(self, n_entities: int) -> None:
        evicted = self.registry.choose_evicted(n_entities + self.series.slots_taken, spared=self.ledger.slots)
        self._forget(evicted, "evicted")

    def _forget(self, slots: Indices, cause: str) -> None:
        if len(slots):
            self.ledger.close_all(slots, cause)
            for stage in self.stages:
                stage.forget(slots)

    def _expect_moves(self, slots: Indices) -> None:
        if self.registry.has_entities:
            for stage in self.stages:
                stage.expect_moves(slots)

    def _reserve_entities(self, n_new: int) -> None:
        needed = min(len(self.registry) + n_new, self.registry.capacity)
        if needed > self.n_slots:
            self.n_slots = min(_GROWTH * needed, self.registry.capacity)
            for stage in self.stages:
                stage.reserve_entities(self.n_slots)

    def _reserve_partitions(self, count: int) -> None:
        if count > self._n_reserved:
            self._n_reserved = count
            for stage in self.stages:
                stage.reserve_partitions(count)

    def _peek(self, entities: list[Any], times: Floats, values: Floats) -> Floats:
        """The features of records from outside the stream, by today's baselines. Nothing is learnt."""
        step = Step(Rows.of_values(times, values), None, None)
        self._reserve_entities(1)  # Strangers are given the last slot.
        step.slots = self.registry.look_up(entities)
        step.times = times
        step.nows = self.clock.latest
        self.counters.peek(step)
        self.trailing.peek(step)
        self.computed.process(step)
        self.baselines.peek(step)
        return step.features
