"""What `backtest` gives a Python program."""

import html
import os
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from streamforest.online.incidents.events import Event
from streamforest.online.result_frames import tabulate_reasons, tabulate_results
from streamforest.records.arranged import Arranged
from streamforest.records.inputs import Library
from streamforest.records.tabulating import BOOLEAN, NUMBER, TEXT, TIME, Cells, make_frame
from streamforest.runtime.backtest.analysis import Analysis
from streamforest.runtime.oncall.incidents import Story
from streamforest.runtime.phrases import phrase_problem
from streamforest.writing import write_atomically

_INCIDENT_TYPES = {
    "id": TEXT,
    "kind": TEXT,
    "entity": TEXT,
    "text": TEXT,
    "started": TIME,
    "opened": TIME,
    "closed": TIME,
    "cause": TEXT,
    "score": NUMBER,
    "paged": BOOLEAN,
    "group": TEXT,
    "record": TEXT,
}
# The frame keeps the report's styles and script apart from the notebook's, and from other reports'.
_NOTEBOOK_FRAME = (
    '<iframe title="Backtest" sandbox="allow-scripts" srcdoc="{}" '
    'style="width: 100%; height: 720px; border: 0; resize: vertical"></iframe>'
)


class Backtest:
    """What `backtest` has found. Printed, it is the summary, and a notebook shows it as the report with its plots.

    Attributes
    ----------
    incidents : frame or list of dicts
        One for each, the oldest first, with `id`, `kind`, `entity`, `text`, `started`, `opened`, `closed`, `cause`,
        `score`, `paged`, `group`, `record` and `reasons`. A fleet's members have its id as their `group`.
    scores : frame or list of dicts
        The results, as `Processor.process` gives them. Those of a frame or a list are in its order, and those of a file
        in the order of the replay.
    events : list of dicts
        The incidents' events, as they would have been published.
    summary : str
        What the command prints, with the pages at other sensitivities.
    processor : Processor
        As the last record left it. `save` writes it as a model.

    Examples
    --------
    >>> from streamforest import backtest
    >>> found = backtest({"name": "hosts", "fields": ["cpu"]}, [{"cpu": 20 + number % 7} for number in range(300)])
    >>> found.summary.splitlines()[0]
    'records      300'
    """

    def __init__(
        self, analysis: Analysis, events: list[Event], results: Arranged, library: Library | None, index: Any
    ) -> None:
        self.processor = analysis.review.processor
        self.events: list[dict[str, Any]] = msgspec.to_builtins(events)
        self.summary = analysis.summarise()
        self._analysis = analysis
        self._results = results
        self._library = library
        self._index = index

    @cached_property
    def scores(self) -> Any:
        if self._library is None:
            return self._results.list_dicts()
        return tabulate_results(self.processor.job, self._results, self._library, self._index)

    @cached_property
    def incidents(self) -> Any:
        stories = sorted(self._analysis.stories.by_id.values(), key=lambda story: story.started)
        rows = list(map(self._describe, stories))
        if self._library is None:
            return rows
        columns = {name: Cells([row[name] for row in rows], kind) for name, kind in _INCIDENT_TYPES.items()}
        columns["reasons"] = tabulate_reasons(self.processor.job, [row["reasons"] for row in rows], self._library)
        return make_frame(self._library, columns)

    def save_report(self, path: str | os.PathLike[str]) -> None:
        """Write the page that `streamforest backtest --report` does. It loads nothing, and holds records' values.

        Parameters
        ----------
        path : str or path
            The HTML file to write or replace.

        Raises
        ------
        InputError
            If the records were too few to score any.
        """
        write_atomically(Path(path), self._analysis.render_report().encode())

    def __repr__(self) -> str:
        return self.summary

    def _repr_html_(self) -> str | None:
        """With None, a notebook shows the summary."""
        if not self._analysis.can_report:
            return None
        return _NOTEBOOK_FRAME.format(html.escape(self._analysis.render_report()))

    def _describe(self, story: Story) -> dict[str, Any]:
        event = story.summarise()
        return {
            "id": story.id,
            "kind": event.kind,
            "entity": event.entity,
            "text": phrase_problem(event, self.processor.job),
            "started": event.started,
            "opened": (story.opening or event).time,
            "closed": None if story.is_open else event.time,
            "cause": event.cause,
            "score": event.score,
            "paged": story.has_paged,
            "group": story.group,
            "record": event.record,
            "reasons": event.reasons,
        }
