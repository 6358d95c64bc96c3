"""The default network: a small U-Net, built for quality per second on a CPU."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from torch import Tensor, nn
from torch.nn import functional as F

from metadn_plugin.archs.base import Network, State, conv, count_keys, zeroed
from metadn_plugin.errors import require


class ResidualBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = conv(width, width, bias=False)
        self.second = zeroed(conv(width, width, bias=False))

    def forward(self, features: Tensor) -> Tensor:
        return self.second(self.first(features).relu_()).add_(features)


def _stage(width: int, blocks: int) -> nn.Sequential:
    return nn.Sequential(*(ResidualBlock(width) for _ in range(blocks)))


class MetaUNet(Network):
    """Blind, for colour and grey. With no biases and the local mean removed, f(a x + b) = a f(x) + b for a > 0."""

    channels = (1, 3)
    tile, margin = 640, 32

    def __init__(self, widths: Sequence[int] = (64, 96, 160), blocks: Sequence[int] = (2, 2, 2)) -> None:
        super().__init__()
        require(len(widths) == len(blocks) > 1, "widths and blocks must be lists of the same length, 2 or more.")
        self.stride = 2 ** max(3, len(widths))
        # Works at half resolution from the start, where a feature costs a quarter.
        self.head = nn.Conv2d(3, widths[0], 4, stride=2, padding=1, bias=False)
        self.encoders = nn.ModuleList(map(_stage, widths, blocks))
        self.downs = nn.ModuleList(nn.Conv2d(fine, coarse, 2, 2, bias=False) for fine, coarse in pairwise(widths))
        self.ups = nn.ModuleList(conv(coarse, 4 * fine, 1, bias=False) for fine, coarse in pairwise(widths))
        self.decoders = nn.ModuleList(map(_stage, widths[:-1], blocks))
        self.tail = zeroed(conv(widths[0], 12, bias=False))

    def forward(self, noisy: Tensor) -> Tensor:
        height, width = noisy.shape[-2:]
        padding = (0, -width % self.stride, 0, -height % self.stride)
        padded = F.pad(noisy, padding, mode="replicate") if any(padding) else noisy
        features = self.encoders[0](self.head((padded - _local_mean(padded)).expand(-1, 3, -1, -1)))
        skips = []
        for level, down in enumerate(self.downs):
            skips.append(features)
            features = self.encoders[level + 1](down(features))
        for level in reversed(range(len(self.ups))):
            features = self.decoders[level](F.pixel_shuffle(self.ups[level](features), 2) + skips.pop())
        correction = F.pixel_shuffle(self.tail(features), 2)[..., :height, :width].float()
        return noisy + (correction.mean(1, keepdim=True) if noisy.shape[1] == 1 else correction)

    @staticmethod
    def settings_for(state: State) -> dict[str, Any]:
        downs = range(count_keys(state, r"downs\.\d+\.weight"))
        widths = [state["downs.0.weight"].shape[1], *(state[f"downs.{level}.weight"].shape[0] for level in downs)]
        blocks = [count_keys(state, rf"encoders\.{level}\.\d+\.first\.weight") for level in range(len(widths))]
        return {"widths": widths, "blocks": blocks}


def _local_mean(images: Tensor) -> Tensor:
    """A smooth mean over about 40 pixels. Unlike the whole image's, it is the same in a patch or a tile."""
    coarse = F.avg_pool2d(F.avg_pool2d(images, 8), 5, 1, 2, count_include_pad=False)
    return F.interpolate(coarse, scale_factor=8, mode="bilinear")
