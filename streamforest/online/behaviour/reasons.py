"""An event's surprises as reasons, in the job's own words."""

import math
import re
from typing import Any

import numpy as np

from streamforest.job import Job
from streamforest.online.behaviour.findings import FAR, NEW
from streamforest.online.step import Reason, Step
from streamforest.records.layout import Layout
from streamforest.trees.tables import LARGEST_FLOAT, Floats

RATE_FIELD = "(rate)"  # What a burst's reason names, since it tells of no field.
_NOTABLE = 1.3  # One in twenty. A smaller surprise is a reason only if it is the largest.
_LARGEST_SMALL_COUNT = 10  # Under it, a whole number's range would show decimals that it cannot have.
_RANGE_DEVIATIONS = 2.0
_LARGEST_LOGARITHM = 700.0
_NOUNS = "key", "fingerprint", "token"  # That name an entity only if no other word does.
_NAME_ENDINGS = "id", "name", "number", "no", "hash", "uuid", *_NOUNS


class BehaviourExplainer:
    def __init__(self, job: Job) -> None:
        layout = Layout.of(job)
        self._names = layout.names
        self._categories = layout.find("category")
        self._entity_noun = _name_entity(job)
        self._records_noun = _name_records(job, self._entity_noun)

    def __call__(self, step: Step, row: int) -> list[Reason]:
        """The weightiest first."""
        surprises = np.append(step.oddities[row]["surprise"], step.bursts[row]["surprise"])
        order = np.argsort(-surprises, kind="stable")
        n_notable = max(np.count_nonzero(surprises >= _NOTABLE), int(surprises.any()))
        return [self.describe(step, row, column) for column in order[:n_notable].tolist()]

    def describe(self, step: Step, row: int, column: int) -> Reason:
        """The column after the last stands for the burst."""
        if column == len(self._names):
            return self._describe_burst(step, row)
        oddity = step.oddities[row, column]
        value = float(step.values[row, column].clip(-LARGEST_FLOAT, LARGEST_FLOAT))
        reason: Reason = {"field": self._names[column], "value": value}
        unusual = {"kind": "new" if oddity["kind"] == NEW else "rare", "noun": self._entity_noun}
        if column in self._categories:
            return reason | {"value": step.rows.read_text(row, column, self._categories), "typical": None} | unusual
        mean = float(oddity["mean"])
        if oddity["kind"] != FAR:
            return reason | {"typical": 0.0 if value > 0 else _find_size(mean)} | unusual
        typical = math.copysign(_find_size(mean), value)
        low, high = map(float, find_ranges(oddity, np.float64(value)))
        if value.is_integer() and np.ceil(low) <= np.floor(high) < _LARGEST_SMALL_COUNT:
            low, high = float(np.ceil(low)), float(np.floor(high))
            typical = min(max(typical, low), high)
        return reason | {"typical": typical, "kind": "high" if value > typical else "low", "low": low, "high": high}

    def _describe_burst(self, step: Step, row: int) -> Reason:
        burst = step.bursts[row]
        seconds = float(burst["seconds"])
        usual_gap = float(burst["usual_gap"])
        return {
            "field": RATE_FIELD,
            "value": float(burst["n_records"]),
            "typical": 1 + seconds / usual_gap,
            "kind": "burst",
            "seconds": seconds,
            "per_hour": 3_600 / usual_gap,
            "noun": self._records_noun,
        }


def find_ranges(oddities: Any, values: Any) -> tuple[Floats, Floats]:
    """The ends of what was expected of numbers, on the side of 0 that these values are on."""
    reach = _RANGE_DEVIATIONS * oddities["deviation"].astype(np.float64)
    logarithms = np.minimum([oddities["mean"] - reach, oddities["mean"] + reach], _LARGEST_LOGARITHM)
    low, high = np.sort(np.copysign(np.exp(logarithms), values), axis=0)
    return low, high


def _find_size(logarithm: float) -> float:
    return math.exp(min(logarithm, _LARGEST_LOGARITHM))


def _split_words(name: str) -> list[str]:
    return re.findall(r"[a-z]+", re.sub(r"([a-z])([A-Z])", r"\1 \2", name).lower())


def _name_entity(job: Job) -> str:
    """`card_id` is a card."""
    words = _split_words(job.entity_paths[0]) if len(job.entity_paths) == 1 else []
    telling = [word for word in words if word not in _NAME_ENDINGS] or [word for word in words if word in _NOUNS]
    return telling[-1] if telling else "entity"


def _name_records(job: Job, entity_noun: str) -> str:
    """Those of the topic `shop.payments` are payments."""
    plurals = (word for word in _split_words(job.input.topic or job.name) if re.fullmatch(r".{2,}[^sui]s", word))
    return next((word for word in reversed(list(plurals)) if word != f"{entity_noun}s"), "records")
