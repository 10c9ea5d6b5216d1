"""What a line of free text says about the end of training, by its words."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from collectord.formats.console.clauses import PARTS, Clause, clauses_of, is_alone, names_part, wording
from collectord.series.names import word_set

# statement: the training is over. report: what a script prints once its loop is left. exit: something is over.
# status: the program has exited, says whatever ran it or recorded it.
# hint: what may as well be printed along the way, and so counts only if it never was, and silence follows.
# stop: such a hint that also tells why the run is short of its plan.
Weight = Literal["statement", "report", "exit", "status", "hint", "stop"]
HINTS: tuple[Weight, ...] = ("hint", "stop")

_TRAINING = word_set("training train trainning finetuning finetune")
_SCRIPT = word_set(
    "job run script program experiment pipeline optimization optimisation learning fitting fit pretraining execution "
    "everything solving"
)
_OVER = word_set(
    "finished finish finishes completed complete completes done ended ends end over concluded succeeded success"
)
# These may stand between a subject and its verb, or around them, and change nothing.
_PADDING = word_set(
    "is has was have been are the of with all now successfully successful fully model models network process loop "
    "run job session procedure script pipeline full whole entire and testing evaluation validation"
)
_OTHER_WORK = word_set(
    "data dataset datasets set loader dataloader loading load loaded preprocessing preparing preparation building "
    "setup setting init initialization initializing initialize config configuration tokenizer tokenizing vocab "
    "warmup warm compile compiling download downloading caching features samples examples images sanity"
)
_NOT_YET = word_set(
    "not never cannot t when until before will would should once if wait waiting estimated estimate eta expected "
    "remaining left far almost nearly percent false failed unsuccessfully errors per avg average print echo"
)
_DURATIONS = word_set("time runtime duration took takes taken cost costs elapsed")
_TIME_WORDS = _DURATIONS | word_set(
    "total overall whole entire the for of in is was used spent consumed running run execution wall all 0 s sec secs "
    "second seconds m min mins minute minutes h hr hrs hour hours d day days model it"
)
_OF_THE_WHOLE = word_set("end elapsed execution run running taken")
_LENGTHS = word_set("epochs steps iterations iters updates")
_STOPS = word_set("stop stops stopping stopped terminating terminated ending exiting")

# An early stop is often told in the words of its epoch.
_POSITIONS = word_set("epoch step iteration iter")
_TRIES = _POSITIONS | {"episode", "generation"}
# With one of these, a line only sets or watches the rule for stopping early.
_WATCHING = word_set("counter count kl 0/0 enabled disabled using reset check")
_STALE = word_set("improvement improve improved improving patience converged")
_CAME = word_set("triggered trigger activated reached met at after due because")
_OTHER_CAUSES = word_set("nan inf user request requested wallclock clock deadline timeout budget memory")
_AFTER_A_STOP = word_set("best restoring loading saving stop stopping")
_KEPT = word_set("saved written wrote exported stored dumped")
_KEEPING = word_set("saving writing exporting plotting save")
_FINAL = word_set(
    "final last result results plot plots figure figures curve curves history prediction predictions submission "
    "report summary"
)
_PRODUCTS = _FINAL | word_set("model models weights metrics")
_ALONG_THE_WAY = word_set("new checkpoint checkpoints ckpt config improved better far initial")


class EndRule(NamedTuple):
    """One way in which scripts announce their end."""

    name: str
    weight: Weight
    example: str
    # Given one clause and the whole line.
    fits: Callable[[Clause, Sequence[Clause]], bool]


def _is_over(subjects: frozenset[str], clause: Clause) -> bool:
    """Whether a clause joins one of the subjects to a verb of ending, in either order."""
    core = [word for word in clause if word in subjects or word not in _PADDING]
    for at, word in enumerate(core):
        if word not in subjects:
            continue
        before, after = core[:at], core[at + 1 :]
        while after and after[0] in subjects:
            del after[0]
        # As in `training of resnet50 is complete`.
        named = after[1:5] if {"of", "for", "on"} & set(clause[clause.index(word) + 1 :][:1]) else []
        if _OVER & {*before[-1:], *after[:1], *named} - ({"over"} if after[1:] else set()):
            return not _OTHER_WORK & {*before, *after[:1]}
    return False


def _training_is_over(clause: Clause, _: Sequence[Clause]) -> bool:
    return _is_over(_TRAINING, clause)


def _epochs_are_over(clause: Clause, _: Sequence[Clause]) -> bool:
    core = [word for word in clause if word not in _PADDING - {"all"} and word not in _TRAINING]
    counted = [at for at, word in enumerate(core) if word in _LENGTHS and at and core[at - 1] in ("0", "all")]
    return any(_OVER & set(core[max(at - 3, 0) : at + 2]) for at in counted) and (
        "all" in clause or ("epochs" in clause and "in" in clause)
    )


def _limit_is_reached(clause: Clause, line: Sequence[Clause]) -> bool:
    said = set(_split(clause))
    is_limit = bool(said & {"max", "maximum"} and said & (_LENGTHS | {"epoch", "iteration"}))
    is_inner = any({"episode", "solver", "convergencewarning"} & set(other) for other in line)
    return is_limit and not is_inner and any("reached" in other for other in line)


def _split(clause: Clause) -> list[str]:
    return [part for word in clause for part in word.replace("earlystop", "early_stop").replace("/", "_").split("_")]


def _is_watching(line: Sequence[Clause]) -> bool:
    return any(_WATCHING.intersection(clause) or "0 out of" in " ".join(clause) for clause in line)


def _stops_early(clause: Clause, line: Sequence[Clause]) -> bool:
    said = _split(clause)
    if "early" not in said or not _STOPS.intersection(said) or _is_watching(line):
        return False
    at = said.index("early")
    if (_NOT_YET | {"no", "without"}).intersection(said[: at + 3]):
        return False
    is_told = _CAME.intersection(said[at:]) or {"stopping", "stopped"} & set(said[:at]) or "on epoch" in " ".join(said)
    return bool(is_told) or "in epoch" in " ".join(said) or (clause is line[-1] and _is_bare_stop(said))


def _is_bare_stop(said: Sequence[str]) -> bool:
    return bool(_STOPS.intersection(said)) and set(said) <= _STOPS | _TRAINING | word_set("early the so now at epoch 0")


def _has_gone_stale(clause: Clause, line: Sequence[Clause]) -> bool:
    said, later = _split(clause), line[line.index(clause) + 1 :]
    if not _is_bare_stop(said) or _is_watching(line):
        return False
    if "early" in said:
        # `early_stop: patience 5` is a setting.
        return bool(later) and (later[0][0] in _AFTER_A_STOP or bool((_STALE - {"patience"}).intersection(later[0])))
    return any(_STALE.intersection(other) for other in line)


def _is_out_of_patience(clause: Clause, _: Sequence[Clause]) -> bool:
    said = set(clause)
    is_spent = "patience" in said and bool(said & {"exhausted", "exceeded", "reached"})
    return is_spent or clause == ("signaling", "trainer", "to", "stop")


def _is_timed(subjects: frozenset[str], clause: Clause, line: Sequence[Clause]) -> bool:
    said = set(_split(clause))
    later = line[line.index(clause) :][:3]
    is_time = bool(said & subjects and said & _DURATIONS) and said <= _TIME_WORDS | subjects
    return is_time and any(word.startswith("0") for other in later for word in other)


def _training_is_timed(clause: Clause, line: Sequence[Clause]) -> bool:
    return _is_timed(frozenset({"training"}), clause, line) or (
        "total" in clause and _is_timed(_TRAINING, clause, line)
    )


def _best_is_named(clause: Clause, line: Sequence[Clause]) -> bool:
    return clause == ("best", "metric") and line[-1] == ("epoch", "0")


def _script_is_timed(clause: Clause, line: Sequence[Clause]) -> bool:
    return _is_timed(frozenset({"total", "overall"}), clause, line) and is_alone(clause, line[: line.index(clause)])


def _script_is_over(clause: Clause, _: Sequence[Clause]) -> bool:
    return _is_over(_SCRIPT, clause)


def _final_model_is_saved(clause: Clause, _: Sequence[Clause]) -> bool:
    said = set(clause)
    return bool("final" in said and said & {"model", "weights", "checkpoint"} and said & {"saved", "saving"})


def _is_final_test(clause: Clause, line: Sequence[Clause]) -> bool:
    said = set(_split(clause))
    has_value = any("0" in other for other in line[line.index(clause) :][:2])
    return has_value and "final" in said and bool(said & {"test", "testing"})


def _model_is_trained(clause: Clause, _: Sequence[Clause]) -> bool:
    said = set(clause) - {"the", "has", "been", "was", "model"}
    return said in ({"trained", "successfully"}, {"training", "successful"})


def _training_stops(clause: Clause, _: Sequence[Clause]) -> bool:
    core = [word for word in clause if word not in _PADDING and word not in ("from", "early")]
    is_joined = bool(_STOPS.intersection(core[:2]) and _TRAINING.intersection(core[:2]))
    return is_joined and core[2:3] in ([], ["due"], ["at"], ["after"])


def _sums_up(clause: Clause, line: Sequence[Clause]) -> bool:
    """A line about a new best, or about saving it, comes along the way."""
    said = {word for other in line for word in _split(other)}
    is_first = _split(clause)[0] in ("best", "final") and is_alone(clause, line[: line.index(clause)])
    has_value = any("0" in other for other in line[line.index(clause) :])
    return is_first and has_value and not said & {"new", "saved", "saving", "save", "far", "updated", "improved"}


def _gives_the_time(clause: Clause, line: Sequence[Clause]) -> bool:
    is_time = "time" in clause[:2] and not _OF_THE_WHOLE.isdisjoint(clause[:2])
    is_over = clause[0] in ("finished", "completed", "done") and clause[1:2] in (("in",), ("after",), ("at",))
    return (is_time or is_over) and is_alone(clause, line[: line.index(clause)])


def _opens_with_an_end(clause: Clause, line: Sequence[Clause]) -> bool:
    """COCO's evaluation prints `DONE (t=0.3s)`."""
    at = line.index(clause)
    is_end = " ".join(clause) in ("finished", "done", "all done", "completed", "end", "the end", "finished 0 epochs")
    before = [other for other in line[:at] if not _TRAINING.issuperset(other)]
    return is_end and is_alone(clause, before) and ("t",) not in line[at:]


