"""The one inner loop. The commands, the BasicSR models and the meta-learner all call it."""

import copy
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from metadn_plugin.core.fitting import Fitted
from metadn_plugin.core.inner_optimizer import plain_adam, scale_aware_adam
from metadn_plugin.core.noise import Noise
from metadn_plugin.core.objectives import R2R, Batch, Objective, Renoise
from metadn_plugin.core.randomness import Dice
from metadn_plugin.core.runtime import Precision, autocast
from metadn_plugin.core.tiling import predict
from metadn_plugin.errors import require

PIXELS_PER_STEP = 5000
FEWEST_STEPS, MOST_STEPS = 30, 300
WARM_UP = 0.15
CHECK_PATCHES, CHECK_SIDE = 24, 64
# A larger image is represented by crops: the steps would not visit more, so the teacher need not clean more.
SCENE_PIXELS, SCENE_CROP = 2_000_000, 256


@dataclass(frozen=True)
class AdaptSettings:
    """`steps=None` chooses by image size, and `patch_size=None` is the whole image. See docs/options.md."""

    steps: int | None = None
    objective: tuple[Objective, ...] = (R2R(), Renoise())
    patch_size: int | None = 64
    patches: int = 2
    optimizer: Literal["scale_aware", "adam"] = "scale_aware"
    lr: float = 2e-3
    step_size: float = 1.0
    precision: Precision = "auto"
    guard: bool = True
    seed: int = 0

    def __post_init__(self) -> None:
        whole = self.steps is None or (hasattr(self.steps, "__index__") and self.steps >= 0)
        require(whole, f"steps must be a whole number, 0 or more, not {self.steps!r}.")
        require(self.patch_size is None or self.patch_size >= 8, "patch_size must be 8 or more, or ~ for whole images.")
        require(self.patches >= 1, "patches must be 1 or more.")
        require(self.lr > 0 and 0 < self.step_size <= 1, "lr must be above 0, and step_size above 0 and at most 1.")
        require(
            self.objective and all(objective.needs != "clean" for objective in self.objective),
            "objective: adaptation has no clean image. Use Renoise or R2R.",
        )

    def steps_for(self, images: Tensor) -> int:
        if self.steps is not None:
            return self.steps
        return min(MOST_STEPS, max(FEWEST_STEPS, images[:, 0].numel() // PIXELS_PER_STEP))


def observe(
    teacher: Fitted, noisy: Tensor, noises: Sequence[Noise], settings: AdaptSettings, device: torch.device, dice: Dice
) -> Batch:
    """What the inner loop learns from: the noisy images, their noise, and the teacher's result T = g(Y)."""
    scene = Batch(noisy, noises)
    if settings.patch_size and noisy[:, 0].numel() > SCENE_PIXELS:
        side = max(SCENE_CROP, settings.patch_size)
        pixels_each = min(side, noisy.shape[2]) * min(side, noisy.shape[3])
        wanted = min(SCENE_PIXELS // pixels_each + 1, settings.steps_for(noisy) * settings.patches)
        if side < max(noisy.shape[2:]):
            scene = next(_patches(scene, wanted, side, dice))
    noisy = scene.noisy.to(device)
    return Batch(noisy, scene.noises, estimate=predict(teacher, noisy, device, settings.precision))


def adapt_copy(start: Fitted, scene: Batch, settings: AdaptSettings, dice: Dice) -> tuple[Fitted, Tensor]:
    """A copy of `start` fine-tuned on the scene (the paper's Algorithm 2), and its mean loss."""
    network = copy.deepcopy(start).eval().requires_grad_()
    device, steps = scene.noisy.device, settings.steps_for(scene.noisy)
    batches = _patches(scene, settings.patches, settings.patch_size, dice)
    if settings.optimizer == "adam":
        optimizer, rates = plain_adam(network), [1.0] * steps
    else:
        sample = next(_patches(scene, 8, settings.patch_size or SCENE_CROP, dice)).noisy
        with autocast(device, settings.precision):
            optimizer, rates = scale_aware_adam(network, lambda: network(sample)), _warm_up_and_decay(steps)
    total = torch.zeros((), device=device)
    for rate, objective, batch in zip(rates, itertools.cycle(settings.objective), batches):
        with torch.enable_grad(), autocast(device, settings.precision):
            loss = objective(network, batch, dice)
        # theta += eps (theta' - theta) after one step is that step, eps times as long.
        optimizer.step(loss, settings.lr * rate * settings.step_size)
        total += loss.detach()
    return network, total / max(1, steps)


def safest(candidates: Sequence[Fitted], scene: Batch, dice: Dice) -> Fitted:
    """The network with the least R2R risk, which is its error plus a constant. All see the same patches and noise."""
    side = min(CHECK_SIDE, *scene.noisy.shape[2:])
    sample, seed = next(_patches(scene, CHECK_PATCHES, side, dice)), dice.getrandbits(63)
    with torch.no_grad():
        return min(candidates, key=lambda network: float(R2R()(network, sample, Dice(seed))))


def halfway(start: Fitted, adapted: Fitted) -> Fitted:
    """Half the change keeps about three quarters of what was learned, and a quarter of the steps' random error."""
    network = copy.deepcopy(adapted)
    with torch.no_grad():
        for weight, origin in zip(network.parameters(), start.parameters(), strict=True):
            weight.lerp_(origin, 0.5)
    return network


def _warm_up_and_decay(steps: int) -> list[float]:
    rising = max(1.0, WARM_UP * steps)
    return [min((step + 1) / rising, (steps - step) / (steps - rising + 1)) for step in range(steps)]


def _patches(scene: Batch, count: int, side: int | None, dice: Dice) -> Iterator[Batch]:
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


def all_finite(network: nn.Module) -> bool:
    return all(bool(tensor.isfinite().all()) for tensor in network.state_dict().values() if isinstance(tensor, Tensor))
