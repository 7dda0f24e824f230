import json

import msgspec
import pytest

from streamforest import Job, Processor, load, save
from streamforest.errors import ModelError
from streamforest.online.stored.models import JOB_KINDS, StoredModel, store_processor, unpack_part
from streamforest.online.stored.snapshots import fingerprint
from streamforest.packing import Kind, pack, unpack
from streamforest.plugins import PluginError
from tests.plugins.specimens import Projections
from tests.plugins.support import command, labelled, plugin, records, write_job, write_lines, write_module
from tests.streams import make_job

ALL_THREE = {
    "fields": {"f0": None, "f1": None, "f2": {"function": "numpy:tanh"}},
    "detector": plugin("Projections", scale=123.456),
    "labels": {"field": "y", "estimator": "sklearn.tree:ExtraTreeClassifier"},
}


def pack_naming_code(value):
    """As we never write it."""

    def describe(job):
        return {"settings": msgspec.to_builtins(job, enc_hook=lambda seconds: f"{seconds:f}")}

    return pack(value, [*JOB_KINDS, Kind("job", Job, Job, describe)])


def test_a_saved_processor_goes_on_exactly_with_no_warm_up(tmp_path):
    job = make_job(**ALL_THREE)
    processor = Processor(job)
    processor.process(labelled(400))
    save(processor, tmp_path / "state")
    results = load(tmp_path / "state", job).process(labelled(200, seed=1))
    assert results == processor.process(labelled(200, seed=1))
    assert {"score", "prediction"} <= results[0].keys()


def test_a_job_with_plugins_gives_its_embedding():
    processor = Processor(make_job(**ALL_THREE, output={"embedding": True}))
    processor.process(labelled(600))
    (record,) = records(1)
    assert processor.transform(record).tolist() == processor.process(record)["embedding"]


def test_a_file_holds_no_name_or_setting_and_asks_for_the_job(tmp_path):
    job = write_job(tmp_path, **ALL_THREE)
    data = write_lines(tmp_path / "data.jsonl", labelled(300))
    model = tmp_path / "model.sf"
    command("fit", job, data, "-o", model)
    for word in ("specimens", "Projections", "sklearn", "tanh", str(tmp_path)):
        assert word.encode() not in model.read_bytes()
    assert [each.settings for each in unpack(model.read_bytes(), JOB_KINDS).job.plugins] == [{}] * 3

    assert "give the job file too" in command("score", model, data).stderr
    with pytest.raises(PluginError, match="give the job file too"):
        load(model)
    results = list(map(json.loads, command("score", model, data, "--job", job).stdout.splitlines()))
    assert [result["status"] for result in results] == ["scored"] * 300
    with pytest.raises(ModelError, match="other fields"):
        load(model, make_job(**ALL_THREE | {"fields": {"f0": None, "f1": None, "f2": {"function": "numpy:sin"}}}))


@pytest.mark.parametrize("place", ["detector", "function", "head"])
def test_a_crafted_file_imports_nothing(place, tmp_path, monkeypatch):
    mark = tmp_path / "mark"
    name = write_module(tmp_path, f"open({str(mark)!r}, 'w').close()") + ":Evil"
    monkeypatch.syspath_prepend(tmp_path)
    settings = {
        "detector": {"detector": name},
        "function": {"fields": {"f0": {"function": name}}},
        "head": {"labels": {"field": "y", "estimator": {"plugin": name}}},
    }[place]
    honest = Processor(make_job())
    honest.process(records(300))
    crafted = tmp_path / "crafted.sf"
    crafted.write_bytes(pack_naming_code(store_processor(honest)._replace(job=make_job(**settings))))
    job = write_job(tmp_path)
    data = write_lines(tmp_path / "data.jsonl", records(3))

    for read in (lambda: load(crafted), lambda: load(crafted, make_job()), lambda: unpack_part(crafted.read_bytes())):
        with pytest.raises(ModelError, match="names code"):
            read()
    for arguments in (
        ["score", crafted, data],
        ["score", crafted, data, "--job", job],
        ["models", "push", job, crafted],
    ):
        assert "names code" in command(*arguments).stderr
    assert not mark.exists()

    with pytest.raises(PluginError, match="has no 'Evil'"):  # A job may name it, and then it does leave its mark.
        Processor(make_job(**settings))
    assert mark.exists()


@pytest.mark.parametrize("detector", ["anomaly_forest", plugin("CountsMissing")])
def test_another_detector_is_fitted_on_the_stored_rows(detector, tmp_path, caplog):
    processor = Processor(make_job(**ALL_THREE))
    processor.process(labelled(300))
    save(processor, tmp_path / "state")
    changed = make_job(**ALL_THREE | {"detector": detector, "labels": {"field": "y"}})
    restored = load(tmp_path / "state", changed)
    first = restored.process({"f0": 30, "f1": 0, "f2": 0})
    assert first["anomaly"]
    assert "prediction" not in first
    assert "another detector" in caplog.text
    assert "another head" in caplog.text
    assert "prediction" in restored.process(labelled(100, seed=1))[-1]


def test_a_replica_refits_only_a_new_detector_and_keeps_its_own_if_that_fails(fault):
    job = make_job(detector=plugin("Projections"))
    trainer = Processor(job)
    follower = Processor(job).pipeline.learner

    def publish():
        return unpack(pack(StoredModel(job, trainer.pipeline.learner.model), JOB_KINDS), JOB_KINDS).generation

    trainer.process(records(300))
    first = publish()
    n_fits = Projections.n_fits
    follower.adopt(first)
    follower.adopt(publish())
    assert Projections.n_fits == n_fits + 1

    trainer.process(records(100, seed=1))
    fault["fit"] = "raise"
    follower.adopt(publish())
    assert (follower.model.id, follower.failures) == (first.id, 1)


def test_only_what_changes_a_fields_meaning_changes_the_fingerprint():
    def with_function(function, of=("a", "b")):
        return fingerprint(make_job(fields={"a": None, "b": None, "c": {"function": function, "of": list(of)}}))

    assert fingerprint(make_job(detector=plugin("Projections"))) == fingerprint(make_job())
    assert with_function(plugin("percent")) == with_function(plugin("percent", "5s"))
    different = {
        fingerprint(make_job(fields=["a", "b", "c"])),
        with_function(plugin("percent")),
        with_function(plugin("percent", of=1)),
        with_function(plugin("percent"), of=("b", "a")),
        with_function("numpy:divide"),
    }
    assert len(different) == 5
