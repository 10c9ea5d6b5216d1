"""A series that only its pace has proven, as it is pruned while it grows and after a rerun."""

import time

import pytest

from collectord.checkpoints.log import LoggedSeries
from collectord.checkpoints.pace import units_in_step
from collectord.pruning.options import PruneOptions
from collectord.series.streams import Axis, Series, Stream
from tests.checkpoints.layouts.building import Run
from tests.checkpoints.layouts.paced import ALL, KINDS, NAMES, RECORDS, train
from tests.checkpoints.layouts.test_layouts import one_pass
from tests.support import configure


def pruned(root, saved):
    """The epochs whose saves are left."""
    one_pass(configure(root, '[slurm]\nenabled = false\n[retention]\nmin_age = "0s"\nkeep_best = 1'), PruneOptions())
    return [epoch for epoch, path in saved.items() if (root / path).exists()]


@pytest.mark.parametrize("kind", KINDS)
def test_pruned_after_every_epoch_it_keeps_the_best_and_the_newest(root, kind):
    run, saved = Run(root.parent), {}
    for epoch in ALL:
        saved |= train(run, NAMES[kind], epochs=[epoch])
        left = pruned(root, saved)
        assert max(n for n in RECORDS if n <= epoch) in left and (epoch in left or epoch == ALL[-1])
    assert set(left) <= {6, 12}


@pytest.mark.parametrize("kind", ["stamp", "final", "best"])
@pytest.mark.parametrize("saving", [[8], [7, 8], [7, 8, 9, 10]])
def test_what_pruning_left_of_one_training_outlasts_the_next(root, kind, saving):
    """The next saves only later epochs, and by its log the one that is left would be the worst."""
    run = Run(root.parent)
    first = train(run, NAMES[kind])
    left = pruned(root, first)
    assert 6 in left and len(left) < 3
    if 12 in left:
        (root / first[12]).unlink()
    epochs = range(1, saving[-1] + 1)
    train(run, NAMES[kind], saving, epochs, fresh=True, line=lambda n: f"Epoch {n}/12 val_loss {9 - n / 2}")
    assert 6 in pruned(root, first)


@pytest.mark.parametrize(("zone", "is_pruned"), [(0, True), (9, True), (3, False)])
def test_a_time_of_writing_is_in_the_local_zone_or_in_utc(root, monkeypatch, zone, is_pruned):
    try:
        monkeypatch.setenv("TZ", f"NODE-{zone}")
        time.tzset()
        saved = train(Run(root.parent), NAMES["stamp"])
        monkeypatch.setenv("TZ", "LOGIN-9")
        time.tzset()
        assert pruned(root, saved) == ([6] if is_pruned else list(ALL))
    finally:
        monkeypatch.undo()
        time.tzset()


@pytest.mark.parametrize(("began", "units"), [(50, ["epoch"]), (350, []), (900, ["epoch"])])
def test_a_log_that_is_younger_than_the_saves_is_not_theirs_unless_it_is_a_copy(began, units):
    log = LoggedSeries(Series({"metrics": Stream(Axis("epoch"), {"epoch": [1, 2, 3, 4]})}), written=400)
    log.began = began
    assert units_in_step([(n, 100 * n) for n in (1, 2, 3, 4)], log, None, was_series=False) == units
