"""Saving and loading fitted estimators."""

import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from streamforest.detectors.estimators.anomaly_forest import AnomalyForest
from streamforest.detectors.estimators.isolation_forest import IsolationForest
from streamforest.embed.embedding import RandomTreesEmbedding
from streamforest.errors import ModelError
from streamforest.estimator import TreeEstimator
from streamforest.heads.estimators import bagging, decision_trees, forests
from streamforest.heads.estimators.rare_events import RareEventClassifier
from streamforest.heads.sklearn_ensemble import SklearnEnsemble
from streamforest.job.job import JobLike, as_job
from streamforest.online.processor import Processor
from streamforest.online.stored.models import JOB_KINDS, StoredModel, restore_processor, store_processor
from streamforest.packing import Kind, pack, unpack
from streamforest.writing import write_atomically

_ESTIMATORS = (
    AnomalyForest,
    IsolationForest,
    RandomTreesEmbedding,
    RareEventClassifier,
    decision_trees.DecisionTreeClassifier,
    decision_trees.DecisionTreeRegressor,
    bagging.BaggingClassifier,
    bagging.BaggingRegressor,
    forests.RandomForestClassifier,
    forests.RandomForestRegressor,
    forests.ExtraTreesClassifier,
    forests.ExtraTreesRegressor,
)


def save(estimator: TreeEstimator | Processor, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator, or a processor with its job, model and state.

    A reader finds the old file or the new, never a part. The file holds no code, and no passwords from the job.

    Parameters
    ----------
    estimator : estimator or Processor
        One of streamforest's own.
    path : str or path
        The file to write or replace.

    Raises
    ------
    ModelError
        If the estimator is, or holds, an object of another library.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     save(IsolationForest(n_estimators=5).fit([[0], [1], [9]]), f"{folder}/model.sf")
    ...     len(load(f"{folder}/model.sf"))
    5
    """
    if isinstance(estimator, Processor):
        write_atomically(Path(path), pack(store_processor(estimator), ALL_KINDS))
        return
    if type(estimator) not in _ESTIMATORS:
        name = f"{type(estimator).__module__.partition('.')[0]}.{type(estimator).__name__}"
        raise ModelError(f"only streamforest's own estimators can be saved this way, not {name}: see `from_sklearn`")
    check_is_fitted(estimator)
    if isinstance(estimator._model, SklearnEnsemble):
        member = type(estimator.estimator).__name__
        raise ModelError(f"bagging over {member}, which is not one of our trees, cannot be saved this way: use joblib")
    write_atomically(Path(path), pack(estimator, ALL_KINDS))


def load(path: str | os.PathLike[str], job: JobLike | None = None) -> Any:
    """Read what `save` wrote, in this release or an earlier one. Nothing in the file is run.

    Parameters
    ----------
    path : str or path
    job : Job, dict or path, optional
        For a processor, in place of the job that was saved with it. One with plugins needs it: a file names no code.

    Returns
    -------
    estimator or Processor

    Raises
    ------
    ModelError
        If the file is truncated, altered, or of a newer format.

    See Also
    --------
    save : Has an example.
    """
    estimator = read_file(path)
    if isinstance(estimator, StoredModel):
        return restore_processor(estimator, None if job is None else as_job(job))
    if type(estimator) not in _ESTIMATORS or not estimator.__sklearn_is_fitted__():
        raise ModelError(f"cannot load {path}: it holds no fitted estimator")
    return estimator


def read_file(path: str | os.PathLike[str]) -> Any:
    try:
        return unpack(Path(path).read_bytes(), ALL_KINDS)
    except ModelError as error:
        raise ModelError(f"cannot load {path}: {error}") from None


def _describe_estimator(estimator: TreeEstimator) -> dict[str, Any]:
    names = estimator._stored if estimator.__sklearn_is_fitted__() else ()  # Bagging holds an unfitted tree.
    fitted = {name.strip("_"): getattr(estimator, name) for name in names if hasattr(estimator, name)}
    parameters = estimator.get_params(deep=False)
    if callable(parameters.get("oob_score")):
        raise ModelError("a function cannot be saved this way: call set_params(oob_score=True) first, or use joblib")
    return {"parameters": parameters, "fitted": fitted}


def _make_estimator(kind: type[TreeEstimator], parameters: dict[str, Any], fitted: dict[str, Any]) -> TreeEstimator:
    estimator = kind(**parameters)
    names = {name.strip("_"): name for name in kind._stored}
    estimator.__dict__.update({names[name]: value for name, value in fitted.items()})
    if fitted and not (estimator._is_consistent() and estimator._knows_its_columns()):
        raise ModelError("the estimator's parts do not belong together")
    return estimator


def _make_random_state(state: tuple[Any, ...]) -> np.random.RandomState:
    _, words, position, *_ = state
    if not 0 <= position <= len(words):
        raise ModelError("a random state's position is out of range")
    random = np.random.RandomState()
    random.set_state(state)
    return random


ALL_KINDS = (
    *JOB_KINDS,
    *(Kind(kind.__name__, kind, partial(_make_estimator, kind), _describe_estimator) for kind in _ESTIMATORS),
    Kind("random_state", np.random.RandomState, _make_random_state, lambda random: {"state": random.get_state()}),
)
