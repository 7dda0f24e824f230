"""Some rows on their way through the stages, with all that the stages find out about them."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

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


class Step:
    """Each attribute is set by one stage, and only read by those after it. Arrays have one entry for each row."""

    def __init__(self, rows: Rows, model: "Generation | None", wall: float | None) -> None:
        self.rows = rows
        self.model = model  # One scores the whole step. None during the warm-up.
        self.pushed: list[PushedModel] = []  # Their answers are made with the results.
        self.wall = wall  # The present, in epoch seconds. Only a live job has one.

    def __len__(self) -> int:
        return len(self.rows)

    # Set by Clock.
    nows: Floats  # The partition's clock, which wrong times cannot move.
    times: Floats  # The row's own time, or the clock's if that is missing or absurd.
    past_times: Floats  # The same, but never past the clock.

    # Set by Registry.
    slots: Indices  # The entity's place in the stages' tables.
    homes: NDArray[np.int32]  # The entity's partition. A row from another is the backlog of one that it has left.
    identities: NDArray[np.int64]  # A number that the row has in every replay.
    spare_slots: int  # Not by row: for how many more entities there is memory, if none were a series.

    # Set by Pace.
    intervals: Floats  # The usual seconds between the entity's rows, or 0 if that is not known yet.
    timeouts: Floats  # The seconds without a row that would make it silent. Infinite unless it is regular.
    knows_pace: Bools  # Whether it has had enough rows, one at a time, to have a pace.
    is_steady: Bools  # Whether that pace is regular.
    is_event: Bools  # Whether its rows come at any time. A new entity is taken to be like the others.

    # Set by Silence.
    was_away: Bools  # Whether the entity is new, or back from a silence or a long absence.
    absences: NDArray[Any]  # Not by row: who was found silent, expired or back, and at which row.

    # Set by Departures. It also replaces `rows`, to blank the empty buckets of those who have left.
    silences: NDArray[Any]  # The absences again, where those who have only left are told from the silent.

    # Set by Tags.
    tags: Floats  # The hash of the entity's latest,
    earlier_tags: Floats  # and of those before this row.

    # Set by Book.
    answers: NDArray[np.int8]  # Whether a verdict has accepted the entity's state since its last row, or the like.
    is_muted: Bools
    has_dismissal: Bools  # Whether some incident of the entity's has been dismissed.
    is_reset: Bools  # Whether any incident of the entity's has been closed from outside, by a verdict or its absence.

    # Set by Counters. For fields with `over`, Trailing replaces them with copies that hold the spans' values.
    values: Floats  # (n_rows, n_fields), in the user's units, with a counter as its rate.
    judged: Floats  # The same, but for buckets without what chance does to small counts.
    is_unjudged: Bools  # Where that is NaN and it is no news, as for a counter that gives no rate.

    # Set by Limits.
    breaches: Indices  # A column that is at its limit, or not yet back; or NO_FIELD.
    is_new_breach: Bools

    # Set by Behaviour.
    behaviour_scores: Floats  # NaN unless the row is an event, and the job has seen enough of those.
    is_in_burst: Bools  # One that is so suspect that nothing learns from it.
    bursts: NDArray[Any]  # Of BURST. Only rows with such a score are set, as in the next.
    oddities: NDArray[Any]  # (n_rows, n_fields) of ODDITY.

    # Set by Newcomers.
    is_unlearnt: Bools  # Whether the row is muted, in a burst, or a newcomer's that is far from its peers.
    is_odd: Bools  # Whether the newcomer has been so for long enough to page, and is not yet back.
    odd_fields: Indices  # In the row that pages for that, the column; otherwise NO_FIELD.
    peer_ranges: Floats  # (n_rows, 2): what the peers show in that column.
    is_adopted: Bools  # Whether an odd newcomer is taken as it is from here on.

    # Set by Baselines. Tables are (n_rows, n_model_columns), and a value is its level + scale * feature.
    features: Floats
    is_unknown: Bools  # A feature that is NaN because it cannot be judged, and no news; or an event's category.
    levels: Floats
    scales: Floats
    is_ready: Bools  # Whether the entity's baseline has seen enough to be trusted.
    is_relearnt: Bools  # Whether its baseline starts again here, because a shift has lasted so long.

    # Set by Series.
    is_series: Bools
    findings: NDArray[Any]  # (n_rows, n_numeric_fields) of FINDING. Only a series' rows are set.
    is_mature: Bools  # Whether it has seen enough of the entity for its findings to page.
    has_evidence: Bools  # In any finding.
    is_in_routine: Bools  # Whether a field is in an excursion that has come on schedule,
    is_in_excursion: Bools  # and whether one is in any other.
    ages: Floats  # The seconds for which the series has been followed.
    surprises: Floats  # The temporal term of the score. NaN unless the row follows from those before it.

    # Set by Scorer. Scores are NaN during the warm-up.
    model_scores: Floats
    raw_scores: Floats  # As they would be if the job called no move harmless.
    severities: Floats  # The score or, if more, a measure of how far the worst field is from its baseline.
    is_out_of_range: Bools  # Whether a high score may be due to one value alone, which the model has not seen.
    head_inputs: Floats  # The features and, in a job with labels and entities, the row's behaviour.
    leaves: "Leaves | None"  # That the head reads.
    output_leaves: "Leaves | None"  # That are published.
    predictions: "Predictions | None"
    model_seconds: float

    # Set by Episodes.
    episodes: Floats  # The id of the row's episode, or 0.
    n_outliers: NDArray[np.int32]  # For an outlier that is flagged too, how many its episode has had. Otherwise 0.
    sustained_rows: NDArray[
        np.int32
    ]  # The length of its episode so far, if that is too long to be chance. Otherwise 0.
    is_relearning: Bools  # Whether the model has yet to catch up with a new normal.
    score_levels: Floats  # By how much the entity's recent scores outside episodes have been above normal.
    endings: NDArray[np.int8]  # How the episode ends, if it does with this row.

    # Set by TemporalScore.
    scores: Floats  # As they are published.

    # Set by Flags.
    yes_probabilities: Floats  # NaN without a head that has yes-or-no labels.
    is_flagged: Bools  # As `anomaly` is published: for its score, or by the head.
    is_head_flagged: Bools
    is_head_paging: Bools  # Whether the head is confident enough for an incident.

    # Set by IncidentRule.
    can_page: Bools
    urgencies: Floats  # A series' evidence, as a share of what a page needs.
    leads: Indices  # In a row that pages, the finding that did most to cause that, or NO_FIELD.
    changes: NDArray[np.int8]  # Whether the row opens or closes an incident.

    # Set by HeadRule, which also adds the head's incidents to `changes`.
    is_head_opening: Bools

    # Set by Trends.
    trends: NDArray[Any]  # (n_rows, n_limits) of TREND. Only rows that have evidence, or page, are set.
