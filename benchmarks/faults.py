"""Every fault, four times over, on three real brokers with two or three replicas under load."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common import Targets, print_header, print_row
from tests.faults.suite import FAULTS, Suite
from tests.kafka_support import start_kafka


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=4)
    rounds, targets = parser.parse_args().rounds, Targets()
    with start_kafka("--nodes", "3", "--revive") as cluster, tempfile.TemporaryDirectory() as folder:
        verdict = Suite(Path(folder), *cluster).run(FAULTS * rounds)
    print_header("fault", "median seconds to resume", "longest")
    for fault, seconds in zip(FAULTS, np.reshape(verdict.seconds_to_resume, (rounds, -1)).T, strict=True):
        print_row(fault.replace("_", " ").replace(":", " "), f"{np.median(seconds):.0f}", f"{seconds.max():.0f}")
    print(f"\n{len(FAULTS) * rounds} faults, {verdict.records:,} records, {verdict.duplicates:,} duplicates")
    targets.at_most("records lost", verdict.lost, 0)
    targets.at_most("incidents left open", verdict.unclosed, 0)
    targets.finish()


if __name__ == "__main__":
    main()
