"""The level of white noise from block statistics alone."""

import torch
from torch import Tensor

from metadn_plugin.core.randomness import Dice

MOST_PATCHES = 30_000
PATCHES_PER_DIMENSION = 8


def is_clipped(images: Tensor) -> bool:
    low, high = images.amin(), images.amax()  # aminmax would copy a channels-last image
    return bool(low >= 0 and high <= 1 and (low == 0 or high == 1))


def white_level(images: Tensor) -> float:
    """The white noise in NCHW images, from the spectrum of their patches (Chen, Zhu and Heng, 2015).

    Pictures fill few of the dimensions of patch space and white noise fills all of them equally, so texture is not
    taken for noise. Noise that is correlated between pixels reads low. Too few pixels read as no noise.
    """
    return _noise_floor(_usable_patches(images))


def _usable_patches(images: Tensor) -> Tensor:
    """Borders, masks, burnt-out areas and clipped noise say nothing about the noise elsewhere."""
    patches = _sample_patches(images)
    patches = patches[patches.diff(dim=1).eq(0).float().mean(1) < 0.9]
    if not (is_clipped(images) and (sigma := _noise_floor(patches))):
        return patches
    brightness = patches.view(len(patches), images.shape[1], -1).mean(2)
    headroom = torch.minimum(brightness, 1 - brightness).amin(1)
    unclipped = patches[headroom >= headroom.quantile(0.85).clamp(max=2.2 * sigma)]
    return unclipped if len(unclipped) >= PATCHES_PER_DIMENSION * patches.shape[1] else patches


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
    """The deviation that the calmest patches' small eigenvalues share: drop large ones until mean meets median."""
    count, dimensions = patches.shape
    if dimensions < 4 or count < PATCHES_PER_DIMENSION * dimensions:
        return 0.0
    centred = (patches - patches.mean(0)).double()
    weak, strong = (centred @ torch.linalg.eigh(centred.T @ centred).eigenvectors).split(2 * dimensions // 3 + 1, 1)
    # Choosing by the strong directions says nothing about the noise in the weak ones. The strongest is brightness.
    texture = strong[:, :-1].square().sum(1)
    calm = weak[texture.argsort()[: max(count // 4, 4 * PATCHES_PER_DIMENSION * dimensions)]]
    variances = torch.linalg.eigvalsh(torch.cov(calm.T)).clamp(min=0)
    while len(variances) > 1 and variances.mean() > variances[len(variances) // 2]:
        variances = variances[:-1]
    return float(variances.mean().sqrt())
