"""Clean an array of any type and layout: into the network's range, adapt, predict, and back."""

import copy
import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from metadn_plugin.checkpoints import DEFAULT_WEIGHTS, load_networks
from metadn_plugin.core.adaptation import AdaptSettings
from metadn_plugin.core.denoiser import Denoiser
from metadn_plugin.core.fitting import set_fast_layout
from metadn_plugin.core.intensity import IntensityRange
from metadn_plugin.core.noise import Noise
from metadn_plugin.core.noise_estimate import is_clipped, measure_noise, nonwhite_level
from metadn_plugin.core.runtime import pick_device, reused_heap
from metadn_plugin.errors import require
from metadn_plugin.images.raster import Raster

# This far outside the image's range, a value is a "no data" mark such as -3.4e38, and is treated like NaN.
FARTHEST_VALUE = 1e6


@dataclass(frozen=True)
class Treatment:
    noise_level: float  # in the image's own units
    adapted: bool


@dataclass(frozen=True)
class Restored:
    raster: Raster
    parts: list[Treatment]


def open_denoiser(model: str | Path | nn.Module | None, device: str | torch.device | None = None) -> Denoiser:
    place = pick_device(device)
    if isinstance(model, nn.Module):
        network = working_copy(model, place)
        return Denoiser(network, network, place)
    require(isinstance(model, str | Path | None), f"model must be a path or an nn.Module, not {type(model).__name__}.")
    teacher, start = (set_fast_layout(net.to(place).eval()) for net in load_networks(model or DEFAULT_WEIGHTS))
    return Denoiser(teacher, start, place)


def working_copy(network: nn.Module, device: torch.device) -> nn.Module:
    if isinstance(network, nn.DataParallel | nn.parallel.DistributedDataParallel):
        network = network.module
    return set_fast_layout(copy.deepcopy(network).to(device, torch.float32).eval())


def noise_of(noisy: Tensor, sigma: float | None, span: float) -> Noise:
    """The noise of images in the network's range: measured, or `sigma` in units of which `span` make that range."""
    if sigma is None:
        return measure_noise(noisy)
    require(math.isfinite(sigma) and sigma >= 0, f"sigma must be 0 or more, in the image's own units, not {sigma}.")
    require(
        sigma <= 2 * span, f"sigma is {sigma:g}, but the image's range is {span:g}. Give it in the image's own units."
    )
    return Noise(sigma=255 * float(sigma) / span, clip=is_clipped(noisy))


def restore(raster: Raster, denoiser: Denoiser, settings: AdaptSettings, sigma: float | None = None) -> Restored:
    """Each channel is adapted to on its own; its frames share one adaptation."""
    result = replace(raster, pixels=raster.pixels.copy())
    with reused_heap():
        return Restored(result, [_restore_in_place(part, denoiser, settings, sigma) for part in result.parts()])


def _restore_in_place(part: np.ndarray, denoiser: Denoiser, settings: AdaptSettings, sigma: float | None) -> Treatment:
    source = part[..., :1] if _is_grey(part) else part
    intensity = IntensityRange.of(source)
    noisy = intensity.to_network(source).flatten(0, -4) if source.ndim > 3 else intensity.to_network(source)[None]
    kept = _fill_holes(noisy) if part.dtype.kind == "f" else np.zeros((len(noisy), 1, 1, 1), bool)
    constant = [bool((frame == frame[0, 0]).all()) for frame in noisy]
    if all(constant):
        return Treatment(0.0, adapted=False)
    noisy = noisy.permute(0, 3, 1, 2)
    noise = noise_of(noisy, sigma, intensity.span)
    network = denoiser.adapted_to(noisy, noise, settings)
    clean, adapted = denoiser.run(network, noisy), network is not denoiser.teacher
    level = noise.sigma if adapted or sigma is not None else nonwhite_level(noisy, clean) or noise.sigma
    del noisy
    stored = intensity.to_stored(clean.permute(0, 2, 3, 1), part.dtype).reshape(source.shape)
    changed = ~(kept | np.reshape(constant, (-1, 1, 1, 1)))
    np.copyto(part, stored, casting="unsafe", where=changed.reshape(*source.shape[:-3], *changed.shape[1:]))
    return Treatment(level / 255 * intensity.span, adapted)


def _is_grey(part: np.ndarray) -> bool:
    others = range(1, part.shape[-1])
    return all(np.array_equal(part[..., 0], part[..., other], equal_nan=part.dtype.kind == "f") for other in others)


def _fill_holes(frames: Tensor) -> np.ndarray:
    """Give each NaN or infinite value in NHWC frames the nearest real one, and return where they were."""
    values = frames.numpy()
    holes = ~((values > -FARTHEST_VALUE) & (values < FARTHEST_VALUE))
    for frame, channel in np.argwhere(holes.any((1, 2))):
        from scipy.ndimage import distance_transform_edt

        plane, missing = values[frame, ..., channel], holes[frame, ..., channel]
        rows, columns = distance_transform_edt(missing, return_distances=False, return_indices=True)
        plane[missing] = 0 if missing.all() else plane[rows[missing], columns[missing]]
    return holes
