"""The phrases that give a value its name, such as `loss=0.4` and `Acc@1 45.3 (44.1)`."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from collectord.formats.console.patterns import Match, Pattern, PhraseTable
from collectord.formats.console.tokens import DECIMAL, Token, Tokens, tags_in
from collectord.formats.console.vocabulary import PHASE_OF_VERB, classes_of
from collectord.series.names import is_loss, is_measurement, measures_in

# A source file with its line number, a countdown, and a log level.
_NEVER_A_NAME = re.compile(r"\.(?:py|cc|cpp|cu|lua)$|^eta$|^[A-Z]{4,8}$")
# A source file, and an entry of a config.
NO_MEASURE = re.compile(r"\.py$|^(?:cfg|config|args|opt|hparams)\.")
_NEAR = 200
_TWIN_DISTANCE = 16
_CELL_NAME = re.compile(r"[A-Za-z][\w()/ -]*")


class Field(NamedTuple):
    """One named value. In its name, `{3}` stands for the line's fourth number, as `Top {3} acc` does."""

    name: str
    # The places among the line's numbers of its value, and of the running mean in `2.5 (2.6)`.
    value: int
    mean: int | None = None
    # The tokens that it spans.
    start: int = 0
    end: int = 0
    has_sign: bool = True
    # The phase that its own words name.
    phase: str | None = None
    # A cell's name is whole, and takes nothing from the words around it.
    is_cell: bool = False
    # Whether no rule here names it. See `gleaning`.
    is_gleaned: bool = False


def _word(tokens: Tokens, found: Match) -> str | None:
    return tokens[found.places["name"]].text


def _cell(tokens: Tokens, found: Match) -> str | None:
    text = "".join(token.gap + token.text for token in tokens[found.start : found.places["sign"]]).strip()
    is_cell = (
        "BAR" in tokens[found.start - 1].tags and _CELL_NAME.fullmatch(text) and text.count(")") <= text.count("(")
    )
    return re.sub(r"\W+", "_", text).strip("_") if is_cell else None


def _joined(form: str) -> Callable[[Tokens, Match], str | None]:
    """A name from several tokens. A number among them is left for each line to fill in."""

    def name(tokens: Tokens, found: Match) -> str | None:
        named = {key: tokens[at] for key, at in found.places.items()}
        return form.format_map({key: f"{{{t.number}}}" if "NUMBER" in t.tags else t.text for key, t in named.items()})

    return name


def _threshold(tokens: Tokens, found: Match) -> str | None:
    return _joined("{name}:{upper}")(tokens, found) if "@" in tokens[found.start].text else None


def _described(tokens: Tokens, found: Match) -> str | None:
    """Without a phase or a position, the words may name a class or a layer."""
    is_whole = tags_in(tokens[found.start - 1 : found.end]) & {"PHASE", "PHASE_VERB", "COUNTED"}
    is_value = "DECIMAL" in tokens[found.end - 1].tags or ("sign" in found.places and tokens[found.end].text == "%")
    return _word(tokens, found) if is_whole and is_value else None


def _with_noun(tokens: Tokens, found: Match) -> str | None:
    """In a row the noun alone is the column's name, which settings may already use."""
    is_row = any("COUNTED" in token.tags for token in tokens[max(found.start - _NEAR, 0) : found.start])
    return None if is_row else _joined("{name}_{noun}")(tokens, found)


def _of_a_record(tokens: Tokens, found: Match) -> str | None:
    """In a row it would pass for the current value."""
    before = tags_in(tokens[max(found.start - _NEAR, 0) : found.start])
    return _word(tokens, found) if "SO_FAR" in before and "COUNTED" not in before else None


class FieldRule(NamedTuple):
    """One way to write a named value. Its pattern names the token `value`, and `sign` if there is one."""

    name: str
    pattern: Pattern
    example: str
    # Gives the value's name, or None if the phrase is not of this kind after all.
    naming: Callable[[Tokens, Match], str | None] = _word


