import pytest

from streamforest.plugins import PluginError, check_plugins
from streamforest.plugins.checks import run_checks
from tests.plugins.support import command, plugin, write_job
from tests.streams import make_job


def detector(name, **keys):
    return {"detector": plugin(name) | keys}


def head(name):
    return {"labels": {"field": "y", "estimator": plugin(name)}}


def function(name):
    return {"fields": {"a": {"function": plugin(name)}}}


SOUND = {
    "fields": {"a": {"function": "numpy:log"}, "b": {"function": plugin("percent"), "of": ["a", "a"]}},
    **detector("Projections"),
    **head("NearestMean"),
}
BROKEN = [
    (detector("Absent"), "loads"),
    (detector("Misshapen"), "gives valid numbers in the right shape"),
    (head("Unnormalised"), "gives valid numbers in the right shape"),
    (function("both_signs"), "gives valid numbers in the right shape"),
    (detector("Learning"), "gives the same results twice"),
    (detector("Relative"), "a batch equals its single rows"),
    (function("centred"), "a batch equals its single rows"),
    ({"detector": "pyod.models.ecod:ECOD"}, "a batch equals its single rows"),
    ({"detector": "pyod.models.copod:COPOD"}, "a batch equals its single rows"),
    (detector("Overwriting"), "leaves its input unchanged"),
    (detector("Unseeded"), "the same seed gives the same model"),
    (detector("ClaimsMissing"), "takes missing values"),
    (detector("Dividing"), "takes missing values"),
    (function("fills_gaps"), "takes missing values"),
    (detector("Overflowing"), "takes extreme values and zeros"),
    (detector("Inverted"), "scores unusual rows higher"),
    (head("Demanding"), "fits on few labels"),
    (head("Backwards"), "learns an easy rule"),
]


@pytest.mark.parametrize(
    "settings",
    [
        SOUND,
        detector("TakesMissing"),
        {"labels": {"field": "y", "task": "rare", "estimator": "sklearn.linear_model:LogisticRegression"}},
        {"labels": {"field": "y", "task": "regression", "estimator": "sklearn.linear_model:Ridge"}},
    ],
)
def test_sound_plugins_pass(settings):
    results = list(run_checks(make_job(**settings)))
    assert len(results) > 8
    assert [result for result in results if result.problem] == []


@pytest.mark.parametrize(("settings", "check"), BROKEN)
def test_a_fault_is_found_by_its_check(settings, check):
    with pytest.raises(PluginError) as caught:
        check_plugins(make_job(**settings))
    assert f"fails '{check}'" in str(caught.value).splitlines()[0]


def test_every_check_can_fail():
    assert {result.check for result in run_checks(make_job(**SOUND))} == {check for _, check in BROKEN}


def test_the_command_shows_messages_and_fails(tmp_path):
    assert command("check", write_job(tmp_path, **SOUND)).exit_code == 0
    result = command("check", write_job(tmp_path, **head("Demanding")))
    assert result.exit_code == 1
    (failure,) = [line for line in result.stdout.splitlines() if "FAILED" in line]
    assert failure.endswith("in fit: too few rows")
