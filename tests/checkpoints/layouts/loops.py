"""Hand-written loops."""

from tests.checkpoints.layouts.building import (
    ACC,
    ACCELERATE,
    BEST,
    CUT,
    EPOCHS,
    LAST,
    LOSS,
    NONE,
    PT,
    ST,
    STEPS,
    USUAL,
    add,
    case,
    epoch_line,
    expect,
    step_line,
    usual,
)


@case(*USUAL)
def loop_score_in_name(run, how):
    saved = []
    for index, epoch, killed in run.saves(EPOCHS, how):
        epoch_line(run, index, epoch)
        saved.append(run.put(f"model_epoch{epoch}_acc{ACC[index]:.2f}.pt", CUT if killed else PT))
    return usual(how, saved, [run.put("best.pt"), run.put("last.pt")])


@case(*USUAL)
def loop_size_in_name(run, how):
    saved = []
    for index, step, killed in run.saves(STEPS, how):
        step_line(run, index, step)
        saved.append(run.put(f"ckpt_1.5B_step{step}.pt", CUT if killed else PT))
    return usual(how, saved)


@case("last", "killed")
def loop_model_and_optimizer(run, how):
    saved = []
    for index, step, killed in run.saves(STEPS, how):
        step_line(run, index, step)
        saved.append(
            [
                run.put(f"model_{step}.pt"),
                run.put(f"ema_{step}.pt"),
                run.put(f"optimizer_{step}.pt", CUT if killed else PT),
            ]
        )
    return usual(how, saved)


@case("resnet50", "gpt2")
def loop_digit_in_name(run, how):
    saved = []
    for index, epoch, _ in run.saves(EPOCHS):
        run.log(f"Epoch {epoch}/4 step {100 * epoch} train_loss {3 - index / 4} val_loss {LOSS[index]}")
        saved.append(run.put(f"resnet50_epoch_{epoch}.pth" if how == "resnet50" else f"gpt2_step{100 * epoch}.pt"))
    return usual("last", saved)


@case()
def loop_rate_in_name_best(run):
    saved = []
    for index, epoch, _ in run.saves(EPOCHS):
        epoch_line(run, index, epoch)
        saved.append(run.put(f"model_lr1e-3_epoch{epoch}.pt"))
    return usual("best", saved)


@case()
def loop_best_runs(run):
    saved = []
    for shift in (0, 1):
        run.name = f"lr{shift}"
        for index, epoch, _ in run.saves(EPOCHS):
            run.log(f"Epoch {epoch}/4 train_loss {3 - index / 4} val_loss {LOSS[index] + shift}")
        saved.append([run.put("best.pt"), run.put("last.pt")])
    return expect("keep_best_runs = 1", saved[:1], saved[1:])


@case("done", "unfinished")
def loop_keep_none(run, how):
    saved = []
    for index, epoch, _ in run.saves(EPOCHS[: 4 if how == "done" else 3]):
        epoch_line(run, index, epoch)
        saved.append(run.put(f"model_epoch{epoch}.pt"))
    going = len(saved) - (how != "done")
    return expect(NONE, [run.put("best.pt"), saved[going:]], saved[:going])


@case()
def loop_evaluated_one_folder(run):
    """Someone wrote an evaluation into the first checkpoint."""
    saved = []
    for index, step, _ in run.saves(STEPS):
        step_line(run, index, step)
        saved.append(run.tree(f"step_{step}", ACCELERATE | ({} if index else {"eval.json": "{}"})))
    return expect(LAST, saved[3:], saved[1:3])


def _variants(run, pattern, values):
    """One script trains a model for each value in turn, into one folder. Each model's last save must stay."""
    saved = []
    for value in values:
        for index, step, _ in run.saves(STEPS):
            step_line(run, index, step)
            last = run.put(pattern.format(value, step))
        saved.append(last)
    return expect(LAST, saved)


for _name, _pattern, _values in (
    ("decimal_rates", "model_lr{}_step{}.pt", ("0.1", "0.01")),
    ("exponent_rates", "model_lr{}_step{}.pt", ("1e-3", "1e-4")),
    ("folds", "fold{}_step{}.pt", (0, 1)),
):
    add(f"variants_{_name}", _variants, _pattern, _values)


