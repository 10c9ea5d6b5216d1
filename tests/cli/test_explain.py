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


def test_it_offers_checkpoints_that_lie_among_the_results(root):
    write(root / "a/log.txt", "step 500 val_loss 0.9\nstep 1000 val_loss 0.4\n")
    for step in (500, 1000):
        write(root / f"a/results/model_{step:05}.safetensors", weights())
    (setting,) = (setting for setting in advice(root) if "checkpoints" in setting)
    cli("collect", "--config", configure(root, f"[sweep.layout]\n{setting.lstrip('# ')}\n"))
    assert entries(root)["a"]["run"]["best"]["checkpoint"].endswith("results/model_01000.safetensors")


def trained(root, line, name, epochs=range(1, 5)):
    """`line` and `name` give an epoch's. Each epoch takes ten minutes."""
    write(root / "a/train.log", "".join(line(n) + "\n" for n in epochs), age=HOUR)
    for n in epochs:
        write(root / "a" / name(n), weights(), age=HOUR + 600 * (epochs[-1] - n))


def follow(root, mend):
    """Take the # off one piece of advice, and prune under it. Returns the saves that are left."""
    lines = f"[{mend['table']}]\n".replace("[sweep]", "") + mend["setting"].replace("# ", "")
    cli("prune", "--config", configure(root, '[retention]\nkeep_best = 1\nmin_age = "0s"', lines))
    return sorted(path.name for path in (root / "a").rglob("*.safetensors"))


def about(root, key):
    return [mend for mend in explained(root)["settings"] if mend["setting"].lstrip("# ").startswith(key)]


LOSSES, SCORES = (0, 0.91, 0.42, 0.63, 0.74), (0, 0.55, 0.66, 0.88, 0.77)
BY_EPOCH = "epoch_{}.safetensors".format


@pytest.mark.parametrize(("choice", "best"), [(0, 3), (1, 2), (2, 1)])
def test_among_equal_measures_the_user_chooses_and_is_told_what_each_keeps(root, choice, best):
    trained(root, lambda n: f"epoch: {n}, train: 0.{9 - n}, valid: {LOSSES[n]}, valid_acc: {SCORES[n]}", BY_EPOCH)
    printed = cli("explain", "a", root).stdout.partition("for sweep.toml\n")[2]
    assert not any(tomllib.loads(printed)["sweep"].values())
    config = configure(root, "[retention]\nkeep_best = 1")
    assert "metric = " not in cli("prune", "--dry-run", "--config", config).stdout
    mend = about(root, "metric")[choice]
    assert mend["gap"].endswith(f"would keep {BY_EPOCH(best)}")
    assert follow(root, mend) == [BY_EPOCH(best), BY_EPOCH(4)]


def test_what_one_run_shows_of_its_scripts_choice_counts_for_a_run_that_was_killed(root):
    def line(n):
        return f"epoch {n}/5 val_loss {LOSSES[n]} val_acc {SCORES[n]}"

    trained(root, line, BY_EPOCH)
    write(root / "b/train.log", "".join(line(n) + "\n" for n in range(1, 5)) + "Best val accuracy: 0.88\n", age=HOUR)
    assert len(follow(root, {"table": "sweep", "setting": ""})) == 4
    (mend,) = about(root, "metric")
    assert follow(root, mend) == [BY_EPOCH(3), BY_EPOCH(4)]


def test_a_measure_of_samples_is_a_choice_beside_the_validation_loss(root):
    trained(root, lambda n: f"epoch {n} val_loss {LOSSES[n]} FID {20 - n}.5", BY_EPOCH)
    assert [mend["setting"] for mend in about(root, "metric")] == [
        '# metric = "metrics.val_loss"',
        '# metric = "metrics.FID"',
    ]


def test_a_score_that_only_the_names_state_is_a_choice(root):
    trained(root, lambda n: f"epoch {n} loss 0.{9 - n}", lambda n: f"epoch_{n}_dice_{SCORES[n]}.safetensors")
    (mend,) = about(root, 'metric = "dice"')
    assert follow(root, mend) == ["epoch_3_dice_0.88.safetensors", "epoch_4_dice_0.77.safetensors"]


def test_steps_that_count_epochs_get_an_offset_that_works(root):
    trained(root, lambda n: f"epoch {n} loss 0.{9 - n}", BY_EPOCH)
    rows = "".join(f"{n - 1},{LOSSES[n]}\n" for n in range(1, 5))
    write(root / "a/metrics.csv", "step,val_loss\n" + rows, age=HOUR)
    (mend,) = about(root, "checkpoint_unit")
    assert "val_loss was 0.74" in mend["gap"]
    assert follow(root, mend) == [BY_EPOCH(2), BY_EPOCH(4)]


@pytest.mark.parametrize(
    "line",
    [
        lambda n: f"step {n}00 val_loss {LOSSES[n]}",
        lambda n: f"step {n}00 val_score {LOSSES[n]}",
        lambda n: f"epoch {n} loss 0.{9 - n}\nResults ----\nmAP: {SCORES[n]}",
    ],
    ids=["other unit", "other unit and a guess", "no position"],
)
def test_where_no_setting_would_score_the_saves_none_is_advised(root, line):
    trained(root, line, BY_EPOCH)
    assert explained(root)["checkpoints"][1].endswith("no setting is known to mend that")
    assert not about(root, "checkpoint_unit") and not about(root, "regex")
    plan = json.loads(
        cli("prune", "--dry-run", "--json", "--config", configure(root, "[retention]\nkeep_best = 1")).stdout
    )
    assert {row["claims"]["score"]["setting"] for row in plan[0]["checkpoints"]} == {None}


@pytest.mark.parametrize("name", ["final_2031-03-04_10-0{}-00.safetensors", "net-{0}-{0}{0}7.safetensors"])
def test_no_pattern_is_advised_that_would_make_no_series_or_a_false_one(root, name):
    trained(root, lambda n: f"step {n}000 val_loss {LOSSES[n]}", name.format)
    config = configure(root, "[retention]\nkeep_best = 1")
    assert "checkpoints = " not in cli("prune", "--dry-run", "--config", config).stdout
    assert "4 in no series" in explained(root)["checkpoints"][1] and not about(root, "checkpoints")


def test_an_end_line_that_the_script_may_never_print_is_only_a_comment(root):
    write(root / "a/train.log", ROWS, age=5 * HOUR)
    assert '# done_text = "Training complete"' in advice(root)


def test_text_from_a_log_stays_text(root):
    write(
        root / "a/train.log",
        ROWS + "\x1b]0;title\x07Saving [bold] val_loss 0.4 at epoch 2 api_key=abcdef0123456789abcdef\n",
    )
    said = cli("explain", "a", root).stdout
    assert "[bold]" in said and "\x1b" not in said and "abcdef0123" not in said
