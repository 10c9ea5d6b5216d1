"""Plain finished runs, whose every log and checkpoint has bytes of its own."""

import os
import zlib

from tests.support import HOUR, torch_bytes, weights, write

# Root without the power to ignore permissions.
UNPRIVILEGED = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []


def with_optimizer(label):
    import torch

    optimizer = {"state": {0: {"exp_avg": torch.ones(500)}}, "param_groups": [{"params": [0]}]}
    return torch_bytes({"model": {"w": torch.tensor(list(label.encode()))}, "optimizer": optimizer})


def plain(label):
    return weights(len(label))[: -len(label)] + label.encode()


def finished_run(folder, content=plain, link=None, label=""):
    """Three checkpoints, which it returns as `held` does."""
    label = f"{folder.parent.name}/{folder.name}{label}"
    rows = [f"step={step} loss={9 - step}.{zlib.crc32(label.encode())}\n" for step in (1, 2, 3)]
    write(folder / "train.log", "".join(rows), age=20 * HOUR)
    write(folder / "DONE", "", age=20 * HOUR)
    if link:
        (folder / link).mkdir(parents=True)
        (folder / "checkpoints").symlink_to(link)
    for step in (1, 2, 3):
        write(save(folder, step), content(f"{label} {step}"), age=24 * HOUR - step)
    return held(folder)


def save(folder, step):
    return folder / f"checkpoints/ckpt_step_{step}.pt"


def held(folder):
    return {step: save(folder, step).read_bytes() for step in (1, 2, 3) if save(folder, step).exists()}


def config(*roots, retention='keep = "none"', sweep=""):
    """The option for a settings file, in the working folder, that prunes these sweeps."""
    tables = "".join(f'[[sweep]]\npath = "{root}"\n{sweep}\n[sweep.layout]\ndone_file = "DONE"\n' for root in roots)
    with open("settings.toml", "w") as file:
        file.write(f'{tables}[retention]\nmin_age = "0s"\n{retention}\n')
    return f"--config={os.path.abspath('settings.toml')}"
