"""Adam for a few steps on a converged network."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from metadn_plugin.errors import require

TINY = 1e-12


@dataclass(frozen=True)
class Centred:
    """A layer that is updated as if its input had zero mean: the bias absorbs the weight's change times the mean."""

    weight: Tensor
    bias: Tensor
    mean: Tensor  # of the input, shaped to broadcast against the weight

    def response_to_mean(self) -> Tensor:
        return (self.weight * self.mean).sum(list(range(1, self.weight.ndim)))


class InnerAdam:
    """Adam with a step size for each parameter. (`torch.optim` takes a second to import, and has one per group.)"""

    def __init__(
        self, scales: dict[Tensor, Tensor | float], betas: tuple[float, float], centred: Sequence[Centred] = ()
    ) -> None:
        require(scales, "the network has no weights to adapt. Use steps=0 to run it as it is.")
        self.parameters = list(scales)
        self.scales = [float(scale) for scale in scales.values()]
        self.betas, self.centred, self.count = betas, centred, 0
        self.means = [torch.zeros_like(parameter) for parameter in self.parameters]
        self.squares = [torch.zeros_like(parameter) for parameter in self.parameters]

    def step(self, loss: Tensor, lr: float) -> None:
        found = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        gradients = dict(zip(self.parameters, found, strict=True))
        with torch.no_grad():
            for layer in self.centred:
                bias_gradient = gradients[layer.bias].view(-1, *[1] * (layer.weight.ndim - 1))
                gradients[layer.weight] = gradients[layer.weight].addcmul(bias_gradient, layer.mean, value=-1)
                layer.bias.add_(layer.response_to_mean())
            self._adam(list(gradients.values()), lr)
            for layer in self.centred:
                layer.bias.sub_(layer.response_to_mean())

    def _adam(self, gradients: list[Tensor], lr: float) -> None:
        self.count += 1
        beta1, beta2 = self.betas
        torch._foreach_lerp_(self.means, gradients, 1 - beta1)
        torch._foreach_mul_(self.squares, beta2)
        torch._foreach_addcmul_(self.squares, gradients, gradients, 1 - beta2)
        deviations = torch._foreach_sqrt(self.squares)
        correction = (1 - beta2**self.count) ** 0.5
        torch._foreach_add_(deviations, TINY * correction)
        lr *= correction / (1 - beta1**self.count)
        torch._foreach_addcdiv_(self.parameters, self.means, deviations, [-lr * scale for scale in self.scales])


def plain_adam(network: nn.Module) -> InnerAdam:
    return InnerAdam(dict.fromkeys(network.parameters(), 1.0), betas=(0.9, 0.999))


def scale_aware_adam(network: nn.Module, run: Callable[[], object]) -> InnerAdam:
    """Steps that change each layer's output by the same share of its deviation, as measured during `run()`.

    Plain Adam harms a converged network: activations have large means, so a small change to the weights shifts
    every output. Parameters outside convolutions and linear layers move by a share of their own size.
    """
    scales: dict[Tensor, Tensor | float] = {p: 0.1 * p.detach().square().mean().sqrt() for p in network.parameters()}
    centred: dict[nn.Module, Centred] = {}

    def measure(layer: nn.Conv2d | nn.Linear, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        if not inputs or layer.weight not in scales:  # a weight computed from others, as in weight norm
            return
        axis = 1 if isinstance(layer, nn.Conv2d) else -1
        given, made = (
            tensor.float().movedim(axis, -1).reshape(-1, tensor.shape[axis]) for tensor in (inputs[0], output)
        )
        # After global pooling there are too few rows to tell a mean from a deviation.
        if layer.bias is not None and len(given) >= 64:
            mean = given.mean(0)
            given, made = given - mean, made - made.mean(0)
            groups = getattr(layer, "groups", 1)
            mean = mean.view(groups, -1).repeat_interleave(len(layer.weight) // groups, 0) if groups > 1 else mean[None]
            centred[layer] = Centred(layer.weight, layer.bias, mean.view(*mean.shape, *[1] * (layer.weight.ndim - 2)))
        size_in, size_out = given.square().mean().sqrt(), made.square().mean().sqrt()
        size_out = torch.where(size_out > 0, size_out, 0.1 * size_in)  # a layer that was initialised to zero
        scales[layer.weight] = torch.where(size_in > 1e-6, size_out / size_in, 0) / layer.weight[0].numel() ** 0.5
        if layer.bias is not None:
            scales[layer.bias] = size_out

    layers = [module for module in network.modules() if isinstance(module, nn.Conv2d | nn.Linear)]
    hooks = [layer.register_forward_hook(measure) for layer in layers]
    try:
        with torch.no_grad():
            run()
    finally:
        for hook in hooks:
            hook.remove()
    return InnerAdam(scales, betas=(0.8, 0.99), centred=list(centred.values()))
