"""A pin always protects, or says that it does not."""

import json
import shutil
import subprocess

import pytest

from tests import support
from tests.pruning.folders import UNPRIVILEGED, config, finished_run, held, save, with_optimizer
from tests.pruning.in_process import cli
from tests.support import HOUR, checkpoint, epochs_left, pycls_run, write


@pytest.fixture
def runs(root):
    """Only r1 is ever pinned, so r2 shows that the prune took all it could."""
    return {name: finished_run(root / name) for name in ("r1", "r2")}


@pytest.mark.parametrize("look", ["status", "best", "collect"])
@pytest.mark.parametrize("where", ["in the sweep", "above it"])
def test_looking_at_a_run_does_not_change_what_pinning_it_means(root, runs, monkeypatch, look, where):
    settings, word = config(root), "r1" if where == "in the sweep" else "sweep/r1"
    monkeypatch.chdir(root if where == "in the sweep" else root.parent)
    cli(look, word, status=None)
    cli("pin", word)
    cli("prune", settings)
    assert (held(root / "r1"), held(root / "r2")) == (runs["r1"], {})
    cli("unpin", word)
    cli("prune", settings)
    assert held(root / "r1") == {}


def test_looking_at_a_run_does_not_change_what_restoring_it_means(root, runs, monkeypatch):
    cli("prune", config(root, retention="keep_last = 1"))
    monkeypatch.chdir(root)
    cli("status", "r1")
    cli("restore", "r1")
    assert (held(root / "r1"), list(held(root / "r2"))) == (runs["r1"], [3])


@pytest.mark.parametrize("name", ["best", "keep/r1"])
@pytest.mark.parametrize(("target", "left"), [("r1", [1, 2, 3]), ("r1/checkpoints/ckpt_step_2.pt", [2])])
def test_a_pin_follows_its_run(root, runs, name, target, left):
    cli("pin", target, config(root))
    (root / name).parent.mkdir(exist_ok=True)
    (root / "r1").rename(root / name)
    cli("prune", config(root))
    assert (list(held(root / name)), held(root / "r2")) == (left, {})
    assert name in cli("pin", config(root)).stdout
    cli("unpin", name, config(root))
    cli("prune", config(root))
    assert held(root / name) == {}


def test_a_pin_follows_its_run_when_two_swap_names(root, runs):
    cli("pin", "r1", config(root))
    for old, new in (("r1", "swap"), ("r2", "r1"), ("swap", "r2")):
        (root / old).rename(root / new)
    cli("prune", config(root))
    assert held(root / "r2") == runs["r1"]


def test_the_pin_that_a_restore_made_follows_its_run(root, runs):
    cli("prune", config(root, retention="keep_last = 1"))
    cli("restore", "r1", config(root))
    (root / "r1").rename(root / "best")
    cli("prune", config(root))
    assert list(held(root / "best")) == [1, 2]


@pytest.mark.parametrize("option", ["-a", "-r"])
def test_a_pin_follows_a_run_that_is_renamed_in_a_copy(root, runs, tmp_path, option):
    cli("pin", "r1", config(root))
    subprocess.run(["cp", option, root, tmp_path / "copy"], check=True)
    (tmp_path / "copy/r1").rename(tmp_path / "copy/best")
    cli("prune", config(tmp_path / "copy"))
    assert (held(tmp_path / "copy/best"), held(tmp_path / "copy/r2")) == (runs["r1"], {})


def test_a_pin_is_not_lost_among_runs_with_the_same_log(root, runs, tmp_path):
    shutil.copy2(root / "r1/train.log", root / "r2/train.log")
    cli("pin", "r1", config(root))
    shutil.copytree(root, tmp_path / "copy")
    (tmp_path / "copy/r1").rename(tmp_path / "copy/winner")
    cli("prune", config(tmp_path / "copy"))
    assert held(tmp_path / "copy/winner") == runs["r1"]


def test_a_sweep_of_one_run_keeps_its_pin_when_renamed(tmp_path):
    before = finished_run(tmp_path / "solo")
    cli("pin", "solo", config(tmp_path / "solo"), tmp_path / "solo")
    renamed = (tmp_path / "solo").rename(tmp_path / "final")
    cli("prune", config(renamed))
    assert held(renamed) == before


