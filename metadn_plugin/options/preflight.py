"""Check a whole option file before any work, and fill in the defaults that BasicSR lacks."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import torch

from metadn_plugin.archs.base import Network
from metadn_plugin.checkpoints import choose_state, fill, read_states
from metadn_plugin.data.noisy_dataset import NoisyImageDataset
from metadn_plugin.errors import require, suggest
from metadn_plugin.models.base import DenoiserModel
from metadn_plugin.options.checking import arguments_for, build, construct, convert, is_ours, split_type, under
from metadn_plugin.options.schema import Count, Logger, ModelOptions, Size
from metadn_plugin.options.stock_parts import check_stock_parts, registered
from metadn_plugin.weight_names import locate

Options = dict[str, Any]


def check_options(opt: Options, anchors: set[str], training: bool) -> None:
    """The plugin's models have a closed set of keys. Other models may read any key, so they get the common checks."""
    with under("model_type"):
        models = registered("MODEL")
        require(
            opt.get("model_type") in list(models),
            f"'{opt.get('model_type')}' is unknown. {suggest(opt.get('model_type'), models)}",
        )
    model = models[opt["model_type"]]
    ours = isinstance(model, type) and issubclass(model, DenoiserModel)
    if ours:
        for key in anchors - {field.name for field in fields(ModelOptions)}:
            del opt[key]
        build(ModelOptions, opt)
    _check_run(opt, training)
    for key in (key for key in opt if str(key).startswith("network_")):
        with under(key):
            kind, settings = split_type(opt[key], registered("ARCH"))
            opt[key] = {"type": _type_name(opt[key])} | arguments_for(kind, settings, typed=is_ours(kind))
    with under("path"):
        _check_paths(opt["path"])
    check_stock_parts(opt, training)
    for key, dataset in opt["datasets"].items():
        with under(f"datasets.{key}"):
            _check_dataset(dataset, key.split("_")[0], training, ours)
    if ours:
        model.check(opt, training)  # type: ignore[attr-defined]
    if "network_g" in opt:
        network = _check_network(opt, ours)
        if ours and training:
            model.check_network(opt, network)  # type: ignore[attr-defined]
    if ours and training and opt["datasets"]["train"]["type"] == NoisyImageDataset.__name__:
        model.check_data(opt, NoisyImageDataset(opt["datasets"]["train"]))  # type: ignore[attr-defined]


def _check_network(opt: Options, our_model: bool) -> torch.nn.Module | None:
    """Now, because BasicSR sets an earlier run of this name aside before it builds the network."""
    kind, settings = split_type(opt["network_g"], registered("ARCH"))
    if not (our_model or is_ours(kind)):
        return None
    with under("network_g"):
        network, paths = construct(kind, settings), opt["path"]
    if source := paths.get("pretrain_network_g"):
        with under("path.pretrain_network_g"):
            state = choose_state(read_states(source), source, paths.get("param_key_g"))
            fill(network, state, source, paths.get("strict_load_g", True))
    if isinstance(network, Network) and len(network.channels) == 1:
        for key, dataset in opt["datasets"].items():
            if dataset["type"] == NoisyImageDataset.__name__:
                with under(f"datasets.{key}.channels"):
                    given = dataset["channels"] = dataset.get("channels") or network.channels[0]
                    require(given in network.channels, f"must be network_g.num_in_ch, {network.channels[0]}.")
    return network


def _type_name(block: Any) -> str:
    return str(block["type"] if isinstance(block, dict) else block)


def _require_blocks(opt: Options, keys: list[str]) -> None:
    for key in keys:
        with under(key):
            require(opt.get(key) and isinstance(opt[key], dict), "is missing, or is not a block of keys. Add it.")


def _check_run(opt: Options, training: bool) -> None:
    _require_blocks(opt, ["datasets", "train", "logger"] if training else ["datasets"])
    with under("name"):
        name = opt.get("name")
        require(isinstance(name, str), f"must be text, not {name!r}. Put it in quotes.")
        # BasicSR renames whatever folder the name points at.
        plain = Path(str(name)).parts and not Path(str(name)).is_absolute() and ".." not in Path(str(name)).parts
        require(plain, "must be a plain folder name, such as my_run.")
    with under("num_gpu"):
        wanted = opt.setdefault("num_gpu", "auto")
        require(wanted == "auto" or isinstance(wanted, int), "must be auto or a whole number.")
        if wanted not in ("auto", 0) and not torch.cuda.is_available():
            print(f"num_gpu is {wanted}, but there is no GPU: running on the CPU.")
            opt["num_gpu"] = 0
    with under("manual_seed"):
        opt["manual_seed"] = convert(Size | None, opt.get("manual_seed"))
    opt["path"] = opt.get("path") or {}
    if not training or opt.get("val") is not None:
        opt["val"] = {"save_img": not training, "suffix": None} | (opt.get("val") or {})
    if training:
        _check_schedule(opt)


def _check_schedule(opt: Options) -> None:
    with under("datasets"):
        _require_blocks(opt["datasets"], ["train"])
    opt["logger"].setdefault("use_tb_logger", Logger.use_tb_logger)
    counts = [("train", "total_iter"), ("logger", "print_freq"), ("logger", "save_checkpoint_freq")]
    for section, key in counts + [("val", "val_freq")] * (opt.get("val") is not None):
        with under(f"{section}.{key}"):
            opt[section][key] = convert(Count, opt[section].get(key))


def _check_paths(paths: Options) -> None:
    known = ("pretrain_network", "strict_load", "param_key", "resume_state", "ignore_resume_networks")
    for key, value in list(paths.items()):
        with under(key):
            if key in ("experiments_root", "results_root"):
                require(not value, "outputs go under the working directory. Remove this key, and run from there.")
                del paths[key]
                continue
            require(key.startswith(known), f"unknown key. {suggest(key, [*(f'{k}_g' for k in known[:3]), *known[3:]])}")
            if value is not None and key.startswith(("pretrain_network", "resume_state")):
                paths[key] = str(locate(value))


def _check_dataset(dataset: Any, phase: str, training: bool, our_model: bool) -> None:
    require(isinstance(dataset, dict), "must be a block of keys.")
    require(not training or phase in ("train", "val"), "must be called train, val, or val_ and a name.")
    kind, _ = split_type(dataset, registered("DATASET"))
    if training and phase == "train":
        with under("num_worker_per_gpu"):
            dataset["num_worker_per_gpu"] = convert(Size, dataset.get("num_worker_per_gpu", 0))
        with under("batch_size_per_gpu"):
            dataset["batch_size_per_gpu"] = convert(Count, dataset.get("batch_size_per_gpu"))
    if kind is NoisyImageDataset:
        dataset["phase"] = phase
        options = NoisyImageDataset(dataset).options
        with under("dataroot_gt"):
            require(our_model or options.dataroot_gt, "is missing. Only metadn's models do without clean images.")
        with under("synthesise_on"):
            require(our_model or options.synthesise_on == "loader", "only metadn's models make noise. Use loader.")
        return
    for key, value in dataset.items():
        if str(key).startswith("dataroot_") and isinstance(value, str):
            with under(key):
                remote = dataset.get("io_backend", {}).get("type") == "memcached"
                require(remote or Path(value).expanduser().exists(), f"{value}: no such folder. Check the path.")
