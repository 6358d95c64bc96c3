"""Make any network take the image at hand, whatever its size and channels."""

import torch
from torch import Tensor, nn

from metadn_plugin.archs.base import Network, mirror_padded
from metadn_plugin.errors import MetadnError

SMALLEST_SIDE = 32
# For each number that a network may need its sides to be a multiple of, a side that tells it from those after it
TRIAL_SIDES = {1: 67, 2: 74, 3: 69, 4: 68, 5: 65, 6: 66, 7: 77, 8: 88, 12: 60, 16: 80, 32: 96, 64: 64, 128: 128}


class Fitted(nn.Module):
    """A grey network cleans each colour alone; a colour network sees grey three times. Sizes are padded if need be."""

    def __init__(self, network: nn.Module, images: Tensor) -> None:
        super().__init__()
        self.network = network
        self.tile, self.margin = Network.tile, Network.margin
        channels = images.shape[1]
        if isinstance(network, Network):
            self.channels = channels if channels in network.channels else network.channels[0]
            self.tile, self.margin, self.multiple, self.smallest = network.tile, network.margin, 1, 1
        else:
            self.channels, self.multiple = _probe(network, channels, next(network.parameters(), images).device)
            self.smallest = SMALLEST_SIDE
        if channels != self.channels and 1 not in (channels, self.channels):
            raise MetadnError(f"the network takes {self.channels} channels, but the image has {channels}.")

    def forward(self, images: Tensor) -> Tensor:
        count, channels, height, width = images.shape
        if channels != self.channels:
            images = images.reshape(-1, 1, height, width).expand(-1, self.channels, -1, -1)
        bottom, right = (
            -(-max(side, self.smallest) // self.multiple) * self.multiple - side for side in (height, width)
        )
        images = mirror_padded(images, bottom, right)
        # A copy, because some networks change their input in place.
        output = self.network(images.clone(memory_format=self.layout))[..., :height, :width].float()
        return output if channels == self.channels else output.mean(1).view(count, channels, height, width)

    @property
    def layout(self) -> torch.memory_format:
        return layout_of(self.network)


def layout_of(network: nn.Module) -> torch.memory_format:
    kernels = (p for p in network.parameters() if p.ndim == 4 and p.shape[1] > 1 and p.shape[2] > 1)
    kernel = next(kernels, None)
    return torch.contiguous_format if kernel is None or kernel.is_contiguous() else torch.channels_last


def set_layout(network: nn.Module, layout: torch.memory_format) -> nn.Module:
    for parameter in network.parameters():
        if parameter.ndim == 4:
            parameter.data = parameter.data.contiguous(memory_format=layout)
    return network


def _probe(network: nn.Module, channels: int, device: torch.device) -> tuple[int, int]:
    """The channel count, and the number that sides must be a multiple of, found by trying."""
    problem = ""
    for candidate in dict.fromkeys((channels, 3, 1)):
        for multiple, side in TRIAL_SIDES.items():
            trial = torch.full((1, candidate, side, side), 0.5, device=device)
            try:
                with torch.no_grad():
                    output = network(trial.contiguous(memory_format=layout_of(network)))
            except (RuntimeError, AssertionError, ValueError) as error:
                problem = problem or str(error)
                continue
            if isinstance(output, Tensor) and output.shape == trial.shape:
                return candidate, multiple
            problem = problem or f"it returned {getattr(output, 'shape', type(output).__name__)} for {trial.shape}"
    raise MetadnError(f"the network must map an NCHW image to one of the same shape, but: {problem}")


def set_fast_layout(network: nn.Module) -> nn.Module:
    """Channels last, in place, unless the network's own code needs the default layout (a `view`, say)."""
    set_layout(network, torch.channels_last)
    if not isinstance(network, Network):
        try:
            _probe(network, 3, next(network.parameters(), torch.empty(0)).device)
        except MetadnError:
            set_layout(network, torch.contiguous_format)
    return network
