"""Streaming anomaly detection and feature embedding for Kafka."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamforest.conversion import from_sklearn as from_sklearn
    from streamforest.detectors.estimators.anomaly_forest import AnomalyForest as AnomalyForest
    from streamforest.detectors.estimators.isolation_forest import IsolationForest as IsolationForest
    from streamforest.embed.embedding import RandomTreesEmbedding as RandomTreesEmbedding
    from streamforest.embed.similarity import nearest as nearest
    from streamforest.embed.similarity import similarity as similarity
    from streamforest.heads.estimators.bagging import BaggingClassifier as BaggingClassifier
    from streamforest.heads.estimators.bagging import BaggingRegressor as BaggingRegressor
    from streamforest.heads.estimators.decision_trees import DecisionTreeClassifier as DecisionTreeClassifier
    from streamforest.heads.estimators.decision_trees import DecisionTreeRegressor as DecisionTreeRegressor
    from streamforest.heads.estimators.forests import ExtraTreesClassifier as ExtraTreesClassifier
    from streamforest.heads.estimators.forests import ExtraTreesRegressor as ExtraTreesRegressor
    from streamforest.heads.estimators.forests import RandomForestClassifier as RandomForestClassifier
    from streamforest.heads.estimators.forests import RandomForestRegressor as RandomForestRegressor
    from streamforest.heads.estimators.rare_events import RareEventClassifier as RareEventClassifier
    from streamforest.job import Job as Job
    from streamforest.online.processor import Processor as Processor
    from streamforest.persistence import load as load
    from streamforest.persistence import save as save
    from streamforest.runtime.backtest.call import backtest as backtest
    from streamforest.runtime.backtest.findings import Backtest as Backtest

# Imported on first use, so that the command line answers without loading numba and scikit-learn.
_MODULES = {
    "AnomalyForest": "detectors.estimators.anomaly_forest",
    "Backtest": "runtime.backtest.findings",
    "BaggingClassifier": "heads.estimators.bagging",
    "BaggingRegressor": "heads.estimators.bagging",
    "DecisionTreeClassifier": "heads.estimators.decision_trees",
    "DecisionTreeRegressor": "heads.estimators.decision_trees",
    "ExtraTreesClassifier": "heads.estimators.forests",
    "ExtraTreesRegressor": "heads.estimators.forests",
    "IsolationForest": "detectors.estimators.isolation_forest",
    "Job": "job",
    "Processor": "online.processor",
    "RandomForestClassifier": "heads.estimators.forests",
    "RandomForestRegressor": "heads.estimators.forests",
    "RandomTreesEmbedding": "embed.embedding",
    "RareEventClassifier": "heads.estimators.rare_events",
    "from_sklearn": "conversion",
    "backtest": "runtime.backtest.call",
    "load": "persistence",
    "nearest": "embed.similarity",
    "save": "persistence",
    "similarity": "embed.similarity",
}

__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