FIELDS = PhraseTable(
    FieldRule("a cell between bars", Pattern("WORD WORD|(|)|-|/* sign=: value=NUMBER &BAR"), "| lm loss: 0.5 |", _cell),
    FieldRule(
        "a range of thresholds",
        Pattern("name=MEASURE ~: upper=~DECIMAL sign=SIGN? value=NUMBER"),
        "mAP@0.5:0.95: 0.5",
        _threshold,
    ),
    FieldRule(
        "a rank before the measure",
        Pattern("top=top rank=WHOLE name=WORD sign=SIGN? value=NUMBER"),
        "Top 1 accuracy: 0.5",
        _joined("{top}{rank}_{name}"),
    ),
    FieldRule(
        "a label after the measure",
        Pattern("name=MEASURE @? label=WHOLE sign=SIGN value=NUMBER"),
        "Recall 10: 0.5",
        _joined("{name}@{label}"),
    ),
    FieldRule(
        "a count with its percentage",
        Pattern("name=WORD sign=SIGN? FRACTION MEASURE? ( value=NUMBER &%"),
        "Acc: 5/1000 (0.5%)",
    ),
    FieldRule(
        "a tensor",
        Pattern("name=WORD sign=SIGN? tensor|tf.tensor|array|devicearray|np.float32|np.float64 ( [? value=NUMBER"),
        "loss=tensor(0.5)",
    ),
    FieldRule("a list of one", Pattern("name=WORD sign=SIGN? [|{ value=NUMBER &]|}"), "return=[0.5]"),
    FieldRule(
        "a possessive",
        Pattern("owner=WORD ~' ~s name=WORD sign=: value=NUMBER"),
        "valid_1's auc: 0.5",
        _joined("{owner}-{name}"),
    ),
    FieldRule("a name and a value", Pattern("name=WORD sign=SIGN? is|was? :? QUOTE? value=NUMBER"), "loss is 0.5"),
    FieldRule("a pair in a list", Pattern("( QUOTE name=MEASURE QUOTE sign=, value=NUMBER &)"), "[('loss', 0.5)]"),
    FieldRule("an arrow", Pattern("name=MEASURE sign=ARROW|- value=DECIMAL"), "loss -> 0.5"),
    FieldRule("a measure in brackets", Pattern("[|QUOTE name=MEASURE ]|QUOTE sign=SIGN? value=DECIMAL"), "[loss] 0.5"),
    FieldRule(
        "a remark after the measure",
        Pattern("name=MEASURE ( remark=WORD|% ) sign=SIGN value=NUMBER"),
        "Accuracy (%): 0.5",
        _joined("{name}({remark})"),
    ),
    FieldRule(
        "a remark of two words",
        Pattern("name=MEASURE ( remark=WORD more=WORD ) sign=SIGN? value=DECIMAL"),
        "f1-score (micro avg) 0.5",
        _joined("{name}({remark}_{more})"),
    ),
    FieldRule(
        "a threshold as a remark",
        Pattern("name=MEASURE ( remark=WORD SIGN|>|<|@? EQUALS? level=NUMBER ) sign=SIGN value=NUMBER"),
        "accuracy (IoU=0.7): 0.5",
        _joined("{name}({remark}@{level})"),
    ),
    FieldRule(
        "a value before its name",
        Pattern(",|BAR|with value=DECIMAL %? name=MEASURE &,|BAR|END|."),
        "took long, 0.5% accuracy",
    ),
    FieldRule(
        "a noun after the measure",
        Pattern("name=MEASURE noun=coeff|coefficient|value|rate|mean sign=SIGN value=NUMBER"),
        "Dice coeff: 0.5",
        _with_noun,
    ),
    FieldRule(
        "a record so far",
        Pattern("name=MEASURE so far sign=SIGN value=NUMBER"),
        "lowest loss so far: 0.5",
        _of_a_record,
    ),
    FieldRule(
        "a measure with a description",
        Pattern("name=MEASURE PREPOSITION WORD|WHOLE|COUNTED* CLOSE? sign=SIGN? value=NUMBER"),
        "Loss of the net on the test images: 0.5",
        _described,
    ),
)

