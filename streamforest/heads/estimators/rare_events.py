"""The few-label head, as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets

from streamforest.categories import encode_ranks, encode_rarity
from streamforest.detectors.calibrated import CalibratedDetector, count_useful_rows
from streamforest.docstrings import CATEGORY_ATTRIBUTES, Entry, document
from streamforest.estimator import CategoryEstimator, iterate_chunks
from streamforest.heads.rare import RareModel
from streamforest.heads.reasons import find_reasons, find_typical
from streamforest.trees.cart.rules import RANDOM, GrowthRules
from streamforest.trees.tables import Floats, Table, take_rows

_CHUNK_ITEMS = 1 << 20  # Rows are copied to gain a column of scores, so this bounds the memory.

_ATTRIBUTES = {"classes_": Entry("ndarray of shape (2,)", "The mark of other rows, and then that of cases.")}


@document(parameters={}, attributes=_ATTRIBUTES | CATEGORY_ATTRIBUTES)
class RareEventClassifier(ClassifierMixin, CategoryEstimator):  # type: ignore[misc]
    """For a few confirmed cases, marked 1, among many unlabelled rows, marked 0. One case is enough.

    Each tree sees some cases and a few times as many other rows, and an anomaly score serves as a prior. The more cases
    there are, the more trees are an ordinary random forest's instead. Probabilities are corrected for that sampling,
    so they are those of a row being marked 1: mostly small. Rank by them.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).standard_normal((5_000, 3))
    >>> is_case = X[:, 0] == X[:, 0].max()
    >>> head = RareEventClassifier(random_state=0).fit(X, is_case)
    >>> like_it, other_oddity, ordinary = head.predict_proba([[4, 0, 0], [-4, 0, 0], [0, 0, 0]])[:, 1]
    >>> bool(like_it > other_oddity > ordinary)
    True
    """

    _model: RareModel
    _detector: CalibratedDetector
    _takes_dates = False
    _stored = (*CategoryEstimator._stored, "_model", "_detector", "classes_")

    def __init__(self, n_estimators: int = 200, *, n_jobs: int | None = None, random_state: Any = None) -> None:
        self._set_parameters(locals())

    def fit(self, X: Table, y: ArrayLike) -> Self:
        """Fit a detector on the other rows, and then the trees.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_rows, n_features)
            Real numbers, with NaN for a missing value. A frame may also hold text, categories, booleans and durations.
        y : array of shape (n_rows,)
            Two distinct values, of which the greater marks the cases.
        """
        X, y = self._check_training(X, y)
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        if len(self.classes_) != 2:
            found = "one class" if len(self.classes_) == 1 else len(self.classes_)
            raise ValueError(f"Only binary classification is supported. y needs a 1 and a 0, but has {found}.")
        seed = self._draw_seed()
        random = np.random.default_rng(seed)
        others = random.permutation(np.flatnonzero(y == self.classes_[0]))
        cases = random.permutation(np.flatnonzero(y == self.classes_[1]))
        odds = len(cases) / len(others)

        most_rows = count_useful_rows(X.shape[1])
        others = others[:most_rows]
        cases = cases[:most_rows]
        rows = take_rows(X, np.append(others, cases))
        is_case = np.append(np.zeros(len(others)), np.ones(len(cases)))

        self._detector = CalibratedDetector.fit(encode_rarity(self._categories, rows[: len(others)]), seed)
        rules = GrowthRules(max_features=int(np.sqrt(X.shape[1])) + 1, thresholds=RANDOM)
        self._model, _ = RareModel.fit(
            self._make_table(rows), is_case, odds, rules, self.n_estimators, seed, self._count_threads()
        )
        return self

    def predict_proba(self, X: Table) -> Floats:
        """(n_rows, 2): the probabilities of not being marked as a case, and of being marked."""
        X = self._check_rows(X)
        chunks = iterate_chunks(X, _CHUNK_ITEMS // X.shape[1] + 1)
        probabilities = np.concatenate([self._predict_cases(rows) for rows in chunks])
        return np.column_stack([1 - probabilities, probabilities])

    def predict(self, X: Table) -> NDArray[Any]:
        """(n_rows,): a case where that is more likely than not."""
        likelier = self.predict_proba(X).argmax(axis=1)
        answers: NDArray[Any] = self.classes_[likelier]
        return answers

    def explain(self, X: Table) -> list[list[dict[str, Any]]]:
        """Name the columns whose typical value would make each row least like a case. It costs up to 17 predictions.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_rows, n_features)
            With the columns that it had at fit.

        Returns
        -------
        list of lists of dicts
            For each row one to three, as from `AnomalyForest.explain`.

        Examples
        --------
        >>> import pandas as pd
        >>> X = pd.DataFrame({"amount": [1, 2, 3] * 100, "channel": ["shop"] * 290 + ["phone"] * 10})
        >>> head = RareEventClassifier(20, random_state=0).fit(X, X["channel"] == "phone")
        >>> head.explain(pd.DataFrame({"amount": [3], "channel": ["phone"]}))
        [[{'field': 'channel', 'value': 'phone', 'typical': 'shop'}]]
        """
        checked = self._check_rows(X)
        names = self._list_names()
        typical = find_typical(self._detector, self._categories)
        importances = self._model.ensemble.measure_importances()
        reasons = []
        for rows in iterate_chunks(checked, _CHUNK_ITEMS // len(names) + 1):
            reasons += find_reasons(self._predict_cases, importances, rows, typical).describe(names)
        return self._spell_categories(X, reasons)

    def _predict_cases(self, rows: Floats) -> Floats:
        return self._model.predict(self._make_table(rows), self._count_threads())

    def _make_table(self, rows: Floats) -> Floats:
        """What the trees read: the columns, and then the anomaly score."""
        scores = self._detector.score(encode_rarity(self._categories, rows), n_threads=self._count_threads())
        return np.column_stack([encode_ranks(self._categories, rows), scores])

    def _is_consistent(self) -> bool:
        n_features = self._model.ensemble.forest.n_features - 1  # The last is the anomaly score.
        return bool(n_features == self._detector.n_columns == self.n_features_in_) and len(self.classes_) == 2

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
