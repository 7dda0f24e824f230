"""What a backtest prints."""

from collections.abc import Iterator

from streamforest.online.incidents.rule import LEAST_MODEL_ROWS
from streamforest.online.learning.learner import FIRST_MODEL_ROWS
from streamforest.runtime.backtest.review import Review
from streamforest.runtime.oncall.incidents import Stories
from streamforest.runtime.phrases import (
    QUALITY_NAMES,
    phrase,
    phrase_alerts,
    phrase_incident,
    phrase_members,
    phrase_time,
)

_INCIDENTS_SHOWN = 50
_LEFT_OUT = {
    "skipped": "that the job does not want",
    "late": "that came after their buckets had closed: raise `grace`",
    "overflow": "that there was no memory for: raise `entity_memory_mb`",
}
_IGNORED = {"unreadable": "that are not numbers", "mixed": "in which several series met: add `by` or `where`"}


def summarise(review: Review, stories: Stories, is_timed: bool) -> Iterator[str]:
    yield from _describe_records(review)
    yield from _describe_labels(review)
    yield _describe_readiness(review)
    yield from _describe_incidents(review, stories, is_timed)
    yield ""
    yield from _tabulate_sensitivities(review, is_timed)


def advise(review: Review, budget: float) -> str:
    fitting = [each for each in review.sensitivities if review.pages_per_week(each) <= budget]
    if fitting:
        return f"\nFor at most {budget:g} pages a week, set incidents: {{sensitivity: {max(fitting):g}}}"
    return f"\nNo sensitivity keeps to {budget:g} pages a week. Try `direction` or `min_change`."


def _describe_records(review: Review) -> Iterator[str]:
    counts = review.by_status
    n_buckets = counts["scored"] + counts["warming_up"] if review.job.every else 0
    yield f"records      {sum(counts.values()) - n_buckets:,}"
    yield f"unreadable   {counts['dead_letter']:,}"
    for name, explanation in _LEFT_OUT.items():
        if counts[name]:
            yield f"{name:13}{counts[name]:,} {explanation}"
    for cause, explanation in _IGNORED.items():
        if review.ignored_values[cause]:
            yield f"not judged   {review.ignored_values[cause]:,} values {explanation}"
    if review.job.every:
        yield f"buckets      {n_buckets:,}"
    yield f"warming up   {counts['warming_up']:,} (the first model needs {FIRST_MODEL_ROWS})"
    yield f"scored       {counts['scored']:,} (models built: {review.processor.pipeline.learner.swaps:,})"
    if n_failures := review.processor.pipeline.learner.failures:
        yield f"rebuilds     {n_failures:,} failed, as the log says, so an older model or head stayed in use"
    share = review.anomalies / max(1, counts["scored"])
    by_head = f" or by the head, which flagged {review.head_flags:,}" if review.head_flags else ""
    yield f"flagged      {review.anomalies:,} ({share:.2%}) at threshold {review.job.threshold:g}{by_head}"
    for score, place, reasons in review.highest:
        yield f"  {place} scored {score:.1f}: {phrase(reasons, review.job)}"


def _describe_labels(review: Review) -> Iterator[str]:
    if review.has_labels:
        hits = review.outcomes[True, True]
        precision = hits / max(review.anomalies, 1)
        recall = hits / (hits + review.outcomes[False, True])
        yield f"labels       flags have precision {precision:.1%} and recall {recall:.1%}"
    pipeline = review.processor.pipeline
    if pipeline.supervisor:
        head = pipeline.learner.model and pipeline.learner.model.head
        state = f"{QUALITY_NAMES[head.task]} {head.quality:.3g}, out of bag" if head else "none yet"
        yield f"head         {state}; {pipeline.supervisor.labelled.size:,} labelled records in its window"
        if head and head.is_yes_or_no:
            yield f"             {phrase_alerts(head, review.job)}"


def _describe_readiness(review: Review) -> str:
    line = f"too new      {review.n_unwatched:,} records came before paging was possible"
    pipeline = review.processor.pipeline
    n_unable = pipeline.count_unable_to_page()
    if not n_unable:
        return line
    who = f"{n_unable:,} of {len(pipeline.registry):,} entities" if review.job.has_entities else "the job"
    return f"{line}, and {who} still cannot page: a series needs about 100, other streams {LEAST_MODEL_ROWS:,}"


def _describe_incidents(review: Review, stories: Stories, is_timed: bool) -> Iterator[str]:
    leading = stories.list_leading()
    yield f"incidents    {len(leading):,}"
    for story in leading[:_INCIDENTS_SHOWN]:
        time = phrase_time(story.started, is_timed)
        yield f"  {time}  {phrase_incident(story.summarise(), review.job, is_timed)}"
        if story.members:
            yield f"  {' ' * len(time)}    {phrase_members(story)}"
    if len(leading) > _INCIDENTS_SHOWN:
        yield f"  ... and {len(leading) - _INCIDENTS_SHOWN:,} more"


def _tabulate_sensitivities(review: Review, is_timed: bool) -> Iterator[str]:
    header = "sensitivity    pages"
    if is_timed:
        header += "   a week"
    if review.has_labels:
        header += "   on labelled records"
    yield header
    for sensitivity in review.sensitivities:
        line = f"{sensitivity:11g}{review.count_pages(sensitivity):9,}"
        if is_timed:
            line += f"{review.pages_per_week(sensitivity):9,.1f}"
        if review.has_labels:
            line += f"{review.true_pages[sensitivity]:22,}"
        if sensitivity == review.job.incidents.sensitivity:
            line += "   <- the job's"
        yield line
