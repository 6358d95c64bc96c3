"""Make a `Denoiser` from a checkpoint or from a caller's network."""

import copy
import functools
from pathlib import Path

import torch
from torch import nn

from metadn_plugin.checkpoints import NOISE, networks_in, noise_in, rates_in, read_states
from metadn_plugin.core.denoiser import Denoiser
from metadn_plugin.core.fitting import set_fast_layout
from metadn_plugin.core.runtime import pick_device
from metadn_plugin.errors import require
from metadn_plugin.weight_names import DEFAULT_WEIGHTS


def open_denoiser(model: str | Path | nn.Module | None, device: str | torch.device | None = None) -> Denoiser:
    place = pick_device(device)
    if isinstance(model, nn.Module):
        network = working_copy(model, place)
        return Denoiser(network, network, shipped_guide(place), place)
    require(isinstance(model, str | Path | None), f"model must be a path or an nn.Module, not {type(model).__name__}.")
    if model is None or model == DEFAULT_WEIGHTS:
        return _shipped(place)
    return _from_checkpoint(model, shipped_guide(place), place)


def shipped_guide(device: torch.device) -> nn.Module:
    return _shipped(device).teacher


@functools.cache
def _shipped(device: torch.device) -> Denoiser:
    return _from_checkpoint(DEFAULT_WEIGHTS, None, device)


def _from_checkpoint(name: str | Path, guide: nn.Module | None, device: torch.device) -> Denoiser:
    states = read_states(name)
    teacher, start = (set_fast_layout(network.to(device).eval()) for network in networks_in(states, name))
    rates = rates_in(states, start, name)
    noise = noise_in(states[NOISE]) if NOISE in states else None
    return Denoiser(teacher, start, teacher if guide is None else guide, device, rates, noise)


def working_copy(network: nn.Module, device: torch.device) -> nn.Module:
    if isinstance(network, nn.DataParallel | nn.parallel.DistributedDataParallel):
        network = network.module
    return set_fast_layout(copy.deepcopy(network).to(device, torch.float32).eval())
