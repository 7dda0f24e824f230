import threading

import pytest

from streamforest import Processor, load, save
from streamforest.plugins import PluginError
from streamforest.plugins.guard import Guard
from tests.kafka_support import eventually
from tests.plugins import specimens
from tests.plugins.specimens import SECRET
from tests.plugins.support import SHORT_TIMEOUT, command, labelled, plugin, records, write_job, write_lines
from tests.streams import make_job

CAUSES = {
    "raise": r"raised ValueError in `anomaly_score`, at specimens.py:\d+ in misbehave",
    "exit": "raised SystemExit",
    "hang": r"hung in `anomaly_score`, at specimens.py:\d+ in misbehave: no answer within its `timeout` of 1s",
    "shape": r"returned the shape \(3, 1\) in `anomaly_score`, where \(3,\) is needed",
    "text": "returned something other than real numbers",
    "nan": "returned NaN or infinity",
}


def timeout_for(how):
    return SHORT_TIMEOUT if how == "hang" else "1m"


@pytest.mark.parametrize("how", CAUSES)
def test_a_failure_to_score_is_named_and_the_saved_state_goes_on(how, fault, tmp_path):
    job = make_job(detector=plugin("Projections", timeout_for(how)))
    processor = Processor(job)
    processor.process(records(300))
    save(processor, tmp_path / "state")
    fault["score"] = how
    with pytest.raises(PluginError, match=f"the detector tests.plugins.specimens:Projections {CAUSES[how]}") as caught:
        processor.process(records(3, seed=1))
    assert str(SECRET) not in str(caught.value)

    fault["score"] = None
    for go_on in (lambda: processor.process(records(3, seed=1)), lambda: save(processor, tmp_path / "state")):
        with pytest.raises(PluginError, match="this processor has stopped"):
            go_on()
    unbroken = Processor(job)
    unbroken.process(records(300))
    assert load(tmp_path / "state", job).process(records(3, seed=1)) == unbroken.process(records(3, seed=1))


@pytest.mark.parametrize("how", ["raise", "hang"])
def test_a_failed_rebuild_keeps_the_model_and_is_counted(how, fault, caplog):
    processor = Processor(make_job(detector=plugin("Projections", timeout_for(how))))
    first = processor.process(records(260))[-1]["model"]
    fault["fit"] = how
    assert {result["model"] for result in processor.process(records(70, seed=1))} == {first}
    assert processor.pipeline.learner.failures == 1
    assert "specimens:Projections" in caplog.text
    assert "while fitting" in caplog.text
    assert str(SECRET) not in caplog.text
    fault["fit"] = None
    assert processor.process(records(200, seed=2))[-1]["model"] != first


def test_a_backtest_counts_failed_rebuilds(tmp_path):
    job = write_job(tmp_path, detector=plugin("Picky"))
    result = command("backtest", job, write_lines(tmp_path / "data.jsonl", records(330)))
    assert result.exit_code == 0
    assert "rebuilds     1 failed" in result.stdout


def test_without_a_first_model_no_record_is_passed_unscored(fault):
    fault["fit"] = "raise"
    with pytest.raises(PluginError, match="raised ValueError while fitting") as caught:
        Processor(make_job(detector=plugin("Projections"))).process(records(300))
    assert str(SECRET) in str(caught.value.__cause__)


def test_a_failed_head_stays_and_changes_no_score(fault, caplog):
    job = make_job(labels={"field": "y", "estimator": plugin("NearestMean")})
    sound = Processor(job)
    sound.process(labelled(300))
    expected = sound.process(labelled(200, seed=1))
    processor = Processor(job)
    processor.process(labelled(300))
    head = processor.pipeline.learner.model.head.model
    fault["fit"] = "raise"
    results = processor.process(labelled(200, seed=1))
    assert [result["score"] for result in results] == [result["score"] for result in expected]
    assert processor.pipeline.learner.model.head.model is head
    assert processor.pipeline.learner.failures >= 1
    assert "the head tests.plugins.specimens:NearestMean raised ValueError while fitting" in caplog.text


def test_a_loop_that_hangs_is_ended():
    with pytest.raises(PluginError, match="hung"):
        Guard("it").call("at work", lambda: specimens.misbehave("spin"), 0.05)
    eventually(lambda: all(thread.name != "plugin" for thread in threading.enumerate()))


def test_calls_that_hang_do_not_pile_up():
    guard = Guard("it")
    for message in ["hung"] * 4 + ["still hangs at work in 4 earlier calls"]:
        with pytest.raises(PluginError, match=message):
            guard.call("at work", lambda: specimens.misbehave("hang"), 0.1)
    assert guard.call("at other work", lambda: 7, 60) == 7
    specimens.release.set()
    eventually(lambda: all(thread.name != "plugin" for thread in threading.enumerate()))
    assert guard.call("at work", lambda: 7, 60) == 7


@pytest.mark.parametrize("how", ["raise", "shape"])
def test_offline_commands_end_with_the_cause_and_spoil_no_file(how, tmp_path):
    job = write_job(tmp_path, fields={"f0": {"function": plugin("troubled", how=how)}})
    model = tmp_path / "model.sf"
    assert command("fit", job, write_lines(tmp_path / "good.jsonl", records(300)), "-o", model).exit_code == 0
    fitted = model.read_bytes()
    bad = write_lines(tmp_path / "bad.jsonl", [*records(300), b'{"f0": %a}' % SECRET])
    for arguments in (["backtest", job, bad], ["fit", job, bad, "-o", model], ["score", model, bad, "--job", job]):
        result = command(*arguments)
        assert result.exit_code == 1
        assert "Error: the function tests.plugins.specimens:troubled" in result.stderr
        assert str(SECRET) not in result.output
    assert model.read_bytes() == fitted
