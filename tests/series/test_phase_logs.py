"""A log that only its name shows to be of held-out data."""

import pytest

from tests.support import read, values


def lines(form, epochs=(1, 2, 3)):
    return "".join(form.replace("N", str(epoch)) + "\n" for epoch in epochs)


@pytest.mark.parametrize("name", ["val", "eval", "test"])
def test_its_rows_stay_apart_from_the_trainings_as_a_guess(root, name):
    files = {"train.log": lines("Epoch N loss 0.N"), f"{name}.log": lines("Epoch N loss 1.N")}
    entry, reading = read(root, files)
    assert values(entry, "metrics.loss") == {1: 0.1, 2: 0.2, 3: 0.3}
    assert values(entry, f"{name}.loss") == {1: 1.1, 2: 1.2, 3: 1.3}
    assert (reading.metric.name, bool(reading.metric.guess), reading.problems) == (f"{name}.loss", True, ())


def test_rows_with_no_position_count_beside_the_trainings(root):
    entry, _ = read(root, {"train.log": lines("Epoch N loss 0.N"), "val.log": lines("acc: 0.N")})
    assert entry["val"]["acc"] == [0.1, 0.2, 0.3]


@pytest.mark.parametrize(
    "other", [lines("Epoch N loss 0.N"), lines("Epoch N loss 0.N", (4, 5)), lines("Epoch N acc 0.N")]
)
def test_a_copy_a_sequel_and_other_measures_join_the_trainings(root, other):
    entry, _ = read(root, {"train.log": lines("Epoch N loss 0.N"), "test.log": other})
    assert list(entry["run"]["axes"]) == ["metrics"]


def test_the_trainings_own_validation_stays_its_metric(root):
    entry, reading = read(root, {"train.log": lines("Epoch N val_loss 0.N"), "test.log": lines("Epoch N val_loss 1.N")})
    assert values(entry, reading.metric.name) == {1: 0.1, 2: 0.2, 3: 0.3}
    assert values(entry, "test.val_loss") == {1: 1.1, 2: 1.2, 3: 1.3}


def test_the_names_may_be_spelled_otherwise(root):
    entry, _ = read(root, {"train.log": lines("Epoch N train_loss 0.N"), "val.log": lines("Epoch N | Loss: 1.N")})
    assert values(entry, "val.Loss") == {1: 1.1, 2: 1.2, 3: 1.3}
