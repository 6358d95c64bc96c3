"""How much of the noise to remove."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import torch
from torch import Tensor

from metadn_plugin.errors import require

LUMA = (0.299, 0.587, 0.114)


def luma(images: Tensor) -> Tensor:
    """The brightness of RGB or grey images whose channels are the third axis from the end."""
    if images.shape[-3] == 1:
        return images
    return (images * images.new_tensor(LUMA).view(3, 1, 1)).sum(-3, keepdim=True)


@dataclass(frozen=True)
class Strength:
    """The shares of what the network would remove, in brightness and in colour, that are removed."""

    brightness: float = 1.0
    colour: float = 1.0

    @classmethod
    def of(cls, given: Any) -> Self:
        shares = list(given) if isinstance(given, Sequence) else [given] * 2
        valid = len(shares) == 2 and all(isinstance(share, Real) and 0 <= float(share) <= 1 for share in shares)
        require(valid, f"strength must be a number from 0 to 1, or two as (brightness, colour), not {given!r}.")
        return cls(*map(float, shares))

    def blend(self, noisy: Tensor, cleaned: Tensor) -> Tensor:
        if self == Strength():
            return cleaned
        return torch.lerp(noisy, cleaned, self.colour) + (self.brightness - self.colour) * luma(cleaned - noisy)
