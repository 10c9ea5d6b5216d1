"""Plays an invented script in a folder, one write at a time, and knows the truth about what it wrote."""

import json
from dataclasses import dataclass, field

from tests.pruning.disk import array, tensors
from tests.pruning.scripts import maybe

CRASH = (
    'Traceback (most recent call last):\n  File "train.py", line 88, in <module>\nOSError: [Errno 5] Input/output error'
)
TIMER = ("Time limit reached, stopping training", "Received SIGTERM, exiting", "Reached max_time, will resume later")


@dataclass(eq=False)
class Save:
    tick: int
    number: int
    loss: float
    # What a pointer would name: the folder, or the first file.
    path: str
    files: dict = field(repr=False)


class Model:
    """One training. It is deterministic, so a tick that is done again gives the same loss and the same files."""

    def __init__(self, script, value, rng, level):
        self.value = value
        losses = sorted(rng.sample(range(100), script.ticks), reverse=True)
        if rng.random() < 0.75:
            losses[1:] = rng.sample(losses[1:], script.ticks - 1)
        self.losses = {tick: round(level + loss / 100, 2) for tick, loss in enumerate(losses, 1)}
        self.last, self.records, waited = script.ticks, [], 0
        for tick in (tick for tick in self.losses if script.is_due(tick, script.eval_every)):
            waited += 1
            if not self.records or self.losses[tick] < self.losses[self.records[-1]]:
                self.records.append(tick)
                waited = 0
            if waited == script.patience:
                self.last = tick
                break
        self.saves = {}
        # The ticks whose validation loss was ever logged, and those of them that no resume has gone back on.
        self.logged, self.evaluated = set(), set()
        self.has_reached_end = self.is_over = False


