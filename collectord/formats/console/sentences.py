"""A line taken apart: its counters, its values under their full names, and the words that lead up to them."""

import re
from bisect import bisect
from collections import Counter as Tally
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import dropwhile

from collectord.formats.console.counters import Count, Counter, count_of, take_counters
from collectord.formats.console.fields import Field, fields_in, phase_of
from collectord.formats.console.gleaning import gleaned
from collectord.formats.console.patterns import Pattern
from collectord.formats.console.tokens import START, WHOLE, Tokens, tags_in, tokenize
from collectord.formats.console.vocabulary import ANNOUNCING, classes_of
from collectord.formats.rows import RowShape, shape_of
from collectord.series.names import is_bookkeeping, is_held_out, is_measurement

_LOGGERS_OWN = re.compile(r"(?i)(?:pid|node\d*|host|rank|gpu|process|\w+(?:\.\w+)+)$")
_PHASE_AFTER = (Pattern("on the? phase=PHASE"), Pattern("(|[ phase=PHASE )|] END"))
_CLOSING_PHASE = Pattern("NUMBER %? (|[ phase=PHASE )|]")
# In `[TRAIN] Eval metrics` the first word says on which data.
_DATA_FIRST = Pattern("[ PHASE ] eval|evaluation OUTCOME")
_PHASE_KEY = Pattern("PHASE_KEY SIGN QUOTE? phase=PHASE")
_BATCH = Pattern("[ at=FRACTION ]|)|(")
# How far back from the end of a line the start of a glued record is looked for, in counters.
_MAX_GLUED = 4
# How many tokens may lie between the word `best` and its epoch.
_MAX_RECORD = 8


@dataclass
class Sentence:
    """What the rules for a whole line look at. One token stands for each counter."""

    # As they were before the counters were taken out.
    raw_tokens: Tokens
    tokens: Tokens
    counters: list[Counter]
    fields: list[Field]
    axis_name: str | None
    # Whether a torn line came before it, to which it was glued.
    after_torn: bool = False

    @cached_property
    def tags(self) -> frozenset[str]:
        """All that its tokens have."""
        return tags_in(self.tokens)

    @cached_property
    def lead(self) -> Tokens:
        """The tokens before its first value's name."""
        return self.tokens[: self.fields[0].start] if self.fields else self.tokens

    @cached_property
    def lead_tags(self) -> frozenset[str]:
        """All that those have."""
        return tags_in(self.lead)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Those of its values."""
        return tuple(field.name for field in self.fields)

    @cached_property
    def measures(self) -> list[str]:
        """Those of them that are measurements."""
        return list(filter(is_measurement, self.names))

    @cached_property
    def counts(self) -> tuple[Count, ...]:
        """The first count of each name."""
        counts: dict[str, Count] = {}
        for counter in self.counters:
            counts.setdefault(counter.outer.name, counter.outer)
            if counter.inner:
                counts.setdefault(counter.inner.name, counter.inner._replace(total=None))
        return tuple(counts.values())

    @cached_property
    def shape(self) -> RowShape:
        """What its names say of it as a row."""
        return shape_of((*(count.name for count in self.counts), *self.names), self.axis_name)

    @cached_property
    def batch(self) -> Count | None:
        """A fraction in brackets that no word names, as in `Test: [3/20]`."""
        found = _BATCH.search(self.tokens)
        return count_of("iter", self.tokens[found.places["at"]]) if found else None

    @cached_property
    def announces(self) -> frozenset[str]:
        """The classes of the announcing words in its lead. In `[WARNING]` and `best=1` they announce nothing."""
        pairs = zip(self.lead, self.tokens[1:], strict=False) if self.lead_tags & ANNOUNCING else ()
        return tags_in([word for word, after in pairs if after.gap or after.text not in ("=", "]")]) & ANNOUNCING

    @cached_property
    def phase(self) -> str | None:
        """The phase of the whole line. Where the names say their own, such a word is only the logger's name."""
        if any(map(is_held_out, self.measures)):
            return None
        said = [(counter.place, counter.phase) for counter in self.counters if counter.place < len(self.lead)]
        # A script that only ever says `trained` has no other phase to tell it from.
        said += [(at, phase_of(token)) for at, token in enumerate(self.lead) if "trained" not in token.tags]
        if (found := _DATA_FIRST.search(self.lead)) and self.lead[found.start + 1].text.isupper():
            return phase_of(self.lead[found.start + 1])
        return max(((at, phase) for at, phase in said if phase), default=(0, None))[1] or self._phase_after()

    @cached_property
    def variant(self) -> str | None:
        """The other model that its values are of, as in `Test (EMA):`."""
        return next((token.text.lower() for token in self.lead if "VARIANT" in token.tags), None)

    def _phase_after(self) -> str | None:
        """As in `loss 0.4 on the validation set`, and `loss=0.4 lr=0.1 split=val`."""
        keys = (_PHASE_KEY.match(self.tokens, at) for at in range(len(self.lead), len(self.tokens)))
        if "PHASE_KEY" in self.tags and (found := next(filter(None, keys), None)):
            return phase_of(self.tokens[found.places["phase"]])
        for at in range(self.fields[-1].end, len(self.tokens))[:3] if self.fields else ():
            for pattern in _PHASE_AFTER:
                if (found := pattern.match(self.tokens, at)) and is_held_out(self.tokens[found.places["phase"]].text):
                    return phase_of(self.tokens[found.places["phase"]])
        return None


