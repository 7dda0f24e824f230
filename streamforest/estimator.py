"""What all of our scikit-learn estimators share: checking input, seeds and threads."""

import math
import sys
from collections.abc import Iterator, Mapping
from functools import cache
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple
from warnings import warn

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils._param_validation import Interval, RealNotInt
from sklearn.utils.validation import _check_sample_weight, check_array, check_is_fitted, check_X_y, validate_data

from streamforest.categories import Category
from streamforest.trees.tables import Floats, Table, as_canonical_csr, is_sparse, iterate_dense

if TYPE_CHECKING:
    from streamforest.columns import Column, ReadColumns

Constraints = dict[str, list[Any]]
COUNT = Interval(Integral, 1, None, closed="left")
SHARE = Interval(RealNotInt, 0, 1, closed="right")
_NO_TARGETS = "no_validation"  # As `validate_data` spells it.
# What a fresh fit forgets first: the model, how its columns are read, and what was made from it.
_OF_COLUMNS = ("_categories", "_time_columns", "_date_columns", "_column_numbers")
_OF_ONE_FIT = ("_model", *_OF_COLUMNS, "_members", "_sklearn_tree", "_drawn", "_converted_features")


class Hashed(NamedTuple):
    """Rows from a stream, which need no checks: the fitted columns in their order, with a hash for a category."""

    rows: Floats
    texts: Mapping[float, str] = {}  # By hash, for reasons.


