"""A line that lists values, as `step 3 loss 0.4 adv 7.1, val spec 1.4` does, names each by the words since the last."""

import re
from collections.abc import Collection

from collectord.formats.console.fields import Field, ends_cleanly
from collectord.formats.console.tokens import Token, Tokens
from collectord.formats.console.vocabulary import ANNOUNCING
from collectord.series.names import is_about_a_measure, is_bookkeeping, is_measurement, word_set

_MAX_WORDS, _MAX_GLUED = 3, 6
_SEPARATORS = frozenset({"START", "BAR", "COMMA", "SIGN", "OPEN", "CLOSE", "ARROW", "STAMP", "LEVEL", "DECIMAL"})
# A sentence has these, and a name does not.
_OF_PROSE = ANNOUNCING | {
    *("SO_FAR", "BETTER", "SPREAD", "SETTING", "GAUGE", "KEYWORD", "BEGINNING", "OVER", "UNIT", "COUNTER"),
    *("PREPOSITION", "ITEM", "is", "was", "the", "a", "an", "and", "or", "with", "took", "version"),
}
# These differ between ranks, whose rows would then pass for restarts.
_TIMERS = word_set("data bt load loader io fwd bwd forward backward fw bw gpu cpu")
_NUMBERED = re.compile(r"\d{3}")


def unnamed_cells(tokens: Tokens, fields: Collection[Field]) -> list[Field]:
    """The values that are none of these fields. One value alone makes no list."""
    named = {field.value for field in fields} | {field.mean for field in fields}
    decimals = [at for at, token in enumerate(tokens) if "DECIMAL" in token.tags]
    cells = [cell for at in decimals if tokens[at].number not in named and (cell := _cell(tokens, at))]
    return cells if len(cells) + sum(tokens[at].number in named for at in decimals) > 1 else []


def _cell(tokens: Tokens, at: int) -> Field | None:
    has_sign = "SIGN" in tokens[at - 1].tags
    start, words = _words_before(tokens, at - has_sign)
    if not 0 < len(words) <= _MAX_WORDS or not (has_sign or tokens[at].gap):
        return None
    if any(word.tags & _OF_PROSE or _NUMBERED.search(word.text) or "." in word.text[:-1] for word in words):
        return None
    if any("PHASE" in word.tags for word in words[1:]):
        # In `Q val` and `std dev` it is no phase.
        return None
    name = "_".join(word.text.lower() if "PHASE" in word.tags else word.text for word in words)
    field = Field(name, tokens[at].number, None, start, at + 1, has_sign)
    # The rules for measures have had their reasons to pass one over.
    is_other = is_measurement(name) or is_bookkeeping(name) or is_about_a_measure(name) or name.lower() in _TIMERS
    return field if not is_other and ends_cleanly(field, tokens) and not _has_unit(tokens, at) else None


def _words_before(tokens: Tokens, end: int) -> tuple[int, list[Token]]:
    """Where they start, and each word less what is glued to it, as `Val` of `Val~20%`."""
    words: list[Token] = []
    while len(words) <= _MAX_WORDS and _SEPARATORS.isdisjoint(tokens[end - 1].tags):
        start = end - 1
        while not tokens[start].gap and _SEPARATORS.isdisjoint(tokens[start - 1].tags) and end - start < _MAX_GLUED:
            start -= 1
        if "WORD" not in tokens[start].tags or ("DECIMAL" in tokens[start - 1].tags and not tokens[start].gap):
            break
        words.insert(0, tokens[start])
        end = start
    return end, words


def _has_unit(tokens: Tokens, at: int) -> bool:
    """A word after it that leads to no other value is its unit, as in `energy 409.3 J`. A number makes it a list's."""
    after = tokens[at + 1 : at + 3 + _MAX_WORDS]
    if "WORD" not in after[0].tags:
        return "NUMBER" in after[0].tags
    rest = next((token for token in after if "WORD" not in token.tags), None)
    return "UNIT" in after[0].tags or rest is None or rest.tags.isdisjoint(("SIGN", "COUNT", "COUNTED"))