def _hands_in(clause: Clause, line: Sequence[Clause]) -> bool:
    """What a script keeps of its training. A checkpoint, or a better model, it keeps along the way."""
    said = {word for other in line for word in _split(other)}
    products = _PRODUCTS if _KEPT.intersection(clause) else _FINAL if _KEEPING.intersection(clause) else ()
    return not said.isdisjoint(products) and said.isdisjoint(_ALONG_THE_WAY)


def _tests_the_best(clause: Clause, line: Sequence[Clause]) -> bool:
    """A script may also load it to go on from there."""
    said = set(_split(clause))
    is_model = bool(said & {"best", "final", "trained"} and said & {"model", "checkpoint", "weights", "agent"})
    is_used = bool(said & {"test", "testing", "evaluating", "evaluation", "returns"})
    return is_model and is_used and not any(_KEPT.intersection(other) for other in line)


def _speaks_of_stopping(clause: Clause, line: Sequence[Clause]) -> bool:
    said = {word for other in line for word in _split(other)}
    is_stop = not (_STOPS | {"break", "breaking", "terminate"}).isdisjoint(clause) and len(said) > 2
    is_other = _is_watching(line) or said & (_OTHER_CAUSES | _NOT_YET - {"not", "t"} | {"more", "set", "true", "none"})
    is_placed = "early" in said and bool(said & _POSITIONS) and said.isdisjoint(("no", "not"))
    return is_stop and (is_placed or bool(said & _STALE - {"patience"})) and not is_other


