"""From the checkpoints in a run's folder to its saves."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations

from msgspec.structs import replace

from collectord.checkpoints import names, words
from collectord.checkpoints.advice import patterns_setting
from collectord.checkpoints.folders import holds_weights
from collectord.checkpoints.inspector import Inspector
from collectord.checkpoints.layouts import all_layouts
from collectord.checkpoints.layouts.layout import Layout, LayoutContext, SaveLabel
from collectord.checkpoints.log import LoggedSeries
from collectord.checkpoints.markers import heed_markers
from collectord.checkpoints.marks import marked_by_the_script
from collectord.checkpoints.name_groups import COUNTER, TIME, GroupMember, NameGroup, known_groups, read_groups
from collectord.checkpoints.series import (
    CandidateSeries,
    are_apart,
    candidate_series,
    counted_unit,
    counts_trainings,
    refutation,
)
from collectord.checkpoints.stamps import without_write_times
from collectord.checkpoints.wholeness import compare, soundness
from collectord.retention.claims import SeriesClaim
from collectord.retention.saves import Checkpoint, Role, Save, by_series
from collectord.series.streams import Position

_REWRITTEN = SeriesClaim(True, "the trainer rewrites this name")
_NO_COUNTER = SeriesClaim(False, "its name has no counter")
# Each is compared with every other.
_MAX_GROUPS = 500


@dataclass
class Assembly:
    """A run's saves, with what each numbered one says about its place and its scores, by its path."""

    saves: list[Save] = field(default_factory=list)
    labels: dict[str, SaveLabel] = field(default_factory=dict)
    layouts: list[Layout] = field(default_factory=list)
    has_several_trainings: bool = False
    # The names, with blanks, that are proven series.
    templates: list[str] = field(default_factory=list)


def lone_save(checkpoint: Checkpoint, role: Role, resumable: bool = False, series: SeriesClaim | None = None) -> Save:
    """A save of one checkpoint, judged by its own files alone. A slimmed one is never resumable."""
    series = series or (_NO_COUNTER if role == "other" else _REWRITTEN)
    is_resumable = resumable and not checkpoint.finding.slimmed
    return Save([checkpoint], role, series, soundness([checkpoint]), resumable=is_resumable)


def assemble(
    inspector: Inspector,
    paths: Sequence[str],
    context: LayoutContext,
    declared: Sequence[str] = (),
    pruned: Collection[str] = (),
    ignoring: str = "$^",
) -> Assembly:
    """Sort the checkpoints at these paths into saves, each with its Series and Whole claims.

    `declared` holds the user's patterns, and `pruned` the templates that saves were removed from before.

    `ignoring` matches a part of the paths that says nothing about their series.
    """
    checkpoints = _inspected(inspector, paths, bool(declared))
    context.checkpoints, context.contents = checkpoints, inspector.contents
    made = Assembly(layouts=[layout for layout in all_layouts() if context.shows(layout)])
    named: dict[str, list[Checkpoint]] = {}
    temporary = []
    for checkpoint in checkpoints:
        if any(layout.other_files and layout.other_files.fullmatch(checkpoint.name) for layout in made.layouts):
            continue
        path = re.sub(ignoring, "", checkpoint.path.removeprefix(context.folder.path).lstrip("/"))
        for layout in made.layouts:
            path = layout.ignoring.sub("", path) if layout.ignoring else path
        name = path.rpartition("/")[2]
        if names.settled(name) != name:
            temporary.append((path.removesuffix(name) + names.settled(name), checkpoint))
        elif _is_trainers(name, made.layouts):
            made.saves.append(lone_save(checkpoint, "trainer", resumable="best" not in words.words_in(name)))
        else:
            named.setdefault(path, []).append(checkpoint)
    groups = _name_groups(named, made.layouts, context, bool(declared), pruned)
    candidates, unproven = _add_series(made, groups, context, " ".join(declared), pruned)
    placed = {part.path for save in made.saves for part in save.parts}
    rest = [(path, c) for path, namesakes in named.items() for c in namesakes if c.path not in placed]
    uncounted = Counter(_guessed_template(path) for path, _ in rest)
    made.saves += [lone_save(c, "other", series=_uncounted(path, uncounted)) for path, c in rest]
    outlines = {_outline(m.checkpoint.name) for candidate in candidates for g in candidate.groups for m in g.members}
    for path, checkpoint in temporary:
        name = path.rpartition("/")[2]
        is_ours = _outline(name) in outlines or _is_trainers(name, made.layouts) or name == names.suffix_of(name)
        made.saves.append(lone_save(checkpoint, "temporary" if is_ours or names.is_numbered_save(name) else "other"))
    made.templates = [group.template for candidate in candidates for group in candidate.groups]
    alike = {_outline(candidate.key) for candidate in candidates}
    _mark_rivals(
        made,
        candidates + [candidate for candidate in unproven if _outline(candidate.key) in alike],
        context.log,
        pruned,
    )
    heed_markers(made.saves, inspector.disk)
    for layout in made.layouts:
        if layout.complete:
            layout.complete(context, made.saves, made.labels)
    made.has_several_trainings |= context.has_several_trainings
    inspector.note(made.saves)
    return made


