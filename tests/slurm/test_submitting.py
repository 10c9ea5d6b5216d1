"""What sbatch is asked and what it says. These need no cluster."""

import pytest

from collectord.slurm.commands import Reply
from collectord.slurm.options import options_of
from collectord.slurm.submitting import refusal
from tests.support import write

FAILED = "sbatch: error: Batch job submission failed: "


@pytest.mark.parametrize(
    "errors",
    [
        FAILED + "Zero Bytes were transmitted or received",
        FAILED + "Unable to contact slurm controller (receive failure)",
        FAILED + "Unexpected missing socket error",
        FAILED + "Invalid argument",
        FAILED + "Invalid authentication credential",
        FAILED + "Words from a later version",
        "sbatch: error: Invalid --time specification\n" + FAILED + "Message receive failure",
        "sbatch: error: Slurm temporarily unable to accept job, sleeping and retrying\n" + FAILED + "Job violates",
        "Connection closed by remote host",
        "",
    ],
)
def test_what_proves_nothing_is_no_refusal(errors):
    assert refusal(Reply("sbatch", 1, "", errors)) is None


@pytest.mark.parametrize(
    ("words", "directives", "variables", "clusters"),
    [
        ("-HMa,b job.sh", "-M c", {"SLURM_CLUSTERS": "d"}, ("a", "b")),
        ("--parsable --cluster a -J job.sh job.sh", "", {}, ("a",)),
        ("job.sh -M a", "--time 5 --clusters='c' # -M e", {}, ("c",)),
        ("job.sh", "-M c", {"SBATCH_CLUSTERS": "d"}, ("d",)),
        ("job.sh", "-J x\necho\n#SBATCH -M c", {}, ()),
    ],
)
def test_clusters_are_read_as_sbatch_reads_them(tmp_path, words, directives, variables, clusters):
    write(tmp_path / "job.sh", f"#!/bin/sh\n#SBATCH {directives}\n")
    assert options_of(["sbatch", *words.split()], str(tmp_path), variables).clusters == clusters
