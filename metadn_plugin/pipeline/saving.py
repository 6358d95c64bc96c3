"""Methods for a BasicSR model that save atomically, load safely, and never store a NaN."""

import math
from pathlib import Path
from typing import Any

import torch
from torch import nn

from metadn_plugin import checkpoints
from metadn_plugin.core.adaptation import all_finite
from metadn_plugin.errors import require
from metadn_plugin.pipeline import ranks

NAN_ADVICE = "The checkpoints saved so far are whole. Lower the learning rate, and check the data for NaN."


def require_finite_losses(losses: dict[str, float]) -> None:
    for name, value in losses.items():
        require(math.isfinite(value), f"the loss {name} turned NaN or infinite. {NAN_ADVICE}")


def save_network(model: Any, net: Any, net_label: str, current_iter: int | str, param_key: Any = "params") -> None:
    networks = [model.get_bare_model(network) for network in (net if isinstance(net, list) else [net])]
    keys = param_key if isinstance(param_key, list) else [param_key]
    require(all(map(all_finite, networks)), f"the weights turned NaN or infinite. {NAN_ADVICE}")
    if ranks.is_first():
        states = [{k: v.cpu().contiguous() for k, v in network.state_dict().items()} for network in networks]
        label = "latest" if current_iter == -1 else current_iter
        path = Path(model.opt["path"]["models"], f"{net_label}_{label}.pth")
        checkpoints.store(path, dict(zip(keys, states, strict=True)))


def save_training_state(model: Any, epoch: int, current_iter: int) -> None:
    """Random streams and the data position follow from the seed and the iteration, so those two stand for them."""
    if current_iter == -1 or not ranks.is_first():
        return
    best = {
        dataset: {metric: record | {"val": float(record["val"])} for metric, record in metrics.items()}
        for dataset, metrics in getattr(model, "best_metric_results", {}).items()
    }
    state = {
        "epoch": epoch,
        "iter": current_iter,
        "optimizers": [optimizer.state_dict() for optimizer in model.optimizers],
        "schedulers": [scheduler.state_dict() for scheduler in model.schedulers],
        "manual_seed": model.opt["manual_seed"],
        "best": best,
    }
    checkpoints.store(Path(model.opt["path"]["training_states"], f"{current_iter}.state"), state)


def restore_best(model: Any, state: dict[str, Any]) -> None:
    if state.get("best"):
        model.best_metric_results = state["best"]


def load_network(model: Any, net: nn.Module, load_path: str, strict: bool = True, param_key: Any = "params") -> None:
    state = checkpoints.choose_state(checkpoints.read_states(load_path), load_path, param_key)
    checkpoints.fill(model.get_bare_model(net), state, load_path, strict)


@torch.no_grad()
def model_ema(model: Any, decay: float = 0.999) -> None:
    """Average the weights, and carry over batch norm's statistics, which BasicSR leaves at their start."""
    network, average = model.get_bare_model(model.net_g), model.net_g_ema
    for mean, weight in zip(average.parameters(), network.parameters(), strict=True):
        mean.mul_(decay).add_(weight, alpha=1 - decay)
    for copy, buffer in zip(average.buffers(), network.buffers(), strict=True):
        copy.copy_(buffer)
