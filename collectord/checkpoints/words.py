"""What the words in a checkpoint's name mean.

These lists only ever refute a claim or join parts. A word that is in none of them leaves the proof to the log and
the write times.
"""

import re
from functools import lru_cache


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


UNITS = {
    **dict.fromkeys(_set("step iter iteration it itr update upd batch ba"), "step"),
    **dict.fromkeys(_set("epoch ep e"), "epoch"),
}
# Before a unit, these make a setting of it: `warmup_step100`.
SETTINGS = _set("max min num n warmup total accum accumulation grad every decay")
SAVE = _set("checkpoint checkpoints ckpt ckpts ckp chkpt chkpts chkpnt chk cp snapshot snapshots snap save saves saved")
MODEL = _set("model models weights params net network state states dict global pytorch")
# What one save writes beside its model.
TRAINING_STATE = _set(
    "optimizer optimizers optim opt scheduler sched scaler rng random sampler dataloader trainer training extra"
)
PARTS = TRAINING_STATE | _set("ema g d generator discriminator actor critic")
USUAL = (
    SAVE | MODEL | PARTS | frozenset(UNITS) | _set("steps iters iterations updates epochs at train output outputs out")
)
# Before a number, these say which piece of one save a file is.
PIECES = _set("rank shard part gpu worker proc process node tp pp dp mp of")
# Before or after a number, these say which of several models a file is.
VARIANTS = _set("fold seed layer split trial run task chunk v version member expert client class lr wd bs stage block")
# These mark a copy that someone wanted.
KEPT = _set("keep kept best final backup bak copy old good paper release pretrained init initial submission export")
# Scripts put these in the names of whole series too.
SCRIPTS_MARKS = _set("best final")
DATA = _set(
    "feature features feats embedding embeddings pred preds prediction predictions sample samples data dataset "
    "datasets token tokens cache logits result results activations attention grads gradients history stats scores "
    "images imgs figures plots videos vis log logs wandb mlruns mlartifacts code src"
)

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_A-Za-z]+")


@lru_cache(maxsize=4096)
def words_in(text: str) -> frozenset[str]:
    """The words of a name in lower case, cut at signs, digits and capitals."""
    return frozenset(word.lower() for word in _WORD.findall(text))