class Trainer:
    def __init__(self, disk, name, script, rng, level):
        self.disk, self.name, self.script, self.rng, self.level = disk, name, script, rng, level
        self.models = [Model(script, value, rng, level) for value in script.values]
        self.folder = f"{name}/{script.folder}"
        self.place, self.attempts, self.has_rows = (0, 0), 0, False
        # The save that the pointer names, the one being written, and the one whose evaluation is about to be logged.
        self.pointed = self.writing = self.awaited = None
        # Files in no series: those that the script calls its best or final, and all others.
        self.own, self.decoys = set(), set()
        self._opened, self._has_favourite = set(), False

    def whole(self, model):
        return [save for _, save in sorted(model.saves.items()) if self.disk.sound.issuperset(save.files)]

    def attempt(self):
        """From the start or the resume point, to the end or the timer."""
        script = self.script
        self.attempts += 1
        self._opened.clear()
        if script.plan not in ("log", None):
            self.disk.put(f"{self.name}/{script.plan}", script.config(self.level / 1000))
        for index, model in enumerate(self.models):
            if not model.is_over:
                yield from self._train(index, model)
                if not model.is_over:
                    break
        if script.end_line:
            yield from self._say(model, script.end_line)

    def die(self, is_in_line):
        self.writing = self.awaited = None
        if not is_in_line and self.rng.random() < 0.5:
            self.disk.put(self._console(self.models[self.place[0]]), CRASH + "\n", "ab")

    def _train(self, index, model):
        script, whole = self.script, self.whole(model)
        loaded = self.pointed if self.pointed in whole else whole[-1] if whole else None
        start = loaded.tick if loaded else 0
        model.evaluated = {tick for tick in model.evaluated if tick <= start}
        self.place = (index, start)
        if script.variant and not script.is_quiet:
            yield from self._say(model, f"===== {script.variant} {model.value} =====")
        if loaded and not script.is_quiet:
            yield from self._say(model, f"Resuming from {loaded.path.removeprefix(self.name + '/')}")
        timer = start + self.rng.randint(2, script.ticks) if script.has_timer else None
        for tick in range(start + 1, model.last + 1):
            self.place = (index, tick)
            yield from self._tick(model, tick, tick == timer)
            if tick == timer and tick < model.last:
                # With no plan and no word of the timer, nobody could tell this from the end.
                if not (script.is_quiet and script.plan):
                    yield from self._say(model, self.rng.choice(TIMER))
                break
        else:
            if model.last < script.ticks and not script.is_quiet:
                yield from self._say(model, "Early stopping: no improvement in validation loss")
        if script.final_file:
            yield from self._write_own(model, script.final_file, self.place[1])

    def _tick(self, model, tick, is_stopping):
        script, is_last = self.script, tick == model.last
        saves = script.is_due(tick, script.save_every) or is_stopping or (is_last and script.saves_at_end)
        saves = tick in model.records if script.best_only else saves
        evaluates = script.is_due(tick, script.eval_every) or (saves and script.score)
        train = {"train_loss": round(0.9 / (1 + tick / 7) + 0.0003, 4)}
        valid = {script.metric: model.losses[tick]} if evaluates else {}
        rows = [train, valid] if script.splits_rows and valid else [train | valid]
        before = {"log, save": len(rows), "save, log": 0, "log, save, eval": 1}[script.order]
        if script.logs_batches:
            self.disk.now += 5
            place = script.row(model.value, tick)
            yield from self._say(model, f"{place} [1/{script.stride}] batch_loss {train['train_loss'] + 0.02:.4f}")
        self.disk.now += self.rng.uniform(570, 630)
        model.has_reached_end |= is_last
        model.is_over |= is_last and not saves
        for row in rows[:before]:
            yield from self._log(model, tick, row)
        if saves:
            save = model.saves[tick] = model.saves.get(tick) or self._plan_save(model, tick, train["train_loss"])
            self.awaited = save if evaluates else None
            yield from self._save(model, save)
        for row in rows[before:]:
            yield from self._log(model, tick, row)
        self.awaited = None
        if script.best_file and tick in model.records:
            yield from self._write_own(model, script.best_file, tick)
        if script.predictions and evaluates:
            number = script.position(tick, script.unit, script.name_base)
            path = f"{self.folder}{script.predictions}{self._tag(model)}_{script.unit}{number}.npy"
            self.decoys.add(path)
            yield from self.disk.write(path, array(tick), self.rng)
            yield False

    def _plan_save(self, model, tick, train):
        script, loss = self.script, model.losses[tick]
        number = script.position(tick, script.unit, script.name_base)
        if script.counts_saves:
            number = len(model.saves) + script.name_base
        fields = {"n": number, "step": tick * script.stride, "val": loss, "train": train, "acc": 1 - loss / 5}
        if not script.is_folder:
            paths = [self.folder + script.name(model.value, part, **fields) + script.suffix for part in script.parts]
            path = paths[0]
        else:
            path = self.folder + script.name(model.value, **fields)
            paths = [f"{path}/{part}" for part in script.parts]
        kinds = ["".join(filter(str.isalpha, part)) or "model" for part in script.parts]
        files = {file: tensors(file, kind, loss) for file, kind in zip(paths, kinds, strict=True)}
        if script.marker:
            files[f"{path}/{script.marker}"] = json.dumps({script.unit: number}) * script.marker.endswith(".json")
        return Save(tick, number, loss, path, files)

    def _save(self, model, save):
        script, disk = self.script, self.disk
        announcement = script.announces and script.announces.format(save.path.removeprefix(self.name + "/"))
        if announcement and announcement.startswith("Saving"):
            yield from self._say(model, announcement)
        self.writing = save
        groups = {save.path: list(save.files)} if script.is_folder else {file: [file] for file in save.files}
        for target, files in groups.items():
            staged = self.folder + (script.temporary or "{}").format(target.removeprefix(self.folder))
            disk.scores[staged] = disk.scores[target] = save.loss
            for file in files:
                yield from disk.write(staged + file.removeprefix(target), save.files[file], self.rng)
                self._note_end(model, save)
                yield False
                if script.points_early and self.pointed is not save:
                    yield from self._point(save)
            if staged != target:
                disk.rename(staged, target)
                self._note_end(model, save)
                yield False
        self.writing = None
        if script.pointer and not script.points_early:
            yield from self._point(save)
        if announcement and not announcement.startswith("Saving"):
            yield from self._say(model, announcement)

    def _note_end(self, model, save):
        model.is_over |= save.tick == model.last and self.disk.sound.issuperset(save.files)

    def _point(self, save):
        script, name = self.script, save.path.removeprefix(self.folder)
        path = self.folder + script.pointer_name
        if script.pointer == "link":
            self.disk.link(path, name)
        else:
            texts = {
                "name": name + "\n",
                "path": f"{self.disk.root}/{save.path}",
                "number": str(save.number),
                "json": json.dumps({"checkpoint": name, script.unit: save.number}),
            }
            self.pointed = None
            yield from self.disk.write(path, texts[script.pointer], self.rng)
        self.pointed = save
        yield False

    def _tag(self, model):
        return f"_{self.script.variant}{model.value}" if self.script.variant else ""

    def _write_own(self, model, stem, tick):
        path = f"{self.folder}{stem}{self._tag(model)}{self.script.suffix}"
        self.own.add(path)
        self.disk.scores[path] = model.losses[tick]
        yield from self.disk.write(path, tensors(path, "model", model.losses[tick]), self.rng)
        yield False

    def _log_path(self, model):
        return f"{self.name}/{self.script.log}".replace(".", self._tag(model) * bool(self.script.log_per_model) + ".")

    def _console(self, model):
        return self._log_path(model) if self.script.format == "text" else f"{self.name}/stdout.log"

    def _say(self, model, text):
        if self.script.has_console:
            yield from self._append(self._console(model), text)
            yield False

    def _log(self, model, tick, losses):
        script, path = self.script, self._log_path(model)
        header = ",".join(script.columns()) + "\n" if script.format == "csv" else ""
        yield from self._append(path, script.row(model.value, tick, **losses), header)
        self.has_rows = True
        if script.metric in losses:
            model.logged.add(tick)
            model.evaluated.add(tick)
        yield False

    def _append(self, path, line, header=""):
        if not self.disk.exists(path) or (self.script.overwrites_log and path not in self._opened):
            self.disk.put(path, header)
        self._opened.add(path)
        if cut := maybe(self.rng, 0.15, *range(1, len(line))):
            self.disk.put(path, line[:cut], "ab")
            yield True
        self.disk.put(path, line[cut:] + "\n", "ab")

    def _add(self, kind, path, data):
        self.disk.put(path, data)
        self.disk.sound.add(path)
        kind.add(path)

    def add_bystanders(self):
        self.disk.now += 900
        folder = self.rng.choice((self.folder, self.folder, f"{self.name}/"))
        for index, (name, length) in enumerate(self.script.bystanders(self.rng).items()):
            self._add(self.decoys, folder + name, tensors(name, "other", index, length))

    def copy_favourite(self):
        """Only once, since two copies that are named alike would be a series of their own."""
        saves = [save for model in self.models for save in self.whole(model)]
        if self._has_favourite or not saves:
            return
        self._has_favourite, save = True, self.rng.choice(saves)
        self.disk.now += 900
        suffix = "" if self.script.is_folder else self.script.suffix
        pattern = self.rng.choice(("{}_keep", "{}_good", "{} copy", "{}-backup", "best_{}", "paper_{}", "{} (1)"))
        copy = self.folder + pattern.format(save.path.removeprefix(self.folder).removesuffix(suffix)) + suffix
        self.disk.scores[copy] = save.loss
        # Trainers name their own best file like this too.
        kind = self.own if pattern.startswith("best") else self.decoys
        for file, data in save.files.items():
            if f"{file}/".startswith(f"{save.path}/"):
                self._add(kind, copy + file.removeprefix(save.path), data)
