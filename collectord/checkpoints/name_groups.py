"""Checkpoints whose names are equal but for a counter. Every other token is part of their identity."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise, permutations
from typing import NamedTuple

from collectord.checkpoints import words
from collectord.checkpoints.layouts.layout import Layout
from collectord.checkpoints.log import LoggedSeries
from collectord.checkpoints.names import Number, numbers_in, suffix_of
from collectord.checkpoints.pace import units_in_step
from collectord.retention.saves import Checkpoint
from collectord.series.names import is_held_out, is_measurement
from collectord.series.streams import Position

# In a template these stand for the counter, a score, a rank and the time of writing.
COUNTER, SCORE, PIECE, TIME = "{n}", "{score}", "{rank}", "{time}"
# Every pair of them is tried.
_MOST_BARE = 4
_BLANKS = re.compile(r"\{\w+\}")


class GroupMember(NamedTuple):
    """One checkpoint of a name group, with what its name has in the template's blanks. `number` orders them."""

    checkpoint: Checkpoint
    number: Position
    # Its number in each unit that the name gives, and the scores that the name states.
    counters: dict[str, Position]
    scores: dict[str, str]
    piece: tuple[str, ...] = ()


@dataclass(eq=False)
class NameGroup:
    """The checkpoints that fit one template. What it derives is cached, so add all members before asking."""

    # The path from the run's folder, with blanks.
    template: str
    counter: Number | None = None
    layout: Layout | None = None
    members: list[GroupMember] = field(default_factory=list)
    # Whether its `best` or `final` has been shown to be the script's word, and not that of someone who kept a copy.
    is_scripts: bool = False

    @cached_property
    def times(self) -> dict[Position, float]:
        """When each number was last written, in order of number."""
        ordered = sorted((member.number, member.checkpoint.written) for member in self.members)
        return dict(ordered)

    @cached_property
    def suffix(self) -> str:
        """The suffix of weights that all its members have; empty if they have none."""
        return suffix_of(self.template)

    @cached_property
    def _stem(self) -> str:
        return _BLANKS.sub("#", self.template.removesuffix(self.suffix))

    @cached_property
    def words(self) -> frozenset[str]:
        """Without the names of the metrics that it states."""
        return words.words_in(self._stem) - {w for m in self.members[:1] for n in m.scores for w in words.words_in(n)}

    @cached_property
    def name_words(self) -> frozenset[str]:
        """Those of its words that are in the last part of its path."""
        return self.words & words.words_in(self._stem.rpartition("/")[2])

    @cached_property
    def folder_words(self) -> frozenset[str]:
        """The words of the folders between the run's and its members."""
        return words.words_in(self._stem.rpartition("/")[0])

    @cached_property
    def variant(self) -> frozenset[tuple[str, str]]:
        """The numbers that belong to its identity, each with its word if that is known to tell models apart."""
        numbers = (number for part in self._stem.split("/") for number in numbers_in(part))
        return frozenset((n.label if n.label in words.VARIANTS else "", n.text) for n in numbers)

    @property
    def is_paced(self) -> bool:
        """Whether it has a blank that only the pace of its saves allows. A stray copy has numbers there."""
        is_paired = self.template.count(COUNTER) > 1 and self.counter is not None and self.counter.meaning == "bare"
        return is_paired or TIME in self.template

    @property
    def unit(self) -> str | None:
        """What the counter that orders it counts, if the names say."""
        return next(iter(self.members[0].counters), None)


