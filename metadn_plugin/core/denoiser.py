"""A teacher and a start, ready to run on a device."""

import copy
import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from metadn_plugin.archs.base import same_state
from metadn_plugin.core.adaptation import AdaptSettings, adapt_weights, all_finite, copy_with, observe, suited_to
from metadn_plugin.core.batch import Batch
from metadn_plugin.core.fitting import Fitted
from metadn_plugin.core.guard import Guard, standard_error
from metadn_plugin.core.inner_optimizer import LearnedRates
from metadn_plugin.core.last_pass import LastPass, means_to_keep
from metadn_plugin.core.noise import Noise, all_correlated
from metadn_plugin.core.noise_estimate import measure_noise, noises_to_draw
from metadn_plugin.core.randomness import Dice
from metadn_plugin.core.tiling import predict
from metadn_plugin.errors import require


@dataclass(frozen=True)
class Denoiser:
    teacher: nn.Module  # the frozen pre-trained g
    start: nn.Module  # the meta-learned network, or the teacher itself
    guide: nn.Module  # the shipped network, which knows real noise
    device: torch.device
    rates: LearnedRates | None = None
    learned_noise: Noise | None = None  # from `metadn adapt`, whose checkpoints take no more steps unless told to

    def takes_steps(self, settings: AdaptSettings) -> bool:
        return self.learned_noise is None if settings.steps is None else settings.steps > 0

    def measure(self, noisy: Tensor) -> Noise:
        return measure_noise(noisy, self.guide)

    def adapted_to(self, noisy: Tensor, noises: Sequence[Noise], settings: AdaptSettings) -> nn.Module:
        """The network to clean these NCHW images with: the teacher itself if no step would help."""
        if not self.takes_steps(settings) or all(noise == Noise(clip=noise.clip) for noise in noises):
            return self.teacher
        dice = Dice(int(settings.seed))
        # A step puts its weights into the start for a moment, and other threads may be using the original.
        teacher, start = Fitted(self.teacher, noisy), Fitted(copy.deepcopy(self.start), noisy)
        scene, settings = self.prepare(start, noisy, noises, settings, dice)
        guard = Guard(scene, dice) if settings.guard else None
        origin = teacher if self.start is self.teacher else start
        scene, pays = (guard.rest, guard.progress_from(origin)) if guard else (scene, None)
        weights, _ = adapt_weights(start, scene, settings, dice, self.rates, pays=pays)
        adapted = copy_with(start, weights)
        require(all_finite(adapted), "the loss turned NaN while adapting. Check the weights, or lower adapt.lr.")
        if not guard:
            return adapted.network
        share = guard.safe_share(origin, adapted)
        if self._teacher_is_guide and all_correlated(noises):
            # The measure of such noise is this network's own opinion, so texture that it mistakes fools the guard too.
            share = min(share, 0.5)
        if not share and self.start is self.teacher:
            return self.teacher
        chosen = adapted if share == 1 else copy_with(start, weights, share)
        return chosen.network if guard.prefers(chosen, teacher) else self.teacher

    def prepare(
        self, start: Fitted, noisy: Tensor, noises: Sequence[Noise], settings: AdaptSettings, dice: Dice
    ) -> tuple[Batch, AdaptSettings]:
        """What the steps learn from, and the settings with every choice made for these images."""
        if not settings.objective:
            noises = noises_to_draw(noisy, noises)
        if self.rates and self.rates.sparse:
            settings = settings.for_few_layers(noisy, noises)
        settings = replace(settings, steps=settings.steps_for(noisy), objective=settings.objectives_for(noises))
        settings = suited_to(start, noisy, noises, settings)
        return self._observe(noisy, noises, settings, dice), settings

    @functools.cached_property
    def _teacher_is_guide(self) -> bool:
        """By the weights, since option files and meta-trained checkpoints hold copies."""
        return self.teacher is self.guide or same_state(self.teacher.state_dict(), self.guide.state_dict())

    def _observe(self, noisy: Tensor, noises: Sequence[Noise], settings: AdaptSettings, dice: Dice) -> Batch:
        """A teacher that knows only white noise leaves real noise in T. Then the guide supplies T."""

        def seen_by(network: Fitted) -> Batch:
            return observe(network, noisy, noises, settings, self.device, dice)

        teacher, real = Fitted(self.teacher, noisy), settings.guard and any(noise.shape for noise in noises)
        if not real or self._teacher_is_guide or noisy.shape[1] not in (1, 3):
            return seen_by(teacher)
        guide = Fitted(self.guide, noisy)
        scene = seen_by(guide)
        gains = Guard(scene, dice).gains(guide, teacher)
        return seen_by(teacher) if gains.mean() > standard_error(gains) else scene

    def last_pass(self, noisy: Tensor, noise: Noise, settings: AdaptSettings) -> Fitted:
        """The adapted network, ready for these images. With `steps=0` it is the teacher, and nothing else."""
        network = self.adapted_to(noisy, [noise] * len(noisy), settings)
        if settings.steps == 0:
            return Fitted(network, noisy)
        means = means_to_keep(noise, Fitted(self.guide, noisy)) if settings.guard else None
        return LastPass(network, noisy, settings.views_for(noisy, noise) if self.takes_steps(settings) else 1, means)

    def run(self, network: Fitted, noisy: Tensor, settings: AdaptSettings) -> Tensor:
        return checked_output(predict(network, noisy, self.device, settings.last_precision(network)))


def checked_output(output: Tensor) -> Tensor:
    require(output.sum().isfinite(), "the network's output is NaN or infinite. Check the weights.")
    return output
