"""What a backtest gathers as it runs, for the command and for Python alike."""

from streamforest.errors import InputError
from streamforest.online.learning.learner import FIRST_MODEL_ROWS
from streamforest.online.processor import Processor
from streamforest.online.results import Outcome
from streamforest.records.batch import Batch
from streamforest.runtime.backtest.review import Review
from streamforest.runtime.backtest.summary import summarise
from streamforest.runtime.backtest.traces import Traces
from streamforest.runtime.oncall.incidents import Stories


class Analysis:
    """Make it once the processor has its late labels. Without `is_timed`, each record counts as a second."""

    def __init__(self, processor: Processor, *, is_timed: bool, has_report: bool) -> None:
        self.is_timed = is_timed
        self.review = Review(processor)
        self.stories = Stories()
        self._traces = Traces(processor.job, self.stories, self.review.find_positives) if has_report else None

    @property
    def can_report(self) -> bool:
        return bool(self.review.by_status["scored"] or self.stories.by_id)

    def observe(self, batch: Batch, outcome: Outcome) -> None:
        self.review.observe(batch, outcome)
        self.stories.add(outcome.events)
        if self._traces:
            self._traces.observe(outcome)

    def summarise(self) -> str:
        return "\n".join(summarise(self.review, self.stories, self.is_timed))

    def render_report(self) -> str:
        from streamforest.runtime.backtest.report import render_report  # Jinja is slow to import.

        assert self._traces
        if not self.can_report:
            raise InputError(f"a report needs more than the {FIRST_MODEL_ROWS} records of the warm-up")
        return render_report(self.review, self.stories, self._traces, is_timed=self.is_timed)
