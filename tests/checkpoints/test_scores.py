"""Why a save has no score, and when the settings could give it one."""

import pytest

from collectord.checkpoints.advice import offset_setting
from collectord.checkpoints.layouts.layout import SaveLabel
from collectord.checkpoints.scores import Curve, score
from collectord.retention.claims import SeriesClaim, whole_claim
from collectord.retention.saves import Checkpoint, Identity, Save
from collectord.series.metrics import Metric
from collectord.series.points import Points

OFFSET = offset_setting("epoch")


@pytest.mark.parametrize(
    ("label", "logs_doubt", "note", "has_setting"),
    [
        (SaveLabel({}, {}, is_unplaced=True, setting=OFFSET), None, "not known to match", True),
        (SaveLabel({}, {}, is_unplaced=True, setting=OFFSET), "of the log", "of the log", False),
        (SaveLabel({}, {}, doubt="of its own", is_unplaced=True), "of the log", "of its own", False),
        (SaveLabel({}, {}), "of the log", "of the log", False),
        (SaveLabel({}, {}, is_unplaced=True), None, "not known to match", False),
        (None, None, "not known to match", False),
    ],
)
def test_an_offset_is_suggested_only_where_it_is_what_is_missing(label, logs_doubt, note, has_setting):
    save = Save([Checkpoint("a/1.pt", Identity(1, 1, 1))], "numbered", SeriesClaim(True), whole_claim("whole", ""))
    curve = Curve(Metric("val", "loss", "epoch", "min"), Points([1], [0.5]), doubt=logs_doubt)
    score([save], {save.path: label} if label else {}, curve)
    assert not save.score.holds and note in save.score.note
    assert ("checkpoint_offset" in save.score.setting) == has_setting