@pytest.mark.parametrize(
    "pin",
    [
        "{root}/r1",
        "{root}/r1/",
        "{root}/r1/checkpoints",
        "~/sweep/r1/**",
        "$SCRATCH/sweep/r1/**",
        "${{SCRATCH}}/sweep/r1",
        "{root.parent}/link/r1",
        "{root.parent}/link/r1/**/*.pt",
        "~/link/r1/**",
    ],
)
def test_a_pin_in_the_settings_may_be_spelled_like_any_path(root, runs, tmp_path, monkeypatch, pin):
    for name in ("HOME", "SCRATCH"):
        monkeypatch.setenv(name, str(tmp_path))
    (tmp_path / "link").symlink_to(root)
    cli("prune", config(root, retention=f'keep = "none"\npin = ["{pin.format(root=root)}"]'))
    assert (held(root / "r1"), held(root / "r2")) == (runs["r1"], {})


def test_a_pin_by_its_real_path_holds_in_a_sweep_named_through_a_link(root, runs, tmp_path):
    (tmp_path / "link").symlink_to(root)
    cli("prune", config(tmp_path / "link", retention=f'keep = "none"\npin = ["{root}/r1"]'))
    assert (held(root / "r1"), held(root / "r2")) == (runs["r1"], {})


def test_a_pin_may_name_where_a_linked_folder_leads(root, tmp_path):
    before = {name: finished_run(root / name, link=tmp_path / "big" / name) for name in ("r1", "r2")}
    cli("prune", config(root, retention=f'keep = "none"\nallow = ["big"]\npin = ["{tmp_path}/big/r1/**"]'))
    assert (held(root / "r1"), held(root / "r2")) == (before["r1"], {})


@pytest.mark.parametrize("command", [["prune", "--dry-run"], ["prune"], ["collect"]], ids=" ".join)
@pytest.mark.parametrize("pin", ["misspelt/**", "/nowhere/misspelt"])
def test_a_pin_in_the_settings_that_matches_nothing_is_reported(root, runs, command, pin):
    done = cli(*command, config(root, retention=f'keep_last = 1\npin = ["{pin}", "r1/**"]'), status=None)
    assert "misspelt" in done.stdout + done.stderr
    assert "r1/**" not in done.stderr


def test_a_pin_with_a_variable_that_is_not_set_is_reported(root, runs, monkeypatch):
    monkeypatch.delenv("SCRATCH", raising=False)
    done = cli("prune", "--dry-run", config(root, retention='keep_last = 1\npin = ["$SCRATCH/r1"]'), status=None)
    assert "SCRATCH" in done.stdout + done.stderr


def test_a_pin_whose_run_has_left_the_sweep_is_reported(root, runs):
    finished_run(root / "champion")
    cli("pin", "champion", config(root))
    shutil.rmtree(root / "champion")
    done = cli("prune", config(root), status=None)
    assert "champion" in done.stdout + done.stderr


def test_a_shared_pin_need_only_match_in_one_sweep(root, runs, tmp_path):
    finished_run(tmp_path / "other/r3")
    assert "r1/**" not in cli("prune", config(root, "other", retention='keep = "none"\npin = ["r1/**"]')).stderr
    assert held(root / "r1") == runs["r1"]


@pytest.mark.parametrize("target", ["r1", "r1/checkpoints/ckpt_step_2.pt"])
@pytest.mark.parametrize("pinned_in", ["inner", "outer"])
def test_slim_heeds_the_pins_of_a_sweep_within_or_around(root, target, pinned_in):
    inner = root / "inner"
    before = {name: finished_run(inner / name, with_optimizer) for name in ("r1", "r2")}
    pinning, slimming = (inner, root) if pinned_in == "inner" else (root, inner)
    cli("pin", inner / target, config(pinning))
    cli("slim", config(slimming, retention='keep = "all"'))
    assert len(held(inner / "r2")[2]) < len(before["r2"][2])
    is_untouched = held(inner / "r1")[2] == before["r1"][2]
    assert is_untouched


