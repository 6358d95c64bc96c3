"""What the plugin's models share: the network, the teacher, the optimiser and checkpoints."""

import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from metadn_plugin import checkpoints
from metadn_plugin.core.adaptation import AdaptSettings
from metadn_plugin.core.batch import Batch
from metadn_plugin.core.denoiser import Denoiser
from metadn_plugin.core.fitting import set_fast_layout
from metadn_plugin.core.inner_optimizer import LearnedRates
from metadn_plugin.core.muon import Muon
from metadn_plugin.data.noisy_dataset import NoisyImageDataset, to_batch
from metadn_plugin.errors import require
from metadn_plugin.models.validation import validate
from metadn_plugin.opening import shipped_guide
from metadn_plugin.options.checking import build, construct, split_type, under
from metadn_plugin.options.schema import Training
from metadn_plugin.pipeline import ranks, saving
from metadn_plugin.workarounds import import_basicsr

BaseModel: Any = import_basicsr("models.base_model").BaseModel
stock_schedulers = import_basicsr("models.lr_scheduler")


def linear_decay(optimizer: torch.optim.Optimizer, total_iter: int, hold: float = 0.0) -> Any:
    """The full rate for the share `hold` of the run, then a straight line to zero."""
    require(0 <= hold < 1, "hold must be at least 0 and under 1.")
    return torch.optim.lr_scheduler.LambdaLR(optimizer, lambda done: min(1, (1 - done / total_iter) / (1 - hold)))


OPTIMIZERS: dict[str, Any] = {
    "Adam": torch.optim.Adam,
    "AdamW": torch.optim.AdamW,
    "SGD": torch.optim.SGD,
    "Muon": Muon,
}
SCHEDULERS: dict[str, Any] = {
    "LinearDecay": linear_decay,
    "MultiStepLR": stock_schedulers.MultiStepRestartLR,
    "MultiStepRestartLR": stock_schedulers.MultiStepRestartLR,
    "CosineAnnealingRestartLR": stock_schedulers.CosineAnnealingRestartLR,
}


