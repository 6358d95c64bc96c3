"""Clean an array of any type and layout: into the network's range, adapt, predict, and back."""

import copy
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from metadn_plugin.checkpoints import DEFAULT_WEIGHTS, load_networks
from metadn_plugin.core.adaptation import AdaptSettings
from metadn_plugin.core.denoiser import Denoiser, checked_output
from metadn_plugin.core.fitting import Fitted, set_fast_layout
from metadn_plugin.core.intensity import IntensityRange
from metadn_plugin.core.noise import Noise
from metadn_plugin.core.noise_estimate import is_clipped, measure_noise, nonwhite_level
from metadn_plugin.core.runtime import pick_device, reused_heap
from metadn_plugin.core.tiling import predict_bands
from metadn_plugin.errors import require
from metadn_plugin.images.raster import Raster

# This far outside the image's range, a value is a "no data" mark such as -3.4e38, and is treated like NaN.
FARTHEST_VALUE = 1e6


@dataclass(frozen=True)
class Treatment:
    noise_level: float  # in the image's own units
    adapted: bool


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


def restore(raster: Raster, denoiser: Denoiser, settings: AdaptSettings, sigma: float | None) -> list[Treatment]:
    """Clean the pixels in place. Each channel is adapted to on its own; its frames share one adaptation."""
    with reused_heap():
        return [_restore_part(part, denoiser, settings, sigma) for part in raster.parts()]


def _restore_part(part: np.ndarray, denoiser: Denoiser, settings: AdaptSettings, sigma: float | None) -> Treatment:
    source = part[..., :1] if _is_grey(part) else part
    intensity = IntensityRange.of(source)
    frames = intensity.to_network(source).view(-1, *source.shape[-3:])
    holes = _fill_holes(frames) if part.dtype.kind == "f" else None
    constant = [bool((frame == frame[0, 0]).all()) for frame in frames]
    if all(constant):
        return Treatment(0.0, adapted=False)
    noisy = frames.permute(0, 3, 1, 2)
    noise = noise_of(noisy, sigma, intensity.span)
    network = denoiser.adapted_to(noisy, noise, settings)
    removed, count = 0.0, 0
    for index, rows, band in predict_bands(Fitted(network, noisy), noisy, denoiser.device):
        if not constant[index]:
            removed += float(F.mse_loss(checked_output(band)[..., ::4], noisy[index, :, rows, ::4])) * band.numel()
            count += band.numel()
            stored = intensity.to_stored(band.permute(1, 2, 0), part.dtype)
            target = part[np.unravel_index(index, part.shape[:-3])][rows]
            np.copyto(target, stored, casting="unsafe", where=True if holes is None else ~holes[index, rows])
    adapted = network is not denoiser.teacher
    level = None if adapted or sigma is not None else nonwhite_level(noisy, math.sqrt(removed / count))
    return Treatment((level or noise.sigma) / 255 * intensity.span, adapted)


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
