"""A real quota refuses what a full disk allows, such as a rename."""

import os

import pytest

from tests.pruning.folders import finished_run, held, save
from tests.support import HOUR, cli, fill_quota, weights, write


def settings(tmp_path, root, retention):
    text = f'[sweep]\npath = "{root}"\n[sweep.layout]\ndone_file = "DONE"\n[retention]\nmin_age = "0s"\n{retention}\n'
    return f"--config={write(tmp_path / 'sweep.toml', text)}"


def large(label):
    return weights(200_000)[: -len(label)] + label.encode()


@pytest.mark.parametrize("beyond", [False, True])
@pytest.mark.parametrize("was_pruned", [False, True])
def test_a_full_quota_is_freed(quota_disk, tmp_path, beyond, was_pruned):
    root = quota_disk / "sweep"
    files = finished_run(root / "files", large)
    finished_run(root / "folders")
    for step in (1, 2, 3):
        save(root / "folders", step).unlink()
        folder = root / f"folders/checkpoints/step_{step}"
        write(folder / "model.safetensors", large(f"folder {step}"), age=24 * HOUR - step)
        os.utime(folder, (os.path.getmtime(folder / "model.safetensors"),) * 2)
    if was_pruned:
        cli("prune", settings(tmp_path, root, "keep_last = 2"))
        assert len(os.listdir(root / ".collectord/trash")) == 2
    fill_quota(quota_disk, beyond)
    cli("prune", "--now", "--empty-trash", settings(tmp_path, root, "keep_last = 1"))
    assert held(root / "files") == {3: files[3]}
    assert os.listdir(root / "folders/checkpoints") == ["step_3"]
    assert not list(root.glob(".collectord/trash/*"))
