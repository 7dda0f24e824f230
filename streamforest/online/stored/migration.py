"""Reading format 1 as format 2. No other module knows the old layout. Estimators did not change.

Format 1 kept one record of 25 columns for each entity, and all job-wide state in each partition's part.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from streamforest.online.labels.queue import LabelQueue
from streamforest.online.stage import Part
from streamforest.packing import Kind

_UNKNOWN_BITS = np.uint64(0x7FF8_0000_0DD0_0000)  # The NaN that stood for a value which could not be judged.
# The rules by which format 1's numbers were read.
_LEAST_INTERVALS = 20
_MOST_JITTER = 0.35
_SUSTAINED_OUTLIERS = 12
_SCATTERED_PATIENCE = 100
_READY_ROWS = 32
_FROZEN_SUSPICION = 12

_OLD_KEYS = ("clock", "states", "moments", "counts", "persistence", "incidents", "quarantine", "join", "early")


class _NeverWritten:
    """Stands for the class of a kind that is only read."""


def make_old_kinds(make_stored_model: Callable[..., Any]) -> tuple[Kind, ...]:
    def make(job: Any, generation: Any, partitions: Mapping[int, Part], positions: Mapping[int, int]) -> Any:
        parts = {partition: upgrade_part(part) for partition, part in partitions.items()}
        calls = {"n_processed": positions.get(0, 0), "learns": True, "events": []}
        shared = next(iter(parts.values()), None)
        return make_stored_model(job=job, generation=generation, partitions=parts, shared=shared, calls=calls)

    return Kind("sample", _NeverWritten, dict, vars), Kind("stored_model", _NeverWritten, make, vars)


def accept_old_embeddings(kind: Kind) -> Kind:
    """One that was not final was still to be regrown. It now stays."""

    def make(is_final: bool = True, **members: Any) -> Any:
        return kind.make(**members)

    return kind._replace(make=make)


def accept_old_generations(kind: Kind) -> Kind:
    """One embedding was both read by the head and published."""

    def make(**members: Any) -> Any:
        members.setdefault("output_embedding", members["embedding"])
        return kind.make(**members)

    return kind._replace(make=make)


def upgrade_part(old: Part) -> Part:
    """A checkpoint becomes a partition's part and a shared part in one."""
    part = {name: value for name, value in old.items() if name not in _OLD_KEYS}
    if "window" in old:
        part["window"] = _upgrade_sample(old["window"], 0)
        part["recent"] = {name: column[:0] for name, column in part["window"].items()}
    if "labelled" in old:
        settled = _upgrade_sample(old["labelled"], old["labelled"]["values"].shape[1])
        part["labelled"] = {"settled": settled, "new": {name: column[:0] for name, column in settled.items()}}
    if "states" in old:
        part["stages"] = _upgrade_stages(old)
        part["shared"] = _upgrade_shared(old)
        part["day_first"] = None
    return part


def _upgrade_sample(sample: Part, n_own_columns: int) -> Part:
    features = sample["values"][:, : sample["values"].shape[1] - n_own_columns]
    return sample | {"is_unknown": features.view(np.uint64) == _UNKNOWN_BITS}


def _upgrade_stages(old: Part) -> Part:
    states = old["states"]
    clock = {"was_present": np.zeros(1, np.bool_)} | old["clock"]  # The earliest files lack it.
    quarantine = _upgrade_sample(old["quarantine"], 1)
    quarantine["values"] = np.column_stack([quarantine["values"], np.zeros(len(quarantine["values"]))])
    places = {name: place for place, name in enumerate(old["names"])}
    entities = _select(states, "seen_at", "arrived_at", "strays") | {"n_rows": states["history"] + states["length"]}
    return {
        "clock": {"clocks": _select(clock, "now", "stride", "is_set", "was_present")},
        "entities": {"entities": entities},
        "pace": {"paces": _upgrade_paces(states)},
        "silence": _upgrade_silence(states, clock),
        "counters": {"readings": {"value": old["counts"][..., 0], "time": old["counts"][..., 1]}},
        "baselines": _upgrade_baselines(states, old["moments"]),
        "episodes": {"episodes": _upgrade_episodes(states)},
        "rule": _upgrade_rule(states),
        "incidents": {"open": [[places[name], incident] for name, incident in old["incidents"]]},
        "labels": _select(old, "join") if "join" in old else {},
        "learner": {"quarantine": quarantine, "texts": {}},
    }


