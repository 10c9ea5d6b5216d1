"""Sweeps written by the real trainers, read with no settings, against what is known to have happened."""

import json
import math

import jsonschema
import pytest

import collectord
from tests.support import HOUR, SAMPLES, cli, collect, entries, values

STATES = {"finished": "done", "crashed": "failed", "not_started": "pending", "killed": "running"}
# For each sample: the truth's name for a series, and ours.
SERIES = {
    "pycls": {
        "train_loss": "train_epoch.loss",
        "test_top1_err": "test_epoch.top1_err",
        "test_ema_top1_err": "test_ema_epoch.top1_err",
    },
    "demucs": {"train": "metrics.train", "valid": "metrics.valid"},
    "s3prl": {"train_loss": "train.loss", "valid_accuracy": "valid.accuracy", "valid_loss": "valid.loss"},
    "pigmento-worker": {"dev_loss": "valid.loss", "train_gen_loss_last_step": "train.gen_loss"},
    "instpred": {name: f"metrics.{name}" for name in ("train_ae_loss_values", "val_ae_loss_values")},
    "hf": {"loss": "train.loss", "eval_loss": "eval.eval_loss"},
    "lightning": {name: f"metrics.{name}" for name in ("train_loss_step", "val_loss", "val_acc")},
    "hydra-submitit": {name: f"metrics.{name}" for name in ("train_loss", "val_loss", "val_acc")},
    "dora": {"train_loss": "train.loss", "val_loss": "valid.loss", "val_acc": "valid.acc"},
    "jsonl": {"train_loss": "metrics.train_loss", "val_loss": "metrics.test_loss"},
    "dcp": {name: f"metrics.{name}" for name in ("train_loss", "val_loss")},
}
ROUNDED = {"pycls", "pigmento-worker", "hydra-submitit", "dcp"}
LR = {
    "pycls": "OPTIM.BASE_LR", "s3prl": "build_optimizer.conf.lr", "pigmento-worker": "exp.policy.lr", "instpred": "learning_rate",
    "hf": "learning_rate", "lightning": "lr", "hydra-submitit": "optim.lr", "dora": "optim.lr", "jsonl": "lr",
}  # fmt: skip


def truth_of(name):
    return json.loads((SAMPLES / f"{name}.truth.json").read_text())["runs"]


def in_sweep(name, truth, path):
    """Some truth files give paths from the run's folder."""
    return f"{name}/{path}" if path and "metrics" in truth else path


@pytest.mark.parametrize("trainer", SERIES)
def test_every_run_agrees_with_its_truth(sample, trainer):
    found = collect(sample(trainer))
    jsonschema.validate(list(found.values()), collectord.schema())
    assert list(found) == sorted(truth_of(trainer))
    assert len({entry["run"]["trainer"] for entry in found.values()}) == 1
    for name, truth in truth_of(trainer).items():
        entry, run = found[name], found[name]["run"]
        # The dcp script records no plan and no end.
        knowable = "running" if trainer == "dcp" and truth["state"] == "finished" else truth["state"]
        assert run["state"] == STATES.get(knowable, knowable), name
        for theirs, ours in SERIES[trainer].items():
            expected = {int(at): float(value) for at, value in truth.get("metrics", truth)[theirs].items()}
            tolerance = (
                {"abs": 5.1e-5, "rel": 1e-9} if trainer in ROUNDED else {"rel": 1e-6 if trainer == "hf" else 1e-12}
            )
            assert values(entry, ours) == pytest.approx(expected, nan_ok=True, **tolerance), (name, ours)
        assert run["resume_from"] == in_sweep(name, truth, truth["newest_complete_checkpoint"]), name
        incomplete = [in_sweep(name, truth, path) for path in truth.get("incomplete_checkpoints", [])]
        assert [c["path"] for c in run["checkpoints"] if not c["complete"]] == incomplete, name
        resumed = any(truth.get(key) for key in ("resumed_from", "resumed_from_step", "resumed_from_epoch"))
        assert run["attempts"] == truth.get("attempts", 0 if truth["state"] == "pending" else 1 + resumed), name
        planned = truth.get("planned") or truth.get("planned_epochs") or truth.get("planned_steps")
        if (trainer, name) not in {("lightning", "lr0.005"), ("dora", "xps/cf8a15b4")} and trainer != "dcp":
            assert run["progress"]["total"] == planned, name
        if trainer in LR:
            assert run["params"].get(LR[trainer]) == truth.get("lr", truth.get("learning_rate")), name
        if at := truth.get("best_epoch", truth.get("best_step")):
            assert run["best"]["at"] == at, name


@pytest.mark.parametrize(
    ("trainer", "key"),
    [
        ("pycls", "best_epoch_checkpoint"),
        ("instpred", "best_epoch_model"),
        *((name, "best_checkpoint") for name in ("demucs", "s3prl", "pigmento-worker", "dora")),
    ],
)
def test_the_best_value_is_tied_to_its_checkpoint(sample, trainer, key):
    found = collect(sample(trainer))
    for name, truth in truth_of(trainer).items():
        assert (found[name]["run"]["best"] or {}).get("checkpoint") == in_sweep(name, truth, truth[key]), name


@pytest.mark.parametrize("trainer", ["hf", "lightning", "hydra-submitit", "jsonl", "dcp"])
def test_the_best_checkpoint_on_disk_has_the_best_score(sample, trainer):
    found = collect(sample(trainer))
    for name, truth in truth_of(trainer).items():
        scored = [c for c in found[name]["run"]["checkpoints"] if c["score"] is not None and c["complete"]]
        best = min(scored, key=lambda c: c["score"])["path"] if scored else None
        assert best == in_sweep(name, truth, truth["best_checkpoint"]), name


