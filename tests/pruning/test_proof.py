"""The four claims, through the command."""

import json
import os
import shutil
import subprocess

import pytest

import collectord
from tests.support import (
    HOUR,
    append,
    cli,
    collect,
    configure,
    entries,
    epoch_lines,
    launch_lines,
    prune,
    pycls_run,
    set_age,
    values,
    verdicts,
    weights,
    write,
)

NONE = 'keep = "none"'


def run(folder, log, names):
    """Saves ten minutes apart, the last just after the log's last line."""
    write(folder / "train.log", log, age=HOUR + 1)
    for back, name in enumerate(reversed(names)):
        write(folder / name, weights(), age=HOUR + 600 * back)


def epochs(losses, total=None, first=1):
    return "".join(
        f"Epoch {epoch}/{total or len(losses)} loss 1.0 val_loss {loss}\n" for epoch, loss in enumerate(losses, first)
    )


def left(folder):
    return sorted(path.name for path in folder.glob("*.pt"))


STEPS = "".join(f"Step {step}/10 loss 0.{20 - step}\n" for step in range(1, 11))
FIRST_BATCHES = "".join(f"Epoch {epoch}/3 batch 0/50 loss 0.{9 - epoch}\n" for epoch in (1, 2, 3))
ALL = ["epoch_1.pt", "epoch_2.pt", "epoch_3.pt"]


@pytest.mark.parametrize(
    ("log", "names", "kept"),
    [
        (STEPS, ["step_5.pt", "step_10.pt"], ["step_10.pt"]),
        (STEPS + "Training complete\n", ["step_5.pt", "step_10.pt"], []),
        ("Namespace(max_steps=10, seed=1)\n" + STEPS, ["step_5.pt", "step_10.pt"], []),
        (FIRST_BATCHES, ALL[:2], ["epoch_2.pt"]),
        (epochs([3, 2, 1]), ALL, []),
        (epochs([3, 2, 1]) + "Received SIGTERM, exiting\n", ALL, ["epoch_3.pt"]),
        (epochs([3, 2, 1], 9) + "Training complete\n", ALL, ["epoch_3.pt"]),
        (epochs([1, 2, 3], 9) + "Early stopping at epoch 3\n", ALL, []),
        (epochs([1, 2, 3], 9) + "EarlyStopping counter: 2 out of 7\n", ALL, ["epoch_3.pt"]),
        (epochs([1, 2], 9) + "Early stopping at epoch 2\n" + epochs([3], 9, 3), ALL, ["epoch_3.pt"]),
        (epochs([3, 2, 1], 2), ALL, ["epoch_3.pt"]),
        (epochs([1, 2, 3], 9) + "Early stopping at step 1 due to reaching max kl: 0.01\n", ALL, ["epoch_3.pt"]),
        (epochs([1, 2], 9) + "Early stopping\n" + epochs([3], 9, 3) + "Early stopping\n", ALL, ["epoch_3.pt"]),
        (epochs([3, 2, 1]) + "Training complete\nNamespace(epochs=20, seed=1)\n", ALL, ["epoch_3.pt"]),
        (epochs([3, 2, 1]) + "Pre-training complete\nStarting fine-tuning\n", ALL, ["epoch_3.pt"]),
    ],
)
def test_the_resume_point_goes_only_on_two_signs_of_the_end(root, log, names, kept):
    run(root / "a", log, names)
    prune(root, NONE)
    assert left(root / "a") == kept


def test_the_users_word_is_enough(root):
    run(root / "a", STEPS, ["step_5.pt"])
    write(root / "a/DONE", "")
    prune(root, NONE, sweep='[sweep.layout]\ndone_file = "DONE"')
    assert left(root / "a") == []


def test_a_run_stays_over_once_its_final_save_has_gone(root):
    policy = "keep_last = 1\nkeep_best_runs = 1\n[retention.done]\nkeep_best = 2"
    run(root / "a", epochs([2, 3, 4]), ALL)
    for _ in range(2):
        prune(root, policy)
        assert left(root / "a") == ALL[:2]
    run(root / "b", epochs([1, 3, 4]), ALL)
    prune(root, policy)
    assert (left(root / "a"), left(root / "b")) == ([], ALL[:2])


def test_a_run_that_only_looks_done_keeps_what_either_set_of_rules_would(root):
    run(root / "a", "", ALL)
    # It is killed between its last row and its last save.
    write(root / "a/train.log", epochs([1, 2, 3, 4]), age=HOUR - 600)
    prune(root, "keep_last = 1\n[retention.done]\nkeep_best = 1")
    assert left(root / "a") == ["epoch_1.pt", "epoch_3.pt"]


