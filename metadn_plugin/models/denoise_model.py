"""Pre-training with noise made on the device, mixed precision and any of the optimisers."""

from dataclasses import replace
from typing import Any

import torch
from torch import nn

from metadn_plugin.checkpoints import AVERAGE
from metadn_plugin.core.batch import Batch
from metadn_plugin.core.denoiser import Denoiser
from metadn_plugin.core.fitting import layout_of
from metadn_plugin.core.randomness import Dice
from metadn_plugin.core.runtime import autocast
from metadn_plugin.data.noisy_dataset import NoisyImageDataset
from metadn_plugin.errors import require
from metadn_plugin.models.base import DenoiserModel
from metadn_plugin.options.checking import build, under
from metadn_plugin.options.schema import PreTraining
from metadn_plugin.pipeline import ranks, saving


class DenoiseModel(DenoiserModel):
    training_options = PreTraining
    adapts = False

    def __init__(self, opt: dict[str, Any]) -> None:
        super().__init__(opt)
        if self.is_train:
            self.options = build(PreTraining, opt["train"])
            if self.options.ema_decay:
                self.net_g_ema = self.copy_of_network(AVERAGE)

    @classmethod
    def check_data(cls, opt: dict[str, Any], dataset: NoisyImageDataset) -> None:
        objective, sources = build(PreTraining, opt["train"]).objective, dataset.sources
        with under("train.objective"):
            require(
                objective.needs != "clean" or "gt" in sources,
                "Supervised needs clean images. Give dataroot_gt, or choose Noise2Noise, R2R, SURE or Noise2Void.",
            )
            require(
                objective.needs != "second" or "lq2" in sources or "lq" not in sources,
                "Noise2Noise needs two shots of each scene. Give dataroot_lq2, or choose R2R, SURE or Noise2Void.",
            )
            objective.check(dataset.typical_noises())

    def optimize_parameters(self, current_iter: int) -> None:
        self.net_g.train().zero_grad()
        dice = Dice(f"{self.opt['manual_seed']}/{current_iter}/{self.opt['rank']}")
        with autocast(self.device, self.options.precision):
            loss = self.options.objective(self._forward, self._what_the_objective_may_see(dice), dice)
        loss.backward()
        self.take_step("l_pix", loss)
        ranks.average([buffer for buffer in self.net_g.buffers() if buffer.is_floating_point()])
        if self.options.ema_decay:
            saving.model_ema(self, self.options.ema_decay)

    def _what_the_objective_may_see(self, dice: Dice) -> Batch:
        batch, needs = self.batch, self.options.objective.needs
        if needs == "clean":
            return batch
        if needs == "noisy":
            batch = self.with_noise(batch)
        elif batch.second is None:
            require(batch.clean is not None and batch.noises, "Noise2Noise needs dataroot_lq2, or synthetic noise.")
            shots = zip(batch.noises, batch.clean.split(1), strict=True)  # type: ignore[union-attr]
            batch = replace(batch, second=torch.cat([noise.add_to(image, dice) for noise, image in shots]))
        return replace(batch, clean=None)

    def _forward(self, noisy: torch.Tensor) -> torch.Tensor:
        return self.net_g(noisy.contiguous(memory_format=layout_of(self.net_g)))

    def denoiser(self) -> Denoiser:
        network = getattr(self, "net_g_ema", self.net_g).eval()
        return replace(super().denoiser(), teacher=network, start=network)

    def networks(self) -> dict[str, nn.Module]:
        return super().networks() | ({AVERAGE: self.net_g_ema} if hasattr(self, "net_g_ema") else {})
