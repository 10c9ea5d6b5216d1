"""What kind of line this is. The first rule in `LINE_RULES` that applies to it decides."""

import re
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from collectord.formats.console.counters import Count
from collectord.formats.console.fields import Field, phase_of
from collectord.formats.console.headings import (
    as_bare_mention,
    as_caption,
    as_heading,
    as_mention,
    as_other_phase,
    as_phase,
)
from collectord.formats.console.patterns import Pattern, PhraseTable
from collectord.formats.console.sentences import Sentence
from collectord.formats.console.templates import ONE_BATCH, ONE_ITEM, Template
from collectord.formats.console.templating import (
    DASHED_NAME,
    NO_SUBJECT,
    REASONS,
    REDRAWN,
    announced,
    refused,
    subject_in,
    with_values,
)
from collectord.formats.console.tokens import message_of
from collectord.formats.console.unplaced import (
    as_bare_value,
    as_batch,
    as_counted,
    as_darknet,
    as_gauge,
    as_item,
    as_loose,
    as_no_measure,
    as_numbers,
    as_prose,
    as_record,
    as_redrawn,
    as_sasrec,
    as_unknown,
    as_unknown_score,
    as_warned,
)
from collectord.formats.console.vocabulary import classes_of
from collectord.formats.rows import axis_along
from collectord.series.names import is_held_out, is_measurement, is_unknown_score
from collectord.series.streams import Axis, unit_of


class Sign(NamedTuple):
    """A phrase that shows what a line is, wherever it stands."""

    name: str
    pattern: Pattern
    example: str


_ASSIGNMENTS = Sign("two assignments", Pattern("spaced=EQUALS NUMBER|WORD ; WORD EQUALS"), "step = 0; loss = 1.0")
_SET = Pattern("COUNTER|RARE_COUNTER EQUALS")
CODE = PhraseTable(
    Sign("a call with a keyword", Pattern("callee=WORD ~( ~WORD ~EQUALS"), "log_metrics(step=0, loss=1.0)"),
    Sign("a call that prints", Pattern("PRINTER ~("), "print('step 1 loss: 1.0')"),
    Sign("a format string", Pattern("f ~QUOTE"), "text = f'step 1 loss: 1.0 {x}'"),
    Sign("a flag", Pattern("spaced=-- lower=~WORD"), "python train.py --epoch 3 loss=1"),
    Sign("a statement", Pattern("START lower=KEYWORD"), "return step 1, loss 1.0"),
    Sign("a comment, or a shell's trace", Pattern("START #|+|++ spaced=WORD"), "# step=100 loss=0.5 would be good"),
    _ASSIGNMENTS,
    Sign("a comparison", Pattern("WORD spaced=== NUMBER|WORD"), "done = step == 3, loss 1.0"),
    Sign("arithmetic", Pattern("START WORD EQUALS NUMBER spaced=+|STAR WORD|("), "loss = 0.5 * a + b"),
    Sign("an operator", Pattern("WORD|NUMBER spaced=+|STAR|<|> ~EQUALS"), "step 1: loss += 1.0, acc: 1"),
)
PLANS = PhraseTable(
    Sign(
        "a total",
        Pattern("total|num|number|max of? training|train|optimization? unit=LENGTH SIGN? at=WHOLE"),
        "Total training steps: 10",
    ),
    Sign("a duration", Pattern("training|train for at=WHOLE unit=LENGTH"), "Starting training for 10 epochs"),
)
IMPROVEMENTS = PhraseTable(
    Sign(
        "a value reached",
        Pattern("name=MEASURE QUOTE? reached value=DECIMAL &("),
        "Epoch 3: 'val_loss' reached 0.5 (best",
    ),
    Sign(
        "a value improved",
        Pattern("name=MEASURE improved from NUMBER to value=DECIMAL"),
        "Epoch 3: val_loss improved from inf to 0.5",
    ),
)
# A measure that has improved, and what must directly follow to give its new value.
_IMPROVED = Pattern("name=MEASURE QUOTE? improved|decreased|increased")
_NEW_VALUES = (
    Pattern("from|(|: NUMBER ARROW|to value=DECIMAL"),
    Pattern("by NUMBER > EQUALS min_delta EQUALS NUMBER . new best score : value=DECIMAL"),
    Pattern("new best score : value=DECIMAL"),
)
_ONE_CLASS = Pattern("class|category WHOLE")
# As in `Valid | Epoch 2 | 1/3 | Loss 0.4`.
_BATCH_CELL = Pattern("BAR FRACTION BAR")
PLACED = "values with a position"


