"""Some rows on their way through the stages, with all that the stages find out about them.

What has one value a row is a column of one record array, `Step.table`. So a step takes one allocation, a kernel one
argument, and a stage with nothing to do leaves its columns at their defaults. `step.nows[row]` reads the same whether
`step` is a `Step` or, in a kernel, its table.
"""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from streamforest.detectors.reasons import NO_FIELD
from streamforest.online.rows import Bools, Indices, Rows
from streamforest.trees.tables import Floats

if TYPE_CHECKING:
    from streamforest.online.scoring.generation import Generation
    from streamforest.online.scoring.head import Predictions
    from streamforest.online.scoring.pushed import PushedModel
    from streamforest.trees.leaves import Leaves

LONGEST_STEP = 4_096  # Rows, which then fit the processor's cache. With fewer, a step's fixed costs begin to tell.

Reason = dict[str, Any]
Explain = Callable[["Step", Indices], list[list[Reason]]]  # Gives the reasons of the rows at these places.


StepTable = Any  # A record array, whose columns numba gives as attributes.


class _Column:
    def __init__(self, dtype: DTypeLike, default: float = 0) -> None:
        self.dtype = dtype
        self.default = default

    def __set_name__(self, _: type, name: str) -> None:
        self._name = name

    def __get__(self, step: "Step", _: type) -> NDArray[Any]:
        column: NDArray[Any] = step.table[self._name]
        return column

    def __set__(self, step: "Step", values: ArrayLike) -> None:
        step.table[self._name] = values


