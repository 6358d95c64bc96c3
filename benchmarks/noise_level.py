"""How often the measured level is within 10% of the truth, for the network's fit and for block statistics.

python benchmarks/noise_level.py [N]   # centre crops of every Nth image of CBSD68, BSD68 and Urban50 (default: 4)
"""

import sys

import numpy as np
import torch
from common import DATA

from metadn_plugin import estimate_noise
from metadn_plugin.core.noise import Noise
from metadn_plugin.core.randomness import Dice
from metadn_plugin.core.white_level import white_level
from metadn_plugin.images.files import read_pixels

SIDE, LEVELS = 320, (5, 15, 50)
KINDS = {
    "white": lambda sigma, mean: Noise(sigma=sigma),
    "Poisson-Gaussian": lambda sigma, mean: Noise(sigma=sigma / 2, photons=mean * 255**2 / (0.75 * sigma**2)),
    "correlated": lambda sigma, mean: Noise(sigma=sigma, blur=0.6),
}


def centre(path):
    pixels = np.atleast_3d(read_pixels(path))
    top, left = (max(0, side - SIDE) // 2 for side in pixels.shape[:2])
    return torch.from_numpy(pixels[top : top + SIDE, left : left + SIDE].copy()).permute(2, 0, 1)[None] / 255


every = int(sys.argv[1]) if sys.argv[1:] else 4
images = [
    centre(p) for name in ("CBSD68", "BSD68", "Urban50") for p in sorted((DATA / "test" / name).iterdir())[::every]
]
for kind, make in KINDS.items():
    for sigma in LEVELS:
        ratios = []
        for seed, clean in enumerate(images):
            noisy = make(sigma, float(clean.mean())).add_to(clean, Dice(seed))
            ratios.append(np.array([estimate_noise(noisy).sigma, white_level(noisy)]) / float((noisy - clean).std()))
        ours, blocks = (np.abs(np.array(ratios) - 1) < 0.1).sum(0)
        print(f"{kind}, sigma {sigma}: fit {ours}, block statistics {blocks}, of {len(images)}", flush=True)
