"""Scores and reasons in the user's terms: their units, and the moves that they call harmless."""

import math
from time import perf_counter
from typing import NamedTuple

import numpy as np

from streamforest.categories import encode_rarity
from streamforest.detectors.reasons import Reasons
from streamforest.jit import kernel_in_place
from streamforest.job import Job
from streamforest.online.features.baselines import find_baselined
from streamforest.online.features.columns import ModelColumns
from streamforest.online.features.harmless import find_harmless_moves
from streamforest.online.labels.inputs import count_behaviour_columns, make_inputs
from streamforest.online.rows import Bools, Indices
from streamforest.online.scoring.generation import Generation
from streamforest.online.stage import Stage
from streamforest.online.step import Reason, Step, StepTable
from streamforest.records.layout import Layout
from streamforest.trees.tables import Floats

# Only rows that score this much are scored again without their harmless moves, which is one normal row in ten.
# It is not the job's threshold, so that changing that changes no score.
_RESCORED = 1.0
_NOTABLE = 1.5  # From this score on, a row's severity looks at its worst field too.
_SCALES_PER_SEVERITY = 2.5
_MARGIN_PER_FIELDS = 0.06  # Of a range, for each factor of e in their number.
_FARTHEST_SCALES = 1e6  # Keeps severities finite.


class _Harmful(NamedTuple):
    """Rows as the detector takes them, with their harmless values made unknown."""

    X: Floats
    is_unknown: Bools
    is_harmless: Bools


class Scorer(Stage):
    """It has no state: the model comes with each step."""

    name = "scorer"

    def __init__(self, job: Job) -> None:
        super().__init__()
        self._job = job
        self._layout = Layout.of(job)
        self._columns = ModelColumns.of(job)
        self._names = [self._layout.names[field] for field in self._columns.fields]  # What reasons call the columns.
        self._n_behaviour_columns = count_behaviour_columns(job) if job.labels else 0
        self._baselined = find_baselined(job)
        self._is_number = ~np.isin(np.arange(self._columns.size), self._columns.categories)
        least, most = find_harmless_moves(job)
        self._least = least[self._columns.fields]
        self._most = most[self._columns.fields]
        self._has_harmless = self._least < self._most
        self._has_any_harmless = bool(self._has_harmless.any())

    def process(self, step: Step) -> None:
        started = perf_counter()
        step.head_inputs = make_inputs(step, self._n_behaviour_columns)
        step.leaves = None
        step.output_leaves = None
        step.predictions = None
        if step.model:
            self._score(step.model, step)
            self._predict(step.model, step)
        step.model_seconds = perf_counter() - started

    def _score(self, model: Generation, step: Step) -> None:
        highest = _note_scores(model.score(step.features, step.is_unknown), step.table)
        if highest >= _RESCORED and self._has_any_harmless:
            places = np.flatnonzero(step.raw_scores >= _RESCORED)
            harmful = self._find_harmful(model, step, places)
            rescored = np.minimum(step.raw_scores[places], model.detector.score(harmful.X, harmful.is_unknown))
            step.model_scores[places] = step.severities[places] = np.where(harmful.is_harmless.all(axis=1), 0, rescored)
        if highest >= _NOTABLE:
            self._find_severities(model, step)

    def _find_severities(self, model: Generation, step: Step) -> None:
        places = (step.model_scores >= _NOTABLE).nonzero()[0]
        X, is_unknown, _ = self._find_harmful(model, step, places)
        lacking = np.flatnonzero((np.isnan(X) & ~is_unknown).any(axis=1))
        if len(lacking):  # A missing field may be flagged, but is no evidence of an incident.
            without = model.detector.score(X[lacking], np.isnan(X[lacking]))
            step.severities[places[lacking]] = np.minimum(step.severities[places[lacking]], without)
        scales = model.detector.scales
        _check_worst_fields(X, places, scales.low, scales.high, self._is_number, self._baselined, step.table)

    def _predict(self, model: Generation, step: Step) -> None:
        if model.output_embedding and self._job.output.embedding:
            step.output_leaves = model.output_embedding.apply(step.features)
        if model.embedding and model.head:
            step.leaves = model.embedding.apply(step.features)
        if model.head and self._job.labels and all(each.pushed.role != "head" for each in step.pushed):
            table = model.make_head_table(self._job.labels, step.head_inputs, step.leaves, step.raw_scores)
            step.predictions = model.head.predict(table)

    def explain(self, step: Step, places: Indices) -> list[list[Reason]]:
        """The reasons of the rows at these places. They are costly, so they are found only when asked for."""
        if step.model is None:
            return [[] for _ in places]
        harmful = self._find_harmful(step.model, step, places)
        columns, _, typical_features = step.model.detector.explain(harmful.X, harmful.is_unknown)
        return self.describe(step, places, columns, typical_features)

    def describe(self, step: Step, places: Indices, columns: Indices, typical_features: Floats) -> list[list[Reason]]:
        """Reasons in the user's units, for these of the model's columns: (n_places, n_reasons), or NO_FIELD."""
        assert step.model
        rows = places[:, None]
        values = step.values[rows, self._columns.fields[columns]]
        with np.errstate(over="ignore", invalid="ignore"):
            typical = step.levels[rows, columns] + step.scales[rows, columns] * typical_features
        names = self._names
        described = Reasons(columns, values, typical).describe(names)

        commonest = {names[category.column]: category.commonest for category in step.model.categories}
        for row, reasons in zip(places.tolist(), described, strict=True):
            for reason in (each for each in reasons if each["field"] in commonest):
                reason["value"] = step.rows.read_text(row, names.index(reason["field"]), self._columns.categories)
                reason["typical"] = commonest[reason["field"]]
        return described

    def _find_harmful(self, model: Generation, step: Step, places: Indices) -> _Harmful:
        X = encode_rarity(model.categories, step.features[places])
        if not self._has_any_harmless:
            return _Harmful(X, step.is_unknown[places], np.zeros(X.shape, np.bool_))
        with np.errstate(over="ignore", invalid="ignore"):
            moves = np.nan_to_num((X - model.detector.typical) * step.scales[places], nan=np.nan)
        is_harmless = (self._least < moves) & (moves < self._most)
        is_harmless |= (moves == 0) & self._has_harmless
        X[is_harmless] = np.nan
        return _Harmful(X, step.is_unknown[places] | is_harmless, is_harmless)


@kernel_in_place
def _note_scores(scores: Floats, step: StepTable) -> float:
    """Gives the highest."""
    highest = 0.0
    for row in range(len(step)):
        step.model_scores[row] = step.raw_scores[row] = step.severities[row] = scores[row]
        highest = max(highest, scores[row])
    return highest


@kernel_in_place
def _check_worst_fields(
    X: Floats, places: Indices, lows: Floats, highs: Floats, is_number: Bools, baselined: Indices, step: StepTable
) -> None:
    """X has the rows at `places`. Only finite numbers can be out of range."""
    share = _MARGIN_PER_FIELDS * math.log(X.shape[1])  # Among many fields, some are always a little outside.
    for index, row in enumerate(places):
        for column, value in enumerate(X[index]):
            margin = share * (highs[column] - lows[column])
            is_outside = value < lows[column] - margin or value > highs[column] + margin
            step.is_out_of_range[row] |= is_outside and is_number[column] and math.isfinite(value)
        # Under heavy tails a large shift is not rare for one row, so its score is modest. But it is rare to last.
        for column in baselined:
            if not math.isnan(X[index, column]):
                distance = min(abs(X[index, column]), _FARTHEST_SCALES)
                step.severities[row] = max(step.severities[row], distance / _SCALES_PER_SEVERITY)
