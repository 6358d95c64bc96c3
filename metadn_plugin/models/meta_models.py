"""Meta-training. One BasicSR iteration is one outer step, and its batch is cut into tasks."""

from typing import Any, ClassVar

import torch
from torch import nn

from metadn_plugin.core.adaptation import AdaptSettings
from metadn_plugin.core.fitting import Fitted
from metadn_plugin.core.inner_optimizer import LearnedRates, Order
from metadn_plugin.core.meta import Images, Learner, maml_gradient, reptile_gradient
from metadn_plugin.core.randomness import Dice
from metadn_plugin.data.noisy_dataset import NoisyImageDataset
from metadn_plugin.errors import require
from metadn_plugin.models.base import DenoiserModel, scheduler_for
from metadn_plugin.options.checking import build, under
from metadn_plugin.options.schema import MamlTraining, MetaSgdTraining, MetaTraining


class MetaModel(DenoiserModel):
    training_options: ClassVar[type[MetaTraining]]

    def __init__(self, opt: dict[str, Any]) -> None:
        super().__init__(opt)
        if self.is_train:
            self.options: Any = build(self.training_options, opt["train"])
            self.inner = _inner_settings(opt)

    @classmethod
    def check(cls, opt: dict[str, Any], training: bool) -> None:
        super().check(opt, training)
        if training:
            with under("train.inner"):
                require(_inner_settings(opt).steps != 0, "steps must be 1 or more: with none, nothing is learned.")
            with under("datasets.train.batch_size_per_gpu"):
                size = build(cls.training_options, opt["train"]).images_per_task
                whole = opt["datasets"]["train"]["batch_size_per_gpu"] % size == 0
                require(whole, f"must be a multiple of train.images_per_task ({size}).")

    @classmethod
    def check_data(cls, opt: dict[str, Any], dataset: NoisyImageDataset) -> None:
        inner = _inner_settings(opt)
        if inner.objective or not build(cls.training_options, opt["train"]).blind:
            with under("adapt.objective"):
                inner.objectives_for(dataset.typical_noises())

    def learner(self) -> Learner:
        return Learner(self.denoiser(), Fitted(self.net_g, self.batch.noisy), self.inner)

    def tasks(self, current_iter: int) -> list[Images]:
        count, size = len(self.batch.noisy), self.options.images_per_task
        # Seeded by a task's place among all ranks' tasks, so that the number of ranks does not matter.
        seed, first = f"{self.opt['manual_seed']}/{current_iter}", self.opt["rank"] * count
        tasks = {index: self.batch.pick(range(index, index + size)).narrowed() for index in range(0, count, size)}
        return [
            (self.with_noise(task, self.options.blind), Dice(f"{seed}/{first + index}"))
            for index, task in tasks.items()
        ]


class MetaReptileModel(MetaModel):
    """The paper's Algorithm 1."""

    training_options = MetaTraining

    def optimize_parameters(self, current_iter: int) -> None:
        self.take_step("l_inner", reptile_gradient(self.net_g, self.tasks(current_iter), self.learner()))


class MetaMAMLModel(MetaModel):
    """MAML (Finn, Abbeel and Levine, 2017)."""

    training_options = MamlTraining

    @classmethod
    def check_data(cls, opt: dict[str, Any], dataset: NoisyImageDataset) -> None:
        super().check_data(opt, dataset)
        with under("datasets.train.dataroot_gt"):
            require("gt" in dataset.sources, "is missing. MAML's outer loss needs clean images; Reptile's does not.")

    def optimize_parameters(self, current_iter: int) -> None:
        for optimizer in self.optimizers:
            optimizer.zero_grad()
        order: Order = 2 if self.options.second_order else 1
        self.take_step("l_outer", maml_gradient(self.learner(), self.tasks(current_iter), order))


class MetaSGDModel(MetaMAMLModel):
    """Meta-SGD (Li, Zhou, Chen and Li, 2017), with a rate for each parameter tensor."""

    training_options = MetaSgdTraining

    def __init__(self, opt: dict[str, Any]) -> None:
        super().__init__(opt)
        if self.is_train:
            self.rates = (self.rates or LearnedRates(self.net_g)).to(self.device).requires_grad_()
            self.rates.keep_only(self.net_g, self.options.layers)
            self.optimizers.append(torch.optim.Adam(self.rates.parameters(), self.options.rates_lr))
            self.schedulers.append(scheduler_for(self.optimizers[-1], opt["train"]))

    @classmethod
    def check_network(cls, opt: dict[str, Any], network: nn.Module) -> None:
        with under("train.layers"):
            LearnedRates(network).keep_only(network, build(MetaSgdTraining, opt["train"]).layers)


def _inner_settings(opt: dict[str, Any]) -> AdaptSettings:
    return build(AdaptSettings, (opt.get("adapt") or {}) | (opt["train"].get("inner") or {}))