def _guessed_template(path: str) -> str | None:
    """With a blank for the last number that the user could declare a counter."""
    folder, slash, name = path.rpartition("/")
    numbers = [number for number in names.numbers_in(name) if number.meaning in ("fixed", "time")]
    return folder + slash + name[: numbers[-1].start] + COUNTER + name[numbers[-1].end :] if numbers else None


def _uncounted(path: str, templates: Mapping[str | None, int]) -> SeriesClaim:
    """A pattern would make a series of each training's `final_TIME.pt`, and can make none of one name."""
    if (template := _guessed_template(path)) is None:
        return _NO_COUNTER
    may_be_series = templates[template] > 1 and not words.words_in(template) & words.KEPT
    setting = patterns_setting([template], "it counts time") if may_be_series else ""
    return SeriesClaim(False, "the number in its name may tell models apart", setting)


def _outline(name: str) -> str:
    return re.sub(r"[\d.]*\d", "N", name)


def _is_trainers(name: str, layouts: Sequence[Layout]) -> bool:
    is_known = any(layout.own and layout.own.fullmatch(name) for layout in layouts)
    is_counted = any(number.meaning == "counter" for number in names.numbers_in(name))
    return is_known or (not is_counted and (names.is_rolling(name) or names.is_best(name)))


def _inspected(inspector: Inspector, paths: Sequence[str], is_declared: bool) -> list[Checkpoint]:
    """A folder of pictures called epoch_3 is no checkpoint. Once three of a kind are such, the rest are not opened."""
    found, real = [], set()
    barren: list[str] = []
    for path in paths:
        outline = _outline(names.settled(path))
        if outline not in real and barren.count(outline) >= 3:
            continue
        if checkpoint := inspector.checkpoint(path):
            is_named = (
                is_declared
                or names.suffix_of(names.settled(path))
                or words.words_in(path.rpartition("/")[2]) & words.SAVE
            )
            if checkpoint.finding.health == "unchecked" and not is_named and not checkpoint.is_folder:
                barren.append(outline)
                continue
            found.append((outline, checkpoint))
            if (
                is_declared
                or path not in inspector.contents
                or holds_weights(checkpoint.name, inspector.contents[path])
            ):
                real.add(outline)
            else:
                barren.append(outline)
    return [checkpoint for outline, checkpoint in found if outline in real]


def _name_groups(
    named: Mapping[str, list[Checkpoint]],
    layouts: Sequence[Layout],
    context: LayoutContext,
    is_declared: bool,
    pruned: Collection[str],
) -> list[NameGroup]:
    rest = dict(named)
    groups = [group for layout in layouts for group in known_groups(rest, layout)]
    rest = without_write_times(rest, context.log, is_declared, pruned)
    for group in read_groups(rest, context.log, is_declared, pruned):
        name = group.members[0].checkpoint.name
        group.layout = next((layout for layout in layouts if layout.saves and layout.saves.fullmatch(name)), None)
        groups.append(group)
    for group in marked_by_the_script(groups, context.log, pruned):
        group.is_scripts = True
    return groups


