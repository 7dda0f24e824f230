"""A backtest as one HTML page, which loads nothing."""

import base64
import hashlib
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from streamforest.online.labels.inputs import count_behaviour_columns
from streamforest.online.step import Reason
from streamforest.records.layout import Layout
from streamforest.runtime.backtest.review import Review
from streamforest.runtime.backtest.traces import Traces
from streamforest.runtime.offline.points import Points
from streamforest.runtime.oncall.incidents import Stories, Story, Subject
from streamforest.runtime.pages.assets import make_environment, read_script, read_style
from streamforest.runtime.pages.plots import Plot, make_plot, plot_fields
from streamforest.runtime.phrases import QUALITY_NAMES

_MOST_INCIDENTS = 1_000
_MOST_MEMBERS = 50  # Of each fleet's incident.
_MOST_MISSED = 100
_MOST_NEAR_MISSES = 8
_MOST_CLOSEUP_FIELDS = 4
_MOST_HISTORY_ENTITIES = 6
_MOST_HISTORY_PLOTS = 48  # Of some 30 kB each.
_MOST_IMPORTANCES = 15
_WRONG_TIME_SPANS = 100  # A row that is so many times the backtest's length before the rest has a wrong time.


def render_report(review: Review, stories: Stories, traces: Traces, *, is_timed: bool) -> str:
    plotter = _Plotter(review, stories, traces)
    leading = stories.list_leading()
    missed = list(filter(traces.labelled.is_missed, traces.labelled.runs))
    near_misses = traces.near_misses.list_closest()[:_MOST_NEAR_MISSES]
    notable = [story.find_example().subject for story in traces.list_strongest()]
    notable += [each.subject for each in missed[:_MOST_MISSED]] + [each.subject for each in near_misses]
    template = make_environment(review.job, is_timed=is_timed).get_template("report.html")
    return template.render(
        review=review,
        scores=plotter.plot_scores(leading),
        stories=[(story, plotter.plot_incident(story)) for story in leading[:_MOST_INCIDENTS]],
        n_stories=len(leading),
        most_members=_MOST_MEMBERS,
        missed=[(run, plotter.plot_miss(run, run.subject, run.start, [])) for run in missed[:_MOST_MISSED]],
        n_missed=len(missed),
        n_labelled=len(traces.labelled.runs),
        near_misses=[(m, plotter.plot_miss((m.subject, m.time), m.subject, m.time, m.reasons)) for m in near_misses],
        histories=plotter.plot_histories(notable),
        head=_describe_head(review),
        style=read_style(),
        style_hash=_hash_for_policy(read_style()),
        script=read_script(),
        script_hash=_hash_for_policy(read_script()),
    )


class _Plotter:
    def __init__(self, review: Review, stories: Stories, traces: Traces) -> None:
        self._job = review.job
        self._stories = stories
        self._traces = traces
        length = max(review.last_time - review.first_time, 1)
        self._earliest = review.first_time - _WRONG_TIME_SPANS * length

    def plot_scores(self, leading: Sequence[Story]) -> Plot | None:
        traces = self._traces
        scored = sorted((number, peak) for number, peak in traces.peaks.items() if not np.isnan(peak))
        if not scored:
            return None
        bins, peaks = np.transpose(scored)
        cells = np.column_stack([peaks, np.full((len(peaks), 2), np.nan)])
        plot = make_plot("The highest score at each time", (bins + 0.5) * traces.bin_seconds, cells, leading)
        ticks = [(number + 0.5) * traces.bin_seconds for number in sorted(traces.rebuilds)]
        return plot | {"limit": self._job.threshold, "ticks": ticks}

    def plot_incident(self, story: Story) -> list[Plot]:
        example = story.find_example()
        return self._plot_closeup(story.id, example.subject, example.latest.reasons)

    def plot_miss(self, key: Hashable, subject: Subject, time: float, reasons: Sequence[Reason]) -> list[Plot]:
        return [plot | {"mark": time} for plot in self._plot_closeup(key, subject, reasons)]

    def plot_histories(self, notable: Sequence[Subject]) -> list[tuple[Subject, list[Plot]]]:
        """Fields that have paged come first, in case there is no room for all."""
        followed = self._traces.followed
        subjects = [subject for subject in dict.fromkeys([*notable, *followed]) if subject in followed]
        paged = [reason["field"] for story in self._traces.list_strongest() for reason in story.latest.reasons]
        names = self._traces.reader.names
        if len(names) > _MOST_HISTORY_PLOTS:
            names = list(dict.fromkeys(paged + names))
        histories = []
        room = _MOST_HISTORY_PLOTS
        for subject in subjects[:_MOST_HISTORY_ENTITIES]:
            if plots := self._plot(subject, self._traces.read_history(subject), names)[:room]:
                histories.append((subject, plots))
                room -= len(plots)
        return histories

    def _plot_closeup(self, key: Hashable, subject: Subject, reasons: Sequence[Reason]) -> list[Plot]:
        """Of the fields that the reasons name or, if they name none, of the first."""
        if key not in self._traces.closeups:
            return []
        names = [reason["field"] for reason in reasons] or self._traces.reader.names
        return self._plot(subject, self._traces.closeups[key].points, names)[:_MOST_CLOSEUP_FIELDS]

    def _plot(self, subject: Subject, points: Points, names: Sequence[str]) -> list[Plot]:
        points = points.take(points.times >= self._earliest)
        if not len(points.times):
            return []
        stories = self._stories.find_overlapping(subject, points.times[0], points.times[-1])
        return plot_fields(self._job, points, names, stories)


def _hash_for_policy(text: str) -> str:
    """With it, the page's Content-Security-Policy allows this text, and no other."""
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def _describe_head(review: Review) -> dict[str, Any] | None:
    model = review.processor.pipeline.learner.model
    supervisor = review.processor.pipeline.supervisor
    if not (model and model.head and supervisor):
        return None
    names = Layout.of(review.job).names
    shares = model.head.importances
    importances = dict(zip(names, shares, strict=False))
    if model.head.task == "rare":
        importances["(anomaly score)"] = shares[-1]
        shares = shares[:-1]
    n_inputs = len(names)
    if model.head.reads_behaviour:
        n_inputs += count_behaviour_columns(review.job)
        importances["(behaviour)"] = shares[len(names) : n_inputs].sum()
    if len(shares) > n_inputs:
        importances["(embedding)"] = shares[n_inputs:].sum()
    return {
        "measure": QUALITY_NAMES[model.head.task],
        "out_of_bag": model.head.quality,
        "live": supervisor.quality.measure(),
        "importances": sorted(importances.items(), key=lambda each: -each[1])[:_MOST_IMPORTANCES],
    }
