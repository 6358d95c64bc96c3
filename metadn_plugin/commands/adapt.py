"""`metadn adapt`."""

from argparse import Namespace

from metadn_plugin.commands.outputs import check_output
from metadn_plugin.commands.startup import heavy_imports
from metadn_plugin.images.names import images_in


def run(arguments: Namespace) -> None:
    check_output(arguments.output, "-o", (".safetensors",), arguments.overwrite, [arguments.weights])
    found = [file for path in arguments.inputs for file in ([path] if path.is_file() else images_in(path))]

    with heavy_imports():
        from tqdm import tqdm

        from metadn_plugin.camera import adapt_to_files, spread
        from metadn_plugin.checkpoints import NOISE, RATES, START, noise_state, store_safetensors
        from metadn_plugin.commands.flags import adapt_settings
        from metadn_plugin.core.runtime import reused_heap
        from metadn_plugin.opening import open_denoiser

    files, denoiser = spread(found), open_denoiser(arguments.weights, arguments.device)
    with reused_heap(), tqdm(files, unit="image", disable=None, leave=False) as progress:
        network, noise, channels = adapt_to_files(progress, len(files), denoiser, adapt_settings(arguments))
    rates = {RATES: denoiser.rates.state_dict()} if denoiser.rates else {}
    store_safetensors(arguments.output, {START: network.state_dict(), NOISE: noise_state(noise, channels)} | rates)
    outcome = "adapting did not help, so these are the frozen weights" if network is denoiser.teacher else "adapted"
    print(f"{arguments.output}: from {len(files)} of {len(found)} files; {outcome}")
