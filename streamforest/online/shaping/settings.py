"""How a job's fields are gathered into buckets."""

import numpy as np

from streamforest.job import Field, Job
from streamforest.online.series.times import DAY
from streamforest.online.shaping.tables import Settings
from streamforest.online.shaping.takes import COUNT, DISTINCT, LAST, PERCENTILE, TAKE, TOTAL, find_take
from streamforest.records.layout import Layout

# An entity without records is counted as 0 for a day, but for no fewer and no more buckets than these.
_LEAST_EMPTY = 32
_MOST_EMPTY = 1_440
_LEAST_MEMORY = 64  # Buckets. Otherwise what is usual covers a day.


def fills_empty_buckets(fields: list[Field]) -> bool:
    """Of the fields that share a row. Where they are readings, having none is a silence instead."""
    takes = {find_take(field) for field in fields if not field.of}
    return COUNT in takes or (not takes.isdisjoint([TOTAL, DISTINCT]) and min(takes) > LAST)


def make_settings(job: Job, every: float) -> Settings:
    """Without the sizes, which follow from the tables."""
    layout = Layout.of(job)
    takes = np.zeros(len(layout.fields), TAKE)
    takes["kind"] = list(map(find_take, layout.fields))
    takes["percentile"] = [field.percentile or 0 for field in layout.fields]
    has_sketch = np.isin(takes["kind"], [DISTINCT, PERCENTILE])
    takes["sketch"] = np.where(has_sketch, np.cumsum(has_sketch) - 1, -1)
    fills = []
    for group, columns in enumerate(layout.find_groups().values()):
        takes["group"][columns] = group
        fills.append(fills_empty_buckets([layout.fields[column] for column in columns]))
    most_empty = int(min(max(DAY // every, _LEAST_EMPTY), _MOST_EMPTY))
    keep = 1 - min(every / DAY, 1 / _LEAST_MEMORY)
    return Settings(takes, np.array(fills), every, job.grace_seconds, most_empty, keep, 0, 0, 0)
