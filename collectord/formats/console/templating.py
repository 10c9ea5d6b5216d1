"""What the rules for a whole line share."""

import re

from collectord.formats.console.patterns import Pattern
from collectord.formats.console.sentences import Sentence
from collectord.formats.console.templates import Kind, Template
from collectord.formats.console.tokens import Tokens
from collectord.formats.console.vocabulary import classes_of
from collectord.series.names import is_held_out, is_measurement

REDRAWN = Pattern("START at=FRACTION")
DASHED_NAME = Pattern("- WORD ~:")
# Such words do not say whose values a line has.
NO_SUBJECT = frozenset(
    {"LEVEL", "PHASE", "PHASE_VERB", "OUTCOME", "AVERAGED", "OVERALL", "FILLER", "VARIANT", "MEASURE", "COUNTER"}
)
_MAX_SUBJECT_WORDS = 3
REASONS = {
    "SAVING": "it announces a save",
    "LOADING": "it announces a load",
    "RECORD": "it repeats the best value so far",
    "SETTINGS": "it lists settings",
    "TROUBLE": "it is a warning",
}


def refused(sentence: Sentence, reason: str) -> Template:
    """A line that gives no row. The user is told why only if it has a measurement."""
    return Template("refused", fields=tuple(sentence.fields[:1]), reason=reason if sentence.measures else "")


def announced(sentence: Sentence, reason: str) -> Template:
    """The news of a save or a best value. Its held-out measure may be all that the log has of its validation."""
    first = sentence.fields[0] if sentence.fields else None
    name = re.sub(r"(?i)best[_-]|[_-]best", "", first.name) if first else ""
    name = f"{sentence.phase}_{name}" if sentence.phase and not is_held_out(name) else name
    is_old = not sentence.lead_tags.isdisjoint(("previous", "initial", "baseline", "from"))
    if first is None or is_old or not (is_measurement(name) and is_held_out(name)):
        return refused(sentence, reason)
    if "WORD" in (word := sentence.tokens[first.start - 1]).tags and not classes_of(word.text):
        name = f"{name}[{word.text}]"
    return Template("announced", fields=(first._replace(name=name),), reason=reason)


def with_values(kind: Kind, sentence: Sentence) -> Template:
    """A line of this kind, with all its counts and values."""
    return Template(
        kind,
        sentence.counts,
        tuple(sentence.fields),
        label=sentence.phase,
        variant=sentence.variant,
        after_torn=sentence.after_torn,
    )


def subject_in(words: Tokens) -> str:
    """The last few of these words, as the start of a name."""
    return "".join(f"{word.text}_" for word in words[-_MAX_SUBJECT_WORDS:])
