import socket
import subprocess
from pathlib import Path

import pytest
import torch
from support import BIN, assert_same, events, on_loopback, option_file, options, saved, torchrun, train

EVERY_RANK_SAVES = """
import os, sys, torch
from metadn_plugin.commands.basicsr_main import main
from metadn_plugin.pipeline.supervisor import Supervisor

save = Supervisor.save

def save_own(supervisor, *arguments, **settings):
    torch.save(supervisor.net_g.state_dict(), f"rank{os.environ['RANK']}.pth")
    save(supervisor, *arguments, **settings)

Supervisor.save = save_own
sys.exit(main())
"""
VALIDATION = {"dataroot_gt": "builtin:train", "limit": 3}


@pytest.mark.parametrize("model", ["DenoiseModel", "MetaReptileModel", "MetaMAMLModel", "SRModel"])
def test_two_ranks_equal_each_other_and_one_process(model, tiny_weights):
    exact = {"precision": "float32", "optim_g": {"type": "SGD", "lr": 0.1}} if model == "DenoiseModel" else {}

    def run(name, batch):
        return options(
            model,
            tiny_weights,
            name=name,
            train=exact,
            datasets={"train": {"batch_size_per_gpu": batch}, "val": VALIDATION},
        )

    Path("ranks.py").write_text(EVERY_RANK_SAVES)
    torchrun(Path("ranks.py").resolve(), "train", "-opt", option_file(run("two", 2)), "--launcher", "pytorch")
    train(run("one", 4))
    assert_same(torch.load("rank0.pth"), torch.load("rank1.pth"))
    assert_same(saved("two"), saved("one"), 2e-4 if model == "MetaReptileModel" else 1e-5)
    assert (
        saved("two")["params"]["model.0.weight"] - torch.load(tiny_weights)["params"]["model.0.weight"]
    ).abs().max() > 2e-5
    two, one = (events(name).Scalars("metrics/samples/psnr")[-1].value for name in ("two", "one"))
    assert two == pytest.approx(one, abs=0.01)


def test_testing_is_shared_out_under_slurm(tiny_weights):
    Path("scontrol").write_text("#!/bin/sh\necho 127.0.0.1\n")
    Path("scontrol").chmod(0o755)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    opt = options(
        "TTAModel",
        tiny_weights,
        datasets={"train": None, "val": VALIDATION},
        dist_params={"backend": "nccl", "port": port},
    )
    arguments = [BIN / "basicsr", "test", "-opt", option_file(opt), "--launcher", "slurm"]
    job = {"PATH": str(Path.cwd()) + ":/usr/bin:/bin", "SLURM_NTASKS": "2", "SLURM_NODELIST": "node[1]"}
    ranks = [subprocess.Popen(arguments, env=on_loopback(SLURM_PROCID=str(rank), **job)) for rank in range(2)]
    assert [rank.wait(timeout=300) for rank in ranks] == [0, 0]
    rows = Path("results/run/samples.csv").read_text().splitlines()
    assert [row.split(",")[0] for row in rows] == ["image", "chelsea.png", "coffee.png", "rocket.jpg", "mean"]
    assert len(list(Path("results/run/visualization/samples").iterdir())) == 9
