import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from support import BIN, assert_same, command, files_in, option_file, options, saved, saved_state, train

MODELS = ["DenoiseModel", "MetaReptileModel", "MetaSGDModel", "SRModel"]

KILLED_WHILE_SAVING = """
import os, pathlib, sys
from metadn_plugin.commands.basicsr_main import main

replace = pathlib.Path.replace

def die_before_replacing(scratch, target):
    if target.name == "6.state":
        os.truncate(scratch, 100)
        os._exit(9)
    replace(scratch, target)

pathlib.Path.replace = die_before_replacing
sys.exit(main())
"""


@pytest.mark.parametrize("model", MODELS)
def test_a_run_killed_during_a_save_ends_as_an_unbroken_one(model, tiny_weights):
    opt = options(model, tiny_weights, train={"total_iter": 8}, manual_seed=None)
    Path("kill.py").write_text(KILLED_WHILE_SAVING)
    command(sys.executable, "kill.py", "train", "-opt", option_file(opt), succeeds=False)
    assert "iter: 3." in train(opt, "--auto_resume")
    unbroken = options(
        model, tiny_weights, name="unbroken", train={"total_iter": 8}, datasets={"train": {"num_worker_per_gpu": 2}}
    )
    train(unbroken | {"manual_seed": saved_state("run", 3)["manual_seed"]})
    assert_same(saved("run"), saved("unbroken"))
    assert saved_state("run", 3)["best"]["samples"]["psnr"]["iter"] == 3
    assert saved_state("run", 8)["best"] == saved_state("unbroken", 8)["best"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_every_process_saves_and_stops(number):
    opt = options(
        val=None, train={"total_iter": 10**6, "scheduler": None}, logger={"save_checkpoint_freq": 10**6},
        datasets={"train": {"num_worker_per_gpu": 1}},
    )  # fmt: skip
    arguments = [BIN / "basicsr", "train", "-opt", option_file(opt)]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        next(line for line in process.stderr if "l_pix" in line)
        os.killpg(process.pid, number)
        printed = process.communicate(timeout=120)[1]
    assert process.returncode == 128 + number and "Traceback" not in printed, printed
    reached = int(printed.split("stopped after iteration ")[1].split(".")[0])
    train(opt, "--auto_resume", "--force_yml", f"train:total_iter={reached + 2}")
    train(opt | {"name": "unbroken"}, "--force_yml", f"train:total_iter={reached + 2}")
    assert_same(saved("run"), saved("unbroken"))


@pytest.mark.parametrize("model", ["DenoiseModel", "SRModel"])
def test_nan_stops_the_run_with_its_last_checkpoint_whole(model):
    jump = {"type": "MultiStepLR", "milestones": [3], "gamma": 1e30}
    printed = train(options(model, train={"optim_g": {"type": "Adam", "lr": 1e-3}, "scheduler": jump}), succeeds=False)
    assert "NaN" in printed and files_in("experiments/run/training_states") == ["3.state"]
    assert all(tensor.isfinite().all() for tensor in saved("run", 3)["params"].values())


def test_a_full_disk_stops_the_run_with_its_last_checkpoint_whole():
    opt = options("SRModel", network_g={"num_feat": 64}, train={"total_iter": 3})
    train(opt)
    before = saved("run")
    printed = train(
        opt, "--auto_resume", "--force_yml", "train:total_iter=6", succeeds=False,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
    )  # fmt: skip
    assert "cannot write" in printed and files_in("experiments/run/models") == ["net_g_3.pth", "net_g_latest.pth"]
    assert_same(saved("run"), before)


def test_format_1_still_opens():
    """tests/stored/format1 was written by `basicsr train` at format 1. Never regenerate it."""
    shutil.copytree(Path(__file__).parent / "stored/format1", "experiments/run")
    stored = saved("run", 3)
    assert "iter: 3." in train(options("MetaReptileModel", "experiments/run/models/net_g_3.pth"), "--auto_resume")
    assert_same(saved("run")["params_teacher"], stored["params_teacher"])
    assert not torch.equal(saved("run")["params"]["model.0.weight"], stored["params"]["model.0.weight"])
