"""Clean an array of any type and layout: into the network's range, adapt, predict, and back."""

import math
from dataclasses import dataclass, replace

from torch import Tensor

from metadn_plugin.core.adaptation import AdaptSettings
from metadn_plugin.core.denoiser import Denoiser, checked_output
from metadn_plugin.core.noise import Noise
from metadn_plugin.core.runtime import reused_heap
from metadn_plugin.core.strength import Strength
from metadn_plugin.core.tiling import predict_bands
from metadn_plugin.errors import require
from metadn_plugin.frames import Frames
from metadn_plugin.images.raster import Raster


@dataclass(frozen=True)
class Request:
    """What the user asked for. `sigma` is in the image's own units."""

    adapt: AdaptSettings
    sigma: float | None = None
    strength: Strength = Strength()  # noqa: RUF009 (it is frozen)


@dataclass(frozen=True)
class Treatment:
    noise_level: float  # in the image's own units
    adapted: bool


def noise_of(noisy: Tensor, denoiser: Denoiser, sigma: float | None, span: float) -> Noise:
    """The measured noise of images in the network's range. `sigma`, of which `span` make that range, sets its level."""
    if sigma is None:
        return denoiser.measure(noisy)
    require(math.isfinite(sigma) and sigma >= 0, f"sigma must be 0 or more, in the image's own units, not {sigma}.")
    require(
        sigma <= 2 * span, f"sigma is {sigma:g}, but the image's range is {span:g}. Give it in the image's own units."
    )
    return replace(denoiser.measure(noisy), sigma=255 * float(sigma) / span) if sigma else Noise()


def restore(raster: Raster, denoiser: Denoiser, request: Request) -> list[Treatment]:
    """Clean the pixels in place. Each channel is adapted to on its own; its frames share one adaptation."""
    with reused_heap():
        return [_restore_frames(Frames(part), denoiser, request) for part in raster.parts()]


def _restore_frames(frames: Frames, denoiser: Denoiser, request: Request) -> Treatment:
    if all(frames.constant):
        return Treatment(0.0, adapted=False)
    noisy, span = frames.noisy, frames.intensity.span
    noise = noise_of(noisy, denoiser, request.sigma, span)
    network = denoiser.last_pass(noisy, noise, request.adapt)
    for index, rows, band in predict_bands(network, noisy, denoiser.device):
        frames.store(index, rows, request.strength.blend(noisy[index, :, rows], checked_output(band)))
    return Treatment(noise.sigma / 255 * span, adapted=network.network is not denoiser.teacher)
