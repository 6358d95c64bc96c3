"""Judge networks without the clean image, so that adapting does no harm."""

import math
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from metadn_plugin.core.adaptation import copy_with
from metadn_plugin.core.batch import Batch
from metadn_plugin.core.fitting import Fitted
from metadn_plugin.core.inner_optimizer import Weights
from metadn_plugin.core.objectives import SURE
from metadn_plugin.core.patches import Place, cut, grid_places
from metadn_plugin.core.randomness import Dice

CELLS, MOST_HELD_OUT = 20, 1 / 6
SMALLEST_CELL, LARGEST_CELL = 12, 48
SIDE = 64  # of the patch around a cell. Its rim sees padding, which adaptation learns but the whole image hardly has.
DOUBT = 1.25  # standard errors within which evidence counts for nothing. Beyond them it soon counts in full.
RIM, RIM_WEIGHT = 2, 0.1  # a line along the edge shows more than its few pixels would count
SMALL_CELL = 28  # below this the doubt grows, since a standard error is then many tenths of a decibel


class Guard:
    """Stein's estimate of the error, on cells that the steps leave out: on the others they learn some of the noise."""

    def __init__(self, scene: Batch, dice: Dice) -> None:
        count, _, height, width = scene.noisy.shape
        room = MOST_HELD_OUT * count * height * width
        side = min(LARGEST_CELL, max(SMALLEST_CELL, int(math.sqrt(room / CELLS))), max(1, min(height, width) // 3))
        cells = grid_places(scene.noisy, min(CELLS, max(2, int(room / side**2))), side, side, dice)
        rows, columns = min(SIDE, height), min(SIDE, width)
        counted, self.inside = torch.ones_like(scene.noisy[:, :1]), scene.noisy.new_zeros(len(cells), 1, rows, columns)
        around: list[Place] = []
        for inside, (image, top, left) in zip(self.inside, cells, strict=True):
            up = top - min(max(0, top - (rows - side) // 2), height - rows)
            back = left - min(max(0, left - (columns - side) // 2), width - columns)
            counted[image, :, top : top + side, left : left + side] = 0
            inside[:, up : up + side, back : back + side] = 1 / side**2
            around.append((image, top - up, left - back))
        self.doubt = DOUBT * max(1, SMALL_CELL / side)
        self.rest = replace(scene, counted=counted)
        self.sample = cut(scene, around, rows, columns)
        self.probe = self.sample.draw_noise(dice)
        self.seen: dict[Fitted, tuple[Tensor, Tensor]] = {}

    def gains(self, old: Fitted, new: Fitted) -> Tensor:
        """By how much `new` lowers the squared error in each cell."""
        return self._by_cell(self._judge(old)[0] - self._judge(new)[0])

    def prefers(self, new: Fitted, old: Fitted) -> bool:
        """Weights between two good sets can break where the network sees padding, which few cells do."""
        gains = self._judge(old)[0] - self._judge(new)[0]
        rim = torch.ones_like(gains, dtype=torch.bool)
        rim[..., RIM:-RIM, RIM:-RIM] = False
        return bool(self._by_cell(gains).mean() + RIM_WEIGHT * gains[rim].mean().clamp(max=0) > 0)

    def safe_share(self, start: Fitted, adapted: Fitted) -> float:
        """How far to go towards `adapted`. A share s lowers the error by 2 s pull - s^2 change."""
        moved, change, pull = self._compare(start, adapted)
        error = standard_error(pull - (pull.mean() / change.mean()).clamp(0, 1) * change)
        if len(pull) < CELLS:  # so few may agree by chance. The noise and the probe each add at least this scatter.
            error = error.maximum(2**0.5 * (self.probe * moved * self.inside).norm() / math.prod(moved.shape[:2]))
        doubt = self.doubt * error
        return min(1, float((pull.mean() - doubt**2 / pull.mean()) / change.mean())) if pull.mean() > doubt else 0

    def progress_from(self, start: Fitted) -> Callable[[Weights], bool]:
        """A test of whether any share of the way from the weights that it saw last to the new ones lowers the error."""
        networks = [start]

        def pays(weights: Weights) -> bool:
            networks.append(copy_with(start, weights))
            return bool(self._compare(*networks[-2:])[2].mean() > 0)

        return pays

    def _compare(self, old: Fitted, new: Fitted) -> tuple[Tensor, Tensor, Tensor]:
        """How the output moved, and each cell's change and pull."""
        moved = self._judge(new)[1] - self._judge(old)[1]
        change = self._by_cell(moved.square())
        return moved, change, (self.gains(old, new) + change) / 2

    @torch.no_grad()
    def _judge(self, network: Fitted) -> tuple[Tensor, Tensor]:
        if network not in self.seen:
            self.seen[network] = SURE().risks(network, self.sample, self.probe)
        return self.seen[network]

    def _by_cell(self, values: Tensor) -> Tensor:
        return (values.mean(1, keepdim=True) * self.inside).sum((1, 2, 3))


def standard_error(values: Tensor) -> Tensor:
    return (values - values.mean()).norm() / math.sqrt(len(values) * max(1, len(values) - 1))