def _aside(sentence: Sentence) -> Template | None:
    """A script may log its rows as warnings, or after a `#`. A real warning or comment has more words."""
    if not (sentence.counters and sentence.measures) or sentence.counters[0].place >= len(sentence.lead):
        return None
    is_marked = sentence.tokens[1].text == "#" or any(token.text == "WARNING" for token in sentence.lead)
    words = message_of(sentence.tokens[: sentence.counters[0].place])
    words = [*words, *sentence.lead[sentence.counters[0].place :], *sentence.tokens[sentence.fields[-1].end :]]
    if not is_marked or any("WORD" in word.tags and word.tags.isdisjoint(("PHASE", "warning", "of")) for word in words):
        return None
    is_refused = sentence.tokens[1].text == "#" or "TROUBLE" in sentence.announces
    is_placed = len(sentence.counts) == 1 and unit_of(sentence.counts[0].name) in ("epoch", "step")
    return (with_values("aside", sentence) if is_placed else as_gleaned(sentence)) if is_refused else None


def _code(sentence: Sentence) -> Template | None:
    tokens = sentence.raw_tokens
    # No program has `epoch 3` or `epoch: 3` before its assignments.
    is_headed = any(counter.place < len(sentence.lead) for counter in sentence.counters) and not _SET.is_in(tokens)
    for sign, found in CODE.scan(tokens):
        if is_headed and sign is _ASSIGNMENTS:
            continue
        named = {name: tokens[place] for name, place in found.places.items()}
        if (
            ("spaced" not in named or named["spaced"].gap)
            and ("lower" not in named or named["lower"].text[0].islower())
            and ("callee" not in named or named["callee"].tags.isdisjoint(("COUNTER", "tensor", "MEASURE")))
        ):
            row = as_gleaned(sentence) if sign is _ASSIGNMENTS and sentence.measures else None
            return row or refused(sentence, "it is source code or a command")
    return None


def _unfinished(sentence: Sentence) -> Template | None:
    texts = [token.text for token in sentence.tokens]
    is_counting_down = "ETA" in texts and REDRAWN.match(sentence.tokens, 0)
    is_drawn = "DRAWING" in sentence.tags and not sentence.tags.isdisjoint(("it/s", "s/it", "•"))
    is_partial = "[" in texts and re.search(r"\[=*>\.*\]|\[\.+\]", "".join(texts))
    return refused(sentence, "it is an unfinished progress bar") if is_counting_down or is_drawn or is_partial else None


def _rounded(sentence: Sentence) -> Template | None:
    if not any(counter.is_rounded for counter in sentence.counters):
        return None
    return Template("rounded") if sentence.measures else Template("refused")


def _plan(sentence: Sentence) -> Template | None:
    tokens = sentence.raw_tokens
    counts = [
        Count(unit_of(tokens[found.places["unit"]].text), tokens[found.places["at"]].number)
        for _, found in (() if sentence.measures else PLANS.scan(tokens))
        if tokens[found.end].tags.isdisjoint(("per", "/", "k", "m")) and "warmup" not in tokens[found.start - 1].tags
    ]
    is_row = any(counter.outer.name not in ("steps", "iters", "epochs", "batch") for counter in sentence.counters)
    return Template("plan", tuple(counts)) if counts and not is_row and "OVER" not in sentence.tags else None


def _announcement(sentence: Sentence) -> Template | None:
    if "SETTINGS" in sentence.announces and len(sentence.fields) > 1:
        return with_values("settings", sentence)
    if sentence.fields and all(name.lower().startswith("best") for name in sentence.names):
        return announced(sentence, REASONS["RECORD"])._replace(reason=REASONS["RECORD"])
    if sentence.announces and sentence.announces <= {"SAVING", "RECORD"}:
        reason = REASONS[max(sentence.announces)]
        fields = tuple(field for field in sentence.fields if is_measurement(field.name))
        if fields and len(sentence.counts) == 1 and unit_of(sentence.counts[0].name) in ("epoch", "step"):
            return Template("announced", (sentence.counts[0]._replace(total=None),), fields, reason=reason)
        return announced(sentence, reason)
    return next((refused(sentence, why) for tag, why in REASONS.items() if tag in sentence.announces), None)


