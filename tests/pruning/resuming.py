"""Tiny real trainings that save after every step, can be killed within a save, and resume with their own loader."""

import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path

import torch
import torch.distributed.checkpoint as dcp
from accelerate import Accelerator
from lightning import pytorch as pl
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainerCallback, TrainingArguments

from tests.forking import LIMIT, die
from tests.pruning.training import Net, data

STEPS = 8
PRUNE_BEFORE = 4


def train(folder, kind, prune=None, kill_before=None, kill_during=None, resume=None):
    """Returns the steps that it took and the final weights. The kills are patterns for the path being written."""
    taken = []

    def begin(step):
        taken.append(step)
        # Steps within one tick of the filesystem's clock would not show that their saves are a series.
        time.sleep(0.02)
        if prune and step == PRUNE_BEFORE:
            subprocess.run(prune, check=True, stdout=subprocess.DEVNULL)

    if kill_before:
        _kill_before(kill_before)
    if kill_during:
        _kill_during(kill_during)
    torch.manual_seed(0)
    weights = globals()[kind](folder, begin, resume)
    return {"steps": taken, "weights": [weight.tolist() for weight in weights]}


def _kill_before(pattern):
    """Dies as a matching path is about to be opened or renamed to."""

    def watch(event, arguments):
        if event in ("open", "os.rename") and re.search(pattern, str(arguments[event == "os.rename"])):
            die()

    def save(value, path, **options):
        # torch opens the file in C++, which no hook sees.
        watch("open", [path])
        real_save(value, path, **options)

    sys.addaudithook(watch)
    real_save, torch.save = torch.save, save


