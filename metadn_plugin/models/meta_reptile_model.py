"""The paper's Algorithm 1. One BasicSR iteration is one outer step."""

from typing import Any

from metadn_plugin.core.adaptation import AdaptSettings
from metadn_plugin.core.fitting import Fitted
from metadn_plugin.core.meta import denoising_learner, reptile_gradient
from metadn_plugin.core.noise_estimate import measure_noise
from metadn_plugin.core.objectives import Batch
from metadn_plugin.core.randomness import Dice
from metadn_plugin.errors import require
from metadn_plugin.models.base import DenoiserModel
from metadn_plugin.options.checking import build, under
from metadn_plugin.options.schema import MetaTraining


class MetaReptileModel(DenoiserModel):
    """Each batch is cut into tasks of `train.images_per_task` images."""

    training_options = MetaTraining

    def __init__(self, opt: dict[str, Any]) -> None:
        super().__init__(opt)
        if self.is_train:
            self.task_size, self.inner = build(MetaTraining, opt["train"]).images_per_task, _inner_settings(opt)

    @classmethod
    def check(cls, opt: dict[str, Any], training: bool) -> None:
        super().check(opt, training)
        if training:
            with under("train.inner"):
                require(_inner_settings(opt).steps != 0, "steps must be 1 or more: with none, nothing is learned.")
            with under("datasets.train.batch_size_per_gpu"):
                size = build(MetaTraining, opt["train"]).images_per_task
                whole = opt["datasets"]["train"]["batch_size_per_gpu"] % size == 0
                require(whole, f"must be a multiple of train.images_per_task ({size}).")

    def optimize_parameters(self, current_iter: int) -> None:
        noisy = self.batch.noisy
        noises = self.batch.noises or [measure_noise(image) for image in noisy.split(1)]
        # Seeded by a task's place among all ranks' tasks, so that the number of ranks does not matter.
        first = self.opt["rank"] * len(noisy)
        tasks = [
            (
                Batch(noisy[index : index + self.task_size], noises[index : index + self.task_size]),
                Dice(f"{self.opt['manual_seed']}/{current_iter}/{first + index}"),
            )
            for index in range(0, len(noisy), self.task_size)
        ]
        learn = denoising_learner(Fitted(self.net_g, noisy), Fitted(self.teacher, noisy), self.inner)
        self.take_step("l_inner", reptile_gradient(self.net_g, tasks, learn))


def _inner_settings(opt: dict[str, Any]) -> AdaptSettings:
    return build(AdaptSettings, (opt.get("adapt") or {}) | (opt["train"].get("inner") or {}))
