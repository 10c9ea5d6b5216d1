"""All of a run's logs, read and joined into one series."""

import os
import stat
from dataclasses import dataclass, field

import msgspec

from collectord.formats.console.closing import ClosingLine, closing_lines
from collectord.logs.signatures import Signatures
from collectord.logs.sniffing import is_surely_log
from collectord.logs.source import LogSource
from collectord.reading.endings import Tail, read_tail
from collectord.reading.follow import Cursor, follow, follow_feed
from collectord.reading.log_file import LogFile
from collectord.series import chunks as limits
from collectord.series.chunks import ChunkStore
from collectord.series.merge import doubt_unreduced, merged
from collectord.series.names import DEFAULT_STREAM
from collectord.series.records import LIMITS_ON_SERIES, Facts, Recorder, Records
from collectord.series.replay import replay
from collectord.series.streams import Position, Series
from collectord.system.disk import Disk
from collectord.text.messages import counted
from collectord.text.paths import natural_key
from collectord.text.problems import Kind, Problem
from collectord.trackers.feed import Feed

# Files are flushed one after another as a script exits.
_FLUSH_LAG = 5.0
# After this long without a write, a line is no longer on its way.
_QUIET = 60.0


@dataclass
class Sources:
    """What a run's logs hold, file by file and as one series, and what kept them from being read in full."""

    logs: list[LogSource] = field(default_factory=list)
    cursors: dict[str, Cursor] = field(default_factory=dict)
    tails: dict[str, Tail] = field(default_factory=dict)
    records: dict[str, Records] = field(default_factory=dict)
    series: Series = field(default_factory=Series)
    facts: Facts = field(default_factory=Facts)
    # The series of each log of a tracker's records, with its last file. `series` is at first without them.
    tracked: list[tuple[LogSource, Series]] = field(default_factory=list)
    # The first file that no longer holds rows that it had.
    truncated: str | None = None
    unreadable: Problem | None = None
    cut_short: Problem | None = None
    lines_lost: bool = False
    has_content: bool = False
    last_progress: float = 0.0

    @property
    def job(self) -> str | None:
        """The latest job that one of the run's own outputs is named for."""
        return max((log.job for log in self.logs if log.job and not log.is_shared), key=natural_key, default=None)

    @property
    def main(self) -> LogSource | None:
        """The last file of the most exact source that has rows."""
        main = None
        for log in (log for log in self.logs if not log.is_witness):
            if log.path in self.records and self.records[log.path].tables and (not main or log.source == main.source):
                main = log
        return main

    def ends_with_latest(self) -> bool:
        """Whether the main log is the one that grew last, so that its rows are the latest attempt's."""
        cursor = self.cursors.get(self.main.path) if self.main else None
        return cursor is not None and cursor.mtime >= self.last_progress - _FLUSH_LAG

    def is_in_order(self) -> bool:
        """Whether the files of the main log were written in the order of their names, as attempts are."""
        chain = [
            log.path for log in self.logs if self.main and log.source == self.main.source and log.path in self.cursors
        ]
        times = [self.cursors[path].mtime for path in chain if self.records[path].tables]
        return not times or times[-1] >= max(times) - _FLUSH_LAG

    def closing(self, chunks: ChunkStore) -> list[ClosingLine]:
        """The lines that may announce an end, from the last attempt's consoles, unless another log has grown since."""
        return [
            line
            for path, tail in self.tails.items()
            if path in self.cursors and tail.mtime >= self.last_progress - _FLUSH_LAG
            for line in closing_lines(self.cursors[path].records.whole(chunks))
        ]

    def starts_from(self, path: str) -> dict[str, Position] | None:
        """Where a file and those after it take up, in each unit. None if they hold nothing yet."""
        chain = next((chain for chain in _chains(self.logs).values() if any(log.path == path for log in chain)), None)
        if chain is None:
            return self.series.starts or None
        onward = chain[[log.path for log in chain].index(path) :]
        return replay([(self.records[log.path], log.begins_attempt) for log in onward]).starts or None


