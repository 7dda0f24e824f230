"""What `streamforest score` does."""

import sys
from pathlib import Path

from streamforest.cli.sources import Reporter, open_input
from streamforest.job import Job
from streamforest.runtime.offline.model_files import load_processor
from streamforest.runtime.offline.replay import read_records, replay_batches


def score_file(model: Path, path: str, job: Job | None) -> None:
    processor = load_processor(model, job)
    processor.learns = False
    reporter = Reporter(processor)
    with open_input(path, "Scoring") as file:
        replay_batches(
            processor, read_records(processor.job, file, keeps_order=True), sys.stdout.buffer, reporter.observe
        )
    sys.stdout.flush()
    reporter.finish()
