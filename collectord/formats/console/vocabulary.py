"""The classes of word that the rules for a line of text are written in. A word may be in several."""

import re

from collectord.formats.rows import is_setting
from collectord.series.languages import in_english
from collectord.series.names import is_measurement, words

# Each way to name a phase as a verb, with the noun that its stream or column takes.
PHASE_OF_VERB = {
    **dict.fromkeys(("trained",), "train"),
    **dict.fromkeys(("validated", "validating", "validates", "valing"), "val"),
    **dict.fromkeys(("evaluate", "evaluated", "evaluating", "evaluates", "evaling"), "eval"),
    **dict.fromkeys(("tested",), "test"),
    # These name a phase's data, and are read as its verbs are.
    **dict.fromkeys(("cv", "held-out", "heldout", "holdout", "hold-out"), "val"),
    **{
        f"{word}{joint}{data}": phase
        for word, phase in (("val", "val"), ("valid", "val"), ("validation", "val"), ("dev", "val"), ("test", "test"))
        for joint in ("", "-", "_")
        for data in ("set", "data", "dataset")
    },
}

_CLASSES = {
    "PHASE": "train training val vali valid validation validate eval evaluation dev test testing",
    "PHASE_VERB": " ".join(PHASE_OF_VERB),
    "COUNTER": "epoch ep step steps global_step global_steps train_step train_steps iteration iter iters itr it "
    "num_updates batch batch_id",
    # These count only in a line that has none of the above.
    "RARE_COUNTER": "epochs round episode update timestep timesteps total_timesteps batch_idx current_epoch n_epoch",
    # What a script calls the phase, in `split=val`.
    "PHASE_KEY": "mode split phase stage subset",
    # The first of two words that make one name.
    "QUALIFIER": "best avg average mean total lm learning grad",
    # Names that need no sign before their value, though they are no measurements.
    "GAUGE": "lr time gnorm grad_norm learning_rate mfu",
    "SO_FAR": "best max maximum min minimum lowest highest previous initial baseline",
    # These may speak of a record too, so nothing is gleaned after them.
    "BETTER": "better largest smallest optimal new",
    "SPREAD": "std",
    # Another model than the one that is being trained.
    "VARIANT": "ema swa",
    # What a script calls the outcome of an evaluation.
    "OUTCOME": "metric metrics result results performance scores",
    # What it calls the mean over an epoch's batches.
    "AVERAGED": "averaged",
    # One of the many things that an evaluation goes through.
    "ITEM": "sample image img case class idx index id patient video client category",
    # All of those together.
    "OVERALL": "all overall mean average avg total final",
    "LENGTH": "steps epochs iterations iters updates",
    "BEGINNING": "start starts started starting begin begins beginning running run doing performing "
    "compute computing calculating",
    "OVER": "completed finished done taken elapsed",
    "FILLER": "of on at for in the a an after end set data dataset split stats statistics summary score "
    "model now current",
    "PREPOSITION": "of on at for in over after",
    "LEVEL": "info debug am pm",
    "UNIT": "s ms db kb mb gb kib mib gib",
    "SECONDS": "s ms sec secs seconds",
    "KEYWORD": "def if for while return assert",
    "PRINTER": "print format info write log",
    "SAVING": "save saved saving checkpoint",
    "LOADING": "resume resumed resumes resuming loaded loading restore restored restoring",
    "RECORD": "best improve improved reached",
    "SETTINGS": "config configs configuration args arguments hyperparameters options settings",
    "TROUBLE": "warning error overflow skip skips skipped skipping early_stop early_stopping early-stopping "
    "earlystopping",
}
_BY_WORD: dict[str, set[str]] = {}
for _name, _words in _CLASSES.items():
    for _word in _words.split():
        _BY_WORD.setdefault(_word, set()).add(_name)

# A line that has one of these before its values tells of something else than a measurement just made.
ANNOUNCING = frozenset({"SAVING", "LOADING", "RECORD", "SETTINGS", "TROUBLE"})

# The classes that a word has for a part that is in another language.
_TRANSLATED = frozenset({"SAVING", "RECORD", "SO_FAR"})

# `Epoch(val)`, and `train_epoch`.
_PHASED_COUNTER = re.compile(r"(?P<counter>\w+)\((?P<phase>\w+)\)|(?P<first>[a-z]+)[-_/](?P<epoch>epoch)")
# `epoch_end`, `epoch_idx` and `cur_epoch`. Other words, as in `end_epoch` and `epoch_time`, make it no position.
_EPOCH_NOW = re.compile(r"epoch[-_](?:end|done|idx|index|id|no)|(?:cur|curr|this)[-_]epoch")


def classes_of(word: str) -> set[str]:
    """The classes that a word is in, whatever its case."""
    bare = word.lower().rstrip(".")
    found = set(_BY_WORD.get(bare, ()))
    if not bare.isascii():
        found.update(*(_BY_WORD.get(part, set()) & _TRANSLATED for part in in_english(bare).split()))
    if is_measurement(word) and not bare.endswith(".py"):
        found.add("MEASURE")
    if "epoch" in words(word) and not bare.isascii() and len(bare) < 3:
        found.add("FOREIGN_EPOCH")
    if is_setting(word):
        found.add("SETTING")
    if split_counter(bare)[1]:
        found.add("COUNTER" if bare.endswith(")") else "RARE_COUNTER")
    if _EPOCH_NOW.fullmatch(bare):
        found.add("RARE_COUNTER")
    return found


def split_counter(word: str) -> tuple[str, str | None]:
    """A counter's name, and the phase that is written into the same word."""
    if found := _PHASED_COUNTER.fullmatch(word := word.lower()):
        counter, phase = found["counter"] or found["epoch"], found["phase"] or found["first"]
        if "COUNTER" in _BY_WORD.get(counter, ()) and "PHASE" in _BY_WORD.get(phase, ()):
            return counter, phase
    return "epoch" if _EPOCH_NOW.fullmatch(word) else word.rstrip("."), None
