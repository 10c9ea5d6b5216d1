"""SlowFast, which logs as pycls does but validates only now and then."""

import re

from collectord.core.params import flattened
from collectord.core.records import Facts
from collectord.core.runs import Progress
from collectord.core.series import Series
from collectord.formats.json_stats import JSON_STATS, TAG
from collectord.trainers.kit import families
from collectord.trainers.kit.outputs import consoles, rotated
from collectord.trainers.kit.site import Site
from collectord.trainers.kit.tagged import latest_cfg, start_of_log, stats_logs
from collectord.trainers.kit.trainer import Account, Log, Trainer

_CHECKPOINT = re.compile(r"checkpoint_epoch_(\d{5,15})\.pyth")


def _wrote(site: Site) -> bool:
    head = start_of_log(site)
    signs = rb'"(?:gpu_mem|RAM|dt_net|val_epoch)"|Train with config'
    return "json_stats.log" in site.folder.files or (
        bool(re.search(signs, head)) and (TAG in head or b"SLOWFAST" in head)
    )


def _logs(site: Site) -> list[Log]:
    # json_stats.log is buffered, so it only fills in what stdout.log lacks.
    logs = stats_logs(site.folder)
    if logs and "json_stats.log" not in logs[-1].path:
        logs += rotated(site.folder, "json_stats.log", JSON_STATS, "stats")
    return logs + consoles(site, None, but=[log.path for log in logs])


def _describe(site: Site, series: Series, facts: Facts) -> Account:
    trained, validated = (series.streams.get(name) for name in ("train_epoch", "val_epoch"))
    total = facts.planned.get("epoch")
    # The log can end with "301/300".
    done = min(trained.positions[-1], total or trained.positions[-1]) if trained else 0
    checkpoints = families.exact(site, site.folder.child("checkpoints"), _CHECKPOINT)
    is_multilabel = validated is not None and "top1_err" not in validated.columns and "map" in validated.columns
    return Account(
        checkpoints=checkpoints,
        unit="epoch",
        params=flattened(latest_cfg(facts)),
        progress=Progress("epoch", done, total),
        finished=total is not None and done >= total and (validated is None or validated.positions[-1] >= total),
        metric="val_epoch.map" if is_multilabel else "val_epoch.top1_err",
        trainer_resumes=max(checkpoints, key=lambda checkpoint: checkpoint.path, default=None),
    )


TRAINER = Trainer(
    name="slowfast",
    looks_for="json_stats.log, or `json_stats:` lines with val_epoch in stdout.log",
    wrote=_wrote,
    logs=_logs,
    describe=_describe,
    order=45,
)
