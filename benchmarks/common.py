"""What the benchmarks share. They read the research data from ../shared/data, or from $METADN_DATA."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import tifffile
import yaml
from PIL import Image
from scipy import stats

from metadn_plugin.options.loading import parse_yaml

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("METADN_DATA", ROOT.parent / "shared" / "data"))
DNCNN = DATA / "weights" / "dncnn_color_blind.pth"
BIN = Path(sys.executable).parent
WORK = Path(os.environ.get("METADN_WORK", ROOT / "experiments" / "benchmarks"))  # long runs resume from here
WORK.mkdir(parents=True, exist_ok=True)
PEERS = [os.environ.get("PEERS_PYTHON", sys.executable), ROOT / "benchmarks" / "peer_methods.py"]


def run(*command: object, cwd: Path | None = None) -> tuple[float, float, str]:
    """The seconds, peak gigabytes (on Linux) and output of a process of its own."""
    with tempfile.TemporaryFile("w+") as output:
        began = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, cwd=cwd)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        output.seek(0)
        printed = output.read()
    if status:
        sys.exit(printed)
    return seconds, usage.ru_maxrss * 1024 / 1e9, printed


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def cpu_minutes(*command: object) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    run(*command, cwd=WORK)
    return (sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before) / 60


def recorded(name: str, measure: Callable[[], object]):
    """Measured once, so that a long benchmark resumes. Empty the work folder to measure again."""
    record = WORK / f"{name}.json"
    if not record.exists():
        record.write_text(json.dumps(measure()))
    return json.loads(record.read_text())


def option_file(stem: str, name: str) -> dict:
    """One of options/, for a run of this name on CBSD432 in one process, with no validation."""
    options = parse_yaml((ROOT / "options" / f"{stem}.yml").read_text(), stem)[0] | {"name": name}
    data = options["datasets"]["train"] | {"num_worker_per_gpu": 0}
    data |= {"dataroot_gt": str(DATA / "train" / "CBSD432")} if "dataroot_gt" in data else {}
    return {key: value for key, value in options.items() if key != "val"} | {"datasets": {"train": data}}


def train(options: dict) -> tuple[Path, float]:
    """The last checkpoint of `basicsr train`, and its CPU minutes."""
    name = options["name"]
    (WORK / f"{name}.yml").write_text(yaml.safe_dump(options))
    minutes = recorded(f"{name}-minutes", lambda: cpu_minutes(BIN / "basicsr", "train", "-opt", f"{name}.yml"))
    return WORK / "experiments" / name / "models" / "net_g_latest.pth", minutes


def frozen_psnr(weights: object, name: str, noise: str, limit: str = "100") -> float:
    flags = ["--noise", noise, "--weights", weights, "--steps", 0, "--limit", limit]
    return float(run(BIN / "metadn", "evaluate", DATA / "test" / name, *flags)[2].splitlines()[-1].split()[2])


def read(path: Path) -> np.ndarray:
    return np.asarray(Image.open(path).convert("RGB"))


def save_with_noise(clean: np.ndarray, path: Path, sigma: float = 25, seed: int = 0) -> None:
    """Clipped and rounded, as in any user's file."""
    noise = np.random.default_rng(seed).standard_normal(clean.shape, np.float32) * sigma
    Image.fromarray((clean + noise).round().clip(0, 255).astype(np.uint8)).save(path, compress_level=1)


def float_copies(source: Path, noise: dict, target: Path, seed: int = 0) -> Path:
    """Float TIFFs in 0-1 with unclipped noise: at seed 0, the very noise that `metadn evaluate` adds."""
    from metadn_plugin.data.noisy_dataset import NoisyImageDataset

    if not target.exists():
        partial = Path(tempfile.mkdtemp(dir=WORK))
        images = NoisyImageDataset({"name": "", "dataroot_gt": str(source), "noise": noise, "seed": seed})
        for index, name in enumerate(images.names):
            tifffile.imwrite(partial / f"{Path(name).stem}.tif", images[index]["lq"].permute(1, 2, 0).numpy())
        partial.rename(target)
    return target


def psnr(path: Path, clean: Path) -> float:
    """A float TIFF is rounded to 8 bits first."""
    result = np.atleast_3d(tifffile.imread(path) * 255).round().clip(0, 255) if path.suffix == ".tif" else read(path)
    return float(10 * np.log10(255**2 / np.mean((result.astype(float) - read(clean)) ** 2)))


def interval(gains: Sequence[float]) -> str:
    """The mean, and Student's 95% interval over images."""
    return f"{np.mean(gains):+.2f} ± {stats.sem(gains) * stats.t.ppf(0.975, len(gains) - 1):.2f}"
