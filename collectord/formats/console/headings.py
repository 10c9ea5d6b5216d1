"""The rules for lines that have no values, and name a position or a phase for those below."""

from dataclasses import replace

from collectord.formats.console.fields import phase_of
from collectord.formats.console.sentences import Sentence
from collectord.formats.console.templates import Template
from collectord.formats.console.tokens import message_of
from collectord.series.names import is_held_out
from collectord.series.streams import unit_of

_AROUND_HEADING = frozenset({"BEGINNING", "PHASE", "PHASE_VERB", "OUTCOME", "FILLER", "VARIANT"})


def as_heading(sentence: Sentence) -> Template | None:
    """`Epoch 3/10`, with nothing around it but ornaments and small words."""
    if sentence.fields or len(sentence.counts) != 1 or len(sentence.counters) != 1:
        return None
    tokens, counter = sentence.tokens, sentence.counters[0]
    before, after = message_of(tokens[: counter.place]), tokens[counter.place + 1 : -1]
    if any(token.tags.isdisjoint(_AROUND_HEADING | {"learning"}) for token in before) or counter.outer.name == "epochs":
        return None
    if any(token.tags & {"WORD", "COUNT", "STAMP"} and token.tags.isdisjoint(_AROUND_HEADING) for token in after):
        return None
    if sentence.phase and is_held_out(sentence.phase):
        is_title = not sentence.tags.isdisjoint(("OUTCOME", "summary"))
        return Template("phase", sentence.counts, label=sentence.phase, is_outcome=is_title)
    is_plain = not any(token.tags & {"OUTCOME", "end", "after", "summary"} for token in (*before, *after))
    words = [token for token in (*before, *after) if "WORD" in token.tags]
    is_outcome = any(word.tags.isdisjoint(("BEGINNING", "PHASE", "of")) for word in words)
    return Template("heading", sentence.counts, is_outcome=is_outcome) if is_plain or not sentence.phase else None


def as_mention(sentence: Sentence) -> Template | None:
    """`Epoch 3 took a while` still says which epoch it is."""
    if sentence.fields or len(sentence.counters) != 1 or unit_of(sentence.counts[0].name) != "epoch":
        return None
    counter = sentence.counters[0]
    # torch's schedulers count their own steps, and may be one ahead.
    if (
        counter.rule.is_weak
        or not sentence.tags.isdisjoint(("adjusting", "reducing"))
        or any(t.tags.isdisjoint(_AROUND_HEADING) for t in message_of(sentence.tokens[: counter.place]))
    ):
        return None
    return Template("mention", (counter.outer._replace(total=None),))


def as_bare_mention(sentence: Sentence) -> Template | None:
    """`epoch 3 lr 0.1` is too bare to be a row, and says the same."""
    return as_mention(replace(sentence, fields=[], tokens=sentence.lead))


def as_phase(sentence: Sentence) -> Template | None:
    """`Validating...`, `Dev 100/123`, or a title such as `Test results:`."""
    if sentence.fields or sentence.counters:
        return None
    end = max((at for at, token in enumerate(sentence.tokens) if "WORD" in token.tags), default=0) + 1
    words, after = message_of(sentence.tokens[:end]), sentence.tokens[end:]
    if any(word.tags.isdisjoint(_AROUND_HEADING) for word in words) or any("NUMBER" in token.tags for token in after):
        return None
    if not any(word.tags & {"PHASE", "PHASE_VERB"} for word in words):
        return None
    is_title = "OUTCOME" in sentence.tags or "SIGN" in after[0].tags
    return Template("phase", label=sentence.phase or "train", variant=sentence.variant, is_outcome=is_title)


def as_caption(sentence: Sentence) -> Template | None:
    """`Test accuracy:`, for a value that stands alone on the next line."""
    if sentence.fields or sentence.counters:
        return None
    end = len(sentence.tokens) - 1 - ("SIGN" in sentence.tokens[-2].tags)
    words = message_of(sentence.tokens[:end])
    if not words or words[-1] is not sentence.tokens[end - 1] or "MEASURE" not in words[-1].tags:
        return None
    if any(word.tags.isdisjoint(("PHASE", "OVERALL")) for word in words[:-1]):
        return None
    name = "_".join([*(word.text.lower() for word in words[:-1]), words[-1].text])
    return Template("caption", subject=name)


def as_other_phase(sentence: Sentence) -> Template | None:
    """`Test result (at epoch 3)` is no plain heading. But what follows it is not of another phase."""
    at = next((at for at, token in enumerate(sentence.tokens) if phase_of(token)), 0)
    if sentence.fields or sentence.counters or not at or message_of(sentence.tokens[:at]) or "MEASURE" in sentence.tags:
        return None
    return Template("other phase", label=phase_of(sentence.tokens[at]))