def test_a_sweep_first_seen_read_only_takes_its_pins_and_trash_along(root, runs, tmp_path):
    root.chmod(0o555)
    support.cli("status", root, prefix=UNPRIVILEGED)
    root.chmod(0o755)
    cli("pin", "r1", config(root))
    cli("prune", config(root))
    moved = root.rename(tmp_path / "moved")
    cli("prune", config(moved))
    assert held(moved / "r1") == runs["r1"]
    cli("restore", "r2", config(moved))
    assert held(moved / "r2") == runs["r2"]


def test_what_was_pinned_and_pruned_while_read_only_moves_in_later(root, runs, tmp_path):
    settings = config(root, sweep='output = "elsewhere.json"')
    root.chmod(0o555)
    support.cli("pin", "r1", settings, prefix=UNPRIVILEGED)
    support.cli("prune", settings, prefix=UNPRIVILEGED)
    assert held(root / "r2") == {}
    root.chmod(0o755)
    cli("collect", config(root))
    moved = root.rename(tmp_path / "moved")
    cli("prune", config(moved))
    assert held(moved / "r1") == runs["r1"]
    cli("restore", "r2", config(moved))
    assert held(moved / "r2") == runs["r2"]


def two_projects(tmp_path, parameter):
    """Each has a finished outputs/a, except that the one in `mine` is unfinished and has this parameter."""
    for project in ("mine", "theirs"):
        finished_run(tmp_path / project / "outputs/a")
    (tmp_path / "mine/outputs/a/DONE").unlink()
    write(tmp_path / "mine/outputs/a/config.json", json.dumps(parameter), age=20 * HOUR)
    cli("prune", config("mine/outputs", "theirs/outputs"))
    return list(held(tmp_path / "theirs/outputs/a"))


@pytest.mark.parametrize("out", ["outputs/a", "./outputs/a", "outputs/a/checkpoints"])
def test_a_runs_own_relative_folder_guards_no_other_project(tmp_path, out):
    assert two_projects(tmp_path, {"out": out}) == []


@pytest.mark.parametrize("start", ["{}/theirs", "../theirs"])
def test_a_parameter_that_does_lead_into_another_project_still_guards(tmp_path, start):
    path = save(tmp_path / "theirs/outputs/a", 2).relative_to(tmp_path / "theirs")
    assert two_projects(tmp_path, {"out": "outputs/a", "init": f"{start.format(tmp_path)}/{path}"}) == [2]


def test_a_relative_parameter_still_guards_in_its_own_project(tmp_path):
    root = tmp_path / "mine/outputs"
    pycls_run(root, "0", [5, 4, 3])
    pycls_run(root, "1", [5], 9, TRAIN={"WEIGHTS": str(checkpoint(root, "0", 1).relative_to(root.parent))})
    support.prune(root, "keep_last = 1")
    assert epochs_left(root, "0") == [1, 3]


def test_unpin_all_takes_every_pin_but_those_of_the_settings(root, runs, tmp_path):
    for name in ("r3", "r4"):
        finished_run(tmp_path / "other" / name)
    settings = config(root, "other", retention='keep = "none"\npin = ["r4"]')
    cli("pin", "r1", save(root / "r2", 1), "r3", settings)
    (root / "r1").rename(root / "renamed")
    cli("unpin", "--all", settings)
    cli("prune", settings)
    assert {path.parts[-3] for path in tmp_path.glob("*/*/checkpoints/*.pt")} == {"r4"}


@pytest.mark.parametrize("pin", ["r1", "r1/**/*_2.pt"])
def test_an_outer_sweep_heeds_the_pins_in_an_inner_ones_settings(root, pin):
    before = finished_run(root / "inner/r1")
    finished_run(root / "inner/r2")
    (root / "inner/sweep.toml").write_text(f'[retention]\nkeep_last = 1\npin = ["{pin}"]\n')
    cli("prune", config(root))
    assert (held(root / "inner/r1"), held(root / "inner/r2")) == (before, {})
