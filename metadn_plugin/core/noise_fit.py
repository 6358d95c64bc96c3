"""Fit the noise's level against brightness, its spectrum and its colours, given a network's guess at the picture.

If the guess T is the mean of the pictures that could lie under Y, then E[(Y - T) Y] is the noise's covariance,
whatever the texture. Texture only adds to the scatter, so calm places get the weight.
"""

import itertools
import math

import torch
from torch import Tensor
from torch.nn import functional as F

from metadn_plugin.core.noise import Noise
from metadn_plugin.core.noise_shape import NoiseShape, Places, between_knots, by_channel, like_images, read_off

KNOTS = torch.tensor([0.01, 0.08, 0.2, 0.35, 0.5, 0.65, 0.8, 0.92, 0.99])  # quantiles of the brightness
CALM = 0.2  # texture with this share of the noise's power has a quarter of the weight
# How many pixels' worth of weight keeps the levels even, and keeps their trend going where nothing is calm
EVEN, STRAIGHT = 100, 1000
LEAST_TRUST = 0.1  # of a pixel, however busy its place: spots and stars are never calm
QUIETEST, LOUD, ROUNDS = 0.03, 1.4, 3
LONGEST_LAG = 20
BROAD = 10  # the reach of the smoothing that parts the picture's shading from what may be noise


def fit_noise(noisy: Tensor, guess: Tensor) -> tuple[Noise, Noise]:
    """The noise as it is seen, and what it would have been if it was then clipped to 0-1."""
    live = _has_grain(noisy)
    guess = torch.where(live.any((0, 2, 3), keepdim=True), guess, noisy)  # an empty channel has no noise
    removed, detail = noisy - guess, guess - _mean_around(_mean_around(guess, 3), 3)
    broad = guess - _mean_around(_mean_around(guess, BROAD), BROAD)
    if not removed.any():
        return Noise(), Noise()
    texture = _mean_around(detail.square().mean(1, keepdim=True), 6)
    power = _mean_around(removed.square().mean(1, keepdim=True), 12)
    weights = live / (1 + texture / (CALM * power + 1e-12)).square() + 1e-12
    pairs = zip(by_channel(guess), by_channel(live), strict=True)
    brightness = torch.stack([values[usable | ~usable.any()][::7].quantile(KNOTS) for values, usable in pairs])
    places = between_knots(brightness, guess)
    calm, scale = weights, torch.ones(())
    for round_ in range(ROUNDS):
        if round_:
            weights = calm * _is_plausible(removed / scale, (removed + detail) / scale, live)
        levels = _levels(brightness, places, removed, broad, weights, live)
        scale = like_images(read_off(levels, places), guess)
    kernel = _kernel(removed / scale, (removed + broad) / scale, weights.mean(1, keepdim=True))

    def noise_with(deviations: Tensor, clip: bool) -> Noise:
        variances = read_off(deviations, places).square()
        sigma = float(((variances * by_channel(live)).sum() / live.sum()).sqrt())
        return Noise(sigma=255 * sigma, clip=clip, shape=NoiseShape(brightness, deviations / sigma, kernel))

    return noise_with(levels, clip=False), noise_with(_before_clipping(brightness, levels), clip=True)


def _mean_around(images: Tensor, reach: int) -> Tensor:
    """Sums down the rows run along memory, so the second direction is turned to be one."""
    side, padded = 2 * reach + 1, F.pad(images, (reach,) * 4, mode="replicate")
    return padded.unfold(2, side, 1).sum(-1).mT.contiguous().unfold(2, side, 1).sum(-1).mT / side**2


def _has_grain(noisy: Tensor) -> Tensor:
    """Borders, masks and burnt-out areas say nothing about the noise elsewhere, nor do the pixels beside them."""
    changes = (noisy != noisy.roll(1, -1)) | (noisy != noisy.roll(1, -2))
    return _mean_around((_mean_around(changes.float(), 5) == 0).float(), 7) == 0


