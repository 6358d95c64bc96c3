"""Cut patches from images."""

import itertools
import math
from collections.abc import Iterator

import torch
from torch import Tensor

from metadn_plugin.core.batch import Batch
from metadn_plugin.core.randomness import Dice


def random_patches(scene: Batch, count: int, side: int | None, dice: Dice) -> Iterator[Batch]:
    """Endless batches of random patches. Images take turns, so that each step sees fresh ones while there are any."""
    images, _, height, width = scene.noisy.shape
    rows, columns = min(side or height, height), min(side or width, width)
    turns = itertools.cycle(dice.sample(range(images), images))
    while True:
        places = [(next(turns), dice.randint(0, height - rows), dice.randint(0, width - columns)) for _ in range(count)]
        noisy, *estimate = (
            torch.stack([source[index, :, top : top + rows, left : left + columns] for index, top, left in places])
            for source in (scene.noisy, scene.estimate)
            if source is not None
        )
        yield Batch(noisy, [scene.noises[index] for index, _, _ in places], *estimate)


def crops_of(images: Tensor, pixels: int, side: int) -> Tensor:
    """Crops that do not overlap, of about this many pixels in all. They are the same each time."""
    count, _, height, width = images.shape
    rows, columns = min(side, height), min(side, width)
    grid = (count, height // rows, width // columns)
    cells = Dice(0).sample(range(math.prod(grid)), min(math.prod(grid), math.ceil(pixels / (rows * columns))))
    places = [
        (cell // (grid[1] * grid[2]), cell // grid[2] % grid[1] * rows, cell % grid[2] * columns) for cell in cells
    ]
    return torch.stack([images[index, :, top : top + rows, left : left + columns] for index, top, left in places])
