"""Whatever people do to their folders, in any order, pinned and trashed bytes are never lost."""

import copy
import itertools
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import torch
from hypothesis import Phase, note, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.pruning.in_process import cli
from tests.support import HOUR, torch_bytes, write

STEPS = (1, 2, 3, 4)
# Few, so that a run often takes a name that another has had.
NAMES = ("a", "b", "c", "d", "e")
PICK = st.integers(0, 59)
FOLDERS = st.sampled_from(["plain", "linked within the run", "linked to other storage"])
POLICIES = st.sampled_from(["keep_last = 2", "keep_last = 1", 'keep = "none"'])


@dataclass
class Save:
    present: bytes | None
    # (removal, bytes), oldest first. A slimmed file that is then pruned lies on top of its original.
    trashed: list = field(default_factory=list)
    pinned: bool = False


@dataclass
class Run:
    name: str
    saves: dict
    storage: Path | None = None
    pinned: bool = False


@dataclass
class Sweep:
    root: Path
    runs: list = field(default_factory=list)
    # What deleted runs left in the trash. It has no run to go back to, so `restore` may refuse it.
    orphans: set = field(default_factory=set)
    has_orphans: bool = False

    def path(self, run, step):
        return self.root / run.name / f"checkpoints/ckpt_step_{step}.pt"

    def read(self, run, step):
        return self.path(run, step).read_bytes() if self.path(run, step).exists() else None

    def saves(self):
        return [(run, step, save) for run in self.runs for step, save in run.saves.items()]

    def files(self):
        places = [self.root, *(run.storage for run in self.runs if run.storage)]
        return {path: path.read_bytes() for place in places for path in place.rglob("*") if path.is_file()}


def one_of(things, pick):
    return things[pick % len(things)]


