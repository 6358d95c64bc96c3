"""The most that adapting loses against the frozen network, with white noise and no sigma given.

python benchmarks/harm.py [WEIGHTS]   # flat images, and crops of 64 and 192 pixels; PSNR above 50 counts as 50
"""

import sys

import numpy as np
from common import DATA, read

from metadn_plugin import denoise

SOURCES = [sorted((DATA / "test" / name).iterdir())[index] for name, index in (("CBSD68", 11), ("Urban50", 17))]
IMAGES = {"flat": np.full((128, 128, 3), 100)}
IMAGES |= {
    f"{path.name} at {side}": read(path)[64 : 64 + side, 64 : 64 + side] for path in SOURCES for side in (64, 192)
}


def score(clean: np.ndarray, sigma: int, steps: int | None) -> float:
    noisy = np.float32(clean + np.random.default_rng(sigma).normal(0, sigma, clean.shape)) / 255
    result = denoise(noisy, model=sys.argv[1] if sys.argv[1:] else None, steps=steps)
    return -10 * np.log10(max(1e-5, np.mean(((result.clip(0, 1) * 255).round() - clean) ** 2) / 255**2))


for sigma in (0, 5, 15, 35, 75):
    gains = {name: score(clean, sigma, None) - score(clean, sigma, 0) for name, clean in IMAGES.items()}
    worst = min(gains, key=gains.get)
    print(f"sigma {sigma}: mean {np.mean([*gains.values()]):+.2f} dB, worst {gains[worst]:+.2f} ({worst})", flush=True)
