"""The plots on an incident's page."""

from collections.abc import Collection, Sequence
from typing import Any

from streamforest.errors import InputError
from streamforest.job import Job
from streamforest.online.verdicts.verdict import Verdict
from streamforest.runtime.offline.points import PointReader
from streamforest.runtime.oncall.desk import Desk
from streamforest.runtime.oncall.evidence import Evidence, gather_evidence
from streamforest.runtime.oncall.incidents import Story
from streamforest.runtime.pages.plots import Plot, plot_fields
from streamforest.runtime.phrases import phrase_subject

_MOST_MEMBERS = 4
_MOST_FIELDS = 9


def choose_plotted(story: Story) -> list[Story]:
    if story.latest.kind != "fleet":
        return [story]
    if not story.members:
        raise InputError("the events of its members are no longer in the topic, so there is no plot")
    return list(story.members.values())[:_MOST_MEMBERS]


def plot_incident(desk: Desk, story: Story, plotted: Sequence[Story], verdicts: Collection[Verdict]) -> dict[str, Any]:
    """An entity's fields, with those at fault first; or one field for each of a fleet's first members."""
    evidence = gather_evidence(desk, plotted, verdicts)
    if story.members:
        plots = [plot for member in plotted for plot in _plot_member(desk.job, evidence, member)]
        n_left = len(story.members) - len(plotted)
    else:
        plots = _plot_entity(desk.job, evidence, story)
        n_left = max(len(plots) - _MOST_FIELDS, 0)
    return {"all": plots[:_MOST_FIELDS], "n_left": n_left, "evidence": evidence, "lack": _find_lack(evidence, story)}


def _plot_entity(job: Job, evidence: Evidence, story: Story) -> list[Plot]:
    reasons = story.latest.reasons
    names = dict.fromkeys([*(reason["field"] for reason in reasons), *PointReader(job).names])
    return plot_fields(job, evidence.points.of([story.subject]), names, [story], reasons)


def _plot_member(job: Job, evidence: Evidence, member: Story) -> list[Plot]:
    first = _plot_entity(job, evidence, member)[:1]
    return [plot | {"title": f"{phrase_subject(member.subject)}: {plot['title']}"} for plot in first]


def _find_lack(evidence: Evidence, story: Story) -> str | None:
    if evidence.is_cut_short:
        return "time"
    if (evidence.points.times < story.started).any():
        return None
    return "retention" if evidence.is_trimmed else "records"
