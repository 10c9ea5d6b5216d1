"""`collectord pin` and `collectord unpin`."""

from collections.abc import Sequence
from contextlib import suppress

from collectord.cli import output
from collectord.cli.opening import opened
from collectord.cli.targets import NoSuchRun, relative, run_named, split
from collectord.core.errors import CollectordError, SettingsError
from collectord.core.text import suggestion
from collectord.retention.guards import is_within
from collectord.store.pins import load_pins, save_pins
from collectord.sweep.sweep import Sweep


def pin(words: Sequence[str], config: str | None) -> None:
    path, names = split(words, config)
    with opened(path=path, config=config) as session:
        sweeps = session.views()
        for sweep, target in [_pinnable(sweeps, word) for word in names]:
            if sweep.state.is_foreign:
                raise CollectordError(
                    f"{sweep.root}/.collectord is not yours to write to, so a pin would protect nothing"
                )
            with sweep.locked(on_wait=output.warn):
                save_pins(sweep.state, {*load_pins(sweep.state), target})
            output.say(f"pinned {target}")
        for sweep in () if names else sweeps:
            for target in sorted(load_pins(sweep.state)):
                output.say(target if len(sweeps) == 1 else f"{sweep.settings.path}/{target}")


def _pinnable(sweeps: Sequence[Sweep], word: str) -> tuple[Sweep, str]:
    """A pin that matched nothing would protect nothing, so it is refused."""
    paths = {sweep: {path for name in sweep.runs for path in sweep.checkpoint_paths(name)} for sweep in sweeps}
    found = [(sweep, form) for sweep in sweeps for form in relative(sweep, word) if form in paths[sweep]]
    if len(found) == 1:
        return found[0]
    with suppress(NoSuchRun):
        return run_named(sweeps, word)
    found = [
        (sweep, form)
        for sweep in sweeps
        for form in relative(sweep, word)
        if any(is_within(path, form) for path in paths[sweep])
    ]
    if len(found) != 1:
        known = [name for sweep in sweeps for name in (*sweep.runs, *paths[sweep])]
        hint = " It is in several sweeps; add the PATH of one." if found else suggestion(word, known)
        raise SettingsError(f"{word!r} is not one run or checkpoint of the sweep.{hint}")
    return found[0]


def unpin(words: Sequence[str], config: str | None) -> None:
    path, names = split(words, config, needs_target=True)
    if not names:
        raise SettingsError("name a run or a checkpoint; `collectord pin` lists the pins")
    with opened(path=path, config=config) as session:
        sweeps = session.views()
        for word in names:
            found = {sweep: pins for sweep in sweeps if (pins := _pins_of(sweep, word))}
            if len(found) != 1:
                known = [target for sweep in sweeps for target in load_pins(sweep.state)]
                hint = " Several sweeps have it; add the PATH of one." if found else suggestion(word, known)
                raise SettingsError(f"{word!r} is not one of the pins.{hint} Pins in sweep.toml are changed there.")
            ((sweep, pins),) = found.items()
            with sweep.locked(on_wait=output.warn):
                save_pins(sweep.state, load_pins(sweep.state) - pins)
            for target in sorted(pins):
                output.say(f"unpinned {target}")


def _pins_of(sweep: Sweep, word: str) -> set[str]:
    """Naming a run also takes the pins off its checkpoints."""
    forms = relative(sweep, word)
    forms += [path for name in list(forms) if name in sweep.runs for path in sweep.checkpoint_paths(name)]
    return {target for target in load_pins(sweep.state) if any(is_within(target, form) for form in forms)}
