"""What a running job tells Prometheus. Values are gathered a batch at a time, and formatted only when scraped."""

import time
from collections import Counter
from collections.abc import Mapping
from threading import Lock

import numpy as np
from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from streamforest.online.labels.flags import find_thresholds_in_force
from streamforest.online.labels.quality import MEASURES
from streamforest.online.processor import Processor
from streamforest.online.results import Outcome
from streamforest.records.batch import Batch, DeadLetter
from streamforest.runtime.monitoring.gauges import IncidentGauges
from streamforest.runtime.monitoring.histogram import Histogram
from streamforest.runtime.monitoring.tally import Tally
from streamforest.runtime.replica.replica import Blocked, Replica

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 60, 600, 3_600, 86_400)
_INCIDENT_SECONDS = 0.05  # Between looks at all open incidents. A live job has hundreds of batches a second.
_SCORES = (0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4, 5, 6, 8, 10)


class Metrics(Collector):
    """It outlives a replica, which is replaced when one of its topics is made again."""

    def __init__(self, processor: Processor) -> None:
        self._processor = processor
        self._job = processor.job
        self._replica: Replica | None = None
        self._lock = Lock()
        self._tally = Tally()
        self._scores = Histogram(_SCORES)
        self._delays = Histogram(_SECONDS)
        self._rebuilds = Histogram(_SECONDS)
        self._progress_times: dict[str, float] = {}
        self._incidents = IncidentGauges(self._job)
        self._incidents_at = 0.0
        self._swaps = 0
        self._model_time = 0.0
        self._lost_earlier = 0

    def attach(self, processor: Processor, replica: Replica) -> None:
        with self._lock:
            if self._replica:
                self._lost_earlier += self._replica.count_lost()
            self._processor = processor
            self._replica = replica
            self._swaps = 0

    def is_alive(self) -> bool:
        return self._replica is None or self._replica.is_alive()

    def is_ready(self) -> bool:
        return not any(self._find_blocked())

    def record_batch(self, batch: Batch, outcome: Outcome) -> None:
        now = time.time()
        with self._lock:
            if len(batch) or outcome.positions or outcome.steps:
                self._tally.add(outcome)
                self._scores.add(outcome.scores)
            if outcome.timestamps is not None and len(outcome.timestamps):
                self._delays.add((now - outcome.timestamps[outcome.timestamps >= 0] / 1000).clip(0))
            if self._processor.pipeline.learner.swaps > self._swaps:
                self._swaps = self._processor.pipeline.learner.swaps
                self._model_time = now
            if outcome.events or outcome.notices or not 0 <= now - self._incidents_at < _INCIDENT_SECONDS:
                self._incidents_at = now
                self._update_incidents(now)

    def record_unjudged(self, dead_letters: list[DeadLetter], counts: Counter[str]) -> None:
        """What regrouping has set aside."""
        with self._lock:
            self._tally.add_unjudged(dead_letters, counts)

    def record_rebuild(self, seconds: float) -> None:
        with self._lock:
            self._rebuilds.add(np.array([seconds]))

    def collect(self) -> list[Metric]:
        name = self._job.name
        tally = self._tally
        processor = self._processor
        learner = processor.pipeline.learner
        entities = processor.pipeline.registry
        with self._lock:
            return [
                self._family("records_total", "Records read, by what became of them.", tally.by_status, "status"),
                self._family("ignored_values_total", "Values that were not judged.", tally.ignored_values, "cause"),
                self._family("anomalies_total", "Records flagged, for their score or by the head.", tally.anomalies),
                self._scores.family("score", "Published scores.", name),
                self._delays.family("delay_seconds", "From a record's timestamp to the sending of its result.", name),
                *self._describe_partitions(),
                self._family(
                    "model_seconds_total", "Time spent scoring, embedding and predicting.", tally.model_seconds
                ),
                self._family("model_timestamp_seconds", "When the model was swapped in; 0 if none.", self._model_time),
                self._family(
                    "window_rows", "Rows in the sample that models are built from.", learner.memory.window.size
                ),
                self._family("quarantine_rows", "Rows kept out of the window for now.", learner.memory.quarantine.size),
                self._family(
                    "new_normals_total",
                    "Shifts that lasted so long that they were learnt.",
                    processor.pipeline.episodes.new_normals,
                ),
                self._family("rebuilds_total", "Models swapped in.", self._swaps),
                self._family("rebuild_failures_total", "Rebuilds that gave no model.", learner.failures),
                self._family("rebuild_rejections_total", "Models that flagged normal records.", learner.rejections),
                self._rebuilds.family("rebuild_duration_seconds", "How long rebuilds took.", name),
                *self._describe_replica(),
                *self._describe_labels(),
                self._family("entities", "Entities remembered.", len(entities) if self._job.has_entities else 0),
                self._family(
                    "cannot_page_yet",
                    "Entities, or else partitions, that are too new to open an anomaly incident.",
                    processor.pipeline.count_unable_to_page(),
                ),
                self._family("entity_evictions_total", "Entities forgotten for lack of room.", entities.evictions),
                self._family(
                    "incidents_total", "Incidents opened, in backlogs too.", processor.pipeline.ledger.opened, "kind"
                ),
                self._family("incident_overflow", "Open incidents that have no series.", self._incidents.overflow),
                self._family("console_info", "1, with the console's address.", {self._job.incidents.console: 1}, "url"),
                *self._incidents.collect(),
            ]

    def _update_incidents(self, now: float) -> None:
        pipeline = self._processor.pipeline
        incidents = [incident for incident in pipeline.ledger.open.values() if not incident.hold]
        groups = dict.fromkeys((incident.id for incident in incidents), "")
        if self._replica:
            groups = self._replica.checkpoints.relay.find_groups(incidents)
        is_present = pipeline.is_present(now - self._job.grace_seconds)
        fleets = [fleet for fleet in pipeline.grouper.open_fleets if is_present or not fleet.backlog]
        self._incidents.update(incidents, groups, fleets)

    def _find_blocked(self) -> Blocked:
        return self._replica.find_blocked() if self._replica else Blocked(recovery=True)

    def _describe_partitions(self) -> list[Metric]:
        """Not from the last batch, since these matter most when no batch comes."""
        lags = self._replica.find_lags() if self._replica else {}
        known_lags = {name: lag.records for name, lag in lags.items() if lag.records is not None}
        now = time.time()
        self._progress_times = {
            name: lag.advanced_at or self._progress_times.get(name, now) for name, lag in lags.items()
        }
        return [
            self._family("lag_records", "Offsets past the last commit.", known_lags, "partition"),
            self._family(
                "last_progress_timestamp_seconds",
                "When the partition last advanced, or else was assigned.",
                self._progress_times,
                "partition",
            ),
        ]

    def _describe_replica(self) -> list[Metric]:
        replica = self._replica
        return [
            self._family("blocked", "1 while this holds the replica up.", self._find_blocked()._asdict(), "cause"),
            self._family(
                "checkpoint_timestamp_seconds",
                "When state was last committed.",
                replica.checkpoints.committed_at if replica else 0,
            ),
            self._family(
                "lost_records_total",
                "Offsets deleted before they were read.",
                self._lost_earlier + (replica.count_lost() if replica else 0),
            ),
            self._family(
                "checkpoint_seconds_total",
                "CPU time spent on checkpoints.",
                replica.checkpoints.cpu_seconds if replica else 0,
            ),
            self._family("trainer", "1 on the replica that trains.", bool(replica and replica.sharing.epoch)),
            self._family(
                "model_pinned", "1 while a pinned model is in use.", bool(replica and replica.sharing.is_pinned)
            ),
        ]

    def _describe_labels(self) -> list[Metric]:
        supervisor = self._processor.pipeline.supervisor
        model = self._processor.pipeline.learner.model
        if supervisor is None or self._job.labels is None:
            return []
        join = supervisor.join
        measure = MEASURES[self._job.labels.task]
        out_of_bag = {measure: model.head.quality} if model and model.head else {}
        flag_threshold, page_threshold = find_thresholds_in_force(self._job, model.head if model else None)
        alerting = {"flag": flag_threshold <= 1, "page": page_threshold <= 1}
        return [
            self._family("labels_received_total", "Labels read.", supervisor.received),
            self._family(
                "labels_matched_total", "Labels that found their record.", join.matched if join else supervisor.received
            ),
            self._family("labels_expired_total", "Labels that never did.", join.expired if join else 0),
            self._family("labels_ignored_total", "Labels that do not fit the task.", supervisor.codes.ignored),
            self._family("join_records", "Records that wait for a label.", len(join.rows) if join else 0),
            self._family("head_flags_total", "Records that the head flagged.", self._tally.head_flags),
            self._family("head_alerting", "1 while the head may raise that kind of alert.", alerting, "alert"),
            self._family("head_oob_quality", "On the rows that trees left out.", out_of_bag, "measure"),
            self._family(
                "head_live_quality",
                "Of predictions made before their labels.",
                {measure: supervisor.quality.measure()},
                "measure",
            ),
        ]

    def _family(
        self, name: str, documentation: str, values: float | Mapping[str, float] | Mapping[int, float], *label: str
    ) -> Metric:
        kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
        family = kind(f"streamforest_{name}", documentation, labels=["name", *label])
        if isinstance(values, Mapping):
            for key, value in values.items():
                family.add_metric([self._job.name, str(key)], value)
        else:
            family.add_metric([self._job.name], values)
        return family
