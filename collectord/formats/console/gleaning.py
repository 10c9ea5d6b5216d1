"""Values that no rule of `fields` names, as in `Log-loss per event: 0.4`. Their names are guesses.

They never change how the other values of their line are read. See `understanding`.
"""

import re
from collections.abc import Callable, Iterator

from collectord.formats.console.cells import unnamed_cells
from collectord.formats.console.fields import NO_MEASURE, Field, FieldRule, ends_cleanly, qualified, values_from
from collectord.formats.console.patterns import Match, Pattern
from collectord.formats.console.tokens import Token, Tokens, message_of, tags_in
from collectord.formats.console.vocabulary import ANNOUNCING
from collectord.series.names import hint_in, is_about_a_measure, is_bookkeeping, is_measurement

# What may stand between a measure and its value, and describe the measure.
_DESCRIBING = frozenset({"WORD", "WHOLE", "(", ")", "%", "@", "-", "/", "QUOTE"})
_NO_DESCRIPTION = ANNOUNCING | {"SO_FAR", "SPREAD", "SETTING", "GAUGE", "KEYWORD", "BEGINNING"}
_MAX_DESCRIPTION = 8
_VALUES = (
    Pattern("sign=SIGN|is|was :? FRACTION EQUALS value=DECIMAL"),
    Pattern("sign=SIGN|is|was :|ARROW? value=NUMBER"),
    Pattern("sign=SIGN ( value=DECIMAL &%? &)"),
    Pattern("value=DECIMAL"),
)
_LIST = Pattern("MEASURE SIGN? [|( first=DECIMAL , DECIMAL")
_DASHED = Pattern("MEASURE SIGN a=DECIMAL ~- b=~DECIMAL ~- c=~DECIMAL ~-? d=~DECIMAL? ~-? e=~DECIMAL?")
_BY_PHASES = Pattern("MEASURE ( one=PHASE /|,|BAR other=PHASE ) SIGN? first=DECIMAL /|,|BAR second=DECIMAL")
_NUMBERED = re.compile(r"\d{3}")
_NO_NAME = frozenset({"MEASURE", "PHASE", "COUNTER", "LEVEL", "UNIT", "SETTING"})


def gleaned(tokens: Tokens, known: list[Field]) -> list[Field]:
    """The values beside the `known` ones, and those among them that have a measure in the words before their name."""
    measured = {at for field in known if is_measurement(field.name) for at in range(field.start, field.end)}
    taken = {at for field in known for at in range(field.start, field.end)}
    fields: list[Field] = []
    for at, token in enumerate(tokens):
        if at in measured or (fields and at < fields[-1].end):
            continue
        if "MEASURE" in token.tags and not NO_MEASURE.search(token.text):
            found = _listed(tokens, at) or _by_phases(tokens, at) or _described(tokens, at)
            fields += [field for field in found if field.end - 1 not in measured]
        elif at not in taken and ("WORD" in token.tags or "COUNTED" in token.tags):
            fields += [field for field in _unknown(tokens, at) if field.end - 1 not in taken][:1]
    fields += _f_scores(known)
    named = {field.value for field in fields}
    fields += (field for field in _of_several_words(tokens, known) if field.value not in named)
    cells = unnamed_cells(tokens, [*known, *fields])
    scores = {field.value: field for field in _f_scores(cells)}
    fields += (scores.get(cell.value, cell) for cell in cells)
    return [field._replace(is_gleaned=True) for field in fields]


def _of_several_words(tokens: Tokens, known: list[Field]) -> Iterator[Field]:
    """`Success rate` is a measure, and neither of its words is. `Dice score` is more than a `score`."""
    for field in known:
        first, last = tokens[field.start - 1 : field.start + 1]
        if field.name.endswith(last.text) and "score" in last.tags and "MEASURE" in first.tags:
            yield field._replace(name=f"{first.text}[{last.text}]", start=field.start - 1)
        elif "correct" in last.tags and last.text == field.name and tokens[field.end].text == "%":
            yield field._replace(name="accuracy[correct]")
        elif "WORD" in first.tags and last.text == field.name and not is_measurement(field.name):
            name = f"{first.text}_{field.name}"
            if is_measurement(name) and "MEASURE" not in first.tags:
                yield qualified(field._replace(name=name, start=field.start - 1), tokens[field.start - 2])


def _by_phases(tokens: Tokens, at: int) -> list[Field]:
    """As in `loss (train | val): 0.3 | 0.4`."""
    if (found := _BY_PHASES.match(tokens, at)) is None:
        return []
    named = {key: tokens[place] for key, place in found.places.items()}
    return [
        Field(f"{named[phase].text.lower()}_{tokens[at].text}", named[value].number, None, at, found.end)
        for phase, value in (("one", "first"), ("other", "second"))
    ]


def _f_scores(known: list[Field]) -> Iterator[Field]:
    """After `P` and `R`, an `F` is their harmonic mean."""
    for *before, field in zip(known, known[1:], known[2:], strict=False):
        if field.name.lower() == "f" and {one.name.lower()[0] for one in before} == {"p", "r"}:
            yield field._replace(name=f"fscore[{field.name}]")


def _listed(tokens: Tokens, at: int) -> list[Field]:
    """One value for each class or task, as in `IoU: [0.6, 0.8]`, or for each cut-off, as in `Recall: 0.1-0.2-0.3`."""
    if found := _LIST.match(tokens, at):
        places = values_from(tokens, found.places["first"])
        places = places if "CLOSE" in tokens[places[-1] + 1].tags else []
    else:
        places = list(found.places.values()) if (found := _DASHED.match(tokens, at)) else []
    first = qualified(Field(tokens[at].text, 0, start=at), tokens[at - 1])
    return [
        first._replace(name=f"{first.name}[part_{n}]", value=tokens[place].number, end=place + 1)
        for n, place in enumerate(places)
    ]


