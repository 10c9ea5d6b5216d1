"""The daemon beside many sweeps, moving folders, full quotas and extreme settings."""

import json
import shutil

import psutil
import pytest

from collectord.daemon.daemon import STUCK_AFTER
from tests.support import append, cli, entries, epoch_lines, eventually, fill_quota, pycls_run, states, write

GLOB = '[[sweep]]\npath = "sweeps/*"\n'


def test_workers_is_a_limit_for_all_sweeps_together(tmp_path, daemon):
    for number in range(30):
        pycls_run(tmp_path / f"sweeps/{number}", "0", [5])
    running = daemon("--config", write(tmp_path / "s.toml", f"{GLOB}[daemon]\nworkers = 2"))
    process, counts = psutil.Process(running.process.pid), []

    def all_are_read():
        counts.append(sum(child.status() != psutil.STATUS_ZOMBIE for child in process.children()))
        return running.output.count("watching") == 30

    eventually(all_are_read, 120)
    assert max(counts) <= 2


def test_a_sweep_that_waits_for_a_worker_is_not_called_hung_and_stops_cleanly(tmp_path, daemon):
    # On a long line of a's, this takes for ever.
    layout = "[sweep.layout]\nregex = 'step=(?P<step>\\d+) loss=(?P<loss>\\d)(a+)+$'\n"
    write(tmp_path / "sweeps/slow/r/train.log", "step=1 loss=1" + "a" * 60 + "!\n")
    running = daemon("-c", write(tmp_path / "s.toml", f"{GLOB}{layout}[daemon]\nworkers = 1\nread_timeout = '1h'"))
    (worker,) = eventually(psutil.Process(running.process.pid).children)
    write(tmp_path / "waiting/r/train.log", "step=1 loss=1a\n")
    lock = (tmp_path / "waiting").rename(tmp_path / "sweeps/waiting") / ".collectord/lock"
    eventually(lock.exists)
    spent = worker.cpu_times().user
    eventually(lambda: worker.cpu_times().user > spent + STUCK_AFTER + 2, 180)
    assert psutil.Process(running.process.pid).children() == [worker]
    assert running.stop() == 0
    assert "waiting is not answering" not in running.output
    assert [path.name for path in lock.iterdir()] == ["free"]


def test_a_renamed_sweep_is_taken_up_and_a_copy_is_free(tmp_path, daemon):
    old, new, copy = tmp_path / "sweeps/old", tmp_path / "sweeps/new", tmp_path / "copy"
    pycls_run(old, "0", [5], total=9)
    running = daemon("-c", write(tmp_path / "s.toml", f'{GLOB}[daemon]\npoll_interval = "1h"\nmetrics_file = "m"'))
    running.says("watching")
    old.rename(new)
    running.says(f"watching {new}")
    append(new / "logs/0/stdout.log", epoch_lines(2, 9, 4))
    eventually(lambda: entries(new)["0"]["run"]["progress"]["done"] == 2)
    eventually(lambda: str(new) in (text := (tmp_path / "m").read_text()) and str(old) not in text)
    assert f"process {running.process.pid} on" in cli("run", new, status=1).stderr
    shutil.copytree(new, copy)
    assert len(json.loads(cli("status", copy, "--json").stdout)) == 1
    assert "waiting" not in cli("collect", copy).stderr
    daemon(copy).says("watching")
    shutil.copytree(new, tmp_path / "second")
    (tmp_path / "second").rename(old)
    eventually(lambda: running.output.count(f"watching {old}") == 2)
    assert running.stop() == 0
    assert "already looks after" not in running.output


def test_a_daemon_starts_on_a_full_quota(quota_disk, daemon):
    pycls_run(quota_disk / "sweep", "0", [5])
    cli("collect", quota_disk / "sweep")
    fill_quota(quota_disk)
    running = daemon(quota_disk / "sweep")
    running.says("watching")
    assert running.stop() == 0


@pytest.mark.parametrize("duration", ["30d", "999999999999999w", f"0.{'0' * 315}1ms"], ids=["long", "huge", "tiny"])
def test_no_duration_is_too_long_or_too_short(tmp_path, daemon, duration):
    root = tmp_path / "sweeps/one"
    append(pycls_run(root, "0", [5, 4], total=9) / "stdout.log", "RuntimeError: CUDA out of memory\n")
    write(root / "logs/0/SLURM.txt", "SLURM_JOB_ID: 7\n")
    tables = {
        "daemon": ("poll_interval", "stall_after", "read_timeout"),
        "slurm": ("interval", "timeout"),
        "alerts": ("timeout", "group_for"),
        "retention": ("min_age", "trash_for", "keep_within"),
    }
    text = "".join(
        f"[{table}]\n" + "".join(f'{key} = "{duration}"\n' for key in keys) for table, keys in tables.items()
    )
    config = write(tmp_path / "s.toml", GLOB + text.replace("[alerts]\n", '[alerts]\ncommand = ["true"]\n'))
    for command in ("collect", "status", "prune"):
        assert "Error" not in cli(command, "-c", config).stderr
    assert list(states(root)) == ["0"]
    running = daemon("-c", config)
    running.says("watching")
    pycls_run(root, "1", [5])
    eventually(lambda: "1" in states(root))
    assert running.stop() == 0
    assert "Overflow" not in running.output
