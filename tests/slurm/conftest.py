import os
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support import REPOSITORY, cli, eventually, need, write

PROGRAMS = ("squeue", "sacct", "sbatch", "scancel")


class Cluster:
    """A real one-node Slurm, in namespaces that commands enter through `prefix`."""

    def __init__(self, holder, folder, shims):
        self.folder, self.shims = folder, shims
        self.prefix = [
            "nsenter",
            "--target",
            str(holder.pid),
            "--net",
            "--uts",
            "env",
            f"SLURM_CONF={folder}/slurm.conf",
            f"PATH={shims}:{os.environ['PATH']}",
        ]

    def run(self, *command):
        return subprocess.run(
            [*self.prefix, *map(str, command)], check=True, capture_output=True, text=True
        ).stdout.strip()

    def cli(self, *arguments, **options):
        return cli(*arguments, prefix=self.prefix, **options)

    def submit(self, folder, script, *options):
        write(folder / "job.sh", f"#!/bin/bash\n{script}\n")
        return self.run("sbatch", "--parsable", f"--chdir={folder}", *options, folder / "job.sh")

    def state(self, job):
        return self.run("sacct", "-nPX", "-j", job, "-o", "State").partition(" ")[0]

    def wait(self, job, state):
        eventually(lambda: self.state(job) == state, 60)

    def live(self):
        return self.run("squeue", "-h", "-r", "-o", "%i").split()

    def calls(self):
        """The programs run since the last time that this was asked."""
        made = (self.shims / "calls").read_text().splitlines()
        write(self.shims / "calls", "")
        return made

    def signal(self, daemon, number):
        os.kill(int((self.folder / f"run/{daemon}.pid").read_text()), number)


@pytest.fixture(scope="session")
def running_cluster(tmp_path_factory):
    need(
        os.geteuid() == 0 and all(map(shutil.which, ("slurmctld", "slurmdbd", "mariadbd"))),
        "a Slurm cluster needs root and Slurm's packages",
    )
    shims = tmp_path_factory.mktemp("shims")
    for name in PROGRAMS:
        write(
            shims / name, f'#!/bin/sh\necho "{name} $*" >> {shims}/calls\nexec {shlex.quote(shutil.which(name))} "$@"\n'
        ).chmod(0o755)
    command = ["bash", REPOSITORY / "tests/tools/with-slurm", "sh", "-c", 'echo "$SLURM_TEST_DIR"; cat']
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env={**os.environ, "MINJOBAGE": "2"}
    ) as holder:
        folder = holder.stdout.readline().strip()
        assert folder, "the cluster did not start"
        yield Cluster(holder, Path(folder), shims)


@pytest.fixture
def cluster(running_cluster):
    write(running_cluster.shims / "calls", "")
    yield running_cluster
    for daemon in ("slurmctld", "slurmdbd"):
        running_cluster.signal(daemon, signal.SIGCONT)
    running_cluster.run("scancel", "--me")
    eventually(lambda: not running_cluster.live(), 60)


@pytest.fixture(scope="session")
def second_controller(running_cluster):
    """The cluster `far`, which shares the accounts. It has no slurmd, so its jobs only wait."""
    cluster, folder = running_cluster, running_cluster.folder / "far"
    (folder / "state").mkdir(parents=True)
    changes = {
        "ClusterName": "far\nSlurmctldPort=16817\nSlurmdPort=16818",
        "StateSaveLocation": folder / "state",
        "SlurmctldPidFile": cluster.folder / "run/far.pid",
    }
    pairs = (line.split("=", 1) for line in (cluster.folder / "slurm.conf").read_text().splitlines())
    settings = write(folder / "slurm.conf", "".join(f"{key}={changes.get(key, value)}\n" for key, value in pairs))
    command = [*cluster.prefix, f"SLURM_CONF={settings}", "slurmctld", "-D"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as controller:
        try:
            eventually(
                lambda: "far|16817" in cluster.run("sacctmgr", "-nP", "list", "cluster", "format=cluster,controlport")
            )
            yield
        finally:
            controller.kill()


@pytest.fixture
def far(cluster, second_controller):
    """Lists the live jobs of the second cluster."""
    yield lambda: cluster.run("squeue", "-M", "far", "-h", "-r", "-o", "%i").split()
    cluster.signal("far", signal.SIGCONT)
    cluster.run("scancel", "-M", "far", "--me")
