"""RIDNet (Anwar and Barnes, 2019) for colour or grey images in 0-1."""

from typing import Any

import torch
from torch import Tensor, nn

from metadn_plugin.archs.base import Network, State, conv, count_keys, zeroed


def _activated(*layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(*(module for layer in layers for module in (layer, nn.ReLU(inplace=True))))


class AttentionBlock(nn.Module):
    """The paper's enhancement attention module."""

    def __init__(self, width: int) -> None:
        super().__init__()
        squeezed = max(1, width // 16)
        self.near = _activated(conv(width, width), conv(width, width, dilation=2))
        self.far = _activated(conv(width, width, dilation=3), conv(width, width, dilation=4))
        self.merge = _activated(conv(2 * width, width))
        self.residual = _activated(conv(width, width)).append(conv(width, width))
        self.enhance = _activated(conv(width, width), conv(width, width)).append(conv(width, width, 1))
        self.attention = _activated(conv(width, squeezed, 1)).extend([conv(squeezed, width, 1), nn.Sigmoid()])

    def forward(self, features: Tensor) -> Tensor:
        x = features + self.merge(torch.cat([self.near(features), self.far(features)], 1))
        x = (x + self.residual(x)).relu_()
        x = (x + self.enhance(x)).relu_()
        return features + x * self.attention(x.mean((2, 3), keepdim=True))


class MetaRIDNet(Network):
    """Named apart from BasicSR's `RIDNet`, which takes colour on 0-255 only."""

    def __init__(self, num_in_ch: int = 3, num_feat: int = 64, num_block: int = 4) -> None:
        super().__init__()
        self.channels = (num_in_ch,)
        self.head = conv(num_in_ch, num_feat)
        self.blocks = nn.Sequential(*(AttentionBlock(num_feat) for _ in range(num_block)))
        self.tail = zeroed(conv(num_feat, num_in_ch))

    def forward(self, noisy: Tensor) -> Tensor:
        return noisy + self.tail(self.blocks(self.head(noisy - 0.5).relu_()))

    @staticmethod
    def settings_for(state: State) -> dict[str, Any]:
        return {
            "num_in_ch": state["head.weight"].shape[1],
            "num_feat": state["blocks.0.near.0.weight"].shape[0],
            "num_block": count_keys(state, r"blocks\.\d+\.near\.0\.weight"),
        }
