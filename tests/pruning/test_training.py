"""Real training, pruned hard while it runs, killed, resumed, finished and slimmed."""

import subprocess
import sys

import pytest
import safetensors.torch
import torch

from tests.pruning import training
from tests.support import cli, configure, entries, eventually, states, values

METRICS = {"plain": "metrics.val_loss", "huggingface": "eval.eval_loss", "lightning": "metrics.val_loss"}


@pytest.mark.parametrize("kind", METRICS)
def test_a_pruned_run_resumes_and_reaches_its_end(root, daemon, kind):
    folder = root / "run"
    folder.mkdir()
    config = configure(root, '[retention]\nkeep_best = 1\nmin_age = "0s"\ntrash_for = "0s"')
    running = daemon("--config", config)

    def train(*arguments):
        with open(folder / "train.log", "ab") as log:
            return subprocess.Popen(
                [sys.executable, training.__file__, kind, folder, *arguments], stdout=log, stderr=log
            )

    def numbered():
        return [c for c in entries(root)["run"]["run"]["checkpoints"] if "last" not in c["path"]]

    first = train("8")
    try:
        eventually(lambda: (folder / "hanging").exists() or first.poll() is not None, 180)
        eventually(
            lambda: states(root) and len(values(entries(root)["run"], METRICS[kind])) == 7 and len(numbered()) <= 2
        )
    finally:
        first.kill()
        first.wait()
    before = values(entries(root)["run"], METRICS[kind])
    assert train().wait(180) == 0, (folder / "train.log").read_text()
    eventually(lambda: states(root) == {"run": "done"} and len(numbered()) <= 2)
    assert running.stop() == 0
    cli("collect", "--config", config)
    run, losses = entries(root)["run"]["run"], values(entries(root)["run"], METRICS[kind])
    # Had it started again from nothing, the first attempt's rows would be gone.
    assert (len(losses), run["attempts"], before.items() <= losses.items()) == (training.STEPS, 2, True)
    assert run["best"]["value"] == min(losses.values())

    assert "slimmed" in cli("slim", "--config", config).stdout
    best = cli("best", "--config", config, "--checkpoint").stdout.strip()
    net = training.lightning_module().load_from_checkpoint(best).net if kind == "lightning" else training.Net()
    if kind != "lightning":
        net.load_state_dict(
            torch.load(best)["model"] if kind == "plain" else safetensors.torch.load_file(f"{best}/model.safetensors")
        )
    if kind != "plain":
        assert net(**torch.utils.data.default_collate(training.data()))["loss"].item() == pytest.approx(
            run["best"]["value"], rel=1e-4
        )
