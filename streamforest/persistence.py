"""Saving and loading fitted estimators."""

import hashlib
import os
import secrets
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from streamforest.detectors.anomaly import AnomalyForest
from streamforest.detectors.isolation import IsolationForest
from streamforest.embed.embedding import RandomTreesEmbedding
from streamforest.errors import ModelError
from streamforest.estimator import TreeEstimator
from streamforest.heads import bagging, forests, trees
from streamforest.heads.foreign import ForeignEnsemble
from streamforest.heads.rare_events import RareEventClassifier
from streamforest.job import Job
from streamforest.online.generation import Generation
from streamforest.online.models import JOB_KINDS, StoredModel
from streamforest.online.state import fingerprint
from streamforest.packing import Kind, pack, unpack

_ESTIMATORS = (
    AnomalyForest,
    IsolationForest,
    RandomTreesEmbedding,
    RareEventClassifier,
    trees.DecisionTreeClassifier,
    trees.DecisionTreeRegressor,
    bagging.BaggingClassifier,
    bagging.BaggingRegressor,
    forests.RandomForestClassifier,
    forests.RandomForestRegressor,
    forests.ExtraTreesClassifier,
    forests.ExtraTreesRegressor,
)


def save(estimator: TreeEstimator, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator. A reader of `path` finds the old file or the new one, never a part of either."""
    if type(estimator) not in _ESTIMATORS:
        raise ModelError(f"only streamforest's own estimators can be saved this way, not a {type(estimator).__name__}")
    check_is_fitted(estimator)
    if isinstance(estimator._model, ForeignEnsemble):
        member = type(estimator.estimator).__name__
        raise ModelError(f"bagging over {member}, which is not one of our trees, cannot be saved this way: use joblib")
    write_atomically(Path(path), pack(estimator, _KINDS))


def load(path: str | os.PathLike[str]) -> Any:
    """The estimator that `save` wrote. Raises ModelError if the file is truncated, altered, or of a newer format."""
    estimator = _read(path)
    if type(estimator) not in _ESTIMATORS or not estimator.__sklearn_is_fitted__():
        raise ModelError(f"cannot load {path}: it holds no fitted estimator")
    return estimator


def load_generation(path: Path, job: Job) -> Generation:
    """A model for the job: one that a job like it made, or an `AnomalyForest` that was fitted on its fields."""
    stored = _read(path)
    if isinstance(stored, StoredModel) and stored.generation:
        if fingerprint(stored.job) != fingerprint(job):
            raise ModelError(f"{path} was fitted with other fields, time, entity, seasons or labels than the job's")
        return stored.generation
    if not isinstance(stored, AnomalyForest) or not stored.__sklearn_is_fitted__():
        raise ModelError(f"{path} holds neither a job's model nor a fitted AnomalyForest")
    names = list(job.fields)
    if job.entity or job.seasons or any(field.type != "number" for field in job.field_settings.values()):
        raise ModelError(
            "an AnomalyForest suits only plain numbers, without entities or seasons: use `streamforest fit`"
        )
    if stored.n_features_in_ != len(names) or list(getattr(stored, "feature_names_in_", names)) != names:
        raise ModelError(f"{path} was not fitted on the job's fields, in the job's order")
    name = hashlib.blake2b(path.read_bytes(), digest_size=6).hexdigest()
    return Generation(name, job.window.size, 1.0, (), stored._model, None, None)


def _read(path: str | os.PathLike[str]) -> Any:
    try:
        return unpack(Path(path).read_bytes(), _KINDS)
    except ModelError as error:
        raise ModelError(f"cannot load {path}: {error}") from None


def write_atomically(path: Path, data: bytes) -> None:
    path = path.resolve()
    partial_path = path.with_name(f".{path.name[:64]}.{secrets.token_hex(4)}")
    try:
        with partial_path.open("xb") as file:
            if path.exists():
                partial_path.chmod(path.stat().st_mode)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial_path.replace(path)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, str(path)) from None
    finally:
        partial_path.unlink(missing_ok=True)


def _describe_estimator(estimator: TreeEstimator) -> dict[str, Any]:
    fitted = {name.strip("_"): vars(estimator)[name] for name in estimator._stored if name in vars(estimator)}
    return {"parameters": estimator.get_params(deep=False), "fitted": fitted}


def _make_estimator(kind: type[TreeEstimator], parameters: dict[str, Any], fitted: dict[str, Any]) -> TreeEstimator:
    estimator, names = kind(**parameters), {name.strip("_"): name for name in kind._stored}
    estimator.__dict__.update({names[name]: value for name, value in fitted.items()})
    if fitted and not estimator._is_whole():
        raise ModelError("the estimator's parts do not belong together")
    return estimator


def _make_random_state(state: tuple[Any, ...]) -> np.random.RandomState:
    if not 0 <= state[2] <= len(state[1]):
        raise ModelError("a random state's position is out of range")
    random = np.random.RandomState()
    random.set_state(state)
    return random


_KINDS = (
    *JOB_KINDS,
    *(Kind(kind.__name__, kind, partial(_make_estimator, kind), _describe_estimator) for kind in _ESTIMATORS),
    Kind("random_state", np.random.RandomState, _make_random_state, lambda random: {"state": random.get_state()}),
)