def read_groups(
    paths: dict[str, list[Checkpoint]], log: LoggedSeries, is_declared: bool, pruned: Collection[str]
) -> list[NameGroup]:
    """Group names by the general rules.

    `paths` holds the checkpoints under each path from the run's folder. One with no counter is in no group.
    """
    alike: dict[str, list[tuple[str, Checkpoint]]] = {}
    for path, checkpoints in paths.items():
        outline = _filled(path, {slot: f"{{{n.meaning}}}" for slot, n in enumerate(_numbers(path))})
        alike.setdefault(outline, []).extend((path, checkpoint) for checkpoint in checkpoints)
    groups: dict[str, NameGroup] = {}
    for entries in alike.values():
        rows = [_numbers(path) for path, _ in entries]
        counters = _counters(rows, is_declared)
        if not counters:
            continue
        first_path, _ = entries[0]
        counters, units = _paired(entries, log, pruned) or (_as_before(first_path, counters, pruned), {})
        numbers = _order(rows, counters)
        blanks = _blanks(rows, counters, log)
        scores, pieces = ([slot for slot in blanks if blanks[slot] == blank] for blank in (SCORE, PIECE))
        units = units or {
            slot: rows[0][slot].label for slot in counters if rows[0][slot].meaning in ("counter", "count")
        }
        units = units if all(float(number).is_integer() for number in numbers) else {}
        for (path, checkpoint), row, number in zip(entries, rows, numbers, strict=True):
            template = _filled(path, blanks)
            groups.setdefault(template, NameGroup(template, row[counters[0]])).members.append(
                GroupMember(
                    checkpoint,
                    number,
                    {unit: int(row[slot].text) for slot, unit in units.items()},
                    {row[slot].label: row[slot].text for slot in scores},
                    tuple(row[slot].text for slot in pieces),
                )
            )
    return list(groups.values())


def known_groups(paths: dict[str, list[Checkpoint]], layout: Layout) -> list[NameGroup]:
    """Group the names whose counter a layout's own pattern finds, and take those out of `paths`."""
    groups: dict[str, NameGroup] = {}
    for path in list(paths):
        folder, slash, name = path.rpartition("/")
        found = layout.saves.fullmatch(name) if layout.saves else None
        spans = sorted((found.span(key), key) for key, text in found.groupdict().items() if text) if found else []
        if not found or not spans:
            continue
        texts = {key: found[key] for _, key in spans}
        counters: dict[str, Position] = {unit: int(texts[unit]) for unit in ("step", "epoch") if unit in texts}
        number = next(iter(counters.values())) if counters else number_of(texts["number"])
        for (start, end), key in reversed(spans):
            name = name[:start] + (PIECE if key == "rank" else COUNTER) + name[end:]
        group = groups.setdefault(folder + slash + name, NameGroup(folder + slash + name, layout=layout))
        group.members += [GroupMember(c, number, counters, {}, (texts.get("rank", ""),)) for c in paths.pop(path)]
    return list(groups.values())


def number_of(text: str) -> int:
    """A counter or a time as one integer. A time's digits sort as the time does."""
    return int(re.sub(r"\D", "", text)[:18])


def _numbers(path: str) -> tuple[Number, ...]:
    return numbers_in(path.rpartition("/")[2])


def _filled(path: str, blanks: dict[int, str]) -> str:
    folder, slash, name = path.rpartition("/")
    for slot, number in reversed(list(enumerate(numbers_in(name)))):
        if slot in blanks:
            name = name[: number.start] + blanks[slot] + name[number.end :]
    return folder + slash + name


def _blanks(rows: Sequence[tuple[Number, ...]], counters: list[int], log: LoggedSeries) -> dict[int, str]:
    blanks = dict.fromkeys(counters, COUNTER)
    for slot, number in enumerate(rows[0]):
        if number.meaning == "piece":
            blanks[slot] = PIECE
        elif number.meaning == "decimal" and _is_score(rows, slot, counters, log):
            blanks[slot] = SCORE
    return blanks


def _paired(
    entries: Sequence[tuple[str, Checkpoint]], log: LoggedSeries, pruned: Collection[str]
) -> tuple[list[int], dict[int, str]] | None:
    """The two counters of `net-10-1000.pt`, with the unit of each that is in step with the log.

    Every epoch must have the same number of steps, and all the names must be of one model.
    """
    rows = [_numbers(path) for path, _ in entries]
    bare = [slot for slot, number in enumerate(rows[0]) if number.meaning == "bare"]
    if len(bare) > _MOST_BARE or any(number.meaning in ("counter", "count") for number in rows[0]):
        return None
    for epoch, step in permutations(bare, 2):
        pairs = [(int(row[epoch].text), int(row[step].text)) for row in rows]
        distinct = sorted(set(pairs))
        lengths = {(b[1] - a[1]) / (b[0] - a[0]) if b[0] > a[0] else 0 for a, b in pairwise(distinct)}
        if len(lengths) > 1 or min(lengths, default=2) <= 1 or distinct[-1][0] >= distinct[-1][1]:
            continue
        blanks = _blanks(rows, [step, epoch], log)
        templates = {_filled(path, blanks) for path, _ in entries}
        times = dict(sorted((pair, c.written) for pair, (_, c) in zip(pairs, entries, strict=True)))
        units = {
            slot: unit
            for slot, unit, place in ((step, "step", 1), (epoch, "epoch", 0))
            if units_in_step([(pair[place], time) for pair, time in times.items()], log, unit, min(templates) in pruned)
        }
        if units and len(templates) == 1:
            return [step, epoch] if step in units else [epoch, step], units
    return None


