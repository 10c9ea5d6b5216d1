"""Whole or broken, on files from the real writers."""

import argparse
import collections
import os
import pickle
import warnings

import numpy
import pytest
import safetensors.torch
import torch
import torch.distributed.checkpoint as dcp

from collectord.checkpoints.files import inspect_file
from collectord.checkpoints.folders import contents, inspect_folder
from tests.support import torch_bytes, write

STATE = {
    "model": collections.OrderedDict(a=torch.ones(50), b=torch.ones(7, dtype=torch.bfloat16), c=torch.arange(3)),
    "args": argparse.Namespace(lr=0.1),
    "rng": numpy.random.get_state()[1][:4],
}
FILES = {
    "zip": lambda: torch_bytes(STATE),
    "legacy": lambda: torch_bytes(STATE, _use_new_zipfile_serialization=False),
    "legacy, protocol 4": lambda: torch_bytes(STATE, _use_new_zipfile_serialization=False, pickle_protocol=4),
    "msgpack": lambda: b"\x82\xa4step\xcd\x01\x90\xa6params\x81\xa1w\xc7\x40\x01" + bytes(64),
    "pickle, protocol 2": lambda: pickle.dumps({"w": [0.5] * 9}, 2),
    "safetensors": lambda: safetensors.torch.save(STATE["model"]),
    "pickle": lambda: pickle.dumps({"w": numpy.ones(9)}),
}


@pytest.mark.parametrize("kind", FILES)
def test_a_file_is_whole_only_with_its_last_byte(tmp_path, kind):
    data = FILES[kind]()
    file = write(tmp_path / "file.pt", data)
    assert inspect_file(str(file)).health == "whole"
    for length in range(len(data) - 1, -1, -3):
        os.truncate(file, length)
        assert inspect_file(str(file)).health == "broken", length


def test_an_exception_during_save_leaves_a_zip_that_is_not_whole(tmp_path, monkeypatch):
    real = torch.serialization._save

    class Failing:
        def __init__(self, writer):
            self.writer = writer

        def write_record(self, name, *rest):
            if name == "data/1":
                raise MemoryError
            self.writer.write_record(name, *rest)

    monkeypatch.setattr(torch.serialization, "_save", lambda value, writer, *rest: real(value, Failing(writer), *rest))
    with pytest.raises(MemoryError):
        torch.save(STATE, tmp_path / "file.pt")
    finding = inspect_file(str(tmp_path / "file.pt"))
    assert (finding.health, finding.flaw) == ("broken", "2 of its 3 tensors are missing")


def test_an_unknown_format_is_not_called_broken(tmp_path):
    assert inspect_file(str(write(tmp_path / "file", "some other format entirely"))).health == "unchecked"


@pytest.mark.parametrize("damage", [None, "no metadata", "cut data", "cut metadata"])
def test_distributed_checkpoints(tmp_path, damage):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        dcp.save({"w": torch.ones(100)}, checkpoint_id=tmp_path, no_dist=True)
    if damage == "no metadata":
        (tmp_path / ".metadata").unlink()
    elif damage:
        os.truncate(tmp_path / ("__0_0.distcp" if damage == "cut data" else ".metadata"), 300)
    assert inspect_folder(str(tmp_path), contents(str(tmp_path))).health == {
        None: "whole",
        "no metadata": "unfinished",
    }.get(damage, "broken")


def test_a_missing_shard(tmp_path):
    write(tmp_path / "a.safetensors", FILES["safetensors"]())
    write(tmp_path / "model.safetensors.index.json", '{"weight_map": {"x": "a.safetensors", "y": "b.safetensors"}}')
    assert inspect_folder(str(tmp_path), contents(str(tmp_path))).flaw.endswith("b.safetensors is missing")
