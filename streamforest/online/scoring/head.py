"""The stream's supervised head: bagged trees that read a row's features and its embedding."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamforest.categories import Category
from streamforest.errors import ModelError
from streamforest.heads.bags import Bags
from streamforest.heads.ensemble import TreeEnsemble
from streamforest.heads.leaf_updates import update_leaves
from streamforest.heads.out_of_bag import predict_out_of_bag
from streamforest.heads.rare import RareModel
from streamforest.job import Labels, Task
from streamforest.online.labels.codes import NO, YES
from streamforest.online.labels.quality import measure_quality
from streamforest.online.labels.window import Labelled
from streamforest.online.rows import Indices
from streamforest.online.scoring.confidence import find_thresholds
from streamforest.plugins.heads import PluginModel
from streamforest.records.values import Label
from streamforest.trees.cart.rules import RANDOM, ZOOMED, GrowthRules
from streamforest.trees.sampling import Draws
from streamforest.trees.tables import Floats

LEAST_LABELS = 16
_TREES = 32
_RARE_TREES = 64  # Each sees few rows, so they are cheap.
_MAX_DEPTH = 16  # Bounds the size of a stored head.
_LEAST_SHARE = 1e-9  # Of any class, so that odds stay finite.
_MOST_UPDATED_CLASSES = 10  # An updated leaf holds a share of every class, and predicting slows with their number.
# With many labels of a few common classes, leaves hold several rows. That averages out wrong labels, and gives a leaf
# enough new ones to follow drift. With few labels, many classes or a rare one, it would blur them.
_LABELS_PER_LEAF_ROW = 25  # Of the smallest class, times that class's share.
_NUMBERS_PER_LEAF_ROW = 1_600  # For regression.
_MOST_LEAF_ROWS = 10
# A bag stops growing at about so many rows of the smallest class, or for regression in all. More cost time for little.
_BAG_LABELS = 1_024
_BAG_NUMBERS = 4_096
# Of the embedding's columns, each tree reads only so many, or they would crowd out the fields.
_EMBEDDING_COLUMNS_PER_TREE = 2
_EMBEDDING_CHANCE = 1e-9  # Of such a column to be drawn, beside any other's 1.


class Predictions(NamedTuple):
    guesses: Floats  # As `measure_quality` takes them. For regression, the predictions themselves.
    classes: Indices | None  # Places in the head's `names`.
    probabilities: Floats | None


@dataclass(frozen=True, eq=False)
class Head:
    """For rare events, the last column of its tables is the anomaly score."""

    task: Task
    model: TreeEnsemble | RareModel | PluginModel
    classes: Floats  # Their codes, in the order of the model's columns.
    names: tuple[Label, ...]
    corrections: Floats  # For each class, since the window holds more than their share of the rare ones.
    quality: float  # Out of bag.
    # The probabilities of yes above which it has earned to flag and to page.
    flag_threshold: float = math.inf
    page_threshold: float = math.inf
    reads_behaviour: bool = False  # Whether its table has those of its inputs too.
    is_failing: bool = False  # Whether most of its latest yeses have proved wrong, which suspends both.
    categories: tuple[Category, ...] | None = None  # Those that it was fitted with, if they are not its generation's.

    def __post_init__(self) -> None:
        if isinstance(self.model, PluginModel):
            n_columns = self.model.n_columns
        else:
            n_columns = 2 if isinstance(self.model, RareModel) else self.model.values.n_columns
        is_aligned = np.shape(self.classes) == np.shape(self.corrections) == (len(self.names),)
        if not is_aligned or len(self.names) > n_columns:
            raise ModelError("a head needs a name and a correction for each class")

    @staticmethod
    def fit(settings: Labels, rows: Labelled, embedded: range, seed: int) -> "Head | None":
        """None if there are too few labels. `embedded` are the columns that hold the embedding."""
        columns = _draw_columns(rows.X.shape[1], embedded)
        rules = _make_rules(settings, columns.n_draws)
        if settings.task == "rare":
            return _fit_rare(rows, columns, rules, seed)
        if len(rows.y) < LEAST_LABELS:
            return None
        leaf_rows, bag_size = _choose_sizes(settings.task, rows.y)
        rules = rules._replace(min_samples_leaf=leaf_rows)
        bags = Bags(seed, range(_TREES), Draws(len(rows.y), bag_size, replace=True), columns)
        head = _fit_regression(rows, bags, rules) if settings.task == "regression" else _fit_classes(rows, bags, rules)
        assert isinstance(head.model, TreeEnsemble)
        return head.with_merits(rows, predict_out_of_bag(head.model, [bags], rows.X))

    @property
    def is_yes_or_no(self) -> bool:
        return self.task != "regression" and bool(self.classes[-1] <= YES)

    @property
    def follows_drift(self) -> bool:
        """Whether its leaves may be updated. One that flags stays as it was when it earned that."""
        if isinstance(self.model, PluginModel):
            return False
        has_few_classes = self.task == "classes" and 1 < len(self.classes) <= _MOST_UPDATED_CLASSES
        return self.task == "regression" or (has_few_classes and self.flag_threshold == math.inf)

    def update(self, X: Floats, y: Floats) -> "Head | None":
        """With leaves that have moved towards these labels, or None if they show no need. It must follow drift."""
        assert isinstance(self.model, TreeEnsemble)
        if self.task == "regression":
            targets = y[:, None]
            weights = np.ones(len(y))
        else:  # Classes are weighed as in the window, and one that the trees do not know counts for nothing.
            targets = (y[:, None] == self.classes).astype(np.float64)
            weights = targets @ (self.corrections.min() / self.corrections)
        model = update_leaves(self.model, X, targets, weights)
        return None if model is None else replace(self, model=model)

    def predict(self, X: Floats) -> Predictions:
        return self._interpret(self.model.predict(X))

    @property
    def ensemble(self) -> TreeEnsemble:
        assert not isinstance(self.model, PluginModel)
        return self.model.ensemble if isinstance(self.model, RareModel) else self.model

    @cached_property
    def importances(self) -> Floats:
        return (self.model if isinstance(self.model, PluginModel) else self.ensemble).measure_importances()

    def with_merits(self, rows: Labelled, columns: Floats) -> "Head":
        """`columns` are the model's out of bag, with NaN for a row that was in every bag."""
        was_in_all = np.isnan(columns.reshape(len(columns), -1)[:, 0])
        guesses, _, probabilities = self._interpret(np.nan_to_num(columns, nan=1))
        quality = measure_quality(self.task, rows.y, np.where(was_in_all, np.nan, guesses), rows.weights)
        if probabilities is None or not self.is_yes_or_no:
            return replace(self, quality=quality)
        flag_threshold, page_threshold = find_thresholds(rows, np.where(was_in_all, np.nan, probabilities))
        return replace(self, quality=quality, flag_threshold=flag_threshold, page_threshold=page_threshold)

    def _interpret(self, columns: Floats) -> Predictions:
        if self.task == "regression":
            return Predictions(columns[:, 0], None, None)
        if isinstance(self.model, RareModel):
            return Predictions(columns, (columns > 0.5).astype(np.intp), columns)
        shares = np.maximum(columns[:, : len(self.classes)], 0) * self.corrections  # An update may overshoot.
        best = shares.argmax(axis=1)
        reported = shares[:, self.classes == YES].sum(axis=1) if self.is_yes_or_no else shares.max(axis=1)
        probabilities = reported / shares.sum(axis=1)
        return Predictions(probabilities if self.task == "rare" else self.classes[best], best, probabilities)


