"""The phrases that give a line's position, such as `step 20/500` and `Epoch: [3][100/5004]`."""

from typing import NamedTuple

from collectord.formats.console.patterns import Match, Pattern, PhraseTable
from collectord.formats.console.tokens import Token, Tokens
from collectord.formats.console.vocabulary import split_counter
from collectord.series.streams import unit_of


class CounterRule(NamedTuple):
    """One way to write a position. Its pattern names the tokens `word`, `at` and `inner`."""

    name: str
    pattern: Pattern
    example: str
    # What it counts, if no word says so, and in which phase.
    counts: str | None = None
    phase: str | None = None
    # A weak one counts only in a line that has no other.
    is_weak: bool = False


COUNTERS = PhraseTable(
    CounterRule(
        "a counter, and the batch within it",
        Pattern("word=COUNTER SIGN|#? OPEN? at=COUNT ]? [ inner=FRACTION &]|("),
        "Epoch: [3][100/5004] loss 0.5",
    ),
    CounterRule("a counter", Pattern("word=COUNTER SIGN|#? SIGN|#? OPEN? at=COUNT"), "step 3/500 loss 0.5"),
    CounterRule(
        "a counter's number",
        Pattern("word=COUNTER|RARE_COUNTER number|num|no SIGN? at=WHOLE|FRACTION"),
        "Epoch number: 3, loss 0.5",
        is_weak=True,
    ),
    CounterRule(
        "an epoch in Chinese or Japanese",
        Pattern("at=WHOLE|FRACTION FOREIGN_EPOCH"),
        "第3轮 损失: 0.5",
        "epoch",
        is_weak=True,
    ),
    CounterRule(
        "a global step", Pattern("global step|steps SIGN? OPEN? at=COUNT"), "global step 3 loss 0.5", "global_step"
    ),
    CounterRule(
        "a phase in the place of the word epoch",
        Pattern("train : [? at=COUNT ]? [ inner=FRACTION"),
        "Train: 3 [100/1251 (8%)] loss: 0.5",
        "epoch",
        "train",
    ),
    CounterRule(
        "a number before its counter", Pattern("at=WHOLE|FRACTION word=~epoch"), "INFO: 3epoch results: loss=0.5"
    ),
    CounterRule(
        "an ordinal",
        Pattern("at=WHOLE ~-? st|nd|rd|th word=epoch|iteration|iter|step"),
        "The 3rd epoch, loss: 0.5",
        is_weak=True,
    ),
    CounterRule(
        "two fractions",
        Pattern("[ at=FRACTION ] [ inner=FRACTION ]"),
        "[3/25][100/1583] loss: 0.5",
        "epoch",
        is_weak=True,
    ),
    CounterRule(
        "a pair in brackets", Pattern("START [ at=WHOLE , inner=WHOLE ] &loss"), "[3,  2000] loss: 0.5", "epoch"
    ),
    CounterRule(
        "a step after the name of a metric writer",
        Pattern("logging_writer.py : WHOLE ] [ at=WHOLE ]"),
        "I0102 03:04:05.6 77 logging_writer.py:48] [3] loss=0.5",
        "step",
    ),
    CounterRule(
        "a boosting round",
        Pattern("START|LEVEL|STAMP|)|]|- [ at=WHOLE ] tabbed=&WORD"),
        "[3]\tvalid-loss:0.5",
        "iteration",
        is_weak=True,
    ),
    CounterRule(
        "a boosting round with a colon",
        Pattern("START at=WHOLE ~: tabbed=&WORD"),
        "3:\tlearn: 0.6\ttest: 0.5",
        "iteration",
        is_weak=True,
    ),
    CounterRule(
        "a bare step", Pattern("START at=WHOLE &PHASE|MEASURE &DECIMAL &END|WORD"), "3 val 0.5", "step", is_weak=True
    ),
    CounterRule(
        "a rarer counter",
        Pattern("word=RARE_COUNTER SIGN|#? OPEN? at=WHOLE|FRACTION"),
        "Round 3, loss 0.5",
        is_weak=True,
    ),
)

# Rare counters within which the steps may start again.
OUTER_COUNTERS = ("episode", "round")
# What stands in a line's tokens for a whole counter. It parts two names as a bar does.
_COUNTED = frozenset({"COUNTED", "BAR"})


class Count(NamedTuple):
    """A count in a line, and its total, each by its place among the line's numbers."""

    name: str
    at: int
    total: int | None = None


class Counter(NamedTuple):
    """One phrase that gives a position. `place` is that of the token that stands for it."""

    rule: CounterRule
    place: int
    outer: Count
    inner: Count | None
    phase: str | None
    # As in `step:12K`.
    is_rounded: bool


def count_of(name: str, token: Token) -> Count:
    """The count that a number or a fraction spells."""
    return Count(name, token.number, token.number + 1 if "FRACTION" in token.tags else None)


def take_counters(tokens: Tokens, axis_name: str | None) -> tuple[list[Token], list[Counter]]:
    """The tokens with one in the place of each counter, and the counters. `axis_name` is one more such word."""
    if axis_name:
        tokens = [t._replace(tags=t.tags | {"COUNTER"}) if axis_name.lower() in t.tags else t for t in tokens]
    rest, counters = _take(tokens, with_weak=True)
    if len({counter.rule.is_weak for counter in counters}) > 1:
        first, *others = counters
        is_outer = first.outer.name in OUTER_COUNTERS and "SIGN" not in tokens[first.place + 1].tags
        if is_outer and len(others) == 1 and unit_of(others[0].outer.name) == "step":
            return rest, [first._replace(rule=others[0].rule), *others]
        return _take(tokens, with_weak=False)
    return rest, counters


def _take(tokens: Tokens, with_weak: bool) -> tuple[list[Token], list[Counter]]:
    rest: list[Token] = []
    counters: list[Counter] = []
    at = 0
    for rule, found in COUNTERS.scan(tokens):
        if found.start >= at and (with_weak or not rule.is_weak) and _is_position(tokens, found):
            rest += tokens[at : max(found.start, 1)]
            counters.append(_counter(rule, found, tokens, len(rest)))
            rest.append(Token("", _COUNTED, tokens[found.start].gap))
            at = found.end
    return [*rest, *tokens[at:]], counters


def _is_position(tokens: Tokens, found: Match) -> bool:
    """`Step: 50ms`, `2ms/step 5` and `per batch: 0.3` are times. `[3] loss` without a tab may be a rank's line."""
    if "tabbed" in found.places:
        return tokens[found.end].gap == "\t"
    before, after = tokens[found.start - 1], tokens[found.end]
    if "DECIMAL" in tokens[found.end - 1].tags and "SECONDS" in after.tags:
        return False
    is_rate = before.text == "/" and not tokens[found.start].gap and "WORD" in tokens[found.start - 2].tags
    return not is_rate and "per" not in before.tags and (bool(after.gap) or after.tags.isdisjoint(("UNIT", "%")))


def _counter(rule: CounterRule, found: Match, tokens: Tokens, place: int) -> Counter:
    name, phase = (rule.counts, rule.phase) if rule.counts else split_counter(tokens[found.places["word"]].text)
    inner = count_of("iter", tokens[found.places["inner"]]) if "inner" in found.places else None
    is_rounded = not tokens[found.end].gap and tokens[found.end].text in ("K", "M", "k")
    return Counter(rule, place, count_of(name, tokens[found.places["at"]]), inner, phase, is_rounded)