# `loss/acc: 0.4/0.8`, `train/val loss: 0.4/0.5` and `loss (train/val): 0.4/0.5`.
_SLASHED = (
    Pattern("parts=WORD name=MEASURE? SIGN? values=FRACTION"),
    Pattern("name=MEASURE ( parts=WORD ) SIGN? values=FRACTION"),
)
_LIST = Pattern("SIGN OPEN? first=DECIMAL , DECIMAL")
_NEXT_VALUE = Pattern(", DECIMAL")
_NEXT_PHASE = Pattern("DECIMAL %? ( PHASE ) COMMA|/? value=DECIMAL &%? &( &PHASE &)")
_CUTOFFS = Pattern("MEASURE SIGN [ first=DECIMAL , DECIMAL")
_OF_RANKING = frozenset({"ndcg", "mrr", "hitrate"})
_MOST_LISTED = 12
_BARE_PHASE = Pattern("PHASE DECIMAL")
_MEASURE_FIRST = Pattern("MEASURE SIGN|BAR* PHASE DECIMAL")
# The old value and the new.
_CHANGE = Pattern("DECIMAL ->|-->|=>|\u2192 DECIMAL")
_MEAN = Pattern("NUMBER %|UNIT? ( avg|mean? SIGN? mean=NUMBER %|UNIT? )")
# What may touch the end of a value.
_CLOSERS = frozenset({"%", "CLOSE", "BAR", ";", "UNIT", "(", "[", "±", "!", "STAR", "...", "\uff0c"})
ENDS_CELL = frozenset({"END", "BAR", "COMMA"})
_STATISTICS = ("mean", "avg", "median", "min", "max", "std")
_SCALES = ("K", "M", "G")


def fields_in(tokens: Tokens) -> list[Field]:
    """The named values from left to right, as their own words name them."""
    fields: list[Field] = []
    for rule, found in FIELDS.scan(tokens):
        if (not fields or found.start >= fields[-1].end) and (field := _field(rule, found, tokens)):
            fields.append(field)
    if any("FRACTION" in token.tags and token.text[0] == DECIMAL for token in tokens):
        matches = (pattern.match(tokens, at) for at in range(len(tokens)) for pattern in _SLASHED)
        fields += [field for found in matches if found for field in _slashed(tokens, found)]
    for listed in _listed(tokens):
        fields = [field for field in fields if not listed[0].start <= field.start < listed[-1].end] + listed
    fields += [more for field in fields for more in _in_later_phases(tokens, field)]
    if not any(is_measurement(field.name) for field in fields):
        fields += _at_each_cutoff(tokens)
    by_phase = _by_phase(tokens)
    is_whole = any(tokens[field.end].tags & ENDS_CELL for field in by_phase)
    if len(by_phase) > 1 or (is_whole and not any(is_measurement(field.name) for field in fields)):
        fields = [field for field in fields if all(field.value != other.value for other in by_phase)] + by_phase
    return sorted(fields, key=lambda field: field.value)


def _listed(tokens: Tokens) -> Iterator[list[Field]]:
    """Some names and then as many values, as in `loss, acc: 0.4, 0.9` and `[avg loss, loss] = [0.5, 0.4]`."""
    for at, token in enumerate(tokens):
        if "SIGN" in token.tags and (found := _LIST.match(tokens, at)):
            values = values_from(tokens, found.places["first"])
            start, names = _names_before(tokens, at - ("CLOSE" in tokens[at - 1].tags), len(values))
            if len(set(names)) == len(values) > 1 and any(map(is_measurement, names)):
                yield [Field(n, tokens[v].number, None, start, v + 1) for n, v in zip(names, values, strict=True)]


def values_from(tokens: Tokens, first: int) -> list[int]:
    """The places of the values in a list."""
    values = [first]
    while _NEXT_VALUE.match(tokens, values[-1] + 1) and len(values) < _MOST_LISTED:
        values.append(values[-1] + 2)
    return values


