"""Run a network over images of any size in bounded memory, with no seams."""

import itertools
import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from metadn_plugin.core.fitting import Fitted
from metadn_plugin.core.runtime import Precision, autocast, exact_float32, release_free_memory

ALIGN = 32  # tiles start on a grid that strided networks share with the whole image
FADE = 32  # neighbours cross-fade, which hides the step that global pooling would leave
SMALLEST_TILE = 128
WHOLE = 2.5  # an image of up to this many tiles' pixels is not cut: the margins would cost more than they save


Band = tuple[int, slice, Tensor]  # an image's index, some of its rows, and the output for them
Run = Callable[[Tensor], Tensor]


def predict(network: Fitted, images: Tensor, device: torch.device, precision: Precision = "float32") -> Tensor:
    """The network's output, on the images' own device."""
    result = torch.empty_like(images)
    for index, rows, band in predict_bands(network, images, device, precision):
        result[index, :, rows] = band
    return result


def predict_bands(
    network: Fitted, images: Tensor, device: torch.device, precision: Precision = "float32"
) -> Iterator[Band]:
    """The output, a band of rows at a time. Running out of GPU memory starts again with half the tile."""

    def run(tile: Tensor) -> Tensor:
        with torch.no_grad(), exact_float32(device), autocast(device, precision):
            return network(tile.to(device)).to(images.device)

    side = network.tile
    while True:
        try:
            whole = images[0, 0].numel() <= WHOLE * side * side
            yield from _whole(run, images, side) if whole else _in_tiles(run, images, side, network.margin)
            return
        except torch.OutOfMemoryError:
            if side <= SMALLEST_TILE:
                raise
            side //= 2


def _whole(run: Run, images: Tensor, tile: int) -> Iterator[Band]:
    chunks = images.split(max(1, tile * tile // (4 * images[0, 0].numel())))
    for index, output in enumerate(itertools.chain.from_iterable(map(run, chunks))):
        yield index, slice(None), output


def _in_tiles(run: Run, images: Tensor, tile: int, margin: int) -> Iterator[Band]:
    row_spans, column_spans = (_spans(side, tile, margin) for side in images.shape[2:])
    stops = [rows.start for rows, _ in row_spans[1:]] + [images.shape[2]]
    for index, image in enumerate(images):
        overlap = image[:, :0]
        for (rows, row_weights), stop in zip(row_spans, stops, strict=True):
            release_free_memory()
            band = torch.zeros_like(image[:, rows])
            band[:, : overlap.shape[1]] = overlap
            for columns, column_weights in column_spans:
                weights = (row_weights[:, None] * column_weights).to(images.device)
                band[..., columns].addcmul_(run(image[None, :, rows, columns])[0], weights)
            overlap = band[:, stop - rows.start :].clone()
            if stop > rows.start:
                yield index, slice(rows.start, stop), band[:, : stop - rows.start]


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
