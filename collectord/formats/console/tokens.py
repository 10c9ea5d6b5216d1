"""A line of text as typed tokens.

It takes two steps. The first is fast, and replaces each number by a mark, which gives the line's skeleton. The second
cuts a skeleton into tokens. Lines that differ only in their numbers have one skeleton, and so need that only once.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from collectord.formats.console.vocabulary import classes_of

WHOLE, DECIMAL = "\0", "\1"

# The first character is matched before anything else is asked, since that lets the search skip ahead.
_NUMBER = re.compile(
    r"""([-+.0-9nNiI]
    (?:(?<![\w@.].)|(?<=[Ee]poch[0-9])|(?<=\.\.\.[0-9])   # Digits in `top1` and `Acc@5` are part of the name,
      |(?<=[\u4e00-\u9fff][0-9])
      |(?<=[Ll]oss[0-9])(?<![-_/].....)(?=[0-9]*+\.[0-9]++(?![._]\w)))  # `loss0.4` is a value, unless in a file's name.
    (?<![A-Za-z]-.)(?<!\ of\ n)                           # as in `top-1` and `number of nan iterations`.
    (?:(?<=[0-9])(?<![0-9][:,].)[0-9]{0,2}(?:,[0-9]{3})+(?![0-9]|,[0-9])(?:\.[0-9]+)?  # 14,200
      |(?<=[0-9])[0-9]*(?:\.(?!\.)[0-9]*)?
      |(?<=[-+])[0-9]+(?:\.[0-9]*)?
      |(?:(?<=[-+])\.|(?<=\.))[0-9]+
      |(?<=[nN])[aA][nN]\b|(?<=[iI])nf\b|(?<=[-+])(?:inf|nan)\b
    )(?:[eE][-+]?[0-9]+)?)""",
    re.VERBOSE,
)

_KINDS = {
    "WORD": r"[^\W\d](?:[\w/@+]|\.(?!\.)|-(?![->])){0,200}+(?:\([\w@/%]{1,30}\))?",
    "STAMP": r"\0(?::\0)*:[\0\1](?:,\0)?(?!/)|\0-\0-\0|\0/\0/\0",
    "FRACTION": r"\0 {0,12}(?:/|of) {0,12}\0|\x01(?:/[\0\1]){1,8}",
    "WHOLE": r"\0",
    "DECIMAL": r"\x01",
    "ARROW": r"[-=]{1,3}>|::|:=",
    "SIGN": r"[:\uff1a]|=(?!=)",
    "OPEN": r"[(\[{]",
    "CLOSE": r"[)\]}]",
    "BAR": r"[|\u2502]",
    "COMMA": r"[,;\uff0c]",
    "QUOTE": r"['\"]",
    "DRAWING": r"[\u2500-\u259f]+",
    "MARK": r"(?P<mark>\S)(?P=mark)*+",
}
_TOKEN = re.compile(r"(\s*+)(?:" + "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _KINDS.items()) + r"|$)")
_WORD = re.compile(_KINDS["WORD"])
_WIDER = {"WHOLE": ("NUMBER", "COUNT"), "DECIMAL": ("NUMBER", "COUNT"), "FRACTION": ("COUNT",)}
# Names for the characters that a pattern cannot spell.
_SPELLED = {"=": "EQUALS", "*": "STAR"}
# What a logger's prefix ends in.
_PREFIX_ENDS = frozenset({"SIGN", "BAR", "]", "ARROW", "LEVEL", "START", "STAMP"})
_PLUS_MINUS = re.compile(r"\+/?-(?= ?[0-9])")


class Token(NamedTuple):
    """One piece of a line. Its `tags` are its kind and its word classes in capitals, and its text in small letters."""

    text: str
    tags: frozenset[str]
    # The white space before it.
    gap: str = " "
    # How many numbers the line has before it.
    number: int = 0


Tokens = Sequence[Token]

START = Token("", frozenset({"START"}))
END = Token("", frozenset({"END"}))


def cut_at_numbers(line: str) -> list[str]:
    """The text before the first number, that number, the text up to the next, and so on. Each keeps its length."""
    if line[:2] in ("('", "['"):
        # A printed tuple or list of a line's parts.
        line = line.replace("', ", "   ").replace("'", " ")
    if "+" in line:
        line = _PLUS_MINUS.sub(lambda found: "±".ljust(len(found[0])), line)
    return _NUMBER.split(line)


def skeleton_of(parts: list[str]) -> str:
    """A line that was cut at its numbers, with a mark for each."""
    marked = parts.copy()
    marked[1::2] = [WHOLE if text.replace(",", "").rstrip(".").isdigit() else DECIMAL for text in parts[1::2]]
    return "".join(marked)


def tokenize(skeleton: str) -> list[Token]:
    """Its tokens, between `START` and `END`."""
    tokens, numbers = [START], 0
    for found in _TOKEN.finditer(skeleton):
        if kind := found.lastgroup:
            text = found[kind]
            tokens.append(Token(text, _tags_of(kind, text), found[1], numbers))
            if text[0] <= DECIMAL:
                numbers += text.count(WHOLE) + text.count(DECIMAL)
    return [*tokens, END]


@lru_cache(maxsize=1 << 14)
def _tags_of(kind: str, text: str) -> frozenset[str]:
    if kind == "WORD":
        return frozenset({kind, text.lower().rstrip("."), *classes_of(text)})
    return frozenset({kind, _SPELLED.get(text, text), *_WIDER.get(kind, ())})


def word_tags(skeleton: str) -> frozenset[str]:
    """The tags of its words alone, which are found much faster than its tokens."""
    return frozenset().union(*(_tags_of("WORD", word) for word in set(_WORD.findall(skeleton))))


def tags_in(tokens: Tokens) -> frozenset[str]:
    """All the tags that any of them has."""
    return frozenset().union(*(token.tags for token in tokens))


def message_of(tokens: Tokens) -> Tokens:
    """The words at the end of these tokens that follow a logger's prefix or an ornament."""
    start = len(tokens)
    while start and _PREFIX_ENDS.isdisjoint(tokens[start - 1].tags) and tokens[start - 1].text[-1] not in "-=*#>":
        start -= 1
    return [token for token in tokens[start:] if "WORD" in token.tags]
