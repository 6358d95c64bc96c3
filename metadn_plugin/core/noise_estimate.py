"""Measure the noise of an image from the image alone."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from metadn_plugin.core.jpeg import quality_of
from metadn_plugin.core.noise import Noise, all_correlated
from metadn_plugin.core.noise_fit import fit_noise
from metadn_plugin.core.patches import crops_of
from metadn_plugin.core.runtime import autocast
from metadn_plugin.core.white_level import is_clipped, white_level

MOST_PIXELS, CROP = 500_000, 128
SMALLEST_SIDE = 24  # below it there is too little to fit more than one number to
# White noise is within these of even, of a flat spectrum, and of independent colours
UNEVEN, VERY_UNEVEN, CORRELATED, COLOURED = 1.25, 1.6, 0.08, 0.12
DARKENED, DARK_TAIL = 0.03, -0.2  # a share of the noise, and a skewness
# Correlated noise reads low, and JPEG has taken more away.
READS_LOW, BEFORE_JPEG, JPEG_PIXELS = 1.15, 1.25, 250_000


def measure_noise(images: Tensor, guide: nn.Module) -> Noise:
    """The noise in NCHW images. `guide` is a network that knows the whole noise family: the shipped one."""
    if min(images.shape[2:]) < SMALLEST_SIDE:
        sigma = white_level(images)
        return Noise(sigma=255 * sigma, clip=is_clipped(images) and not _are_counts(images, sigma))
    sample = (images if images[:, 0].numel() <= MOST_PIXELS else crops_of(images, MOST_PIXELS, CROP)).cpu().contiguous()
    guess = _guess(sample, guide)
    noise, unclipped = fit_noise(sample, guess)
    if unclipped.shape and is_clipped(images) and _was_clipped(unclipped, sample, guess):
        noise = unclipped
    if not _is_white(noise):
        return replace(noise, skewed=_is_skewed(noise, sample, guess))
    # Texture can raise either measure, and seldom both. The second reads a little low.
    return Noise(sigma=min(noise.sigma, max(1.03 * 255 * white_level(sample), 0.85 * noise.sigma)), clip=noise.clip)


def noises_to_draw(images: Tensor, measured: Sequence[Noise]) -> list[Noise]:
    """For re-noising, which too weak a noise harms more than too strong a one. JPEG's is compressed again."""

    def to_draw(noise: Noise, image: Tensor) -> Noise:
        quality = quality_of(crops_of(image[None], JPEG_PIXELS, CROP))
        return replace(noise, sigma=noise.sigma * (BEFORE_JPEG if quality else READS_LOW), jpeg=quality)

    if not (all_correlated(measured) and all(noise.shape for noise in measured)):
        return list(measured)
    examples = dict(zip(measured, images, strict=True))
    drawn = {noise: to_draw(noise, image) for noise, image in examples.items()}
    return [drawn[noise] for noise in measured]


def _is_skewed(noise: Noise, noisy: Tensor, guess: Tensor) -> bool:
    """A colour camera's tone curve gives strong noise a dark tail, which lowers the mean. Photons give a bright one."""
    if noisy.shape[1] != 3 or not noise.links_neighbours:
        return False
    errors = noisy - noise.mean_of(guess)
    centred = errors - errors.mean((0, 2, 3), keepdim=True)
    return bool(-errors.mean() > DARKENED * errors.std() and centred.pow(3).mean() < DARK_TAIL * centred.std() ** 3)


def _was_clipped(noise: Noise, noisy: Tensor, guess: Tensor) -> bool:
    """Photon counts pile up at zero too, but keep their mean. Taking them for clipped would darken them."""
    assert noise.shape
    if _are_counts(noisy, float(noise.shape.levels[:, 0].min()) * noise.sigma / 255):
        return False
    if _is_white(noise):
        return True
    bias = noise.mean_of(guess) - guess
    return noisy.shape[1] > 1 and bool(((noisy - guess) * bias).sum() > 0.3 * bias.square().sum())


def _are_counts(noisy: Tensor, darkest_level: float) -> bool:
    """Whether the step up from black is as large as the noise there."""
    return float(torch.where(noisy > 0, noisy, 1).min()) > darkest_level / 2 and bool(noisy.min() == 0)


def _guess(noisy: Tensor, guide: nn.Module) -> Tensor:
    device = next(guide.parameters()).device
    planes = noisy if noisy.shape[1] == 3 else noisy.flatten(0, 1)[:, None]
    with torch.no_grad(), autocast(device, "auto"):
        return guide(planes.to(device)).cpu().reshape(noisy.shape).contiguous()


def _is_white(noise: Noise) -> bool:
    if not (shape := noise.shape):
        return True
    # Within a deviation of black or white, too little of clipped noise is left to judge by.
    roomy = (torch.minimum(shape.brightness, 1 - shape.brightness) > noise.sigma / 255).all(0)
    judged = shape.levels[:, roomy] if noise.clip and roomy.sum() >= 3 else shape.levels
    by_brightness, by_colour = judged.mean(0), judged.mean(1)
    # A sensor's noise differs between dark and light. A bump between equal ends is texture of that brightness.
    uneven = VERY_UNEVEN if noise.clip else UNEVEN
    limits = ((by_brightness[[0, -1]], uneven), (by_brightness, VERY_UNEVEN), (by_colour, uneven))
    neighbours = torch.stack([shape.neighbour_correlation(axis).mean() for axis in (-1, -2)])
    return bool(
        all(levels.max() < limit * levels.min() for levels, limit in limits)
        and neighbours.abs().max() < CORRELATED
        and shape.colour_correlation().triu(1).abs().max() < COLOURED
    )