def test_a_save_is_pinned_removed_and_restored_as_one(root):
    names = [f"{part}_step{step}.pt" for step in (10, 20, 30) for part in ("model", "optimizer")]
    run(root / "a", "step=30 loss=1\n", names)
    cli("collect", root)
    cli("pin", root, "a/optimizer_step20.pt")
    rows = verdicts(root, "keep_last = 1")
    assert [(row["verdict"], row["save"]) for path, row in rows.items() if "10" in path] == [
        ("trash", "a/model_step10.pt")
    ] * 2
    prune(root, "keep_last = 1")
    assert left(root / "a") == sorted(names[2:])
    cli("restore", root, "a/optimizer_step10.pt")
    assert left(root / "a") == sorted(names)


def test_the_dry_run_says_what_is_missing_and_its_advice_works(root):
    run(root / "a", "step=300 loss=1\n", ["mine_7.pt", "mine_8.pt"])
    printed = prune(root, "keep_last = 1", "--dry-run").stdout
    assert all(f"missing {claim}" in printed for claim in ("series", "over"))
    claims = verdicts(root, "keep_last = 1")["a/mine_7.pt"]["claims"]
    assert {name: claim["holds"] for name, claim in claims.items()} == {
        "series": False,
        "whole": True,
        "score": False,
        "over": False,
    }
    prune(root, "keep_last = 1", sweep=claims["series"]["setting"].replace("] ", "]\n", 1))
    assert left(root / "a") == ["mine_8.pt"]


def test_large_files_that_are_not_understood_are_listed(root):
    run(root / "a", epochs([1]) + "#" * 2_000_000 + "\n", ["epoch_1.pt"])
    write(root / "a/export/model.gguf", bytes(3_000_000))
    for number in range(3):
        write(root / f"a/chunks/{number}.dat", bytes(400_000))
    write(root / "a/small.dat", bytes(1000))
    (plan,) = json.loads(prune(root, NONE, "--dry-run", "--json").stdout)
    assert [(item["path"], item["bytes"]) for item in plan["not_understood"]] == [
        ("a/chunks/", 1_200_000),
        ("a/export/model.gguf", 3_000_000),
    ]
    assert "a/export/model.gguf" in prune(root, NONE, "--dry-run").stdout
    assert "a/export/model.gguf" in cli("show", root, "a").stdout


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a/latest", "epoch_1.pt"),
        ("a/best.txt", "\ufeff1\r\n"),
        ("a/best.txt", "best epoch: 1\n".encode("utf-16")),
        ("a/best.json", '{"epoch": 1, "val_loss": 0.3}'),
        ("a/notes.txt", "Table 2 is from C:\\runs\\a\\epoch_1.pt."),
        ("best_model.txt", "a/epoch_1.pt\n"),
    ],
)
def test_what_a_small_file_names_stays(root, name, text):
    for folder in "ab":
        run(root / folder, epochs([3, 2, 1]), ALL)
    write(root / name, text)
    prune(root, "keep_last = 1")
    assert (left(root / "a"), left(root / "b")) == (["epoch_1.pt", "epoch_3.pt"], ["epoch_3.pt"])


def test_a_score_in_a_name_that_is_not_the_logs_voids_the_series(root):
    run(
        root / "a",
        epochs([3.0, 1.0, 2.0]),
        [f"epoch{n}_val_loss{v}.pt" for n, v in ((1, "3.00"), (2, "5.00"), (3, "2.00"))],
    )
    assert {(row["score"], row["verdict"]) for row in verdicts(root, "keep_best = 1").values()} == {(None, "keep")}


def test_scores_that_only_names_state_rank_the_saves_and_outlive_them(root):
    scores = {1: 0.61, 2: 0.93, 3: 0.85}
    log = "".join(f"Epoch {epoch}/3 loss 1.0\n" for epoch in scores)
    run(root / "a", log, [f"epoch{epoch}_val_acc{score}.pt" for epoch, score in scores.items()])
    prune(root, "keep_best = 1")
    assert left(root / "a") == ["epoch2_val_acc0.93.pt"]
    assert values(collect(root, "--no-cache")["a"], "checkpoints.val_acc") == scores


