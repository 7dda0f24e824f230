"""What a running job tells Prometheus. Values are gathered a batch at a time, and formatted only when scraped."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from threading import Lock

import numpy as np
from numpy.typing import NDArray
from prometheus_client import CollectorRegistry, Metric, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.utils import floatToGoString

from streamforest.errors import JobError
from streamforest.job import Job
from streamforest.online.processor import Outcome, Processor
from streamforest.records.batch import Batch
from streamforest.runtime.tally import Tally

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 60, 600, 3_600, 86_400)
_SCORES = (0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4, 5, 6, 8, 10)


class _Histogram:
    """prometheus-client's own takes one value a call, which costs more than scoring the record."""

    def __init__(self, bounds: Sequence[float]) -> None:
        self._bounds = np.array([*bounds, np.inf])
        self._cumulative = np.zeros(len(self._bounds), np.int64)
        self._total = 0.0

    def add(self, values: NDArray[np.float64]) -> None:
        self._cumulative += np.searchsorted(np.sort(values), self._bounds, "right")
        self._total += float(values.sum())

    def family(self, name: str, documentation: str, job_name: str) -> Metric:
        family = HistogramMetricFamily(f"streamforest_{name}", documentation, labels=["name"])
        buckets = list(zip(map(floatToGoString, self._bounds), self._cumulative.tolist(), strict=True))
        family.add_metric([job_name], buckets, self._total)
        return family


class Metrics:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._lock = Lock()
        self._tally = Tally(job.threshold)
        self._scores, self._delays, self._rebuilds = _Histogram(_SCORES), _Histogram(_SECONDS), _Histogram(_SECONDS)
        self._lag: dict[int, int] = {}
        self._progress: dict[int, float] = {}
        self._swaps = self._failures = self._rejections = self._new_normals = self._held_rows = self._window_rows = (
            self._ignored_labels
        ) = 0
        self._model_time = 0.0

    @contextmanager
    def serve(self) -> Iterator[int]:
        """Serve /metrics, giving the port."""
        registry, address = CollectorRegistry(), self._job.metrics
        registry.register(self)
        ProcessCollector(registry=registry)
        try:
            server, _ = start_http_server(address.port, address.host, registry)
        except OSError as error:
            place = f"{address.host}:{address.port}"
            raise JobError(f"cannot serve metrics on {place}: {error.strerror}; see `metrics` in the job") from None
        with server:
            try:
                yield server.server_port
            finally:
                server.shutdown()

    def record_batch(self, batch: Batch, outcome: Outcome, lag: Mapping[int, int | None], processor: Processor) -> None:
        now, learner = time.time(), processor.learner
        with self._lock:
            if len(batch):
                self._tally.add(outcome)
                self._scores.add(outcome.scores[~np.isnan(outcome.scores)])
            if len(batch) and batch.timestamps is not None:
                self._delays.add((now - batch.timestamps[batch.timestamps >= 0] / 1000).clip(0))
            self._lag = {partition: count for partition, count in lag.items() if count is not None}
            self._progress = {p: now if p in batch.positions else self._progress.get(p, now) for p in lag}
            self._model_time = now if learner.swaps > self._swaps else self._model_time
            self._swaps, self._failures = learner.swaps, learner.failures
            self._rejections, self._new_normals = learner.rejections, processor.new_normals
            self._held_rows = learner.memory.quarantine.size
            self._window_rows, self._ignored_labels = learner.window.size, learner.classes.ignored

    def record_rebuild(self, seconds: float) -> None:
        with self._lock:
            self._rebuilds.add(np.array([seconds]))

    def collect(self) -> list[Metric]:
        name, tally = self._job.name, self._tally
        with self._lock:
            return [
                self._family("records_total", "Records read, by what became of them.", tally.by_status, "status"),
                self._family("anomalies_total", "Records that scored at or over the threshold.", tally.anomalies),
                self._scores.family("score", "Published scores.", name),
                self._delays.family("delay_seconds", "From a record's timestamp to the sending of its result.", name),
                self._family("lag_records", "Offsets past the last commit.", self._lag, "partition"),
                self._family(
                    "last_progress_timestamp_seconds",
                    "When the partition last advanced, or else was assigned.",
                    self._progress,
                    "partition",
                ),
                self._family(
                    "model_seconds_total", "Time spent scoring, embedding and predicting.", tally.model_seconds
                ),
                self._family("model_timestamp_seconds", "When the model was swapped in; 0 if none.", self._model_time),
                self._family("window_rows", "Rows in the sample that models are built from.", self._window_rows),
                self._family("quarantine_rows", "Rows kept out of the window for now.", self._held_rows),
                self._family(
                    "new_normals_total", "Shifts that lasted so long that they were learnt.", self._new_normals
                ),
                self._family("rebuilds_total", "Models swapped in.", self._swaps),
                self._family("rebuild_failures_total", "Rebuilds that gave no model.", self._failures),
                self._family("rebuild_rejections_total", "Models that flagged normal records.", self._rejections),
                self._rebuilds.family("rebuild_duration_seconds", "How long rebuilds took.", name),
                self._family("ignored_labels_total", "Labels past the limit of classes.", self._ignored_labels),
            ]

    def _family(
        self, name: str, documentation: str, values: float | Mapping[str, float] | Mapping[int, float], *label: str
    ) -> Metric:
        kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
        family = kind(f"streamforest_{name}", documentation, labels=["name", *label])
        for key, value in values.items() if isinstance(values, Mapping) else [("", values)]:
            family.add_metric([self._job.name, str(key)], value)
        return family