def parse(skeleton: str, axis_name: str | None) -> Sentence:
    """Take a line apart."""
    raw_tokens = tokenize(skeleton)
    tokens, counters = take_counters(raw_tokens, axis_name)
    return _sentence(raw_tokens, tokens, counters, fields_in(tokens), axis_name)


def with_gleaned(sentence: Sentence) -> Sentence | None:
    """The line with its gleaned values too, if it has any."""
    tokens = sentence.tokens
    if sentence.after_torn or not (more := gleaned(tokens, sentence.fields)):
        return None
    if not tags_in(tokens[: min(field.start for field in (*more, *sentence.fields))]).isdisjoint(("BETTER", "SO_FAR")):
        return None
    taken = {field.value for field in more}
    fields = sorted([*more, *(f for f in fields_in(tokens) if f.value not in taken)], key=lambda field: field.value)
    return _sentence(sentence.raw_tokens, tokens, sentence.counters, fields, sentence.axis_name)


def _sentence(
    raw_tokens: Tokens, tokens: Tokens, counters: list[Counter], fields: list[Field], axis_name: str | None
) -> Sentence:
    """Of a torn line with a whole one glued on, only the whole one counts."""
    if start := _start_of_last_record(tokens, counters, fields):
        tokens = [*[START] * start, *tokens[start:]]
        counters = [counter for counter in counters if counter.place >= start]
        fields = [field for field in fields if field.start >= start]
    counters = [c for c in counters if c is counters[0] or "SO_FAR" not in tokens[c.place - 1].tags]
    counters = [c for c in counters if not _is_of_a_record(tokens, c, fields)]
    fields = [field for field in fields if not _is_source_line(tokens, field)]
    unique: dict[str, Field] = {}
    for field in dropwhile(_is_loggers_own, _derived(tokens, _told_apart(tokens, _with_phases(tokens, fields)))):
        unique.setdefault(field.name, field)
    return Sentence(raw_tokens, tokens, counters, list(unique.values()), axis_name, after_torn=start > 0)


def _start_of_last_record(tokens: Tokens, counters: list[Counter], fields: list[Field]) -> int:
    """The same counter twice, each with values, is two records, unless the second is that of the best so far."""
    again = [counter.place for counter in counters[1:] if counter.outer.name == counters[0].outer.name]
    for at in reversed(again[-_MAX_GLUED:]):
        between = tokens[counters[0].place : at]
        is_glued = not tokens[at].gap and "NUMBER" in tokens[at - 1].tags
        has_values = any(counters[0].place < field.start < at for field in fields) and fields[-1].start > at
        if has_values and ("COMMA" in tokens[at - 1].tags or tokens[at].gap == "\t"):
            # A line may repeat its position among its values. A second record would begin as the first does.
            has_values = (
                len({next(f.name for f in fields if f.start > place) for place in (counters[0].place, at)}) == 1
            )
        if is_glued or (has_values and not any("best" in token.text.lower() for token in between)):
            return at
    return 0


def _is_of_a_record(tokens: Tokens, counter: Counter, fields: list[Field]) -> bool:
    """In `PSNR: 30.1 (best: 31.0 @epoch 4)` the epoch is that of the best, and not the line's."""
    before = tokens[max(counter.place - _MAX_RECORD, 0) : counter.place]
    if not fields or fields[0].end > counter.place or before[-1].tags.isdisjoint(("PREPOSITION", "@", "(")):
        return False
    return any("best" in token.text.lower() for token in before) and "best" not in fields[0].name.lower()


def _is_source_line(tokens: Tokens, field: Field) -> bool:
    """As in a logger's `(trainer:721)`."""
    around = tokens[field.start - 1 : field.end + 1]
    is_shaped = [token.text for token in around[::2]] == ["(", ":", ")"] and around[3].text == WHOLE
    return is_shaped and not around[3].gap and not is_measurement(field.name)


def _is_loggers_own(field: Field) -> bool:
    return bool(_LOGGERS_OWN.match(field.name)) and not is_measurement(field.name)


