"""Why a head says yes: the fields whose usual value, in place of the row's own, would most lower the probability."""

from collections.abc import Callable

import numpy as np

from streamforest.detectors.reasons import MOST_REASONS
from streamforest.heads.reasons import find_telling_columns, find_typical
from streamforest.job import Job, Labels
from streamforest.online.rows import Indices
from streamforest.online.scoring.generation import Generation
from streamforest.online.step import Reason, Step
from streamforest.trees.tables import Floats

# Gives reasons for the rows at some places, from their columns and the typical features in those.
Describe = Callable[[Step, Indices, Indices, Floats], list[list[Reason]]]


class HeadExplainer:
    def __init__(self, job: Job, describe: Describe) -> None:
        self._job = job
        self._describe = describe

    def __call__(self, step: Step, places: Indices, of_detector: list[list[Reason]]) -> list[list[Reason]]:
        """The reasons of the rows at these places, with the head's where it has flagged them."""
        explained = list(of_detector)
        flagged = np.flatnonzero(step.is_head_flagged[places])
        if len(flagged):
            for index, of_head in zip(flagged.tolist(), self._explain(step, places[flagged]), strict=True):
                explained[index] = self._merge(step, int(places[index]), of_head, of_detector[index])
        return explained

    def _explain(self, step: Step, places: Indices) -> list[list[Reason]]:
        settings = self._job.labels
        assert settings
        assert step.model
        typical = find_typical(step.model.detector, step.model.categories)
        columns = _find_columns(step.model, settings, step.features[places], typical)
        explained = self._describe(step, places, columns, typical[columns])
        return [
            [reason | {"kind": "predicted", "label": settings.field, "probability": probability} for reason in reasons]
            for reasons, probability in zip(explained, step.yes_probabilities[places].tolist(), strict=True)
        ]

    def _merge(self, step: Step, row: int, of_head: list[Reason], of_detector: list[Reason]) -> list[Reason]:
        """The first reason names an incident, so it is that of whichever opened it."""
        is_unusual = step.scores[row] >= self._job.threshold
        if step.is_head_opening[row]:
            in_order = of_head + (of_detector if is_unusual else [])
        elif step.changes[row]:
            in_order = of_detector + of_head
        elif is_unusual:
            in_order = of_detector[:1] + of_head + of_detector
        else:
            in_order = of_head
        chosen: dict[str, Reason] = {}
        for reason in in_order:
            chosen.setdefault(reason["field"], reason)
        return list(chosen.values())[:MOST_REASONS]


def _find_columns(model: Generation, settings: Labels, features: Floats, typical: Floats) -> Indices:
    head = model.head
    assert head

    def predict(rows: Floats) -> Floats:
        probabilities = head.predict(model.make_head_table(settings, rows)).probabilities
        assert probabilities is not None
        return probabilities

    return find_telling_columns(predict, head.importances, features, typical)
