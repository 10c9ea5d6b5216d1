"""The guards, which stand above every rule and budget."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import translate

from collectord.retention.plan import PlanContext, RunSaves, SaveVerdict
from collectord.retention.policy import Kept, Policy, newest
from collectord.retention.references import ReferenceIndex, references_of
from collectord.retention.saves import Checkpoint, Save
from collectord.text.paths import is_within, lineage
from collectord.text.units import format_duration


def real_path(checkpoint: Checkpoint, root: str) -> str:
    """Where a checkpoint's bytes are, as an absolute path with links followed. `root` is the sweep's real path."""
    return checkpoint.real or f"{root}/{checkpoint.path}"


def unfitness(save: Save, policy: Policy, now: float) -> str | None:
    """Why a save is neither removed nor counted as one that is kept."""
    if save.role == "temporary":
        return "temporary: see `prune --debris`"
    if save.is_broken or save.whole.health == "unchecked":
        return f"{'incomplete' if save.is_broken else 'unchecked'}: {save.whole.note}"
    if now - save.mtime < policy.min_age:
        return f"younger than {format_duration(policy.min_age)}"
    return None


def resume_points(run_saves: RunSaves, all_series: Sequence[Sequence[Save]]) -> Kept:
    """Until a run is over, the saves that it may resume from: the trainer's pick and each series' newest."""
    if run_saves.over.holds:
        return
    any_resumable = any(save.resumable and save.whole.holds for save in run_saves.saves)
    kept = [(save, "the resume point") for save in run_saves.saves if save.path == run_saves.run.reading.resume_from]
    for series in all_series:
        kept += newest([save for save in series if save.resumable or not any_resumable], 1, "the resume point")
    yield from kept
    # Two series may really be the parts of one, and then a resume needs both at one position.
    points = [save for save, _ in kept if save.role == "numbered"]
    for series in all_series if len(all_series) > 1 else ():
        for point in (point for point in points if point.series.key != series[0].series.key):
            alike = [
                s
                for s in series
                if s.number == point.number and (s.variant == point.variant or not (s.variant and point.variant))
            ]
            if point.is_state_only and not alike:
                alike = [min(reversed(series), key=lambda save: abs(save.written - point.written))]
            yield from ((save, "it may belong with the resume point") for save in alike)


def before_divergence(run_saves: RunSaves, all_series: Iterable[Sequence[Save]]) -> Kept:
    """In each series of a diverged run, the last save from before that, and every save that has no position."""
    diverged = run_saves.run.reading.divergence
    if diverged is None:
        return
    for series in all_series:
        yield from ((save, "it may be the last from before the run diverged") for save in series if save.at is None)
        tied = [(save.at, save) for save in series if save.at is not None]
        # Between the last finite row and the first NaN, nobody knows; so keep one from each side.
        for earlier in (
            [save for at, save in tied if at < diverged.at],
            [save for at, save in tied if diverged.last_finite is not None and at <= diverged.last_finite],
        ):
            yield from newest(earlier, 1, "the last from before the run diverged")


class Protections:
    """Who else wants a save: pins, the parameters of unfinished runs, and the sweep's boundary."""

    def __init__(self, saves_by_run: Sequence[RunSaves], policy: Policy, context: PlanContext) -> None:
        self._context = context
        self._places = (context.root, *policy.allow)
        self._pins = {pin: pin_matcher(context.pin_globs.get(pin, [pin])) for pin in policy.pins}
        self.used_pins = {
            pin
            for pin, matches in self._pins.items()
            if any(any(map(matches, pin_forms(context.root, run_saves))) for run_saves in saves_by_run)
        }
        folders = {f"{context.root}/{run_saves.folder}".rstrip("/") for run_saves in saves_by_run}
        own = [
            reference
            for run_saves in saves_by_run
            if run_saves.run.reading.references and not run_saves.over.holds
            for reference in references_of(
                run_saves.run.name,
                run_saves.run.reading.references,
                f"{context.root}/{run_saves.folder}".rstrip("/"),
                folders,
            )
        ]
        self._references = ReferenceIndex([*own, *context.references], context.root)

    def in_save(self, run_saves: RunSaves, save: Save) -> Iterator[str]:
        """Each reason for which a part of this save must stay. It notes the pins that match in `used_pins`."""
        for checkpoint in save.parts:
            yield from self._in_checkpoint(run_saves, checkpoint)

    def _in_checkpoint(self, run_saves: RunSaves, checkpoint: Checkpoint) -> Iterator[str]:
        run, path = run_saves.run, checkpoint.path
        if run.reading.unreadable and not run.reading.saves_stand_alone:
            yield f"its run could not be read in full: {run.reading.unreadable.line()}"
        if checkpoint.real and not any(is_within(checkpoint.real, place) for place in self._places):
            yield "it lies outside the sweep; see the `allow` setting"
        if self._context.pins and (run.name in self._context.pins or not self._context.pins.isdisjoint(lineage(path))):
            yield "pinned"
        if self._pins:
            forms = (*pin_forms(self._context.root, run_saves, path), *lineage(checkpoint.real or ""))
            if pins := [pin for pin, matches in self._pins.items() if any(map(matches, forms))]:
                self.used_pins.update(pins)
                yield "pinned in the settings"
        if naming_run := self._references.of(checkpoint, run.name, run_saves.folder):
            yield f"named in the parameters of {naming_run}, which is unfinished"


def pin_forms(root: str, run_saves: RunSaves, path: str | None = None) -> tuple[str, ...]:
    """The ways to write a path in a pin. Without one, those to write the run as a whole."""
    path = f"{run_saves.folder}/".lstrip("/") if path is None else path
    name, inside = run_saves.run.name, path.removeprefix(run_saves.folder + "/")
    return (*lineage(path), name, f"{name}/{inside}", inside, posixpath.basename(path), *lineage(f"{root}/{path}"))


def pin_matcher(globs: Sequence[str]) -> Callable[[str], object]:
    """A test of whether a path fits any of a pin's globs.

    `**/` may stand for no folder at all, and a run's name may have brackets.
    """
    forms = {form.removeprefix("./").rstrip("/") for pin in globs for form in (pin, pin.replace("**/", ""))}
    return re.compile("|".join(map(translate, forms | {form.replace("[", "[[]") for form in forms}))).match


def guard_link_targets(verdicts: Sequence[SaveVerdict], context: PlanContext) -> None:
    """Keep whatever a kept link points to or into, and a file that another name for it keeps."""
    pointed = set(context.link_targets)
    for run_saves in {id(verdict.run_saves): verdict.run_saves for verdict in verdicts}.values():
        pointed.update(run_saves.run.reading.link_targets)
    parts = [(part, verdict) for verdict in verdicts for part in verdict.save.parts]
    pointed.update(part.real for part, verdict in parts if part.is_link and part.real and verdict.action == "keep")
    pointed = {folder for target in pointed for folder in lineage(target)}
    by_place: dict[str, list[SaveVerdict]] = {}
    for part, verdict in parts:
        if not part.is_link:
            by_place.setdefault(real_path(part, context.root), []).append(verdict)
    for place, sharers in by_place.items():
        for verdict in sharers:
            if place in pointed:
                verdict.guard("a link or a note points to it")
            if len(sharers) > 1:
                verdict.guard("more than one run has it")
