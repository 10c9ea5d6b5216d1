"""A run is put together from a job's output, an output folder and a tracker's record."""

import pytest

from collectord.config.settings import ReadSettings
from collectord.formats.mentions import mentions_in
from collectord.reading.discovery import discover
from tests.support import HOUR, append, cli, collect, set_age, values, verdicts, weights, write

LOSSES = {"lr1e-3_seed0": (0.9, 0.4, 0.6), "lr1e-2_seed0": (0.8, 0.7, 0.5)}


def output(folder, losses=(0.9, 0.4, 0.6), says="saved {}/epoch_{}.pt", first=1):
    return "".join(
        f"Epoch {epoch}/3 train_loss=1.0 val_loss={loss}\n{says.format(folder, epoch)}\n"
        for epoch, loss in enumerate(losses, first)
    )


def saves(root, folder, count=3):
    for epoch in range(1, count + 1):
        write(root / f"{folder}/epoch_{epoch}.pt", weights(fill=epoch), age=24 * HOUR - 60 * epoch)


def found(root, files=()):
    for path, text in dict(files).items():
        write(root / path, weights() if text is None else text)
    return {ref.name: ref for ref in discover(str(root), ReadSettings()).refs}


def outputs(root, files=()):
    return {name: list(ref.outputs) for name, ref in found(root, files).items()}


@pytest.mark.parametrize("store", ["outputs/{}", "checkpoints/{}", "exp/{}/checkpoints", "./{}"])
@pytest.mark.parametrize(
    "pattern", ["slurm-410{}.out", "slurm-4100_{}.out", "logs/train_4100_{}.out", "logs/gpt2-410{}.out", "slurm_logs/j.o410{}"]
)  # fmt: skip
def test_jobs_submitted_from_the_root_join_their_folders(root, pattern, store):
    write(root / "train.py", "")
    for task, name in enumerate(LOSSES):
        write(root / pattern.format(task), output(store.format(name)))
        saves(root, store.format(name))
    folder = store.removesuffix("/checkpoints").removeprefix("./")
    assert outputs(root) == {folder.format(name): [pattern.format(task)] for task, name in enumerate(LOSSES)}


@pytest.mark.parametrize("name", ["epoch_{}.pt", "{}0_net.pth"])
def test_jobs_that_name_no_folder_are_not_one_run_and_say_so(root, name):
    files = {f"outputs/{run}/{name.format(n)}": None for run in "ab" for n in (1, 2)}
    files |= {f"slurm-410{task}.out": output("", says="") for task in (0, 1)}
    refs = found(root, files | {"train.py": ""})
    assert list(refs) == ["outputs/a", "outputs/b", "slurm-4100", "slurm-4101"]
    assert "Saving to FOLDER" in refs["slurm-4100"].problems[0].text


def test_a_job_and_its_resumption_beside_two_folds_stay_one_run(root):
    files = {f"outputs/{run}/{n}0_net.pth": None for run in ("fold0", "fold1") for n in (1, 2)}
    files |= {"slurm-4100.out": output("", says=""), "slurm-4101.out": output("", says="", first=4), "train.py": ""}
    assert list(found(root, files)) == [root.name]


@pytest.mark.parametrize(("losses", "names"), [((0.9, 0.4, 0.6), ["a"]), ((0.8, 0.7, 0.5), ["a", "a/out"])])
def test_a_subfolder_that_logs_the_same_training_is_no_second_run(root, losses, names):
    saves(root, "a/out")
    assert (
        list(found(root, {"a/train.out": output("", says=""), "a/out/log.txt": output("", losses, says="")})) == names
    )


def test_a_resumed_job_may_count_its_steps_anew(root):
    def rows(epochs):
        return "".join(f"epoch {epoch} step {20 * n} loss 0.{epoch}\n" for n, epoch in enumerate(epochs, 1))

    saves(root, "outputs/a")
    files = {
        "train.py": "",
        "slurm-4100.out": "checkpoint_dir: outputs/a\n" + rows((1, 2)),
        "slurm-4101.out": "checkpoint_dir: outputs/a\nload model from outputs/a/epoch_2.pt\n" + rows((3, 4)),
    }
    assert outputs(root, files) == {"outputs/a": ["slurm-4100.out", "slurm-4101.out"]}


