"""JPEG compression as a part of the noise: applying it, and telling from the pixels that it was applied."""

import math

import torch
from torch import Tensor

from metadn_plugin.core.strength import luma

BLOCK = 8
GRID = 2 * BLOCK  # with the colour at half the resolution
# The standard table's steps at quality 50, for the lowest frequencies (down, across): ITU-T T.81, table K.1
STANDARD_STEPS = {(0, 1): 11, (1, 0): 12, (1, 1): 12, (0, 2): 10, (2, 0): 14}
STEPS = torch.arange(2.0, 41)
LEAST_COUNT, ON_THE_STEPS = 30, 0.5


def through_jpeg(images: Tensor, quality: int) -> Tensor:
    """The real codec, which runs on the host."""
    import cv2

    bgr = (images.clamp(0, 1) * 255).round().byte().flip(1).permute(0, 2, 3, 1).contiguous().cpu()
    for image in bgr:
        encoded = cv2.imencode(".jpg", image.numpy(), [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
        image.copy_(torch.as_tensor(cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED)).view_as(image))
    return bgr.to(images.device).permute(0, 3, 1, 2).flip(1) / 255


def quality_of(images: Tensor) -> int:
    """The quality that grey or RGB images were decoded from, or 0 if it does not show: above 90 or so, or if cropped.

    Each cosine coefficient of a block is then close to a multiple of its step, whichever program chose the steps.
    """
    if min(images.shape[2:]) < BLOCK or images.shape[1] not in (1, 3):
        return 0
    blocks = 255 * luma(images.cpu()).unfold(2, BLOCK, BLOCK).unfold(3, BLOCK, BLOCK).reshape(-1, BLOCK, BLOCK)
    waves = torch.cos(torch.arange(3)[:, None] * (torch.arange(BLOCK) + 0.5) * math.pi / BLOCK)
    waves /= waves.norm(dim=1, keepdim=True)
    coefficients = waves @ blocks @ waves.T
    scales = [_step_of(coefficients[:, down, across]) / step for (down, across), step in STANDARD_STEPS.items()]
    if sum(scale > 0 for scale in scales) < 3:
        return 0
    scale = float(torch.tensor([scale for scale in scales if scale]).mean())
    return round(100 - 50 * scale if scale <= 1 else 50 / scale)


def _step_of(coefficients: Tensor) -> float:
    """The step whose multiples they fit best, or 0. Those near zero fit any step, and are left out."""
    in_steps = coefficients[coefficients.abs() > 1.5, None] / STEPS
    if len(in_steps) < LEAST_COUNT:
        return 0
    fits = (torch.cos(2 * math.pi * in_steps) * (in_steps.abs() > 0.5)).mean(0)
    return float(STEPS[fits.argmax()]) if fits.max() > ON_THE_STEPS else 0
