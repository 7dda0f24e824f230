"""What `streamforest score` does."""

import sys
from pathlib import Path

from streamforest.cli.sources import Reporter, open_input
from streamforest.errors import ModelError
from streamforest.job import Job
from streamforest.online.processor import Processor
from streamforest.runtime.offline.model_files import load_processor
from streamforest.runtime.offline.replay import read_records, replay_batches


def score_file(model: Path, path: str, job: Job | None) -> None:
    processor = load_processor(model, job)
    processor.learns = False
    _require_embedding(processor)
    reporter = Reporter(processor)
    with open_input(path, "Scoring") as file:
        replay_batches(
            processor, read_records(processor.job, file, keeps_order=True), sys.stdout.buffer, reporter.observe
        )
    sys.stdout.flush()
    reporter.finish()


def _require_embedding(processor: Processor) -> None:
    """Nothing is learnt here, so none would ever be grown."""
    pipeline = processor.pipeline
    has_pushed = any(model.pushed.role == "embedding" for model in pipeline.pushed)
    if processor.job.output.embedding and not (pipeline.learner.embedding.current or has_pushed):
        raise ModelError("the job asks for `output.embedding`, but the model has none: use `streamforest fit`")
