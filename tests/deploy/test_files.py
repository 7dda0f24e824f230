"""No container is run: each file is checked by its own tool, and the commands in them run outside one."""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import kubernetes_validate
import pytest
from click.testing import CliRunner
from ruamel.yaml import YAML

from streamforest import Job
from streamforest.cli.main import main
from tests.conftest import require_program
from tests.kafka_support import create_topic, eventually, read_all
from tests.service import Service

DEPLOY = Path(__file__).parent.parent.parent / "deploy"


def test_the_compose_stack_is_valid():
    folder = DEPLOY / "compose"
    subprocess.run([require_program("docker-compose"), "-f", folder / "compose.yaml", "config", "--quiet"], check=True)
    subprocess.run([require_program("amtool"), "check-config", DEPLOY / "prometheus" / "alertmanager.yml"], check=True)
    subprocess.run(
        [require_program("promtool"), "check", "config", "--syntax-only", folder / "prometheus.yml"], check=True
    )
    mounts = [
        mount
        for service in YAML().load(folder / "compose.yaml")["services"].values()
        for mount in service.get("volumes", [])
    ]
    assert [mount for mount in mounts if not (folder / mount.partition(":")[0]).is_file()] == []


def test_the_manifests_fit_the_kubernetes_schemas():
    manifests = list(YAML(typ="safe").load_all(DEPLOY / "kubernetes" / "streamforest.yaml"))
    for manifest in manifests:
        kubernetes_validate.validate(manifest, "1.32", strict=True)
    assert Job.from_dict(YAML(typ="safe").load(manifests[0]["data"]["job.yaml"])).metrics.host == "0.0.0.0"


def test_the_memory_limit_is_the_one_that_the_caps_of_the_job_give(tmp_path):
    config, deployment, _ = YAML(typ="safe").load_all(DEPLOY / "kubernetes" / "streamforest.yaml")
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    advice = f"a memory limit of {container['resources']['limits']['memory']}\n"

    def check(text):
        (tmp_path / "job.yaml").write_text(text)
        return CliRunner().invoke(main, ["check", str(tmp_path / "job.yaml")], catch_exceptions=False).stdout

    assert advice in check(config["data"]["job.yaml"])
    for larger_cap in ("entity_memory_mb: 1024", "window: {size: 1000000}", "every: 1m"):
        output = check(config["data"]["job.yaml"] + larger_cap)
        assert "a memory limit of" in output
        assert advice not in output


def test_the_operator_finds_the_pods_and_gets_the_same_rules():
    yaml = YAML(typ="safe")
    folder = DEPLOY / "prometheus-operator"
    _, deployment, _ = yaml.load_all(DEPLOY / "kubernetes" / "streamforest.yaml")
    pod = deployment["spec"]["template"]
    monitor = yaml.load(folder / "pod-monitor.yaml")["spec"]
    (endpoint,) = monitor["podMetricsEndpoints"]
    assert monitor["selector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    assert endpoint["port"] in [port["name"] for port in pod["spec"]["containers"][0]["ports"]]

    alerts = (DEPLOY / "prometheus" / "alerts.yml").read_text()
    assert f'up{{job="{endpoint["relabelings"][0]["replacement"]}"}}' in alerts
    rule = yaml.load(subprocess.check_output([folder / "print-rule"], text=True))
    assert (rule["kind"], rule["spec"]) == ("PrometheusRule", yaml.load(alerts))


@pytest.fixture
def public_folder():
    with TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="only root can become another user")
def test_the_entry_command_compiles_nothing_as_a_user_who_can_write_nothing(broker, public_folder):
    subprocess.run([sys.executable, "-m", "streamforest.runtime.precompile"], check=True)
    # It may read all, since Python may be installed in root's home.
    reading = [f"--{kind}-caps=+dac_read_search" for kind in ("inh", "ambient")]
    prefix = [require_program("setpriv"), "--reuid=65534", "--regid=65534", "--clear-groups", *reading]
    topic, job = create_topic(broker, 4), YAML(typ="safe").load(DEPLOY / "compose" / "job.yaml")
    settings = {key: job[key] for key in ("time", "entity", "fields")}
    with subprocess.Popen([sys.executable, DEPLOY / "compose" / "generate.py", broker, topic]) as generator:
        try:
            with Service(
                public_folder,
                broker,
                topic,
                environment={"HOME": "/nonexistent", "NUMBA_DUMP_BYTECODE": "1"},
                prefix=prefix,
                **settings,
            ) as service:
                eventually(lambda: service.metric("records_total") >= 18_000)
                assert service.stop() == 0
        finally:
            generator.kill()
    assert [line for line in service.log.splitlines() if not line.startswith("{")] == []  # numba dumped nothing.
    assert any(
        json.loads(each.value())["reasons"][0]["field"] == "errors"
        for each in read_all(broker, f"{service.name}.incidents")
    )
