"""Names and places that only the log's pace shows to be a series, and the folders in which that would mislead."""

import os
import time

from tests.checkpoints.layouts.building import CUT, LAST, add, case, expect

ONLY_BEST = "keep_best = 1"
# A new best at the epochs 1, 2, 3, 5 and 6 of twelve. The accuracy has one at 1, 2, 4 and 9.
LOSSES = (2.91, 2.52, 2.13, 2.24, 1.85, 1.56, 1.67, 1.78, 1.89, 1.93, 2.04, 2.15)
ACCURACIES = (0.31, 0.42, 0.33, 0.54, 0.45, 0.46, 0.47, 0.48, 0.69, 0.51, 0.52, 0.53)
ALL, RECORDS = range(1, 13), (1, 2, 3, 5, 6)
STAMPED = "net_epoch_{epoch}_%Y-%m-%d_%H-%M-%S.pt"
NAMES = {
    "stamp": STAMPED,
    "stamp_first": "%Y_%m_%d_%H_%M_%S_net_{epoch}epochs.pt",
    "stamp_of_digits": "net_%Y%m%d%H%M%S_ep{epoch}.pt",
    "stamp_of_minutes": "ep{epoch}_%Y%m%d-%H%M.pt",
    "stamp_of_seconds": "net_epoch{epoch}_{now}.pt",
    "stamp_and_launch": "{launch}_epoch{epoch}_%Y%m%d_%H%M%S.pt",
    "two_counters": "net-{epoch}-{step}.pt",
    "final": "final_net/{epoch}_final_net.pt",
    "best": "net_best_epoch{epoch}.pt",
}
KINDS = ("stamp", "two_counters", "final", "best")


def train(run, name, saving=ALL, epochs=ALL, log="train.log", fresh=False, steps=100, line=None):
    """Returns the saves by epoch. With `fresh`, the log is overwritten."""
    saved, launch = {}, time.strftime("%Y%m%d_%H%M%S", time.localtime(run.now))
    if fresh:
        run.put(log, "")
    for epoch in epochs:
        run.now += 600
        loss = LOSSES[epoch - 1]
        run.log(line(epoch) if line else f"Epoch {epoch}/12 train_loss {3 - epoch / 8} val_loss {loss}", log)
        if epoch in saving:
            filled = name.format(epoch=epoch, step=steps * epoch, now=int(run.now), launch=launch, loss=loss)
            saved[epoch] = run.put(time.strftime(filled, time.localtime(run.now)))
    return saved


def all_but(saved, *kept, more=(), retention=ONLY_BEST, **settings):
    going = [path for epoch, path in saved.items() if epoch not in kept]
    return expect(retention, [*(saved[epoch] for epoch in kept), *more], going, **settings)


def nothing_goes(*saved, retention=LAST):
    return expect(retention, [path for each in saved for path in each.values()])


def lose_times(run, gap):
    """As `cp -r` does, in the order of the numbers, which is the most misleading."""
    files = sorted((path for path in run.sweep.rglob("*") if path.is_file()), key=lambda path: path.stat().st_mtime)
    for place, path in enumerate(files):
        os.utime(path, (run.now + 86400 + gap * place,) * 2)


def copy(run, path, name):
    """As `cp -p` does."""
    written, copied = (run.sweep / path).stat().st_mtime, run.put(name)
    os.utime(run.sweep / copied, (written, written))
    return copied


def _one_training(run, kind):
    return all_but(train(run, NAMES[kind]), 6, *[12] * (kind == "best"))


def _killed(run, kind):
    saved = train(run, NAMES[kind], epochs=range(1, 12))
    written = (run.sweep / saved[11]).stat().st_mtime
    (run.sweep / saved[11]).write_bytes(CUT)
    os.utime(run.sweep / saved[11], (written, written))
    return all_but(saved, 6, 10, 11)


def _shorter_rerun(run, kind):
    """It overwrites the log, and has not come far."""
    first = train(run, NAMES[kind])
    return nothing_goes(first, train(run, NAMES[kind], epochs=(1, 2, 3), fresh=True, steps=50))


def _rerun_that_saves_nothing(run, kind):
    first = train(run, NAMES[kind])
    train(run, "", saving=(), fresh=True)
    return nothing_goes(first)


def _trainings_of_rising_length(run, kind):
    """Each saves once, at its end, and overwrites the log."""
    lengths = (3, 6, 9, 12)
    return nothing_goes(*(train(run, NAMES[kind], [n], range(1, n + 1), fresh=True) for n in lengths))


def _trainings_that_keep_one_each(run, kind):
    return nothing_goes(*(train(run, NAMES[kind], [n], fresh=True) for n in (2, 4, 6, 8)))


def _copied(run, kind, gap):
    saved = train(run, NAMES[kind], range(1, 7))
    lose_times(run, gap)
    return nothing_goes(saved)


def _copied_whole(run, kind):
    saved = train(run, NAMES[kind])
    lose_times(run, 0.01)
    return nothing_goes(saved)


def _users_copy(run, kind, renamed):
    saved = train(run, NAMES[kind], line=lambda n: f"Epoch {n}/12 step {n}00 val_loss {LOSSES[n - 1]}")
    name = saved[3].removeprefix("run/").removesuffix(".pt")
    return expect(ONLY_BEST, [saved[6], copy(run, saved[3], renamed.format(name))])


for _kind in NAMES:
    add(f"paced_{_kind}", _one_training, _kind)
for _kind in KINDS:
    for _build in (
        _killed,
        _shorter_rerun,
        _rerun_that_saves_nothing,
        _trainings_of_rising_length,
        _trainings_that_keep_one_each,
        _copied_whole,
    ):
        add(f"paced_{_kind}{_build.__name__}", _build, _kind)
    add(f"paced_{_kind}_copied_slowly", _copied, _kind, 5)
