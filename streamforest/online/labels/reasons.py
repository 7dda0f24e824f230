"""Why a head says yes: the fields whose usual value, in place of the row's own, would most lower the probability."""

from collections.abc import Callable

import numpy as np

from streamforest.heads.reasons import choose_columns, find_telling_columns, find_typical
from streamforest.job import Job, Labels
from streamforest.online.behaviour.reasons import BehaviourExplainer
from streamforest.online.incidents.signs import choose_reasons
from streamforest.online.labels.inputs import remove_surprise
from streamforest.online.rows import Indices
from streamforest.online.scoring.generation import Generation
from streamforest.online.step import Reason, Step
from streamforest.trees.tables import Floats

_TELLING_SURPRISE = 1.0  # From this on, a field is described by its entity's habits: one value in ten is so odd.

# Gives reasons for the rows at some places, from their columns and the typical features in those.
Describe = Callable[[Step, Indices, Indices, Floats], list[list[Reason]]]


class HeadExplainer:
    def __init__(self, job: Job, describe: Describe) -> None:
        self._job = job
        self._describe = describe
        self._behaviour = BehaviourExplainer(job)

    def __call__(self, step: Step, places: Indices, of_detector: list[list[Reason]]) -> list[list[Reason]]:
        """The reasons of the rows at these places, with the head's where it has flagged them."""
        explained = list(of_detector)
        flagged = np.flatnonzero(step.is_head_flagged[places])
        if len(flagged):
            for index, of_head in zip(flagged.tolist(), self._explain(step, places[flagged]), strict=True):
                explained[index] = self._merge(step, int(places[index]), of_head, of_detector[index])
        return explained

    def _explain(self, step: Step, places: Indices) -> list[list[Reason]]:
        for pushed in step.pushed:
            if pushed.may_flag:
                return pushed.explain(step, places)
        settings = self._job.labels
        assert settings
        assert step.model
        typical = find_typical(step.model.detector, step.model.categories)
        columns = _find_columns(step.model, settings, step.head_inputs[places], typical)
        fields = np.where(columns == len(typical), 0, columns)  # The pace is described below, in place of this one.
        described = self._describe(step, places, fields, typical[fields])
        explained = []
        for row, own_columns, reasons in zip(places.tolist(), columns.tolist(), described, strict=True):
            claim = {"kind": "predicted", "label": settings.field, "probability": float(step.yes_probabilities[row])}
            pairs = zip(own_columns, reasons, strict=False)
            explained.append([self._use_habits(step, row, column, reason) | claim for column, reason in pairs])
        return explained

    def _use_habits(self, step: Step, row: int, column: int, reason: Reason) -> Reason:
        """An event's field is better told by its entity's habits, if it breaks with them."""
        n_features = step.features.shape[1]
        surprises = step.head_inputs[row, n_features:]
        if column < n_features and not (len(surprises) and surprises[column] >= _TELLING_SURPRISE):
            return reason
        of_habits = self._behaviour.describe(step, row, column)
        return of_habits | {"basis": of_habits["kind"]}

    def _merge(self, step: Step, row: int, of_head: list[Reason], of_detector: list[Reason]) -> list[Reason]:
        """The first reason names an incident, so it is that of whichever opened it."""
        is_unusual = step.scores[row] >= self._job.threshold
        if step.is_head_opening[row]:
            return choose_reasons(of_head, of_detector if is_unusual else [])
        if step.changes[row]:
            return choose_reasons(of_detector, of_head)
        return choose_reasons(of_detector[:1], of_head, of_detector) if is_unusual else of_head


def _find_columns(model: Generation, settings: Labels, inputs: Floats, typical: Floats) -> Indices:
    """As `find_telling_columns`. The column after the model's last stands for the entity's pace."""
    head = model.head
    assert head
    n_features = len(typical)

    def predict(rows: Floats) -> Floats:
        probabilities = head.predict(model.make_head_table(settings, rows)).probabilities
        assert probabilities is not None
        return probabilities

    if not head.reads_behaviour:
        return find_telling_columns(predict, head.importances, inputs, typical)
    probabilities = predict(inputs)

    def measure_effects(column: int) -> Floats:
        changed = inputs.copy()
        remove_surprise(changed, n_features, column)
        if column < n_features:
            changed[:, column] = typical[column]
            return probabilities - predict(changed)
        has_burst = inputs[:, n_features + column] >= _TELLING_SURPRISE  # Otherwise there is nothing to tell of.
        return np.where(has_burst, probabilities - predict(changed), -np.inf)

    of_surprises = head.importances[n_features : 2 * n_features + 1]
    return choose_columns(measure_effects, np.append(head.importances[:n_features], 0) + of_surprises)
