"""What a metric's name says about it."""

import re
from functools import lru_cache
from typing import Literal

from collectord.series.languages import in_english

Goal = Literal["min", "max"]

DEFAULT_STREAM = "metrics"
# Describes the second value in `Val loss 0.6 (0.3)`.
BRACKETED = "in_brackets"
_UNNAMED = "unnamed_"


def _slips(word: str) -> set[str]:
    """How it is mistyped: with two letters swapped or, in a long word, one left out, doubled or put in."""
    cuts = [(word[:at], word[at:]) for at in range(1, len(word))]
    swapped = {start + rest[1] + rest[0] + rest[2:] for start, rest in cuts[:-1]}
    changed = (start + part for start, rest in cuts for part in (rest[1:], rest[0] + rest, "a" + rest, "i" + rest))
    return swapped.union(changed if len(word) > 7 else ())


_SYNONYMS = {
    **{slip: "val" for word in ("valid", "validation", "evaluation") for slip in _slips(word)},
    **dict.fromkeys(_slips("accuracy"), "acc"),
    **dict.fromkeys(("vali", "valid", "validate", "validation", "eval", "evaluation", "dev"), "val"),
    "training": "train",
    "testing": "test",
    **dict.fromkeys(("accuracy", "accurancy", "accu", "accy", "accur"), "acc"),
    "error": "err",
    "losses": "loss",
    "rew": "reward",
    "rewards": "reward",
}
_LOWER_IS_BETTER = frozenset(
    "loss err ppl perplexity wer cer eer der mse mae rmse nll fid bpb bpc bpd lpips mape xent crossentropy".split()
)
_HIGHER_IS_BETTER = frozenset(
    "acc f1 auc auroc bleu rouge rougel map ap miou iou dice psnr ssim sdr snr precision prec recall reward "
    "return top ndcg mrr em passrate".split()
)
# Each field's own measures. They give way to the common ones above, as in `acc_per_ter`. A word that also names a
# setting or is plain English, such as `kl`, `margin` or `success`, is none: it counts only within a phrase below.
_RARER_LOWER = frozenset(
    """
    ber ter ser fer jer mer wil uer ler ker cpwer tcpwer mindcf dcf mcd lsd fad
    kid sfid fvd kvd fdd cmmd niqe brisque dists ergas nmse nrmse rmsle msle smape mase wape crps medae
    ece brier regret hd hausdorff assd chamfer epe aepe mpjpe nme ade fde minade minfde absrel silog nlpd logloss
    mlogloss merror rmsd
    """.split()
)
_RARER_HIGHER = frozenset(
    """
    pesq stoi estoi sisdr sisdri sisnr sisnri sdri snri nsdr utmos dnsmos visqol uar
    sacrebleu chrf meteor cider spice bleurt bertscore rougelsum mcc matthews pearson pearsonr spearman spearmanr
    correlation pcc plcc srcc srocc ccc rankone kendall kappa qwk uas las
    exactmatch fscore chunkf fmeasure fbeta rsquared
    auprc aupr rocauc prauc gauc sensitivity specificity bacc cindex hitrate dcg nmi ari
    giou ciou mdice macc aacc fwiou jaccard dsc dicescore pq nds mota hota pck oks msssim vmaf clipscore inceptionscore
    successrate winrate
    """.split()
)
# Measures that are spelled in several words, and the one word that stands for each.
_PHRASES = {
    "exactmatch": "exact match",
    "fscore": "f score|f measure|idf1|hmean",
    "mrr": "reciprocal rank",
    "rsquared": r"r2(?!\d)|r squared",
    "dicescore": "dice coeff?(?:icient)?",
    "cindex": "c index|concordance",
    "hitrate": "hit (?:rate|ratio)|(?:hits?|hr|r|p)(?=@|_at_)",
    "clipscore": "clip score",
    "inceptionscore": "inception score",
    "absrel": "abs rel",
    "successrate": "success (?:rate|mean|once)|(?:(?<=mean.)|(?<=avg.)|(?<=eval.)|(?<=test.))success",
    "winrate": "win rate|battle won",
    "return": "(?<=ep.)ret|(?<=[_/])returns|returns(?=[_/])",
    "reward": "eprew(?:mean)?",
    "acc": "accuracies",
    "miou": "mean io?u",
    "map": "mean (?:ap|average precision)",
    "chunkf": "fb1",
    "rankone": r"rank-1(?!\d)|(?<=cmc.)1(?!\d)",
    # These say less surely that data is held out, so they make no metric sure.
    "test": "held out|hold out|inference|(?:te|ts|tst)(?=.(?:loss|acc|err|f1|auc|iou|dice|mse|mae|rmse))",
    "val": "(?:va|vl|vld)(?=.(?:loss|err|mse|mae|rmse))|(?:v|va|vl|vld)(?=.(?:acc|f1|auc|iou|dice))",
}
_PHRASE = "(?<![a-z])(?:{})(?![a-z])".format(
    "|".join(f"(?P<{word}>{phrase.replace(' ', '[ _/-]?')})" for word, phrase in _PHRASES.items())
)
_COMMON = _LOWER_IS_BETTER | _HIGHER_IS_BETTER
_MEASURES = _COMMON | _RARER_LOWER | _RARER_HIGHER
_CAMEL = re.compile(r"(?<=[a-z]{2})(?=[A-Z])|(?<=[a-z])(?=[A-Z][a-z])")
_QUALIFIERS = frozenset(
    "train val test total lm avg mean running batch step epoch end iter inner ema overall values".split()
)
# With one of these, `loss` names a setting or a record so far, not the measurement.
_DERIVED = frozenset("scale scaler weight weights coef factor lambda thresh best min max std var neg negative".split())
_OF_THE_DATA = _DERIVED | frozenset(
    "size split ratio frac fraction percent percentage pct portion proportion rate prob p len length num count samples "
    "interval every freq frequency check limit batch batches step steps epoch epochs lr thr threshold mean "
    "usage gpu cpu tokens pixels points".split()
)
# After a measure, these make the value that of something else.
_ABOUT_A_MEASURE = _DERIVED | frozenset(
    """
    from by than to increase increased decrease decreased improved improvement drop dropped change changed diff
    difference delta gap gain threshold target goal tolerance limit bound margin function fn type size count number
    ratio rate interval alpha beta gamma not should must will exceeds exceeded above below
    """.split()
)
# Words that as often name something else, so that they only suggest a measure. The likelier come first.
_HINTS: tuple[tuple[Goal, str], ...] = (
    ("max", "fitness|utility|wins?|profit|success|solved|(?:avg_|mean_)?ep_r"),
    ("min", "costs?|objective|obj|tot|criterion|crit|l"),
    ("min", r"l1|l2|recons?|reconstruction|rec|ce|bce|xe|residual|res|distortion"),
)
_OF_SAMPLING = ({"top", "k"}, {"top", "p"})
# `CELoss`, `LossPi`, `logloss`, `testacc` and `mF1`.
_GLUED_MEASURE = re.compile(
    r"(?<=[A-Za-z])(?=Loss|CrossEntropy)|(?<=[Ll]oss)(?=[A-Z])|(?<=[a-z])(?<!\bg)(?=loss)|(?<=[a-z]{2})(?=acc(?![a-z]))"
    r"|(?i:(?<=train)|(?<=val)|(?<=valid)|(?<=test)|(?<=dev))(?=accuracy)|(?<=[a-z])(?=F1(?!\d))"
)
_GLUED_MEAN = re.compile(r"(?:mean|avg)([a-z]+)|([a-z]+)(?:mean|avg)")
_BOOKKEEPING = frozenset(
    "time timestamp wall walltime elapsed duration eta date runtime dt sec second seconds ms speed throughput "
    "mem memory ram rank pid wps ups fps tps mfu tflops".split()
)


