"""The Series claim: which name groups are the parts of one series, and whether that is a series at all."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from collectord.checkpoints import words
from collectord.checkpoints.log import LoggedSeries
from collectord.checkpoints.name_groups import NameGroup
from collectord.series.scans import contains
from collectord.series.streams import Position

# Files that are closer in time than this may have been written by one loop over ranks or models.
_BURST = 2.0
_SAME_EVALUATION = 60.0
# Folders with only these words in their names are where a script itself would save.
_HOME = words.USUAL | words.VARIANTS


@dataclass
class CandidateSeries:
    """Name groups that are written together, and may prove to be a series. At each number they make one save."""

    groups: list[NameGroup]

    @property
    def key(self) -> str:
        """What its series is known by: the first of its templates, in whatever order they were found."""
        return min(group.template for group in self.groups)

    @cached_property
    def times(self) -> dict[Position, float]:
        """When the last part at each number was written, in order of number."""
        return dict(sorted(pair for group in self.groups for pair in group.times.items()))

    @property
    def variant(self) -> frozenset[tuple[str, str]]:
        """The numbers in any of its names that tell its model from others, such as the 0 of `fold0`."""
        return frozenset().union(*(group.variant for group in self.groups))


def refutation(group: NameGroup, others: Sequence[NameGroup], pruned: Collection[str], declared: str) -> str | None:
    """Why a name group is in no series, whatever its counter. `pruned` holds the templates that were series before."""
    own = group.words - words.words_in(declared)
    if (marks := own & words.KEPT) and not group.is_scripts:
        return f"`{min(marks)}` marks a copy that someone wanted"
    if re.search(r" \((?:\d+|\{n\})\)", group.template):
        return "its name is one that a file manager gives a copy"
    if group.layout:
        return None
    if _has_twins(group):
        return "two of its saves were written together under one number, so they may be of two models"
    is_part = bool(group.words & (words.PARTS | {"state"}))
    if (data := own & group.name_words & words.DATA) and not is_part:
        return f"`{min(data)}` says that it is no model"
    findings = [member.checkpoint.finding for member in group.members]
    if (
        not is_part
        and not declared
        and not group.name_words & words.SAVE
        and not all(finding.may_be_model for finding in findings)
    ):
        return "it holds a bare tensor, and no model"
    is_named = is_part or bool(group.name_words & (words.SAVE | words.MODEL)) or group.name_words <= words.USUAL
    if not is_named and not declared and not _has_weights(group) and any(map(_has_weights, others)):
        return "it holds no weights, unlike the run's other checkpoints"
    at_home = [other for other in others if other.folder_words <= _HOME]
    is_at_home = group in at_home or any(NameGroup(template).folder_words == group.folder_words for template in pruned)
    is_elsewhere = not declared and not is_at_home and bool(at_home or pruned)
    if is_elsewhere and not any(_belong_together(group, other) for other in at_home):
        return "it lies apart from the run's other checkpoints, and was not written with them"
    earlier = [NameGroup(template) for template in pruned if all(template != other.template for other in others)]
    for original in (*others, *earlier) if group.template not in pruned else ():
        if original is not group and _is_copy(group, original, original.template in pruned):
            return f"it looks like a copy that someone made of {original.template}"
    return None


def _has_twins(group: NameGroup) -> bool:
    """Names that differ only in their scores. A rerun writes its own much later."""
    saves = sorted((member.number, member.piece, member.checkpoint.written) for member in group.members)
    is_scored = any(member.scores for member in group.members)
    return is_scored and any(a[:2] == b[:2] and b[2] - a[2] < _SAME_EVALUATION for a, b in pairwise(saves))


def _has_weights(group: NameGroup) -> bool:
    return any(m.checkpoint.finding.has_weights or m.checkpoint.finding.has_optimizer for m in group.members)


def _is_copy(group: NameGroup, original: NameGroup, was_pruned: bool) -> bool:
    """Its name adds to another's, or it lies elsewhere, and it does not keep step with that one."""
    added = group.words - original.words
    if not added or added <= words.PARTS | words.PIECES or not original.name_words <= group.name_words:
        return False
    is_same_model = original.variant <= group.variant if original.is_paced else original.variant == group.variant
    if not is_same_model or original.suffix != group.suffix:
        return False
    differences = group.times.keys() ^ original.times.keys()
    newest = max([*group.times, *original.times])
    if original.times and differences <= {newest} and group.times.keys() & original.times.keys():
        return False
    is_ahead = (max(original.times, default=0), len(original.times)) > (max(group.times), len(group.times))
    return was_pruned or is_ahead or original.words < group.words


