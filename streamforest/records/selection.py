"""From what records hold to the job's fields: `where`, `from`, and the values that `take` will gather."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforest.job import Field, Job
from streamforest.records.absence import ABSENT, is_absent
from streamforest.records.conditions import Bools, Sources, find_named_paths
from streamforest.records.layout import Layout
from streamforest.records.parsed import Fields
from streamforest.records.values import hash_categories, shorten_texts
from streamforest.trees.tables import Floats


class Selected(NamedTuple):
    numbers: Floats  # (n_records, n_columns), with `ABSENT` where a record does not give the field.
    is_wanted: Bools | None  # None if the job has no `where`.
    texts: NDArray[np.object_] | None  # (n_records, n_categories). None if the job has no category.


class Selector:
    def __init__(self, job: Job) -> None:
        self._where = job.where
        self._fields = job.field_settings
        self._layout = Layout.of(job)
        self._category_paths = [
            field.source or name for name, field in self._fields.items() if field.type == "category"
        ]
        self._counts_numbers = job.input.format == "otlp"  # Whose metrics are never text.

        named = [job.label_field, *job.entity_paths, job.join_field, job.time, *job.tags, *find_named_paths(job.where)]
        vectors = {}
        for name, field in self._fields.items():
            named += [*field.by_paths, *find_named_paths(field.where)]
            if self._reads_names(field):
                named.append(field.find_path(name))
            if field.size:
                vectors[field.source or name] = Field("vector", field.size)
        # What a reader is to fetch. A path that is wanted both ways is read as text.
        self.scalar_paths = [path for path in dict.fromkeys(named) if path]
        scalar_paths = set(self.scalar_paths)
        as_numbers = [*job.where]
        for name, field in self._fields.items():
            as_numbers += [*field.where, field.find_path(name) or ""]
        self.is_time_alone = named.count(job.time) == 1 and job.time not in as_numbers  # It has no other use.
        self.sources = {path: vectors.get(path, Field()) for path in job.judged_paths if path not in scalar_paths}
        self._source_names = Layout.of_fields(self.sources).names
        self._source_columns = {name: column for column, name in enumerate(self._source_names)}
        self._plain_columns = {
            name: self._source_columns[name]
            for name, field in self._fields.items()
            if name in self._source_columns and not field.is_shaped
        }
        self._picks = np.array([self._plain_columns.get(name, 0) for name in self._layout.names], np.intp)
        is_plain = not any(field.is_shaped for field in self._fields.values())
        self._worked_out = []  # The other fields: each with its path, and its columns.
        first = 0
        for name, field in self._fields.items():
            columns = slice(first, first + (field.size or 1))
            first = columns.stop
            if name not in self._plain_columns:
                self._worked_out.append((field, field.find_path(name), columns))
        self._is_identity = is_plain and self._source_names == self._layout.names

    def view(self, fields: Fields) -> Sources:
        return Sources(fields, self._source_columns)

    def select(self, fields: Fields, sources: Sources) -> Selected:
        is_wanted = sources.find_passing(self._where) if self._where else None
        if self._is_identity:
            return Selected(fields.numbers, is_wanted, None)
        # Plain fields are copied in one pass, and the others are filled in after that.
        has_plain = bool(self._plain_columns)
        numbers = fields.numbers.take(self._picks, axis=1) if has_plain else np.empty((len(sources), len(self._picks)))
        for field, path, columns in self._worked_out:
            own = numbers.T[columns]
            own[:] = self._read(path, field, fields, sources)
            if field.take == "share":
                np.copyto(own, 0.0, where=~sources.find_passing(field.where) & ~is_absent(own))
            elif field.over and not field.by:  # The record adds nothing to the span, but still has its value.
                np.copyto(own, np.nan, where=~sources.find_passing(field.where))
            elif field.where:
                np.copyto(own, ABSENT, where=~sources.find_passing(field.where))
        return Selected(numbers, is_wanted, self._read_texts(sources))

    def _read_texts(self, sources: Sources) -> NDArray[np.object_] | None:
        columns = [shorten_texts(names)[codes] for codes, names in map(sources.read_names, self._category_paths)]
        return np.column_stack(columns) if columns else None

    def _read(self, path: str | None, field: Field, fields: Fields, sources: Sources) -> Floats:
        if field.of:  # A later stage works it out.
            return np.full(1, ABSENT)
        if path is None:
            return np.ones(1)
        if field.size:
            first = self._source_columns[f"{path}[0]"]
            return fields.numbers[:, first : first + field.size].T
        if field.take in ("count", "share"):
            return self._count(path, sources)
        if not self._reads_names(field):
            return sources.read_numbers(path)
        codes, names = sources.read_names(path)
        return hash_categories(names)[codes]

    def _count(self, path: str, sources: Sources) -> Floats:
        """1 for each record that has a value there."""
        if not self._counts_numbers:
            return np.where(sources.test_names(path, bool), 1.0, ABSENT)
        return np.where(np.isnan(sources.read_numbers(path)), ABSENT, 1.0)

    def _reads_names(self, field: Field) -> bool:
        if field.take in ("count", "share"):
            return not self._counts_numbers
        return field.type == "category" or field.take == "distinct"
