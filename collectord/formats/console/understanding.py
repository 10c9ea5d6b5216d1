"""From the skeleton of a line to its template: by the rules first, and then with the values that can be gleaned."""

import re
from functools import lru_cache

from collectord.formats.console.caveats import with_qualifiers
from collectord.formats.console.fields import Field
from collectord.formats.console.phrasing import LINE_RULES, PLACED, as_gleaned
from collectord.formats.console.sentences import Sentence, parse, with_gleaned
from collectord.formats.console.templates import ONE_BATCH, ONE_ITEM, Template
from collectord.formats.console.templating import with_values
from collectord.formats.console.tokens import DECIMAL, WHOLE, word_tags
from collectord.series.names import BRACKETED, is_held_out, is_measurement

_LONE = re.compile(f"[:=] *(?:{DECIMAL} *%?|{WHOLE} *%)\\s*$")
_PHASES = frozenset({"PHASE", "PHASE_VERB"})
_TITLES = _PHASES | {"MEASURE"}
_OPEN_TO_MORE = ("row", "loose", "refused", "mention", "unknown", "unknown score", "other phase", "numbers")
_MAX_PREFIX = 200
_BARE_VALUE = re.compile(f"(?:^|[]:|-] +){DECIMAL} *%? *$")
_COUNT_THEN_VALUE = re.compile(f"{WHOLE}[^{DECIMAL}]{{0,100}}+(?<=[:= ]){DECIMAL}")
_NAMED = re.compile(f"(?:[:=] ?|[A-Za-z] ){DECIMAL}")
_NUMBERS = re.compile(rf"{DECIMAL}[ \t,;|)]*+(?:$|[{WHOLE}{DECIMAL}])|^tensor\(")
# Most lines have none of these, and are then not taken apart.
_TELLING = _PHASES | {
    "MEASURE",
    "COUNTER",
    "RARE_COUNTER",
    "GAUGE",
    "grad",
    "rate",
    "correct",
    "returns",
    "LENGTH",
    "SETTING",
    "logging_writer.py",
}


@lru_cache(maxsize=2048)
def understand(skeleton: str, axis_name: str | None, in_bar: bool = False) -> Template | None:
    """The template for the skeleton of a line, or of the text in a progress bar. None if it is of no interest."""
    tags = word_tags(skeleton)
    has_number = WHOLE in skeleton or DECIMAL in skeleton
    may_be_row = has_number and (axis_name or skeleton[0] in "[(" or (len(skeleton) < 100 and _LONE.search(skeleton)))
    if DECIMAL in skeleton and not may_be_row:
        is_bare = len(skeleton) < 100 and _BARE_VALUE.search(skeleton)
        may_be_row = in_bar or is_bare or _COUNT_THEN_VALUE.search(skeleton[:_MAX_PREFIX])
        may_be_row = may_be_row or len(_NAMED.findall(skeleton[:_MAX_PREFIX])) > 1
        may_be_row = may_be_row or (len(skeleton) < _MAX_PREFIX and _NUMBERS.search(skeleton))
    if tags.isdisjoint(_TELLING if has_number else _TITLES) and not may_be_row:
        return None
    sentence = parse(skeleton, axis_name)
    if in_bar:
        return with_values("loose", sentence) if sentence.counters or sentence.fields else None
    template = _by_rules(sentence)
    if template.kind in ("row", "loose"):
        template = with_qualifiers(template, sentence)
    if template.kind in _OPEN_TO_MORE and (fuller := with_gleaned(sentence)):
        template = _with_gleaned(template, fuller)
    if template.kind in ("row", "loose") and not template.is_mean:
        template = _with_bracketed(template)
    return None if template.kind == "refused" and not template.reason else template


def _by_rules(sentence: Sentence) -> Template:
    return next(found._replace(rule=rule.name) for rule in LINE_RULES if (found := rule.read(sentence)))


def _with_bracketed(template: Template) -> Template:
    """In `Val loss 0.6 (0.3)` the second may be the mean over the batches, or as well the best or a spread."""
    more = (
        Field(f"{field.name}[{BRACKETED}]", field.mean, is_gleaned=True)
        for field in template.fields
        if field.mean is not None and is_measurement(field.name) and is_held_out(f"{template.label}.{field.name}")
    )
    return template._replace(fields=(*template.fields, *more))


def _with_gleaned(template: Template, fuller: Sentence) -> Template:
    """Gleaned values join a row and leave it as it is. A line that has no others is a last resort."""
    if template.kind in ("row", "loose"):
        names = {field.name for field in template.fields}
        more = (field for field in fuller.fields if field.is_gleaned and field.name not in names)
        return template._replace(fields=(*template.fields, *more))
    second = _by_rules(fuller)
    if second.is_starred:
        # No script that marks its evaluations so has such names.
        second = second._replace(label=None, has_phase=False, is_starred=False)
    if second.kind in ("loose", "unknown score"):
        return second._replace(is_doubtful=True)
    is_placed = second.rule == PLACED and second.reason not in (ONE_BATCH, ONE_ITEM)
    row = as_gleaned(fuller) if is_placed else None
    return row._replace(names_epoch=template.kind == "mention") if row else template
