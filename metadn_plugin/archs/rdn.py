"""The residual dense network (Zhang, Tian, Kong, Zhong and Fu, 2018), light and without upsampling."""

from typing import Any

import torch
from torch import Tensor, nn

from metadn_plugin.archs.base import Network, State, conv, count_keys, zeroed


class DenseBlock(nn.Module):
    def __init__(self, width: int, layers: int, growth: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(conv(width + index * growth, growth) for index in range(layers))
        self.fuse = conv(width + layers * growth, width, 1)

    def forward(self, features: Tensor) -> Tensor:
        dense = features
        for layer in self.layers:
            dense = torch.cat([dense, layer(dense).relu_()], 1)
        return features + self.fuse(dense)


class RDN(Network):
    def __init__(
        self, num_in_ch: int = 3, num_feat: int = 32, num_block: int = 10, num_layer: int = 4, num_grow_ch: int = 16
    ) -> None:
        super().__init__()
        self.channels, self.margin = (num_in_ch,), num_block * num_layer + 4
        self.head = conv(num_in_ch, num_feat)
        self.shallow = conv(num_feat, num_feat)
        self.blocks = nn.ModuleList(DenseBlock(num_feat, num_layer, num_grow_ch) for _ in range(num_block))
        self.fuse = nn.Sequential(conv(num_block * num_feat, num_feat, 1), conv(num_feat, num_feat))
        self.tail = zeroed(conv(num_feat, num_in_ch))

    def forward(self, noisy: Tensor) -> Tensor:
        head = self.head(noisy - 0.5)
        features = self.shallow(head)
        outputs = []
        for block in self.blocks:
            features = block(features)
            outputs.append(features)
        return noisy + self.tail(head + self.fuse(torch.cat(outputs, 1)))

    @staticmethod
    def settings_for(state: State) -> dict[str, Any]:
        return {
            "num_in_ch": state["head.weight"].shape[1],
            "num_feat": state["shallow.weight"].shape[0],
            "num_block": count_keys(state, r"blocks\.\d+\.fuse\.weight"),
            "num_layer": count_keys(state, r"blocks\.0\.layers\.\d+\.weight"),
            "num_grow_ch": state["blocks.0.layers.0.weight"].shape[0],
        }
