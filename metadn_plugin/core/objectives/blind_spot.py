"""Hide some pixels, and predict them from their neighbours. The noise must be independent between pixels."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from metadn_plugin.core.batch import Batch
from metadn_plugin.core.noise import Noise
from metadn_plugin.core.objectives.base import Denoise, Objective
from metadn_plugin.core.randomness import Dice
from metadn_plugin.errors import require

REACH = 2  # of Noise2Void's replacements; under the smallest spacing, so that none is a hidden pixel


@dataclass(frozen=True)
class BlindSpot(Objective):
    """The hidden pixels lie on a grid of this `spacing`, at a random offset."""

    spacing: int = 5
    needs = "noisy"

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.spacing > REACH, f"spacing must be {REACH + 1} or more.")

    def objection_to(self, noise: Noise) -> str | None:
        if noise.links_neighbours:
            return "would copy this noise from the neighbours, with which it is correlated. Use R2R or Noise2Noise."
        return "would learn the dropped pixels as black. Use Noise2Noise." if noise.dropout else None

    def __call__(self, network: Denoise, batch: Batch, dice: Dice) -> Tensor:
        require(min(batch.noisy.shape[2:]) > 2 * REACH, f"blind spots need patches of {2 * REACH + 1} pixels or more.")
        hidden = torch.zeros_like(batch.noisy[:1, :1])
        hidden[..., dice.randrange(self.spacing) :: self.spacing, dice.randrange(self.spacing) :: self.spacing] = 1
        masked = torch.where(hidden > 0, self.stand_ins(batch.noisy, hidden, dice), batch.noisy)
        counted = hidden if batch.counted is None else hidden * batch.counted
        return self.measure(batch.expected(network(masked)), batch.noisy, counted)

    def stand_ins(self, noisy: Tensor, hidden: Tensor, dice: Dice) -> Tensor:
        raise NotImplementedError


@dataclass(frozen=True)
class Noise2Void(BlindSpot):
    """A hidden pixel takes a random neighbour's value (Krull, Buchholz and Jug, 2019)."""

    def stand_ins(self, noisy: Tensor, hidden: Tensor, dice: Dice) -> Tensor:
        side, (height, width) = 2 * REACH + 1, noisy.shape[2:]
        choice = (dice.uniform_like(noisy[0, 0]) * (side * side - 1)).long()
        choice += choice >= side * side // 2  # never the centre

        def inside(place: Tensor, offset: Tensor, size: int) -> Tensor:
            place = place.to(offset.device)
            return torch.where((place + offset >= 0) & (place + offset < size), place + offset, place - offset)

        rows = inside(torch.arange(height)[:, None], choice // side - REACH, height)
        return noisy[..., rows, inside(torch.arange(width), choice % side - REACH, width)]


@dataclass(frozen=True)
class Noise2Self(BlindSpot):
    """A hidden pixel takes the mean of the eight around it (Batson and Royer, 2019)."""

    def stand_ins(self, noisy: Tensor, hidden: Tensor, dice: Dice) -> Tensor:
        return F.avg_pool2d(noisy * (1 - hidden), 3, 1, 1) / F.avg_pool2d(1 - hidden, 3, 1, 1)