def _is_plausible(removed: Tensor, grain: Tensor, live: Tensor) -> Tensor:
    """The noise is no stronger than the grain of the quietest places. Where more was removed, it was texture."""
    power, bound = (_mean_around(part.square().mean(1, keepdim=True), 10) for part in (removed, grain))
    quietest = bound[live.any(1, keepdim=True)][::7].quantile(QUIETEST)
    return 1 / (1 + (power / (LOUD * quietest + 1e-12)).clamp(max=10) ** 8)


def _levels(
    brightness: Tensor, places: Places, removed: Tensor, detail: Tensor, weights: Tensor, live: Tensor
) -> Tensor:
    below, share = places

    def at_knots(values: Tensor) -> Tensor:
        values = by_channel(values)
        lower = torch.zeros_like(brightness).scatter_add_(1, below, values * (1 - share))
        return lower.scatter_add_(1, below + 1, values * share) + 1e-20

    counts, least = at_knots(weights), at_knots(weights * removed.square())
    variances = (least + at_knots(weights * removed * detail)).clamp(least, 2 * least) / counts
    slopes, bends = (torch.eye(len(KNOTS), dtype=torch.float64).diff(order, 0) for order in (1, 2))
    stiffness = EVEN * slopes.T @ slopes + STRAIGHT * bends.T @ bends
    trust = at_knots(weights * (weights.numel() / weights.sum()).sqrt() + LEAST_TRUST * live).double()
    smooth = torch.linalg.solve(torch.diag_embed(trust) + stiffness, trust * variances.log())
    return (smooth / 2).exp().float().clamp(min=1e-6)


def _before_clipping(brightness: Tensor, seen: Tensor) -> Tensor:
    def kept(room: Tensor) -> Tensor:
        """The share of the variance that one side keeps, with this many deviations of room."""
        density, beyond = torch.exp(-room * room / 2) / math.sqrt(2 * math.pi), torch.special.ndtr(-room)
        return 0.5 - beyond - room * density + room * room * beyond

    levels, brightness = seen, brightness.clamp(0, 1)
    for _ in range(6):
        levels = seen / (kept(brightness / levels) + kept((1 - brightness) / levels)).clamp(min=0.3).sqrt()
    return levels


def _kernel(removed: Tensor, detail: Tensor, weights: Tensor) -> Tensor:
    """The filter that gives white noise the weighted covariance of these two, and a deviation of 1."""
    pixels = float(weights.sum() ** 2 / weights.square().sum())
    reach = min(LONGEST_LAG, max(2, round(math.sqrt(pixels) / 12)), min(removed.shape[2:]) // 2)
    # The FFT is quickest at lengths whose only factors are 2, 3 and 5.
    size = [next(n for n in itertools.count(side + reach) if 30**20 % n == 0) for side in removed.shape[2:]]
    first, second, window = (torch.fft.rfft2(part * weights.sqrt(), s=size) for part in (removed, detail, 1))

    def by_lag(spectrum: Tensor) -> Tensor:
        lags = torch.fft.irfft2(spectrum, s=size).roll((reach, reach), (-2, -1))
        return lags[..., : 2 * reach + 1, : 2 * reach + 1]

    covariance = by_lag((first[:, :, None] * second[:, None].conj()).sum(0)) / by_lag(window.abs().square().sum(0))
    taper = torch.hann_window(2 * reach + 3, periodic=False)[1:-1].sqrt()
    tapered = torch.fft.ifftshift(covariance.nan_to_num(0, 0, 0) * taper * taper[:, None], (-2, -1))
    spectrum = torch.fft.fft2(tapered).real.permute(2, 3, 0, 1)
    powers, colours = torch.linalg.eigh((spectrum + spectrum.mT) / 2)
    root = (colours * powers.clamp(min=1e-6).sqrt()[..., None, :]) @ colours.mT
    kernel = torch.fft.fftshift(torch.fft.ifft2(root.permute(2, 3, 0, 1)).real, (-2, -1))
    return kernel / kernel.square().sum((1, 2, 3), keepdim=True).sqrt()
