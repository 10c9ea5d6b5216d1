"""The rules for lines that have values and name no position."""

import re

from collectord.formats.console.counters import count_of
from collectord.formats.console.fields import ENDS_CELL, Field
from collectord.formats.console.patterns import Pattern
from collectord.formats.console.sentences import Sentence
from collectord.formats.console.templates import ONE_ITEM, STARRED, Template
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
from collectord.formats.console.tokens import END, Tokens, message_of
from collectord.formats.console.vocabulary import classes_of
from collectord.series.names import (
    hint_in,
    is_about_a_measure,
    is_bookkeeping,
    is_described,
    is_held_out,
    is_measurement,
    is_unknown_score,
    measures_in,
    unnamed_column,
    words,
)

_OLD_REDRAWN = Pattern("START - WHOLE ~s - WORD :")
_REPORTED = Pattern("START accuracy DECIMAL WHOLE END")
_ITEM = Pattern("ITEM SIGN|#? WHOLE|FRACTION")
_BARE_VALUE = Pattern("START|LEVEL|STAMP|] SIGN|-|BAR? value=DECIMAL %? END")
_TENSOR = Pattern("START tensor ( value=DECIMAL &,|)")
_AMONG_NUMBERS = frozenset({"NUMBER", "COMMA", "BAR", "(", ")"})
_BEFORE_NUMBERS = frozenset({"START", "STAMP", "LEVEL", "]", "-"})
_MAX_NUMBERS = 8
_OWN_COUNTER = Pattern("WORD #? WHOLE|FRACTION ,|-? END")
_DARKNET = Pattern("START|: loss=DECIMAL , mean=DECIMAL avg loss? , lr=DECIMAL rate")
_SASREC = Pattern("START ( a=DECIMAL , b=DECIMAL ) ( c=DECIMAL , d=DECIMAL ) &END|time")
_OF_SASREC = tuple(f"{name}[as_in_SASRec]" for name in ("val_ndcg", "val_hit_rate", "test_ndcg", "test_hit_rate"))
_WARNING = Pattern("warning ~: ~WORD ~:")
_NUMBERED_ITEM = re.compile(r"(?i)(?:class|category|sample|image|case|client)[-_]?\d+")
_VALIDATION = ("val", "valid", "validation")
_MAX_LEAD_WORDS = 3
_REFUSED = Template("refused")


def as_gauge(sentence: Sentence) -> Template | None:
    """An indented `lr: 0.1` may belong to the step that is named above it."""
    is_gauge = len(sentence.names) == 1 and "GAUGE" in classes_of(sentence.names[0]) and len(sentence.lead) == 1
    return with_values("gauge", sentence)._replace(is_indented=True) if is_gauge and sentence.tokens[1].gap else None


def as_unknown(sentence: Sentence) -> Template | None:
    """A script's own name for its score, which only a heading above it can show to be one."""
    if sentence.measures or len(sentence.fields) != 1 or message_of(sentence.lead) or is_held_out(sentence.names[0]):
        return None
    (field,), rest = sentence.fields, sentence.tokens[sentence.fields[0].end :]
    is_value = "DECIMAL" in sentence.tokens[field.end - 1].tags or rest[0].text == "%"
    is_other = is_bookkeeping(field.name) or classes_of(field.name) or any("WORD" in token.tags for token in rest)
    return with_values("unknown", sentence) if field.has_sign and is_value and not is_other else None


