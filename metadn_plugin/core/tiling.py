"""Run a network over images of any size in bounded memory, with no seams."""

import itertools
import math

import torch
from torch import Tensor

from metadn_plugin.core.fitting import Fitted
from metadn_plugin.core.runtime import Precision, autocast, exact_float32

ALIGN = 32  # tiles start on a grid that strided networks share with the whole image
FADE = 32  # neighbours cross-fade, which hides the step that global pooling would leave
SMALLEST_TILE = 128


@torch.no_grad()
def predict(network: Fitted, images: Tensor, device: torch.device, precision: Precision = "float32") -> Tensor:
    """The network's output, on the images' own device. Running out of GPU memory halves the tile."""
    tile = network.tile
    while True:
        try:
            with exact_float32(device), autocast(device, precision):
                return _in_tiles(network, images, device, tile)
        except torch.OutOfMemoryError:
            if tile <= SMALLEST_TILE:
                raise
            tile //= 2


def _in_tiles(network: Fitted, images: Tensor, device: torch.device, tile: int) -> Tensor:
    count, _, height, width = images.shape
    if height * width <= tile * tile:
        chunks = images.split(max(1, tile * tile // (4 * height * width)))
        return torch.cat([network(chunk.to(device)).to(images.device) for chunk in chunks])
    result = torch.zeros_like(images)
    spans = (_spans(side, tile, network.margin) for side in (height, width))
    for index, (rows, row_weights), (columns, column_weights) in itertools.product(range(count), *spans):
        area = (slice(index, index + 1), slice(None), rows, columns)
        output = network(images[area].to(device)).to(images.device)
        result[area].addcmul_(output, (row_weights[:, None] * column_weights).to(images.device))
    return result


def _spans(side: int, tile: int, margin: int) -> list[tuple[slice, Tensor]]:
    """Where each tile lies along one side, and its weights there. The weights of all tiles add up to one."""
    count = math.ceil(side / tile)
    cuts = [round(side * index / count) for index in range(count + 1)]
    reach = margin + FADE // 2
    spans = []
    for start, stop in itertools.pairwise(cuts):
        first = max(0, (start - reach) // ALIGN * ALIGN)
        last = min(side, stop + reach)
        position = torch.arange(first, last) + 0.5
        rising = ((position - start) / FADE + 0.5).clamp(0, 1) if start else torch.ones_like(position)
        falling = ((stop - position) / FADE + 0.5).clamp(0, 1) if stop < side else 1
        spans.append((slice(first, last), rising * falling))
    return spans
