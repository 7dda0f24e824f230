"""Streaming anomaly detection and feature embedding for Kafka."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamforest.detectors.isolation import IsolationForest as IsolationForest
    from streamforest.embed.embedding import RandomTreesEmbedding as RandomTreesEmbedding
    from streamforest.job import Job as Job
    from streamforest.online.processor import Processor as Processor

# Imported on first use, so that the command line answers without loading numba and scikit-learn.
_MODULES = {
    "IsolationForest": "detectors.isolation",
    "Job": "job",
    "Processor": "online.processor",
    "RandomTreesEmbedding": "embed.embedding",
}

__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