def as_unknown_score(sentence: Sentence) -> Template | None:
    """Values of unknown names, of which the line says that they are of held-out data."""
    label = next((phase for field in sentence.fields if (phase := field.phase or "") and is_held_out(phase)), None)
    # In `Q val` it is short for value.
    alone = (field.name for field in sentence.fields if "WORD" not in sentence.tokens[field.start - 1].tags)
    label = label or sentence.phase or next((name for name in alone if name.lower() in _VALIDATION), "")
    if sentence.measures or not is_held_out(label) or sentence.batch or _plainly_named(sentence):
        return None
    if len(message_of(sentence.lead)) > _MAX_LEAD_WORDS or any(map(is_bookkeeping, (t.text for t in sentence.lead))):
        return None
    fields = tuple(
        field
        for field in sentence.fields
        if "DECIMAL" in sentence.tokens[field.end - 1].tags and "UNIT" not in sentence.tokens[field.end].tags
        if field.phase in (None, label) and field.name.lower() != "train"
        if field.name.lower() in _VALIDATION or is_unknown_score(f"val_{field.name}")
    )
    return Template("unknown score", fields=fields, label=label.lower(), has_phase=True) if fields else None


def as_counted(sentence: Sentence) -> Template | None:
    """A script's own names for both its counter and its values. Only the lines after it can show them to be such."""
    values = [sentence.tokens[field.end - 1] for field in sentence.fields]
    if sentence.measures or any(map(is_held_out, sentence.names)) or not any("DECIMAL" in v.tags for v in values):
        return None
    if "WHOLE" in values[0].tags and not is_bookkeeping(sentence.names[0]):
        return with_values("counted", sentence)._replace(counts=(), subject=sentence.names[0])
    # A name that suggests a measure serves as well as a count.
    is_suggestive = len(values) > 1 and not sentence.shape.is_config and any(map(hint_in, sentence.names))
    return with_values("counted", sentence)._replace(counts=()) if is_suggestive else None


def as_bare_value(sentence: Sentence) -> Template | None:
    """Nothing but a logger's prefix comes before it."""
    found = None if sentence.counters or sentence.measures else _BARE_VALUE.search(sentence.tokens)
    if found is None or any("WORD" in token.tags for token in sentence.lead[1:2] if "LEVEL" not in sentence.tags):
        return None
    return Template("bare", fields=(Field("value", sentence.tokens[found.places["value"]].number),))


def as_numbers(sentence: Sentence) -> Template | None:
    """A few numbers after a logger's prefix, or a tensor that is printed alone. Square brackets make it an array."""
    tokens = sentence.tokens
    if found := _TENSOR.match(tokens, 0):
        values = [tokens[found.places["value"]]]
    else:
        start = next(at for at in reversed(range(len(tokens) - 1)) if tokens[at].tags.isdisjoint(_AMONG_NUMBERS))
        is_bare = not (sentence.fields or sentence.counters or "MEASURE" in sentence.tags)
        is_bare &= not tokens[start].tags.isdisjoint(_BEFORE_NUMBERS) and (not start or bool(tokens[start + 1].gap))
        values = [token for token in tokens[start:] if "NUMBER" in token.tags] if is_bare else []
    if len(values) > _MAX_NUMBERS or not any("DECIMAL" in value.tags for value in values):
        return None
    fields = tuple(Field(unnamed_column(place), value.number) for place, value in enumerate(values, 1))
    return Template("numbers", fields=fields)


def as_warned(sentence: Sentence) -> Template | None:
    """Python's logging shows only warnings until it is set up, so a script may log all it has to say as those."""
    found = _WARNING.search(sentence.lead)
    if found is None or sentence.counters or not sentence.measures or sentence.announces != {"TROUBLE"}:
        return None
    words = (*sentence.lead[found.end :], *sentence.tokens[sentence.fields[-1].end :])
    if any("WORD" in word.tags and "PHASE" not in word.tags for word in words):
        return None
    return (template := as_loose(sentence)) and template._replace(is_doubtful=True)


def as_no_measure(sentence: Sentence) -> Template | None:
    """Without a position, most other values are of a config."""
    return None if sentence.measures or _plainly_named(sentence) else _REFUSED


def _plainly_named(sentence: Sentence) -> bool:
    """Whether it opens as `val 0.4 |` or `val_foo: 0.4` do."""
    first = sentence.fields[0]
    value, after = sentence.tokens[first.end - 1 : first.end + 1]
    is_bare = first.name.lower() in _VALIDATION and not message_of(sentence.lead)
    is_named = first.has_sign and is_unknown_score(first.name) and not message_of(sentence.lead)
    return (is_bare or is_named) and "DECIMAL" in value.tags and bool(after.tags & ENDS_CELL)


