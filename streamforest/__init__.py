"""Streaming anomaly detection and feature embedding for Kafka."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamforest.detectors.anomaly import AnomalyForest as AnomalyForest
    from streamforest.detectors.isolation import IsolationForest as IsolationForest
    from streamforest.embed.embedding import RandomTreesEmbedding as RandomTreesEmbedding
    from streamforest.heads.bagging import BaggingClassifier as BaggingClassifier
    from streamforest.heads.bagging import BaggingRegressor as BaggingRegressor
    from streamforest.heads.forests import ExtraTreesClassifier as ExtraTreesClassifier
    from streamforest.heads.forests import ExtraTreesRegressor as ExtraTreesRegressor
    from streamforest.heads.forests import RandomForestClassifier as RandomForestClassifier
    from streamforest.heads.forests import RandomForestRegressor as RandomForestRegressor
    from streamforest.heads.rare_events import RareEventClassifier as RareEventClassifier
    from streamforest.heads.trees import DecisionTreeClassifier as DecisionTreeClassifier
    from streamforest.heads.trees import DecisionTreeRegressor as DecisionTreeRegressor
    from streamforest.job import Job as Job
    from streamforest.online.processor import Processor as Processor
    from streamforest.persistence import load as load
    from streamforest.persistence import save as save

# Imported on first use, so that the command line answers without loading numba and scikit-learn.
_MODULES = {
    "AnomalyForest": "detectors.anomaly",
    "BaggingClassifier": "heads.bagging",
    "BaggingRegressor": "heads.bagging",
    "DecisionTreeClassifier": "heads.trees",
    "DecisionTreeRegressor": "heads.trees",
    "ExtraTreesClassifier": "heads.forests",
    "ExtraTreesRegressor": "heads.forests",
    "IsolationForest": "detectors.isolation",
    "Job": "job",
    "Processor": "online.processor",
    "RandomForestClassifier": "heads.forests",
    "RandomForestRegressor": "heads.forests",
    "RandomTreesEmbedding": "embed.embedding",
    "RareEventClassifier": "heads.rare_events",
    "load": "persistence",
    "save": "persistence",
}

__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
