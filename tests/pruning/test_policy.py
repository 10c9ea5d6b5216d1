"""Retention through the command, on real files."""

import json
import math
import os

import pytest

from tests.support import (
    HOUR,
    append,
    checkpoint,
    cli,
    collect,
    configure,
    entries,
    epoch_lines,
    epochs_left,
    launch_lines,
    prune,
    pycls_run,
    set_age,
    torch_bytes,
    verdicts,
    weights,
    write,
)

NAN = math.nan


@pytest.mark.parametrize(
    ("errors", "total", "policy", "left"),
    [
        ([5, 4, 3], 3, 'keep = "all"', [1, 2, 3]),
        ([5, 4, 3], 3, 'keep = "last"', [3]),
        ([5, 4, 3], 3, 'keep = "none"', []),
        ([5, 4, 3], 9, 'keep = "none"', [3]),
        ([5, 4, 3], 3, "", [1, 2, 3]),
        ([1, 4, 3], 3, "keep_best = 1", [1]),
        ([1, 4, 3], 9, "keep_best = 1", [1, 3]),
        ([2, 6, 4], 3, "keep_best = 2", [1, 3]),
        ([NAN, 6, 4, 5], 4, "keep_best = 1", [3]),
        ([9, 1, 9, 9, 9, 9, 9], 7, "keep_last = 1\nkeep_best = 1\nkeep_every = 3", [2, 3, 6, 7]),
        ([5, 4, 3], 3, 'keep_within = "23h 58m 30s"', [2, 3]),
        ([5, 4, 3], 3, 'keep_last = 1\nmin_age = "23h 57m 30s"', [2, 3]),
        ([1, 4, 3], 3, "keep_last = 2\n[retention.done]\nkeep_best = 1", [1]),
        ([1, 4, 3], 9, "keep_last = 2\n[retention.done]\nkeep_best = 1", [2, 3]),
        ([1, 4, 3], 9, "[retention.done]\nkeep_best = 1", [1, 2, 3]),
        ([5, 4, 3], 3, 'keep = "none"\npin = ["**/*_0002.pyth"]', [2]),
        ([5, 4, 3], 3, 'keep = "none"\npin = ["0/**"]', [1, 2, 3]),
    ],
)
def test_rules(root, errors, total, policy, left):
    pycls_run(root, "0", errors, total)
    prune(root, policy)
    assert epochs_left(root, "0") == left
    assert [c["at"] for c in entries(root)["0"]["run"]["checkpoints"]] == left


def test_without_retention_nothing_is_removed(root):
    pycls_run(root, "0", [5, 4, 3])
    cli("collect", "--config", configure(root))
    assert "no [retention]" in cli("prune", root).stderr
    cli("status", "--config", configure(root, '[retention]\nkeep = "none"'))
    assert epochs_left(root, "0") == [1, 2, 3]


def test_the_setting_in_sweep_cfg_applies(sample):
    root = sample("pycls", age=HOUR)
    cli("collect", "--sweep-cfg", root / "sweep_cfg.yaml")
    assert [epochs_left(root, f"00000{n}") for n in (0, 1, 2, 4, 5)] == [[4], [1, 4], [2], [2], [2, 3]]


def test_the_dry_run_is_the_real_path_less_the_last_step(root):
    pycls_run(root, "0", [5, 1, 3, 4])
    planned = verdicts(root, "keep_last = 1\nkeep_best = 1")
    printed = prune(root, "keep_last = 1\nkeep_best = 1", "--dry-run").stdout
    assert all(text in printed for text in ("the best", "the newest", "no rule keeps it", "would free 0 B now"))
    assert epochs_left(root, "0") == [1, 2, 3, 4]
    (done,) = json.loads(prune(root, "keep_last = 1\nkeep_best = 1", "--json").stdout)
    assert done["checkpoints"] == list(planned.values())
    assert (done["freed_bytes"], done["trash_bytes"]) == (0, 2 * len(weights()))


