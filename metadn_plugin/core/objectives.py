"""Losses for pre-training, adaptation and meta-learning, behind one signature."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from metadn_plugin.core.noise import Noise
from metadn_plugin.core.randomness import Dice
from metadn_plugin.errors import require

Denoise = Callable[[Tensor], Tensor]

LOG_MSE_FLOOR = 1e-4  # 40 dB: keeps flat, nearly clean patches from outweighing the rest


@dataclass(frozen=True)
class Batch:
    """NCHW images and the noise of each. Adaptation never fills `clean`."""

    noisy: Tensor
    noises: Sequence[Noise]
    estimate: Tensor | None = None  # the teacher's result
    clean: Tensor | None = None

    def draw_noise(self, dice: Dice) -> Tensor:
        """Fresh noise like each image's own, with zero mean. Its level follows the estimate, if there is one."""
        pairs = zip(self.noises, (self.noisy if self.estimate is None else self.estimate).split(1), strict=True)
        return torch.cat([replace(noise, bits=0).add_to(image, dice) - noise.mean_of(image) for noise, image in pairs])

    def expected(self, cleaned: Tensor) -> Tensor:
        """The average noisy images if these were the clean ones: clipping pulls them towards grey."""
        pairs = zip(self.noises, cleaned.float().split(1), strict=True)
        return torch.cat([noise.mean_of(image) for noise, image in pairs])

    def pick(self, indices: Iterable[int]) -> "Batch":
        chosen = list(indices)
        tensors = {name: value[chosen] for name, value in vars(self).items() if isinstance(value, Tensor)}
        return Batch(**tensors, noises=[self.noises[index] for index in chosen])


@dataclass(frozen=True)
class Objective:
    distance: Literal["l2", "l1", "log_mse"] = "l2"
    needs: ClassVar[Literal["clean", "estimate"]]

    def __call__(self, network: Denoise, batch: Batch, dice: Dice) -> Tensor:
        raise NotImplementedError

    def measure(self, output: Tensor, target: Tensor) -> Tensor:
        error = output.float() - target
        if self.distance == "log_mse":
            return (error.square().mean((1, 2, 3)) + LOG_MSE_FLOOR).log().mean()
        return error.abs().mean() if self.distance == "l1" else error.square().mean()


@dataclass(frozen=True)
class Supervised(Objective):
    """f(Y) against the clean image. `log_mse` is the mean PSNR, so that low noise levels count as much as high ones."""

    needs = "clean"

    def __call__(self, network: Denoise, batch: Batch, dice: Dice) -> Tensor:
        assert batch.clean is not None
        return self.measure(network(batch.noisy), batch.clean)


@dataclass(frozen=True)
class Renoise(Objective):
    """f(T + r) against the teacher's result T (Lee, Cho, Kim and Kim, 2020).

    Assumes that patches recur, so that the teacher's errors average out. At `scale` 1 f mostly relearns the teacher.
    r is the image's own noise or, with `sigma_range`, white noise of a random level: the paper's blind mode.
    """

    scale: float = 0.8
    scale_spread: float = 0.0
    sigma_range: tuple[float, float] | None = None
    needs = "estimate"

    def __post_init__(self) -> None:
        require(self.scale > 0 and self.scale_spread >= 0, "scale must be above 0, and scale_spread 0 or more.")

    def __call__(self, network: Denoise, batch: Batch, dice: Dice) -> Tensor:
        assert batch.estimate is not None
        target = batch.estimate
        scale = self.scale + self.scale_spread * min(2, max(-2, dice.gauss(0, 1)))
        if scale != 1:
            size = [max(1, round(side * scale)) for side in target.shape[-2:]]
            target = F.interpolate(target, size, mode="bicubic")
        noises = [Noise(sigma=dice.uniform(*self.sigma_range)) if self.sigma_range else own for own in batch.noises]
        renoised = [noise.add_to(image[None], dice) for noise, image in zip(noises, target, strict=True)]
        return self.measure(network(torch.cat(renoised)), target)


@dataclass(frozen=True)
class R2R(Objective):
    """f(Y + a z) against Y - z / a, with z drawn like the noise (Pang, Zheng, Quan and Ji, 2021).

    The two noises are uncorrelated only if z has the real noise's covariance; with too weak a z, f learns to keep
    noise. A clipped Y is biased towards grey, so f's output gets the same bias before it is compared.
    `mirrored` takes half the batch with z and with -z, which cancels most of z's share of the gradient's variance.
    """

    alpha: float = 1.0
    mirrored: bool = True
    needs = "estimate"

    def __post_init__(self) -> None:
        require(self.alpha > 0, "alpha must be above 0.")

    def __call__(self, network: Denoise, batch: Batch, dice: Dice) -> Tensor:
        if self.mirrored:
            half = list(range(max(1, len(batch.noisy) // 2)))
            z = batch.pick(half).draw_noise(dice)
            batch, z = batch.pick(half * 2), torch.cat([z, -z])
        else:
            z = batch.draw_noise(dice)
        return self.measure(batch.expected(network(batch.noisy + self.alpha * z)), batch.noisy - z / self.alpha)


OBJECTIVES: dict[str, type[Objective]] = {kind.__name__: kind for kind in (Supervised, Renoise, R2R)}