def _no_values(sentence: Sentence) -> Template | None:
    if sentence.fields:
        return None
    tokens = sentence.tokens
    is_like = any("MEASURE" in word.tags and "NUMBER" in after.tags for word, after in pairwise(tokens))
    return Template("refused", reason="it is not clear which number is the value" if is_like else "")


def _saved_evaluation(sentence: Sentence) -> Template | None:
    """TensorFlow's estimators announce so the result of each evaluation."""
    if {"saving", "dict"} <= sentence.lead_tags and sentence.measures and sentence.shape.axis:
        return with_values("row", sentence)._replace(axis=sentence.shape.axis, label="eval")
    return None


def _improvement(sentence: Sentence) -> Template | None:
    """Lightning and Keras give the new value as they save, and a quiet script may give it nowhere else."""
    tokens = sentence.tokens
    epochs = tuple(count._replace(total=None) for count in sentence.counts if unit_of(count.name) == "epoch")
    for _, found in IMPROVEMENTS.scan(tokens) if epochs else ():
        field = Field(tokens[found.places["name"]].text, tokens[found.places["value"]].number)
        return Template("aside", epochs[:1], (field,))
    return None


def _unplaced_improvement(sentence: Sentence) -> Template | None:
    """Early stopping tells of each better value, and names no epoch."""
    tokens = sentence.tokens
    if sentence.counters or sentence.measures or not (named := _IMPROVED.search(tokens)):
        return None
    phase, name = phase_of(tokens[named.start - 1]), tokens[named.start].text
    name = f"{phase}_{name}" if phase else name
    found = next(filter(None, (pattern.match(tokens, named.end) for pattern in _NEW_VALUES)), None)
    if found is None or not is_held_out(name):
        return None
    return Template("improvement", fields=(Field(name, tokens[found.places["value"]].number),))


def _settings(sentence: Sentence) -> Template | None:
    if sentence.shape.is_config:
        return with_values("settings", sentence)
    if sentence.measures or not sentence.counters:
        return None
    # Among whole numbers that measure nothing, `ep=1` is one more setting.
    counter = sentence.counters[0]
    is_doubtful = counter.outer.name in ("ep", "it", "batch") or counter.place > sentence.fields[0].start
    is_whole = all("WHOLE" in sentence.tokens[field.end - 1].tags for field in sentence.fields)
    return Template("refused") if is_doubtful and is_whole and counter.outer.name != sentence.axis_name else None


def _evaluation(sentence: Sentence) -> Template | None:
    axis = sentence.shape.axis
    is_evaluation = bool(sentence.counters) and is_held_out(sentence.counters[0].phase or "")
    if not is_evaluation or axis is None or axis.unit != "step" or axis.outer:
        return None
    return with_values("evaluation", sentence) if sentence.measures else Template("refused")


def _row(sentence: Sentence) -> Template | None:
    if not sentence.counters:
        return None
    axis = sentence.shape.axis
    is_explicit = all(field.has_sign for field in sentence.fields) and not sentence.counters[0].rule.is_weak
    phases = sum("PHASE" in classes_of(name) for name in sentence.names)
    is_bare = phases >= min(len(sentence.fields), 2) and "DECIMAL" in sentence.tags
    is_bare |= any(field.phase and not field.has_sign and is_unknown_score(field.name) for field in sentence.fields)
    is_boosted = sentence.counts[0].name == "iteration" and all(field.has_sign for field in sentence.fields)
    if axis is None or not (sentence.measures or is_explicit or is_bare or is_boosted):
        return as_bare_mention(sentence) or refused(sentence, "it has no position")
    if axis.outer and not sentence.axis_name and any(counter.inner for counter in sentence.counters):
        axis = Axis(axis.outer, inner=axis.column)
    outer, *inner = sentence.counts
    if outer.name == "iteration" and len(inner) == 1 and inner[0].name == axis.column and inner[0].total:
        # As in `iteration:2 step:100/1044`, where an iteration is a pass over the data.
        axis = axis_along(axis.column, outer.name)
    if sentence.measures and _ONE_CLASS.is_in(sentence.lead):
        return refused(sentence, ONE_ITEM)
    if axis.unit == "epoch" and is_held_out(sentence.phase or "") and _BATCH_CELL.is_in(sentence.lead):
        return refused(sentence, ONE_BATCH)
    return with_values("row", sentence)._replace(
        axis=axis,
        is_mean=DASHED_NAME.is_in(sentence.tokens),
        subject=_subject_of_row(sentence),
        batches=next((counter.inner.total for counter in sentence.counters if counter.inner), None),
    )