def _counters(rows: Sequence[tuple[Number, ...]], is_declared: bool) -> list[int]:
    """Which of the numbers count time. The one that orders the saves comes first."""

    def slots(*meanings: str) -> list[int]:
        return [slot for slot, number in enumerate(rows[0]) if number.meaning in meanings]

    def variety(slot: int) -> tuple[int, int]:
        return len({row[slot].text for row in rows}), slot

    named = slots("counter")
    if len(named) > 1:
        outer, inner = named[-2:]
        if rows[0][outer].label == "epoch" and rows[0][inner].label == "step":
            return [inner, outer]
        # In `iter2_epoch3` the first may number whole trainings, unless the two rise together.
        pairs = sorted({(int(row[outer].text), int(row[inner].text)) for row in rows})
        rise_together = all(a[0] < b[0] and a[1] <= b[1] for a, b in pairwise(pairs))
        return [outer, inner] if rise_together and rows[0][outer].label != rows[0][inner].label else [inner]
    declared = slots("fixed", "time") if is_declared else []
    # A pattern for `fold0_net*.pt` also takes in each fold's `fold0_net9_last.pt`.
    declared = [slot for slot in declared if rows[0][slot].label not in ("fold", "seed")] or declared
    others = slots("count") or slots("bare") or declared
    return named or ([max(others, key=variety)] if others else [])


def _as_before(path: str, counters: list[int], pruned: Collection[str]) -> list[int]:
    """Pruning can leave fewer epochs than there are folds, so the bare number that counted then still counts."""

    def lead(template: str) -> str:
        return re.sub(r"\{\w+\}|[\d.]*\d", "N", template.partition(COUNTER)[0])

    row, leads = _numbers(path), set(map(lead, pruned))
    meaning = row[counters[0]].meaning
    alike = [slot for slot, number in enumerate(row) if number.meaning == meaning != "counter"]
    known = [slot for slot in alike if lead(_filled(path, {slot: COUNTER})) in leads]
    return known if len(known) == 1 else counters


def _order(rows: Sequence[tuple[Number, ...]], counters: list[int]) -> list[Position]:
    numbers: list[Position] = [number_of(row[counters[0]].text) for row in rows]
    if len(counters) == 1 or rows[0][counters[0]].label != "step":
        return numbers
    pairs = [(int(row[counters[1]].text), number) for row, number in zip(rows, numbers, strict=True)]
    if all(a[1] < b[1] for a, b in pairwise(sorted(set(pairs)))):
        return numbers
    # The steps start again in each epoch.
    return [epoch + (step + 1) / (max(numbers) + 2) for epoch, step in pairs]


def _is_score(rows: Sequence[tuple[Number, ...]], slot: int, counters: list[int], log: LoggedSeries) -> bool:
    """Only after a metric's name, or when the log holds it. A value that stays the same is a setting."""
    values = {(tuple(number_of(row[counter].text) for counter in counters), row[slot].text) for row in rows}
    label, uses = rows[0][slot].label, Counter(text for _, text in values)
    if len(uses) > 1 and min(uses.values()) > 1 and len({number for number, _ in values}) < len(values):
        return False
    held = sum(any(log.holds(label, text, number) for number in numbers) for numbers, text in values)
    # `val0.43` names no measure, and may be the share of the data, unless the log lists every one.
    is_vague = is_held_out(label) and not is_measurement(label) and len(dict(values)) == len(values)
    if is_vague and all(log.lists(label, text, numbers[0]) for numbers, text in values):
        return True
    if is_measurement(label):
        return bool(held) or len(values) < 2 * len(uses)
    return label not in words.VARIANTS and 2 * held >= len(values)
