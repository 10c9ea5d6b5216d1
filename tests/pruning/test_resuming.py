"""Real trainings are pruned hard, killed within their sixth save, pruned again, and resumed to the end."""

import re
from dataclasses import dataclass
from importlib.util import find_spec

import pytest

from tests.forking import call
from tests.support import COLLECTORD, append, cli, collect, configure, need

TRAIN = "tests.pruning.resuming.train"
TIME_LIMIT = "\nslurmstepd: error: *** JOB 4242 ON node1 CANCELLED AT 2026-01-05T10:10:00 DUE TO TIME LIMIT ***\n"
PACKAGES = {"peft": ["peft"], "orbax": ["jax", "orbax"]}
# Each trainer's saves, with the step as the last number in the name.
SAVES = {
    "loop": "*.pt",
    "accelerate": "step_*",
    "huggingface": "checkpoint-*",
    "peft": "checkpoint-*",
    "lightning": "checkpoints/epoch=*",
    "distributed": "checkpoints/*",
    "orbax": "checkpoints/*",
}


@dataclass(frozen=True)
class Case:
    kind: str
    kill_before: str | None = None
    kill_during: str | None = None
    # Otherwise it is told run.resume_from.
    chooses_itself: bool = False
    debris: bool = False


CASES = {
    "loop-no_optimizer": Case("loop", kill_before=r"optimizer_6\.pt"),
    "loop-cut_optimizer": Case("loop", kill_during=r"optimizer_6\.pt"),
    "accelerate-cut_optimizer": Case("accelerate", kill_during=r"step_6/optimizer\.bin"),
    "accelerate-no_random_state": Case("accelerate", kill_before="step_6/random_states"),
    "huggingface-no_state": Case("huggingface", kill_before="checkpoint-6/trainer_state"),
    "huggingface-debris": Case("huggingface", kill_during="checkpoint-6/optimizer", chooses_itself=True, debris=True),
    "peft-no_adapter_config": Case("peft", kill_before="checkpoint-6/adapter_config"),
    "peft-debris": Case("peft", kill_during="checkpoint-6/optimizer", chooses_itself=True, debris=True),
    "lightning-cut_file": Case("lightning", kill_during=r"step=6\.ckpt"),
    "lightning-last": Case("lightning", kill_during=r"step=6\.ckpt", chooses_itself=True),
    "distributed-no_second_shard": Case("distributed", kill_before=r"step-6/__1_0\.distcp"),
    "distributed-no_metadata": Case("distributed", kill_before=r"step-6/\.metadata$"),
    "orbax-not_renamed": Case("orbax", kill_before="checkpoints/6$", chooses_itself=True),
}


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    known = {}

    def weights(kind):
        if kind not in known:
            known[kind] = call(TRAIN, tmp_path_factory.mktemp(kind), kind=kind)["weights"]
        return known[kind]

    return weights


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_run_killed_within_a_save_resumes_from_what_pruning_left(root, uninterrupted, case):
    for package in PACKAGES.get(case.kind, ()):
        need(find_spec(package), f"{package} is not installed")
    folder = root / "run"
    prune = ["prune", "--config", configure(root, '[retention]\nkeep_last = 1\nmin_age = "0s"\ntrash_for = "0s"')]

    def train(**options):
        return call(TRAIN, folder, console="train.log", kind=case.kind, **options)

    def saved():
        return {int(re.findall(r"\d+", path.name)[-1]) for path in folder.glob(SAVES[case.kind])}

    # It prunes before its fourth step.
    train(prune=[COLLECTORD, *prune], kill_before=case.kill_before, kill_during=case.kill_during, killed=True)
    left = {"while training": saved()}
    if case.debris:
        # Debris goes only from a run that is known to have ended.
        append(folder / "train.log", TIME_LIMIT)
    cli(*prune, *["--debris"] * case.debris)
    left["after the kill"] = saved()
    resume_from = collect(root)["run"]["run"]["resume_from"]

    assert case.chooses_itself or resume_from
    resumed = train(resume=case.chooses_itself or root / resume_from)
    assert resumed == {"steps": [6, 7, 8], "weights": uninterrupted(case.kind)}
    assert resume_from and re.findall(r"\d+", resume_from)[-1] == "5"
    assert collect(root)["run"]["run"]["state"] == "done"
    cli(*prune)
    # Lightning saves beside the cut file, which stays.
    left["at the end"] = saved() - ({6} if case.kind == "lightning" else set())
    assert left == {"while training": {3, 4, 5, 6}, "after the kill": {5} if case.debris else {5, 6}, "at the end": {8}}