def test_a_sweeps_own_table_overrides_the_shared_one(tmp_path):
    for name in "abc":
        pycls_run(tmp_path / name, "0", [5, 4, 3])
    own = '[[sweep]]\npath = "a"\n[sweep.retention]\nkeep_last = 2\n[[sweep]]\npath = "b"\n[sweep.retention]\nkeep = "all"\n'
    write(tmp_path / "sweep.toml", own + '[[sweep]]\npath = "?"\n[retention]\nkeep_last = 1\n')
    cli("prune")
    assert [epochs_left(tmp_path / name, "0") for name in "abc"] == [[2, 3], [1, 2, 3], [3]]


def test_newest_by_number_and_by_time_are_both_kept(root):
    pycls_run(root, "0", [5, 4, 3, 2])
    set_age(checkpoint(root, "0", 2), HOUR)
    prune(root, "keep_last = 1")
    assert epochs_left(root, "0") == [2, 4]


def test_equal_times_are_ordered_by_number_and_not_by_name(root):
    write(root / "a/train.log", "step=10000 loss=1\n")
    for step in (900, 9000, 10000):
        write(root / f"a/step_{step}.pt", weights())
    set_age(root, HOUR)
    prune(root, "keep_last = 1")
    assert [path.name for path in root.glob("a/*.pt")] == ["step_10000.pt"]


@pytest.mark.parametrize("policy", ["keep_best = 1", "keep_best_runs = 1", "max_bytes = 0"])
@pytest.mark.parametrize("doubt", ["misspelt", "log gone", "no direction"])
def test_no_score_rule_acts_on_a_doubtful_score(root, policy, doubt):
    for name in "ab":
        write(
            root / name / "train.log",
            "Namespace(epochs=3)\n" + "".join(f"epoch={n} val_loss={n} val_gap={n}.{ord(name)}\n" for n in (1, 2, 3)),
        )
        for epoch in (1, 2, 3):
            write(root / name / f"epoch_{epoch}.pt", weights(), age=HOUR)
        if doubt == "log gone":
            collect(root)
            (root / name / "train.log").unlink()
    metric = {"misspelt": "val_los", "log gone": "val_loss", "no direction": "val_gap"}[doubt]
    prune(root, policy, sweep=f'metric = "{metric}"')
    assert len(list(root.glob("*/*.pt"))) == 6


def test_numbers_that_may_be_one_off_the_log_are_not_scored(root):
    write(root / "a/train.log", "".join(f"epoch={n} loss=1 val_loss={5 - n}\n" for n in range(4)))
    for epoch in (1, 2, 3, 4):
        write(root / f"a/epoch_{epoch}.pt", weights(), age=HOUR)
    assert {item["verdict"] for item in verdicts(root, "keep_best = 1").values()} == {"keep"}


def test_a_score_that_is_missing_guards_and_one_that_was_never_due_does_not(root):
    scored = {10: 5, 20: 1, 30: 5, 50: 5, 60: 5}
    write(
        root / "a/train.log",
        "".join(f"step={n} loss=1{f' val_loss={scored[n]}' if n in scored else ''}\n" for n in range(10, 71, 5)),
    )
    for step in (5, 15, 20, 30, 40, 65, 70):
        write(root / f"a/step_{step}.pt", weights(), age=HOUR)
    assert [path for path, item in verdicts(root, "keep_best = 1").items() if item["verdict"] != "keep"] == [
        "a/step_15.pt",
        "a/step_30.pt",
    ]


def test_a_score_from_an_abandoned_attempt_counts_for_nothing(root):
    log = pycls_run(root, "0", [5, 4, 1], total=4) / "stdout.log"
    append(log, launch_lines(4, 3) + epoch_lines(3, 4, 9) + epoch_lines(4, 4, 8))
    write(checkpoint(root, "0", 4), weights(), age=HOUR)
    prune(root, "keep_best = 1")
    assert epochs_left(root, "0") == [2]


def test_lightnings_abandoned_copy_has_no_score(sample):
    found = verdicts(sample("lightning", age=HOUR), "keep_best = 2")
    assert [
        found[f"lr0.01/checkpoints/{name}.ckpt"]["verdict"]
        for name in ("epoch=3-step=32", "epoch=3-step=32-v1", "last")
    ] == ["trash", "keep", "keep"]