def read_sources(
    disk: Disk,
    logs: list[LogSource],
    cursors: dict[str, Cursor],
    tails: dict[str, Tail],
    signatures: Signatures,
    chunks: ChunkStore,
) -> Sources:
    """Read each log onward from its cursor, and join their rows. A file that cannot be read is noted in `disk`."""
    sources = Sources()
    had_rows = [path for path, cursor in cursors.items() if cursor.records.tables]
    last_of_source = {log.source: log.path for log in logs}
    last_job = max((log.job for log in logs if log.job), key=natural_key, default=None)
    seen = set()
    for log in logs:
        if isinstance(log.format, Feed):
            _read_feed(sources, disk, log, log.format, cursors.get(log.path), chunks)
            continue
        errors, last_write = len(disk.errors), disk.last_write
        status = disk.stat(log.path)
        disk.last_write = last_write if log.is_shared else disk.last_write
        if len(disk.errors) == errors and (
            status is None or not stat.S_ISREG(status.st_mode) or (status.st_dev, status.st_ino) in seen
        ):
            continue
        try:
            if status:
                seen.add((status.st_dev, status.st_ino))
                disk.restrict(status)
                sources.has_content |= status.st_size > 0
                is_last_attempt = last_of_source[log.source] == log.path and log.job in (None, last_job)
                with LogFile(disk.absolute(log.path), status) as file:
                    if log.format:
                        sources.cursors[log.path] = follow(
                            file, log.format, cursors.get(log.path), chunks, disk.heartbeat
                        )
                    if is_last_attempt and not log.is_shared and (log.format is None or log.format.is_console):
                        sources.tails[log.path] = read_tail(file, log.is_stderr, tails.get(log.path), signatures)
        except FileNotFoundError:
            disk.settled = False
            continue
        except OSError as error:
            disk.fail(log.path, error)
        if len(disk.errors) > errors:
            sources.unreadable = sources.unreadable or disk.errors[-1]
        sources.logs.append(log)
    lost = (path for path in had_rows if sources.cursors.get(path) is not cursors[path])
    sources.truncated = next((path for path in lost if not _is_anothers(disk, path, cursors[path], logs)), None)
    _join(sources, disk, chunks)
    return sources


def _is_anothers(disk: Disk, path: str, cursor: Cursor, logs: list[LogSource]) -> bool:
    """A log that is whole, and no longer taken for this run's, takes its rows with it."""
    if not is_surely_log(path.rpartition("/")[2]) or any(log.path == path for log in logs):
        return False
    try:
        return os.stat(disk.absolute(path)).st_size >= cursor.offset
    except OSError:
        return False


def _read_feed(
    sources: Sources, disk: Disk, log: LogSource, feed: Feed, cursor: Cursor | None, chunks: ChunkStore
) -> None:
    errors = len(disk.errors)
    cursor = sources.cursors[log.path] = follow_feed(feed, cursor, chunks)
    disk.last_write = max(disk.last_write, cursor.mtime)
    disk.settled &= not cursor.problem
    if len(disk.errors) > errors:
        sources.unreadable = sources.unreadable or disk.errors[-1]
    sources.has_content = True
    sources.logs.append(log)


def _chains(logs: list[LogSource]) -> dict[str, list[LogSource]]:
    chains: dict[str, list[LogSource]] = {}
    for log in logs:
        if log.format:
            chains.setdefault(log.source, []).append(log)
    return chains