@pytest.mark.parametrize(("epoch", "is_attempt"), [(1, False), (3, True)])
def test_a_probe_that_logs_less_often_still_begins_again(root, epoch, is_attempt):
    saves(root, "outputs/a")
    rows = "step {} loss 0.5\nepoch {} val_loss 0.4\n"
    files = {
        "train.py": "",
        "slurm-4100.out": "checkpoint_dir: outputs/a\n" + rows.format(20, 1),
        "slurm-4101.out": "checkpoint_dir: outputs/a\nload model from outputs/a/epoch_2.pt\n" + rows.format(100, epoch),
    }
    assert ("slurm-4101.out" in outputs(root, files)["outputs/a"]) == is_attempt


def test_a_joined_run_has_its_state_its_best_checkpoint_and_its_evidence(root):
    for task, (name, losses) in enumerate(LOSSES.items()):
        write(root / f"logs/train_4100_{task}.out", output(f"{root}/outputs/{name}", losses), age=20 * HOUR)
        saves(root, f"outputs/{name}")
    runs = {name: entry["run"] for name, entry in collect(root).items()}
    assert {name: (run["state"], run["best"]["checkpoint"], run["job"]["id"]) for name, run in runs.items()} == {
        "outputs/lr1e-3_seed0": ("done", "outputs/lr1e-3_seed0/epoch_2.pt", "4100_0"),
        "outputs/lr1e-2_seed0": ("done", "outputs/lr1e-2_seed0/epoch_3.pt", "4100_1"),
    }
    assert "logs/train_4100_0.out names its folder as where it writes" in cli("show", "lr1e-3_seed0", root).stdout


@pytest.mark.parametrize(
    ("line", "use"),
    [
        ("Saving checkpoint to out/a/e1.pt", "writes"),
        ("val_loss improved from 0.5 to 0.4, saving model to out/a/best.h5", "writes"),
        ("Saving best model (eval loss 0.3) in out/a", "writes"),
        ("out/a/e1.pt saved", "writes"),
        ("Namespace(resume='old/b.pt', output_dir='out/a', lr=0.1)", "writes"),
        ("+ python train.py --init old/b.pt --out out/a", "writes"),
        ("+ python train.py --save-dir=out/a", "writes"),
        ('  "logDir": "out/a",', "writes"),
        ("Loading old/b.pt and writing to out/a", "writes"),
        ("\x1b[32mRun directory: out/a\x1b[0m", "writes"),
        ("Loading saved weights from out/a/e1.pt", "loads"),
        ("=> resuming from 'out/a/e1.pt'", "resumes"),
        ("pretrained_output_dir: out/a", "loads"),
        ("+ python train.py --out new/b --teacher out/a/e1.pt", "loads"),
        ("model_name_or_path=out/a", "loads"),
        ("Evaluating out/a/e1.pt", "loads"),
        ("data_dir: out/a", "loads"),
        ("FileNotFoundError: out/a/e1.pt", "loads"),
        ("out/a/e1.pt loaded", "loads"),
        ("checkpoint: out/a/e1.pt", "names"),
        ("out/a", "names"),
    ],
)
def test_what_a_line_does_with_a_path(line, use):
    assert {mention.use for mention in mentions_in(line.encode()) if mention.path.startswith("out/a")} == {use}


def test_a_path_that_is_only_loaded_from_joins_nothing(root):
    saves(root, "outputs/base")
    saves(root, "outputs/tuned")
    assert outputs(
        root,
        {
            "slurm-1001.out": "Loading outputs/base/epoch_3.pt\n" + output("outputs/tuned"),
            "slurm-1002.out": "Loading outputs/tuned/epoch_2.pt\nWrote outputs/tuned/predictions.json\n",
        },
    ) == {"outputs/base": [], "outputs/tuned": ["slurm-1001.out"]}


def test_an_output_that_fits_two_folders_joins_neither_and_says_so(root):
    saves(root, "outputs/a")
    saves(root, "outputs/b")
    write(root / "slurm-1001.out", output("outputs/a"))
    assert list(collect(root)) == ["outputs/a", "outputs/b"]
    append(root / "slurm-1001.out", output("outputs/b", (0.1, 0.2, 0.3)))
    runs = collect(root)
    assert list(runs) == ["outputs/a", "outputs/b", "slurm-1001"]
    assert values(runs["outputs/a"], "metrics.val_loss") == {}
    assert all("fits 2 folders (outputs/a, outputs/b)" in entry["run"]["problems"][0] for entry in runs.values())


