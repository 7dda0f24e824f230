import inspect
import re

import pandas as pd
import pytest

import streamforest
from tests.estimators import NAMES, make, make_data

every_estimator = pytest.mark.parametrize("name", NAMES)
PROCESSOR_METHODS = "process", "transform", "flush", "take_events", "accept", "dismiss", "mute", "undo"


def read_section(name, title):
    """The names and types that a section of the class's docstring lists."""
    docstring = getattr(streamforest, name).__doc__
    section = docstring.split(f"\n{title}\n")[1].split("\n\n")[0]
    return dict(re.findall(r"^(\w+) : (.*)", section, re.MULTILINE))


@every_estimator
def test_every_parameter_is_listed_with_its_default(name):
    listed = {key: text.split("default=")[1] for key, text in read_section(name, "Parameters").items()}
    assert listed == {key: repr(value) for key, value in getattr(streamforest, name)().get_params().items()}


@every_estimator
def test_the_listed_attributes_are_those_of_a_fitted_estimator(name):
    X, y = make_data()
    estimator = make(name, n_estimators=30, bootstrap=True, oob_score=True)
    estimator.fit(pd.DataFrame(X, columns=list("abcd")), y)
    fitted = {key for key in dir(estimator) if re.fullmatch(r"[a-z]\w*_", key)}
    assert set(read_section(name, "Attributes")) == fitted


@pytest.mark.parametrize(
    "function",
    [
        streamforest.backtest,
        streamforest.Processor,
        streamforest.AnomalyForest.explain,
        streamforest.RandomTreesEmbedding.explain,
        streamforest.RareEventClassifier.explain,
        *(getattr(streamforest.Processor, name) for name in PROCESSOR_METHODS),
    ],
    ids=lambda function: function.__qualname__,
)
def test_a_function_lists_its_parameters_and_has_an_example(function):
    docstring = inspect.getdoc(function)
    section = docstring.partition("\nParameters\n")[2].partition("\n\n")[0]
    parameters = [name for name in inspect.signature(function).parameters if name != "self"]
    assert re.findall(r"^(\w+) : ", section, re.MULTILINE) == parameters
    assert "\nExamples\n--------\n>>> " in docstring
