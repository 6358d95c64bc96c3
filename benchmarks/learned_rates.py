"""The default network's learned rates against one rate for every layer, with the same objectives and no guard.

python benchmarks/learned_rates.py   # 256-pixel crops of ten Urban50 images that tuned nothing, at sigma 25
"""

import time
from dataclasses import replace

import numpy as np
import torch
from common import DATA, read

from metadn_plugin.core.adaptation import AdaptSettings
from metadn_plugin.core.noise import Noise
from metadn_plugin.core.randomness import Dice
from metadn_plugin.core.runtime import reused_heap
from metadn_plugin.evaluation import psnr, to_bytes
from metadn_plugin.opening import open_denoiser

NOISE, LEARNED = Noise(sigma=25), open_denoiser(None, "cpu")
CROPS = [read(path)[128:384, 128:384] for path in sorted((DATA / "test" / "Urban50").iterdir())[4::5]]
SETTINGS = AdaptSettings(objective=AdaptSettings().objectives_for([NOISE], few_layers=True), guard=False)


def scores(denoiser, **settings) -> tuple[np.ndarray, float]:
    """Each crop's PSNR, and the mean seconds of adapting."""
    results, seconds = [], 0.0
    for seed, clean in enumerate(CROPS):
        noisy = NOISE.add_to(torch.tensor(clean).permute(2, 0, 1)[None] / 255, Dice(seed))
        began = time.perf_counter()
        network = denoiser.last_pass(noisy, NOISE, replace(SETTINGS, **settings))
        seconds += time.perf_counter() - began
        results.append(psnr(to_bytes(denoiser.run(network, noisy)) / 255, clean / 255))
    return np.array(results), seconds / len(CROPS)


with reused_heap():
    frozen = scores(LEARNED, steps=0)[0]
    plain = replace(LEARNED, rates=None)
    for steps in (5, 20, 25, 100):
        runs = {"learned": scores(LEARNED, steps=steps)}
        runs |= {f"every layer at {lr:g}": scores(plain, steps=steps, lr=lr) for lr in (2e-3, 4e-3)}
        cells = (f"{name} {(psnrs - frozen).mean():+.2f} dB in {took:.2f} s" for name, (psnrs, took) in runs.items())
        print(f"{steps} steps:", "; ".join(cells), flush=True)