def _add_series(
    made: Assembly, groups: list[NameGroup], context: LayoutContext, declared: str, pruned: Collection[str]
) -> tuple[list[CandidateSeries], list[CandidateSeries]]:
    """Returns the candidates that are series, and those that may be."""
    eligible = []
    proven: list[CandidateSeries] = []
    unproven: list[CandidateSeries] = []
    for group in groups:
        too_many = f"the run has more than {_MAX_GROUPS} kinds of name" if len(groups) > _MAX_GROUPS else None
        if reason := too_many or refutation(group, groups, pruned, declared):
            refuted = SeriesClaim(False, reason, "" if too_many else _unmarking(group, groups, pruned))
            made.saves += [lone_save(member.checkpoint, "other", series=refuted) for member in group.members]
        else:
            eligible.append(group)
    candidates = candidate_series(eligible)
    lone = Counter(_outline(candidate.key) for candidate in candidates if len(candidate.times) == 1)
    for candidate in candidates:
        claim, unit = _claim(candidate, context, bool(declared), pruned)
        if len(candidate.times) == 1 and lone[_outline(candidate.key)] > 1:
            # Their names differ in more than a counter, so no pattern would join them.
            claim = replace(claim, setting="")
        (proven if claim.holds else unproven).append(candidate)
        _add_saves(made, candidate, claim, unit, context)
    return proven, unproven


def _unmarking(group: NameGroup, groups: Sequence[NameGroup], pruned: Collection[str]) -> str:
    """A pattern that has the mark in it lifts that. Beside other saves, it would hide those and may name copies."""
    marks = group.words & words.KEPT
    is_alone = not pruned and all(other.words & words.KEPT == marks for other in groups)
    may_be_scripts = marks and marks <= words.SCRIPTS_MARKS and len(group.times) > 2 and is_alone
    return patterns_setting([group.template], "your script wrote them all") if may_be_scripts else ""


def _claim(
    candidate: CandidateSeries, context: LayoutContext, is_declared: bool, pruned: Collection[str]
) -> tuple[SeriesClaim, str | None]:
    """Also the unit of a counter that names none, if the log shows it."""
    if layout := next((group.layout for group in candidate.groups if group.layout), None):
        return SeriesClaim(True, f"the layout of {layout.name}", key=candidate.key), None
    unit = next((g.counter.label for g in candidate.groups if g.counter and g.counter.meaning == "counter"), None)
    if unit and not counts_trainings(candidate, context.log):
        return SeriesClaim(True, f"the names differ only in the {unit}", key=candidate.key), None
    holds, unit, note = counted_unit(candidate, context.log)
    if not holds and (is_declared or candidate.key in pruned):
        holds, note = True, "it is named in the settings" if is_declared else "it was shown to be one before"
    setting = "" if holds else patterns_setting(group.template for group in candidate.groups)
    return SeriesClaim(holds, note, setting, candidate.key), unit


def _add_saves(
    made: Assembly, candidate: CandidateSeries, claim: SeriesClaim, unit: str | None, context: LayoutContext
) -> None:
    layout = next((group.layout for group in candidate.groups if group.layout), None)
    kinds = {member.checkpoint.path: group.template for group in candidate.groups for member in group.members}
    variant = " ".join(sorted(label + text for label, text in candidate.variant))
    role: Role = "numbered" if claim.holds else "other"
    saves = []
    for members in _by_save(candidate):
        members.sort(key=lambda member: _weights_first(member.checkpoint))
        parts, first = [member.checkpoint for member in members], members[0]
        is_resumable = not any(part.finding.slimmed for part in parts)
        saves.append(
            Save(parts, role, claim, soundness(parts), number=first.number, variant=variant, resumable=is_resumable)
        )
        saves[-1].is_state_only = bool(words.words_in(parts[0].name) & words.TRAINING_STATE)
        record = parts[0].finding.record
        made.labels[parts[0].path] = SaveLabel(
            dict(first.counters) or ({unit: first.number} if unit else {}),
            {key: repr(value) for key, value in record.items() if isinstance(value, float) and "best" not in key}
            | first.scores,
            layout.offset_in(context) if layout else None,
            is_bare=not first.counters,
        )
    saves.sort(key=lambda save: (save.number, save.written))
    compare(saves, kinds, context.contents, layout.optional if layout else "$^")
    _point_to_wanted(candidate, saves)
    made.saves += saves


