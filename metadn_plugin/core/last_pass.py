"""What the pass over the whole image adds to the network."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from metadn_plugin.core.fitting import Fitted
from metadn_plugin.core.noise import Noise

CELL = 16

Means = Literal["whole", "local"] | None


def means_to_keep(noise: Noise) -> Means:
    """Clipped noise has the wrong mean. Networks misjudge each area's with few photons, whose noise is skewed.

    Other noise keeps only the whole image's mean, since local means hold some noise that is worth removing.
    """
    if noise.clip:
        return None
    return "local" if (noise.shape or noise.photons) and not noise.links_neighbours else "whole"


class LastPass(Fitted):
    """The mean over `views` of the eight flips and turns, with the input's `means`."""

    def __init__(self, network: nn.Module, images: Tensor, views: int, means: Means) -> None:
        super().__init__(network, images)
        self.views, self.means = views, means
        self.margin += 2 * CELL * (means == "local")

    def forward(self, images: Tensor) -> Tensor:
        cleaned = super().forward(images)
        for view in range(1, self.views):
            mirror, turns = [3] * (view % 2), view // 2
            seen = super().forward(images.flip(mirror).rot90(turns, (2, 3)))
            cleaned = torch.lerp(cleaned, seen.rot90(-turns, (2, 3)).flip(mirror), 1 / (view + 1))
        if self.means == "local":
            cleaned = cleaned + _broad_part(images - cleaned)
        return cleaned + (images - cleaned).mean((2, 3), keepdim=True) if self.means else cleaned


def _broad_part(removed: Tensor) -> Tensor:
    """Smooth over about 50 pixels."""
    cells = F.pad(F.avg_pool2d(removed, CELL, ceil_mode=True), (1, 1, 1, 1), mode="replicate")
    broad = F.interpolate(F.avg_pool2d(cells, 3, 1), scale_factor=CELL, mode="bilinear")
    return broad[..., : removed.shape[2], : removed.shape[3]]
