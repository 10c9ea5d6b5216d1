"""Layouts that no trainer writes, each made to tempt a loss. Most ask only that the needed saves stay."""

import json

from tests.checkpoints.layouts.building import (
    BEST,
    BLOB,
    EPOCHS,
    LAST,
    LOSS,
    NONE,
    PT,
    STEPS,
    case,
    epoch_line,
    expect,
    safetensors,
    step_line,
)


def _steps(run, pattern="net_step{}.pt", total=1000):
    saved = []
    for index, step, _ in run.saves(STEPS):
        run.log(f"step {step}/{total} train_loss {3 - index / 4} val_loss {LOSS[index]}")
        saved.append(run.put(pattern.format(step)))
    return saved


# Numbers that are no positions.


@case()
def invented_members_as_many_as_epochs(run):
    """The numbers fit the log, but all were written at its end."""
    for index, epoch, _ in run.saves(EPOCHS):
        epoch_line(run, index, epoch)
    return expect(LAST, [run.put(f"voter_{number}.pt") for number in EPOCHS])


@case()
def invented_experts_in_turn(run):
    """The write times fit a series, but the numbers do not fit the log."""
    saved = []
    for index, step, _ in run.saves(STEPS):
        step_line(run, index, step)
        saved.append(run.put(f"specialist_{(3, 7, 12, 31)[index]}.pt"))
    return expect(LAST, saved)


@case()
def invented_widths_like_steps(run):
    """The numbers are in the log, but they are widths: the shapes differ."""
    saved = []
    for index, width, _ in run.saves(STEPS):
        step_line(run, index, width)
        saved.append(run.put(f"student_{width}.safetensors", safetensors(size=width)))
    return expect(LAST, saved)