def _names_before(tokens: Tokens, end: int, most: int) -> tuple[int, list[str]]:
    """Where they start, and those names. One has two words if the first is a phase or a qualifier."""
    names: list[str] = []
    while len(names) < most and "WORD" in tokens[end - 1].tags:
        start = end - 1 - bool(tokens[end - 2].tags & {"PHASE", "QUALIFIER"})
        names.insert(0, "_".join([*map(_lower, tokens[start : end - 1]), tokens[end - 1].text]))
        if tokens[start - 1].text != "," or len(names) == most:
            return start, names
        end = start - 1
    return end, []


def _in_later_phases(tokens: Tokens, field: Field) -> Iterator[Field]:
    """The second value in `loss 0.4 (train), 0.5 (val)`."""
    while is_measurement(field.name) and (found := _NEXT_PHASE.match(tokens, field.end - 1)):
        at = found.places["value"]
        field = Field(field.name, tokens[at].number, None, at, at + 1, field.has_sign)
        yield field


def _at_each_cutoff(tokens: Tokens) -> list[Field]:
    """As in `recall=[0.1, 0.2], ndcg=[0.3, 0.4]`. Outside the ranking of items, such a list is of classes."""
    fields = []
    for found in filter(None, (_CUTOFFS.match(tokens, at) for at, t in enumerate(tokens) if "MEASURE" in t.tags)):
        name, values = tokens[found.start].text, values_from(tokens, found.places["first"])
        fields += [Field(f"{name}[{n}]", tokens[at].number, None, found.start, at + 1) for n, at in enumerate(values)]
    return fields if any(measures_in(field.name) & _OF_RANKING for field in fields) else []


def _by_phase(tokens: Tokens) -> list[Field]:
    """Values that only a phase names, as in `train 0.4 | val 0.5`. A measure before the first is what they all are."""
    fields, measure = [], ""
    for at in range(len(tokens)):
        if found := _MEASURE_FIRST.match(tokens, at):
            measure = f"_{tokens[at].text}"
        elif found := _BARE_PHASE.match(tokens, at):
            phase = _lower(tokens[at])
            field = Field(phase + measure, tokens[at + 1].number, None, at, found.end, has_sign=False, phase=phase)
            if ends_cleanly(field, tokens):
                fields.append(field)
    # After a value's own name, as in `loss on train 0.4`, the phase is a part of that.
    return fields if measure or not any("MEASURE" in tokens[field.start - 1].tags for field in fields) else []


def _slashed(tokens: Tokens, found: Match) -> list[Field]:
    """As many values as names, which are all measures or else all phases or statistics of one."""
    name, _, listed = tokens[found.places["parts"]].text.rstrip(")").rpartition("(")
    name = tokens[found.places["name"]].text if "name" in found.places else name
    parts, values = listed.split("/"), tokens[found.places["values"]]
    if is_measurement(name):
        names = [f"{part.lower()}_{name}" for part in parts if "PHASE" in classes_of(part) or part in _STATISTICS]
    else:
        names = list(filter(is_measurement, parts))
    if values.text[0] != DECIMAL or not len(names) == len(parts) == values.text.count("/") + 1:
        return []
    return [Field(name, values.number + n, None, found.start, found.end) for n, name in enumerate(names)]


def _field(rule: FieldRule, found: Match, tokens: Tokens) -> Field | None:
    name, at = rule.naming(tokens, found), found.places["value"]
    if name is None:
        return None
    if found.places.get("name", 0) > at:
        return Field(name, tokens[at].number, None, at, found.end)
    if is_measurement(name) and _CHANGE.match(tokens, at):
        at += 2
    mean = _MEAN.match(tokens, at)
    field = Field(name, tokens[at].number, mean and tokens[mean.places["mean"]].number, found.start, at + 1)
    if rule.naming is _cell:
        return field._replace(is_cell=True)
    phase = next(filter(None, map(phase_of, tokens[found.start + 1 : at])), None)
    field = field._replace(has_sign="sign" in found.places, phase=phase if rule.naming is _described else None)
    field = qualified(field, tokens[found.start - 1]) if tokens[found.start].gap else field
    is_sound = ends_cleanly(field, tokens) and not _is_label(field, tokens) and _is_name(field, tokens)
    return field if is_sound else None