class History(RuleBasedStateMachine):
    """The model never predicts what a policy takes. It sees what went, and holds the command to account for it."""

    def __init__(self, base, seen):
        super().__init__()
        self.base, self.seen, self.numbers = Path(tempfile.mkdtemp(dir=base)), seen, itertools.count(1)
        self.sweep = Sweep(self.base / "sweep")
        self.sweeps, self.slims = [self.sweep], 0

    def new_run(self, name, kind):
        number, folder = next(self.numbers), self.sweep.root / name
        run = Run(name, {})
        write(folder / "train.log", "".join(f"step={step} loss={number}.{9 - step}\n" for step in STEPS), age=HOUR)
        write(folder / "DONE", "", age=HOUR)
        if kind != "plain":
            run.storage = self.base / f"storage/{number}" if kind == "linked to other storage" else None
            (run.storage or folder / ".saved").mkdir(parents=True)
            (folder / "checkpoints").symlink_to(run.storage or ".saved")
        for step in STEPS:
            optimizer = {"state": {0: {"exp_avg": torch.ones(64)}}, "param_groups": [{"params": [0]}]}
            data = torch_bytes({"model": {"w": torch.tensor([number, step / 1])}, "optimizer": optimizer})
            write(self.sweep.path(run, step), data, age=2 * HOUR - step)
            run.saves[step] = Save(data)
        self.sweep.runs.append(run)

    def command(self, *arguments, policy='keep = "all"', status=0):
        (self.base / "storage").mkdir(exist_ok=True)
        config = write(
            self.base / "settings.toml",
            f'[sweep]\npath = "{self.sweep.root}"\n[sweep.layout]\ndone_file = "DONE"\n'
            f'[retention]\n{policy}\nmin_age = "0s"\nallow = ["storage"]\n',
        )
        others = [sweep for sweep in self.sweeps if sweep is not self.sweep]
        before = [sweep.files() for sweep in others]
        done = cli(*arguments, "--config", config, status=status)
        note(f"# in {self.sweep.root.name}: {' '.join(done.args[1:-2])}\n{done.stdout}{done.stderr}")
        for sweep, files in zip(others, before, strict=True):
            changed = {path for path, _ in files.items() ^ sweep.files().items()}
            assert not changed, f"{arguments} in {self.sweep.root} changed another copy"

    def remove(self, *arguments, **options):
        self.command(*arguments, **options)
        removal = next(self.numbers)
        for run, step, save in self.sweep.saves():
            if (now := self.sweep.read(run, step)) != save.present:
                assert not (run.pinned or save.pinned), f"{arguments} took step {step} of {run.name}, which is pinned"
                assert save.present and (now is not None) == ("slim" in arguments)
                if "--now" not in arguments:
                    save.trashed.append((removal, save.present))
                save.present = now
                self.seen[arguments[0]] += 1

    def bring_back(self, *arguments, wanted, may_refuse=False):
        """`wanted` says, of a run, a step and a removal, whether that has to be undone."""
        self.command("restore", *arguments, status=None if may_refuse or self.sweep.has_orphans else 0)
        for run, step, save in self.sweep.saves():
            if (now := self.sweep.read(run, step)) != save.present:
                versions = [data for _, data in save.trashed]
                assert now in versions, f"step {step} of {run.name} now holds what was never its own"
                del save.trashed[versions.index(now) :]
                save.present, save.pinned = now, True
                self.seen["restore"] += 1
            is_owed = any(wanted(run, step, removal) for removal, _ in save.trashed)
            assert not is_owed, f"restore {arguments} did not bring back step {step} of {run.name}"
        files = self.sweep.files()
        lost = len(self.sweep.orphans - set(files.values()))
        assert not lost, "what a deleted run had in the trash is gone"
        # Those that have left the trash are ordinary files again.
        self.sweep.orphans &= {data for path, data in files.items() if ".collectord" in path.parts}

    @initialize(kinds=st.tuples(FOLDERS, FOLDERS, FOLDERS), pick=PICK)
    def start(self, kinds, pick):
        """With a pin and some trash, so that even a short history has something to lose."""
        for name, kind in zip(NAMES, kinds, strict=False):
            self.new_run(name, kind)
        self.pin_checkpoint(pick)
        self.remove("prune", policy="keep_last = 3")

    @rule(pick=PICK)
    def pin_run(self, pick):
        run = one_of(self.sweep.runs, pick)
        self.command("pin", run.name)
        run.pinned = True

    @rule(pick=PICK)
    def pin_checkpoint(self, pick):
        if present := [(run, step, save) for run, step, save in self.sweep.saves() if save.present]:
            run, step, save = one_of(present, pick)
            self.command("pin", self.sweep.path(run, step))
            save.pinned = True

    @rule(pick=PICK, what=st.sampled_from(["run", "checkpoint", "all"]))
    def unpin(self, pick, what):
        pinned = [(run, step, save) for run, step, save in self.sweep.saves() if run.pinned or save.pinned]
        if not pinned:
            return
        run, step, save = one_of(pinned, pick)
        if what == "checkpoint" and not run.pinned:
            self.command("unpin", self.sweep.path(run, step))
            save.pinned = False
            return
        self.command("unpin", "--all" if what == "all" else run.name)
        for owner, _, save in pinned:
            if what == "all" or owner is run:
                owner.pinned = save.pinned = False

    @rule(policy=POLICIES)
    def prune(self, policy):
        self.remove("prune", policy=policy)

    @rule(policy=POLICIES)
    def prune_now(self, policy):
        self.remove("prune", "--now", policy=policy)

    @rule()
    def empty_trash(self):
        self.command("prune", "--empty-trash")
        for _, _, save in self.sweep.saves():
            save.trashed.clear()
        self.sweep.orphans.clear()

    @precondition(lambda self: self.slims < 1)
    @rule(pick=PICK)
    def slim(self, pick):
        self.slims += 1
        self.remove("slim", one_of(self.sweep.runs, pick).name)

    @rule()
    def restore_last(self):
        last = max((removal for _, _, save in self.sweep.saves() for removal, _ in save.trashed), default=None)
        # The last removal may have been a deleted run's.
        self.bring_back(wanted=lambda run, step, removal: removal == last and not self.sweep.has_orphans)

    @rule(pick=PICK, whole_run=st.booleans())
    def restore_by_name(self, pick, whole_run):
        if waiting := [(run, step) for run, step, save in self.sweep.saves() if save.trashed]:
            named, number = one_of(waiting, pick)
            self.bring_back(
                named.name if whole_run else self.sweep.path(named, number),
                wanted=lambda run, step, removal: run is named and (whole_run or step == number),
            )

    @rule(option=st.sampled_from(["--all", "--since=1h"]))
    def restore_all(self, option):
        is_empty = not any(save.trashed for _, _, save in self.sweep.saves())
        self.bring_back(option, wanted=lambda *_: True, may_refuse=is_empty)

    def move(self, run, names, pick):
        if free := [name for name in names if not (self.sweep.root / name).exists()]:
            name = one_of(free, pick)
            (self.sweep.root / name).parent.mkdir(exist_ok=True)
            (self.sweep.root / run.name).rename(self.sweep.root / name)
            run.name = name

    @rule(pick=PICK, name=PICK)
    def rename_run(self, pick, name):
        self.move(one_of(self.sweep.runs, pick), NAMES, name)

    @rule(pick=PICK, group=PICK)
    def move_run_into_subfolder(self, pick, group):
        run = one_of(self.sweep.runs, pick)
        self.move(run, [f"{folder}/{Path(run.name).name}" for folder in ("old", "good")], group)

    @rule(deeper=st.booleans())
    def move_sweep(self, deeper):
        place = self.base / f"moved-{next(self.numbers)}"
        if deeper:
            place.mkdir()
            place /= self.sweep.root.name
        self.sweep.root = self.sweep.root.rename(place)

    @precondition(lambda self: len(self.sweeps) < 3)
    @rule(option=st.sampled_from(["-a", "-r", "-rL"]), go_there=st.booleans())
    def copy_sweep(self, option, go_there):
        twin = copy.deepcopy(self.sweep)
        twin.root = self.base / f"copy-{next(self.numbers)}"
        subprocess.run(["cp", option, self.sweep.root, twin.root], check=True)
        for run in (run for run in twin.runs if run.storage):
            shared, run.storage = run.storage, None
            # Or the two would be the same checkpoints, and no copies.
            if option != "-rL":
                run.storage = self.base / f"storage/{next(self.numbers)}"
                subprocess.run(["cp", option, shared, run.storage], check=True)
                (twin.root / run.name / "checkpoints").unlink()
                (twin.root / run.name / "checkpoints").symlink_to(run.storage)
        self.sweeps.append(twin)
        self.sweep = twin if go_there else self.sweep

    @precondition(lambda self: len(self.sweeps) > 1)
    @rule(pick=PICK)
    def go_to_another_copy(self, pick):
        self.sweep = one_of([sweep for sweep in self.sweeps if sweep is not self.sweep], pick)

    @rule(pick=PICK, kind=FOLDERS)
    def delete_run_and_reuse_its_name(self, pick, kind):
        run = self.sweep.runs.pop(pick % len(self.sweep.runs))
        for folder in filter(None, (self.sweep.root / run.name, run.storage)):
            shutil.rmtree(folder)
        self.sweep.orphans |= {save.trashed[0][1] for save in run.saves.values() if save.trashed}
        self.sweep.has_orphans |= bool(self.sweep.orphans)
        self.new_run(run.name, kind)

    @invariant()
    def nothing_else_has_changed(self):
        for sweep in self.sweeps:
            for run, step, save in sweep.saves():
                is_same = sweep.read(run, step) == save.present
                assert is_same, f"{sweep.path(run, step)} has changed"

    def settle(self):
        """Puts every pin and all the trash to the test."""
        for sweep in self.sweeps:
            self.sweep = sweep
            self.prune('keep = "none"')
            self.restore_all("--all")
        self.nothing_else_has_changed()

    def teardown(self):
        # After a failure the model is out of date, and a second failure would hide the first.
        if self.sweep.runs and sys.exception() is None:
            self.settle()
        shutil.rmtree(self.base)


def test_pinned_and_trashed_bytes_survive_any_history(tmp_path):
    seen = Counter()
    # Shrinking would take minutes, and a history is short enough to read.
    limits = settings(max_examples=15, stateful_step_count=16, phases=[Phase.generate], report_multiple_bugs=False)
    run_state_machine_as_test(lambda: History(tmp_path, seen), settings=limits)
    assert seen.keys() == {"prune", "slim", "restore"}
