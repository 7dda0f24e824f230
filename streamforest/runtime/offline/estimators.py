"""A fitted estimator as a job's model."""

from typing import Any

import numpy as np

from streamforest.detectors.calibrated import CalibratedDetector
from streamforest.detectors.depth import DepthModel
from streamforest.detectors.imitation import calibrate_forest
from streamforest.errors import JobError, ModelError
from streamforest.job import Job
from streamforest.online.features.baselines import find_baselined
from streamforest.online.scoring.generation import Generation
from streamforest.online.scoring.pushed import Pushed, PushedModel, match_columns
from streamforest.online.stored.models import StoredModel
from streamforest.records.layout import Layout

_LEAST_THRESHOLD = 1e-9  # A job's is positive.


def infer_job(estimator: Any) -> Job:
    """One whose fields are its columns."""
    if not hasattr(estimator, "feature_names_in_"):
        raise ModelError("it does not name its fields: fit it on a frame, or give a job with --job")
    fields: dict[str, Any] = dict.fromkeys(estimator.feature_names_in_.tolist())
    for category in estimator._categories:
        fields[estimator.feature_names_in_[category.column]] = {"type": "category"}
    try:
        return Job.from_dict({"name": "model", "fields": fields, "threshold": _find_threshold(estimator)})
    except JobError as error:
        raise ModelError(str(error)) from None


def _find_threshold(estimator: Any) -> float | None:
    """The score from which a detector's `predict` flags."""
    if not hasattr(estimator, "offset_"):
        return None
    threshold = np.array([np.nextafter(-estimator.offset_, np.inf)])
    if isinstance(estimator._model, DepthModel):
        threshold = _as_detector(estimator).calibration.score(threshold)
    return max(float(threshold[0]), _LEAST_THRESHOLD)


def _as_detector(estimator: Any) -> CalibratedDetector:
    model: CalibratedDetector | DepthModel = estimator._model
    if isinstance(model, DepthModel):
        return calibrate_forest(model, getattr(estimator, "_reference_scores", None))
    return model


def store_estimator(estimator: Any, name: str, job: Job) -> StoredModel:
    """A detector takes the place of the job's own model. Any other runs beside that."""
    model = getattr(estimator, "_model", None)
    if model is None:
        raise ModelError("it holds neither a job's model nor a fitted estimator")
    if not isinstance(model, CalibratedDetector | DepthModel):
        return StoredModel(job, None, pushed=(PushedModel(Pushed(name, estimator), job).pushed,))
    if len(find_baselined(job)):
        raise ModelError("with entities or seasons a job judges moves, not values: use `streamforest fit`")
    if not np.array_equal(match_columns(estimator, job), np.arange(len(Layout.of(job).names))):
        raise ModelError("a detector must have been fitted on all of the job's fields, in the job's order")
    detector = _as_detector(estimator)
    generation = Generation(name, job.window.size, 1.0, estimator._categories, detector, None, None, is_estimator=True)
    return StoredModel(job, generation)