class TreeEstimator(BaseEstimator):  # type: ignore[misc]
    """Takes real numbers, NaN and infinities, in arrays, frames or sparse matrices. Nothing is rounded to float32.

    Booleans are 0 and 1, and dates and durations are seconds, whatever their unit.
    """

    n_jobs: int | None = None
    random_state: int | np.random.RandomState | None

    _parameter_constraints: ClassVar[Constraints] = {
        "n_estimators": [COUNT],
        "max_depth": [COUNT, None],
        "min_samples_split": [Interval(Integral, 2, None, closed="left"), SHARE],
        "min_samples_leaf": [COUNT, Interval(RealNotInt, 0, 1, closed="neither")],
        "bootstrap": ["boolean"],
        "n_jobs": [Integral, None],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
        "warm_start": ["boolean"],
    }
    _unsupported: ClassVar[dict[str, Any]] = {}  # scikit-learn's parameters that may only have these, their defaults.
    # What `save` keeps, where present.
    _stored: ClassVar[tuple[str, ...]] = ("n_features_in_", "feature_names_in_", *_OF_COLUMNS)
    _takes_categories: ClassVar[bool] = False
    _takes_dates: ClassVar[bool] = True  # A detector does not: it would find every later date unusual.

    _categories: tuple[Category, ...] = ()
    _time_columns: tuple[int, ...] = ()  # Those that held dates or durations at fit.
    _date_columns: tuple[int, ...] = ()
    _column_numbers: tuple[int, ...] = ()  # A frame's labels, if they were integers, which scikit-learn ignores.

    @classmethod
    @cache  # scikit-learn inspects the signature at every fit.
    def _get_param_names(cls) -> Any:
        return super()._get_param_names()

    def _set_parameters(self, arguments: dict[str, Any]) -> None:
        """For `__init__` to call with its `locals()`."""
        self.__dict__.update({name: value for name, value in arguments.items() if name not in ("self", "__class__")})

    @property
    def _validation_options(self) -> dict[str, Any]:
        return {"accept_sparse": ("csr", "csc"), "dtype": (np.float64, np.float32), "ensure_all_finite": False}

    def _check_training(self, X: Table, y: Any = _NO_TARGETS, **options: Any) -> Any:
        """Checks the parameters too. Gives X, or (X, y) if y is passed; `options` are `validate_data`'s."""
        self._check_parameters()
        if not self._is_warm():
            for name in _OF_ONE_FIT:
                self.__dict__.pop(name, None)  # A fit that fails must not leave old trees under new names or classes.
            is_float_table = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype == np.float64
            if is_float_table and y is _NO_TARGETS:
                # scikit-learn's checks would take a fifth of a small forest's fit.
                self.__dict__.pop("feature_names_in_", None)
                self.n_features_in_ = X.shape[1]
                return X
        return self._validate(X, y, reset=not self._is_warm(), **options)

    def _validate(self, X: Table, y: Any = _NO_TARGETS, *, reset: bool, **options: Any) -> Any:
        """`validate_data`, for columns of any type. A category is given as its hash."""
        options = self._validation_options | options
        if reset:
            self._column_numbers = _list_column_numbers(X)
        else:
            self._check_order(X)
        if not (self._categories or _is_polars(X) or _has_other_columns(X)):
            return validate_data(self, X, y, reset=reset, **options)
        self._check_names(X, y, reset=reset)
        if reset:
            numbers = self._fit_columns(X)
        elif options["dtype"] is None and not self._time_columns:
            numbers = X
        else:
            numbers = self._read_columns(X).numbers
        if y is None or y is _NO_TARGETS:
            return check_array(numbers, input_name="X", estimator=self, **options)
        return check_X_y(numbers, y, estimator=self, **options)

    def _check_order(self, X: Table) -> None:
        """Other integers may be those of a slice, or of a frame made from an array. The same ones shuffled cannot."""
        numbers = _list_column_numbers(X)
        if numbers != self._column_numbers and sorted(numbers) == sorted(self._column_numbers):
            raise ValueError(
                f"The columns should be in their order at fit: {list(self._column_numbers)}, not {list(numbers)}"
            )

    def _check_names(self, X: Table, y: Any, *, reset: bool) -> None:
        """Those of polars are taken here, since scikit-learn 1.7 does not find them in polars 2."""
        fitted = getattr(self, "feature_names_in_", None)
        if reset or fitted is None or not _is_polars(X):
            validate_data(self, X, y, reset=reset, skip_check_array=True)
        elif X.columns != fitted.tolist():
            raise ValueError(f"The feature names should be those at fit, in order: {fitted.tolist()}, not {X.columns}")
        if reset and _is_polars(X):
            self.feature_names_in_ = np.array(X.columns, object)

    def _fit_columns(self, X: Table) -> Table:
        from streamforest.columns import find_kinds, read_columns, split_columns  # Arrow is slow to import.

        takes_objects = self._validation_options["dtype"] is None  # As another library's estimator may.
        if takes_objects and not _has_times(X):
            return X
        columns = split_columns(X)
        if takes_objects and find_kinds(columns, "category"):
            return X  # Beside text, times stay objects, and do not become integers.
        if not self._takes_dates and (dates := find_kinds(columns, "date")):
            raise ValueError(
                f"the column {columns[dates[0]].name!r} holds dates, and {type(self).__name__} would find every later "
                "one unusual: drop it, or give its hour of the day or a duration instead"
            )
        places = find_kinds(columns, "category") if self._takes_categories else ()
        for place in places:
            columns[place].refuse_spelt_numbers()
        numbers, texts = read_columns(columns, places)
        self._categories = tuple(Category.fit_table(numbers, place, texts) for place in places)
        self._time_columns = find_kinds(columns, "date", "duration")
        self._date_columns = find_kinds(columns, "date")
        return numbers

    def _read_columns(self, X: Table) -> "ReadColumns":
        """Each column as it was read at fit."""
        from streamforest.columns import read_columns, split_columns

        if is_sparse(X):
            raise ValueError(f"this {type(self).__name__} was fitted on categories, which a sparse matrix cannot hold")
        columns = split_columns(X)
        for place, column in enumerate(columns):
            self._check_kind(place, column)
        return read_columns(columns, {category.column for category in self._categories})

    def _check_kind(self, place: int, column: "Column") -> None:
        fitted_kind = "date" if place in self._date_columns else "duration" if place in self._time_columns else None
        if column.kind in ("date", "duration") and column.kind != fitted_kind:
            raise ValueError(f"the column {column.name!r} holds {column.kind}s, but did not at fit")
        if column.kind == "number" and place in self._time_columns and column.values.null_count < len(column.values):
            raise ValueError(f"the column {column.name!r} held times at fit, and numbers would have no known unit")

    def _knows_its_columns(self) -> bool:
        """Whether loaded categories are of distinct columns that it has."""
        places = [category.column for category in self._categories if isinstance(category, Category)]
        return len(set(places) & set(range(self.n_features_in_))) == len(self._categories)

    def _check_parameters(self) -> None:
        self._validate_params()
        for name, default in self._unsupported.items():
            value = getattr(self, name, default)
            if value is not default and not np.array_equal(value, default):
                raise ValueError(f"{type(self).__name__} does not support `{name}`: leave it at {default!r}")

    def _is_warm(self) -> bool:
        return getattr(self, "warm_start", False) and self.__sklearn_is_fitted__()

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in self.__dict__

    def _is_consistent(self) -> bool:
        """Whether loaded attributes fit each other. Kernels do not rely on it."""
        return bool(self._model.forest.n_features == self.n_features_in_)

    def _count_members(self) -> int:
        return int(self._model.forest.n_trees)

    def _new_members(self) -> range:
        """The numbers of the members that this fit adds."""
        n_fitted = self._count_members() if self._is_warm() else 0
        if self.n_estimators < n_fitted:
            raise ValueError(f"with warm_start, n_estimators cannot fall from {n_fitted} to {self.n_estimators}")
        if self.n_estimators == n_fitted:
            warn("Warm-start fitting without increasing n_estimators does not fit new trees.", stacklevel=3)
        if getattr(self, "verbose", 0):
            print(f"{type(self).__name__}: fitting {self.n_estimators - n_fitted} estimators", file=sys.stderr)
        return range(n_fitted, self.n_estimators)

    def _check_rows(self, X: Table) -> Table:
        """X as an array or sparse matrix with the fitted columns.

        scikit-learn's checks take far longer than scoring a row, so they only see input that is not plainly right.
        """
        if isinstance(X, Hashed):
            return X.rows
        if self._time_columns and hasattr(X, "columns") and not _has_other_columns(X):
            self._read_columns(X)  # Refuses it, by name.
        fitted = self.__dict__
        rows = None if self._categories else _as_plain_array(X, fitted.get("feature_names_in_"))
        if "_model" in fitted and rows is not None and len(rows) and rows.shape[1] == fitted.get("n_features_in_"):
            return rows
        check_is_fitted(self)
        return self._validate(X, reset=False)

    def _draw_seed(self) -> int:
        if isinstance(self.random_state, Integral):  # Seeding a RandomState is a tenth of a small forest's fit.
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**32, dtype=np.uint32))

    def _count_threads(self) -> int:
        return 1 if self.n_jobs in (None, 1) else int(effective_n_jobs(self.n_jobs))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


