"""Measure the noise of an image from the image alone."""

import torch
from torch import Tensor

from metadn_plugin.core.noise import Noise
from metadn_plugin.core.randomness import Dice

MOST_PATCHES = 30_000
PATCHES_PER_DIMENSION = 8


def is_clipped(images: Tensor) -> bool:
    low, high = images.aminmax()
    return bool(low >= 0 and high <= 1 and (low == 0 or high == 1))


def measure_noise(images: Tensor) -> Noise:
    """The white noise in NCHW images, from the spectrum of their patches (Chen, Zhu and Heng, 2015).

    Pictures fill few of the dimensions of patch space and white noise fills all of them equally, so texture is not
    taken for noise. Noise that is correlated between pixels reads low. Too few pixels read as no noise.
    """
    clip = is_clipped(images)
    patches = _sample_patches(images)
    # Borders, masks and burnt-out areas hold no noise, and say nothing about the rest.
    patches = patches[patches.diff(dim=1).eq(0).float().mean(1) < 0.9]
    sigma = _noise_floor(patches)
    if clip and sigma:
        brightness = patches.view(len(patches), images.shape[1], -1).mean(2)
        headroom = torch.minimum(brightness, 1 - brightness).amin(1)
        enough = headroom.quantile(0.85).clamp(max=2.2 * sigma)
        sigma = _noise_floor(patches[headroom >= enough]) or sigma
    return Noise(sigma=255 * sigma, clip=clip)


def _sample_patches(images: Tensor) -> Tensor:
    count, channels, height, width = images.shape
    side = min(5 if channels > 1 else 7, max(1, min(height, width) // 6))
    windows = images.unfold(2, side, 1).unfold(3, side, 1)
    shape = (count, *windows.shape[2:4])
    total = count * shape[1] * shape[2]
    generator = Dice(0).generator(torch.device("cpu"))
    places = torch.randint(total, (MOST_PATCHES,), generator=generator) if total > MOST_PATCHES else torch.arange(total)
    image, row, column = places // (shape[1] * shape[2]), places // shape[2] % shape[1], places % shape[2]
    return windows[image, :, row, column].flatten(1).cpu()


def _noise_floor(patches: Tensor) -> float:
    """The deviation that the smallest eigenvalues share: drop large ones until the mean is no more than the median."""
    count, dimensions = patches.shape
    if dimensions < 4 or count < PATCHES_PER_DIMENSION * dimensions:
        return 0.0
    variances = torch.linalg.eigvalsh(torch.cov(patches.double().T)).clamp(min=0)
    while len(variances) > 1 and variances.mean() > variances[len(variances) // 2]:
        variances = variances[:-1]
    return float(variances.mean().sqrt())
