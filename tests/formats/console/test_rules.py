"""Each named rule has an example, which it must be the one to read."""

import pytest

from collectord.formats.console.counters import COUNTERS, take_counters
from collectord.formats.console.fields import FIELDS, fields_in
from collectord.formats.console.gleaning import UNKNOWN_NAMES
from collectord.formats.console.phrasing import CODE, LINE_RULES, PLANS
from collectord.formats.console.reader import console
from collectord.formats.console.sentences import parse, with_gleaned
from collectord.formats.console.tokens import cut_at_numbers, skeleton_of, tokenize
from collectord.formats.console.understanding import understand
from collectord.logs.sniffing import first_records
from collectord.series.names import is_described


def each(rules):
    return pytest.mark.parametrize("rule", rules, ids=[rule.name for rule in rules])


def skeleton(line):
    return skeleton_of(cut_at_numbers(line))


def tables(line):
    return console().revise(first_records(console(), line.encode() + b"\n")).tables


def test_a_line_becomes_typed_tokens():
    line = "10:11:12,345 | Epoch [3/10] top-1=14,200 lr: -1e-3 'x' -> ━━ **"
    kinds = "START STAMP BAR WORD OPEN FRACTION CLOSE WORD SIGN WHOLE WORD SIGN DECIMAL QUOTE WORD QUOTE ARROW DRAWING MARK END"
    tokens = tokenize(skeleton(line))
    assert [kind in token.tags for kind, token in zip(kinds.split(), tokens, strict=True)] == [True] * len(tokens)
    assert [cut_at_numbers(line)[1::2][token.number] for token in tokens if "NUMBER" in token.tags] == [
        "14,200",
        "-1e-3",
    ]


@each(COUNTERS.rules)
def test_a_counter_gives_its_position(rule):
    assert take_counters(tokenize(skeleton(rule.example)), None)[1][0].rule is rule
    (table,) = tables(rule.example).values()
    assert table.columns[table.axis.outer or table.axis.column] == [3]
    assert [0.5] in table.columns.values()


@each(FIELDS.rules)
def test_a_field_gives_its_value(rule):
    tokens = tokenize(skeleton(rule.example))
    (field,) = fields_in(tokens)
    assert any(
        found is rule and field.start <= match.places["value"] < field.end for found, match in FIELDS.scan(tokens)
    )
    (table,) = tables(f"step 3, {rule.example}").values()
    assert [cells for name, cells in table.columns.items() if not is_described(name)] == [[3], [0.5]]


@each(UNKNOWN_NAMES)
def test_a_value_of_an_unknown_name_is_gleaned(rule):
    sentence = parse(skeleton(f"Epoch 3 {rule.example}"), None)
    assert any(rule.pattern.is_in(sentence.tokens) and field.is_gleaned for field in with_gleaned(sentence).fields)


@each(LINE_RULES)
def test_a_kind_of_line_is_decided_by_its_own_rule(rule):
    sentence = parse(skeleton(rule.example), None)
    assert next(first for first in LINE_RULES if first.read(sentence)) is rule


@each(CODE.rules)
def test_code_gives_no_row(rule):
    assert rule in [found for found, _ in CODE.scan(tokenize(skeleton(rule.example)))]
    assert tables(rule.example) == {}


@each(PLANS.rules)
def test_a_plan_is_noted(rule):
    assert understand(skeleton(rule.example), None).kind == "plan"
    assert list(first_records(console(), rule.example.encode() + b"\n").facts.planned.values()) == [10]
