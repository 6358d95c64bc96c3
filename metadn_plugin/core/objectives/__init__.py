"""Losses for pre-training, adaptation and meta-learning, behind one signature."""

from metadn_plugin.core.objectives.base import Denoise, Objective
from metadn_plugin.core.objectives.blind_spot import Noise2Self, Noise2Void
from metadn_plugin.core.objectives.known_noise import R2R, SURE, Renoise
from metadn_plugin.core.objectives.paired import Noise2Noise, Supervised

__all__ = ["OBJECTIVES", "R2R", "SURE", "Denoise", "Noise2Noise", "Objective", "Renoise", "Supervised"]

OBJECTIVES: dict[str, type[Objective]] = {
    kind.__name__: kind for kind in (Supervised, Noise2Noise, Renoise, R2R, SURE, Noise2Void, Noise2Self)
}
