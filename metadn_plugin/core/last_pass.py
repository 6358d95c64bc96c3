"""What the pass over the whole image adds to the network."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from metadn_plugin.core.fitting import Fitted

CELL = 16


class LastPass(Fitted):
    """The mean over `views` of the eight flips and turns. With `keep_mean`, no area gets darker or lighter."""

    def __init__(self, network: nn.Module, images: Tensor, views: int, keep_mean: bool) -> None:
        super().__init__(network, images)
        self.views, self.keep_mean = views, keep_mean
        self.margin += 2 * CELL * keep_mean

    def forward(self, images: Tensor) -> Tensor:
        cleaned = super().forward(images)
        for view in range(1, self.views):
            mirror, turns = [3] * (view % 2), view // 2
            seen = super().forward(images.flip(mirror).rot90(turns, (2, 3)))
            cleaned = torch.lerp(cleaned, seen.rot90(-turns, (2, 3)).flip(mirror), 1 / (view + 1))
        return cleaned + _broad_part(images - cleaned) if self.keep_mean else cleaned


def _broad_part(removed: Tensor) -> Tensor:
    """Smooth over about 50 pixels, with the same mean. So little noise is that broad that no network removes it."""
    cells = F.pad(F.avg_pool2d(removed, CELL, ceil_mode=True), (1, 1, 1, 1), mode="replicate")
    broad = F.interpolate(F.avg_pool2d(cells, 3, 1), scale_factor=CELL, mode="bilinear")
    broad = broad[..., : removed.shape[2], : removed.shape[3]]
    return broad + (removed - broad).mean((2, 3), keepdim=True)
