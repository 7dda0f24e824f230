"""A row's reasons: first the fields that break with their own past, and then those that the model finds unusual."""

from itertools import chain
from typing import Any

import numpy as np

from streamforest.detectors.reasons import MOST_REASONS, NO_FIELD
from streamforest.job import Job
from streamforest.online.behaviour.reasons import BehaviourExplainer
from streamforest.online.features.baselines import find_baselined
from streamforest.online.features.columns import find_numeric_fields
from streamforest.online.incidents.limits import find_limits
from streamforest.online.incidents.signs import choose_reasons, is_grave
from streamforest.online.incidents.trends import TimeLeft
from streamforest.online.labels.reasons import HeadExplainer
from streamforest.online.learning.episodes import FLAGGED
from streamforest.online.rows import Indices
from streamforest.online.series.excursions import NOTABLE_EVIDENCE
from streamforest.online.series.findings import FALLING, KIND_NAMES, MISSED, RISING, STUCK
from streamforest.online.series.times import HOUR
from streamforest.online.shaping.chance import remove_noise
from streamforest.online.step import Explain, Reason, Step
from streamforest.online.wording import phrase_reason
from streamforest.records.layout import Layout
from streamforest.trees.tables import LARGEST_FLOAT

_MOVED_SCALES = 2.5
_TELLING_SCORE = 2.0


