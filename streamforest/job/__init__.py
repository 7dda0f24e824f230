"""What a job file may say."""

from streamforest.job.fields import MAX_FIELDS, MAX_PATH_PARTS, Condition, Field, Where, is_field_name
from streamforest.job.job import Job
from streamforest.job.sections import Duration, Format, Input, Labels, Metrics, Plugin, SchemaRegistry, Task

__all__ = [
    "MAX_FIELDS",
    "MAX_PATH_PARTS",
    "Condition",
    "Duration",
    "Field",
    "Format",
    "Input",
    "Job",
    "Labels",
    "Metrics",
    "Plugin",
    "SchemaRegistry",
    "Task",
    "Where",
    "is_field_name",
]
