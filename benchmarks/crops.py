"""Crops of ten images a set that tuned nothing, for experiments on the inner loop."""

from collections.abc import Iterator

import numpy as np
import torch
from common import DATA, read

from metadn_plugin.core.adaptation import AdaptSettings
from metadn_plugin.core.denoiser import Denoiser
from metadn_plugin.core.last_pass import LastPass
from metadn_plugin.core.noise import Noise
from metadn_plugin.core.randomness import Dice
from metadn_plugin.core.runtime import pick_device
from metadn_plugin.evaluation import psnr, to_bytes

NOISE = Noise(sigma=25)


def noisy_crops(name: str, side: int, noise: Noise = NOISE, tuning=False) -> Iterator[tuple[torch.Tensor, ...]]:
    """Noisy and clean, from the middle of each image. `tuning` takes five other images, to choose settings on."""
    paths = sorted((DATA / "test" / name).iterdir())
    for seed, path in enumerate(paths[2::5][:5] if tuning else paths[4::5][:10]):
        clean = middle(torch.tensor(read(path)).permute(2, 0, 1)[None] / 255, side)
        yield noise.add_to(clean, Dice(seed)).to(pick_device()), clean


def middle(images: torch.Tensor, side: int) -> torch.Tensor:
    top, left = ((length - side) // 2 for length in images.shape[2:])
    return images[..., top : top + side, left : left + side]


def score(result: torch.Tensor, clean: torch.Tensor) -> float:
    return psnr(to_bytes(result) / 255, to_bytes(clean) / 255)


def adapted_scores(denoiser: Denoiser, side: int, settings: AdaptSettings, views: int = 1) -> np.ndarray:
    """On Urban50, with the noise given."""
    scores = []
    for noisy, clean in noisy_crops("Urban50", side):
        network = LastPass(denoiser.adapted_to(noisy, [NOISE], settings), noisy, views, None)
        scores.append(score(denoiser.run(network, noisy, settings), clean))
    return np.array(scores)
