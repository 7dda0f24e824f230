"""What a job remembers of its stream: the window, and the quarantine where episodes await their verdict.

Rows are taken as they come. All that depends on which rows are there is put off until the next review.
"""

import math
from collections.abc import Mapping

import numpy as np

from streamforest.jit import kernel_in_place
from streamforest.job import Job
from streamforest.online.features.baselines import find_baselined
from streamforest.online.features.columns import ModelColumns
from streamforest.online.learning.episodes import BRIEF, FLAGGED, GOES_ON, NEW_NORMAL
from streamforest.online.learning.window import Sample, Window, draw_fractions, find_most_chance, find_priority
from streamforest.online.rows import Bools
from streamforest.online.scoring.generation import Training
from streamforest.online.stage import Part
from streamforest.online.step import Step, StepTable
from streamforest.online.texts import Texts
from streamforest.trees.sampling import RandomState
from streamforest.trees.tables import Floats

_EPISODE, _IS_FLAGGED = -2, -1  # The quarantine's own columns.
_N_OWN_COLUMNS = 2
_STALE_SHARE = 1 / 4  # Once this much of the window is new, the cutoff is found again, which takes a sort.
_PROMOTED_SHARE = 1 / 4  # Of the window, which a new normal takes at once.
_PROMOTION_MARGIN = 0.5  # In priority, so that promoted rows are not the first to leave.
_MOST_LOG_POPULATION = 30


class Memory:
    def __init__(self, job: Job) -> None:
        self._columns = ModelColumns.of(job)
        width = self._columns.size
        self.window = Window(job.window.size, Sample.empty(width, width))
        self.quarantine = Window(job.window.size, Sample.empty(width + _N_OWN_COLUMNS, width))
        self.texts = Texts()  # Of the categories in those two.
        self.n_admitted = 0  # Rows that have entered the window, though some have left again.
        self.n_fresh = 0  # Those since the last rebuild,
        self.n_surprises = 0  # and how many of them were flagged.
        self._half_life = float(job.window.half_life)
        self.promotes = not len(find_baselined(job))  # Otherwise the baselines learn a new normal.
        self._cutoff = math.inf  # Only rows of lower priority enter.
        self._n_since_cutoff = 0
        self._verdicts: dict[float, int] = {}  # By episode, since the last review.

    def add(self, step: Step) -> None:
        state = np.empty(1, np.uint64)
        n_entering, n_surprises, n_held, n_endings = _choose(self._half_life, self._cutoff, state, step.table)
        if n_entering:
            self._admit(take_sample(step, step.enters_window), n_surprises)
        if n_held:
            held = step.enters_quarantine
            own_columns = step.episodes[held], step.raw_scores[held] >= FLAGGED
            self.quarantine.add(take_sample(step, held).with_columns(*own_columns))
        if n_endings:
            ends = step.endings.nonzero()[0]
            self._verdicts.update(zip(step.episodes[ends].tolist(), step.endings[ends].tolist(), strict=True))
        if step.rows.texts is not None and n_entering + n_held:
            taken = step.enters_window | step.enters_quarantine
            self.texts.add(step.features[taken][:, self._columns.categories], step.rows.texts[taken])

    def absorb(self, rows: Sample, texts: Mapping[float, str]) -> None:
        """Take those rows of another window that are news here."""
        is_new = ~np.isin(rows.hashes, self.window.rows.hashes)
        self._admit(rows.take(is_new & (rows.priorities < self._cutoff)), 0)
        self.texts.by_hash |= texts

    def review(self) -> None:
        if self._verdicts:
            self._settle()
        if self._n_since_cutoff > _STALE_SHARE * self.window.capacity:
            self._update_cutoff()
        samples = self.window, self.quarantine
        self.texts.prune(lambda: [each.rows.values[:, self._columns.categories] for each in samples])

    def start_rebuild(self) -> None:
        self.n_fresh = 0
        self.n_surprises = 0
        self._update_cutoff()

    def gather(self, now: float) -> Training:
        rows = self.window.rows
        # The cutoff says what share of recent records the window holds.
        log_population = max(0, -self._cutoff - now / self._half_life * math.log(2))
        population = rows.size * math.exp(min(log_population, _MOST_LOG_POPULATION))
        return Training(rows.values, rows.is_unknown, population, dict(self.texts.by_hash))

    def find_texts(self, rows: Sample) -> dict[float, str]:
        return self.texts.find(rows.values[:, self._columns.categories])

    def snapshot_shared(self) -> Part:
        return {
            "counts": [self.n_admitted, self.n_fresh, self.n_surprises, self._n_since_cutoff],
            "cutoff": self._cutoff,
            "half_life": self._half_life,
            "verdicts": dict(self._verdicts),
        }

    def restore_shared(self, part: Part) -> None:
        self.n_admitted, self.n_fresh, self.n_surprises, self._n_since_cutoff = map(int, part["counts"])
        self._update_cutoff_from(part)
        self.merge_shared(part)

    def merge_shared(self, part: Part) -> None:
        self._verdicts.update({float(episode): int(verdict) for episode, verdict in part["verdicts"].items()})

    def _update_cutoff_from(self, part: Part) -> None:
        """The stored window may be older than the stored cutoff, which must not then keep rows out."""
        self._cutoff = self.window.find_cutoff()
        if part["half_life"] == self._half_life:
            self._cutoff = max(self._cutoff, float(part["cutoff"]))

    def _admit(self, rows: Sample, n_surprises: int) -> None:
        self.window.add(rows)
        self.n_admitted += rows.size
        self.n_fresh += rows.size
        self.n_surprises += n_surprises
        self._n_since_cutoff += rows.size

    def _update_cutoff(self) -> None:
        self._cutoff = self.window.find_cutoff()
        self._n_since_cutoff = 0

    def _settle(self) -> None:
        verdicts = self._look_up_verdicts(self.quarantine.rows.values[:, _EPISODE])
        self._verdicts = {}
        has_ended = verdicts != GOES_ON
        if not has_ended.any():
            return
        ended = self.quarantine.remove(has_ended)
        is_flagged = ended.values[:, _IS_FLAGGED] > 0
        ended = ended._replace(values=ended.values[:, :-_N_OWN_COLUMNS])
        verdicts = verdicts[has_ended]

        is_entering = (verdicts == BRIEF) & (ended.priorities < self._cutoff)
        self._admit(ended.take(is_entering), int(np.count_nonzero(is_flagged[is_entering])))
        if self.promotes and (verdicts == NEW_NORMAL).any():
            self._promote(ended.take(verdicts == NEW_NORMAL))

    def _look_up_verdicts(self, episodes: Floats) -> Floats:
        ended, verdicts = np.array(sorted(self._verdicts.items())).T
        places = ended.searchsorted(episodes).clip(max=len(ended) - 1)
        return np.where(ended[places] == episodes, verdicts[places], GOES_ON)

    def _promote(self, rows: Sample) -> None:
        """After a long history few of these rows would enter by their own weight, and they would stay unusual."""
        last = np.sort(rows.priorities)[: int(_PROMOTED_SHARE * self.window.capacity)][-1]
        boost = max(0.0, last - self._cutoff + _PROMOTION_MARGIN)
        rows = rows._replace(priorities=rows.priorities - boost)
        self._admit(rows.take(rows.priorities < self._cutoff), rows.size)


