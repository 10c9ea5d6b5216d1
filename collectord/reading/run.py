"""Reading one run. This is what a worker does."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import msgspec
from msgspec import Struct

from collectord.checkpoints import stated
from collectord.checkpoints.log import LoggedSeries
from collectord.config.settings import LayoutSettings, ReadSettings
from collectord.plugins.run_folder import RunFolder
from collectord.plugins.trainer import TrainerReport
from collectord.reading.endings import Tail
from collectord.reading.entry import encode_entry
from collectord.reading.follow import Cursor
from collectord.reading.kept_rows import first_positions, with_kept_rows
from collectord.reading.params import all_params
from collectord.reading.recognising import load_failures, writers_of
from collectord.reading.sources import Sources, read_sources
from collectord.reading.summary import summarise
from collectord.reading.task import Outcome, ReadTask
from collectord.reading.tracked import add_tracker_reports, tracked_runs, tracker_reports, with_tracked_logs
from collectord.reading.written_streams import safe_stream_names, streams_to_write
from collectord.runs.run import Reading, RunRef
from collectord.series.chunks import ChunkIndex, ChunkStore, DamagedChunk
from collectord.series.streams import Position, Series
from collectord.store import codec
from collectord.store.chunk_file import ChunkFile, ChunkFileState
from collectord.store.inventory import Inventory
from collectord.store.proofs import Proofs
from collectord.store.salvage import old_entries
from collectord.store.sweep_file import dumps
from collectord.system.disk import Disk
from collectord.system.origin import RunOrigin
from collectord.system.worker import heartbeat
from collectord.trainers import all_signatures

_TEXT_ENDINGS = (".log", ".out", ".err", ".txt", ".csv", ".tsv", ".jsonl", ".json")


class _FirstSeen(Struct, array_like=True):
    """How far an attempt had come, and when, as it was first seen to move."""

    attempt: int
    done: Position
    time: float


class _Memory(Struct, array_like=True):
    """What one reading leaves for the next."""

    layout: LayoutSettings
    home: RunOrigin
    cursors: dict[str, Cursor] = {}
    tails: dict[str, Tail] = {}
    first_seen: _FirstSeen | None = None
    remembered: dict[str, Any] = {}
    # Then its checkpoints were not checked by every layout, and must be opened again.
    lacked_a_plugin: bool = False
    # Where its series started. None if its cursors are lost.
    starts: dict[str, Position] | None = None
    chunk_file: ChunkFileState = ChunkFileState()
    chunk_index: ChunkIndex = msgspec.field(default_factory=ChunkIndex)


def read_run(task: ReadTask) -> Outcome:
    """Bring all that is known of one run up to date with its files. It writes nothing but a long run's chunks."""
    try:
        return _read_onward(task)
    except DamagedChunk:
        old_entry = old_entries(task.output).get(dumps(task.ref.name).decode())
        return _read_onward(msgspec.structs.replace(task, entry=b"", cursors=b"", old_entry=old_entry))


def _read_onward(task: ReadTask) -> Outcome:
    layout = task.read_settings.layout
    memory = codec.decode(task.cursors, _Memory) if task.cursors else None
    home = RunOrigin.of(task.root, task.ref.folder)
    is_replaced = home.replaces(memory.home) if memory else _is_new(home, task)
    if memory is None or memory.layout != layout or is_replaced:
        memory = _Memory(layout, home, starts=None if memory is None else {})
    with closing(ChunkFile(task.state_folder, memory.chunk_file, task.has_lock, heartbeat)) as file:
        outcome = _read(task, memory, home, file, is_replaced)
    return _with_own_saves(task, outcome) if task.ref.has_only_guesses and outcome.checkpoints else outcome


def _with_own_saves(task: ReadTask, outcome: Outcome) -> Outcome:
    """A guess removes nothing, and must not stop what the folder proves by itself. So its saves are read without it."""
    reading, doubt = outcome.reading, task.ref.doubt
    ref = RunRef(task.ref.name, task.ref.folder)
    alone = _read_onward(ReadTask(task.root, ref, task.read_settings, checkpoints=task.checkpoints, proofs=task.proofs))
    # Scores that the saves state would be ranked in the direction of the guessed rows' metric.
    if doubt is None or reading.unreadable != doubt or alone.reading.unreadable or alone.reading.metric:
        return outcome
    if not alone.reading.end.is_declared:
        reading.end = msgspec.structs.replace(reading.end, doubt=doubt.text, is_declared=False)
    reading.resume_from, reading.is_unscorable = alone.reading.resume_from, alone.reading.is_unscorable
    reading.saves_stand_alone = True
    return msgspec.structs.replace(outcome, checkpoints=alone.checkpoints)


