"""The `bm3d` package on the real sets, with sigma chosen by the clean images. It is slow, so its scores are stored."""

import json
from pathlib import Path

import numpy as np
from common import DATA, ROOT
from PIL import Image

STORE = ROOT / "benchmarks" / "bm3d_scores.json"
SETS = {"PolyU": 14, "SIDD": 80, "FMD": 28}  # where each set's search starts
SIGMAS = [5, 7, 10, 14, 20, 28, 40, 56, 80, 112, 160]
scores = json.loads(STORE.read_text()) if STORE.exists() else {}


def noisy_files(name: str) -> list[Path]:
    return sorted((DATA / "real" / name / "noisy").iterdir())


def psnr_for(noisy: Path, result: np.ndarray) -> float:
    clean = np.asarray(Image.open(noisy.parents[1] / "clean" / noisy.name), float)
    return float(10 * np.log10(255**2 / np.mean((result.round().clip(0, 255) - clean) ** 2)))


def run_bm3d(noisy: Path, sigma: float) -> np.ndarray:
    import bm3d

    pixels = np.asarray(Image.open(noisy)) / 255
    return 255 * (bm3d.bm3d_rgb if pixels.ndim == 3 else bm3d.bm3d)(pixels, sigma)


def stored(noisy: Path, sigma: int) -> float:
    known = scores.setdefault(f"{noisy.parts[-3]}/{noisy.name}", {})
    if str(sigma) not in known:
        known[str(sigma)] = round(psnr_for(noisy, run_bm3d(noisy, sigma / 255)), 3)
        STORE.write_text(json.dumps(scores, indent=0, sort_keys=True) + "\n")
    return known[str(sigma)]


def best(files: list[Path], sigma: int) -> tuple[int, float]:
    """The sigma with the best mean score, found by climbing from `sigma`, and that score."""

    def score(level: int) -> float:
        return float(np.mean([stored(file, level) for file in files]))

    place = SIGMAS.index(sigma)
    better = max(SIGMAS[max(0, place - 1) : place + 2], key=score)
    return (sigma, score(sigma)) if score(better) == score(sigma) else best(files, better)
