"""Judge networks without the clean image, so that adapting does no harm."""

from collections.abc import Sequence

import torch
from torch import Tensor

from metadn_plugin.core.batch import Batch
from metadn_plugin.core.fitting import Fitted
from metadn_plugin.core.objectives import SURE
from metadn_plugin.core.patches import random_patches
from metadn_plugin.core.randomness import Dice

PATCHES, SIDE = 16, 80
EDGE = 6  # a patch's rim sees padding, which adaptation learns to handle but the whole image hardly has
DOUBT = 1.0  # standard errors by which a rival must beat the first network


def safest(first: Fitted, rivals: Sequence[Fitted], scene: Batch, dice: Dice) -> Fitted:
    """`first`, unless a rival's estimated error is clearly lower. All see the same patches and the same probe."""
    sample = next(random_patches(scene, PATCHES, SIDE, dice))
    probe = sample.draw_noise(dice)
    baseline = _risks(first, sample, probe)
    gains = [baseline - _risks(rival, sample, probe) for rival in rivals]
    sure = [float(gain.mean() - DOUBT * gain.std() / len(gain) ** 0.5) for gain in gains]
    best = max(range(len(rivals)), key=lambda index: float(gains[index].mean()) if sure[index] > 0 else -1)
    return rivals[best] if sure[best] > 0 else first


@torch.no_grad()
def _risks(network: Fitted, sample: Batch, probe: Tensor) -> Tensor:
    risks, _ = SURE().risks(network, sample, probe)
    edge = min(EDGE, min(risks.shape[2:]) // 4)
    return risks[..., edge : risks.shape[2] - edge, edge : risks.shape[3] - edge].mean((1, 2, 3))