def _not_a_series(run, names):
    for index, epoch, _ in run.saves(EPOCHS):
        epoch_line(run, index, epoch)
    return expect(LAST, [run.put(name, ST if name.endswith("safetensors") else PT) for name in names])


for _name, _pattern, _values in (
    ("fold", "fold_{}.pt", range(5)),
    ("seed", "model_seed{}.pt", (1, 2, 3)),
    ("layer", "layer_{}.pt", range(4)),
    ("shard", "shard_{}.pt", range(4)),
    ("embeddings", "embeddings_{}.pt", (1, 2, 3)),
    ("task", "task_{}.pt", (1, 2, 3)),
    ("rank", "rank_{}.pt", range(4)),
    ("safetensors_shards", "model-0000{}-of-00003.safetensors", (1, 2, 3)),
    ("fold_after_number", "model_{}_fold.pt", range(5)),
    ("bits", "model_{}bit.pt", (2, 4, 8)),
    ("depths", "model_{}layers.pt", (2, 4, 6)),
    ("rates", "model_lr1e-{}.pt", (2, 3, 4)),
    ("ensemble", "model_{}/model.safetensors", range(4)),
    ("model_sizes", "model_{}M.pt", (125, 350, 760)),
):
    add(f"not_a_series_{_name}", _not_a_series, [_pattern.format(value) for value in _values])


def _loop(run, how, patterns):
    """The names of one save, in the order of writing. A kill cuts the last of them, or comes just before it."""
    saved, total = [], 10 if how.startswith("killed") else 4
    for index, epoch, killed in run.saves(EPOCHS, how):
        run.log(f"Epoch {epoch}/{total} step {100 * epoch} train_loss {3 - index / 4} val_loss {LOSS[index]}")
        *first, last = (pattern.format(epoch=epoch, step=100 * epoch) for pattern in patterns)
        saved.append([run.put(name) for name in first])
        if not killed or how == "killed":
            saved[-1].append(run.put(last, CUT if killed else PT))
    return usual(how, saved)


_IN_PARTS = (*USUAL, "none", "killed_between_parts")
for _name, _patterns, _endings in (
    ("resnet50", ["resnet50_epoch_{epoch}.pth"], ("best", "killed", "none")),
    ("gpt2", ["gpt2_step{step}.pt"], ("best", "killed", "none")),
    ("rate_in_name", ["model_lr1e-3_epoch{epoch}.pt"], ("last", "killed", "none")),
    ("size_in_name", ["ckpt_1.5B_step{step}.pt"], ("none",)),
    ("model_and_optimizer", ["model_{step}.pt", "optimizer_{step}.pt"], ("best", "none", "killed_between_parts")),
    ("gan", ["G_{step}.pth", "D_{step}.pth"], _IN_PARTS),
    ("ranks", [f"ckpt_step{{step}}_rank{rank}.pt" for rank in range(4)], _IN_PARTS),
    (
        "jiant",
        [f"{kind}_state_pretrain_epoch_{{epoch}}.th" for kind in ("model", "training", "task", "metric")],
        _IN_PARTS,
    ),
):
    for _how in _endings:
        add(f"loop_{_name}_{_how}", _loop, _how, _patterns)


def _in_turn(run, how, pattern, values):
    """Two models in one folder and one log. The first is at its best in its second save, the other in its third."""
    models = []
    for value, losses in zip(values, (LOSS, (2.6, 2.1, 1.6, 2.3)), strict=True):
        saved = []
        for index, step, killed in run.saves(STEPS, how if models else "last"):
            run.log(f"step {step} train_loss {3 - index / 4} val_loss {losses[index]}")
            saved.append(run.put(pattern.format(value, step), CUT if killed else PT))
        models.append(saved)
    first, second = models
    if how == "best":
        # Which rows are whose is arguable, so all may stay.
        return expect(BEST, [first[1], first[3], second[2], second[3]])
    newest = 2 if how == "killed" else 3
    return expect(LAST, [first[3], second[newest]], [first[:3], second[:newest]])


for _name, _pattern, _values in (
    ("folds", "fold{}_step{}.pt", (0, 1)),
    ("seeds", "model_seed{}_step{}.pt", (1, 2)),
    ("rates", "model_lr{}_step{}.pt", ("0.1", "0.01")),
):
    for _how in USUAL:
        add(f"in_turn_{_name}_{_how}", _in_turn, _how, _pattern, _values)
