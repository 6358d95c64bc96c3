"""A weighted mix of kinds of noise with ranges for their settings, as YAML describes it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from metadn_plugin.core.noise import SETTINGS, Noise
from metadn_plugin.core.randomness import Dice
from metadn_plugin.errors import require, suggest

KEYS = [setting.name for setting in SETTINGS] + ["weight", "image_scale"]


class NoiseFamily:
    """Each kind maps `Noise` fields to a value, a range `[low, high]` or a range `{log: [low, high]}`."""

    def __init__(self, description: Mapping[str, Any] | Sequence[Mapping[str, Any]]) -> None:
        kinds: list[Any] = list(description) if isinstance(description, list | tuple) else [description]
        require(
            kinds and all(isinstance(kind, Mapping) for kind in kinds),
            "noise must be a mapping such as {sigma: 25}, or a list of them.",
        )
        self.kinds = [dict(kind) for kind in kinds]
        self.weights = [kind.pop("weight", 1) for kind in self.kinds]
        require(all(isinstance(w, int | float) and w > 0 for w in self.weights), "weight must be a number above 0.")
        for kind in self.kinds:
            for key, value in kind.items():
                require(key in KEYS, f"unknown noise setting '{key}'. {suggest(key, KEYS)}")
                _check(key, value)

    def strongest(self) -> list[Noise]:
        """Each kind with every range at its high end."""
        ends = [{key: _high_end(value) for key, value in kind.items() if key != "image_scale"} for kind in self.kinds]
        return [Noise(**settings) for settings in ends]

    def draw(self, dice: Dice) -> Noise:
        return self.draw_with_scale(dice)[0]

    def draw_with_scale(self, dice: Dice) -> tuple[Noise, float]:
        """The noise, and how much to enlarge a training image for it: a camera's pixels are finer than its lens."""
        kind = dice.choices(self.kinds, self.weights)[0]
        drawn = {key: _draw(value, dice) for key, value in kind.items()}
        scale = drawn.pop("image_scale", 1)
        return Noise(**drawn), scale


def _check_value(key: str, value: Any) -> None:
    if key == "image_scale":
        require(isinstance(value, int | float) and 0.25 <= value <= 8, f"{key} must be from 0.25 to 8, not {value!r}.")
    else:
        Noise(**{key: value})


def _check(key: str, value: Any) -> None:
    if not isinstance(value, Mapping | list | tuple):
        _check_value(key, value)
        return
    logarithmic = isinstance(value, Mapping)
    ends = value.get("log") if isinstance(value, Mapping) and len(value) == 1 else value
    require(
        isinstance(ends, list | tuple) and len(ends) == 2 and not isinstance(ends[0], bool),
        f"{key} must be one value, [low, high] or {{log: [low, high]}}, not {value!r}.",
    )
    assert ends is not None
    for end in ends:
        _check_value(key, end)
    require(ends[0] <= ends[1], f"{key}: put the low end of the range first.")
    require(not logarithmic or ends[0] > 0, f"{key}: a log range must start above 0.")


def _high_end(value: Any) -> Any:
    ends = value["log"] if isinstance(value, Mapping) else value
    return ends[1] if isinstance(ends, list | tuple) else ends


def _draw(value: Any, dice: Dice) -> Any:
    if isinstance(value, Mapping):
        return math.exp(dice.uniform(*map(math.log, value["log"])))
    return dice.uniform(*value) if isinstance(value, list | tuple) else value
