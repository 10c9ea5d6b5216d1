"""Invents a training script: how it names, saves, evaluates and logs. Only habits that real scripts have."""

import json

STEMS = "model ckpt checkpoint net weights snapshot state".split()
LABELS = "resnet50 gpt2 lr1e-3 lr0.001 1.5B bs32 v2 vit_b16 seed42 wd0.05 7b 224px 20260105".split()
VARIANTS = (
    ("fold", ("0", "1", "2")),
    ("fold", ("1", "2", "3")),
    ("seed", ("1", "2", "3")),
    ("seed", ("42", "123", "2024")),
    ("lr", ("0.1", "0.01", "0.001")),
    ("lr", ("1e-3", "1e-4", "1e-5")),
    ("split", ("0", "1", "2")),
)
SIBLINGS = (("model", "optimizer"), ("model", "ema", "optim"), ("G", "D"), ("actor", "critic"), ("net", "opt", "sched"))


def word(rng):
    return "".join(rng.choice("bdfgklmnprstvz") + rng.choice("aeiou") for _ in range(3))


def maybe(rng, chance, *options):
    return rng.choice(options) if rng.random() < chance else None


class Script:
    """Time passes in ticks, counted from 1. A tick is an epoch of `stride` steps, and gives one row of the log."""

    def __init__(self, rng):
        self._invent_rhythm(rng)
        self._invent_names(rng)
        self._invent_parts(rng)
        self._invent_log(rng)

    def __repr__(self):
        return " ".join(f"{name}={value!r}" for name, value in vars(self).items() if value not in (None, ""))

    def _invent_rhythm(self, rng):
        self.unit = rng.choice(("step", "epoch"))
        self.stride = rng.choice((10, 50, 100, 250, 391, 1000))
        self.save_every, self.eval_every = rng.choice([(1, 1)] * 6 + [(2, 2), (1, 2), (2, 1), (2, 1), (2, 3), (3, 1)])
        self.ticks = self.save_every * rng.randint(4, 6) + (rng.random() < 0.2)
        self.saves_at_end = rng.random() < 0.6
        self.best_only = rng.random() < 0.1
        self.patience = maybe(rng, 0.15, 2, 3)
        self.order = (
            "log, save" if self.best_only else rng.choice(("log, save",) * 2 + ("save, log", "log, save, eval"))
        )
        from_zero = 0.35 if self.unit == "epoch" else 0.12
        self.log_base = int(rng.random() > from_zero)
        self.name_base = self.log_base if rng.random() < 0.7 else int(rng.random() > 0.4)
        # `if epoch % 2 == 0`, on epochs that count from 0.
        self.phase = int(self.unit == "epoch" and not self.log_base and rng.random() < 0.5)
        self.counts_saves = not self.best_only and rng.random() < 0.06
        self.has_timer = not (self.best_only or self.counts_saves) and rng.random() < 0.15

    def _invent_names(self, rng):
        self.variant, values = maybe(rng, 0.22, *VARIANTS) or (None, (None,))
        self.values = values[: rng.randint(2, 3)]
        self.separator = rng.choice("__-" if self.variant else "____--.")
        self.stem = word(rng) if rng.random() < 0.4 else rng.choice(STEMS)
        self.label = maybe(rng, 0.35, *(label for label in LABELS if not self.variant or self.variant not in label))
        units = ("step", "step", "iter", "it", "steps") if self.unit == "step" else ("epoch", "epoch", "ep", "e")
        unit, glue = rng.choice(units), rng.choice(("", "", self.separator, "="))
        number = rng.choice(("{n}", "{n}", "{n:06d}" if self.unit == "step" else "{n:03d}"))
        self.counter = f"{number}{self.separator}steps" if unit == "steps" else unit + glue + number
        if self.counts_saves or rng.random() < 0.25:
            self.counter = number
        elif self.unit == "epoch" and rng.random() < 0.12:
            self.counter += f"{self.separator}step{glue}{{step}}"
        self.score = None
        if self.save_every % self.eval_every == 0 and self.separator != ".":
            scores = ("val_loss={val:.4f}", "valloss{val:.3f}", "loss{val:.2f}", "{val:.2f}", "acc{acc:.3f}")
            self.score = maybe(rng, 0.2, *scores, "loss{train:.4f}")
        tags = self.variant and [self.variant + "{}"] * 3 + [self.variant + self.separator + "{}"] * 2 + ["{}"]
        self.tag = tags and rng.choice(tags)
        self.tag_place = self.variant and rng.choice(("first", "middle", "middle", "last"))
        self.suffix = rng.choice((".pt", ".pt", ".pth", ".ckpt", ".bin", ".pth.tar", ".safetensors"))
        self.folder = rng.choice(("", "", "checkpoints/", "ckpts/", "out/models/", word(rng) + "/"))

    def _invent_parts(self, rng):
        self.shape = rng.choice(("file",) * 4 + ("siblings",) * 2 + ("ranks", "folder", "folder", "folder of ranks"))
        self.parts, self.marker, self.part_place = ("",), None, None
        if self.shape == "siblings":
            self.parts = maybe(rng, 0.85, *SIBLINGS) or (word(rng), word(rng))
            self.part_place = rng.choice(("stem", "last"))
        elif self.shape == "ranks":
            pattern = rng.choice(("rank{}", "rank_{}", "shard{}", "part{}", "gpu{}"))
            self.parts, self.part_place = tuple(map(pattern.format, range(rng.choice((2, 4))))), "last"
        elif self.shape != "file":
            self.parts = (rng.choice(("model.safetensors", "model.pt", word(rng) + ".pt")), "optimizer.pt")
            if self.shape == "folder of ranks":
                pattern = rng.choice(("rank{}.pt", "optim_rank_{:02d}.pt", "rank_{}/state.pt", "shard-{}.safetensors"))
                self.parts = (*self.parts[: rng.randint(0, 1)], *map(pattern.format, range(rng.choice((2, 4)))))
            self.marker = maybe(rng, 0.5, "DONE", ".complete", "_SUCCESS", "meta.json", word(rng) + ".json")
        self.temporary = maybe(rng, 0.35, "{}.tmp", "{}.tmp", "{}.part", "tmp_{}", ".{}.tmp", "{}.incomplete")
        self.pointer = maybe(rng, 0.4, "name", "path", "number", "json", "link")
        names = {
            "number": ("latest_checkpointed_iteration.txt", f"last_{self.unit}.txt", "latest"),
            "json": ("latest.json", "resume.json", "checkpoint_info.json"),
            "link": tuple(name + self.suffix * (not self.is_folder) for name in ("latest", "last", "current")),
        }
        usual = ("latest", "last_checkpoint", "latest.txt", "resume_from.txt")
        self.pointer_name = self.pointer and rng.choice(names.get(self.pointer, usual))
        self.points_early = self.pointer and rng.random() < 0.3
        self.best_file = maybe(rng, 0.2, "best", "best_model", "model_best")
        self.final_file = maybe(rng, 0.6 if self.variant else 0.2, "final", self.stem + "_final")
        self.predictions = maybe(rng, 0.12, "preds", "val_predictions", "logits")

    def _invent_log(self, rng):
        self.format = rng.choice(("text", "text", "jsonl", "csv"))
        self.log = rng.choice(("train", "metrics", "log")) + {"text": ".log"}.get(self.format, f".{self.format}")
        self.log_per_model = self.variant and rng.random() < 0.4
        self.metric = rng.choice(("val_loss", "val_loss", "valid_loss", "eval_loss"))
        self.pair, self.comma = rng.choice((("{} {}", " "), ("{}={}", " "), ("{}: {}", ", "), ("{} {}", " | ")))
        other = "epoch" if self.unit == "step" else "step"
        self.axes = rng.choice([(self.unit,)] * 7 + [("epoch", "step")] * 2 + [(other,)])
        self.plan = rng.choice(("log", "log", "config.json", "args.yaml", None))
        if self.plan == "log" and self.format != "text":
            self.plan = "config.json"
        # PyTorch's tutorial prints `Epoch 0/24` for 25 epochs.
        self.plan_is_last = self.plan == "log" and rng.random() < 0.3
        self.logs_batches = self.format == "text" and self.axes == ("epoch",) and rng.random() < 0.25
        self.splits_rows = self.order == "log, save, eval" or rng.random() < 0.3
        self.has_console = self.format == "text" or rng.random() < 0.5
        self.announces = maybe(rng, 0.35, "Saving checkpoint to {}", "Saved checkpoint to {}", "saved {}")
        self.end_line = maybe(rng, 0.55, "Training complete", "Training finished.", "Done!", "Finished Training")
        self.is_quiet = rng.random() < 0.3
        self.overwrites_log = rng.random() < 0.1

    @property
    def is_folder(self):
        return self.shape.startswith("folder")

    def is_due(self, tick, every):
        return (tick - self.phase) % every == 0

    def position(self, tick, unit, base):
        return tick * (self.stride if unit == "step" else 1) - 1 + base

    def name(self, value, part="", **fields):
        """Of a save's file or folder, with no suffix."""
        tag = self.tag and self.tag.format(value)
        tokens = (
            self.tag_place == "first" and tag,
            part if self.part_place == "stem" else self.stem,
            self.label,
            self.tag_place == "middle" and tag,
            self.counter.format(**fields),
            self.tag_place == "last" and tag,
            self.score and self.score.format(**fields),
            self.part_place == "last" and part,
        )
        return self.separator.join(filter(None, tokens))

    def columns(self):
        return [*([self.variant] if self.variant else ()), *self.axes, "train_loss", self.metric]

    def row(self, value, tick, **losses):
        cells = {axis: self.position(tick, axis, self.log_base) for axis in self.axes} | losses
        if self.format == "text":
            if self.plan == "log":
                axis = self.axes[0]
                cells[axis] = (
                    f"{cells[axis]}/{self.position(self.ticks, axis, self.log_base or not self.plan_is_last):d}"
                )
            return self.comma.join(self.pair.format(*cell) for cell in cells.items())
        if self.variant:
            cells = {self.variant: json.loads(value), **cells}
        if self.format == "jsonl":
            return json.dumps(cells)
        return ",".join(str(cells.get(column, "")) for column in self.columns())

    def config(self, rate):
        unit = self.axes[0]
        values = {"epochs" if unit == "epoch" else "max_steps": self.position(self.ticks, unit, 1), "base_lr": rate}
        values |= {"patience": self.patience} if self.patience else {}
        if self.plan == "config.json":
            return json.dumps(values)
        return "".join(f"{name}: {value}\n" for name, value in values.items())

    def bystanders(self, rng):
        """Numbered files that are no series, with their tensors' lengths. One command writes them all, at once."""
        pattern, values = rng.choice(
            (
                ("fold_{}", range(5)),
                (self.stem + "_seed{}", (1, 2, 3)),
                ("shard_{}", range(4)),
                ("embeddings_{}", (1, 2, 3)),
                ("predictions_{}", range(4)),
                ("layer{}", range(1, 5)),
                ("teacher-0000{}-of-00003", (1, 2, 3)),
                (word(rng) + "_{}", (1, 2, 3)),
                (self.stem + "_{}M", (125, 350, 760)),
                (self.stem + "_{}bit", (4, 8, 16)),
                (self.stem + "_{}layers", (2, 4, 6)),
            )
        )
        # Under another tag, a model's own final file could have the same name.
        pattern = "old_" + pattern if self.variant and self.variant in pattern else pattern
        grows = pattern.endswith(("M", "bit", "layers"))
        return {pattern.format(value) + self.suffix: 24 + 8 * index * grows for index, value in enumerate(values)}
