"""Installed outside the checkout, with no extras."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.support import REPOSITORY, configure, epochs_left, need, pycls_run, states


def run(*command, status=0):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_runs_the_main_job(root, tmp_path, source):
    if source == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", REPOSITORY)
        (package,) = tmp_path.glob("dist/*.whl")
    else:
        need(shutil.which("git") and (REPOSITORY / ".git").exists(), "this is not a git checkout")
        package = f"git+{REPOSITORY.as_uri()}"
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    run(tmp_path / "venv/bin/pip", "install", package)
    command = tmp_path / "venv/bin/collectord"
    pycls_run(root, "0", [5, 4, 3])
    configure(root, '[retention]\nkeep_last = 2\nverify = "weights"')
    assert "needs torch" in run(command, "collect").stdout
    assert epochs_left(root, "0") == [1, 2, 3]
    configure(root, "[retention]\nkeep_last = 2")
    run(command, "collect")
    assert (states(root), epochs_left(root, "0")) == ({"0": "done"}, [2, 3])
    for arguments, package in (
        (["verify"], "torch"),
        (["slim"], "torch"),
        (["report", "-o", "r.html"], "plotly"),
        (["export", "-o", "r.parquet"], "pyarrow"),
    ):
        assert f"pip install {package}" in run(command, *arguments, status=1).stderr
    assert "Type=notify" in run(command, "service", "install", "--dry-run").stdout
    assert len(list(tmp_path.glob("venv/lib/*/site-packages/collectord/systemd/*.service"))) == 2
    assert (
        json.loads(
            run(
                tmp_path / "venv/bin/python", "-c", "import collectord, json; print(json.dumps(collectord.schema()))"
            ).stdout
        )["type"]
        == "array"
    )