class DenoiserModel(BaseModel):
    """Networks stay bare: ranks exchange one averaged gradient a step, whether it is a loss's or Reptile's."""

    training_options: ClassVar[type[Training] | None] = None
    adapts: ClassVar[bool] = True

    save_network = saving.save_network
    save_training_state = saving.save_training_state

    def __init__(self, opt: dict[str, Any]) -> None:
        super().__init__(opt)
        self.check(opt, self.is_train)
        default = {} if self.adapts else {"steps": 0}
        self.adapt_settings = build(AdaptSettings, opt.get("adapt") or default)
        self.net_g: nn.Module = import_basicsr("archs").build_network(opt["network_g"]).to(self.device).eval()
        set_fast_layout(self.net_g)
        self.states = self._load_weights(opt["path"])
        ranks.copy_from_first(self.net_g)
        self.teacher = self.net_g
        if self.adapts and (self.is_train or checkpoints.TEACHER in self.states):
            self.teacher = self.copy_of_network(checkpoints.TEACHER)
        self.rates = self._load_rates(opt["path"])
        self.best_metric_results: dict[str, Any] = {}
        if self.is_train:
            self.optimizers, self.schedulers = _optimizer_and_scheduler(opt["train"], list(self.net_g.parameters()))

    @classmethod
    def check(cls, opt: dict[str, Any], training: bool) -> None:
        """The checks that need to know the model."""
        with under("path.pretrain_network_g"):
            given = opt["path"].get("pretrain_network_g")
            require(
                given or (training and not cls.adapts), "is missing. Name pre-trained weights, such as builtin:rdn."
            )
        if training:
            with under("model_type"):
                require(cls.training_options, f"{cls.__name__} does not train. Run it with `basicsr test`.")
            with under("train"):
                assert cls.training_options
                build(cls.training_options, opt["train"])
                _optimizer_and_scheduler(opt["train"], [nn.Parameter(torch.zeros(1))])

    @classmethod
    def check_data(cls, opt: dict[str, Any], dataset: NoisyImageDataset) -> None:
        """Whether the training data suits what is learned from it."""

    @classmethod
    def check_network(cls, opt: dict[str, Any], network: nn.Module) -> None:
        """Whether the training options suit the network."""

    def _load_weights(self, paths: dict[str, Any]) -> dict[str, Any]:
        source = paths.get("pretrain_network_g")
        if not source:
            return {}
        states = checkpoints.read_states(source)
        key = checkpoints.START if self.is_train and paths.get("resume_state") else paths.get("param_key_g")
        checkpoints.fill(
            self.net_g, checkpoints.choose_state(states, source, key), source, paths.get("strict_load_g", True)
        )
        return states

    def _load_rates(self, paths: dict[str, Any]) -> LearnedRates | None:
        """Rates belong to the weights that they were learned with: not to a part of them, nor to retrained ones."""
        whole = self.states.get(checkpoints.START, {}).keys() == self.net_g.state_dict().keys()
        if not (whole and self.opt.get("load_rates", True)) or (self.is_train and not self.adapts):
            return None
        return checkpoints.rates_in(self.states, self.net_g, paths["pretrain_network_g"])

    def copy_of_network(self, key: str) -> nn.Module:
        """A frozen copy of the network, with the checkpoint's weights under `key` if it has them."""
        network = copy.deepcopy(self.net_g).eval().requires_grad_(False)
        paths = self.opt["path"]
        if key in self.states:
            checkpoints.fill(network, self.states[key], paths["pretrain_network_g"], paths.get("strict_load_g", True))
        return network

    def feed_data(self, data: dict[str, Any]) -> None:
        self.batch = to_batch(data, self.device)

    def with_noise(self, batch: Batch, blind: bool = False) -> Batch:
        """If `blind`, or if the data set does not know the noise, it is measured in each patch."""
        if batch.noises and not blind:
            return batch
        return replace(batch, noises=[self.denoiser().measure(image) for image in batch.noisy.split(1)])

    def take_step(self, name: str, loss: Tensor) -> None:
        """Average the gradients and the loss over the ranks, and apply the gradients."""
        loss = loss.detach().clone()
        groups = [group["params"] for optimizer in self.optimizers for group in optimizer.param_groups]
        ranks.average([loss, *(p.grad for group in groups for p in group if p.grad is not None)])
        self.log_dict = {name: loss.item()}
        saving.require_finite_losses(self.log_dict)
        for optimizer in self.optimizers:
            optimizer.step()

    def denoiser(self) -> Denoiser:
        return Denoiser(self.teacher, self.net_g.eval(), shipped_guide(self.device), self.device, self.rates)

    def networks(self) -> dict[str, nn.Module]:
        """What a checkpoint holds."""
        teacher = {} if self.teacher is self.net_g else {checkpoints.TEACHER: self.teacher}
        rates = {checkpoints.RATES: self.rates} if self.rates else {}
        return {checkpoints.START: self.net_g} | teacher | rates

    def save_checkpoint(self, label: int | str) -> None:
        networks = self.networks()
        self.save_network(list(networks.values()), "net_g", label, list(networks))

    def save(self, epoch: int, current_iter: int) -> None:
        self.save_checkpoint(current_iter)
        self.save_training_state(epoch, current_iter)

    def resume_training(self, resume_state: dict[str, Any]) -> None:
        super().resume_training(resume_state)
        saving.restore_best(self, resume_state)

    def validation(self, dataloader: Any, current_iter: int | str, tb_logger: Any, save_img: bool = False) -> None:
        name = dataloader.dataset.opt["name"]
        folder = Path(self.opt["path"]["visualization"], name, str(current_iter) if self.is_train else "")
        measure, score = validate(self, dataloader.dataset, current_iter, tb_logger, folder, save_img)
        better, sign = ("higher", 1) if measure == "psnr" else ("lower", -1)
        record = {"better": better, "val": -sign * torch.inf, "iter": -1}
        best = self.best_metric_results.setdefault(name, {}).setdefault(measure, record)
        if self.is_train and sign * score > sign * best["val"]:
            best.update(val=score, iter=current_iter)
            if name == next(iter(self.best_metric_results)):
                self.save_checkpoint("best")


def _optimizer_and_scheduler(train: dict[str, Any], parameters: list[nn.Parameter]) -> tuple[list[Any], list[Any]]:
    with under("optim_g"):
        optimizer = construct(*split_type(train["optim_g"], OPTIMIZERS), parameters)
    return [optimizer], [scheduler_for(optimizer, train)]


def scheduler_for(optimizer: torch.optim.Optimizer, train: dict[str, Any]) -> Any:
    with under("scheduler"):
        kind, settings = split_type(train.get("scheduler") or {"type": "MultiStepLR", "milestones": []}, SCHEDULERS)
        length = [train["total_iter"]] if kind is linear_decay else []
        return construct(kind, settings, optimizer, *length)
