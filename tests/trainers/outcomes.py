"""What the scripted trainings score, and what pruning must leave as it was."""

from tests.support import collect, prune

AT_ONCE = 'min_age = "0s"\ntrash_for = "0s"\n'


def true_loss(step, best_at, floor):
    """The slopes differ so that no two steps share a score."""
    return floor + ((best_at - step) / 61 if step < best_at else (step - best_at) / 100)


def prune_now(root, retention, *arguments):
    prune(root, AT_ONCE + retention, *arguments)


def runs(root):
    return {name: entry["run"] for name, entry in collect(root).items()}


def _results(found):
    return {
        name: {
            "series": {stream: entry[stream] for stream in entry["run"]["axes"]},
            "best": entry["run"]["best"] and {**entry["run"]["best"], "checkpoint": None},
            **{field: entry["run"][field] for field in ("state", "progress", "params", "results")},
        }
        for name, entry in found.items()
    }


def prune_and_compare(root, retention):
    """Prunes, and checks that each run's results are as before, however they are read afterwards."""
    before = _results(collect(root))
    assert all(run["series"] and run["best"] for run in before.values()), before

    def compare(when, found):
        after = _results(found)
        assert after.keys() == before.keys(), f"{when}, the runs are {list(after)} and not {list(before)}"
        changes = [
            f"{name}: {field} was {was}, and is {after[name][field]}"
            for name, fields in before.items()
            for field, was in fields.items()
            if after[name][field] != was
        ]
        assert not changes, "\n".join([when, *changes])

    prune_now(root, retention)
    compare("after pruning", collect(root))
    compare("with --no-cache", collect(root, "--no-cache"))
    for path in (root / "sweep.json", *root.glob(".collectord/cursors*")):
        path.unlink()
    compare("without sweep.json and the cursors", collect(root))