def _described(tokens: Tokens, at: int) -> Iterator[Field]:
    """The words after a measure go into brackets behind its name."""
    for end in range(at + 1, min(at + _MAX_DESCRIPTION + 2, len(tokens) - 1)):
        if found := next(filter(None, (pattern.match(tokens, end) for pattern in _VALUES)), None):
            words, value, has_sign = tokens[at + 1 : end], found.places["value"], "sign" in found.places
            field = Field(_name(tokens[at], words), tokens[value].number, None, at, value + 1, has_sign)
            is_value = "DECIMAL" in tokens[value].tags or tokens[value + 1].text == "%"
            is_closed = len(words) > 2 and (words[0].text, words[-1].text) == ("(", ")")
            is_tied = has_sign or is_closed or "PHASE" in tags_in(words[1:][-2:])
            if (
                is_value
                and is_tied
                and _describes(words)
                and is_measurement(field.name)
                and ends_cleanly(field, tokens)
            ):
                yield qualified(field, tokens[at - 1]) if tokens[at].gap else field
            return
        if tokens[end].tags.isdisjoint(_DESCRIBING) or len(tokens[end].gap) > 1 or tokens[end].gap == "\t":
            return


def _describes(words: Tokens) -> bool:
    """In `Loss computation time` and `accuracy rose by`, the value is not the measure's."""
    text = " ".join(word.text for word in words if "WORD" in word.tags)
    is_balanced = sum(word.text == "(" for word in words) == sum(word.text == ")" for word in words)
    is_other = any(word.tags & _NO_DESCRIPTION for word in words) and not text.endswith("so far")
    return is_balanced and not is_other and not is_bookkeeping(text) and not is_about_a_measure(text)


def _name(measure: Token, words: Tokens) -> str:
    """A number may change from line to line, so it is left out."""
    parts = [word.text for word in words if "WORD" in word.tags and not _NUMBERED.search(word.text)]
    return f"{measure.text}[{'_'.join(parts) or 'n'}]" if words else measure.text


def _unknown(tokens: Tokens, at: int) -> Iterator[Field]:
    """Values whose names are of no known measure."""
    for rule in UNKNOWN_NAMES:
        if (found := rule.pattern.match(tokens, at)) and (name := rule.naming(tokens, found)):
            value = found.places["value"]
            field = Field(name, tokens[value].number, None, at, value + 1, "sign" in found.places)
            is_own = ends_cleanly(field, tokens) and tokens[value + 1].tags.isdisjoint(("NUMBER", "UNIT"))
            if is_own and not is_bookkeeping(name) and (tokens[value].gap or "WORD" not in tokens[value - 1].tags):
                yield qualified(field, tokens[at - 1]) if tokens[at].gap and "name" in found.places else field


def _if_like(pattern: str) -> Callable[[Tokens, Match], str | None]:
    def name(tokens: Tokens, found: Match) -> str | None:
        word = tokens[found.places["name"]]
        is_name = word.tags.isdisjoint(_NO_NAME) and not _NUMBERED.search(word.text)
        return word.text if is_name and re.fullmatch(pattern, word.text) else None

    return name


def _hinted(tokens: Tokens, found: Match) -> str | None:
    return name if hint_in(name := tokens[found.places["name"]].text) and len(name) > 1 else None


def _only_value(tokens: Tokens, found: Match) -> str | None:
    return None if message_of(tokens[: found.start]) else "value"


def _phase(tokens: Tokens, found: Match) -> str | None:
    """After a word it is a part of a name, as in `Q val` and `std dev`."""
    return None if "WORD" in tokens[found.start - 1].tags else tokens[found.start].text.lower()


UNKNOWN_NAMES = (
    FieldRule(
        "a name that is no word",
        Pattern("name=WORD value=NUMBER"),
        "v_recon 0.5",
        _if_like(r"[A-Za-z][A-Za-z\d]*(?:[_/@][A-Za-z\d]+)+"),
    ),
    FieldRule(
        "a name in capitals",
        Pattern("name=WORD sign=SIGN value=DECIMAL"),
        "ELBO: 0.5",
        _if_like("(?!WARN|ERROR|FATAL|CRITICAL|TRACE|NOTICE)[A-Z]{4,8}"),
    ),
    FieldRule(
        "the share of right answers",
        Pattern("WORD FRACTION correct ( value=DECIMAL"),
        "Got 1 / 2 correct (0.5)",
        lambda tokens, found: "accuracy[correct]",
    ),
    FieldRule(
        "the same in percent",
        Pattern("correct sign=SIGN? FRACTION? EQUALS? value=DECIMAL &%"),
        "correct 1/2 = 0.5%",
        lambda tokens, found: "accuracy[correct]",
    ),
    FieldRule("a phase alone", Pattern("PHASE value=DECIMAL &%? &END|BAR|COMMA|PHASE"), "loss 0.9 Val 0.5", _phase),
    FieldRule(
        "a name that suggests a measure",
        Pattern("name=WORD PREPOSITION? COUNTED? sign=SIGN? value=DECIMAL"),
        "Cost after epoch 3: 0.5",
        _hinted,
    ),
    FieldRule(
        "a value after its position", Pattern("COUNTED sign=SIGN|,|-? value=DECIMAL &%? &END"), "0.5", _only_value
    ),
)
