import re
from functools import partial

import numpy as np
import pytest

from streamforest import Job, Processor
from streamforest.errors import JobError
from streamforest.plugins import PluginError, loading
from tests.plugins import specimens
from tests.plugins.support import SHORT_TIMEOUT, SPECIMENS, plugin, write_job, write_module
from tests.streams import make_job

DOUBLE = "def double(value):\n    return 2 * value\n"


def compute(job):
    processor = Processor(job)
    processor.process({"t": 60, "a": 4})
    return processor.flush()[0]["values"]["a"]


def test_a_module_beside_the_job_file_is_found_from_anywhere(tmp_path):
    fields = {"a": {"function": f"{write_module(tmp_path, DOUBLE)}:double"}}
    assert compute(Job.from_file(write_job(tmp_path, time="t", every="1m", fields=fields))) == 8


def test_an_entry_point_is_found(tmp_path, monkeypatch):
    package = tmp_path / "acme-1.0.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: acme\nVersion: 1.0\n")
    (package / "entry_points.txt").write_text(
        f"[streamforest.functions]\ndouble = {write_module(tmp_path, DOUBLE)}:double\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert compute(make_job(time="t", every="1m", fields={"a": {"function": "double"}})) == 8
    with pytest.raises(PluginError, match=r"treble is no entry point in streamforest\.functions, which has double"):
        Processor(make_job(fields={"a": {"function": "treble"}}))


def test_a_name_that_is_defined_anew_is_taken_anew(monkeypatch):
    job = make_job(time="t", every="1m", fields={"a": {"function": plugin("percent")}})
    for factor in (2, 3):
        monkeypatch.setattr(specimens, "percent", partial(np.multiply, factor))
        assert compute(job) == 4 * factor


def test_a_module_that_another_hides_is_named(tmp_path):
    (tmp_path / "statistics.py").write_text(DOUBLE)
    job = Job.from_file(write_job(tmp_path, fields={"a": {"function": "statistics:double"}}))
    with pytest.raises(PluginError, match=f"hidden by another module 'statistics'.*rename {re.escape(str(tmp_path))}"):
        Processor(job)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import no_such_library", r"raised ModuleNotFoundError while being imported, at mine_\w+.py:1.*no_such_lib"),
        ("def (", r"raised SyntaxError while being imported: invalid syntax \(mine_\w+.py, line 1\)"),
        ("import sys\nsys.exit(0)", "raised SystemExit while being imported"),
        ("while True:\n    abs(1)", "hung while being imported"),
        ("def __getattr__(name):\n    raise (ImportError if name == 'Mine' else AttributeError)", "raised ImportError"),
        ("", r"is not found: .*mine_\w+.py has no 'Mine'"),
    ],
)
def test_a_module_that_cannot_be_imported(tmp_path, monkeypatch, source, message):
    if "hung" in message:
        monkeypatch.setattr(loading, "_LEAST_IMPORT_SECONDS", SHORT_TIMEOUT)
    name = f"{write_module(tmp_path, source)}:Mine"
    with pytest.raises(PluginError, match=f"the detector {name} {message}"):
        Processor(Job.from_file(write_job(tmp_path, detector={"plugin": name, "timeout": SHORT_TIMEOUT})))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"detector": "no_such.module:Name"}, "no module 'no_such' is installed"),
        ({"detector": f"{SPECIMENS}:NOT_CALLABLE"}, "must be a class or a function"),
        ({"detector": plugin("Projections", colour=1)}, "while being made: .*unexpected keyword argument 'colour'"),
        ({"detector": "fractions:Fraction"}, "has no method `fit`"),
        ({"labels": {"field": "y", "estimator": "sklearn.svm:LinearSVC"}}, "has no method `predict_proba`"),
    ],
)
def test_what_cannot_work_is_refused_before_any_record(settings, message):
    with pytest.raises(PluginError, match=message):
        Processor(make_job(**settings))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"detector": "isolation_forrest"}, "is not one of anomaly_forest, isolation_forest; a plugin is"),
        ({"detector": {"plugin": "./mine.py:Mine"}}, "neither an import path"),
        ({"detector": "mine.py:Mine"}, "write 'mine:Mine'"),
        ({"detector": {"plugin": "a:b", "setings": {}}}, "did you mean 'detector.settings'"),
        ({"detector": plugin("Projections", scale=object())}, "only plain values"),
        ({"fields": {"a": None, "b": {"of": "a"}}}, "field 'b': `of` lists what a `function` reads"),
        ({"fields": {"b": {"function": "a:b", "of": "a"}}}, "not one of the job's `fields`"),
        ({"fields": {"b": {"function": "a:b", "of": "b"}}}, "must be listed before"),
        ({"fields": {"a": {"type": "category"}, "b": {"function": "a:b", "of": "a"}}}, "reads only numbers"),
        ({"fields": {"a": {"by": "disk"}, "b": {"function": "a:b", "of": "a"}}}, "the same `by`"),
        ({"fields": {"a": {"function": "a:b", "type": "counter"}}}, "not a counter"),
        ({"fields": {"a": {"function": "a:b", "take": "sum", "over": "1m"}}}, "has no `take`"),
        ({"fields": {"a": None, "b": {"function": "a:b", "of": "a", "from": "c"}}}, "has no `from`"),
    ],
)
def test_mistakes_in_the_job(settings, message):
    with pytest.raises(JobError, match=message):
        make_job(**settings)
