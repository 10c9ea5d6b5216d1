"""Tiny real trainings that resume by their trainer's own mechanism. Usage: training.py KIND FOLDER [HANG_AT_STEP]"""

import json
import sys
import time
from pathlib import Path

import torch

STEPS = 12


def data():
    generator = torch.Generator().manual_seed(0)
    return [{"x": x, "labels": x.sum(0, keepdim=True)} for x in torch.randn(8, 4, generator=generator)]


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def forward(self, x, labels):
        return {"loss": torch.nn.functional.mse_loss(self.layer(x), labels)}


def pace(step, folder, hang_at):
    time.sleep(0.15)
    if step == hang_at:
        (folder / "hanging").touch()
        time.sleep(600)


def plain(folder, hang_at):
    net = Net()
    optimizer, first = torch.optim.Adam(net.parameters(), 0.1), 1
    if saved := sorted(folder.glob("epoch_*.pt")):
        state = torch.load(saved[-1])
        net.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        first = state["epoch"] + 1
        print("resumed from", saved[-1].name, flush=True)
    (folder / "config.json").write_text(json.dumps({"epochs": STEPS}))
    for epoch in range(first, STEPS + 1):
        pace(epoch, folder, hang_at)
        loss = net(**torch.utils.data.default_collate(data()))["loss"]
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"epoch={epoch} val_loss={loss.item():.5f}", flush=True)
        torch.save(
            {"model": net.state_dict(), "optimizer": optimizer.state_dict(), "epoch": epoch},
            folder / f"epoch_{epoch:02}.pt",
        )


def huggingface(folder, hang_at):
    import transformers

    class Pace(transformers.TrainerCallback):
        def on_step_begin(self, args, state, control, **_):
            pace(state.global_step + 1, folder, hang_at)

    every = {"logging_steps": 1, "eval_steps": 1, "save_steps": 1, "eval_strategy": "steps"}
    arguments = transformers.TrainingArguments(
        folder,
        max_steps=STEPS,
        learning_rate=0.1,
        report_to="tensorboard",
        use_cpu=True,
        load_best_model_at_end=True,
        **every,
    )
    trainer = transformers.Trainer(Net(), arguments, train_dataset=data(), eval_dataset=data(), callbacks=[Pace()])
    trainer.train(resume_from_checkpoint=any(folder.glob("checkpoint-*")))
    trainer.evaluate()


def lightning_module(folder=None, hang_at=None):
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = Net()

        def training_step(self, batch):
            pace(self.global_step + 1, folder, hang_at)
            return self.net(**batch)["loss"]

        def validation_step(self, batch):
            self.log("val_loss", self.net(**batch)["loss"])

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), 0.1)

    return Module


def lightning(folder, hang_at):
    from lightning.pytorch import Trainer, callbacks, loggers

    saver = callbacks.ModelCheckpoint(folder / "checkpoints", save_top_k=-1, save_last="link")
    logger = loggers.CSVLogger(folder, name="", flush_logs_every_n_steps=1)
    trainer = Trainer(max_epochs=STEPS, accelerator="cpu", logger=logger, callbacks=[saver], log_every_n_steps=1)
    loader = torch.utils.data.DataLoader(data(), batch_size=8)
    trainer.fit(lightning_module(folder, hang_at)(), loader, loader, ckpt_path="last")


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]), int(sys.argv[3]) if sys.argv[3:] else None)