def _upgrade_paces(states: Part) -> Part:
    paces = _select(states, "seen_at", "interval", "jitter")
    return paces | {"newest": states["last_time"], "n_intervals": states["intervals"], "is_seen": states["is_used"]}


def _upgrade_silence(states: Part, clock: Part) -> Part:
    """Uptime starts as the clock's own time."""
    is_regular = (states["intervals"] >= _LEAST_INTERVALS) & (states["jitter"] <= _MOST_JITTER * states["interval"])
    timeouts = np.maximum(5.5 * states["interval"] + 10 * states["jitter"], 60)
    presences = _select(states, "seen_at", "interval", "is_silent") | {
        "seen_uptime": np.maximum(states["seen_at"], clock["jumped_at"]),
        "timeout": np.where(is_regular, timeouts, math.inf),
        "absent_since": states["seen_at"] + np.where(states["is_silent"], timeouts, 0),
    }
    uptimes = dict.fromkeys(("now", "vouched", "uptime"), clock["now"])
    uptimes |= {"is_started": clock["is_set"], "has_been_live": clock["was_present"]}
    uptimes["shortest_timeout"] = presences["timeout"].min(initial=math.inf, keepdims=True)
    return {"presences": presences, "uptimes": uptimes}


def _upgrade_baselines(states: Part, moments: Any) -> Part:
    is_frozen = states["striking"] >= _SUSTAINED_OUTLIERS
    baselines = {
        "born_at": states["born_at"],
        "n_rows": states["learnt"],
        "frozen_since": states["started"],
        "frozen_rows": np.where(is_frozen, states["length"], 0),
        "was_far": states["odd"] > 0,
    }
    suspicions = np.broadcast_to(_FROZEN_SUSPICION * is_frozen[:, None], moments.shape[:2])
    return {"baselines": baselines, "moments": moments, "suspicions": suspicions}


def _upgrade_episodes(states: Part) -> Part:
    return _select(states, "history", "length", "level") | {
        "id": states["episode"],
        "started_at": states["started"],
        "n_outliers": states["striking"],
        "quiet_rows": states["quiet"],
        "is_sustained": states["striking"] >= _SUSTAINED_OUTLIERS,
    }


def _upgrade_rule(states: Part) -> Part:
    """The run of scores pages at once. Each series has yet to be learnt, which takes about a hundred rows."""
    incidents = {
        "opened_at": states["started"],
        "alarmed_at": states["alarmed_at"],
        "calm_rows": np.minimum(states["calm"], _SCATTERED_PATIENCE),
        "is_open": states["patience"] > 0,
        "is_scattered": states["patience"] == _SCATTERED_PATIENCE,
        "can_page": states["learnt"] >= _READY_ROWS,
    }
    runs = {
        "severity": states["height"],
        "evidence": np.maximum(states["evidence"], 0),
        "is_ignoring": states["evidence"] < 0,
    }
    return {"incidents": incidents, "runs": runs}


def _upgrade_shared(old: Part) -> Part:
    shared = {"baselines": old["shared"], "rule": _select(old, "persistence")}
    if "early" in old:
        early = old["early"].copy()
        early[:, 3] = np.fmax(early[:, 3], early[:, 2])  # A label waits from when it was given, at the earliest.
        join = {"early": early, "cutoff": math.inf, "swept_at": -math.inf}
        shared["labels"] = {"labelled": {"fresh": {}}, "join": join, "queue": LabelQueue().snapshot()}
    return shared


def _select(columns: Part, *names: str) -> Part:
    return {name: columns[name] for name in names}
