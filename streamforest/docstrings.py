"""Builds the "Parameters" and "Attributes" of the estimators' docstrings, so that each is described once."""

import inspect
import textwrap
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

_Class = TypeVar("_Class", bound=type)
_EXAMPLES = "Examples\n--------\n"
_WIDTH = 88  # `help` indents it further.


class Entry(NamedTuple):
    type: str
    description: str


UNSUPPORTED = "Not supported. Any value but the default is refused."

PARAMETERS = {
    "n_estimators": Entry("int", "The number of trees."),
    "max_depth": Entry("int or None", "The most splits on the way to a leaf. None sets no limit."),
    "min_samples_split": Entry("int or float", "The fewest rows in a node that is split. A float is a share of X."),
    "min_samples_leaf": Entry("int or float", "The fewest rows in a leaf. A float is a share of X."),
    "n_jobs": Entry("int or None", "The number of threads, or -1 for one on each core. It never changes a result."),
    "random_state": Entry("int, RandomState or None", "An int gives the same model at every fit."),
    "verbose": Entry("int", "Above 0, each fit prints a line to standard error."),
    "warm_start": Entry("bool", "Whether `fit` keeps what is fitted, and adds to it up to `n_estimators`."),
}

ATTRIBUTES = {
    "n_features_in_": Entry("int", "The number of columns in X at fit."),
    "feature_names_in_": Entry("ndarray of shape (n_features,)", "Their names, if X was a frame with names of text."),
}

CATEGORY_ATTRIBUTES = {
    "categories_": Entry(
        "tuple of Category",
        "One for each column of text or categories, with its place as `column`, and its `commonest` value.",
    ),
}


def document(parameters: Mapping[str, Entry], attributes: Mapping[str, Entry]) -> Callable[[_Class], _Class]:
    """A class decorator that puts numpydoc sections before the docstring's "Examples".

    The constructor says which parameters there are, and their defaults. `parameters` and `attributes` add to the
    entries that all estimators share, or replace them.
    """
    entries = {**PARAMETERS, **parameters}

    def add_sections(estimator: _Class) -> _Class:
        own_parameters = {}
        for name, parameter in inspect.signature(estimator).parameters.items():
            entry = entries[name]
            own_parameters[name] = Entry(f"{entry.type}, default={parameter.default!r}", entry.description)
        sections = _format_section("Parameters", own_parameters)
        sections += _format_section("Attributes", {**attributes, **ATTRIBUTES})
        docstring = inspect.cleandoc(estimator.__doc__ or "")  # `python -OO` strips docstrings.
        estimator.__doc__ = docstring.replace(_EXAMPLES, sections + _EXAMPLES)
        return estimator

    return add_sections


def _format_section(title: str, entries: Mapping[str, Entry]) -> str:
    lines = [title, "-" * len(title)]
    for name, entry in entries.items():
        lines.append(f"{name} : {entry.type}")
        lines += textwrap.wrap(entry.description, _WIDTH, initial_indent="    ", subsequent_indent="    ")
    return "\n".join(lines) + "\n\n"