for _kind in (*KINDS, "stamp_first"):
    for _renamed in ("{}_paper.pt", "{}_mine.pt", "mine/{}.pt", "{}_2.pt"):
        add(f"paced_{_kind}_copy_{_renamed}", _users_copy, _kind, _renamed)


@case()
def paced_stamp_with_an_optimizer(run):
    saved = train(run, STAMPED)
    states = {n: copy(run, path, path.replace("run/net", "optimizer")) for n, path in saved.items()}
    return all_but({n: [saved[n], states[n]] for n in ALL}, 6)


@case("overwritten", "appended")
def paced_stamp_whole_rerun(run, how):
    first = train(run, STAMPED)
    second = train(run, STAMPED, fresh=how == "overwritten")
    return expect(ONLY_BEST, [*first.values(), second[6]])


@case()
def paced_stamp_two_trainings_at_once(run):
    began, first = run.now, train(run, STAMPED)
    run.now = began + 250
    return nothing_goes(first, train(run, STAMPED, fresh=True))


@case()
def paced_stamp_after_a_pause(run):
    first = train(run, STAMPED, epochs=range(1, 7))
    run.now += 7200
    return all_but(train(run, STAMPED, epochs=range(7, 13)), 7, 12, more=first.values())


@case()
def paced_stamp_of_each_launch(run):
    """Short trainings in a row, whose lengths make it look like one."""
    saved = {}
    for length in (9, 10, 11, 12):
        name = time.strftime(f"net_epoch{length}_%Y%m%d_%H%M%S.pt", time.localtime(run.now))
        run.now += 10 * length
        run.put("train.log", "".join(f"Epoch {n}/{length} val_loss {LOSSES[n - 1]}\n" for n in range(1, length + 1)))
        saved[length] = run.put(name)
    return nothing_goes(saved)


@case()
def paced_two_counters_two_batch_sizes(run):
    return nothing_goes(train(run, NAMES["two_counters"]), train(run, NAMES["two_counters"], fresh=True, steps=70))


@case()
def paced_two_counters_along_steps(run):
    saved = train(run, NAMES["two_counters"], line=lambda n: f"step {n}00 val_loss {LOSSES[n - 1]}")
    return all_but(saved, 6, 12)


@case()
def paced_best_at_each_record(run):
    return all_but(train(run, NAMES["best"], RECORDS), 6)


@case()
def paced_best_by_another_metric(run):
    """The run ranks by its loss, and the script's own best must stay too."""

    def line(n):
        return f"Epoch {n}/12 val_loss {LOSSES[n - 1]} val_acc {ACCURACIES[n - 1]}"

    saved = train(run, NAMES["best"], (1, 2, 4, 9), line=line)
    return all_but(saved, 9, sweep='metric = "val_loss"')


@case("best", "final")
def paced_some_renamed_by_hand(run, how):
    return nothing_goes(train(run, f"net_{how}_epoch{{epoch}}.pt", (2, 3, 5, 6, 9)))


@case("records", "all")
def paced_best_copied_from_a_series(run, how):
    saved = train(run, "net_epoch{epoch}.pt")
    copies = [copy(run, saved[n], f"net_best_epoch{n}.pt") for n in (RECORDS if how == "records" else ALL)]
    return all_but(saved, 6, more=copies)


@case("final/net_epoch{epoch}.pt", "backup_epoch{epoch}.pt")
def paced_kept_whole(run, name):
    return nothing_goes(train(run, name))


@case()
def paced_final_of_each_fold(run):
    """As many folds as epochs, and the log is the last fold's."""
    return nothing_goes(*(train(run, f"{n}_final_net.pt", [5], range(1, 6), fresh=True) for n in range(1, 6)))


def _unnumbered(n):
    return f"val\n{LOSSES[n - 1]}"


@case("once", "rerun")
def paced_score_after_val(run, how):
    name, settings = "net_epoch{epoch}_val{loss}.pt", 'metric = "val"\ngoal = "min"'
    saved = train(run, name, line=_unnumbered)
    if how == "once":
        return all_but(saved, 6, 12, sweep=settings)
    run.put("train.log", "".join(f"val\n0.{n}5\n" for n in range(1, 4)))
    return nothing_goes(saved, {n: run.put(f"net_epoch{n}_val0.{n}5.pt") for n in (1, 2, 3)}).but(sweep=settings)


@case("log/net_{step:05}.pt", "logs/checkpoints/step_{step}.pt")
def among_logs(run, name):
    log = name.partition("/")[0] + "/log.txt"
    saved = train(run, name, log=log, line=lambda n: f"step {n}00 val_loss {LOSSES[n - 1]}")
    return all_but(saved, 6, 12)


@case()
def among_logs_with_a_link(run):
    saved = train(run, "logs/epoch_{epoch}.pt")
    return all_but(saved, 2, 6, more=[run.link("logs/best.pt", "epoch_2.pt")])


@case()
def among_logs_copies(run):
    saved = train(run, "epoch_{epoch}.pt", log="logs/train.log")
    return all_but(saved, 6, more=[copy(run, saved[n], f"logs/epoch_{n}.pt") for n in ALL])


@case()
def among_logs_two_trainings(run):
    first, second = (train(run, f"logs/{name}_epoch{{epoch}}.pt", log=f"logs/{name}.log") for name in ("wide", "deep"))
    return expect(ONLY_BEST, [*first.values(), second[6]])


@case()
def among_logs_predictions(run):
    return nothing_goes(train(run, "logs/preds_epoch{epoch}.pt", log="logs/train.log"))
