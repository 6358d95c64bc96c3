"""`metadn evaluate`."""

from argparse import Namespace

from torch.utils.data import default_collate
from tqdm import tqdm

from metadn_plugin.commands.outputs import check_output
from metadn_plugin.core.adaptation import AdaptSettings
from metadn_plugin.core.runtime import reused_heap
from metadn_plugin.data.noisy_dataset import NoisyImageDataset, to_batch
from metadn_plugin.errors import MetadnError
from metadn_plugin.evaluation import run_stages, score_stages
from metadn_plugin.opening import open_denoiser
from metadn_plugin.options.checking import OptionError
from metadn_plugin.options.loading import parse_yaml
from metadn_plugin.score_tables import table, write_csv


def run(arguments: Namespace) -> None:
    csv = arguments.csv
    if csv:
        check_output(csv, "--csv", (".csv",), arguments.overwrite, [])
    dataset, denoiser = _dataset(arguments), open_denoiser(arguments.weights, arguments.device)
    settings, rows = AdaptSettings(steps=arguments.steps, effort=arguments.effort, seed=arguments.seed), []
    with reused_heap():
        for index, name in enumerate(tqdm(dataset.names, unit="image", disable=None, leave=False)):
            data = default_collate([dataset[index]])
            stages = run_stages(denoiser, to_batch(data, denoiser.device).noisy, None, settings)
            rows.append((name, score_stages(stages, data["gt"], bool(data["eight_bit"]))))
    print(table(rows))
    if csv:
        write_csv(csv, rows)


def _dataset(arguments: Namespace) -> NoisyImageDataset:
    opt = {"name": "evaluation", "dataroot_gt": arguments.clean, "limit": arguments.limit, "seed": arguments.seed}
    if arguments.noisy:
        opt["dataroot_lq"] = arguments.noisy
    else:
        opt["noise"] = parse_yaml(arguments.noise, "--noise")[0] if arguments.noise else {"sigma": arguments.sigma}
    try:
        return NoisyImageDataset(opt | {"cache_mb": 0})
    except OptionError as error:
        raise MetadnError(error.problem) from error
