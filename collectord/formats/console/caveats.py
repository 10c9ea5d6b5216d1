"""What a console says about its values that their names and positions do not show."""

import re
from collections.abc import Mapping
from typing import Any

from collectord.formats.console.sentences import Sentence
from collectord.formats.console.templates import Template
from collectord.formats.console.unsure import latest_sure
from collectord.formats.console.vocabulary import classes_of
from collectord.series.default_metric import Remarks
from collectord.series.names import is_held_out, is_measurement, measures_in, phase_of
from collectord.series.records import Recorder

# What begins the note for a measure whose best values a line announces.
_BEST_OF = "best of "
# The unit and the position of the last row before the last news of a best model.
_BEST_AT = "best at"
# Those that a line such as `Evaluating on the training set` leaves.
_ON_TRAIN, _ON_VAL = "evaluates_on_train", "evaluates_on_val"
# What begins the note for a column whose name has left out a word, such as `Teacher` before `val_acc`.
_QUALIFIER = "qualifier of "
_MAX_NOTES = 200

_DATA = re.compile(r"(?<![a-z])(?<!training )(?<!trained )(?<!train )on (?:the )?(?:(?P<train>train)|val|dev)")
_NEW_BEST = re.compile(r"sav(?:e|ing).{0,40}best|best.{0,40}sav(?:e|ing)|new best")
# In `Best acc 87.5` no sign makes a value of the number.
_UNSIGNED_BEST = re.compile(r"(?<![a-z])best[ _]((?:[a-z][\w@-]{0,20} ){1,2})-?\d+\.\d")
_EVALUATING = re.compile("eval|test|valid|check|scor|measur|accuracy|performance|metrics|results")


def with_qualifiers(template: Template, sentence: Sentence) -> Template:
    """The template, with the unknown word that stands just before each held-out measure and is not in its name."""
    tokens, ends, found = sentence.tokens, {field.end for field in sentence.fields}, []
    for field in template.fields:
        word, is_a_unit = tokens[field.start - 1], field.start - 1 in ends
        is_unknown = "WORD" in word.tags and classes_of(word.text) <= {"SO_FAR"} and word.text not in field.name
        is_score = is_measurement(field.name) and is_held_out(f"{template.label}.{field.name}")
        if field.start and is_score and is_unknown and not is_a_unit:
            found.append((field.name, word.text))
    return template._replace(qualifiers=tuple(found)) if found else template


def note_qualifiers(recorder: Recorder, template: Template) -> None:
    """Remember a line's."""
    if len(notes := recorder.facts.notes) < _MAX_NOTES:
        notes.update({_QUALIFIER + name: word for name, word in template.qualifiers})


def note_data(recorder: Recorder, line: str) -> None:
    """Remember on which data a line without values says that an evaluation is made. `line` is in small letters."""
    if "on " in line and (data := _DATA.search(line)) and _EVALUATING.search(line, 0, data.start()):
        recorder.facts.notes[_ON_TRAIN if data["train"] else _ON_VAL] = True


def note_best_of(recorder: Recorder, name: str) -> None:
    """Remember the measure in a line that tells of a best value."""
    if measures_in(name) and len(recorder.facts.notes) < _MAX_NOTES:
        recorder.facts.notes[_BEST_OF + name] = True


def note_best_model(recorder: Recorder, line: str) -> None:
    """Remember where the script last found its model to be the best, and by what. `line` is in small letters."""
    if "best" not in line:
        return
    if found := _UNSIGNED_BEST.search(line):
        note_best_of(recorder, found[1])
    if _NEW_BEST.search(line) and "load" not in line and (latest := latest_sure(recorder)):
        recorder.facts.notes[_BEST_AT] = [latest.axis.unit, latest.at]


def remarks_in(notes: Mapping[str, Any]) -> Remarks:
    """What a run's notes mean for the choice of its metric."""
    qualifiers = {key.removeprefix(_QUALIFIER): word for key, word in notes.items() if key.startswith(_QUALIFIER)}
    announced = tuple(sorted(key.removeprefix(_BEST_OF) for key in notes if key.startswith(_BEST_OF)))
    return Remarks(announced, qualifiers, dict([notes[_BEST_AT]]) if _BEST_AT in notes else {})


def may_be_of_other_data(name: str, notes: Mapping[str, Any]) -> bool:
    """An `eval_loss` may be of the training data, and a test may stand beside a validation that was not read."""
    if re.search(r"(?i)(?<![a-z])(?:val|dev)", name):
        return False
    return _ON_TRAIN in notes or (_ON_VAL in notes and phase_of(name) == "test")