@pytest.mark.parametrize("cursors", ["kept", "lost"])
@pytest.mark.parametrize("log", [launch_lines(3, 4), launch_lines(9, 4) + epoch_lines(4, 9, 50), ""])
def test_a_folder_that_is_used_again_inherits_nothing(root, log, cursors):
    folder = pycls_run(root, "0", [3, 2, 1])
    pycls_run(root, "1", [9, 8, 7])
    collect(root)
    shutil.rmtree(folder)
    if cursors == "lost":
        (root / ".collectord/cursors.index").unlink()
    write(folder / "stdout.log", log)
    prune(root, "keep_best_runs = 1")
    entry = entries(root)["0"]
    assert (values(entry, "test_epoch.top1_err"), entry["run"]["state"] == "done") == (
        {4: 50} if "50" in log else {},
        False,
    )
    assert len(os.listdir(root / "logs/1/checkpoints")) == 3


def test_kept_rows_go_with_a_copy_of_the_whole_sweep(root):
    log = pycls_run(root, "0", [9, 8], total=5) / "stdout.log"
    collect(root)
    write(log, launch_lines(5, 3) + epoch_lines(3, 5, 6))
    collect(root)
    subprocess.run(["cp", "-r", root, root.parent / "copy"], check=True)
    append(root.parent / "copy/logs/0/stdout.log", epoch_lines(4, 5, 5))
    assert values(collect(root.parent / "copy")["0"], "test_epoch.top1_err") == {1: 9, 2: 8, 3: 6, 4: 5}


def test_a_goal_against_the_metric_is_obeyed_with_a_warning_everywhere(root, caplog):
    run(root / "a", "".join(f"Epoch {n}/3 val_acc 0.{n}\n" for n in (1, 2, 3)), ALL)
    set_age(root, HOUR)
    config = configure(root, "[retention]\nkeep_best = 1", 'metric = "val_acc"\ngoal = "min"')
    for command in (["status"], ["best"], ["show", "a"], ["prune", "--dry-run"], ["prune", "--dry-run", "--json"]):
        done = cli(*command, "--config", config)
        assert "higher is better" in done.stdout + done.stderr, command
    assert [verdict.action for verdict in collectord.plan_retention(config=config)] == ["keep", "trash", "trash"]
    assert "higher is better" in caplog.text
    assert "higher is better" in entries(root)["a"]["run"]["problems"][0]


@pytest.mark.parametrize(
    "parts",
    [
        ("model{step:06}.pt", "ema_0.9999_{step:06}.pt", "opt{step:06}.pt"),
        ("model_epoch{epoch}.pt", "optim_step{step}.pt"),
        ("g_{step:08}", "do_{step:08}"),
    ],
)
def test_a_kill_between_the_parts_leaves_the_last_complete_save(root, parts):
    saves = [[part.format(step=1000 * epoch, epoch=epoch) for part in parts] for epoch in (1, 2, 3, 4)]
    for back, names in enumerate(reversed([*saves[:3], saves[3][:-1]])):
        for place, name in enumerate(names):
            write(root / "a" / name, weights(), age=HOUR + 600 * back - place)
    write(root / "a/train.log", "".join(f"step={1000 * n} loss=1\n" for n in (1, 2, 3, 4)), age=HOUR + 1)
    prune(root, "keep_last = 1")
    assert sorted(os.listdir(root / "a")) == sorted([*saves[2], *saves[3][:-1], "train.log"])


def test_rounds_of_an_outer_loop_are_no_series(root):
    names = [f"model_iter{round}.pt" for round in range(4)]
    run(root / "a", "".join(epochs([3 + round, 2 + round]) for round in range(4)), names)
    prune(root, "keep_last = 1")
    assert left(root / "a") == names


def test_a_negated_loss_in_a_name_ranks_nothing(root):
    names = [f"model_epoch{n}_val_loss=-0.{loss}.pt" for n, loss in ((1, 90), (2, 30), (3, 50))]
    run(root / "a", "".join(f"Epoch {epoch}/3 loss 1.0\n" for epoch in (1, 2, 3)), names)
    prune(root, "keep_best = 1")
    assert left(root / "a") == names


def test_the_run_with_the_best_save_stays_when_a_better_value_has_none(root):
    for name, losses in (("a", [8, 8, 1, 8]), ("b", [5, 3, 5, 5]), ("c", [9, 9, 9, 9])):
        run(root / name, epochs(losses), ["epoch_2.pt", "epoch_4.pt"])
    prune(root, "keep_best_runs = 1")
    assert [len(left(root / name)) for name in "abc"] == [2, 2, 0]


def test_a_longer_training_in_the_same_folder_is_not_judged_by_the_shorter(root):
    run(root / "a", epochs([9, 9]), ["epoch_5.pt", "epoch_6.pt", "epoch_1.pt", "epoch_2.pt"])
    append(root / "a/train.log", "Training complete\n")
    run(root / "b", epochs([1, 1, 1]), ALL)
    prune(root, "keep_best_runs = 1")
    assert len(left(root / "a")) == 4