def _fit_rare(rows: Labelled, columns: Draws, rules: GrowthRules, seed: int) -> Head | None:
    classes = np.unique(rows.y)
    if len(classes) < 2:
        return None
    least = _LEAST_SHARE * rows.weights.sum()
    odds = max(rows.weights[rows.y == YES].sum(), least) / max(rows.weights[rows.y == NO].sum(), least)
    model, probabilities = RareModel.fit(rows.X, rows.y, odds, rules, _RARE_TREES, seed, columns=columns)
    head = Head("rare", model, classes, name_classes(classes, rows), np.ones(2), np.nan)
    return head.with_merits(rows, probabilities)


def _fit_classes(rows: Labelled, bags: Bags, rules: GrowthRules) -> Head:
    classes, places = np.unique(rows.y, return_inverse=True)
    ensemble = TreeEnsemble.fit(rows.X, places[:, None], (max(2, len(classes)),), bags, rules)
    return Head("classes", ensemble, classes, name_classes(classes, rows), find_corrections(places, rows), np.nan)


def find_corrections(places: Indices, rows: Labelled) -> Floats:
    """`places` are the rows' classes, from 0 on."""
    corrections: Floats = np.maximum(np.bincount(places, rows.weights) / np.bincount(places), _LEAST_SHARE)
    return corrections


def _fit_regression(rows: Labelled, bags: Bags, rules: GrowthRules) -> Head:
    ensemble = TreeEnsemble.fit(rows.X, rows.y[:, None], (), bags, rules)
    return Head("regression", ensemble, np.empty(0), (), np.empty(0), np.nan)


def name_classes(classes: Floats, rows: Labelled) -> tuple[Label, ...]:
    """A class that no label has spelt is the implied no."""
    return tuple(rows.class_names.get(code, bool(code)) for code in classes.tolist())


def _choose_sizes(task: Task, y: Floats) -> tuple[int, int]:
    """The fewest rows in a leaf, and the draws in a bag."""
    if task == "regression":
        leaf_rows = len(y) / _NUMBERS_PER_LEAF_ROW
        bag_size = _BAG_NUMBERS
    else:
        n_smallest = int(np.unique(y, return_counts=True)[1].min())
        share = n_smallest / len(y)
        leaf_rows = n_smallest * share / _LABELS_PER_LEAF_ROW
        bag_size = round(_BAG_LABELS / share)
    return int(np.clip(leaf_rows, 1, _MOST_LEAF_ROWS)), min(bag_size, len(y))


def _draw_columns(n_columns: int, embedded: range) -> Draws:
    chances = np.ones(n_columns)
    chances[embedded.start : embedded.stop] = _EMBEDDING_CHANCE
    n_left_out = max(len(embedded) - _EMBEDDING_COLUMNS_PER_TREE, 0)
    return Draws(n_columns, n_columns - n_left_out, chances=chances)


def _make_rules(settings: Labels, n_features: int) -> GrowthRules:
    estimator = settings.estimator or ("extra_trees" if settings.task == "rare" else "random_forest")
    if estimator == "bagging":
        max_features = n_features
    elif settings.task == "regression":  # Breiman's choices.
        max_features = n_features // 3 + 1
    else:
        max_features = int(np.sqrt(n_features)) + 1
    thresholds = RANDOM if estimator == "extra_trees" else ZOOMED
    return GrowthRules(max_features=max_features, thresholds=thresholds, max_depth=_MAX_DEPTH)