def test_lightning_versions_from_scratch_may_be_other_seeds(root):
    for version, best in ((0, 1), (1, 2)):
        write(root / f"a/version_{version}/metrics.csv", f"step,val_loss\n7,{best}\n15,{best + 5}\n")
        for epoch in (0, 1):
            write(
                root / f"a/version_{version}/checkpoints/epoch={epoch}-step={8 * epoch + 8}.ckpt", weights(), age=HOUR
            )
    found = verdicts(root, "keep_best = 1")
    assert {item["verdict"] for path, item in found.items() if "version_0" in path} == {"keep"}


def test_a_newest_file_that_is_cut_short_fills_no_slot(root):
    folder = pycls_run(root, "0", [5, 4, 3], total=9)
    write(checkpoint(root, "0", 3), weights()[:-5], age=HOUR)
    others = [
        write(folder / "checkpoints" / name, weights(), age=HOUR)
        for name in ("model_epoch_0004.pyth.tmp", "KEEP_model_epoch_0001.pyth")
    ]
    prune(root, 'keep = "last"')
    assert epochs_left(root, "0") == [2, 3]
    assert all(path.exists() for path in others)
    assert "the newest good one is logs/0/checkpoints/model_epoch_0002.pyth" in cli("status", root).stdout


def test_debris_goes_only_when_asked_and_only_from_runs_that_have_ended(root):
    for name in ("live", "dead"):
        pycls_run(root, name, [5, 4], total=9)
        write(checkpoint(root, name, 2), weights()[:-5], age=HOUR)
    write(root / "logs/dead/stderr.log", "OSError: No space left on device\n")
    cli("prune", root, "--debris")
    assert (epochs_left(root, "live"), epochs_left(root, "dead")) == ([1, 2], [1])
    assert entries(root)["dead"]["run"]["problems"] == []


def test_a_temporary_folder_is_not_the_newest(root):
    write(root / "a/train.log", "step=30 loss=1\n")
    for name in ("step-10", "step-20", "step-30-tmp"):
        write(root / "a" / name / "model.safetensors", weights())
    write(root / "a/epoch_1/sample.png", "picture")
    set_age(root, HOUR)
    prune(root, "keep_last = 1")
    assert sorted(os.listdir(root / "a")) == ["epoch_1", "step-20", "step-30-tmp", "train.log"]


def test_numbered_files_that_are_not_checkpoints_are_left(root):
    write(root / "a/train.log", "Namespace(epochs=1)\nepoch=1 loss=1\n")
    names = [
        "features_1.pt",
        "features_2.pt",
        "model_rank_0.pt",
        "model_rank_1.pt",
        "model_seed_1.pt",
        "model_seed_2.pt",
        "paper_ckpt_2.pt",
    ]
    names += [
        "model-00001-of-00002.safetensors",
        "model-00002-of-00002.safetensors",
        "final.pt",
        "best_epoch_1.pt",
        "best_epoch_2.pt",
    ]
    for name in [*names, "ckpt_1.pt"]:
        write(root / "a" / name, weights(), age=HOUR)
    for _ in range(2):
        prune(root, 'keep = "none"')
    assert sorted(os.listdir(root / "a")) == sorted([*names, "train.log"])


def test_the_last_checkpoint_before_a_divergence_stays(root):
    pycls_run(root, "0", [5, 4, 9, 9, 9], losses=[1, 1, NAN, NAN, NAN])
    prune(root, "keep_last = 3")
    assert epochs_left(root, "0") == [2, 3, 4, 5]


@pytest.mark.parametrize(
    "link", ["logs/0/checkpoints/last.ckpt", "logs/0/favourite", "logs/1/checkpoints/start.pyth", "best.pyth"]
)
def test_what_a_link_points_to_stays(root, link):
    for name in "01":
        pycls_run(root, name, [5, 4, 3])
    (root / link).symlink_to(checkpoint(root, "0", 1))
    (root / "logs/0/checkpoints/dangling.ckpt").symlink_to("nothing")
    prune(root, "keep_last = 1")
    assert epochs_left(root, "0") == [1, 3]


