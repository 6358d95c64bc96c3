"""Pre-training with noise made on the device, mixed precision and any of the optimisers."""

from dataclasses import replace
from typing import Any

import torch
from torch import nn

from metadn_plugin.checkpoints import AVERAGE
from metadn_plugin.core.denoiser import Denoiser
from metadn_plugin.core.fitting import layout_of
from metadn_plugin.core.randomness import Dice
from metadn_plugin.core.runtime import autocast
from metadn_plugin.models.base import DenoiserModel
from metadn_plugin.options.checking import build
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

    def optimize_parameters(self, current_iter: int) -> None:
        self.net_g.train().zero_grad()
        dice = Dice(f"{self.opt['manual_seed']}/{current_iter}/{self.opt['rank']}")
        with autocast(self.device, self.options.precision):
            loss = self.options.objective(self._forward, self.batch, dice)
        loss.backward()
        self.take_step("l_pix", loss)
        ranks.average([buffer for buffer in self.net_g.buffers() if buffer.is_floating_point()])
        if self.options.ema_decay:
            saving.model_ema(self, self.options.ema_decay)

    def _forward(self, noisy: torch.Tensor) -> torch.Tensor:
        return self.net_g(noisy.contiguous(memory_format=layout_of(self.net_g)))

    def denoiser(self) -> Denoiser:
        network = getattr(self, "net_g_ema", self.net_g).eval()
        return replace(super().denoiser(), teacher=network, start=network)

    def networks(self) -> dict[str, nn.Module]:
        return super().networks() | ({AVERAGE: self.net_g_ema} if hasattr(self, "net_g_ema") else {})
