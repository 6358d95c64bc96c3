"""Clean images with synthetic noise, or pairs of noisy and clean ones."""

import json
import os
import random
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import Dataset

from metadn_plugin.core.intensity import IntensityRange
from metadn_plugin.core.noise import Noise
from metadn_plugin.core.noise_family import NoiseFamily
from metadn_plugin.core.objectives import Batch
from metadn_plugin.core.randomness import Dice
from metadn_plugin.core.strength import luma
from metadn_plugin.data.sources import open_source
from metadn_plugin.errors import require
from metadn_plugin.images.generated import SIZE, generate
from metadn_plugin.options.checking import build, under
from metadn_plugin.options.schema import Count, LoaderOptions, Share, Size

Stored = tuple[np.ndarray, IntensityRange]


@dataclass(frozen=True, kw_only=True)
class DatasetOptions(LoaderOptions):
    dataroot_gt: str
    dataroot_lq: str | None = None
    noise: Any = None
    synthesise_on: Literal["loader", "device"] = "loader"
    channels: Literal[1, 3] | None = None
    grey_share: Share = 0.0
    generated_share: Share = 0.0
    generated_count: Count = 2000
    gt_size: Count | None = None
    use_hflip: bool = True
    use_rot: bool = True
    limit: Count | None = None
    seed: int = 0
    cache_mb: Size = 512

    def __post_init__(self) -> None:
        super().__post_init__()
        paired = self.dataroot_lq is not None
        require(paired == (self.noise is None), "give either noise, such as {sigma: 25}, or dataroot_lq.")
        require(self.gt_size or self.phase != "train", "gt_size is missing: the side of the training patches.")
        require(not (paired and self.generated_share), "generated_share needs synthetic noise, not dataroot_lq.")
        fits = not self.generated_share or (self.gt_size or 0) <= SIZE
        require(fits, f"generated images are {SIZE} pixels wide: lower gt_size, or set generated_share to 0.")


class NoisyImageDataset(Dataset[dict[str, Any]]):
    """Random patches for training; whole images or centre crops, with seeded noise, for validation and tests."""

    def __init__(self, opt: dict[str, Any]) -> None:
        self.opt, self.options = opt, build(DatasetOptions, opt)
        options = self.options
        self.training = options.phase == "train"
        self.channels = options.channels or (3 if self.training else None)
        with under("dataroot_gt"):
            self.clean = open_source(options.dataroot_gt)
        with under("dataroot_lq"):
            self.noisy = open_source(options.dataroot_lq) if options.dataroot_lq else None
        with under("noise"):
            self.family = None if self.noisy else NoiseFamily(options.noise)
        self.names = self.clean.names[: options.limit]
        if self.noisy:
            odd = sorted(set(self.clean.names) ^ set(self.noisy.names))
            require(not odd, f"{options.dataroot_gt} and {options.dataroot_lq} must hold the same names: {odd[:3]}")
        self.cache: dict[str | int, list[Stored]] = {}
        self.cache_room = options.cache_mb << 20

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> dict[str, Any]:
        options, name = self.options, self.names[index]
        dice = Dice(random.getrandbits(63) if self.training else f"{options.seed}/{os.fsencode(name)!r}")
        generated = self.training and dice.random() < options.generated_share
        images = self._load(dice.randrange(options.generated_count) if generated else name)
        grey = self.channels == 1 or (self.training and dice.random() < options.grey_share)
        noise, scale = self.family.draw_with_scale(dice) if self.family else (None, 1)
        clean, *noisy = (self._with_channels(image, grey) for image in self._cut(images, name, scale, dice))
        item = {"gt": clean, "gt_path": name, "lq_path": name, "grey": grey}
        item["eight_bit"] = images[0][0].dtype == np.uint8
        if noise is None:
            return item | {"lq": noisy[0]}
        seed = dice.getrandbits(63)
        item |= {"noise": json.dumps(vars(noise)), "noise_seed": seed}
        return item if options.synthesise_on == "device" else item | {"lq": _corrupt(clean, noise, seed, grey)}

    def _load(self, key: str | int) -> list[Stored]:
        if key in self.cache:
            return self.cache[key]
        if isinstance(key, int):
            images = [generate(key)]
        else:
            images = [source.read(key) for source in (self.clean, self.noisy) if source]
            require(images[0].shape == images[-1].shape, f"{key}: the noisy and clean images differ in shape.")
        # The noisy image sets the range, as it does where there is no clean one.
        intensity = IntensityRange.of(images[-1])
        loaded = [(i, intensity if i.dtype == images[-1].dtype else IntensityRange.of(i)) for i in images]
        size = sum(image.nbytes for image in images)
        if size <= self.cache_room:
            self.cache[key], self.cache_room = loaded, self.cache_room - size
        return loaded

    def _cut(self, images: list[Stored], name: str, scale: float, dice: Dice) -> list[Tensor]:
        options, (height, width) = self.options, images[0][0].shape[:2]
        side = wanted = options.gt_size or max(height, width)
        top, left, mirror, turns = max(0, height - side) // 2, max(0, width - side) // 2, 1, 0
        if self.training:
            require(side <= min(height, width), f"{name}: is {width} x {height}. Remove it, or lower gt_size ({side}).")
            side = max(1, min(round(wanted / scale), height, width))
            top, left = dice.randint(0, height - side), dice.randint(0, width - side)
            mirror, turns = dice.choice((1, -1)) if options.use_hflip else 1, dice.randrange(4) * options.use_rot
        patches = [
            intensity.to_network(
                np.rot90(image[top : top + side, left : left + side][:, ::mirror], turns).transpose(2, 0, 1)
            )
            for image, intensity in images
        ]
        return patches if side == wanted else [_resized(patch, wanted) for patch in patches]

    def _with_channels(self, image: Tensor, grey: bool) -> Tensor:
        image = luma(image) if grey else image
        return image.expand(self.channels or len(image), -1, -1)


def _resized(patch: Tensor, side: int) -> Tensor:
    return F.interpolate(patch[None], side, mode="bicubic", antialias=True)[0].clamp(patch.min(), patch.max())


def _corrupt(clean: Tensor, noise: Noise, seed: int, grey: bool) -> Tensor:
    """Grey stored as RGB gets the same noise in each channel."""
    return noise.add_to(clean[None, :1] if grey else clean[None], Dice(seed))[0].expand_as(clean)


def to_batch(data: dict[str, Any], device: torch.device) -> Batch:
    """A loader's batch on the device, with the noise made there if the loader left it. Other data sets' work too."""
    require("gt" in data, "the data set gives no clean images ('gt'). To clean files, use `metadn denoise`.")
    clean = data["gt"].to(device)
    noises = [Noise(**json.loads(text)) for text in data.get("noise", ())]
    if "lq" in data:
        return Batch(data["lq"].to(device), noises, clean=clean)
    samples = zip(clean, noises, data["noise_seed"].tolist(), data["grey"].tolist(), strict=True)
    return Batch(torch.stack([_corrupt(*sample) for sample in samples]), noises, clean=clean)
