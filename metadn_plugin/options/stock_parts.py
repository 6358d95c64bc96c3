"""Check the blocks that BasicSR's own code builds, and would otherwise answer with a traceback or with silence."""

import difflib
from collections.abc import Callable
from typing import Any

import torch

from metadn_plugin.errors import require
from metadn_plugin.models.base import SCHEDULERS, linear_decay
from metadn_plugin.options.checking import arguments_for, split_type, under
from metadn_plugin.workarounds import import_basicsr

SR_MODEL_KEYS = {
    "train": ["total_iter", "warmup_iter", "optim_g", "scheduler", "pixel_opt", "perceptual_opt", "ema_decay"],
    "val": ["val_freq", "save_img", "metrics", "suffix", "pbar"],
    "logger": ["print_freq", "save_checkpoint_freq", "use_tb_logger", "wandb"],
}


def registered(kind: str) -> dict[str, Callable[..., Any]]:
    entries = dict(iter(getattr(import_basicsr("utils.registry"), f"{kind}_REGISTRY")))
    return {name.removesuffix("_basicsr"): entry for name, entry in entries.items()} | entries


def check_stock_parts(opt: dict[str, Any], training: bool) -> None:
    for name, block in ((opt.get("val") or {}).get("metrics") or {}).items():
        with under(f"val.metrics.{name}"):
            metric, settings = split_type(block, registered("METRIC"))
            if metric.__name__ in ("calculate_psnr", "calculate_ssim"):
                arguments_for(metric, settings, supplied=2, typed=False)
    for name in ("pixel_opt", "perceptual_opt", "gan_opt"):
        if training and opt["train"].get(name):
            with under(f"train.{name}"):
                arguments_for(*split_type(opt["train"][name], registered("LOSS")), typed=False)
    if training and opt["model_type"] == "SRModel":
        _check_sr_model(opt)


def _check_sr_model(opt: dict[str, Any]) -> None:
    """Published files carry stray keys, so only a near miss of a key that is absent is an error."""
    for section, known in SR_MODEL_KEYS.items():
        block = opt.get(section) or {}
        for key in block.keys() - set(known):
            with under(f"{section}.{key}"):
                meant = difflib.get_close_matches(str(key), set(known) - block.keys(), 1, cutoff=0.85)
                require(not meant, f"unknown key. Did you mean '{''.join(meant)}'?")
    train = opt["train"]
    with under("train.pixel_opt"):
        require(train.get("pixel_opt") or train.get("perceptual_opt"), "is missing. Add a loss, such as L1Loss.")
    with under("train.optim_g"):
        optimizers = {name: kind for name, kind in vars(torch.optim).items() if isinstance(kind, type)}
        arguments_for(*split_type(train.get("optim_g"), optimizers), supplied=1, typed=False)
    with under("train.scheduler"):
        stock = {name: kind for name, kind in SCHEDULERS.items() if kind is not linear_decay}
        arguments_for(*split_type(train.get("scheduler"), stock), supplied=1, typed=False)
