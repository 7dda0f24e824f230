"""What a head is given of a row: the model's columns and, for an event, how it breaks with its entity's habits.

Those further columns are each field's surprise, the burst's, and last the behaviour score.
"""

import numpy as np

from streamforest.job import Job
from streamforest.online.features.columns import ModelColumns
from streamforest.online.step import Step
from streamforest.trees.tables import Floats

_LEAST_KNOWN_SHARE = 0.8


def count_behaviour_columns(job: Job) -> int:
    return ModelColumns.of(job).size + 2 if job.has_entities and not job.every else 0


def make_inputs(step: Step, n_behaviour_columns: int) -> Floats:
    if not n_behaviour_columns:
        return step.features
    inputs = add_unknown_behaviour(step.features, n_behaviour_columns)
    judged = np.flatnonzero(~np.isnan(step.behaviour_scores))
    behaviour = step.oddities["surprise"][judged], step.bursts["surprise"][judged], step.behaviour_scores[judged]
    inputs[judged, -n_behaviour_columns:] = np.column_stack(behaviour)
    return inputs


def add_unknown_behaviour(features: Floats, n_behaviour_columns: int) -> Floats:
    return np.hstack([features, np.full((len(features), n_behaviour_columns), np.nan)])


def is_behaviour_known(inputs: Floats, classes: Floats) -> bool:
    """For most rows of every class. Otherwise trees would tell the classes apart by where their rows came from."""
    places = np.unique(classes, return_inverse=True)[1]
    known_shares = np.bincount(places, ~np.isnan(inputs[:, -1])) / np.bincount(places)
    return bool(known_shares.min() >= _LEAST_KNOWN_SHARE)


def remove_surprise(inputs: Floats, n_features: int, column: int) -> None:
    """Make one field ordinary for its entity or, with the column after the last field's, the pace."""
    surprises = inputs[:, n_features:-1]
    before = surprises.sum(axis=1)
    surprises[:, column] *= 0  # What is unknown stays so.
    inputs[:, -1] *= surprises.sum(axis=1) / np.where(before > 0, before, 1)  # The score is about their sum.
