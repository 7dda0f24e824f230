import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parent.parent
OF_THE_CALLER = {"pandas", "polars"}  # Imported only to handle a frame that the caller has made with it.


def normalise(name):
    return re.sub(r"[-_.]", "-", name).lower()


def imported_packages():
    for path in (ROOT / "streamforest").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.partition(".")[0]


def test_every_imported_package_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    requirements = project["dependencies"] + extras["avro"] + extras["msk"] + extras["protobuf"]
    declared = {normalise(re.match(r"[\w.-]+", requirement)[0]) for requirement in requirements}
    providers = packages_distributions()
    packages = set(imported_packages()) - sys.stdlib_module_names - {"streamforest"} - OF_THE_CALLER
    assert [package for package in packages if declared.isdisjoint(map(normalise, providers[package]))] == []
