"""Each feature, through each interface, beside its fastest peer, in one run."""

import argparse

from benchmarks import events, producers
from benchmarks.common import Targets
from benchmarks.speed import commands, estimators, topics

PARTS = {
    "estimators": estimators.compare,
    "topics": topics.compare,
    "producers": producers.compare,
    "events": events.measure_speed,
    "commands": commands.compare,
    "histories": commands.compare_histories,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--only", choices=PARTS)
only, targets = parser.parse_args().only, Targets()
for name, compare in PARTS.items():
    if only in (None, name):
        compare(targets)
targets.finish()
