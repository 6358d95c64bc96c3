"""What a colour sensor and a raw converter do to noise."""

import torch
from torch import Tensor
from torch.nn import functional as F

from metadn_plugin.core.randomness import Dice
from metadn_plugin.core.strength import luma

ALONG_A_LINE = (-0.25, 0.5, 0.5, 0.5, -0.25)  # Hamilton and Adams: the two greens, and the other colour's curvature


def demosaic(grain: Tensor, dice: Dice) -> Tensor:
    """Keep one colour a pixel, then interpolate green and the differences from it.

    The Bayer pattern's phase and the way to green are drawn: a network that saw one of each knows no other's noise.
    A grey image is the brightness of a colour sensor's.
    """
    if grain.shape[1] == 1:
        return luma(demosaic(grain.expand(-1, 3, -1, -1), dice))
    sites, down, across = torch.zeros_like(grain[:1]), dice.randrange(2), dice.randrange(2)
    for colour, row, column in ((0, 0, 0), (1, 0, 1), (1, 1, 0), (2, 1, 1)):
        sites[:, colour, row ^ down :: 2, column ^ across :: 2] = 1
    if dice.random() < 0.4:
        green = _fill(grain[:, 1:2], sites[:, 1:2])
    else:
        green = torch.where(sites[:, 1:2] > 0, grain[:, 1:2], _along_edges((grain * sites).sum(1, keepdim=True)))
    return green + _fill(grain - green, sites)


def _fill(values: Tensor, known: Tensor) -> Tensor:
    around = F.avg_pool2d(values * known, 3, 1, 1) / F.avg_pool2d(known, 3, 1, 1)
    return torch.where(known > 0, values, around)


def _along_edges(mosaic: Tensor) -> Tensor:
    """Green from the row or from the column, whichever is smoother."""
    guesses, roughness = [], []
    for axis in (2, 3):
        line = [mosaic.roll(shift, axis) for shift in range(-2, 3)]
        guesses.append(torch.stack([weight * pixel for weight, pixel in zip(ALONG_A_LINE, line, strict=True)]).sum(0))
        roughness.append((line[1] - line[3]).abs() + (line[0] - 2 * line[2] + line[4]).abs())
    return torch.where(roughness[0] < roughness[1], guesses[0], guesses[1])
