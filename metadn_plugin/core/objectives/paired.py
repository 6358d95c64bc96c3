"""Objectives that have a second picture of the scene."""

from dataclasses import dataclass

import torch
from torch import Tensor

from metadn_plugin.core.batch import Batch
from metadn_plugin.core.noise import Noise
from metadn_plugin.core.objectives.base import Denoise, Objective
from metadn_plugin.core.randomness import Dice


@dataclass(frozen=True)
class Supervised(Objective):
    """f(Y) against the clean image. `log_mse` is the mean PSNR, so that low noise levels count as much as high ones."""

    needs = "clean"

    def __call__(self, network: Denoise, batch: Batch, dice: Dice) -> Tensor:
        assert batch.clean is not None
        return self.measure(network(batch.noisy), batch.clean)


@dataclass(frozen=True)
class Noise2Noise(Objective):
    """f(Y1) against a second shot Y2 (Lehtinen et al., 2018), leaving out Y2's dropped pixels.

    Y2's noise must have zero mean and be independent of Y1's: whatever the two share is learned as signal.
    """

    needs = "second"

    def objection_to(self, noise: Noise) -> str | None:
        if noise.fixed_pattern:
            return "would keep a fixed_pattern, which both shots share. Subtract a dark frame first."
        if noise.hot_pixels and self.distance != "l1":
            return "would be brightened by hot_pixels. Set distance: l1."
        return None

    def __call__(self, network: Denoise, batch: Batch, dice: Dice) -> Tensor:
        assert batch.second is not None
        kept = None
        if any(noise.dropout for noise in batch.noises):
            whole = batch.second.new_tensor([not noise.dropout for noise in batch.noises]).view(-1, 1, 1, 1)
            kept = torch.maximum(batch.second.ne(0).any(1, keepdim=True), whole)
        return self.measure(batch.expected(network(batch.noisy)), batch.second, kept)
