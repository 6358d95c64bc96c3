"""Seeded random numbers that leave the global streams alone."""

import random

import torch
from torch import Tensor


class Dice(random.Random):
    """One seed for Python scalars and for tensors on any device."""

    def __init__(self, seed: int | str) -> None:
        super().__init__(seed)
        self._generators: dict[torch.device, torch.Generator] = {}

    def generator(self, device: torch.device) -> torch.Generator:
        if device not in self._generators:
            self._generators[device] = torch.Generator(device).manual_seed(self.getrandbits(63))
        return self._generators[device]

    def normal_like(self, like: Tensor) -> Tensor:
        return torch.randn(like.shape, generator=self.generator(like.device), device=like.device)

    def uniform_like(self, like: Tensor) -> Tensor:
        return torch.rand(like.shape, generator=self.generator(like.device), device=like.device)