def _is_solved(clause: Clause, line: Sequence[Clause]) -> bool:
    core = [word for word in clause if word not in _PADDING | _TRAINING | {"environment", "task"}]
    is_told = core[1:2] in (["at"], ["after"], ["in"]) or (len(core) == 1 and clause is line[-1])
    return is_told and core[0] in ("solved", "converged") and is_alone(clause, line[: line.index(clause)])


def _exits_well(clause: Clause, line: Sequence[Clause]) -> bool:
    """Any other exit code is read with the run's errors."""
    return (
        clause == ("process", "finished", "with", "exit", "code", "0")
        or (clause == ("success",) and any(other[-3:] == ("process", "to", "finish") for other in line))
        or (line[0] == ("wandb",) and clause[:3] in (("find", "logs", "at"), ("synced", "0", "w")))
        or list(line[:2]) == [("state",), ("completed",)]
    )


def _is_only_over(clause: Clause, line: Sequence[Clause]) -> bool:
    return set(clause) - {"all", "successfully"} in ({"done"}, {"finished"}, {"finish"}, {"completed"}) and is_alone(
        clause, line
    )


RULES = (
    EndRule("training is over", "statement", "Training has finished after 12 epochs.", _training_is_over),
    EndRule("its epochs are over", "report", "30 epochs completed in 1.250 hours.", _epochs_are_over),
    EndRule("its limit is reached", "report", "Reached the maximum number of steps", _limit_is_reached),
    EndRule("it stops early", "report", "Early stopping at epoch 12", _stops_early),
    EndRule("it has gone stale", "report", "No improvement for 5 epochs, stopping.", _has_gone_stale),
    EndRule("it is out of patience", "report", "Patience exhausted", _is_out_of_patience),
    EndRule("the training's time", "report", "Training time 1:02:03", _training_is_timed),
    EndRule("the best of all epochs", "report", "*** Best metric: 71.5 (epoch 8)", _best_is_named),
    EndRule("the script's time", "exit", "Total time: 512.3 s", _script_is_timed),
    EndRule("the script is over", "exit", "Experiment completed successfully", _script_is_over),
    EndRule("the final model is saved", "exit", "Saved the final model to out/model.pt", _final_model_is_saved),
    EndRule("the final test", "exit", "Final test accuracy: 91.2", _is_final_test),
    EndRule("all is done", "exit", "INFO - Done!", _is_only_over),
    EndRule("the model is trained", "exit", "Model trained successfully", _model_is_trained),
    EndRule("it exits well", "status", "Process finished with exit code 0", _exits_well),
    EndRule("training stops", "hint", "Stopping training due to num_updates: 9 >= max_update: 9", _training_stops),
    EndRule("a summary", "hint", "Best epoch: 3. Loading it for the test.", _sums_up),
    EndRule("the time at the end", "hint", "Completed after 0:10:03", _gives_the_time),
    EndRule("it hands in its results", "hint", "Plots saved to out/curves.png", _hands_in),
    EndRule("it tests the best model", "hint", "Loading the best model for testing", _tests_the_best),
    EndRule("it speaks of stopping", "stop", "Terminating due to lack of improvement", _speaks_of_stopping),
    EndRule("its task is solved", "stop", "Environment solved in 412 episodes!", _is_solved),
    EndRule("it opens with an end", "hint", "Finished. See results.csv", _opens_with_an_end),
)