class Explainer:
    def __init__(self, job: Job, explain_scores: Explain, add_predicted: HeadExplainer) -> None:
        self._explain_scores = explain_scores
        self._explain_behaviour = BehaviourExplainer(job)
        self._columns = find_numeric_fields(job)
        self._names = [Layout.of(job).names[column] for column in self._columns]
        self._fields = {name: field for field, name in enumerate(self._names)}
        self._units = job.units
        self._add_predicted = add_predicted
        self._has_baselines = bool(len(find_baselined(job)))
        layout = Layout.of(job)
        self._all_names = layout.names
        self._limit_table = find_limits(job).tolist()
        self._time_left = TimeLeft(job)
        self._takes = {name: field.take for name, field in job.field_settings.items() if job.every}
        self._trailing = {name: field.take for name, field in job.field_settings.items() if field.over}

    def __call__(self, step: Step, places: Indices) -> list[list[Reason]]:
        explained = self._explain_scores(step, places)
        for index in np.flatnonzero(step.behaviour_scores[places] >= 0).tolist():
            explained[index] = self._add_behaviour(step, int(places[index]), explained[index])
        for index in np.flatnonzero(step.is_mature[places]).tolist():
            explained[index] = self._add_findings(step, int(places[index]), explained[index])
        for index in np.flatnonzero(step.changes[places]).tolist():
            explained[index] = self._add_bounds(step, int(places[index]), explained[index])
        for reasons, row in zip(explained, places.tolist(), strict=True) if self._limit_table else ():
            reasons[:] = [self._time_left(reason, step, row) for reason in reasons]
        explained = self._add_predicted(step, places, explained)
        is_shaped = bool(self._takes or self._trailing)
        for reason in chain.from_iterable(explained):
            if is_shaped or "kind" in reason:
                self._finish(reason)
        return explained

    def _finish(self, reason: Reason) -> None:
        """Put what was expected in the terms of the field's own values, and add the text."""
        name = reason["field"]
        remove_noise(reason, self._takes.get(name))
        has_bounds = "low" in reason or "limit" in reason
        if self._trailing.get(name) in ("count", "distinct") and not has_bounds:
            reason["typical"] = reason["typical"] and float(np.rint(max(reason["typical"], 0)))
        if "kind" in reason or name in self._trailing:
            reason["text"] = phrase_reason(reason, self._units.get(name, ""))

    def _add_bounds(self, step: Step, row: int, reasons: list[Reason]) -> list[Reason]:
        """For a page: the values that are at their limits, or far from those of the entity's peers."""
        values = step.values[row].clip(-LARGEST_FLOAT, LARGEST_FLOAT).tolist()
        at_limits = {
            column: {
                "field": self._all_names[column],
                "value": values[column],
                "typical": limit,
                "kind": "limit",
                "limit": limit,
            }
            for column, limit, sign in self._limit_table
            if sign * values[column] >= sign * limit
        }
        first = reasons[:1]
        if step.is_new_breach[row]:
            first = [at_limits[step.breaches[row]]]
        elif (column := step.odd_fields[row]) != NO_FIELD:
            low = float(step.peer_lows[row])
            high = float(step.peer_highs[row])
            reason = {"field": self._all_names[column], "value": values[column], "typical": low / 2 + high / 2}
            first = [reason | {"kind": "peers", "low": low, "high": high}]
        return choose_reasons(first, at_limits.values(), reasons)

    def _add_behaviour(self, step: Step, row: int, of_scores: list[Reason]) -> list[Reason]:
        of_behaviour = self._explain_behaviour(step, row)
        for reason in of_scores:
            reason["text"] = phrase_reason(reason, self._units.get(reason["field"], ""))
        if step.behaviour_scores[row] < min(step.model_scores[row], FLAGGED):
            return choose_reasons(of_scores, of_behaviour if step.behaviour_scores[row] >= _TELLING_SCORE else [])
        return choose_reasons(of_behaviour, of_scores if step.model_scores[row] >= FLAGGED else [])

    def _add_findings(self, step: Step, row: int, of_scores: list[Reason]) -> list[Reason]:
        findings = step.findings[row]
        evidence = findings["evidence"]
        # A value that is stuck, or lacks its routine, is ordinary in itself. It explains a page, but no score.
        is_telling = (evidence > NOTABLE_EVIDENCE) & (findings["kind"] != STUCK) & (findings["kind"] != MISSED)
        fields = sorted(np.flatnonzero(is_telling).tolist(), key=lambda field: -evidence[field])
        if step.leads[row] != NO_FIELD:
            fields.insert(0, int(step.leads[row]))
        reasons = [
            _describe(self._names[field], float(step.values[row, self._columns[field]]), findings[field])
            for field in fields[: MOST_REASONS + 1]
        ]
        with_ranges = [self._add_range(reason, findings) for reason in of_scores]
        if step.changes[row]:  # A page names what has moved before what only sits oddly with the rest.
            moved = self._describe_moved(step, row)
            names = {reason["field"] for reason in moved}
            clear = [reason for reason in with_ranges if _is_clear(reason, has_moved=reason["field"] in names)]
            with_ranges = clear + moved + with_ranges
        return choose_reasons(reasons, with_ranges)

    def _describe_moved(self, step: Step, row: int) -> list[Reason]:
        """The fields that are far from their baselines, though the series has seen as much before."""
        if not self._has_baselines:
            return []
        distances = np.abs(step.features[row, self._columns])
        moved = np.flatnonzero((distances >= _MOVED_SCALES) & np.isfinite(step.values[row, self._columns]))
        return [
            {
                "field": self._all_names[column],
                "value": float(step.values[row, column]),
                "typical": float(step.levels[row, column]),
            }
            for column in self._columns[moved[np.argsort(-distances[moved], kind="stable")]].tolist()
        ]

    def _add_range(self, reason: Reason, findings: Any) -> Reason:
        if reason["field"] not in self._fields:
            return reason
        finding = findings[self._fields[reason["field"]]]
        if np.isnan(finding["low"]) or not isinstance(reason["value"], float):
            return reason
        low = float(finding["low"])
        high = float(finding["high"])
        kind = "unusual"
        if reason["value"] > high:
            kind = "high"
        elif reason["value"] < low:
            kind = "low"
        return reason | {"kind": kind, "low": low, "high": high}


def _is_clear(reason: Reason, *, has_moved: bool) -> bool:
    return "kind" not in reason or is_grave(reason) or (has_moved and reason["kind"] != "unusual")


def _describe(name: str, value: float, finding: Any) -> Reason:
    kind = int(finding["kind"])
    reason = {"field": name, "value": value, "typical": float(finding["typical"]), "kind": KIND_NAMES[kind]}
    reason |= {"low": float(finding["low"]), "high": float(finding["high"])}
    if kind in (RISING, FALLING, STUCK, MISSED):
        reason["seconds"] = float(finding["seconds"])
    if kind in (RISING, FALLING):
        reason["per_hour"] = float(finding["rate"]) * HOUR
    return reason