class Step:
    """Each attribute is set by one stage, and only read by those after it. Arrays have one entry for each row."""

    def __init__(self, rows: Rows, model: "Generation | None", wall: float | None) -> None:
        self.rows = rows
        # NumPy's own ways of making a record array look at each of its columns, which takes 20 times as long.
        self.table: StepTable = np.frombuffer(_DEFAULT_BYTES * len(rows.offsets), DEFAULTS.dtype)
        self.model = model  # One scores the whole step. None during the warm-up.
        self.pushed: list[PushedModel] = []  # Their answers are made with the results.
        self.wall = wall  # The present, in epoch seconds. Only a live job has one.

    def __len__(self) -> int:
        return len(self.table)

    def __copy__(self) -> Self:
        """With a table of its own, so that stages can take it again."""
        other = object.__new__(type(self))
        vars(other).update(vars(self), table=self.table.copy())
        return other

    # Set by Clock.
    partitions = _Column(np.int32)
    nows = _Column(float)  # The partition's clock, which wrong times cannot move.
    times = _Column(float)  # The row's own time, or the clock's if that is missing or absurd.
    past_times = _Column(float)  # The same, but never past the clock.
    utc_offsets = _Column(float)  # Of the job's time zone, in seconds. Set by the stages that need them.

    # Set by Registry.
    slots = _Column(np.intp)  # The entity's place in the stages' tables.
    homes = _Column(np.int32)  # The entity's partition. A row from another is the backlog of one that it has left.
    ordinals = _Column(np.int64)  # How many rows the entity has had, with this one.
    identities = _Column(np.int64)  # A number that the row has in every replay.
    spare_slots: int  # Not by row: for how many more entities there is memory, if none were a series.

    # Set by Pace.
    intervals = _Column(float)  # The usual seconds between the entity's rows, or 0 if that is not known yet.
    timeouts = _Column(float)  # The seconds without a row that would make it silent. Infinite unless it is regular.
    knows_pace = _Column(bool)  # Whether it has had enough rows, one at a time, to have a pace.
    is_steady = _Column(bool)  # Whether that pace is regular.
    is_event = _Column(bool)  # Whether its rows come at any time. A new entity is taken to be like the others.

    # Set by Silence.
    is_optional = _Column(bool)  # Whether the row has only fields that may go for good, as a disk's may.
    was_away = _Column(bool)  # Whether the entity is new, or back from a silence or a long absence.
    is_reset = _Column(bool)  # Whether any incident of its has been closed from outside. Book adds verdicts' doing.
    absences: NDArray[Any]  # Not by row: who was found silent, expired or back, and at which row.

    # Set by Departures. It also replaces `rows`, to blank the empty buckets of those who have left.
    silences: NDArray[Any]  # The absences again, where those who have only left are told from the silent.

    # Set by Tags.
    tags = _Column(float)  # The hash of the entity's latest,
    earlier_tags = _Column(float)  # and of those before this row.

    # Set by Book.
    answers = _Column(np.int8)  # Whether a verdict has accepted the entity's state since its last row, or the like.
    is_muted = _Column(bool)
    is_unlearnt = _Column(bool)  # Whether it is muted. Behaviour adds suspect bursts, and Newcomers odd rows.
    has_dismissal = _Column(bool)  # Whether some incident of the entity's has been dismissed.

    # Set by Counters. For fields with `over`, Trailing replaces them with copies that hold the spans' values.
    values: Floats  # (n_rows, n_fields), in the user's units, with a counter as its rate.
    judged: Floats  # The same, but for buckets without what chance does to small counts.
    is_unjudged: Bools  # Where that is NaN and it is no news, as for a counter that gives no rate.

    # Set by Limits.
    breaches = _Column(np.intp, NO_FIELD)  # A column that is at its limit, or not yet back; or NO_FIELD.
    is_new_breach = _Column(bool)

    # Set by Behaviour.
    behaviour_scores = _Column(float, math.nan)  # NaN unless the row is an event, and the job has seen enough of those.
    bursts: NDArray[Any]  # Of BURST. Only rows with such a score are set, as in the next.
    oddities: NDArray[Any]  # (n_rows, n_fields) of ODDITY.

    # Set by Newcomers.
    is_odd = _Column(bool)  # Whether the newcomer has been so for long enough to page, and is not yet back.
    odd_fields = _Column(np.intp, NO_FIELD)  # In the row that pages for that, the column; otherwise NO_FIELD.
    peer_lows = _Column(float)  # What the peers show in that column.
    peer_highs = _Column(float)
    is_adopted = _Column(bool)  # Whether an odd newcomer is taken as it is from here on.

    # Set by Baselines. Tables are (n_rows, n_model_columns), and a value is its level + scale * feature.
    features: Floats
    is_unknown: Bools  # A feature that is NaN because it cannot be judged, and no news; or an event's category.
    levels: Floats
    scales: Floats
    is_ready = _Column(bool, True)  # Whether the entity's baseline has seen enough to be trusted.
    is_relearnt = _Column(bool)  # Whether its baseline starts again here, because a shift has lasted so long.

    # Set by Series.
    has_series_pace = _Column(bool)  # Whether the entity reports as a series does.
    is_series = _Column(bool)
    findings: NDArray[Any]  # (n_rows, n_numeric_fields) of FINDING. Only a series' rows are set.
    is_mature = _Column(bool)  # Whether it has seen enough of the entity for its findings to page.
    has_evidence = _Column(bool)  # In any finding.
    is_in_routine = _Column(bool)  # Whether a field is in an excursion that has come on schedule,
    is_in_excursion = _Column(bool)  # and whether one is in any other.
    ages = _Column(float)  # The seconds for which the series has been followed.
    surprises = _Column(float, math.nan)  # The score's temporal term, if the row follows from those before it.

    # Set by Scorer. Scores are NaN during the warm-up.
    model_scores = _Column(float, math.nan)
    raw_scores = _Column(float, math.nan)  # As they would be if the job called no move harmless.
    severities = _Column(float, math.nan)  # The score or, if more, how far the worst field is from its baseline.
    is_out_of_range = _Column(bool)  # Whether a high score may be due to one value alone, which the model has not seen.
    head_inputs: Floats  # The features and, in a job with labels and entities, the row's behaviour.
    leaves: "Leaves | None"  # That the head reads.
    output_leaves: "Leaves | None"  # That are published.
    predictions: "Predictions | None"
    model_seconds: float

    # Set by Episodes.
    episodes = _Column(float)  # The id of the row's episode, or 0.
    n_outliers = _Column(np.int32)  # For an outlier that is flagged too, how many its episode has had.
    sustained_rows = _Column(np.int32)  # The length of its episode so far, if that is too long to be chance.
    is_relearning = _Column(bool)  # Whether the model has yet to catch up with a new normal.
    score_levels = _Column(float)  # By how much the entity's recent scores outside episodes have been above normal.
    endings = _Column(np.int8)  # How the episode ends, if it does with this row.

    # Set by TemporalScore.
    scores = _Column(float, math.nan)  # As they are published.

    # Set by Flags.
    yes_probabilities = _Column(float, math.nan)  # NaN without a head that has yes-or-no labels.
    is_flagged = _Column(bool)  # As `anomaly` is published: for its score, or by the head.
    is_head_flagged = _Column(bool)
    is_head_paging = _Column(bool)  # Whether the head is confident enough for an incident.

    # Set by IncidentRule.
    can_page = _Column(bool)
    urgencies = _Column(float)  # A series' evidence, as a share of what a page needs.
    leads = _Column(np.intp, NO_FIELD)  # In a row that pages, the finding that did most to cause that, or NO_FIELD.
    changes = _Column(np.int8)  # Whether the row opens or closes an incident.

    # Set by HeadRule, which also adds the head's incidents to `changes`.
    is_head_opening = _Column(bool)

    # Set by Trends, in a job with limits.
    trends: NDArray[Any]  # (n_rows, n_limits) of TREND. Only rows that have evidence, or page, are set.

    # Set by Learner.
    hashes = _Column(float)  # As a `Sample` has them, for the rows that enter one of the next two.
    priorities = _Column(float)
    enters_window = _Column(bool)
    enters_quarantine = _Column(bool)
    is_recent = _Column(bool)  # Whether the next model is checked on it.


def _make_defaults() -> NDArray[Any]:
    columns = {name: each for name, each in vars(Step).items() if isinstance(each, _Column)}
    names = sorted(columns, key=lambda name: -np.dtype(columns[name].dtype).itemsize)  # So that none needs padding.
    dtype = np.dtype([(name, columns[name].dtype) for name in names], align=True)
    return np.array([tuple(columns[name].default for name in names)], dtype)


DEFAULTS = _make_defaults()  # A table of one row.
_DEFAULT_BYTES = bytearray(DEFAULTS.tobytes())
