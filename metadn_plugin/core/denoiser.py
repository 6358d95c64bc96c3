"""A teacher and a start, ready to run on a device."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from metadn_plugin.core.adaptation import AdaptSettings, adapt_copy, all_finite, halfway, observe, safest
from metadn_plugin.core.fitting import Fitted
from metadn_plugin.core.noise import Noise
from metadn_plugin.core.noise_estimate import nonwhite_level
from metadn_plugin.core.randomness import Dice
from metadn_plugin.core.tiling import predict
from metadn_plugin.errors import require


@dataclass(frozen=True)
class Denoiser:
    """`teacher` is the frozen pre-trained g. `start` is the meta-learned network, or the teacher itself."""

    teacher: nn.Module
    start: nn.Module
    device: torch.device

    def adapted_to(self, noisy: Tensor, noise: Noise, settings: AdaptSettings) -> nn.Module:
        """The network to clean these NCHW images with: the teacher itself if no step would help."""
        white = noise == Noise(sigma=noise.sigma, clip=noise.clip)
        if settings.steps == 0 or (white and not noise.sigma):
            return self.teacher
        dice = Dice(int(settings.seed))
        teacher, start = Fitted(self.teacher, noisy), Fitted(self.start, noisy)
        scene = observe(teacher, noisy, [noise] * len(noisy), settings, self.device, dice)
        assert scene.estimate is not None
        removed = float(F.mse_loss(scene.estimate, scene.noisy).sqrt())
        # Adapting to the white part alone would teach the network to keep the rest.
        if settings.guard and white and nonwhite_level(scene.noisy, removed):
            return self.teacher
        adapted, _ = adapt_copy(start, scene, replace(settings, steps=settings.steps_for(noisy)), dice)
        require(all_finite(adapted), "the loss turned NaN while adapting. Check the weights, or lower adapt.lr.")
        return (safest([teacher, halfway(start, adapted), adapted], scene, dice) if settings.guard else adapted).network

    def run(self, network: nn.Module, noisy: Tensor) -> Tensor:
        return checked_output(predict(Fitted(network, noisy), noisy, self.device))


def checked_output(output: Tensor) -> Tensor:
    require(output.sum().isfinite(), "the network's output is NaN or infinite. Check the weights.")
    return output
