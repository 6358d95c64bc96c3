"""The `bm3d` package (pip install bm3d) on the real sets. It is slow, so its scores are stored.

python benchmarks/bm3d_baseline.py   # at the best sigma for each set and image, and given our measured spectrum

The best sigma is chosen with the clean images. Remove the "spectrum" scores from the store when the measure changes.
"""

import json
from pathlib import Path

import numpy as np
import torch
from common import DATA, ROOT
from PIL import Image

from metadn_plugin.core.noise_shape import NoiseShape
from metadn_plugin.opening import open_denoiser

STORE = ROOT / "benchmarks" / "bm3d_scores.json"
SETS = {"PolyU": 14, "SIDD": 80, "FMD": 28}  # where each set's search starts
SIGMAS = [5, 7, 10, 14, 20, 28, 40, 56, 80, 112, 160]
OPPONENT = torch.tensor([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / torch.tensor([[3], [2], [6]]).sqrt()
scores = json.loads(STORE.read_text()) if STORE.exists() else {}


def noisy_files(name: str) -> list[Path]:
    return sorted((DATA / "real" / name / "noisy").iterdir())


def some_files(name: str) -> list[Path]:
    """For the slow methods."""
    return noisy_files(name)[1::3] if name == "PolyU" else noisy_files(name)


def clean_for(noisy: Path) -> np.ndarray:
    return np.asarray(Image.open(noisy.parents[1] / "clean" / noisy.name), float)


def psnr_for(noisy: Path, result: np.ndarray) -> float:
    return float(10 * np.log10(255**2 / np.mean((result.round().clip(0, 255) - clean_for(noisy)) ** 2)))


def run_bm3d(noisy: Path, sigma: float) -> np.ndarray:
    import bm3d

    pixels = np.asarray(Image.open(noisy)) / 255
    return 255 * (bm3d.bm3d_rgb if pixels.ndim == 3 else bm3d.bm3d)(pixels, sigma / 255)


def run_with_spectrum(noisy: Path) -> np.ndarray:
    """`bm3d_rgb` takes the colours' noise for independent, so the opponent colours and their spectra are made here."""
    import bm3d

    vars(np).setdefault("trapz", np.trapezoid)  # bm3d calls it, and NumPy has dropped it
    pixels = torch.from_numpy(np.atleast_3d(Image.open(noisy)) / np.float32(255))
    height, width, channels = pixels.shape
    image, mix = pixels.permute(2, 0, 1)[None], OPPONENT if channels == 3 else torch.ones(1, 1)
    noise = open_denoiser(None, "cpu").measure(image)
    shape = noise.shape or NoiseShape.white(channels)
    levels = shape.level_at(image).square().mean((0, 2, 3)).sqrt() * noise.sigma / 255
    kernel = torch.einsum("oc,c,cjyx->ojyx", mix, levels, shape.kernel)
    power = torch.fft.fft2(kernel, s=(height, width)).abs().square().sum(1).permute(1, 2, 0) * height * width
    cleaned = bm3d.bm3d((pixels @ mix.T).squeeze().numpy(), power.squeeze().double().numpy())
    return 255 * (np.atleast_3d(cleaned) @ mix.numpy()).squeeze()


def stored(noisy: Path, sigma: int | str) -> float:
    known = scores.setdefault(f"{noisy.parts[-3]}/{noisy.name}", {})
    if str(sigma) not in known:
        result = run_with_spectrum(noisy) if sigma == "spectrum" else run_bm3d(noisy, sigma)
        known[str(sigma)] = round(psnr_for(noisy, result), 3)
        lines = (f"{json.dumps(name)}: {json.dumps(scores[name], sort_keys=True)}" for name in sorted(scores))
        STORE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    return known[str(sigma)]


def mean_score(files: list[Path], sigma: int | str) -> float:
    return float(np.mean([stored(file, sigma) for file in files]))


def best(files: list[Path], sigma: int) -> tuple[int, float]:
    """The sigma with the best mean score, found by climbing from `sigma`, and that score."""
    place = SIGMAS.index(sigma)
    better = max(SIGMAS[max(0, place - 1) : place + 2], key=lambda level: mean_score(files, level))
    return (sigma, mean_score(files, sigma)) if better == sigma else best(files, better)


if __name__ == "__main__":
    for name, start in SETS.items():
        sigma, score = best(noisy_files(name), start)
        some = some_files(name)
        print(
            f"{name}: {score:.2f} dB at sigma {sigma}. On {len(some)} images: {mean_score(some, sigma):.2f} at that, "
            f"{np.mean([best([file], start)[1] for file in some]):.2f} at each one's best, "
            f"{mean_score(some, 'spectrum'):.2f} given the spectrum",
            flush=True,
        )
