"""Damages what our own parsers read, with bounds checks on. A group's targets share the time equally.

Checksums are made right again after the damage, or nothing would get past them.
"""

import argparse
import logging
import os
import sys
import time
import traceback
from dataclasses import dataclass
from pathlib import Path

# numba reads these when it is imported, and its cache does not tell checked kernels from others.
os.environ |= {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(Path(__file__).parent / "__pycache__" / "kernels")}

import numpy as np

from tests.fuzz.targets import GROUPS, TARGETS

_WARMING_SEEDS = 20  # They compile the kernels, and are not timed.


@dataclass
class Tally:
    seed: int
    n_inputs: int = 0
    n_refused: int = 0
    seconds: float = 0.0  # Of CPU.


class Fuzzer:
    def __init__(self, targets, first_seed):
        self.findings = set()
        self._attempts = {target.__name__: target() for target in targets}
        for name in self._attempts:
            for seed in range(_WARMING_SEEDS):
                self._attempt(name, seed)
        self.tallies = {name: Tally(first_seed) for name in self._attempts}

    def take_turn(self):
        name, tally = min(self.tallies.items(), key=lambda item: item[1].seconds)
        started = time.process_time()
        refusals = self._attempt(name, tally.seed)
        tally.seconds += time.process_time() - started
        tally.seed += 1
        tally.n_inputs += len(refusals)
        tally.n_refused += sum(refusals)

    def _attempt(self, name, seed):
        """Each kind of failure is shown once, and the search goes on."""
        try:
            return self._attempts[name](np.random.default_rng(seed))
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            finding = name, type(error), place.filename, place.lineno
            if finding not in self.findings:
                self.findings.add(finding)
                print(f"{name} fails with the seed {seed}:", traceback.format_exc(), sep="\n", flush=True)
            return []


def main():
    parser = argparse.ArgumentParser("python -m tests.fuzz", description=__doc__)
    parser.add_argument("target", choices=[*GROUPS, *TARGETS])
    parser.add_argument("seconds", type=float)
    parser.add_argument("--seed", type=int, default=_WARMING_SEEDS, help="the first one")
    options = parser.parse_args()
    logging.disable()
    fuzzer = Fuzzer(GROUPS.get(options.target) or [TARGETS[options.target]], options.seed)
    deadline = time.monotonic() + options.seconds
    while time.monotonic() < deadline:
        fuzzer.take_turn()
    for name, tally in fuzzer.tallies.items():
        print(
            f"{name}: {tally.n_inputs:,} inputs in {tally.seconds:.0f} s of CPU, of which {tally.n_refused:,} refused"
        )
    sys.exit(f"{len(fuzzer.findings)} kinds of failure" if fuzzer.findings else 0)


main()
