"""`metadn evaluate`."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from metadn_plugin.commands.outputs import check_output
from metadn_plugin.commands.startup import heavy_imports
from metadn_plugin.errors import MetadnError
from metadn_plugin.images.names import require_folder
from metadn_plugin.options.loading import parse_yaml
from metadn_plugin.weight_names import BUILTIN


def run(arguments: Namespace) -> None:
    if arguments.csv:
        check_output(arguments.csv, "--csv", (".csv",), arguments.overwrite, [])
    opt = _dataset_options(arguments)

    with heavy_imports():
        from torch.utils.data import default_collate
        from tqdm import tqdm

        from metadn_plugin.commands.flags import adapt_settings
        from metadn_plugin.core.runtime import reused_heap
        from metadn_plugin.data.noisy_dataset import NoisyImageDataset, to_batch
        from metadn_plugin.evaluation import run_stages, score_stages
        from metadn_plugin.opening import open_denoiser
        from metadn_plugin.options.checking import OptionError
        from metadn_plugin.score_tables import table, write_csv

    try:
        dataset = NoisyImageDataset(opt)
    except OptionError as error:
        raise MetadnError(error.problem) from error
    denoiser, rows = open_denoiser(arguments.weights, arguments.device), []
    with reused_heap():
        for index, name in enumerate(tqdm(dataset.names, unit="image", disable=None, leave=False)):
            data = default_collate([dataset[index]])
            stages = run_stages(denoiser, to_batch(data, denoiser.device).noisy, None, adapt_settings(arguments))
            rows.append((name, score_stages(stages, data["gt"], bool(data["eight_bit"]))))
    print(table(rows))
    if arguments.csv:
        write_csv(arguments.csv, rows)


def _dataset_options(arguments: Namespace) -> dict[str, Any]:
    for location in (arguments.clean, arguments.noisy):
        if location and not location.startswith(BUILTIN):
            require_folder(Path(location).expanduser())
    opt = {"name": "evaluation", "dataroot_gt": arguments.clean, "limit": arguments.limit, "seed": arguments.seed}
    if arguments.noisy:
        opt["dataroot_lq"] = arguments.noisy
    else:
        opt["noise"] = parse_yaml(arguments.noise, "--noise")[0] if arguments.noise else {"sigma": arguments.sigma}
    return opt | {"cache_mb": 0}
