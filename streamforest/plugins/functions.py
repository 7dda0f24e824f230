"""A job's feature functions, with the columns that each reads and fills."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforest.job import Job, Plugin
from streamforest.plugins import calls
from streamforest.plugins.loading import load_plugin


class Function(NamedTuple):
    inputs: NDArray[np.intp]  # Columns of the job's `Layout`, as are the outputs.
    outputs: NDArray[np.intp]
    compute: calls.Predict

    @classmethod
    def of(cls, job: Job, name: str, plugin: Plugin) -> "Function":
        """That of the field with this name."""
        fields = job.field_settings
        owners = np.repeat(list(fields), [field.size or 1 for field in fields.values()])
        names = fields[name].list_inputs(name)
        inputs = np.concatenate([np.flatnonzero(owners == each) for each in names])
        sizes = [fields[each].size for each in names]
        compute = calls.bind_function(load_plugin(plugin, "function"), sizes, fields[name].size)
        return cls(inputs, np.flatnonzero(owners == name), compute)