def word_set(text: str) -> frozenset[str]:
    """The words of a text."""
    return frozenset(text.split())


@lru_cache(maxsize=1 << 15)
def words(name: str) -> frozenset[str]:
    """`val/Acc@1` and `valid_accuracy1` have the same words."""
    name = name if name.isascii() else in_english(name)
    text = re.sub(r"pass(?=@?\d)", "passrate ", _GLUED_MEASURE.sub(" ", name).lower())
    parts = re.findall(r"f1|[^\W\d_]+|\d+", text)
    return frozenset(_SYNONYMS.get(part, part) for part in parts) - {DEFAULT_STREAM}


@lru_cache(maxsize=1 << 15)
def terms(name: str) -> frozenset[str]:
    """Its words, with camel case split and phrases joined: `AverageEpRet` has those of `average_return`."""
    text = re.sub("[A-Za-z]+", lambda run: run[0] if run[0].lower() in _MEASURES else _CAMEL.sub(" ", run[0]), name)
    return words(re.sub(_PHRASE, lambda found: f" {found.lastgroup} ", text.lower()))


@lru_cache(maxsize=1 << 15)
def goal_of(name: str) -> Goal | None:
    """The direction of a well-known metric, or None when the name does not settle it."""
    found = words(name)
    if not found & _COMMON or "dicescore" in terms(name):
        found = terms(name)
    if found & (_DERIVED - {"best", "min", "max"}) or found & {"gain", "reduction", "improvement", "inv"}:
        return None
    lower, higher = found & _LOWER_IS_BETTER, found & _HIGHER_IS_BETTER
    if not lower and not higher:
        lower, higher = found & _RARER_LOWER, found & _RARER_HIGHER
    if lower and higher - {"top"}:
        return "min" if "loss" in lower else None
    return "min" if lower else "max" if higher else None