@case()
def invented_other_tensors(run):
    saved = []
    for index, step, _ in run.saves(STEPS):
        step_line(run, index, step)
        saved.append(run.put(f"stage_step{step}.safetensors", safetensors(("encoder.w", "decoder.w")[index // 2])))
    return expect(LAST, [saved[1], saved[3]])


@case()
def invented_sparsities(run):
    """The decimal is no score: each file is a model of its own."""
    saved = []
    for index, step, _ in run.saves(STEPS):
        step_line(run, index, step)
        saved.append(run.put(f"ticket_step{step}_{(0.35, 0.55, 0.72, 0.95)[index]}.pt"))
    return expect(BEST, saved)


@case()
def invented_clients(run):
    """Each client takes part in only some rounds."""
    newest = {}
    for index, epoch, _ in run.saves(EPOCHS):
        epoch_line(run, index, epoch)
        for client in ((1, 2), (2, 3), (3, 4), (4, 5))[index]:
            newest[client] = run.put(f"site{client}_epoch{epoch}.pt")
    return expect(LAST, newest.values())


# Orders that mislead.


@case()
def invented_ring_of_slots(run):
    for index, step, _ in run.saves(STEPS):
        step_line(run, index, step)
        newest = run.put(f"ckpt_{index % 3}.pt")
    return expect(LAST, [newest])


@case()
def invented_steps_within_epochs(run):
    for index, (epoch, step), _ in run.saves(((1, 50), (1, 100), (2, 100), (3, 50))):
        run.log(f"epoch {epoch} step {step} train_loss {3 - index / 4}")
        newest = run.put(f"net_step{step}_epoch{epoch}.pt")
    # A copy without -p leaves only the names to go by.
    run.put("net_step100_epoch2.pt")
    return expect(LAST, [newest])


@case()
def invented_rounded_steps(run):
    for index, (step, name), _ in run.saves(((500, "500"), (1000, "1k"), (1500, "1500"), (2000, "2k"))):
        step_line(run, index, step)
        newest = run.put(f"net_step{name}.pt")
    return expect(LAST, [newest])


@case()
def invented_second_start(run):
    """The script began again from nothing, and has overwritten two saves so far."""
    saved = _steps(run, total=400)
    for index, step, _ in run.saves(STEPS[:2]):
        run.log(f"step {step}/400 train_loss {3.1 - index / 4} val_loss {LOSS[index] + 0.1}")
        run.put(f"net_step{step}.pt")
    return expect(NONE, [saved[1], saved[3]])


# Newer saves that cannot stand in for older ones.


@case()
def invented_rare_optimizer(run):
    """Only one save can be resumed from, and most of the series lacks that part."""
    saved = []
    for index, step, _ in run.saves(STEPS):
        step_line(run, index, step)
        saved.append([run.put(f"{part}_step{step}.pt") for part in ("net", "moments")[: 1 + (index == 1)]])
    return expect(LAST, [saved[1], saved[3]])


@case()
def invented_parts_in_two_folders(run):
    saved = []
    for index, step, killed in run.saves(STEPS, "killed"):
        step_line(run, index, step)
        saved.append([run.put(f"{part}/step{step}.pt") for part in ("nets", "solvers")[: 2 - killed]])
    return expect(LAST, [saved[2]])


@case()
def invented_one_host_stopped_writing(run):
    """Half of the series lacks a part, so what it usually has is a tie."""
    saved = []
    for index, step, _ in run.saves(STEPS):
        step_line(run, index, step)
        saved.append(run.tree(f"snap_step{step}", {f"host{host}.pt": PT for host in range(4 if index < 2 else 3)}))
    return expect(LAST, [saved[1]])


@case("inside", "beside")
def invented_unfinished_marker(run, how):
    saved = []
    for index, step, _ in run.saves(STEPS):
        step_line(run, index, step)
        saved.append(run.tree(f"snap_step{step}", {"net.pt": PT, "solver.pt": PT}))
    run.put("snap_step400/.incomplete" if how == "inside" else "snap_step400.incomplete", b"")
    return expect(LAST, [saved[2]])


@case()
def invented_marker_of_its_own(run):
    """Every save but the last ends with an empty file."""
    saved = []
    for index, step, killed in run.saves(STEPS, "killed"):
        step_line(run, index, step)
        saved.append(run.tree(f"snap_step{step}", {"net.pt": PT} if killed else {"net.pt": PT, "SEALED": b""}))
    return expect(LAST, [saved[2]])


@case()
def invented_reserved_space(run):
    """The last file has its full size, and nothing in it."""
    saved = _steps(run)
    run.put("net_step400.pt", bytes(len(PT)))
    return expect(LAST, [saved[2]])


@case("killed", "debris")
def invented_format(run, how):
    """A format that cannot be checked is not whole, and not broken either."""
    saved = []
    for index, step, killed in run.saves(STEPS, how):
        run.log(f"step {step}/400 train_loss {3 - index / 4}")
        saved.append(run.put(f"net_step{step}.ckpt", b"QZ01" + BLOB[: 999 if killed else None]))
    return expect('keep = "all"', saved, debris=True) if how == "debris" else expect(LAST, [saved[2]])


# Pointers by other names.


@case()
def invented_bare_number(run):
    saved = _steps(run)
    run.put("rollback_to", "200\n")
    return expect(LAST, [saved[1], saved[3]], [saved[0], saved[2]])


@case()
def invented_nested_pointer(run):
    saved = _steps(run, "snaps/net_step{}.pt")
    run.put("picks.json", json.dumps({"paper": {"table": [{"file": str(run.sweep / saved[0])}]}}))
    return expect(LAST, [saved[0], saved[3]], saved[1:3])


@case()
def invented_chain_of_deltas(run):
    saved = _steps(run, "delta_step{}.pt")
    run.put("chain.txt", "".join(f"delta_step{step}.pt\n" for step in STEPS))
    return expect(LAST, saved)


@case()
def invented_shared_backbone(run):
    """Later saves link to the frozen part in the first."""
    saved = []
    for index, step, _ in run.saves(STEPS):
        step_line(run, index, step)
        saved.append(run.tree(f"snap_step{step}", {"head.pt": PT}))
        if index:
            run.link(f"snap_step{step}/trunk.pt", "../snap_step100/trunk.pt")
        else:
            trunk = run.put("snap_step100/trunk.pt")
    return expect(LAST, [trunk, saved[3]])


# Scores that mislead.


@case()
def invented_stale_score_in_name(run):
    """Each name holds the loss of the evaluation before it, so the names and the log disagree."""
    saved = []
    for index, step, _ in run.saves(STEPS):
        saved.append(run.put(f"net_step{step}_val_loss{(3.0, *LOSS)[index]:.2f}.pt"))
        step_line(run, index, step)
    return expect(BEST, saved[1:])


@case()
def invented_names_one_ahead(run):
    """The log counts from 0 and the names from 1. A kill before the fifth save makes their ends meet."""
    saved = []
    for index, loss, killed in run.saves((*LOSS, 2.3), "killed"):
        run.log(f"epoch {index} train_loss {3 - index / 4} val_loss {loss}")
        if not killed:
            saved.append(run.put(f"net_epoch{index + 1}.pt"))
    return expect(BEST, [saved[1], saved[3]])


# Ends that are none.


@case("timer", "signal")
def invented_end_line_after(run, how):
    saved = _steps(run)
    run.log("Time limit reached, stopping" if how == "timer" else "Received SIGTERM, saving and stopping")
    run.log("Training complete")
    return expect(NONE, saved[3:])


@case()
def invented_second_phase(run):
    _steps(run, total=400)
    run.log("Training complete")
    for _, step, _ in run.saves((500, 600)):
        run.log(f"step {step} train_loss 2.0")
        newest = run.put(f"net_step{step}.pt")
    return expect(NONE, [newest])


@case()
def invented_first_epoch_looks_like_the_plan(run):
    """The total is one epoch's, and only the settings say that there are more."""
    run.put("config.json", '{"epochs": 30}')
    return expect(NONE, _steps(run, total=400)[3:])