def test_an_output_is_joined_as_soon_as_it_names_its_folder(root):
    saves(root, "outputs/a")
    saves(root, "outputs/b")
    write(root / "slurm-1001.out", output("outputs/a"))
    write(root / "slurm-1002.out", "Epoch 1/3 val_loss=0.5\n")
    set_age(root, HOUR)
    assert list(collect(root)) == ["outputs/a", "outputs/b", "slurm-1002"]
    append(root / "slurm-1002.out", "saved outputs/b/epoch_1.pt\n")
    assert {name: len(values(entry, "metrics.val_loss")) for name, entry in collect(root).items()} == {
        "outputs/a": 3,
        "outputs/b": 1,
    }


def test_a_job_that_resumes_is_the_next_attempt(root):
    saves(root, "outputs/a")
    saves(root, "outputs/b")
    write(root / "slurm-1001_1.out", output("outputs/a", (0.9, 0.4)))
    write(root / "slurm-1001_2.out", "Resuming from outputs/a/epoch_2.pt\n" + output("outputs/a", (0.6,), first=3))
    entry = collect(root)["outputs/a"]
    assert (values(entry, "metrics.val_loss"), entry["run"]["job"]["id"]) == ({1: 0.9, 2: 0.4, 3: 0.6}, "1001_2")


@pytest.mark.parametrize(
    "logs",
    [
        {"slurm-1001_0.out": output("outputs/a"), "slurm-1001_1.out": output("outputs/a")},
        {f"slurm-100{n}.out": output("outputs/a", says=f"saved {{}}/seed{n}_epoch_{{}}.pt") for n in (1, 2)},
    ],
)
def test_trainings_that_share_a_folder_are_not_one_run(root, logs):
    saves(root, "outputs/a")
    refs = found(root, logs)
    assert set(refs) == {"outputs/a", *(name.removesuffix(".out") for name in logs)}
    assert not refs["outputs/a"].outputs and refs["outputs/a"].problems[0].kind == "unjoined"


def test_a_namesake_in_another_project_is_not_joined_and_a_moved_sweep_is(root, tmp_path):
    saves(root, "outputs/a")
    saves(root, "outputs/b")
    saves(tmp_path, "other/outputs/a")
    logs = {"slurm-1001.out": output(tmp_path / "other/outputs/a"), "slurm-1002.out": output("/gone/outputs/b")}
    assert outputs(root, logs) == {"outputs/a": [], "outputs/b": ["slurm-1002.out"], "slurm-1001": ["slurm-1001.out"]}


def test_an_output_folder_behind_a_link(root, tmp_path):
    saves(tmp_path, "scratch/a")
    (root / "outputs").symlink_to(tmp_path / "scratch")
    assert outputs(root, {"slurm-1001.out": output(tmp_path / "scratch/a")}) == {"outputs/a": ["slurm-1001.out"]}


def test_a_guessed_join_is_marked_and_removes_nothing(root):
    saves(root, "outputs/a")
    write(root / "slurm-1001.out", "outputs/a\n" + output("", says=""), age=20 * HOUR)
    run = collect(root)["outputs/a"]["run"]
    assert run["best"]["value"] == 0.4 and "joined on a guess" in run["problems"][0]
    assert {item["verdict"] for item in verdicts(root, "keep_best = 1").values()} == {"keep"}


def test_a_joined_run_is_pruned_by_its_outputs_scores(root):
    saves(root, "outputs/a")
    write(root / "slurm-1001.out", output("outputs/a"), age=20 * HOUR)
    kept = [path for path, item in verdicts(root, "keep_best = 1\nkeep_last = 1").items() if item["verdict"] == "keep"]
    assert sorted(kept) == ["outputs/a/epoch_2.pt", "outputs/a/epoch_3.pt"]


def test_folders_of_logs_and_of_checkpoints_with_one_name(root):
    files = {f"logs/{name}/train.log": output("", says="") for name in ("x/a", "y/a")}
    files |= {f"checkpoints/{name}/epoch_1.pt": None for name in ("x/a", "y/a")}
    assert outputs(root, files) == {f"checkpoints/{name}": [f"logs/{name}/train.log"] for name in ("x/a", "y/a")}


def test_runs_that_only_share_their_last_name_stay_apart(root):
    files = {"small/seed0/train.log": output("", says=""), "large/seed0/epoch_1.pt": None}
    assert outputs(root, files) == {"large/seed0": [], "small/seed0": []}


def test_a_folder_named_for_the_job(root):
    files = {
        "slurm-4711.out": "hello\n",
        "slurm-4712.out": "hello\n",
        "out/run_4711/best.pt": None,
        "out/run_4712/best.pt": None,
    }
    assert outputs(root, files) == {f"out/run_{job}": [f"slurm-{job}.out"] for job in (4711, 4712)}


