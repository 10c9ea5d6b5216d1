"""Which files of an unknown script are logs, and in what format."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial

from collectord.formats.console.dicts import DictRules, RowRule
from collectord.formats.console.reader import console
from collectord.formats.format import Format
from collectord.formats.history import history
from collectord.formats.rows import shape_of
from collectord.formats.table import header_of, table
from collectord.logs.outputs import CONSOLE_NAME, job_of
from collectord.logs.signatures import Signatures
from collectord.runs.error_lines import TRACEBACK
from collectord.series.names import hint_in, is_loss, is_measurement, terms
from collectord.series.records import Recorder, Records, Table
from collectord.series.scans import first_floats
from collectord.system.disk import Disk, Folder, sniff
from collectord.text.decoding import decoded
from collectord.trackers import all_trackers, tracker_of

# A folder that is named for the time of one launch, as `Dec25_05-16-20_host` or `20261225_051620`.
LAUNCH_FOLDER = re.compile(r"[A-Z][a-z]{2}\d\d_\d\d-\d\d-\d\d_|\d{8}_\d{6}$")
ROTATION = re.compile(r"(?:\.\d{1,4}|[-.]\d[\d_-]{7,})?(?:\.gz)?$")

_PART_FOLDERS = r"logs?|summar(?:y|ies)|train(?:ing)?|val|valid|validation|eval|test|metrics|csv"
_SURE_NAMES = ("log.txt", "log", "metrics.csv", "metrics.jsonl")
_SNIFF_BYTES = 1 << 14
_MIN_LOOSE_ROWS = 5
_FIRST_LINES = 1 << 10
_TABLE = re.compile(r"\d?[A-Za-z_][\w/@. -]*(?:[,;\t][\w/@. -]+)+[,;\t]?\r?\n(?P<padding> *)\d[-+.\deE]* ?[,;\t]")
_LOG_WORD = re.compile(
    r"(?<![a-z])(?:log|logs|metrics?|history|scalars|stats|progress|summary|results?)(?![a-z])|log$", re.I
)
_OUTPUT_WORD = re.compile(r"(?i)(?<![a-z])(?:out|output|console|terminal|nohup|training|err|errors?)(?![a-z])")
_NOT_A_LOG = re.compile(
    r"(?<![a-z])(?:data|dataset|labels?|pred\w*|vocab|merges|tokenizer\w*|requirements|readme|license|config|args|params"
    r"|samples?|submission|manifest|annotations?|hyps?|refs?|sweep|changelog|notes?)(?![a-z])",
    re.IGNORECASE,
)
_BARE_LOG = re.compile(r"[\w-]{1,100}[_-]log")
_STOPPED_BY_SLURM = re.compile(rb"slurmstepd[\w.-]{0,64}: error: ")
_TEXT = re.compile(r"(.+)\.(csv|tsv|jsonl|ndjson|json|txt)$", re.IGNORECASE)


@cache
def part_folder(signatures: Signatures) -> re.Pattern[str]:
    """Matches the name of a subfolder that is a part of a run, and not a run of its own."""
    of_trackers = [pattern for tracker in all_trackers() for pattern in tracker.part_folders]
    return re.compile(f"(?:{'|'.join([_PART_FOLDERS, *of_trackers, *signatures.part_folders])})$")


@cache
def dict_rules(row_rules: tuple[RowRule, ...] = ()) -> DictRules:
    """The trainers' rules for the reader of free text, together with the trackers'."""
    return DictRules(tuple(tracker.params_key for tracker in all_trackers() if tracker.params_key), row_rules)


def unrotated(name: str) -> str:
    """A log's name without the number, date or `.gz` that rotation has added."""
    bare = name[: ROTATION.search(name).start()]  # type: ignore[union-attr]
    return bare if CONSOLE_NAME.search(bare) or _TEXT.match(bare) else name


def is_surely_log(name: str) -> bool:
    """Whether a file's name alone shows that it is a log, or a tracker's record."""
    bare = unrotated(name)
    return bool(CONSOLE_NAME.search(bare) or tracker_of(name)) or bare in _SURE_NAMES


def may_be_log(name: str) -> bool:
    """Whether a text file's name leaves it worth a look for rows."""
    found = _TEXT.match(unrotated(name))
    if found is None or name[0] == ".":
        return bool(_BARE_LOG.fullmatch(name))
    return bool(_LOG_WORD.search(found[1])) or (found[2] != "json" and not _NOT_A_LOG.search(found[1]))


