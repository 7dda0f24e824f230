"""Results as a frame. Its columns depend on the job, and not on the records, so several calls' can be joined."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import pyarrow as pa

from streamforest.job import Job
from streamforest.online.step import Reason
from streamforest.online.wording import phrase_reason
from streamforest.records.arranged import Arranged
from streamforest.records.inputs import Library
from streamforest.records.layout import Layout
from streamforest.records.tabulating import BOOLEAN, NUMBER, TEXT, TIME, Cells, make_frame

_LEAVES = pa.list_(pa.int32())
# In polars a member has one type, so a category's texts have members of their own.
_REASONS = pa.list_(
    pa.struct(
        {
            "field": TEXT,
            "kind": TEXT,
            "text": TEXT,
            "value": NUMBER,
            "typical": NUMBER,
            "low": NUMBER,
            "high": NUMBER,
            "category": TEXT,
            "typical_category": TEXT,
        }
    )
)


def tabulate_results(job: Job, results: Arranged, library: Library, index: Any = None) -> Any:
    read = results.read_member
    columns = {"id": Cells(read("id"), TEXT)}
    if job.has_entities:
        columns["entity"] = Cells(read("entity"), TEXT)
    if job.every:
        columns["time"] = Cells([text and datetime.fromisoformat(text) for text in read("time")], TIME)
    columns["status"] = Cells(read("status"), TEXT)
    columns["score"] = Cells(read("score"), NUMBER)
    columns["anomaly"] = Cells(read("anomaly"), BOOLEAN)
    columns["model"] = Cells(read("model"), TEXT)
    columns["reasons"] = tabulate_reasons(job, read("reasons"), library)
    columns["reason"] = Cells(read("reason"), TEXT)
    predicts_numbers = bool(job.labels and job.labels.task == "regression" and not results.has_member("head"))
    optional = {
        "prediction": (NUMBER if predicts_numbers else None, bool(job.labels)),
        "probability": (NUMBER, bool(job.labels and job.labels.task != "regression")),
        "head": (TEXT, False),
        "embedding": (_LEAVES, job.output.embedding),
        "embedding_version": (TEXT, job.output.embedding),
    }
    for name, (kind, is_in_job) in optional.items():
        if is_in_job or results.has_member(name):  # A pushed model adds members of its own.
            columns[name] = Cells(read(name), kind)
    if job.every:
        columns |= _tabulate_values(job, read("values"))
    if job.output.keep:
        records = read("record")
        columns |= {f"record.{path}": Cells(_pick(records, path)) for path in job.output.keep}
    return make_frame(library, columns, index)


def tabulate_reasons(job: Job, explained: Sequence[list[Reason] | None], library: Library) -> Cells:
    if library == "pandas":
        return Cells(explained, _REASONS)
    units = job.units
    return Cells([reasons and [_as_struct(reason, units) for reason in reasons] for reasons in explained], _REASONS)


def _as_struct(reason: Reason, units: dict[str, str]) -> Reason:
    members = {"text": phrase_reason(reason, units.get(reason["field"], ""))} | reason
    for number, category in (("value", "category"), ("typical", "typical_category")):
        if isinstance(members.get(number), str):
            members[category] = members.pop(number)
    return members


def _tabulate_values(job: Job, buckets: Sequence[dict[str, Any] | None]) -> dict[str, Cells]:
    layout = Layout.of(job)
    categories = set(layout.find("category").tolist())
    return {
        f"values.{name}": Cells(_pick(buckets, name), TEXT if column in categories else NUMBER)
        for column, name in enumerate(layout.names)
    }


def _pick(objects: Sequence[dict[str, Any] | None], name: str) -> list[Any]:
    return [members.get(name) if members else None for members in objects]
