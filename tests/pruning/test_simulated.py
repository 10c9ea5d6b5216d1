"""Invented trainers, pruned under invented policies. SIMULATED_SCENARIOS says how many."""

import os
import shutil

import pytest

from tests.pruning.disk import tensors
from tests.pruning.scenario import Scenario

SCENARIOS = int(os.environ.get("SIMULATED_SCENARIOS", "300"))
BATCHES = min(max(SCENARIOS // 75, 1), 20)
# Many of these worlds prove too little for anything to go, so this only fails a product that hardly removes.
FLOOR = 0.5
# Worlds that are too rare for the first few hundred seeds.
RARE = [20390, 20581, 20620, 21106, 22577, 40345]


@pytest.mark.parametrize("batch", range(BATCHES))
def test_pruning_takes_nothing_that_is_needed(batch, tmp_path):
    reports, removed, spared = [], 0, 0
    for seed in range(batch, SCENARIOS, BATCHES):
        scenario = Scenario(seed, tmp_path / str(seed))
        if report := scenario.play():
            reports.append(report)
        else:
            removed, spared = removed + scenario.removed, spared + scenario.oracle.spared()
        shutil.rmtree(scenario.folder)
    print(tally := f"{removed} of the {removed + spared} saves that could go went")
    if reports:
        headlines = "\n".join(report.partition("\n")[0][:200] for report in reports)
        pytest.fail("\n\n".join((f"{len(reports)} scenarios failed:\n{headlines}", *reports[:3])), pytrace=False)
    assert removed >= FLOOR * (removed + spared), tally


@pytest.mark.parametrize("seed", RARE)
def test_pruning_takes_nothing_in_a_rare_world(seed, tmp_path):
    assert not Scenario(seed, tmp_path / str(seed)).play()


def test_the_invented_files_load(tmp_path):
    import safetensors.torch
    import torch

    for name, load in (("a.pt", torch.load), ("a.safetensors", safetensors.torch.load_file)):
        (tmp_path / name).write_bytes(tensors(name, "model", 1.5))
        assert load(tmp_path / name)["model.weight"].tolist() == [1.5] * 16
