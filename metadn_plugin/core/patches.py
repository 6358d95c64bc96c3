"""Cut patches from images."""

import itertools
import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from metadn_plugin.core.batch import Batch
from metadn_plugin.core.randomness import Dice

Place = tuple[int, int, int]  # an image's index, and a patch's top and left


def cut(scene: Batch, places: Sequence[Place], rows: int, columns: int) -> Batch:
    patches = {name: _cut(images, places, rows, columns) for name, images in scene.tensors().items()}
    return Batch(**patches, noises=[scene.noises[index] for index, _, _ in places])


def _cut(images: Tensor, places: Sequence[Place], rows: int, columns: int) -> Tensor:
    return torch.stack([images[index, :, top : top + rows, left : left + columns] for index, top, left in places])


def random_patches(scene: Batch, count: int, side: int | None, dice: Dice) -> Iterator[Batch]:
    """Endless batches of random patches. Images take turns, so that each step sees fresh ones while there are any."""
    images, _, height, width = scene.noisy.shape
    rows, columns = min(side or height, height), min(side or width, width)
    turns = itertools.cycle(dice.sample(range(images), images))
    while True:
        places = [(next(turns), dice.randint(0, height - rows), dice.randint(0, width - columns)) for _ in range(count)]
        yield cut(scene, places, rows, columns)


def grid_places(images: Tensor, count: int, rows: int, columns: int, dice: Dice) -> list[Place]:
    """Up to `count` random places for patches that do not overlap."""
    down, across = images.shape[2] // rows, images.shape[3] // columns
    cells = dice.sample(range(len(images) * down * across), min(len(images) * down * across, count))
    return [(cell // (down * across), cell // across % down * rows, cell % across * columns) for cell in cells]


def crops_of(images: Tensor, pixels: int, side: int) -> Tensor:
    """Crops that do not overlap, of about this many pixels in all. They are the same each time."""
    rows, columns = min(side, images.shape[2]), min(side, images.shape[3])
    places = grid_places(images, math.ceil(pixels / (rows * columns)), rows, columns, Dice(0))
    return _cut(images, places, rows, columns)
