"""Noise as it was measured: tables in place of a camera's settings."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from metadn_plugin.core.randomness import Dice

Places = tuple[Tensor, Tensor]  # by channel: the knot below each value, and how far the value is towards the next


@dataclass(frozen=True, eq=False)
class NoiseShape:
    """White noise of deviation 1, filtered by `kernel` and then scaled by `levels`, has deviation 1 over the image."""

    brightness: Tensor  # channels x knots, rising
    levels: Tensor  # channels x knots: the deviation at each of those brightnesses
    kernel: Tensor  # channels x channels x side x side, centred

    @classmethod
    def white(cls, channels: int) -> Self:
        ends = torch.tensor([0.0, 1.0]).repeat(channels, 1)
        return cls(ends, torch.ones_like(ends), torch.eye(channels)[..., None, None])

    def level_at(self, images: Tensor) -> Tensor:
        """For each value of NCHW images. Straight between the knots, and constant beyond them."""
        places = between_knots(self.brightness.to(images.device), images)
        return like_images(read_off(self.levels.to(images.device), places), images)

    def draw(self, clean: Tensor, dice: Dice) -> Tensor:
        """The filter is circular, so that the edges have the same noise as the middle."""
        height, width = clean.shape[2:]
        size = [max(side, self.kernel.shape[-1]) for side in (height, width)]
        white = torch.fft.rfft2(dice.normal_like(clean.new_empty(*clean.shape[:2], *size)))
        response = torch.fft.rfft2(self.kernel.to(clean.device), s=size)
        grain = torch.fft.irfft2((response * white[:, None]).sum(2), s=size)
        return grain[..., :height, :width] * self.level_at(clean)

    def spectrum(self, size: tuple[int, int]) -> Tensor:
        """The power of each channel at each frequency, in the FFT's order. White noise has 1 throughout."""
        return torch.fft.fft2(self.kernel, s=size).abs().square().sum(1)

    def colour_correlation(self) -> Tensor:
        return self.kernel.flatten(1) @ self.kernel.flatten(1).T

    def neighbour_correlation(self, axis: int) -> Tensor:
        """For each channel, between pixels that are next to each other along `axis`: -1 is across, and -2 down."""
        side = self.kernel.shape[axis] - 1
        return (self.kernel.narrow(axis, 0, side) * self.kernel.narrow(axis, 1, side)).sum((1, 2, 3))


def by_channel(images: Tensor) -> Tensor:
    return images.transpose(0, 1).flatten(1)


def like_images(values: Tensor, images: Tensor) -> Tensor:
    return values.view(images.transpose(0, 1).shape).transpose(0, 1)


def between_knots(knots: Tensor, images: Tensor) -> Places:
    values = by_channel(images.detach()).contiguous()
    below = torch.searchsorted(knots[:, 1:-1].contiguous(), values)
    low, high = knots.gather(1, below), knots.gather(1, below + 1)
    return below, ((values - low) / (high - low).clamp(min=1e-9)).clamp(0, 1)


def read_off(table: Tensor, places: Places) -> Tensor:
    below, share = places
    return table.gather(1, below).addcmul_(table.diff().gather(1, below), share)