def _lower(token: Token) -> str:
    return token.text.lower().rstrip(".")


def phase_of(token: Token) -> str | None:
    """The phase that a word names, as a noun."""
    is_phase = "PHASE" in token.tags or "PHASE_VERB" in token.tags
    return PHASE_OF_VERB.get(_lower(token), _lower(token)) if is_phase else None


def qualified(field: Field, before: Token) -> Field:
    """`Val loss` and `avg loss` are one name each."""
    if "PHASE" in before.tags:
        return field._replace(start=field.start - 1, phase=_lower(before))
    if "QUALIFIER" in before.tags:
        return field._replace(start=field.start - 1, name=f"{_lower(before)}_{field.name}")
    return field


def ends_cleanly(field: Field, tokens: Tokens) -> bool:
    """`0,41`, `1m 3s` and `12M` are other numbers than they begin with. In `max_mem: 1234M` it is a unit."""
    after = tokens[field.end]
    if after.gap or not _CLOSERS.isdisjoint(after.tags) or ("MARK" in after.tags and len(after.text) > 2):
        return True
    if "QUOTE" in after.tags:
        return tokens[field.end - 2].text == after.text
    if after.text == "-":
        following = tokens[field.end + 1]
        return "BAR" in following.tags or (bool(following.gap) and "WORD" in following.tags)
    if after.text == ":" and "DECIMAL" in tokens[field.end - 1].tags:
        return "END" in tokens[field.end + 1].tags
    if after.text == "," or not after.text.strip("."):
        following = tokens[field.end + 1]
        return bool(following.gap) or following.tags.isdisjoint(("COUNT", "STAMP"))
    return after.text in _SCALES and "mem" in field.name.lower()


def _is_label(field: Field, tokens: Tokens) -> bool:
    """In `Prec@1 02 60.5` the first number tells a variant, and is no value."""
    value, after = tokens[field.end - 1], tokens[field.end]
    if "NUMBER" not in after.tags or (not tokens[field.end + 1].gap and "WORD" in tokens[field.end + 1].tags):
        return False
    if "WHOLE" in value.tags:
        return is_measurement(field.name) and ("DECIMAL" in after.tags or not field.has_sign)
    return is_measurement(field.name) and not field.has_sign and not is_loss(field.name) and "DECIMAL" in after.tags


def _is_in_both_phases(field: Field, tokens: Tokens) -> bool:
    """As in `train foo 0.4, val foo 0.5`."""
    near = tokens[max(field.start - _TWIN_DISTANCE, 0) : field.end + _TWIN_DISTANCE]
    phases = {
        _lower(phase)
        for phase, word, value in zip(near, near[1:], near[2:], strict=False)
        if "PHASE" in phase.tags and word.text == field.name and "DECIMAL" in value.tags
    }
    return len(phases) > 1


def _is_name(field: Field, tokens: Tokens) -> bool:
    """Any word is a name before a sign. Without one, it must be a known name, or stand alone between bars."""
    if is_measurement(field.name):
        return not NO_MEASURE.search(field.name) and (field.has_sign or field.name.lower() != "top")
    if field.name.lower() in ("batch", "step", "iter", "iteration", "epoch") and "per" in tokens[field.start - 1].tags:
        return False
    before, word, _, after = tokens[field.end - 3 : field.end + 1]
    if "GAUGE" in word.tags or field.name.lower() in ("learning_rate", "grad_norm"):
        return True
    if field.phase and not field.has_sign and _is_in_both_phases(field, tokens):
        return True
    is_cell = "BAR" in before.tags and word.text.islower() and not after.tags.isdisjoint(("BAR", "END"))
    # After a counter, as in `step 3 val 0.5` and unlike `step 3 took 20`.
    is_cell = is_cell and ("COUNTED" not in before.tags or "PHASE" in word.tags)
    return (field.has_sign or is_cell) and not _NEVER_A_NAME.search(field.name)
