"""Building a model, and where that work is done."""

import logging
import traceback
from collections.abc import Callable
from concurrent.futures import Future

import numpy as np

from streamforest.categories import encode_rarity
from streamforest.job import Job
from streamforest.online.labels.window import Labelled
from streamforest.online.learning.episodes import FLAGGED
from streamforest.online.learning.window import Sample
from streamforest.online.scoring.generation import Generation, Training
from streamforest.plugins.guard import PluginError

_MOST_FLAGGED_SHARE = 0.05  # Fifty times what a sound model flags.

log = logging.getLogger(__name__)


class UnfitModel(Exception):
    """A new model would flag much of the traffic that the old one found normal."""


class HeadFailure(PluginError):
    """The user's head has failed. Labels must change no score, so `model`, with its new detector, is still used."""

    def __init__(self, cause: PluginError, model: Generation) -> None:
        super().__init__(str(cause))
        self.model = model


class Rebuilder:
    """Builds at once, on the caller's thread. A replica has one with a thread, which builds only if it is to train."""

    def __init__(self, least_change: float = 0.0) -> None:
        self.least_change = least_change  # The share of a full window that must be new, unless surprises enter it.

    def may_build(self) -> bool:
        return True

    def start(self, build: Callable[[], Generation]) -> Future[Generation]:
        future: Future[Generation] = Future()
        try:
            future.set_result(build())
        except Exception as error:
            future.set_exception(error)
        return future


def build_model(
    job: Job, current: Generation | None, training: Training, recent: Sample, labelled: Labelled | None
) -> Generation:
    """`recent` are rows that looked normal, and that the new model must not flag.

    Without `labelled`, any head of the current model is kept.
    """
    model = Generation.build(job, training)
    if current and recent.size:
        X = encode_rarity(model.categories, recent.values, is_window=True)  # Many of them are in it.
        share = np.mean(model.detector.score(X, recent.is_unknown) >= FLAGGED)
        if share > _MOST_FLAGGED_SHARE:
            raise UnfitModel(f"it would flag {share:.0%} of the recent normal records")
    if current and current.head and not labelled:
        return model.with_head_of(current)
    if job.labels and labelled:
        try:
            return model.with_head(job.labels, labelled, training)
        except PluginError as error:
            if current and current.head:
                model = model.with_head_of(current)
            raise HeadFailure(error, model) from error
        except Exception as error:  # Labels must change no score, so the detector is used all the same.
            log.error("fitting the head failed with %s, so there are no predictions for now", describe_failure(error))
    return model


def describe_failure(error: BaseException) -> str:
    """Without the message, which might quote a record's value."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} in {place.name}"