class CategoryEstimator(TreeEstimator):
    """Also takes a frame's text and categorical columns. Checked rows hold their hashes, which it must encode."""

    _takes_categories = True

    @property
    def categories_(self) -> tuple[Category, ...]:
        """One for each column that held text or categories at fit."""
        check_is_fitted(self)
        return self._categories

    def _list_names(self) -> list[str]:
        numbered = [f"x{index}" for index in range(self.n_features_in_)]
        return list(getattr(self, "feature_names_in_", numbered))

    def _spell_categories(self, X: Table, explained: list[list[dict[str, Any]]]) -> list[list[dict[str, Any]]]:
        """The reasons of the rows of X, with the texts of categories in place of numbers."""
        if not self._categories:
            return explained
        hashes, texts = X if isinstance(X, Hashed) else self._read_columns(X)
        names = self._list_names()
        by_name = {names[category.column]: category for category in self._categories}
        for row, reasons in enumerate(explained):
            for reason in reasons:
                if category := by_name.get(reason["field"]):
                    reason["value"] = texts.get(hashes[row, category.column])
                    reason["typical"] = category.commonest
        return explained


def resolve_size(size: float, whole: float, *, round_up: bool = False) -> int:
    """A parameter that is either a count or a share of `whole`, as a count."""
    if isinstance(size, Integral):
        return int(size)
    to_integer = math.ceil if round_up else math.floor
    return max(1, to_integer(size * whole))


def check_weights(sample_weight: ArrayLike | None, X: Table) -> Floats | None:
    """Finite, not negative and not all zero, as (n_rows,)."""
    if sample_weight is None:
        return None
    weights: Floats = _check_sample_weight(sample_weight, X, dtype=np.float64, ensure_non_negative=True)
    if not weights.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return weights


def iterate_chunks(X: Table, n_rows: int) -> Iterator[Floats]:
    """Dense rows, up to `n_rows` at a time. Each chunk is valid only until the next is asked for."""
    if is_sparse(X):
        X = as_canonical_csr(X)
    for _, rows in iterate_dense(X, 0, X.shape[0], n_rows):
        yield rows


def _list_column_numbers(X: Table) -> tuple[int, ...]:
    """Empty unless X is a pandas frame whose labels are integers."""
    labels = X.columns if hasattr(X, "iloc") and hasattr(X, "columns") else None
    return tuple(labels.tolist()) if labels is not None and labels.inferred_type == "integer" else ()


def _is_polars(X: Table) -> bool:
    return hasattr(X, "get_columns")


def _list_types(X: Table) -> list[Any]:
    """Those of a frame's columns, or that of an array of times. Other arrays are left to scikit-learn."""
    if isinstance(X, np.ndarray):
        return [X.dtype] if X.dtype.kind in "Mm" else []
    return list(X.dtypes) if hasattr(X, "columns") and hasattr(X, "dtypes") else []


def _has_other_columns(X: Table) -> bool:
    """Whether any is not plainly of numbers, as NumPy or polars has them."""
    return not all(map(_is_plain_type, _list_types(X)))


def _is_plain_type(dtype: Any) -> bool:
    if hasattr(dtype, "is_float"):
        return bool(dtype.is_float() or dtype.is_integer())
    dtype = getattr(dtype, "subtype", dtype) if hasattr(dtype, "fill_value") else dtype  # pandas's sparse columns.
    return isinstance(dtype, np.dtype) and dtype.kind in "fiub"


def _has_times(X: Table) -> bool:
    return any(dtype.kind in "Mm" if hasattr(dtype, "kind") else dtype.is_temporal() for dtype in _list_types(X))


def _as_plain_array(X: Table, fitted_names: NDArray[np.object_] | None) -> NDArray[Any] | None:
    """X as a two-dimensional array of real numbers, if it is one, or is a frame of them under the fitted names."""
    if fitted_names is not None:
        if not hasattr(X, "to_numpy") or list(getattr(X, "columns", ())) != fitted_names.tolist():
            return None
        if _is_polars(X) and _has_other_columns(X):  # It would give times as numbers.
            return None
        X = X.to_numpy()
    return X if type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "fiub" else None
