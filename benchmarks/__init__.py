"""Measurements beside peers. Each module runs as `python -m benchmarks.NAME`, and fails if it misses a target."""

import logging
import os

logging.getLogger("streamforest").setLevel(logging.ERROR)
for _library in ("OMP", "OPENBLAS", "MKL"):
    os.environ[f"{_library}_NUM_THREADS"] = "1"
