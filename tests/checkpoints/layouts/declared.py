"""What someone does next when nothing is freed: describe the checkpoints in [sweep.layout]."""

from functools import partial

from tests.checkpoints.layouts.building import CASES


def _declared(name, lines, folder):
    return CASES[name](folder).but(sweep="[sweep.layout]\n" + lines)


for _name, _lines in (
    ("fairseq_fsdp_shards", 'checkpoints = "checkpoints/checkpoint*.pt"'),
    ("diffusers_last", 'runs = "*"'),
    ("tensorflow_last", 'checkpoints = "checkpoints/ckpt-*"'),
    ("keras_weights_only", 'checkpoints = "cp-*.weights.h5"'),
    ("speechbrain_last", 'checkpoints = "save/CKPT*"'),
    ("openrlhf_ppo_killed", 'checkpoints = ["ckpt/*/global_step*", "ckpt/global_step*_hf"]'),
    ("loop_digit_in_name_resnet50", 'checkpoints = "resnet50_epoch_*.pth"'),
):
    CASES[f"declared_{_name}"] = partial(_declared, _name, _lines)
