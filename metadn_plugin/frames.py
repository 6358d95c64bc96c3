"""One part of a raster, as a network needs to see it."""

import numpy as np
import torch
from torch import Tensor

from metadn_plugin.core.intensity import IntensityRange

# This far outside the image's range, a value is a "no data" mark such as -3.4e38, and is treated like NaN.
FARTHEST_VALUE = 1e6


class Frames:
    """`noisy` is NCHW, in the network's range, with its holes filled. Grey stored as RGB has one channel."""

    def __init__(self, part: np.ndarray, mask: np.ndarray | None = None) -> None:
        self.part, self.mask = part, mask
        source = part[..., :1] if _is_grey(part) else part
        self.intensity = IntensityRange.of(source if mask is None else source[..., mask, :])
        frames = self.intensity.to_network(source).view(-1, *source.shape[-3:])
        self.holes = _fill_holes(frames) if part.dtype.kind == "f" else None
        self.varies = np.stack([(frame != frame[0, 0]).any((0, 1)).numpy() for frame in frames])  # by channel
        self.noisy = frames.permute(0, 3, 1, 2)

    def known(self, index: int) -> Tensor:
        """Which values of a frame are neither holes nor masked out."""
        known = np.ones(self.noisy.shape[1:], bool) & (True if self.mask is None else self.mask)
        return torch.from_numpy(known if self.holes is None else known & ~self.holes[index].transpose(2, 0, 1))

    def store(self, index: int, rows: slice, values: Tensor) -> None:
        """Write CHW values over some rows of a frame. Holes and constant channels stay as they are."""
        stored = self.intensity.to_stored(values.permute(1, 2, 0), self.part.dtype)
        changed = True if self.varies[index].all() else self.varies[index]
        if self.holes is not None:
            changed = changed & ~self.holes[index, rows]
        np.copyto(self.part[np.unravel_index(index, self.part.shape[:-3])][rows], stored, "unsafe", changed)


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
