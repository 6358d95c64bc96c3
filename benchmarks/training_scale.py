"""Training at scale.

python benchmarks/training_scale.py prepare   # 80 and 800 generated images of DIV2K's size; needs 15 GB of disk
python benchmarks/training_scale.py ranks     # meta-training with one and with two processes of one thread
python benchmarks/training_scale.py data      # the share of loading and noise in a pre-training step
"""

import os
import re
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from common import BIN, DATA, ROOT, run

from metadn_plugin.images.generated import generate

META = ["train", "-opt", ROOT / "options/meta_rdn.yml", "--force_yml", "val=~", "datasets:val:gt_size=16"]


def step_seconds(printed: str) -> tuple[float, float]:
    """BasicSR's running means for an iteration and for waiting on the loader."""
    step, loading = re.findall(r"time \(data\): ([\d.]+) \(([\d.]+)\)", printed)[-1]
    return float(step), float(loading)


def prepare(work: Path) -> None:
    tiles = [generate(seed) for seed in range(200)]
    for index in range(800):
        picks = np.random.default_rng(index).integers(len(tiles), size=(8, 11))
        folder = work / "images" / ("first" if index < 80 else "rest")
        folder.mkdir(parents=True, exist_ok=True)
        mosaic = np.vstack([np.hstack([tiles[pick] for pick in row]) for row in picks])
        cv2.imwrite(str(folder / f"{index:04}.png"), mosaic[:1356, :2040])
    for folder in (work / "images/first", work / "images"):
        store = work / f"{folder.name}.lmdb"
        seconds, memory, printed = run(BIN / "metadn", "prepare", folder, "-o", store)
        size = (store / "data.mdb").stat().st_size / 1e9
        print(f"{printed.split(': ')[-1].strip()}, {size:.1f} GB on disk: {seconds:.0f} s, {memory:.2f} GB of memory")
        changes = [f"datasets:train:dataroot_gt={store}", "train:total_iter=4", "logger:print_freq=1"]
        print(f"  training from it: {run(BIN / 'basicsr', *META, *changes, cwd=work)[1]:.2f} GB of memory", flush=True)


def ranks(work: Path) -> None:
    os.environ["OMP_NUM_THREADS"] = "1"
    rates = []
    for count in (1, 2):
        launch = [BIN / "torchrun", "--nproc_per_node", count, "--master_addr", "127.0.0.1", BIN / "basicsr"]
        printed = run(*launch, *META, "train:total_iter=8", "--launcher", "pytorch", cwd=work)[2]
        rates.append(2 * count / step_seconds(printed)[0])
        print(f"{count} of one thread: {rates[-1]:.2f} tasks a second, {rates[-1] / rates[0]:.2f}x")


def data(work: Path) -> None:
    import torch
    from torch.utils.data import default_collate

    from metadn_plugin.data.noisy_dataset import NoisyImageDataset, to_batch
    from metadn_plugin.options.loading import read_options

    path, changes = ROOT / "options/pretrain_default.yml", [f"datasets:train:dataroot_gt={DATA / 'train/CBSD432'}"]
    changes += ["datasets:train:generated_count=40", "train:total_iter=60", "logger:print_freq=60", "val=~"]
    step = step_seconds(run(BIN / "basicsr", "train", "-opt", path, "--force_yml", *changes, cwd=work)[2])[0]
    opt = read_options(path, changes)[0]["datasets"]["train"]
    dataset, size = NoisyImageDataset(opt | {"phase": "train"}), opt["batch_size_per_gpu"]
    for _ in range(3):  # the first rounds fill the cache
        began, starts = time.perf_counter(), range(0, len(dataset) - size, size)
        for start in starts:
            to_batch(default_collate([dataset[start + index] for index in range(size)]), torch.device("cpu"))
    seconds = (time.perf_counter() - began) / len(starts)
    print(f"step {1000 * step:.0f} ms, loading and noise {1000 * seconds:.0f} ms: {seconds / step:.1%}")


if __name__ == "__main__":
    modes = {mode.__name__: mode for mode in (prepare, ranks, data)}
    if len(sys.argv) != 2 or sys.argv[1] not in modes:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        modes[sys.argv[1]](Path(scratch))