def as_redrawn(sentence: Sentence) -> Template | None:
    """Keras's line, which counts batches and has dashes between its values."""
    if (found := REDRAWN.match(sentence.tokens, 0)) and DASHED_NAME.is_in(sentence.tokens):
        return with_values("redrawn", sentence)._replace(counts=(count_of("batch", sentence.tokens[found.start + 1]),))
    return None


def as_record(sentence: Sentence) -> Template | None:
    """The best value so far is no measurement of the model as it is now."""
    is_record = "SO_FAR" in sentence.lead_tags or _is_record(sentence.names[0])
    if not is_record or "AVERAGED" in sentence.lead_tags:
        return None
    if current := _beside_their_records(sentence):
        return with_values("loose", sentence)._replace(counts=(), fields=current, has_phase=True, is_doubtful=True)
    return announced(sentence, REASONS["RECORD"])


def _beside_their_records(sentence: Sentence) -> tuple[Field, ...]:
    """In `min_loss: 0.3, val_loss: 0.4` the second is the current one. A test's value may be the best model's."""
    records = {measures_in(name) for name in sentence.names if _is_record(name) and "test" not in words(name)}
    return tuple(
        field
        for field in (() if "SO_FAR" in sentence.lead_tags else sentence.fields)
        if is_measurement(field.name) and not _is_record(field.name)
        if "val" in words(field.name) and measures_in(field.name) in records
    )


def _is_record(name: str) -> bool:
    return any("SO_FAR" in classes_of(word) for word in re.split(r"[\W_]+", name))


def as_batch(sentence: Sentence) -> Template | None:
    """One of an evaluation's batches, of which only the running means can count."""
    if sentence.batch is None or not is_held_out(f"{sentence.phase} {sentence.names[0]}"):
        return None
    means = tuple(f._replace(value=f.mean) for f in sentence.fields if f.mean is not None and is_measurement(f.name))
    fields = means or tuple(field for field in sentence.fields if is_measurement(field.name))
    return with_values("batch", sentence)._replace(counts=(sentence.batch,), fields=fields, is_mean=bool(means))


def as_item(sentence: Sentence) -> Template | None:
    """One sample or class among many."""
    tokens = sentence.tokens[: sentence.fields[-1].start]
    if found := next(filter(None, (_ITEM.match(tokens, at) for at in range(len(tokens)))), None):
        fields = tuple(field for field in sentence.fields if is_measurement(field.name))
        return with_values("item", sentence)._replace(counts=(count_of("item", tokens[found.end - 1]),), fields=fields)
    is_numbered = any(_NUMBERED_ITEM.fullmatch(token.text) for token in sentence.lead)
    return refused(sentence, ONE_ITEM) if is_numbered else None


def _subject(lead: Tokens) -> str:
    """Unknown words before a colon. A logger's name has dots, or is joined to the level before it."""
    words = message_of(lead[:-1]) if lead[-1].text == ":" and "WORD" in lead[-2].tags else ()
    if not words or (lead[-3].text == ":" and not lead[-2].gap):
        return ""
    is_known = any("." in word.text or not word.tags.isdisjoint(NO_SUBJECT) for word in words)
    return "" if is_known else subject_in(words)