def format_of(
    disk: Disk, path: str, axis: str | None, text: Format, rules: DictRules, is_in_settings: bool = False
) -> Format | None:
    """A file's format by its name and its start, or None if it is no log. `text` is the format for plain logs. A file
    whose name is doubtful must show rows.
    """
    name = unrotated(path.rpartition("/")[2])
    found = _TEXT.match(name)
    kind, is_named = (found[2].lower(), is_in_settings or bool(_LOG_WORD.search(found[1]))) if found else ("log", True)
    # With no suffix it may as well be a program.
    is_named = is_named and (is_in_settings or not _BARE_LOG.fullmatch(name))
    is_plain_log = kind in ("log", "txt") and is_named
    head = sniff(disk, path, _FIRST_LINES if is_plain_log else _SNIFF_BYTES)
    start = decoded(head).lstrip()
    if kind in ("csv", "tsv"):
        has_header = is_in_settings or not start or any(header_of(line, axis) for line in start.splitlines()[:20])
        return table(axis) if (is_named and has_header) or _has_positions(table(axis), head) else None
    if kind in ("log", "txt"):
        # Keras writes its CSV under any name.
        if _is_table(start, axis):
            return table(axis)
        # Chainer's `log` is a JSON list.
        if re.match(r'\[\s+\{\s*"', start):
            return history(1)
        # A script may echo its source before the first row.
        looks_so = partial(_looks_like_a_log, text, is_output=bool(_OUTPUT_WORD.search(name)))
        return text if is_named or looks_so(head) or looks_so(_end_of(disk, path)) else None
    if re.match(r'\[\s*[{\]]|\{\s*"[^"]+"\s*:\s*\[' if kind == "json" else r"\[\s*\{", start):
        return history(1) if is_in_settings or re.search("history|metrics|log", name) else None
    if is_named and kind != "json":
        return console(axis, numbered=True, rules=rules)
    json_lines = console(axis, rules=rules)
    return json_lines if start.startswith("{") and _has_positions(json_lines, head) else None


def _is_table(start: str, axis: str | None) -> bool:
    """Padded columns that have a counter are left to the reader of text."""
    rows = _TABLE.match(start)
    header = rows and header_of(start.splitlines()[0], axis)
    return bool(rows and header and not (rows["padding"] and shape_of(tuple(header[1]), axis).axis))


def guessed_format(disk: Disk, path: str) -> Format | None:
    """A file's format where there are no settings and no trainer."""
    return format_of(disk, path, None, console(rules=dict_rules()), dict_rules())


def _end_of(disk: Disk, path: str) -> bytes:
    return (disk.head(path, -_SNIFF_BYTES) or b"").partition(b"\n")[2]


def first_records(format: Format, head: bytes) -> Records:
    """What the start of a file holds, less a last line that may be cut."""
    recorder = Recorder(Records())
    with suppress(ValueError):
        format.parse(head if format.framing == "records" else head[: head.rfind(b"\n") + 1], recorder)
    recorder.flush()
    return recorder.records


def _has_positions(format: Format, head: bytes) -> bool:
    return any(map(_has_position, first_records(format, head).tables.values()))


def _looks_like_a_log(format: Format, text: bytes, is_output: bool) -> bool:
    """Without a position it takes several lines with a loss or a reward, since a file of results may have any other
    measure. One that is named as a program's output may have any, or a traceback.
    """
    is_logged = _may_be_measure if is_output else _is_of_training
    return (is_output and TRACEBACK.encode() in text) or any(
        _has_position(table) or (len(table.order) >= _MIN_LOOSE_ROWS and any(map(is_logged, table.columns)))
        for table in first_records(format, text).tables.values()
    )


def _has_position(table: Table) -> bool:
    return table.axis.column != "row" and not table.axis.is_guess


def _may_be_measure(name: str) -> bool:
    return is_measurement(name) or hint_in(name) is not None


def _is_of_training(name: str) -> bool:
    return is_loss(name) or "reward" in terms(name)


def has_rows(folder: Folder, is_log: Callable[[str], bool] = is_surely_log) -> bool:
    """Whether a log that is not a job's output starts with rows. A launcher's own log does not."""
    names = sorted(name for name in folder.files if is_log(name) and not job_of(name) and name != "nohup.out")
    for name in names[:8]:
        if tracker_of(name):
            return True
        format = guessed_format(folder.disk, folder / name)
        if format and _has_positions(format, sniff(folder.disk, folder / name, _SNIFF_BYTES)):
            return True
    return False


def shows_a_job(folder: Folder, name: str) -> bool:
    """Whether a file's contents alone show a training's rows, or Slurm's word that it has stopped a job."""
    if tracker_of(name):
        return True
    head = sniff(folder.disk, folder / name, _SNIFF_BYTES)
    format = None if b"\0" in head else guessed_format(folder.disk, folder / name)
    if format is None:
        return False
    end = _end_of(folder.disk, folder / name) if len(head) == _SNIFF_BYTES else b""
    is_stopped = _STOPPED_BY_SLURM.search(folder.disk.head(folder / name, -_SNIFF_BYTES) or b"")
    return bool(is_stopped) or any(
        (_has_position(rows) or len(rows.order) >= _MIN_LOOSE_ROWS) and any(map(is_measurement, rows.columns))
        for text in (head, end)
        for rows in first_records(format, text).tables.values()
    )


def first_values(folder: Folder) -> set[float]:
    """The first few of each measure in a folder's logs, rounded. They tell one training from another."""
    found: set[float] = set()
    for name in sorted(name for name in folder.files if is_surely_log(name) or may_be_log(name))[:8]:
        if not tracker_of(name) and (format := guessed_format(folder.disk, folder / name)):
            for rows in first_records(format, sniff(folder.disk, folder / name, _SNIFF_BYTES)).tables.values():
                columns = (cells for column, cells in rows.columns.items() if is_measurement(column))
                found |= {round(value, 3) for cells in columns for value in first_floats(cells, 4) if value % 1 > 0}
    return found


def has_logs(folder: Folder) -> bool:
    """Whether a folder has a log, by its name or, for a few doubtful files, by their contents."""
    if any(map(is_surely_log, folder.files)):
        return True
    doubtful = sorted(filter(may_be_log, folder.files))[:8]
    return any(guessed_format(folder.disk, folder / name) for name in doubtful)
