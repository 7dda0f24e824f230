"""Real replicas on a simulated cluster, through 10,000 crashes, rebalances and lost acknowledgements."""

import argparse
import itertools
import time
from collections import Counter
from contextlib import nullcontext

from benchmarks.common import Targets, print_header, print_row
from tests.faults.simulated.bugs import BUGS
from tests.faults.simulated.simulation import FAULTS, Simulation

_FAULTS_PER_SEED = 500  # Enough for incidents to open and close among them, and few enough to repeat in a moment.


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0, help=f"the first; each has {_FAULTS_PER_SEED} faults")
    parser.add_argument("--plant", choices=BUGS, help="a bug that must be found")
    options = parser.parse_args()
    faults = Counter()
    n_findings = 0
    print_header("seed", "results", "illnesses", "findings", "digest")
    with BUGS[options.plant].planting if options.plant else nullcontext():
        for seed in itertools.count(options.seed):
            report = Simulation(seed).run(min(_FAULTS_PER_SEED, options.faults - faults.total()))
            examples = "; ".join(map(": ".join, dict(reversed(report.findings)).items()))
            print_row(seed, report.n_records, report.n_illnesses, examples or "none", report.digest[:12])
            faults += report.faults
            n_findings += len(report.findings)
            if faults.total() >= options.faults:
                break
    print_header("step", *FAULTS)
    for step in FAULTS["crash"]:
        print_row(step, *(faults[kind, step] for kind in FAULTS))
    print(f"\n{faults.total():,} faults in {time.process_time():.0f} s of CPU")
    targets = Targets()
    targets.at_most("findings", n_findings, 0)
    targets.finish()


if __name__ == "__main__":
    main()
