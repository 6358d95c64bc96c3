"""Total variation denoising (Rudin, Osher and Fatemi, 1992), by scikit-image's solver."""

import torch
from torch import Tensor

from metadn_plugin.core.noise import Noise

WEIGHT = 0.7  # for white noise of deviation 1


def total_variation(noisy: Tensor, noise: Noise) -> Tensor:
    """One CHW image. Correlated noise has more power in the broad shapes that this keeps, so it gets more weight."""
    from skimage.restoration import denoise_tv_chambolle

    if not noise.sigma or min(noisy.shape[1:]) < 2:
        return noisy.clone()
    linked = max(0.0, float(noise.shape.neighbour_correlation(-1).mean())) if noise.shape else 0
    weight = WEIGHT * (1 + linked) * noise.sigma / 255
    return torch.from_numpy(denoise_tv_chambolle(noisy.numpy(), weight, channel_axis=0))
