"""Meta-learning: find a start from which a few steps of the inner loop are enough."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import torch
from torch import Tensor, nn

from metadn_plugin.core.adaptation import AdaptSettings, adapt_copy, observe
from metadn_plugin.core.fitting import Fitted
from metadn_plugin.core.objectives import Batch
from metadn_plugin.core.randomness import Dice

Task = TypeVar("Task")


def reptile_gradient(
    start: nn.Module, tasks: Sequence[Task], learn: Callable[[Task], tuple[nn.Module, Tensor]]
) -> Tensor:
    """Set each weight's gradient to the mean of theta - theta_K, and return the mean inner loss.

    An SGD step of rate eps is then the paper's Algorithm 1: theta += eps (theta_K - theta).
    """
    gradients = [torch.zeros_like(weight) for weight in start.parameters()]
    losses = []
    for task in tasks:
        learner, loss = learn(task)
        losses.append(loss)
        for gradient, before, after in zip(gradients, start.parameters(), learner.parameters(), strict=True):
            gradient += (before.detach() - after.detach()) / len(tasks)
    for weight, gradient in zip(start.parameters(), gradients, strict=True):
        weight.grad = gradient
    return torch.stack(losses).mean()


def denoising_learner(
    start: Fitted, teacher: Fitted, settings: AdaptSettings
) -> Callable[[tuple[Batch, Dice]], tuple[nn.Module, Tensor]]:
    """Learns a task of noisy images exactly as at test time."""

    def learn(task: tuple[Batch, Dice]) -> tuple[nn.Module, Tensor]:
        batch, dice = task
        scene = observe(teacher, batch.noisy, batch.noises, settings, batch.noisy.device, dice)
        return adapt_copy(start, scene, settings, dice)

    return learn