@pytest.mark.parametrize("trainer", SERIES)
def test_a_second_pass_and_a_cold_one_leave_the_file_untouched(sample, trainer):
    root = sample(trainer, age=2 * HOUR)
    assert "running" not in {entry["run"]["state"] for entry in collect(root).values()}
    before = (root / "sweep.json").stat()
    cli("collect", root)
    cli("collect", root, "--no-cache")
    assert (before.st_ino, before.st_mtime_ns) == ((after := (root / "sweep.json").stat()).st_ino, after.st_mtime_ns)


@pytest.mark.parametrize("arguments", [("--sweep-cfg", "pycls-clean/sweep_cfg.yaml"), ("pycls-clean",)])
def test_it_replaces_the_pycls_collector(sample, arguments):
    root = sample("pycls-clean")
    printed = cli("collect", *arguments).stdout
    ours = [{key: value for key, value in entry.items() if key != "run"} for entry in entries(root).values()]
    assert ours[:3] == json.loads((SAMPLES / "pycls-clean.expected.json").read_text())
    assert printed.splitlines()[-1] in (SAMPLES / "pycls-clean.expected.stdout.txt").read_text().splitlines()


def test_causes_jobs_stages_and_results(sample):
    pycls, s3prl, instpred = (collect(sample(name)) for name in ("pycls", "s3prl", "instpred"))
    assert (pycls["000004"]["run"]["cause"], pycls["000004"]["run"]["job"]["id"]) == ("gpu_oom", "4815000_4")
    assert "would resume from logs/000005/checkpoints/model_epoch_0003.pyth" in pycls["000005"]["run"]["problems"][0]
    assert pycls["000001"]["run"]["nonfinite"] == {"train_epoch.loss": {"nan": [1, 2, 3]}}
    assert instpred["train/lr0.05"]["run"]["cause"] == "disk_full"
    assert [s3prl[name]["run"]["stage"] for name in ("lr_0.003", "lr_0.01", "lr_0.1")] == [
        "encoder",
        "train",
        "evaluate",
    ]
    assert s3prl["lr_0.1"]["run"]["results"] == {"test.accuracy": 0.75, "test.loss": 0.6541607975959778}
    assert s3prl["lr_0.1"]["run"]["best"]["goal"] == "max"
    pigmento = collect(sample("pigmento-worker"))
    assert pigmento["saving/MIND-small/H3-C256/train_test"]["run"]["results"]["test.loss"] == 2.3809
    for trainer, key in (("demucs", "sid"), ("hydra-submitit", "job_id"), ("dora", "job_ids")):
        found = collect(sample(trainer))
        for name, truth in truth_of(trainer).items():
            assert found[name]["run"]["job"]["id"] == (truth[key][-1] if key == "job_ids" else str(truth[key]))


@pytest.mark.parametrize("lost", ["stderr.log", "train/tb/*"])
def test_s3prl_needs_only_its_log_or_its_events(sample, lost):
    root = sample("s3prl")
    for path in root.glob(f"*/{lost}"):
        path.unlink()
    found = collect(root)
    for name, truth in truth_of("s3prl").items():
        expected = {int(at): float(value) for at, value in truth["valid_loss"].items()}
        assert values(found[name], "valid.loss") == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(
    ("trainer", "folder", "state"),
    [
        ("pycls", "logs/000004", "failed"),
        ("hf", "lr0.02", "done"),
        ("s3prl", "lr_0.1", "done"),
        ("lightning", "lr30", "diverged"),
        ("dora", "xps/a71221d9", "done"),
        ("jsonl", "lr0.01", "done"),
    ],
)
def test_one_run_is_a_sweep_of_one(sample, trainer, folder, state):
    (entry,) = collect(sample(trainer) / folder).values()
    assert (entry["run"]["state"], entry["run"]["name"]) == (state, folder.rpartition("/")[2])


def public(sample, name):
    (entry,) = collect(sample(name)).values()
    jsonschema.validate([entry], collectord.schema())
    return entry


def test_slowfast_keeps_only_the_last_of_seven_runs(sample):
    entry = public(sample, "slowfast-x3d")
    assert values(entry, "val_epoch.top1_err") == {10: 18.493, 15: 20.258}
    assert entry["run"]["progress"] == {"unit": "epoch", "done": 15, "total": 15}


@pytest.mark.parametrize(
    ("name", "metric", "rows", "pick", "at", "value"),
    [
        ("demucs-default", "valid", 180, min, 155, 0.148569),
        ("deit-repvit", "test_acc1", 450, max, 446, 83.674),
        ("timm-resnet50", "eval_top1", 310, max, 309, 80.212),
    ],
)
def test_public_logs(sample, name, metric, rows, pick, at, value):
    series = values(public(sample, name), f"metrics.{metric}")
    assert (len(series), pick(series, key=series.get)) == (rows, at)
    assert math.isclose(series[at], value, rel_tol=1e-5)


def test_fairseq(sample):
    entry = public(sample, "fairseq-bert")
    losses = values(entry, "valid.valid_loss")
    assert (list(losses), losses[20], entry["run"]["state"]) == ([17, 18, 19, 20], 1.777, "done")
    assert set(entry["run"]["axes"]) == {"train", "train_inner", "valid"}


def test_a_lone_trainer_state(sample):
    entry = public(sample, "hf-state")
    losses = list(values(entry, "train.loss").values())
    assert (len(losses), losses[-1], entry["run"]["attempts"]) == (30, 0.0549, 1)
    assert entry["run"]["progress"] == {"unit": "step", "done": 12030, "total": 12030}