def candidate_series(groups: Sequence[NameGroup]) -> list[CandidateSeries]:
    """Join the groups that are parts of the same saves. Each group is in exactly one candidate."""
    candidates: list[list[NameGroup]] = []
    for group in sorted(groups, key=lambda group: (-len(group.variant), group.template)):
        fitting = [candidate for candidate in candidates if any(_belong_together(group, other) for other in candidate)]
        candidates = [candidate for candidate in candidates if candidate not in fitting]
        candidates.append([*(other for candidate in fitting for other in candidate), group])
    return [CandidateSeries(candidate) for candidate in candidates]


def _belong_together(first: NameGroup, second: NameGroup) -> bool:
    if first.layout and first.layout is second.layout and first.layout.part:
        return first.layout.part.sub("", first.template) == first.layout.part.sub("", second.template)
    shared = first.times.keys() & second.times.keys()
    if not shared or first.is_paced != second.is_paced or (first.unit and second.unit and first.unit != second.unit):
        return False
    if _is_burst(first, second) or _is_burst(second, first):
        return False
    are_alike = first.members[0].checkpoint.is_folder == second.members[0].checkpoint.is_folder
    if not are_alike and not (first.words ^ second.words) - words.SAVE - words.MODEL:
        return False
    differing = first.variant ^ second.variant
    if any(label in words.VARIANTS or not text.isdigit() for label, text in differing):
        is_state = not first.variant and (
            first.words & words.TRAINING_STATE or (second.words - first.words) & words.PARTS
        )
        return bool(is_state) and not are_apart(first.times, second.times)
    if not differing and first.words ^ second.words <= words.PARTS | words.MODEL | words.PIECES | words.SAVE:
        return True
    # Two files that each hold the same model and an optimizer are two saves.
    one, other = first.members[-1].checkpoint.finding, second.members[-1].checkpoint.finding
    are_complete = one.has_weights and one.has_optimizer and other.has_optimizer and one.shapes == other.shapes
    if are_apart(first.times, second.times) or (are_complete and not differing):
        return False
    if not first.variant and (first.words ^ second.words) & words.PARTS:
        return True
    lag = max(abs(first.times[number] - second.times[number]) for number in shared)
    gaps = [b - a for group in (first, second) for a, b in pairwise(group.times.values())]
    return (bool(gaps) and lag < min(gaps) / 2) or (
        not differing and len(shared) >= min(2, max(len(first.times), len(second.times)))
    )


def _is_burst(group: NameGroup, other: NameGroup) -> bool:
    """Whether its bare numbers were all written at once, and before the other's, which came slowly."""
    own, others = list(group.times.values()), sorted(other.times.values())
    if group.unit or len(own) < 2 or max(own) >= others[0]:
        return False
    gaps = [later - earlier for earlier, later in pairwise(others)] or [others[0] - max(own) - 10 * _BURST]
    return 10 * (max(own) - min(own)) < min(gaps)


def are_apart(first: dict[Position, float], second: dict[Position, float]) -> bool:
    """Whether one began only after the other had gone further."""
    return any(
        number > min(later) and time < min(later.values())
        for earlier, later in ((first, second), (second, first))
        for number, time in earlier.items()
    )


