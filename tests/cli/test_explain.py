import json
import re
import tomllib

import pytest

from collectord.views.mending import pattern_for
from tests.support import HOUR, cli, configure, entries, values, weights, write, write_training

ROWS = "".join(f"epoch={epoch} val_loss={loss}\n" for epoch, loss in ((1, 0.9), (2, 0.4)))


def explained(root, *arguments):
    return json.loads(cli("explain", "a", *(arguments or [root]), "--json").stdout)


def mended(root):
    """Put the settings that `explain` prints into sweep.toml, and collect with them."""
    text = cli("explain", "a", root).stdout.partition("for sweep.toml\n")[2]
    assert tomllib.loads(text)
    cli("collect", "--config", configure(root, text.replace("[sweep]", "")))
    return entries(root)["a"]


def test_it_lists_what_was_read_and_what_was_passed_over(root):
    write(root / "a/train.log", ROWS + "Saving best model with val_loss 0.4 at epoch 2\n")
    write(root / "a/config.yaml", "epochs: 2\n")
    write(root / "a/notes.txt", "try a lower rate\n")
    write(root / "a/curve.dat", "step 1 acc 0.5\nstep 2 acc 0.7\n")
    said = explained(root)
    assert said["read"] == [{"path": "a/train.log", "rows": {"metrics": 2}}, {"path": "a/config.yaml", "rows": {}}]
    assert [file["path"] for file in said["passed_over"]] == ["a/curve.dat", "a/notes.txt"]
    assert [line["example"] for line in said["unread"]] == ["Saving best model with val_loss 0.4 at epoch 2"]
    assert said["metric"][0].startswith("metrics.val_loss, lower is better")
    assert said["state"][0] == "done: it reached its plan"
    assert not (root / "sweep.json").exists()


def test_its_settings_bring_in_a_file_that_was_passed_over(root):
    write(root / "a/train.log", "starting\n")
    write(root / "a/curve.dat", ROWS)
    assert values(mended(root), "metrics.val_loss") == {1: 0.9, 2: 0.4}


def test_its_settings_name_a_metric_that_is_not_known(root):
    write(root / "a/train.log", "step=1 energy=3.5\nstep=2 energy=2.5\n", age=5 * HOUR)
    assert mended(root)["run"]["best"]["value"] == 2.5


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("tick 12 :: loss ~ 0.25", {"tick": "12", "loss": "0.25"}),
        ("2031-03-04 10:00:07,120 INFO #40 => acc is 7.5e-1 (ok)", {"step": "40", "acc": "7.5e-1"}),
        ("7) loss 0.5, loss 0.6", {"step": "7", "loss": "0.5"}),
    ],
)
def test_a_suggested_pattern_reads_its_own_line(line, expected):
    assert re.search(pattern_for(line), line).groupdict() == expected


def advice(root):
    return [mend["setting"] for mend in explained(root)["settings"]]


def test_settings_that_could_cost_a_checkpoint_are_only_comments(root):
    write_training(root / "a", "".join(f"epoch {n} loss 0.{9 - n}\n" for n in range(1, 6)))
    assert advice(root) == ['# metric = "metrics.loss"', "# total = 5"]


def test_it_advises_the_measure_that_the_script_saves_its_best_by(root):
    write(
        root / "a/train.log", "".join(f"epoch {n}/3 val_loss 1.{n} val_acc 0.{n}\nNew best model\n" for n in (1, 2, 3))
    )
    assert advice(root) == ['metric = "metrics.val_acc"']


def test_the_goal_of_the_loss_is_not_advised_for_another_measure(root):
    rows = (f"epoch {n}/3 val_loss 1.{n} val_score 0.{n}\nBest val score: 0.{n}\n" for n in (1, 2, 3))
    write(root / "a/train.log", "".join(rows))
    assert advice(root) == ['metric = "metrics.val_score"', '# goal = "min"']


def test_an_offset_is_told_in_the_count_of_the_file_that_has_the_rows(root):
    write(root / "a/metrics.csv", "epoch,loss,val_loss\n" + "".join(f"{n},1.{n},0.{n}\n" for n in range(10)), age=HOUR)
    write(root / "a/config.yaml", "epochs: 10\n")
    for epoch in (5, 10):
        write(root / f"a/epoch_{epoch}.safetensors", weights(), age=HOUR + 100 * (10 - epoch))
    (mend,) = (mend for mend in explained(root)["settings"] if "offset" in mend["setting"])
    assert mend["setting"].endswith("= -1") and "at epoch 9 of metrics.csv" in mend["gap"]


def test_it_offers_checkpoints_that_lie_among_the_logs(root):
    write(root / "a/log/log.txt", "step 500 val_loss 0.9\nstep 1000 val_loss 0.4\n")
    for step in (500, 1000):
        write(root / f"a/log/model_{step:05}.safetensors", weights())
    (setting,) = (setting for setting in advice(root) if "checkpoints" in setting)
    cli("collect", "--config", configure(root, f"[sweep.layout]\n{setting.lstrip('# ')}\n"))
    assert entries(root)["a"]["run"]["best"]["checkpoint"].endswith("log/model_01000.safetensors")


def test_text_from_a_log_stays_text(root):
    write(
        root / "a/train.log",
        ROWS + "\x1b]0;title\x07Saving [bold] val_loss 0.4 at epoch 2 api_key=abcdef0123456789abcdef\n",
    )
    said = cli("explain", "a", root).stdout
    assert "[bold]" in said and "\x1b" not in said and "abcdef0123" not in said