def test_lightning_versions_join_the_tasks_whose_bars_show_them(root):
    files = {}
    for task, version in enumerate((4101, 4100)):
        files[f"lightning_logs/version_{version}/hparams.yaml"] = f"lr: {task}\n"
        files[f"lightning_logs/version_{version}/metrics.csv"] = "step,val_loss\n1,1\n"
        files[f"logs/fit_4100_{task}.out"] = f"Epoch 0: 100%|#| 2/2 [00:01<00:00, 2it/s, v_num={version}]\n"
    assert outputs(root, files) == {
        "lightning_logs/version_4101": ["logs/fit_4100_0.out"],
        "lightning_logs/version_4100": ["logs/fit_4100_1.out"],
    }


def test_one_run_in_its_own_folder_keeps_its_name(root):
    saves(root, "checkpoints/resnet")
    assert list(found(root, {"slurm-1001.out": output("checkpoints/resnet")})) == ["sweep"]


@pytest.mark.parametrize(("pin", "kept"), [("sweep", 2), ("sweep/checkpoints/a/epoch_1.pt", 1), ("swee?", 0)])
def test_a_pin_in_the_settings_may_name_the_root_as_a_run(root, pin, kept):
    for job, name in enumerate("ab", 1001):
        saves(root, f"checkpoints/{name}")
        write(root / f"slurm-{job}.out", output(f"checkpoints/{name}"), age=20 * HOUR)
    settings = write(root / "sweep.toml", f'[sweep]\npath = "."\n[retention]\nkeep_last = 1\npin = ["{pin}"]')
    cli("prune", "--config", settings)
    assert len(list(root.glob("checkpoints/*/epoch_1.pt"))) == kept


def test_a_pin_on_the_root_still_holds_once_that_turns_out_to_hold_runs(root):
    saves(root, "checkpoints/a")
    write(root / "slurm-1001.out", output("checkpoints/a"), age=20 * HOUR)
    cli("pin", "sweep", root)
    saves(root, "checkpoints/b")
    write(root / "slurm-1002.out", output("checkpoints/b"), age=20 * HOUR)
    assert list(collect(root)) == ["checkpoints/a", "checkpoints/b"]
    assert verdicts(root, "keep_last = 1")["checkpoints/a/epoch_1.pt"]["verdict"] == "keep"


def test_what_a_summary_writer_puts_in_subfolders_is_its_runs(root):
    from torch.utils.tensorboard import SummaryWriter

    for name in ("a", "b"):
        with SummaryWriter(root / "runs" / name) as writer:
            for step, loss in enumerate((0.9, 0.4), 1):
                writer.add_scalars("loss", {"train": loss, "val": loss * 2}, step)
                writer.add_scalars("scores/acc", {"val": step}, step)
            writer.add_hparams({"lr": 0.1}, {"hparam/loss": 0.4})
    runs = collect(root)
    assert list(runs) == ["runs/a", "runs/b"]
    assert values(runs["runs/a"], "metrics.loss_val") == pytest.approx({1: 1.8, 2: 0.8})
    assert values(runs["runs/a"], "scores.acc_val") == {1: 1, 2: 2}
    assert "hparam" not in runs["runs/a"]


def test_runs_beside_a_stray_event_file_stay_runs(root):
    from torch.utils.tensorboard import SummaryWriter

    for folder in ("runs", "runs/a", "runs/b"):
        with SummaryWriter(root / folder) as writer:
            writer.add_scalar("loss", 0.5, 1)
    assert {"runs/a", "runs/b"} <= set(found(root))


EVENTS = "events.out.tfevents.1.host"
TEXTS = {"jsonl": '{"epoch": 1, "val_loss": 0.5}\n', "csv": "epoch,loss\n1,0.5\n", "log": "starting\n", "pt": None, "safetensors": None}  # fmt: skip


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ([f"a/logs/lora/{EVENTS}", f"a/logs/lora/1700000000.12/{EVENTS}", "a/logs/lora/1700000000.13/hparams.yml"], ["a"]),
        ([f"a/logs/lora/{EVENTS}", "a/pytorch_lora_weights.safetensors"], ["a"]),
        (["a/out.log", "a/checkpoints/epoch_1.pt", "a/checkpoints/results.jsonl", "b/out.log"], ["a", "b"]),
        (["detect/train/results.csv", "detect/train/args.yaml"], ["detect/train"]),
    ],
)  # fmt: skip
def test_subfolders_that_are_no_runs(root, paths, expected):
    assert list(found(root, {path: TEXTS.get(path.rpartition(".")[2], "") for path in paths})) == expected
