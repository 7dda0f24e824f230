"""scikit-learn's own tests of its forests and bagging, from the installed package, with our classes in their place.

Arguments go to pytest, as in `-k oob --tb=short`.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import pytest
import sklearn.ensemble
import sklearn.tree

import streamforest
from benchmarks.common import Targets

MODULES = ["test_iforest", "test_forest", "test_bagging"]


class Tally:
    """A pytest plugin that counts the cases of each module and test."""

    def __init__(self):
        self.passed = Counter()
        self.run = Counter()
        self.failed = Counter()
        self.causes = {}

    def pytest_runtest_logreport(self, report):
        if report.when != "call" and not report.failed:
            return
        path, test = report.nodeid.split("::", 1)
        module = Path(path).stem
        self.run[module] += 1
        self.passed[module] += report.passed
        if report.failed:
            name = f"{module}.{test.partition('[')[0]}"
            self.failed[name] += 1
            self.causes[name] = report.longrepr.reprcrash.message.splitlines()[0]


def swap_classes():
    """Only the public names change, so scikit-learn's other estimators go on using its own trees."""
    for package in (sklearn.ensemble, sklearn.tree):
        for name in set(package.__all__) & set(streamforest.__all__):
            setattr(package, name, getattr(streamforest, name))


def main():
    swap_classes()
    package = Path(sklearn.__file__).parent
    paths = [str(package / "ensemble" / "tests" / f"{module}.py") for module in MODULES]
    tally = Tally()
    with tempfile.NamedTemporaryFile(suffix=".ini") as no_settings:  # Ours are not for these tests.
        options = ["-c", no_settings.name, "--rootdir", str(package), "--confcutdir", str(package)]
        quiet = ["-q", "--tb=no", "-rN", "--disable-warnings", "-p", "no:cacheprovider"]
        pytest.main([*options, *quiet, *paths, *sys.argv[1:]], [tally])
    for name, count in tally.failed.items():
        print(f"{count:3} {name}: {tally.causes[name][:110]}")
    for module, count in tally.run.items():
        print(f"{module}: {tally.passed[module]} of {count}")
    print(f"scikit-learn {sklearn.__version__}: {tally.passed.total()} of {tally.run.total()} pass")
    targets = Targets()
    targets.at_least("share of tests that pass", tally.passed.total() / tally.run.total(), 0.8)
    targets.finish()


if __name__ == "__main__":
    main()
