"""Taking over a partition: finding the checkpoint that its commit names, or the best that there is."""

import logging

import msgspec

from streamforest.errors import ModelError
from streamforest.online import state
from streamforest.online.incidents import Event
from streamforest.online.models import JOB_KINDS
from streamforest.online.processor import Processor
from streamforest.packing import unpack
from streamforest.runtime.checkpoints import MARK, Holding
from streamforest.runtime.kafka.shelf import Shelf, Shelved
from streamforest.runtime.kafka.source import Commit

log = logging.getLogger(__name__)


def recover(
    processor: Processor, partition: int, commit: Commit | None, shelf: Shelf, first_offset: int
) -> tuple[Holding, dict[int, int]]:
    """Load the partition into the processor. Also gives the positions in the label topic that its state belongs to."""
    written = [place for place in shelf.chunks if place.name.startswith(f"{partition}/")]
    holding = Holding(commit.offset if commit else first_offset, {commit}, written)
    whole = {place.name: place for place in shelf.whole(f"{partition}/")}
    checkpoints = [name for name in whole if "/checkpoint/" in name]
    is_ours = commit is not None and commit.metadata.startswith(MARK)
    named = f"{partition}/checkpoint/{commit.metadata.removeprefix(MARK)}" if commit else None
    if not checkpoints:
        if is_ours:
            log.error("the state of partition %d is gone from its topic, so it starts afresh", partition)
        return holding, {}

    part = _read(shelf, whole[named if named in checkpoints else checkpoints[-1]])
    holding.events = msgspec.convert(part["events"], list[Event])
    for name in whole.keys() & set(part["samples"]):
        state.absorb(processor, _read(shelf, whole[name]))
    is_reset = commit is not None and not is_ours
    if is_reset:
        log.warning(
            "the offset of partition %d has been reset from %d to %d", partition, part["offset"], holding.position
        )
    elif named not in checkpoints:
        # Any whole checkpoint is safe to start from, since it is written only after the results before it.
        log.warning("partition %d has no commit that names a checkpoint, so it resumes from its newest", partition)
        holding.position = part["offset"]

    if part["fingerprint"] != state.fingerprint(processor.job):
        log.warning("the job's fields have changed, so partition %d keeps its offset but learns afresh", partition)
    elif holding.position >= part["offset"]:  # Or else entities would count their records twice.
        state.restore(processor, partition, part)
        return holding, part.get("label_positions", {})
    holding.events += state.close_incidents(part)
    return holding, {}


def _read(shelf: Shelf, place: Shelved) -> state.Part:
    try:
        part: state.Part = unpack(shelf.read(place), JOB_KINDS)
    except ModelError as error:
        raise ModelError(f"cannot load the state {place.name}: {error}") from None
    return part