def _point_to_wanted(candidate: CandidateSeries, saves: Sequence[Save]) -> None:
    whole = [save for save in saves if save.whole.holds and save.role == "numbered"]
    # The script may choose by another metric than the run's.
    if whole and any("best" in group.name_words for group in candidate.groups):
        whole[-1].point_to("it is the last that the script named the best")
    # Two show no pace, so the first may be all that pruning left of an earlier training.
    if len(saves) == 2 and any(group.is_scripts or TIME in group.template for group in candidate.groups):
        saves[0].point_to("too few are left to show that the same training wrote it")


def _by_save(candidate: CandidateSeries) -> list[list[GroupMember]]:
    """A name that is there twice for one number, but for its score, is of another save. The latest go together."""
    saves: dict[tuple[Position, int], list[GroupMember]] = {}
    for group in candidate.groups:
        repeats: dict[tuple[Position, tuple[str, ...]], int] = {}
        for member in sorted(group.members, key=lambda m: (m.checkpoint.written, len(m.checkpoint.path)), reverse=True):
            repeat = repeats[member.number, member.piece] = repeats.get((member.number, member.piece), 0) + 1
            saves.setdefault((member.number, repeat), []).append(member)
    return list(saves.values())


def _weights_first(checkpoint: Checkpoint) -> tuple[bool, bool, bool, str]:
    found = words.words_in(checkpoint.path)
    is_state = bool(words.words_in(checkpoint.name) & words.TRAINING_STATE) or checkpoint.name.endswith(
        (".state", ".pkl")
    )
    return is_state, bool(found & (words.PARTS - {"g", "generator", "actor"})), not found & words.MODEL, checkpoint.path


def _mark_rivals(
    made: Assembly, candidates: Sequence[CandidateSeries], log: LoggedSeries, pruned: Collection[str]
) -> None:
    """Several trainings in one folder share one log, which then speaks only for the last of them."""
    rivals: dict[str, list[CandidateSeries]] = {}
    for first, second in combinations(candidates, 2):
        are_alike = first.groups[0].unit == second.groups[0].unit
        if first.variant != second.variant or (are_alike and are_apart(first.times, second.times)):
            rivals.setdefault(first.key, []).append(second)
            rivals.setdefault(second.key, []).append(first)
    doubted = {
        candidate.key
        for candidate in candidates
        if (not log.ends_with_latest and (rivals or _had_rival(candidate, pruned)))
        or any(max(other.times.values()) >= min(candidate.times.values()) for other in rivals.get(candidate.key, ()))
    }
    made.has_several_trainings = bool(rivals)
    for series in by_series(made.saves):
        key = series[0].series.key
        is_doubted = key in doubted or (key in rivals and _is_outrun(series, made.labels, log))
        for save in series:
            # Its own rows may not have replaced the last training's yet.
            if is_doubted or (key in rivals and save.written > log.written):
                made.labels[save.path].doubt = "its folder holds several trainings, and the log may be of another"


def _had_rival(candidate: CandidateSeries, pruned: Collection[str]) -> bool:
    """Another training's rows outlast its saves."""
    outline, variant = _outline(candidate.key), NameGroup(candidate.key).variant
    return any(_outline(other) == outline and NameGroup(other).variant != variant for other in pruned)


def _is_outrun(series: Sequence[Save], labels: Mapping[str, SaveLabel], log: LoggedSeries) -> bool:
    """Whether the log has come so much further that it may still be an earlier training's."""
    before = labels[series[-2].path].counters if len(series) > 1 else {}
    return any(
        log.positions[unit][-1] > 2 * number - before.get(unit, 0) + 1
        for unit, number in labels[series[-1].path].counters.items()
        if unit in log.positions
    )
