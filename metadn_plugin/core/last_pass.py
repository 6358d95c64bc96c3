"""What the pass over the whole image adds to the network."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from metadn_plugin.core.fitting import Fitted
from metadn_plugin.core.noise import Noise
from metadn_plugin.core.runtime import autocast

CELL = 16
MEAN_SLACK = 0.004  # the most that a mean may be left off, as a share of it

Means = Literal["whole", "local"] | Fitted | None  # the input's, or the local ones of another network's output


def means_to_keep(noise: Noise, guide: Fitted) -> Means:
    """Clipped or skewed noise has the wrong mean. The guide knows how to undo a skew, and adapting forgets that.

    With few photons, networks misjudge each area's mean. With other noise, local means hold noise worth removing.
    """
    if noise.skewed:
        return guide
    if noise.clip:
        return None
    return "local" if (noise.shape or noise.photons) and not noise.links_neighbours else "whole"


class LastPass(Fitted):
    """The mean over `views` of the eight flips and turns, with these `means`."""

    def __init__(self, network: nn.Module, images: Tensor, views: int, means: Means) -> None:
        super().__init__(network, images)
        self.views, self.means = views, means
        self.margin += 2 * CELL * (means not in ("whole", None))

    def forward(self, images: Tensor) -> Tensor:
        cleaned = super().forward(images)
        for view in range(1, self.views):
            mirror, turns = [3] * (view % 2), view // 2
            seen = super().forward(images.flip(mirror).rot90(turns, (2, 3)))
            cleaned = torch.lerp(cleaned, seen.rot90(-turns, (2, 3)).flip(mirror), 1 / (view + 1))
        if isinstance(self.means, Fitted):
            with autocast(images.device, "auto"):
                guided = self.means(images)
            return cleaned + _broad_part(guided - cleaned)
        if self.means == "local":
            cleaned = cleaned + _broad_part(images - cleaned)
        return cleaned + _lost_mean(images, cleaned) if self.means else cleaned


def _lost_mean(images: Tensor, cleaned: Tensor) -> Tensor:
    """Less what chance explains, since the input's own mean is noisy too."""
    spread, lost = torch.std_mean(images - cleaned, (2, 3), correction=0, keepdim=True)
    chance = 2 * spread / images[0, 0].numel() ** 0.5
    slack = chance.minimum(MEAN_SLACK * images.mean((2, 3), keepdim=True).abs())
    return lost - lost.clamp(-slack, slack)


def _broad_part(removed: Tensor) -> Tensor:
    """Smooth over about 50 pixels."""
    cells = F.pad(F.avg_pool2d(removed, CELL, ceil_mode=True), (1, 1, 1, 1), mode="replicate")
    broad = F.interpolate(F.avg_pool2d(cells, 3, 1), scale_factor=CELL, mode="bilinear")
    return broad[..., : removed.shape[2], : removed.shape[3]]
