"""Each feature, through each interface, beside its fastest peer, in one run."""

import argparse

from benchmarks.common import Targets
from benchmarks.speed import commands, estimators, topics

PARTS = {"estimators": estimators, "topics": topics, "commands": commands}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--only", choices=PARTS)
only, targets = parser.parse_args().only, Targets()
for name, part in PARTS.items():
    if only in (None, name):
        part.compare(targets)
targets.finish()