def counted_unit(candidate: CandidateSeries, log: LoggedSeries) -> tuple[bool, str | None, str]:
    """Whether a counter that names no unit counts time, in which unit, and the evidence or what is missing."""
    numbers, times = list(candidate.times), list(candidate.times.values())
    said = {unit for group in candidate.groups if (unit := group.unit)}
    units = [unit for unit in log.positions if not said or unit in said]
    if recorded := _recorded_unit(candidate):
        return True, recorded, f"each records its number as its {recorded}"
    labels = {group.counter.label for group in candidate.groups if group.counter}
    is_saves = not labels.isdisjoint(words.SAVE) and not said
    is_usual = is_saves or bool(said) or any(label in words.USUAL or not label for label in labels)
    gaps = [later - earlier for earlier, later in pairwise(times)]
    is_dense = any(later - earlier == 1 for earlier, later in pairwise(numbers)) or numbers[-1] < 2
    # Equal times, as a copy leaves them, say nothing either way.
    is_paced = bool(gaps) and min(gaps) >= 0 and (sorted(gaps)[len(gaps) // 2] >= _BURST or _keeps_step(times, log))
    is_untimed = not any(gaps)
    if not units:
        return False, None, "its number names no unit, and the log has no positions to compare it with"
    if log.fresh_starts and log.fresh_starts + 1 >= len(numbers):
        return False, None, "the log starts again, so its number may count trainings"
    if gaps and times[-2] > log.written + _BURST * is_paced and not (is_saves and not is_dense):
        return False, None, "they were written after the log's last row"
    if not (is_paced or (is_usual and not is_dense) or (is_saves and is_untimed)):
        return False, None, "its number names no unit, and the write times do not show a series"
    if len(numbers) < (1 if is_saves else 2 if is_usual else 3) and is_dense:
        return False, None, "its number names no unit, and there are too few to tell"
    if fitting := [unit for unit in units if _fits(numbers, log.positions[unit], is_saves and not is_dense)]:
        return True, fitting[0] if len(fitting) == 1 else None, "its numbers fit the log and the write times"
    if is_saves and is_paced and any(abs(len(log.points(*pair)) - numbers[-1]) <= 1 for pair in log.columns):
        return True, None, "its numbers count the log's rows, and fit the write times"
    return False, None, "its number names no unit, and does not fit the log"


def counts_trainings(candidate: CandidateSeries, log: LoggedSeries) -> bool:
    """`iter0` to `iter3` may be the rounds of an outer loop, each a training with a log that starts again."""
    numbers = list(candidate.times)
    is_small = numbers[-1] - numbers[0] == len(numbers) - 1 and numbers[-1] <= max(len(numbers), log.fresh_starts + 1)
    is_foreign = bool(log.positions) and "step" not in log.positions
    is_restarted = log.fresh_starts > 0 and log.fresh_starts + 1 >= len(numbers)
    return candidate.groups[0].unit == "step" and is_small and (is_foreign or is_restarted)


def _keeps_step(times: list[float], log: LoggedSeries) -> bool:
    """However fast the training: the log grew between the last two, or they are spread over its whole life."""
    if len(times) < 3 or times[0] == times[-2] or times[-2] > log.written:
        return False
    return log.written <= times[-1] or (0 < log.began <= times[0] and times[0] - log.began < times[-1] - times[0])


def _fits(numbers: list[Position], logged: Sequence[Position], may_lag: bool) -> bool:
    """The newest is about where the log is. A script that saves only its records falls behind."""
    period = min((later - earlier for earlier, later in pairwise(numbers)), default=0)
    is_regular = math.gcd(*(int(number - numbers[0]) for number in numbers[:-1])) % (period or 1) == 0
    reach = period + 1 if is_regular else 1
    if abs(logged[-1] - numbers[-1]) <= reach:
        return True
    return may_lag and 2 * numbers[-1] > logged[-1] and all(contains(logged, number) for number in numbers)


def _recorded_unit(candidate: CandidateSeries) -> str | None:
    """Two ranks of one save record the same position, so it takes two numbers that both agree."""
    for group in candidate.groups:
        whole = [member for member in group.members if member.checkpoint.finding.health == "whole"]
        for key in ("epoch", "global_step", "step", "iteration", "iter"):
            recorded = [member.checkpoint.finding.record.get(key) for member in whole]
            offsets = {at - m.number if isinstance(at, int) else None for at, m in zip(recorded, whole, strict=True)}
            if len({member.number for member in whole}) > 1 and len(offsets) == 1 and offsets <= {-1, 0, 1}:
                return words.UNITS[key.removeprefix("global_")]
    return None