def starts_with_phase(name: str) -> bool:
    """Whether a name such as `val_loss` says its own phase."""
    return "PHASE" in classes_of(re.split(r"[_(]", name, maxsplit=1)[0])


def _closing_phases(tokens: Tokens, fields: list[Field]) -> list[tuple[int, str]]:
    """Each phase with its place, if they follow their values, as in `loss 0.4 (train) loss 0.5 (val)`."""
    measures = [field for field in fields if is_measurement(field.name)]
    found = filter(None, (_CLOSING_PHASE.match(tokens, field.end - 1) for field in measures))
    places = [match.places["phase"] for match in found]
    if len(places) < 2:
        return []
    has_bare_value = any(field.end - field.start == 1 for field in measures)
    is_led = any(map(phase_of, tokens[max(measures[0].start - 2, 0) : measures[0].start]))
    is_closed = has_bare_value or (places[-1] > measures[-1].end and not is_led)
    return [(at, phase_of(tokens[at]) or "") for at in places] if is_closed else []


def _named_for(field: Field, closing: list[tuple[int, str]]) -> Field:
    at = bisect(closing, (field.end, ""))
    if at == len(closing) or not is_measurement(field.name) or starts_with_phase(field.name):
        return field
    return field._replace(name=f"{field.phase or closing[at][1]}_{field.name}")


def _with_phases(tokens: Tokens, fields: list[Field]) -> list[Field]:
    """In `Val Loss: 0.4 Acc: 0.8` and in `[train] loss=1 [valid] loss=2`, a phase holds for what follows."""
    if closing := _closing_phases(tokens, fields):
        return [_named_for(field, closing) for field in fields]
    pairs = [field for field in fields if not field.is_cell]
    ends = [0, *(field.end for field in pairs)]
    said = [
        [phase for token in tokens[end : field.start] if (phase := phase_of(token))]
        for end, field in zip(ends, pairs, strict=False)
    ]
    named, names = _cells_with_phases([field for field in fields if field.is_cell]), set()
    phase, has_later_phases = None, any(said[1:])
    for field, before in zip(pairs, said, strict=True):
        phase = field.phase or (before[-1] if before and has_later_phases else phase)
        name = field.name
        if phase and (is_measurement(name) or name in names) and not starts_with_phase(name):
            name = f"{phase}_{name}"
        named.append(field._replace(name=name))
        names.add(name)
    return sorted(named, key=lambda field: field.value)


def _cells_with_phases(cells: list[Field]) -> list[Field]:
    """In `| Train loss: 1 | Acc: 2 | Val loss: 3 | Acc: 4` the second `Acc` is the validation's."""
    named: list[Field] = []
    phase, seen = "", set()
    for cell in cells:
        phase = cell.name.partition("_")[0] if starts_with_phase(cell.name) else phase
        named.append(cell._replace(name=f"{phase}_{cell.name}") if phase and cell.name in seen else cell)
        seen.add(cell.name)
    return named


def _told_apart(tokens: Tokens, fields: list[Field]) -> list[Field]:
    """`Recon Loss: 1, KL Loss: 2` has one name twice, so the word before each belongs to it."""
    tally = Tally(field.name for field in fields)
    return [
        field._replace(name=f"{word.text}_{field.name}", start=field.start - 1)
        if tally[field.name] > 1 and "WORD" in (word := tokens[field.start - 1]).tags and _stands_alone(tokens, field)
        else field
        for field in fields
    ]


def _derived(tokens: Tokens, fields: list[Field]) -> Iterator[Field]:
    """After `std`, or after `best` in the middle of a line, a measure's name is not that of the measure."""
    for field in fields:
        word = tokens[field.start - 1]
        word = tokens[field.start - 2] if "of" in word.tags and "SPREAD" in tokens[field.start - 2].tags else word
        is_minutes = word.text == "min" and any(f.end == field.start - 1 and is_bookkeeping(f.name) for f in fields)
        is_derived = "SPREAD" in word.tags or ("SO_FAR" in word.tags and field is not fields[0] and not is_minutes)
        is_renamed = is_derived and not field.is_cell and (is_measurement(field.name) or field.name.lower() == "dev")
        if "COUNTER" in classes_of(field.name) and "SECONDS" in tokens[field.end].tags and tokens[field.end].gap:
            # Under a counter's name it would become the axis.
            field = field._replace(name=f"{field.name}_time")
        yield field._replace(name=f"{word.text}_{field.name}") if is_renamed else field


def _stands_alone(tokens: Tokens, field: Field) -> bool:
    """The word before a name may be the unit of the value before that."""
    return bool(tokens[field.start - 1].gap) or "NUMBER" not in tokens[field.start - 2].tags
