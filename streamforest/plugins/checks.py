"""The contract's checks. They run on made-up rows, so they may show whatever a plugin raises."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from streamforest.job import Job, Plugin, Task
from streamforest.plugins import calls
from streamforest.plugins.functions import Function
from streamforest.plugins.guard import WITHHELD, PluginError
from streamforest.plugins.inputs import FARTHEST
from streamforest.plugins.loading import Role, load_plugin
from streamforest.records.layout import Layout
from streamforest.trees.tables import Floats

_FITTING_ROWS = 192  # Those of a job's first detector.
_FEWEST_LABELS = 10  # In a fold of a job's first head.
_SCORED_ROWS = 64
_SINGLE_ROWS = 8
_FAR = 8.0  # Spreads, at which any detector should notice.
_RELATIVE_TOLERANCE = 1e-4  # Float32 sums differ by nearly this much when their order changes.
_LEAST_CORRELATION = 0.3  # Of a head's predictions with labels that one column tells. Chance gives about 0.13.

# Fits a new model on X and a seed, and gives its predictions. A function ignores both.
Fit = Callable[[Floats, int], calls.Predict]


class Result(NamedTuple):
    plugin: str  # As in "detector mine:Knn".
    check: str
    problem: str | None


class _Failure(Exception):
    """Says what a plugin has done wrong."""


class _Subject:
    def __init__(self, fit: Fit, n_columns: int, *, takes_nan: bool, is_positive: bool = False) -> None:
        self.fit = fit
        self.takes_nan = takes_nan
        random = np.random.default_rng(0)
        X = random.standard_normal((_FITTING_ROWS + _SCORED_ROWS, n_columns))
        self._X = np.exp(X) if is_positive else X  # As most metrics are. A logarithm would otherwise be half NaN.

    @property
    def fitting_rows(self) -> Floats:
        return self._X[:_FITTING_ROWS].copy()

    @property
    def rows(self) -> Floats:
        return self._X[_FITTING_ROWS:].copy()

    @cached_property
    def predict(self) -> calls.Predict:
        return self.fit(self.fitting_rows, 0)


Checks = dict[str, Callable[[_Subject], None]]  # By name.


def check_plugins(job: Job) -> None:
    """Check a job's own detector, feature functions and head against their contracts, on made-up rows.

    Parameters
    ----------
    job : Job

    Raises
    ------
    PluginError
        With a line for each check that has failed.

    Examples
    --------
    >>> detector = {"plugin": "sklearn.svm:OneClassSVM", "settings": {"nu": 0.1}}
    >>> check_plugins(Job.from_dict({"name": "hosts", "fields": ["cpu", "load"], "detector": detector}))
    """
    lines = [f"{each.plugin} fails '{each.check}': {each.problem}" for each in run_checks(job) if each.problem]
    if lines:
        raise PluginError("\n".join(lines))


def run_checks(job: Job) -> Iterator[Result]:
    n_columns = len(Layout.of(job).names)
    for name, plugin in job.function_plugins.items():
        yield from _run("function", plugin, partial(_prepare_function, job, name, plugin), {})
    if job.detector_plugin:
        prepare = partial(_prepare_detector, job.detector_plugin, n_columns)
        yield from _run("detector", job.detector_plugin, prepare, _DETECTOR_CHECKS)
    if job.labels and job.labels.plugin:
        prepare = partial(_prepare_head, job.labels.plugin, job.labels.task, n_columns)
        yield from _run("head", job.labels.plugin, prepare, _HEAD_CHECKS)


def _run(role: Role, plugin: Plugin, prepare: Callable[[], _Subject], own_checks: Checks) -> Iterator[Result]:
    title = f"{role} {plugin.name}"
    problem = _attempt(partial(load_plugin, plugin, role))
    yield Result(title, "loads", problem)
    if problem:
        return
    subject = prepare()
    problem = _attempt(lambda: subject.predict(subject.rows))
    yield Result(title, "gives valid numbers in the right shape", problem)
    if problem:  # Every other check would only say so again.
        return
    for name, check in (_COMMON_CHECKS | own_checks).items():
        yield Result(title, name, _attempt(partial(check, subject)))


def _attempt(check: Callable[[], object]) -> str | None:
    try:
        check()
    except (PluginError, _Failure) as error:
        return str(error).replace(WITHHELD, f": {error.__cause__}")
    return None


def _prepare_function(job: Job, name: str, plugin: Plugin) -> _Subject:
    function = Function.of(job, name, plugin)
    return _Subject(lambda X, seed: function.compute, len(function.inputs), takes_nan=True, is_positive=True)


def _prepare_detector(plugin: Plugin, n_columns: int) -> _Subject:
    code = load_plugin(plugin, "detector")
    return _Subject(partial(calls.fit_detector, code), n_columns, takes_nan=code.allows_nan)


def _prepare_head(plugin: Plugin, task: Task, n_columns: int) -> _Subject:
    code = load_plugin(plugin, "head")

    def fit(X: Floats, seed: int) -> calls.Predict:
        y = _make_labels(X)
        if task == "regression":
            return calls.fit_regressor(code, X, y, seed)
        return calls.fit_classifier(code, X, (y > np.median(y)).astype(np.intp), seed)

    return _Subject(fit, n_columns + 1 if task == "rare" else n_columns, takes_nan=code.allows_nan)


def _make_labels(X: Floats) -> Floats:
    """From the first column, which a plugin is the likeliest to read."""
    return np.nan_to_num(X[:, 0])


def _require_same(first: Floats, second: Floats, problem: str) -> None:
    typical = np.abs(first[np.isfinite(first)]).mean() if np.isfinite(first).any() else 0
    if not np.allclose(first, second, _RELATIVE_TOLERANCE, _RELATIVE_TOLERANCE * typical, equal_nan=True):
        raise _Failure(problem)


def _check_repeating(subject: _Subject) -> None:
    problem = "the same rows got other results the second time, so it learns from them, or draws random numbers"
    _require_same(subject.predict(subject.rows), subject.predict(subject.rows), problem)


def _check_batches(subject: _Subject) -> None:
    together = subject.predict(subject.rows)[:_SINGLE_ROWS]
    alone = np.concatenate([subject.predict(row[None]) for row in subject.rows[:_SINGLE_ROWS]])
    _require_same(together, alone, "a row's result depends on the others in its batch, and so on how fast records come")


def _check_input(subject: _Subject) -> None:
    fitting_rows = subject.fitting_rows
    rows = subject.rows
    subject.fit(fitting_rows, 0)(rows)
    if not (np.array_equal(fitting_rows, subject.fitting_rows) and np.array_equal(rows, subject.rows)):
        raise _Failure("it has written to an array that it was given")


def _check_seed(subject: _Subject) -> None:
    first, second = (subject.fit(subject.fitting_rows, 1)(subject.rows) for _ in range(2))
    _require_same(first, second, "replicas and restarts would disagree: take a `random_state` or a `seed`, and use it")


def _check_missing(subject: _Subject) -> None:
    """Without `allow_nan`, a field that is always missing is a column of zeros."""
    missing = np.nan if subject.takes_nan else 0
    fitting_rows = subject.fitting_rows
    fitting_rows[::5] = missing
    if fitting_rows.shape[1] > 1:
        fitting_rows[:, -1] = missing
    predict = subject.fit(fitting_rows, 0)
    rows = subject.rows
    rows[0] = missing
    rows[1, 0] = missing
    _require_same(predict(subject.rows)[2:], predict(rows)[2:], "a missing value changes the results of other rows")


def _check_extremes(subject: _Subject) -> None:
    subject.predict(np.outer([FARTHEST, -FARTHEST, 0], np.ones(subject.rows.shape[1])))


def _check_direction(subject: _Subject) -> None:
    """A detector may care for only one side."""
    highest = max(np.median(subject.predict(subject.rows + shift)) for shift in (_FAR, -_FAR))
    if highest <= np.median(subject.predict(subject.rows)):
        raise _Failure("rows far from all others score no higher than normal ones: is the sign right?")


def _check_few_labels(subject: _Subject) -> None:
    subject.fit(subject.fitting_rows[:_FEWEST_LABELS], 0)(subject.rows)


def _check_learning(subject: _Subject) -> None:
    guesses = subject.predict(subject.rows).reshape(_SCORED_ROWS, -1)[:, -1]
    if np.ptp(guesses) == 0 or np.corrcoef(guesses, _make_labels(subject.rows))[0, 1] < _LEAST_CORRELATION:
        raise _Failure("it has not learnt labels that follow the first column: are its classes in the right order?")


_COMMON_CHECKS: Checks = {
    "gives the same results twice": _check_repeating,
    "a batch equals its single rows": _check_batches,
    "leaves its input unchanged": _check_input,
    "the same seed gives the same model": _check_seed,
    "takes missing values": _check_missing,
    "takes extreme values and zeros": _check_extremes,
}
_DETECTOR_CHECKS: Checks = {"scores unusual rows higher": _check_direction}
_HEAD_CHECKS: Checks = {"fits on few labels": _check_few_labels, "learns an easy rule": _check_learning}