@lru_cache(maxsize=1 << 15)
def is_common_measurement(name: str) -> bool:
    """Whether a name is plainly that of a measure which every field knows."""
    found = words(name)
    return bool(found & _COMMON or "score" in found) and not found & _DERIVED and found not in _OF_SAMPLING


@lru_cache(maxsize=1 << 15)
def is_measurement(name: str) -> bool:
    """Whether a name is that of a known measure of a model, and not a setting or a record such as `best_acc`."""
    if is_common_measurement(name):
        return True
    found = terms(name)
    return bool(found & _MEASURES) and not found & (_DERIVED | _BOOKKEEPING) and found not in _OF_SAMPLING


def hint_in(name: str) -> tuple[int, Goal] | None:
    """How weakly a name that is no known measure's suggests one, and which way that would be better."""
    parts = [name.lower(), *re.findall(r"[a-z]+\d*", _CAMEL.sub(" ", name).lower())]
    if (glued := _GLUED_MEAN.fullmatch(parts[0])) and (goal := goal_of(glued[1] or glued[2])):
        return 0, goal
    found = ((rank, goal) for rank, (goal, hints) in enumerate(_HINTS) if any(re.fullmatch(hints, p) for p in parts))
    return next(found, None)


def measures_in(name: str) -> frozenset[str]:
    """What a name measures, whatever it is measured on: `acc` for `val_accuracy` and for `Top-1`."""
    return frozenset("acc" if word in ("top", "prec") else word for word in terms(name) & (_MEASURES | {"score"}))


def is_loss(name: str) -> bool:
    """Whether a name is that of any loss, whole or partial. `loss_scale` is none."""
    return "loss" in words(name) and not words(name) & _DERIVED


def is_main_loss(name: str) -> bool:
    """Whether it is the loss as a whole, such as `val_loss` or `total_loss`, and not a term such as `kl_loss`."""
    return words(name) - _QUALIFIERS == {"loss"}


def is_held_out(name: str) -> bool:
    """Whether a name says validation or test, in any of their spellings."""
    return bool(words(name) & {"val", "test"})


def is_unknown_score(name: str) -> bool:
    """Whether a name such as `val_foo` is of held-out data, and says nothing against being a measure of it."""
    found = terms(name)
    return is_held_out(name) and len(found) > 1 and not found & _OF_THE_DATA and not is_bookkeeping(name)


def is_about_a_measure(description: str) -> bool:
    """Whether such words after a measure's name speak of its change, its setting or its limit."""
    return bool(words(description) & _ABOUT_A_MEASURE)


def is_described(name: str) -> bool:
    """Whether it has words in square brackets, as a name does that was only gleaned from a sentence."""
    return bool(re.search(r"\[[^\W\d]\w*\]$", name))


def unnamed_column(place: int) -> str:
    """What a line's first, second or later number is called where the log gives it no name."""
    return f"{_UNNAMED}{place}"


def is_unnamed(name: str) -> bool:
    """Whether it is such a name."""
    return name.startswith(_UNNAMED) and name.removeprefix(_UNNAMED).isdigit()


def may_mean_the_same(name: str, better: str) -> bool:
    """Whether `name` can be a looser spelling of `better`, as `Acc@1` is of `val_top1`.

    `val_loss` is none of `best_val_loss` or `val_recon_loss`, however long their values agree.
    """
    is_same_data = bool(phase_of(name)) == bool(phase_of(better)) or not (phase_of(name) or "train" in terms(name))
    return is_same_data and _core(name) == _core(better)


@lru_cache(maxsize=1 << 15)
def _core(name: str) -> frozenset[str]:
    found = terms(name) - (_QUALIFIERS - {"ema"}) - {"1", "average", "charts", "scalars"}
    if "top" in found:
        found = found - {"top"} | (frozenset() if "err" in found else {"acc"})
    if found >= {"learning", "rate"}:
        found = found - {"learning", "rate"} | {"lr"}
    return frozenset("ppl" if word == "perplexity" else word for word in found)


def phase_of(name: str) -> Literal["val", "test"] | None:
    """Which held-out data a name speaks of, if any."""
    found = terms(name)
    return "val" if "val" in found else "test" if "test" in found else None


@lru_cache(maxsize=1 << 15)
def is_bookkeeping(name: str) -> bool:
    """Whether a name is that of a clock or a gauge.

    Those differ between ranks and between the rows of one step, so they prove no restart.
    """
    return bool(words(name) & _BOOKKEEPING or words(name) == {"step", "avg"}) and not is_measurement(name)
