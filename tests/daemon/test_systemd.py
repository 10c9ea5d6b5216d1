"""The units, under a real user manager."""

import json
import os
import shutil
import subprocess

import pytest

from tests.support import COLLECTORD, REPOSITORY, cli, need, pycls_run, write

LIFE = r"""
set -ex
show() { systemctl --user show collectord -p "$1" --value; }
until_() { for _ in $(seq 300); do eval "$1" && return; sleep 0.1; done; cat "$HOME/systemd.log"; exit 1; }
"$COLLECTORD" service install --config "$CONFIG"
unit=$HOME/.config/systemd/user/collectord.service
systemd-analyze --user verify --recursive-errors=no "$unit"
sed -i 's/^WatchdogSec=.*/WatchdogSec=3/; s/^RestartSec=.*/RestartSec=0/; s/^Type=/LimitCORE=0\n&/' "$unit"
systemctl --user daemon-reload
systemctl --user start collectord
until_ '[ "$(show StatusText)" = "1 sweep: 1 done" ]'
first=$(show MainPID)

printf '[retention]\nkeep_last = 1\n' >> "$CONFIG"
systemctl --user reload collectord
until_ '[ ! -e "$OLD" ]'
echo nonsense >> "$CONFIG"
systemctl --user reload collectord
sleep 4
[ "$(show MainPID) $(show ActiveState)" = "$first active" ]
sed -i '$d' "$CONFIG"

kill -KILL "$first"
until_ '[ "$(show NRestarts) $(show ActiveState)" = "1 active" ]'
kill -STOP "$(show MainPID)"
until_ '[ "$(show NRestarts) $(show ActiveState)" = "2 active" ]'
systemctl --user stop collectord
[ "$(show Result) $(show ExecMainStatus)" = "success 0" ]
"""


def test_start_reload_kill_watchdog_and_stop(tmp_path):
    need(os.geteuid() == 0 and os.path.exists("/lib/systemd/systemd"), "a user manager needs root and systemd")
    folder = tmp_path / 'odd %h $HOME "name"'
    pycls_run(folder / "sweep", "0", [5, 4])
    config = write(folder / "sweep.toml", '[sweep]\npath = "sweep"\n[slurm]\nenabled = false\n')
    environment = {
        **os.environ,
        "COLLECTORD": COLLECTORD,
        "CONFIG": str(config),
        "OLD": str(folder / "sweep/logs/0/checkpoints/model_epoch_0001.pyth"),
    }
    done = subprocess.run(
        ["bash", REPOSITORY / "tests/tools/with-systemd", "bash", "-c", LIFE],
        env=environment,
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert done.returncode == 0, done.stdout + done.stderr[-3000:]


@pytest.mark.parametrize("name", ["collectord.service", "collectord@.service"])
def test_the_shipped_units_verify(tmp_path, name):
    need(shutil.which("systemd-analyze"), "systemd is not installed")
    text = (REPOSITORY / "systemd" / name).read_text()
    unit = write(
        tmp_path / name,
        text.replace("%h/.local/bin/collectord", COLLECTORD).replace("/usr/local/bin/collectord", COLLECTORD),
    )
    done = subprocess.run(["systemd-analyze", "verify", "--recursive-errors=no", unit], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_install_ties_the_unit_to_this_host_and_warns_about_lingering(root, monkeypatch):
    monkeypatch.setenv("LOGNAME", "someone-who-does-not-linger")
    assert "enable-linger" in cli("service", "install", root).stderr
    unit = (root.parent / ".config/systemd/user/collectord.service").read_text()
    assert f"\nConditionHost={os.uname().nodename}\n" in unit
    assert f" run {root}\n" in unit


ASKS = r"""
set -ex
env "$@" "$COLLECTORD" service install --config "$CONFIG"
cp -p "$HOME/.config/systemd/user/collectord.service" "$HOME"/.local/state/collectord/environments/* "$OUT"
systemctl --user daemon-reload
systemctl --user start collectord
for _ in $(seq 300); do [ -e "$OUT/seen" ] && break; sleep 0.1; done
systemctl --user stop collectord
"""


def test_slurms_programs_get_the_shells_environment_and_the_unit_no_secret(root, tmp_path):
    need(os.geteuid() == 0 and os.path.exists("/lib/systemd/systemd"), "a user manager needs root and systemd")
    out = tmp_path / "out"
    write(out / "bin/squeue", f"#!/bin/sh\nenv > {out}/draft; mv {out}/draft {out}/seen\n").chmod(0o755)
    write(pycls_run(root, "0", [5], 9) / "SLURM.txt", json.dumps({"SLURM_JOB_ID": "12"}))
    config = write(tmp_path / "sweep.toml", '[sweep]\npath = "sweep"\n[jobs]\nsubmit = ["sbatch", "train.sh"]\n')
    shown = {"LD_LIBRARY_PATH": "/opt/slurm/lib", "SBATCH_ACCOUNT": "physics"}
    private = {"SLURM_JWT": "hunter2", "SBATCH_EXPORT": "ALL,X=hunter2", "MY_DATA": "hunter2 %h $HOME"}
    dropped = {"SSH_AUTH_SOCK": str(tmp_path / "agent"), "SLURM_JOB_ID": "7"}
    # Only the shell that installs has these, and not the user manager.
    shell = {**shown, **private, **dropped, "PATH": f"{out}/bin:{os.environ['PATH']}"}
    variables = {**os.environ, "COLLECTORD": COLLECTORD, "CONFIG": str(config), "OUT": str(out)}
    command = ["bash", REPOSITORY / "tests/tools/with-systemd", "bash", "-c", ASKS, "-", *map("=".join, shell.items())]
    done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stdout + done.stderr[-3000:]
    seen = dict(line.partition("=")[::2] for line in (out / "seen").read_text().splitlines())
    assert (shown | private).items() <= seen.items()
    assert dropped.items().isdisjoint(seen.items())
    unit = (out / "collectord.service").read_text()
    assert "hunter2" not in unit
    assert all(f"Environment={name}={value}\n" in unit for name, value in shown.items())
    assert (out / "collectord.service.json").stat().st_mode & 0o077 == 0
