"""`collectord explain`."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from collectord.cli import output
from collectord.cli.opening import opened
from collectord.cli.selection import Selection
from collectord.cli.targets import run_named, split
from collectord.config.settings import LayoutSettings
from collectord.errors import SettingsError
from collectord.reading.explaining import explain_files
from collectord.reading.run import read_run
from collectord.reading.task import ReadTask
from collectord.retention.disputes import disputes, heeding
from collectord.retention.plan import RunSaves
from collectord.series.metrics import numeric_columns
from collectord.series.streams import streams_of
from collectord.store import codec
from collectord.store.inventory import Inventory
from collectord.views.explanation import Explanation, explanation_json, explanation_lines
from collectord.views.mending import mends
from collectord.views.trials import Trial


def explain(selection: Selection, words: Sequence[str], *, as_json: bool, everything: bool) -> None:
    """Say how the run that `words` name was read."""
    path, names = split(words, selection.config, needs_target=True)
    if len(names) != 1:
        raise SettingsError("name one run, as in `collectord explain RUN [PATH]`; `collectord status` lists them")
    with opened(selection._replace(path=path)) as session:
        snapshot, name = run_named(session.snapshots(), names[0])
        ref, settings = snapshot.ref(name), snapshot.settings.read_settings
        task = ReadTask(snapshot.root, ref, settings, cursors=snapshot.cursors(name), state_folder=snapshot.state.path)
        files = explain_files(task, set(snapshot.fingerprint(name).paths.split("\0")), snapshot.checkpoint_paths(name))
        streams, found = streams_of(snapshot.entry(name)), snapshot.inventory(name)
        own = heeding(RunSaves(snapshot.runs[name], ref.folder, found.saves), disputes(snapshot.runs.values()))
        attempt = partial(_trial, replace(task, checkpoints=codec.encode(found), proofs=found.proofs))
        columns = [".".join(pair) for pair in numeric_columns(streams)]
        advice = list(mends(own.run, ref, files, streams, own.saves, attempt))
        explanation = Explanation(own.run, ref, files, columns, own.saves, advice)
    if as_json:
        return output.show_json(explanation_json(explanation))
    return output.show(explanation_lines(explanation, everything))


def _trial(task: ReadTask, **settings: object) -> Trial:
    """The task has no lock, so its reading writes nothing."""
    changed = {key: value for key, value in settings.items() if value is not None}
    of_layout = {key: changed.pop(key) for key in LayoutSettings.__struct_fields__ if key in changed}
    layout = replace(task.read_settings.layout, **of_layout)
    outcome = read_run(replace(task, read_settings=replace(task.read_settings, layout=layout, **changed)))
    found = codec.decode(outcome.checkpoints, Inventory) if outcome.checkpoints else None
    return Trial(outcome.reading, found.saves if found else [])