def _subject_of_row(sentence: Sentence) -> str:
    """The unknown words around its counters, as in `Epoch 3 teacher acc: 0.4`."""
    first = sentence.counters[0].place
    if first >= len(sentence.lead) or not sentence.measures:
        return ""
    words = (*message_of(sentence.tokens[:first]), *(t for t in sentence.lead[first:] if "WORD" in t.tags))
    return subject_in([word for word in words if word.tags.isdisjoint(NO_SUBJECT)])


class LineRule(NamedTuple):
    """One kind of line. `read` gives None for a line that is not of this kind."""

    name: str
    read: Callable[[Sentence], Template | None]
    example: str


LINE_RULES = (
    LineRule("a row as an aside", _aside, "WARNING:root:Epoch 3 val_loss 0.4"),
    LineRule("values as a warning", as_warned, "WARNING:root:Loss: 0.4"),
    LineRule("an improvement with no epoch", _unplaced_improvement, "Validation loss decreased (0.4 --> 0.3)"),
    LineRule("a step of Darknet", as_darknet, " 3: 0.4, 0.5 avg, 0.001 rate, 3.1 seconds"),
    LineRule("an evaluation of SASRec", as_sasrec, "(0.5, 0.7) (0.4, 0.6)"),
    LineRule("source code", _code, "log_metrics(step=0, loss=1.0)"),
    LineRule("an unfinished bar", _unfinished, "1/5 [=>...] - ETA: 1s - loss: 0.9"),
    LineRule("a rounded position", _rounded, "step:12K loss:0.4"),
    LineRule("a plan", _plan, "Total training steps: 10"),
    LineRule("a saved evaluation", _saved_evaluation, "Saving dict for global step 100: loss = 0.3"),
    LineRule("an improvement", _improvement, "Epoch 3, global step 90: 'val_loss' reached 0.3 (best 0.3)"),
    LineRule("an announcement", _announcement, "Saving checkpoint at step 100 (val_loss=0.3)"),
    LineRule("a heading", as_heading, "---- Epoch 3/10 ----"),
    LineRule("a mention of an epoch", as_mention, "Epoch 3 took a while"),
    LineRule("a phase alone", as_phase, "Validation results:"),
    LineRule("a phase among other words", as_other_phase, "== Test result (so far) =="),
    LineRule("a measure alone", as_caption, "Test accuracy:"),
    LineRule("a value alone", as_bare_value, "0.93"),
    LineRule("numbers with no names", as_numbers, "3 0.41 0.93"),
    LineRule("no values", _no_values, "* Prec@1 02 60.5"),
    LineRule("settings", _settings, "mesh: tp=2, ep=1"),
    LineRule("an evaluation that counts its batches", _evaluation, "Iter(val) [500/500] mIoU: 0.4"),
    LineRule(PLACED, _row, "step 200: val loss 3.3"),
    LineRule("a gauge below a step", as_gauge, "  grad norm: 0.4"),
    LineRule("a value of an unknown name", as_unknown, "ave: 87.35"),
    LineRule("a held-out value of an unknown name", as_unknown_score, "Dev rsum: 0.4, medr: 2.5"),
    LineRule("unknown values after a count", as_counted, "cycle=3 utility=0.4"),
    LineRule("no measurement", as_no_measure, "workers: 4"),
    LineRule("a line that is redrawn", as_redrawn, "5/5 [=====] - 1s - loss: 0.4"),
    LineRule("a record so far", as_record, "Max accuracy: 80%"),
    LineRule("one batch of an evaluation", as_batch, "Test: [3/20] Loss 0.4 (0.5)"),
    LineRule("one item of an evaluation", as_item, "Sample: 7, validation mIoU: 0.4"),
    LineRule("values without a position", as_loose, "Val loss: 0.4"),
    LineRule("values in a sentence", as_prose, "We then found that the accuracy is 0.5"),
)


def as_gleaned(sentence: Sentence) -> Template | None:
    """Its first count is its position."""
    if not sentence.counters or (axis := sentence.shape.axis) is None:
        return None
    counts = sorted(sentence.counts, key=lambda count: count.name != (axis.outer or axis.column))
    return with_values("gleaned", sentence)._replace(counts=tuple(counts))
