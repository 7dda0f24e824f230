"""A head of the user's own, with the names, corrections and merits that ours have."""

import logging
from dataclasses import replace

import numpy as np

from streamforest.job import Job, Labels, Plugin
from streamforest.online.labels.window import Labelled
from streamforest.online.scoring.head import LEAST_LABELS, Head, find_corrections, name_classes
from streamforest.plugins.heads import PluginModel
from streamforest.plugins.loading import load_plugin

log = logging.getLogger(__name__)


def fit_job_head(settings: Labels, rows: Labelled, embedded: range, seed: int) -> Head | None:
    """Ours or the user's, as the job says. None if there are too few labels."""
    if settings.plugin is None:
        return Head.fit(settings, rows, embedded, seed)
    return _fit(settings.plugin, settings, rows, embedded, seed)


def refit_head(job: Job, stored: Head | None) -> Head | None:
    """What a head has earned holds only for its own plugin, so with another in the job it is dropped."""
    if stored is None or not isinstance(stored.model, PluginModel) or stored.model.is_fitted:
        return stored
    if job.head_plugin is None or job.head_plugin.seal != stored.model.seal:
        log.warning("the stored model had another head or other settings, so predictions wait for the next rebuild")
        return None
    return replace(stored, model=stored.model.fitted(load_plugin(job.head_plugin, "head")))


def _fit(plugin: Plugin, settings: Labels, rows: Labelled, embedded: range, seed: int) -> Head | None:
    is_classifier = settings.task != "regression"
    classes, places = np.unique(rows.y, return_inverse=True)
    if len(rows.y) < LEAST_LABELS or (is_classifier and len(classes) < 2):
        return None
    code = load_plugin(plugin, "head")
    columns = np.setdiff1d(np.arange(rows.X.shape[1]), embedded)  # Leaf ids are numbers that only trees can read.
    y = places.astype(np.float64) if is_classifier else rows.y.copy()
    model = PluginModel(rows.X, y, columns, is_classifier, seed, plugin.seal).fitted(code)
    if is_classifier:
        head = Head(settings.task, model, classes, name_classes(classes, rows), find_corrections(places, rows), np.nan)
    else:
        head = Head(settings.task, model, np.empty(0), (), np.empty(0), np.nan)
    return head.with_merits(rows, model.cross_validate(code))