def take_sample(step: Step, is_taken: Bools) -> Sample:
    rows = Sample(step.features, step.is_unknown, step.hashes, step.priorities, step.rows.partitions)
    return rows if np.count_nonzero(is_taken) == len(is_taken) else rows.take(is_taken)


@kernel_in_place
def _choose(half_life: float, cutoff: float, state: RandomState, step: StepTable) -> tuple[int, int, int, int]:
    """Counts the rows for the window, the flagged among those, the rows for the quarantine, and episodes' ends."""
    latest = -math.inf
    for time in step.past_times:
        latest = max(latest, time)
    # Most rows have no chance to enter, and that can be seen without the two logarithms of a priority.
    most_chance = find_most_chance(cutoff, latest / half_life)
    n_entering = n_surprises = n_held = n_endings = 0
    for row in range(len(step)):
        n_endings += step.endings[row] != GOES_ON
        if step.is_unlearnt[row]:
            continue
        own_hash, chance = draw_fractions(step.identities[row], state)
        if chance > most_chance and step.sustained_rows[row] == 0:
            continue
        priority = find_priority(chance, step.past_times[row] / half_life)
        is_entering = priority < cutoff
        if step.episodes[row] == 0:
            step.enters_window[row] = is_entering
            n_entering += is_entering
            n_surprises += is_entering and step.raw_scores[row] >= FLAGGED
        # A sustained episode may become the new normal, which needs more of its rows than would enter by chance.
        elif is_entering or step.sustained_rows[row] > 0:
            step.enters_quarantine[row] = True
            n_held += 1
        if step.enters_window[row] or step.enters_quarantine[row]:
            step.hashes[row] = own_hash
            step.priorities[row] = priority
    return n_entering, n_surprises, n_held, n_endings
