"""The check that each stage must pass. A stage that is added to the pipeline is checked without more ado."""

from copy import copy, deepcopy
from itertools import pairwise

import numpy as np
import pytest

from streamforest.online.entities.pace import Pace
from streamforest.online.stage import Stage
from streamforest.online.step import DEFAULTS
from streamforest.online.stored.models import pack_part, unpack_part
from tests.online.stories import choose_cuts, make_processor, start, tell
from tests.online.test_invariance import run_at_once

KIND, SEED = "late classes", 7
NAMES = [stage.name for stage in make_processor(KIND).pipeline.stages]
NOT_BY_ROW = "absences", "silences"


def cut(step, first, end):
    piece = copy(step)
    piece.rows = step.rows.take(slice(first, end))
    for name, value in vars(step).items():  # The table is among them.
        if name in NOT_BY_ROW:
            setattr(piece, name, value[(first <= value["row"]) & (value["row"] < end)])
            getattr(piece, name)["row"] -= first
        elif isinstance(value, np.ndarray):
            setattr(piece, name, value[first:end].copy())
        elif isinstance(value, tuple):
            setattr(piece, name, value._make([None if each is None else each[first:end] for each in value]))
    return piece


def join(values):
    if isinstance(values[0], tuple):
        return values[0]._make(map(join, zip(*values, strict=True)))
    return np.concatenate(values) if isinstance(values[0], np.ndarray) else values[0]


def find_overwritten(before, after):
    """The columns in which something other than a default has changed."""

    def differs(one, other):
        return (one != other) & ((one == one) | (other == other))

    names = DEFAULTS.dtype.names
    return [
        name for name in names if (differs(before[name], DEFAULTS[name]) & differs(before[name], after[name])).any()
    ]


def read_tables(pipeline, but):
    return {
        stage.name: pack_part(stage.snapshot(pipeline.registry.find_share(0)))
        for stage in pipeline.stages
        if stage is not but
    }


def check_stage(pipeline, stage):
    """From now on the stage gets its rows in pieces, and between some of them has its state stored and restored."""
    random, process = np.random.default_rng(0), stage.process
    is_plain = type(stage).snapshot_shared is Stage.snapshot_shared and (stage.by_entity or stage.by_partition)
    blank = deepcopy(vars(stage)) if is_plain and stage is not pipeline.registry else None

    def restart():
        share = pipeline.registry.find_share(0)
        part, shared = (unpack_part(pack_part(each)) for each in (stage.snapshot(share), stage.snapshot_shared()))
        vars(stage).update(deepcopy(blank))  # So that whatever the snapshot lacks is lost.
        stage.reserve_partitions(1)
        stage.reserve_entities(pipeline.n_slots)
        stage.restore(share, part)
        stage.restore_shared(shared)

    def process_in_pieces(step):
        cuts = choose_cuts(random, len(step), 3)
        pieces = [cut(step, first, end) for first, end in pairwise(cuts)]
        others = read_tables(pipeline, but=stage)
        notices = []
        for first, piece in zip(cuts, pieces, strict=False):
            inputs = {name: value.tobytes() for name, value in vars(piece).items() if isinstance(value, np.ndarray)}
            del inputs["table"]
            before = piece.table.copy()
            process(piece)
            assert not find_overwritten(before, piece.table), "it changed its input"
            assert all(getattr(piece, name).tobytes() == data for name, data in inputs.items()), "it changed its input"
            notices += [(first + row, notice) for row, notice in pipeline.ledger.take_notices()]
        assert stage is pipeline.registry or read_tables(pipeline, but=stage) == others, "it changed another's state"
        for name in {"table", *vars(pieces[0]).keys() - vars(step).keys()}:
            for first, piece in zip(cuts, pieces, strict=False) if name in NOT_BY_ROW else ():
                getattr(piece, name)["row"] += first
            setattr(step, name, join([getattr(piece, name) for piece in pieces]))
        if blank and random.random() < 0.3:
            restart()
        pipeline.ledger._notices = notices

    stage.process = process_in_pieces


def run_checked(name):
    processor = start(KIND, tell(SEED))
    (stage,) = (stage for stage in processor.pipeline.stages if stage.name == name)
    check_stage(processor.pipeline, stage)
    return processor.process(tell(SEED).records), processor.take_events()


@pytest.mark.parametrize("name", NAMES)
def test_a_stage_owns_its_state_and_takes_rows_in_any_pieces(name):
    is_same = run_checked(name) == run_at_once(KIND, SEED)[:2]
    assert is_same


def test_the_check_finds_a_stage_that_looks_at_its_whole_step(monkeypatch):
    def process(self, step, process=Pace.process):
        process(self, step)
        step.intervals[:] = step.intervals.mean()

    monkeypatch.setattr(Pace, "process", process)
    is_same = run_checked(Pace.name)[0] == start(KIND, tell(SEED)).process(tell(SEED).records)
    assert not is_same