def _join(sources: Sources, disk: Disk, chunks: ChunkStore) -> None:
    main: list[tuple[str, Series]] = []
    fallback: list[tuple[str, Series]] = []
    witnesses: list[tuple[str, Series]] = []
    all_facts = []
    for chain in _chains(sources.logs).values():
        files = []
        earlier = [sources.cursors[log.path].records for log in chain[:-1] if log.path in sources.cursors]
        for records in earlier if sum(records.count for records in earlier) > limits.CHUNK_ROWS else ():
            records.seal(chunks)
        for log in chain:
            cursor = sources.cursors.get(log.path) or Cursor("")
            records = sources.records[log.path] = _complete_records(log, cursor, sources, disk, chunks)
            files.append((records, log.begins_attempt))
            if records.tables and not log.record and not log.is_witness:
                sources.last_progress = max(sources.last_progress, cursor.mtime)
        if chain[0].record:
            sources.tracked.append((chain[-1], replay(files)))
        elif chain[0].is_witness:
            witnesses.append((chain[-1].path, replay(files)))
        else:
            (fallback if chain[0].is_fallback else main).append((chain[-1].path, replay(files)))
        all_facts += [] if chain[0].is_shared or chain[0].is_witness else [_chain_facts(chain, sources.records)]
    sources.series, contradictions = merged(main if any(series.streams for _, series in main) else fallback + main)
    disk.problems += contradictions + doubt_unreduced(sources.series, witnesses)
    sources.facts = all_facts[0] if len(all_facts) == 1 else Facts()
    for facts in reversed(all_facts) if len(all_facts) > 1 else ():
        _update(sources.facts, facts)
        sources.facts.launches = max(sources.facts.launches, facts.launches)
        sources.facts.finished |= facts.finished


def _complete_records(log: LogSource, cursor: Cursor, sources: Sources, disk: Disk, chunks: ChunkStore) -> Records:
    """A file's records as they count now. The cursor's own stay as they are."""
    records = cursor.records
    is_whole = cursor.is_rest_whole and disk.has_passed(cursor.mtime + _QUIET)
    if (is_whole or cursor.rest.rstrip().endswith(b"}")) and log.format:
        # A last line without a newline is also complete if it closes its record.
        trial = Recorder(msgspec.msgpack.decode(msgspec.msgpack.encode(records), type=Records))
        log.format.parse(cursor.rest + b"\n", trial)
        trial.flush()
        records = trial.records if trial.records.skipped == records.skipped else records
    elif records.tables and cursor.rest.strip() and b"%|" not in cursor.rest:
        disk.problems.append(
            Problem(
                "unfinished_line", log.path, "the last line has no newline yet, so it may be cut and does not count"
            )
        )
    for reason, count in records.skipped.items():
        kind: Kind = "past_limit" if reason in LIMITS_ON_SERIES else "skipped"
        disk.problems.append(Problem(kind, log.path, f"skipped {counted(count, 'record')}: {reason}"))
    if cursor.problem:
        disk.problems.append(Problem("cut_short", log.path, cursor.problem))
        sources.cut_short = disk.problems[-1]
    sources.lines_lost |= bool(records.skipped)
    disk.settled &= not cursor.holes
    records = records.whole(chunks)
    if log.stream and DEFAULT_STREAM in records.tables:
        tables = {log.stream if name == DEFAULT_STREAM else name: table for name, table in records.tables.items()}
        records = msgspec.structs.replace(records, tables=tables)
    revise = log.revise or (log.format.revise if log.format else None)
    return revise(records) if revise else records


def _chain_facts(chain: list[LogSource], records: dict[str, Records]) -> Facts:
    if len(chain) == 1:
        return records[chain[0].path].facts
    whole = Facts()
    for log in chain:
        file = records[log.path]
        _update(whole, file.facts)
        whole.launches += max(file.facts.launches, bool(log.job))
        is_new_attempt = file.count or file.facts.launches or log.job
        whole.finished = file.facts.finished or (whole.finished and not is_new_attempt)
    return whole


def _update(whole: Facts, later: Facts) -> None:
    whole.params.update(later.params)
    whole.planned.update(later.planned)
    whole.results.update(later.results)
    whole.notes.update(later.notes)
    whole.extras = {**later.extras, **whole.extras}