def _read(task: ReadTask, memory: _Memory, home: RunOrigin, file: ChunkFile, is_replaced: bool) -> Outcome:
    layout, chunks = memory.layout, ChunkStore(file, memory.chunk_index)
    is_trusted = task.checkpoints and not memory.lacked_a_plugin
    known = (codec.decode(task.checkpoints, Inventory) if is_trusted else None) or Inventory()
    disk = Disk(task.root, heartbeat)
    run = RunFolder(
        disk, task.ref, layout, {part.path: part for save in known.saves for part in save.parts}, all_signatures()
    )
    run.remembered = memory.remembered
    if task.proofs and not (task.proofs.home and home.replaces(RunOrigin(*task.proofs.home))):
        run.proofs = task.proofs
    run.plugin_failures += [error.problem() for error in load_failures()]
    writers = writers_of(run, task.read_settings)
    # A plug-in can be mended without a change to the run's files.
    disk.settled &= not run.plugin_failures
    tracked = tracked_runs(run)
    logs = with_tracked_logs(run, tracked, writers.logs(run))
    sources = read_sources(disk, logs, memory.cursors, memory.tails, run.signatures, chunks)
    said = tracker_reports(run, tracked, sources)
    sources.series = safe_stream_names(sources.series)
    series, kept = (
        with_kept_rows(task, sources, home, memory.starts, chunks)
        if not is_replaced
        else (sources.series, b"" if task.kept else None)
    )
    run.logs, run.records, run.closing = sources.logs, sources.records, sources.closing(chunks)
    path = disk.absolute(main.path) if (main := sources.main) else ""
    run.log = LoggedSeries(series, sources.last_progress, path, series is sources.series and sources.ends_with_latest())
    report = writers.describe(run, series, sources.facts)
    add_tracker_reports(report, said)
    report.params = all_params(run, report)
    if run.assembly.labels or run.proofs.stated:
        scores = stated.stated_scores(run.assembly, run.log, task.read_settings.metric, run.proofs.stated)
        run.proofs = msgspec.structs.replace(run.proofs, stated=scores or run.proofs.stated)
        if scores:
            series = Series({**series.streams, stated.STREAM: stated.as_stream(scores)}, series.restarts, series.starts)
    reading, offsets = summarise(writers.name, run, task.read_settings, sources, series, report)
    reading.is_recognised = reading.started or not writers.is_fallback
    first_seen = _observe_pace(reading, memory.first_seen)
    streams = streams_to_write(series, reading)
    index = _write_chunks(chunks, file)
    entry = encode_entry(reading, streams, series.restarts, report, sources, file)
    memory = _Memory(
        layout,
        home,
        sources.cursors,
        sources.tails,
        first_seen,
        run.remembered,
        lacked_a_plugin=bool(load_failures()),
        starts=first_positions(series),
        chunk_file=file.state,
        chunk_index=index,
    )
    inventory = (
        codec.encode(Inventory(report.saves, _proofs(run, reading, report, offsets, home))) if report.saves else b""
    )
    return Outcome(disk.fingerprint(), reading, entry, inventory, codec.encode(memory), kept, file.name)


def _write_chunks(chunks: ChunkStore, file: ChunkFile) -> ChunkIndex:
    """It comes before the entry is encoded, which points to where they lie."""
    file.flush()
    index = chunks.index()
    file.tidy(index)
    chunks.chunks.update(index.chunks)
    return index


def _is_new(home: RunOrigin, task: ReadTask) -> bool:
    """Whether the folder was made after all that is stored under its name."""
    return (
        bool(task.entry or task.old_entry or task.kept)
        and bool(task.published_ns)
        and home.is_younger_than(task.published_ns)
    )


def _proofs(
    run: RunFolder, reading: Reading, report: TrainerReport, offsets: dict[str, int | None], home: RunOrigin
) -> Proofs | None:
    old, final_save = run.proofs, None
    if reading.end.has_final_save:
        _, seen_written = old.final_save or (None, 0.0)
        final_save = reading.progress.done, max([seen_written, *(save.written for save in report.saves)])
    metric = (report.metric, report.goal) if report.metric else None
    series = tuple(sorted({*old.series, *run.assembly.templates}))
    return (
        Proofs((home.sweep, home.run), series, old.offsets | offsets, metric, old.stated, final_save)
        if series or final_save
        else None
    )


@contextmanager
def sources_of(task: ReadTask) -> Iterator[Sources]:
    """A run's logs as a reading sees them, on from its cursors. Nothing is written."""
    layout = task.read_settings.layout
    memory = codec.decode(task.cursors, _Memory) if task.cursors else None
    memory = memory or _Memory(layout, RunOrigin.of(task.root, task.ref.folder))
    run = RunFolder(Disk(task.root), task.ref, layout, {}, all_signatures())
    logs = with_tracked_logs(run, tracked_runs(run), writers_of(run, task.read_settings).logs(run))
    with closing(ChunkFile(task.state_folder, memory.chunk_file, False, heartbeat)) as file:
        chunks = ChunkStore(file, memory.chunk_index)
        yield read_sources(run.disk, logs, memory.cursors, memory.tails, run.signatures, chunks)


def logs_in(cursors: bytes) -> list[str]:
    """The paths that a reading took rows or errors from."""
    memory = codec.decode(cursors, _Memory) if cursors else None
    return (
        [*(path for path, cursor in memory.cursors.items() if cursor.records.tables), *memory.tails] if memory else []
    )


def text_logs_in(cursors: bytes) -> list[str]:
    """Those of a run's logs that a person can read: the last attempt's outputs, and then the others, newest first."""
    memory = codec.decode(cursors, _Memory) if cursors else None
    if memory is None:
        return []
    others = sorted(memory.cursors, key=lambda path: -memory.cursors[path].mtime)
    paths = [*memory.tails, *(path for path in others if path.endswith(_TEXT_ENDINGS))]
    return [path for path in dict.fromkeys(paths) if not path.endswith(".gz")]


def _observe_pace(reading: Reading, first_seen: _FirstSeen | None) -> _FirstSeen | None:
    """Where the files do not show the pace, watching the run does."""
    done = reading.progress.done
    if first_seen is None or first_seen.attempt != reading.attempts or done < first_seen.done:
        return _FirstSeen(reading.attempts, done, reading.last_write) if done else None
    if reading.pace is None and done > first_seen.done and reading.last_write > first_seen.time:
        reading.pace = (reading.last_write - first_seen.time) / (done - first_seen.done)
    return first_seen


def declared_arguments(root: str, ref: RunRef, read_settings: ReadSettings) -> list[str] | None:
    """The command-line arguments that start a run. None if its trainer declares none."""
    run = RunFolder(Disk(root), ref, read_settings.layout, {}, all_signatures())
    return writers_of(run, read_settings).arguments(run)
