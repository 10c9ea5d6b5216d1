"""Makes the archives beside it with the collectord of commit 3d5b09d. They stand for users' disks, so they stay as is.

    mkdir old && git archive 3d5b09d | tar -x -C old
    sudo unshare --mount --uts .venv/bin/python tests/store/format_1/make.py old

The namespaces give it a /srv and a host name of its own. It needs torch.
"""

import hashlib
import io
import json
import os
import socket
import struct
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import torch

HERE = Path(__file__).resolve().parent
OLD = Path(sys.argv[1]).resolve()
HOME = Path("/srv/sweeps")
# Whole seconds, which tar keeps exactly.
LONG_AGO = 1_700_000_000
SETTINGS = """\
[sweep]
path = "{name}"

[sweep.layout]
done_file = "DONE"

[retention]
keep_last = 1
trash_for = "{trash_for}"
"""
FOR_EVER = "5000w"
MORE_SETTINGS = """\
pin = ["listed/**"]
allow = ["big"]

[jobs]
submit = ["sbatch", "--parsable", "--chdir={dir}", "train.sh", "{args}"]
grid = { seed = [1, 2, 3] }

[alerts]
command = ["./notify.sh"]
"""
# The reply about the third job is lost, so its submission stays in doubt.
SBATCH = """\
#!/bin/sh
case "$*" in
  *--seed=1) echo 101 ;;
  *--seed=2) echo 102 ;;
  *) echo 'sbatch: error: Socket timed out on send/recv operation' >&2; exit 1 ;;
esac
"""


def collectord(*arguments, status=0):
    environment = {"PATH": "/srv/bin:/usr/bin:/bin", "HOME": "/srv/home", "PYTHONPATH": str(OLD)}
    done = subprocess.run(
        [sys.executable, "-m", "collectord", *arguments], env=environment, capture_output=True, text=True
    )
    assert done.returncode == status, done.stdout + done.stderr


def write(path, content, minute=0, mode=0o644):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    path.chmod(mode)
    for item in (path, path.parent):
        os.utime(item, (LONG_AGO + 60 * minute,) * 2)


def weights(label):
    header = json.dumps({"w": {"dtype": "U8", "shape": [len(label)], "data_offsets": [0, len(label)]}}).encode()
    return struct.pack("<Q", len(header)) + header + label.encode()


def rows(steps):
    return "".join(f"step={step} loss={1 / step:.3f}\n" for step in steps)


def run(folder, *files, steps=(1, 2, 3)):
    for step in steps:
        for name in files:
            path = f"{folder}/{name.format(step)}"
            write(path, weights(path), step)
    write(f"{folder}/train.log", rows(steps), max(steps))
    write(f"{folder}/DONE", "", max(steps))


def digests(sweep):
    """Of every checkpoint, by the path that its run knows it by."""
    paths = [Path(folder, name) for folder, _, names in os.walk(sweep, followlinks=True) for name in names]
    return {
        str(path.relative_to(sweep)): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in sorted(paths)
        if path.suffix in (".pt", ".safetensors") and not path.relative_to(sweep).parts[0].startswith(".")
    }


def pack(name, originals, *paths):
    def anonymous(member):
        member.uname = member.gname = ""
        return member

    write("originals.json", json.dumps(originals, indent=1))
    with tarfile.open(HERE / f"{name}.tar.xz", "w:xz") as archive:
        for path in (name, "sweep.toml", "originals.json", *paths):
            archive.add(path, filter=anonymous)


def everything():
    write("sweep.toml", SETTINGS.format(name="lr", trash_for=FOR_EVER) + MORE_SETTINGS)
    write("notify.sh", "#!/bin/sh\ncat >> alerts.log\n", mode=0o755)
    for name in ("files", "pinned", "partly", "listed"):
        run(f"lr/{name}", "ckpt_step_{}.pt")
    run("lr/folders", "step-{}/model.safetensors", "step-{}/optimizer.pt")
    for name, target in (("linked", "../.store/linked"), ("outside", "../../big/outside")):
        os.makedirs(f"lr/{name}")
        os.makedirs(f"lr/{name}/{target}")
        os.symlink(target, f"lr/{name}/checkpoints")
        run(f"lr/{name}", "checkpoints/ckpt_step_{}.pt")
    run("lr/slimmed", steps=[3])
    optimizer = {"state": {0: {"exp_avg": torch.ones(200)}}, "param_groups": [{"lr": 0.1, "params": [0]}]}
    torch.save({"model": {"w": torch.arange(8.0)}, "optimizer": optimizer}, buffer := io.BytesIO())
    write("lr/slimmed/ckpt_step_3.pt", buffer.getvalue(), 3)
    write("lr/requeued/train.log", rows([1, 2, 3]))
    write("lr/crashed/train.log", rows([1, 2]))
    originals = digests("lr")

    collectord("pin", "pinned", "partly/ckpt_step_1.pt")
    collectord("collect")
    collectord("slim", "slimmed")
    write("lr/requeued/train.log", rows([4, 5]), 5)
    write("lr/crashed/train.log", rows([1, 2]) + "Traceback (most recent call last):\nValueError: bad batch\n", 5)
    collectord("jobs", "submit", "--yes", status=1)
    collectord("collect")
    assert "crashed" in Path("alerts.log").read_text()
    pack("lr", originals, "notify.sh", "big")


def forgotten():
    """Compaction drops the records that lie between 20,000 removals and their purges."""
    write("sweep.toml", SETTINGS.format(name="long", trash_for=FOR_EVER))
    run("long/bulk", "ckpt_step_{}.pt", steps=range(1, 20_102))
    collectord("prune")
    write("long/bulk/train.log", rows([20_101]), 20_101)
    between = time.time()
    time.sleep(10)
    run("long/vision", "checkpoints/vision_step_{}.pt")
    run("long/speech", "step-{}/model.safetensors", "step-{}/optimizer.pt")
    # Nothing in the trash says which of these two an item came from.
    for name in ("left", "right"):
        run(f"long/{name}", "net_step_{}.pt")
    originals = digests("long")
    collectord("prune")
    write("brief.toml", SETTINGS.format(name="long", trash_for=f"{time.time() - between:.0f}s"))
    collectord("prune", "--config", "brief.toml")
    assert len(os.listdir("long/.collectord/trash")) == 8
    assert '"op":"trash"' not in Path("long/.collectord/journal.jsonl").read_text()
    pack("long", originals)


if __name__ == "__main__":
    for kind in ("mnt", "uts"):
        assert os.readlink(f"/proc/self/ns/{kind}") != os.readlink(f"/proc/{os.getppid()}/ns/{kind}"), "use unshare"
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/srv"], check=True)
    socket.sethostname("node")
    write("/srv/bin/sbatch", SBATCH, mode=0o755)
    for program in ("squeue", "sacct"):
        write(f"/srv/bin/{program}", "#!/bin/sh\n", mode=0o755)
    HOME.mkdir()
    os.chdir(HOME)
    everything()
    forgotten()