def test_hard_links_free_nothing_until_the_last_name_goes(root):
    folder = pycls_run(root, "0", [5, 4, 3, 2], size=1000)
    for name in ("last.pth.tar", "model_best.pth.tar"):
        os.link(checkpoint(root, "0", 1), folder / "checkpoints" / name)
    for arguments in (("--dry-run",), ()):
        (plan,) = json.loads(prune(root, "keep_last = 2", "--now", "--json", *arguments).stdout)
        assert plan["freed_bytes"] == len(weights(1000))


@pytest.mark.parametrize(
    "spelling",
    [
        "{root}/logs/0/checkpoints/model_epoch_0001.pyth",
        "../sweep/logs/0/checkpoints/model_epoch_0001.pyth",
        "0/checkpoints/model_epoch_0001.pyth",
    ],
)
@pytest.mark.parametrize(("total", "left"), [(9, [1, 3]), (1, [3])])
def test_what_an_unfinished_run_was_started_from_stays(root, spelling, total, left):
    pycls_run(root, "0", [5, 4, 3])
    pycls_run(root, "1", [5], total, TRAIN={"WEIGHTS": spelling.format(root=root)})
    prune(root, "keep_last = 1")
    assert epochs_left(root, "0") == left


@pytest.mark.parametrize("arguments", [(), ("a",)])
def test_that_holds_across_sweeps(tmp_path, arguments):
    pycls_run(tmp_path / "a", "0", [5, 4, 3])
    pycls_run(tmp_path / "b", "0", [5], 9, TRAIN={"WEIGHTS": str(checkpoint(tmp_path / "a", "0", 1))})
    cli("prune", *arguments, "--config", write(tmp_path / "s.toml", '[sweep]\npath = "?"\n[retention]\nkeep_last = 1'))
    assert epochs_left(tmp_path / "a", "0") == [1, 3]


def test_checkpoints_on_another_disk_go_only_if_the_settings_name_it(root, small_disk):
    folder = pycls_run(root, "0", [5, 4, 3])
    (folder / "checkpoints").rename(root.parent / "moved")
    (folder / "checkpoints").symlink_to(small_disk)
    for epoch in (1, 2, 3):
        write(checkpoint(root, "0", epoch), weights(), age=HOUR)
    prune(root, "keep_last = 1")
    assert epochs_left(root, "0") == [1, 2, 3]
    prune(root, f'keep_last = 1\nallow = ["{small_disk}"]')
    assert (epochs_left(root, "0"), len(os.listdir(small_disk / ".collectord-trash"))) == ([3], 2)
    cli("restore", root)
    assert epochs_left(root, "0") == [1, 2, 3]


def test_only_done_and_scored_runs_below_the_cut_give_up_their_checkpoints(root):
    for name, errors, total in (("best", [1], 1), ("tie", [1], 1), ("worse", [5, 4], 2), ("live", [9], 5)):
        write(pycls_run(root, name, errors, total) / "model.pyth", weights(), age=HOUR)
    prune(root, "keep_best_runs = 1")
    assert sorted({path.relative_to(root).parts[1] for path in root.glob("logs/**/*.pyth")}) == ["best", "live", "tie"]


@pytest.mark.parametrize(
    "trainer",
    [
        "pycls",
        "demucs",
        "s3prl",
        "pigmento-worker",
        "instpred",
        "hf",
        "lightning",
        "hydra-submitit",
        "dora",
        "jsonl",
        "dcp",
    ],
)
def test_the_hardest_policy_leaves_every_trainer_what_it_needs(sample, trainer):
    root = sample(trainer, age=HOUR)
    before = collect(root)
    own = [
        path
        for name in ("model.pyth", "valid_best", "last*.ckpt", "checkpoint.pth*", "model_best*", "*.th")
        for path in root.rglob(name)
    ]
    prune(root, 'keep = "none"\nmax_bytes = 0')
    assert all(path.exists() for path in own)
    for name, entry in entries(root).items():
        assert entry["run"]["state"] == before[name]["run"]["state"], name
        assert entry["run"]["state"] == "done" or entry["run"]["resume_from"] == before[name]["run"]["resume_from"]
    assert {item["verdict"] for item in verdicts(root, 'keep = "none"\nmax_bytes = 0').values()} == {"keep"}


