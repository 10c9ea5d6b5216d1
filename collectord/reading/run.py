"""Reading one run. This is what a worker does."""

from typing import Any

import orjson
from msgspec import Struct

from collectord.config.settings import Layout, Recipe
from collectord.core.merge import still_missing, with_rows
from collectord.core.runs import Checkpoint, Reading
from collectord.core.series import Position, Series, streams_of
from collectord.reading.endings import Tail
from collectord.reading.entry import encode_entry, safe_stream_names
from collectord.reading.follow import Cursor
from collectord.reading.sources import Sources, read_sources
from collectord.reading.summary import summarise
from collectord.reading.task import Outcome, ReadTask
from collectord.reading.worker import beat
from collectord.store import codec
from collectord.store.kept import encode_kept
from collectord.store.sweep_file import unpack_entry
from collectord.system.disk import Disk
from collectord.trainers import all_trainers, recognise
from collectord.trainers.kit.site import Site
from collectord.trainers.kit.trainer import Trainer


class _Memory(Struct, array_like=True):
    """What one reading leaves for the next."""

    layout: Layout
    cursors: dict[str, Cursor] = {}
    tails: dict[str, Tail] = {}
    # The attempt, progress and time at which this attempt was first seen to move.
    first_seen: tuple[int, Position, float] | None = None
    remembered: dict[str, Any] = {}


def read_run(task: ReadTask) -> Outcome:
    layout = task.recipe.layout
    memory = codec.decode(task.cursors, _Memory) if task.cursors else None
    is_amnesiac = memory is None
    if memory is None or memory.layout != layout:
        memory = _Memory(layout)
    known = codec.decode(task.checkpoints, list[Checkpoint]) if task.checkpoints else None
    disk = Disk(task.root)
    site = Site(disk, task.ref, layout, {checkpoint.path: checkpoint for checkpoint in known or ()})
    site.remembered = memory.remembered
    trainer = trainer_of(site, task.recipe)
    sources = read_sources(disk, trainer.logs(site), memory.cursors, memory.tails, beat)
    sources.series = safe_stream_names(sources.series)
    series, kept = _with_kept_rows(task, sources, is_amnesiac)
    account = trainer.describe(site, series, sources.facts)
    account.params = {**dict(task.ref.grid), **account.params} if task.ref.grid else account.params
    reading = summarise(trainer.name, site, task.recipe, sources, series, account)
    reading.is_recognised = reading.started or bool(trainer.find or trainer.holds_run or trainer.wrote)
    memory = _Memory(layout, sources.cursors, sources.tails, _observe_pace(reading, memory.first_seen), site.remembered)
    entry = encode_entry(reading, series, account, sources)
    checkpoints = codec.encode(account.checkpoints) if account.checkpoints else b""
    return Outcome(disk.witnesses(), reading, entry, checkpoints, codec.encode(memory), kept)


def trainer_of(site: Site, recipe: Recipe) -> Trainer:
    name = recipe.trainer if recipe.trainer != "auto" else site.ref.trainer
    if name is None and recipe.layout != Layout(runs=recipe.layout.runs):
        # A layout describes what detection got wrong, so it is for the last trainer, which takes anything.
        return list(all_trainers().values())[-1]
    return all_trainers()[name] if name else recognise(site)


def _with_kept_rows(task: ReadTask, sources: Sources, is_amnesiac: bool) -> tuple[Series, bytes | None]:
    """Put back the rows that a truncated log has lost. Also returns the kept rows, if they have changed."""
    kept = orjson.loads(task.kept) if task.kept else None
    path, rows = (kept["run"]["log"], streams_of(kept)) if kept else ("", {})
    # Without cursors nothing says whether a log was truncated, so the last entry is checked in any case.
    is_fresh_loss = bool(task.entry) and (sources.truncated is not None or is_amnesiac)
    if is_fresh_loss:
        last = streams_of(unpack_entry(task.entry))
        if last:
            path, rows = path or sources.truncated or "", last
    if not rows:
        return sources.series, None
    missing = still_missing(rows, sources.series, sources.starts_from(path))
    if not missing:
        return sources.series, b"" if kept else None
    is_changed = is_fresh_loss or sum(map(len, missing.values())) != sum(map(len, rows.values()))
    # While there is no log at all, the rows wait: nothing is shown, or removed, on their word alone.
    series = with_rows(missing, sources.series) if sources.cursors else sources.series
    return series, encode_kept(path, missing) if is_changed else None


def _observe_pace(
    reading: Reading, first_seen: tuple[int, Position, float] | None
) -> tuple[int, Position, float] | None:
    """Where the files do not show the pace, watching the run does."""
    done = reading.progress.done
    if first_seen is None or first_seen[0] != reading.attempts or done < first_seen[1]:
        return (reading.attempts, done, reading.last_write) if done else None
    if reading.pace is None and done > first_seen[1] and reading.last_write > first_seen[2]:
        reading.pace = (reading.last_write - first_seen[2]) / (done - first_seen[1])
    return first_seen
