"""Adapt once to many images from one camera or microscope."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor, nn

from metadn_plugin.core.adaptation import SCENE_CROP, SCENE_PIXELS, AdaptSettings
from metadn_plugin.core.denoiser import Denoiser
from metadn_plugin.core.noise import Noise
from metadn_plugin.core.patches import crops_of
from metadn_plugin.errors import require
from metadn_plugin.frames import Frames
from metadn_plugin.images.files import read_picture

MOST_FILES = 30
SMALLEST_SIDE = 32


def spread(files: list[Path]) -> list[Path]:
    """More files than this would add nothing that the steps have time to visit."""
    count = min(MOST_FILES, len(files))
    return [files[index * len(files) // count] for index in range(count)]


def adapt_to_files(
    files: Iterable[Path], count: int, denoiser: Denoiser, settings: AdaptSettings
) -> tuple[nn.Module, Noise, int]:
    """The adapted network, the noise of the file of middling level, and its number of channels.

    Each file keeps its own measured noise, since exposure and gain differ from shot to shot.
    """
    samples = [sample for file in files for sample in _samples(file, SCENE_PIXELS // count, denoiser)]
    require(samples, "the images are constant, so there is no noise to learn. Give noisy ones.")
    by_channels = {crops.shape[1]: file for file, crops, _ in samples}
    require(
        len(by_channels) == 1,
        f"{by_channels.get(1)} is grey and {by_channels.get(3)} is in colour. Adapt to each kind on its own.",
    )
    side = min(crops.shape[-1] for _, crops, _ in samples)
    noisy = torch.cat([crops[..., :side, :side] for _, crops, _ in samples])
    noises = [noise for _, crops, noise in samples for _ in crops]
    network = replace(denoiser, learned_noise=None).adapted_to(noisy, noises, settings)
    return network, sorted(noises, key=lambda noise: noise.sigma)[len(noises) // 2], noisy.shape[1]


def _samples(file: Path, pixels: int, denoiser: Denoiser) -> Iterator[tuple[Path, Tensor, Noise]]:
    parts = [part for raster in read_picture(file).rasters for part in raster.parts()]
    for frames in map(Frames, parts):
        side = min(SCENE_CROP, *frames.noisy.shape[2:])
        require(side >= SMALLEST_SIDE, f"{file}: has a side under {SMALLEST_SIDE} pixels. Leave it out.")
        if frames.varies.any():
            yield file, crops_of(frames.noisy, pixels // len(parts), side), denoiser.measure(frames.noisy)
