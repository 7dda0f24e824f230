import json
from uuid import uuid4

from click.testing import CliRunner

from streamforest.cli.main import main
from tests.streams import as_records, normal_rows

SPECIMENS = "tests.plugins.specimens"
SHORT_TIMEOUT = 1


def plugin(name, timeout="1m", **settings):
    return {"plugin": f"{SPECIMENS}:{name}", "settings": settings, "timeout": timeout}


def records(count, seed=0):
    return as_records(normal_rows(count, seed=seed))


def labelled(count, seed=0, above=0.0):
    X = normal_rows(count, seed=seed)
    return as_records(X, y=(X[:, 1] > above).tolist())


def write_module(folder, source):
    """Gives a name that no other test has imported."""
    name = f"mine_{uuid4().hex}"
    (folder / f"{name}.py").write_text(source)
    return name


def write_job(folder, **settings):
    path = folder / "job.yaml"
    path.write_text(json.dumps({"name": "test", "fields": ["f0", "f1", "f2", "f3"]} | settings))
    return path


def write_lines(path, lines):
    path.write_bytes(b"\n".join(lines))
    return path


def command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