def test_max_bytes_takes_the_trash_first_and_then_the_least_valuable(root):
    pycls_run(root, "0", [9, 1, 3, 8, 2, 7], size=1000)
    size = len(weights(1000))
    prune(root, "keep_last = 5")
    prune(root, f"keep_last = 5\nmax_bytes = {5 * size}")
    assert (epochs_left(root, "0"), os.listdir(root / ".collectord/trash")) == ([2, 3, 4, 5, 6], [])
    assert "gone for good" in prune(root, f"max_bytes = {4 * size}", "--dry-run").stdout
    prune(root, f"max_bytes = {4 * size}")
    assert epochs_left(root, "0") == [2, 3, 5, 6]
    assert "max_bytes is 1 B, but" in prune(root, "max_bytes = 1").stderr
    assert epochs_left(root, "0") == [2, 6]


def test_min_free_acts_only_if_that_reaches_the_target(small_disk):
    root = small_disk / "sweep"
    pycls_run(root, "0", [9, 8, 7, 1], size=800_000)
    assert "gives up nothing" in prune(root, 'min_free = "3.9MB"').stderr
    assert epochs_left(root, "0") == [1, 2, 3, 4]
    prune(root, 'min_free = "2MB"')
    assert epochs_left(root, "0") == [3, 4]


def test_lightning_keeps_the_best_by_the_metric_that_it_monitors(root):
    write(root / "a/version_0/metrics.csv", "step,val_loss,val_score\n7,3,9\n15,1,5\n23,2,6\n")
    monitor = {
        "ModelCheckpoint{'monitor': 'val_score', 'mode': 'max', 'every_n_epochs': 1}": {
            "best_model_path": "/x/epoch=0-step=8.ckpt"
        }
    }
    for epoch in (0, 1, 2):
        write(
            root / f"a/version_0/checkpoints/epoch={epoch}-step={8 * epoch + 8}.ckpt",
            torch_bytes({"callbacks": monitor}),
            age=HOUR,
        )
    assert [item["verdict"] for item in verdicts(root, "keep_last = 1").values()] == ["keep", "trash", "keep"]
    assert {key: entries(root)["a"]["run"]["best"][key] for key in ("metric", "goal", "value")} == {
        "metric": "metrics.val_score",
        "goal": "max",
        "value": 9,
    }


def test_nothing_is_removed_before_the_results_are_written(root):
    pycls_run(root, "0", [5, 4])
    assert "cannot write" in prune(root, "keep_last = 1", "--output", "missing/sweep.json", status=1).stderr
    assert epochs_left(root, "0") == [1, 2]


@pytest.mark.parametrize(
    ("names", "kept"),
    [
        (["epoch_1.pt", "epoch_2.pt", "epoch_3.pt"], [False, True, False]),
        (["ckpt_100.pt", "ckpt_200.pt", "ckpt_300.pt"], [False, True, False]),
        (["epoch_0.pt", "epoch_1.pt", "epoch_2.pt"], [True, True, True]),
        (["ckpt_1.pt", "ckpt_2.pt", "ckpt_3.pt"], [True, True, True]),
    ],
)
def test_a_log_with_both_epochs_and_steps(root, names, kept):
    rows = [{"epoch": 1, "step": 0, "loss": 9}]
    for epoch, score in ((1, 5), (2, 1), (3, 4)):
        rows += [
            {"epoch": epoch, "step": 100 * epoch - 50, "loss": 1},
            {"epoch": epoch, "step": 100 * epoch, "val_loss": score},
        ]
    write(root / "a/metrics.jsonl", "".join(json.dumps(row) + "\n" for row in [{"max_steps": 300, "seed": 1}, *rows]))
    for name in names:
        write(root / "a" / name, weights(), age=HOUR)
    assert [item["verdict"] == "keep" for item in verdicts(root, "keep_best = 1").values()] == kept