def end_rule(line: str) -> EndRule | None:
    """The rule by which a line announces the end of all training, and not of an epoch, a fold or a stage."""
    return _end_rule(wording(line))


def is_bare_end(line: str) -> bool:
    """Whether it says no more than `Done`."""
    rule = end_rule(line)
    return rule is not None and rule.fits is _is_only_over


def is_early_stop(line: str) -> bool:
    """Whether it says in so many words that all training stops early, and gives no other cause than its metric."""
    clauses = clauses_of(wording(line))
    told = next((clauses[at:] for at, clause in enumerate(clauses) if _stops_early(clause, clauses)), None)
    has_other_cause = any(_OTHER_CAUSES.intersection(_split(clause)) for clause in [*(told or ())[:2], *clauses[-1:]])
    return told is not None and not has_other_cause and not names_part(clauses, but=_POSITIONS)


def heading_of(line: str) -> str | None:
    """The part that begins, if the line only names one, as `=== Fold 2/5 ===` does."""
    clauses = clauses_of(wording(line))
    last = [word for word in clauses[-1] if word not in _TRAINING | {"of", "starting", "running"}] if clauses else []
    is_named = len(last) > 1 and last[0] in PARTS and set(last[1:]) <= {"0", "0/0"}
    return last[0] if is_named and is_alone(clauses[-1], clauses) else None


@lru_cache(maxsize=1024)
def _end_rule(text: str) -> EndRule | None:
    line = clauses_of(text)
    # A hint gives way to whatever else the line says.
    fitting = ((rule.weight in HINTS, at, rule) for at, c in enumerate(line) if (rule := _first_rule(c, line)))
    _, at, rule = min(fitting, key=lambda found: found[:2], default=(False, 0, None))
    if rule is None or rule.fits is _exits_well:
        return rule
    if rule.fits in (_stops_early, _has_gone_stale, _is_out_of_patience, _speaks_of_stopping):
        return None if names_part(line, but=_POSITIONS) else rule
    told = [*line[: at + 1], *(other[:1] for other in line[at + 1 : at + 2] if rule.fits is not _best_is_named)]
    is_fraction = any("%" in other or "0/0" in other for other in told[at:]) or ("0", "%") in line[at : at + 2]
    is_score = rule.fits in (_sums_up, _is_final_test, _tests_the_best) or "best" in line[at]
    if (is_fraction and not is_score) or names_part(told, but=_TRIES if rule.fits is _is_solved else frozenset()):
        return None
    return None if any(_NOT_YET.intersection(_before_its_cause(other)) for other in told) else rule


def _before_its_cause(clause: Clause) -> Clause:
    """In `finished after not improving`, what is denied is not the end."""
    at = next((at for at, word in enumerate(clause) if word in ("after", "because", "since")), 0)
    return clause[:at] if _OVER.intersection(clause[:at]) and _STALE.intersection(clause[at:]) else clause


def _first_rule(clause: Clause, line: Sequence[Clause]) -> EndRule | None:
    return next((rule for rule in RULES if rule.fits(clause, line)), None)