def _kill_during(pattern):
    """Dies with half of a matching file written."""
    real_save, real_move = torch.save, shutil.move

    def tear(path, content):
        Path(path).write_bytes(content[: len(content) // 2])
        die()

    def save(value, path, **options):
        if re.search(pattern, str(path)):
            real_save(value, buffer := io.BytesIO(), **options)
            tear(path, buffer.getvalue())
        real_save(value, path, **options)

    def move(source, path, **options):
        # Lightning writes in the temporary folder, and a move from there to another filesystem is a copy.
        if re.search(pattern, str(path)):
            tear(path, Path(source).read_bytes())
        return real_move(source, path, **options)

    torch.save, shutil.move = save, move


def _steps(folder, begin, last):
    (folder / "config.json").write_text(json.dumps({"max_steps": STEPS}))
    for step in range(last + 1, STEPS + 1):
        begin(step)
        yield step


def _step_of(path):
    return int(re.search(r"\d+", Path(path).name)[0]) if path else 0


def _learn(net, optimizer, step, rank=0):
    loss = net(**data()[(step + rank) % 8])["loss"]
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if rank == 0:
        print(f"step={step} loss={loss.item():.5f}")


def loop(folder, begin, resume):
    net = Net()
    parts = {"model": net, "optimizer": (optimizer := torch.optim.Adam(net.parameters(), 0.1))}
    if last := _step_of(resume):
        for name, part in parts.items():
            part.load_state_dict(torch.load(folder / f"{name}_{last}.pt"))
    for step in _steps(folder, begin, last):
        _learn(net, optimizer, step)
        for name, part in parts.items():
            torch.save(part.state_dict(), folder / f"{name}_{step}.pt")
    return net.parameters()


def accelerate(folder, begin, resume):
    accelerator, net = Accelerator(cpu=True), Net()
    net, optimizer = accelerator.prepare(net, torch.optim.Adam(net.parameters(), 0.1))
    if resume:
        accelerator.load_state(resume)
    for step in _steps(folder, begin, _step_of(resume)):
        _learn(net, optimizer, step)
        accelerator.save_state(folder / f"step_{step}")
    return net.parameters()


def _trainer(folder, begin, resume, model, dataset):
    class Begin(TrainerCallback):
        def on_step_begin(self, args, state, control, **_):
            begin(state.global_step + 1)

    arguments = TrainingArguments(
        str(folder),
        max_steps=STEPS,
        logging_steps=1,
        save_steps=1,
        learning_rate=0.1,
        per_device_train_batch_size=2,
        report_to="none",
        use_cpu=True,
    )
    Trainer(model, arguments, train_dataset=dataset, callbacks=[Begin()]).train(resume_from_checkpoint=resume)
    return [parameter for parameter in model.parameters() if parameter.requires_grad]


def huggingface(folder, begin, resume):
    return _trainer(folder, begin, resume, Net(), data())


def peft(folder, begin, resume):
    from peft import LoraConfig, get_peft_model

    config = LlamaConfig(vocab_size=16, hidden_size=8, intermediate_size=8, num_hidden_layers=1, num_attention_heads=2)
    model = get_peft_model(LlamaForCausalLM(config), LoraConfig(r=2, task_type="CAUSAL_LM"))
    texts = [{"input_ids": tokens, "labels": tokens} for tokens in torch.randint(16, (8, 6))]
    return _trainer(folder, begin, resume, model, texts)


def lightning(folder, begin, resume):
    class Module(pl.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = Net()

        def training_step(self, batch):
            begin(self.global_step + 1)
            self.log("train_loss", loss := self.net(**batch)["loss"])
            return loss

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), 0.1)

    saver = pl.callbacks.ModelCheckpoint(folder / "checkpoints", save_top_k=-1, save_last=True)
    logger = pl.loggers.CSVLogger(folder, flush_logs_every_n_steps=1)
    trainer = pl.Trainer(max_epochs=STEPS, accelerator="cpu", logger=logger, callbacks=[saver], log_every_n_steps=1)
    loader = torch.utils.data.DataLoader(data(), batch_size=8)
    trainer.fit(module := Module(), loader, ckpt_path="last" if resume is True else resume)
    return module.parameters()


def _rank(rank, store, folder, begin, resume):
    torch.distributed.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=2)
    net = torch.nn.parallel.DistributedDataParallel(Net())
    optimizer = torch.optim.Adam(net.parameters(), 0.1)

    def state():
        return dict(zip(("model", "optimizer"), get_state_dict(net, optimizer), strict=True))

    if resume:
        dcp.load(saved := state(), checkpoint_id=resume)
        set_state_dict(net, optimizer, model_state_dict=saved["model"], optim_state_dict=saved["optimizer"])
    last = _step_of(resume)
    for step in range(last + 1, STEPS + 1) if rank else _steps(folder, begin, last):
        _learn(net, optimizer, step, rank)
        dcp.save(state(), checkpoint_id=folder / f"checkpoints/step-{step}")
    torch.distributed.barrier()
    return net.parameters()


def distributed(folder, begin, resume):
    store = Path(tempfile.gettempdir(), "store")
    if not (other := os.fork()):
        signal.alarm(LIMIT)
        try:
            _rank(1, store, folder, begin, resume)
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    weights = _rank(0, store, folder, begin, resume)
    assert os.waitpid(other, 0)[1] == 0
    return weights


def orbax(folder, begin, resume):
    # JAX starts threads, so it is imported only after the fork.
    import numpy
    import orbax.checkpoint as ocp

    state = {"weights": numpy.zeros(4), "momentum": numpy.zeros(4)}
    options = ocp.CheckpointManagerOptions(enable_async_checkpointing=False)
    with ocp.CheckpointManager(folder / "checkpoints", options=options) as manager:
        if last := manager.latest_step() if resume else 0:
            state = manager.restore(last, args=ocp.args.StandardRestore(state))
        for step in _steps(folder, begin, last):
            x = data()[step % 8]["x"].numpy()
            error = state["weights"] @ x - x.sum()
            momentum = 0.9 * state["momentum"] + error * x
            state = {"weights": state["weights"] - 0.05 * momentum, "momentum": momentum}
            print(f"step={step} loss={error**2:.5f}")
            manager.save(step, args=ocp.args.StandardSave(state))
    return [state["weights"]]
