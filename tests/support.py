import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from skimage import data
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from metadn_plugin.archs import DnCNN
from metadn_plugin.checkpoints import networks_in, read_states

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared" / "data"
BIN = Path(sys.executable).parent
TINY = {"type": "DnCNN", "num_feat": 8, "num_conv": 3}
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the research data sets are not in ../shared/data")


def tiny_network(**settings):
    torch.manual_seed(0)
    network = DnCNN(**{"num_feat": 8, "num_conv": 3} | settings)
    torch.nn.init.normal_(network.model[-1].weight, std=0.01)
    return network.eval()


def load_networks(name):
    return networks_in(read_states(name), name)


def photo(side=96):
    return data.astronaut()[60 : 60 + side, 150 : 150 + side]


def with_noise(clean, sigma=20, seed=0):
    return (clean + np.random.default_rng(seed).normal(0, sigma, clean.shape)).round().clip(0, 255).astype(np.uint8)


def as_tensor(pixels):
    return torch.from_numpy(np.atleast_3d(pixels).copy()).permute(2, 0, 1)[None] / 255


def psnr(image, clean, peak=255):
    return 10 * np.log10(peak**2 / np.mean((np.asarray(image, float) - np.asarray(clean, float)) ** 2))


def command(program, *arguments, succeeds=True, **settings):
    done = subprocess.run(
        [BIN / program, *map(str, arguments)], capture_output=True, text=True, timeout=600, **settings
    )
    printed = done.stdout + done.stderr
    assert (done.returncode == 0) == succeeds, printed
    assert "Traceback" not in printed, printed
    return printed


def torchrun(program, *arguments):
    launcher = [
        "--nproc_per_node",
        2,
        "--rdzv_backend",
        "c10d",
        "--rdzv_endpoint",
        "127.0.0.1:0",
        "--local_addr",
        "127.0.0.1",
    ]
    return command("torchrun", *launcher, BIN / program, *arguments, env=on_loopback())


def on_loopback(**more):
    return os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"} | more


def options(model="DenoiseModel", weights=None, **changes):
    """A run of a few seconds. A change to a block is merged into it; None removes a key."""
    samples = {"name": "samples", "type": "NoisyImageDataset", "noise": {"sigma": [10, 40]}, "gt_size": 24}
    train = {
        "DenoiseModel": {"optim_g": {"type": "Muon"}, "scheduler": {"type": "LinearDecay"}, "ema_decay": 0.5},
        "MetaReptileModel": {"optim_g": {"type": "SGD", "lr": 0.5, "momentum": 0.5}},
        "MetaMAMLModel": {"optim_g": {"type": "Adam", "lr": 1e-3}, "second_order": True},
        "MetaSGDModel": {"optim_g": {"type": "Adam", "lr": 1e-3}, "scheduler": {"type": "LinearDecay"}},
        "SRModel": {
            "optim_g": {"type": "Adam", "lr": 1e-3},
            "scheduler": {"type": "MultiStepLR", "milestones": [3], "gamma": 0.5},
            "pixel_opt": {"type": "L1Loss"},
            "ema_decay": 0.5,
        },
    }.get(model, {})
    base = {
        "name": "run",
        "model_type": model,
        "manual_seed": 1,
        "num_gpu": 0,
        "datasets": {
            "train": samples | {"dataroot_gt": "builtin:train", "batch_size_per_gpu": 4},
            "val": samples | {"dataroot_gt": "builtin:val"},
        },
        "network_g": TINY,
        "path": {"pretrain_network_g": weights},
        "train": train | {"total_iter": 6},
        "val": {"val_freq": 3, "metrics": {"psnr": {"type": "calculate_psnr", "crop_border": 0}}},
        "logger": {"print_freq": 1, "save_checkpoint_freq": 3},
    }
    return _merged(base | ({"adapt": {"steps": 2}} if model.startswith(("Meta", "TTA")) else {}), changes)


def _merged(base, changes):
    result = dict(base)
    for key, value in changes.items():
        both_blocks = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = _merged(base[key], value) if both_blocks else value
        if value is None:
            del result[key]
    return result


def option_file(opt):
    path = Path(f"{opt['name']}.yml")
    path.write_text(yaml.safe_dump(opt, sort_keys=False))
    return path


def train(opt, *arguments, **settings):
    return command("basicsr", "train", "-opt", option_file(opt), *arguments, **settings)


def saved(name, label="latest"):
    checkpoint = torch.load(f"experiments/{name}/models/net_g_{label}.pth", weights_only=True)
    return {key: state for key, state in checkpoint.items() if isinstance(state, dict)}


def saved_state(name, iteration):
    return torch.load(f"experiments/{name}/training_states/{iteration}.state", weights_only=True)


def events(name):
    return EventAccumulator(f"tb_logger/{name}").Reload()


def assert_same(first, second, tolerance=0):
    torch.testing.assert_close(first, second, rtol=0, atol=tolerance)


def files_in(folder):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if path.is_file())
