"""Everything that scores a row, built together and swapped whole."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from streamforest.categories import Category, encode_ranks, encode_rarity
from streamforest.detectors.calibrated import MOST_FITTING_ROWS, CalibratedDetector
from streamforest.errors import ModelError
from streamforest.job import Job, Labels
from streamforest.online.features.columns import ModelColumns
from streamforest.online.labels.codes import NO
from streamforest.online.labels.inputs import add_unknown_behaviour, count_behaviour_columns, is_behaviour_known
from streamforest.online.labels.window import AGE, LABEL, Labelled
from streamforest.online.rows import Bools
from streamforest.online.scoring.embedding import Embedding
from streamforest.online.scoring.head import Head
from streamforest.online.scoring.plugin_heads import fit_job_head, refit_head
from streamforest.plugins.detectors import fit_job_detector, refit_detector
from streamforest.trees.leaves import Leaves, prepare
from streamforest.trees.tables import Floats

_ENOUGH_NEGATIVES = 1 / 4  # As a share of the window. With fewer known, the window stands in for them.


class Training(NamedTuple):
    """What a generation is built from."""

    window: Floats  # In hash order, which is random.
    is_unknown: Bools
    population: float  # The records that those rows stand for, each counted by its weight.
    texts: Mapping[float, str]  # Of categories, by hash.

    def fit_categories(self, job: Job) -> tuple[Category, ...]:
        columns = ModelColumns.of(job).categories
        return tuple(Category.fit(self.window, self.is_unknown, column, self.texts) for column in columns)


@dataclass(frozen=True, eq=False)
class Generation:
    """Leaf ids change when trees are regrown, so a head is only valid beside the embedding that it was fitted on."""

    id: str
    n_rows: int
    population: float
    categories: tuple[Category, ...]
    detector: CalibratedDetector
    embedding: Embedding | None  # That the head reads.
    head: Head | None
    output_embedding: Embedding | None = None  # That the job publishes. `Learner` passes it on to later generations.
    is_estimator: bool = False  # Whether it is a saved detector, whose scores are published just as it gives them.

    @classmethod
    def build(cls, job: Job, training: Training) -> Self:
        """One without a head, so that labels change no score."""
        window = np.ascontiguousarray(training.window)
        name = _make_id(window.data)
        seed = int(name, 16)
        categories = training.fit_categories(job)
        X = encode_rarity(categories, window, is_window=True)
        detector = fit_job_detector(job, X, seed, training.is_unknown)
        embedding = None
        if job.labels and job.labels.embedding:
            embedding = Embedding.grow_random(name, categories, window[:MOST_FITTING_ROWS], seed + 1)
        generation = cls(name, len(window), training.population, categories, detector, embedding, None)
        generation.prepare()
        return generation

    def with_head(self, settings: Labels, labelled: Labelled, training: Training) -> "Generation":
        """The same detector and embedding, under a new id. With too few labels for a head, it is this one."""
        if not len(labelled.y):
            return self
        name = _make_id(self.id.encode() + labelled.y.tobytes())
        n_behaviour_columns = labelled.X.shape[1] - self.detector.n_columns
        if _lacks_negatives(settings, labelled, training):
            negatives = add_unknown_behaviour(training.window, n_behaviour_columns)
            labelled = labelled.with_negatives(negatives)
        classes = np.zeros(len(labelled.y)) if settings.task == "regression" else labelled.y
        reads_behaviour = n_behaviour_columns > 0 and is_behaviour_known(labelled.X, classes)
        inputs = labelled.X if reads_behaviour else labelled.X[:, : self.detector.n_columns]
        n_columns = inputs.shape[1]
        n_embedded = self.embedding.forest.n_trees if self.embedding and settings.embedding else 0
        table = replace(self, head=None).make_head_table(settings, inputs)
        embedded = range(n_columns, n_columns + n_embedded)
        head = fit_job_head(settings, labelled._replace(X=table), embedded, int(name, 16))
        if head is None:
            return self
        model = replace(self, id=name, head=replace(head, reads_behaviour=reads_behaviour))
        # The window reaches far back, so new trees too may be behind the latest labels.
        return model.with_updated_leaves(settings, labelled.latest) if head.follows_drift else model

    def with_plugins(self, job: Job, in_use: "Generation | None") -> "Generation":
        """A stored one holds only the rows of a user's detector and head, and the job's code is fitted on them."""
        detector = refit_detector(job, self.detector, in_use.detector if in_use else None)
        head = refit_head(job, self.head)
        return self if detector is self.detector and head is self.head else replace(self, detector=detector, head=head)

    def with_head_of(self, earlier: "Generation") -> "Generation":
        """With the embedding and the encoding of categories that it was fitted on."""
        assert earlier.head
        head = replace(earlier.head, categories=earlier.head_categories)
        return replace(self, id=_make_id((self.id + earlier.id).encode()), embedding=earlier.embedding, head=head)

    def with_updated_leaves(self, settings: Labels, latest: Floats) -> "Generation":
        """`latest` are labelled rows. If they show no need of a change, it is this one."""
        assert self.head
        if not len(latest):
            return self
        labels = latest[:, LABEL]
        head = self.head.update(self.make_head_table(settings, latest[:, :AGE]), labels)
        return replace(self, id=_make_id(self.id.encode() + labels.tobytes()), head=head) if head else self

    def with_standing(self, *, is_failing: bool) -> "Generation":
        """Being part of the model, a head's suspension holds for every replica."""
        if self.head is None or self.head.flag_threshold == math.inf or self.head.is_failing == is_failing:
            return self
        return replace(self, id=_make_id(self.id.encode()), head=replace(self.head, is_failing=is_failing))

    def is_update_of(self, other: "Generation") -> bool:
        """Whether it was made from that one by nothing but updates of the head's leaves."""
        if not (self.head and other.head and self.head.follows_drift and other.head.follows_drift):
            return False
        return self.detector is other.detector and self.head.ensemble.forest is other.head.ensemble.forest

    @property
    def head_categories(self) -> tuple[Category, ...]:
        return self.categories if self.head is None or self.head.categories is None else self.head.categories

    def check(self, job: Job) -> None:
        """Raise ModelError unless the parts of a loaded generation fit each other and the job."""
        row = np.zeros((1, ModelColumns.of(job).size))
        try:
            self.score(row)
            if self.output_embedding:
                self.output_embedding.apply(row)
            leaves = self.embedding.apply(row) if self.embedding else None
            if self.head and job.labels:
                inputs = add_unknown_behaviour(row, count_behaviour_columns(job))
                self.head.predict(self.make_head_table(job.labels, inputs, leaves))
        except (ValueError, TypeError, LookupError, AttributeError):
            raise ModelError("the model's parts do not fit each other, or the job") from None
        if not (self.n_rows > 0 and 0 <= self.population < np.inf):
            raise ModelError("the model's window has no size")

    def prepare(self) -> None:
        """Build the tables that the scoring thread would otherwise have to."""
        self.detector.prepare()
        for embedding in filter(None, [self.embedding, self.output_embedding]):
            prepare(embedding.forest)

    def score(self, features: Floats, is_unknown: Bools | None = None) -> Floats:
        return self.detector.score(encode_rarity(self.categories, features), is_unknown)

    def make_head_table(
        self, settings: Labels, inputs: Floats, leaves: Leaves | None = None, scores: Floats | None = None
    ) -> Floats:
        """Leaves are numbered left to right, so a split on a leaf id cuts off whole subtrees: no one-hot is needed."""
        features = np.ascontiguousarray(inputs[:, : self.detector.n_columns])
        is_read_whole = self.head is None or self.head.reads_behaviour
        columns: list[Floats | Leaves] = [encode_ranks(self.head_categories, inputs if is_read_whole else features)]
        if self.embedding and settings.embedding:
            columns.append(self.embedding.apply(features) if leaves is None else leaves)
        if settings.task == "rare":
            columns.append(self.score(features, np.isnan(features)) if scores is None else scores)
        return np.column_stack(columns)


def _make_id(data: bytes | memoryview) -> str:
    """The same rows give the same id, and so the same seed."""
    return hashlib.sha256(data).hexdigest()[:12]


def _lacks_negatives(settings: Labels, labelled: Labelled, training: Training) -> bool:
    if settings.task != "rare" or settings.negative_after:
        return False
    return bool(labelled.window_counts[labelled.y == NO].sum() <= _ENOUGH_NEGATIVES * len(training.window))