def as_loose(sentence: Sentence) -> Template | None:
    """Values after few or no other words."""
    lead, tags = sentence.lead, sentence.lead_tags
    # PyTorch's ImageNet example, and all that descends from it, marks the result of an evaluation so.
    is_starred = "STAR" in lead[-1].tags
    named_phase = any("PHASE" in classes_of(word) for word in re.split("[_/]", sentence.names[0]))
    has_phase = bool(sentence.phase or is_starred or named_phase or any(map(is_held_out, sentence.measures)))
    is_mean, words = "AVERAGED" in tags, message_of(lead)
    is_outcome = "OUTCOME" in tags and not has_phase
    is_plain = has_phase or sentence.variant or not words or _OLD_REDRAWN.match(sentence.tokens, 0)
    if not (is_plain or is_outcome) and (len(words) > _MAX_LEAD_WORDS or "WORD" not in lead[-1].tags):
        return None
    # Words that may tell whose values these are, as in `Generator loss: 0.4`, become a part of their names.
    owner = "" if is_plain or is_outcome else "".join(f"{word.text}_" for word in words)
    # scikit-learn's report rounds the accuracy, which a script may print in full as well.
    owner = "report_" if _REPORTED.match(sentence.tokens, 0) else owner
    fields = [
        field._replace(name=owner + field.name, value=field.mean if is_mean and field.mean else field.value)
        for field in sentence.fields
    ]
    # In a config, `val` is short for value.
    is_lone = len(fields) == 1 and fields[0].name.lower() == "val"
    return with_values("loose", sentence)._replace(
        counts=(sentence.batch._replace(total=None),) if sentence.batch else (),
        fields=tuple(fields),
        label=sentence.phase or (STARRED if is_starred else None),
        has_phase=has_phase,
        is_starred=is_starred and not sentence.phase,
        subject=_subject(lead),
        is_outcome=is_outcome,
        is_mean=is_mean,
        is_doubtful=not is_plain or is_lone or (bool(sentence.measures) and not _opens_with_a_score(sentence)),
        is_indented=bool(sentence.tokens[1].gap),
    )


def _opens_with_a_score(sentence: Sentence) -> bool:
    """After a held-out phase, as in `Val - CE: 0.4, acc: 0.8`, a value of an unknown name is one too."""
    first = sentence.fields[0]
    is_unknown = (
        is_held_out(sentence.phase or "") and "DECIMAL" in sentence.tokens[first.end - 1].tags and hint_in(first.name)
    )
    return is_measurement(first.name) or bool(is_unknown)


def as_darknet(sentence: Sentence) -> Template | None:
    """It writes each name after its value. Its step looks like the label that srun gives a task."""
    if (found := _DARKNET.search(sentence.raw_tokens)) is None:
        return None
    values = (sentence.raw_tokens[place] for place in found.places.values())
    fields = tuple(Field(name, value.number) for name, value in zip(("loss", "avg_loss", "lr"), values, strict=True))
    return Template("loose", fields=fields, is_doubtful=True)


def as_sasrec(sentence: Sentence) -> Template | None:
    """SASRec and its many forks print these two pairs, and no names."""
    if (found := _SASREC.match(sentence.tokens, 0)) is None:
        return None
    fields = tuple(
        Field(name, sentence.tokens[at].number) for name, at in zip(_OF_SASREC, found.places.values(), strict=True)
    )
    return Template("loose", fields=fields, has_phase=True, is_doubtful=True)


def as_prose(sentence: Sentence) -> Template | None:
    """Whatever is left. The words before the values go into their names, which are then only gleaned."""
    said = [token.text for token in message_of(sentence.lead) if token.tags.isdisjoint(("FILLER", "PREPOSITION"))]
    remark = re.sub(r"[\W\d]+", "_", " ".join(said[-_MAX_LEAD_WORDS:])).strip("_")
    is_counted = len(said) == 1 and _OWN_COUNTER.is_in([*sentence.lead, END])
    fields = tuple(
        field._replace(name=f"{field.name}[{remark}]" if remark and not field.is_gleaned else field.name)
        for field in sentence.fields
        if is_measurement(field.name) and (is_counted or "DECIMAL" in sentence.tokens[field.end - 1].tags)
    )
    is_other = "BETTER" in sentence.lead_tags or is_about_a_measure(" ".join(said))
    if not fields or is_other or not all(is_described(field.name) for field in fields):
        return refused(sentence, "it has no position, and other words come before its values")
    return Template("loose", fields=fields, has_phase=is_held_out(remark), is_doubtful=True)
