"""The timing baseline: the paper's blind Algorithm 2 in plain float32 PyTorch, with nothing of metadn's.

python benchmarks/paper_recipe.py DNCNN.pth NOISY.png OUTPUT.png
"""

import sys

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.nn import functional as F


def main(weights: str, source: str, target: str) -> None:
    torch.manual_seed(0)
    layers: list[nn.Module] = []
    for inputs, outputs in [(3, 64), *[(64, 64)] * 18, (64, 3)]:
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU(inplace=True)]
    noise_in = nn.Sequential(*layers[:-1])
    noise_in.load_state_dict({k.removeprefix("model."): v for k, v in torch.load(weights, weights_only=True).items()})
    noisy = (torch.from_numpy(np.array(Image.open(source))).permute(2, 0, 1)[None] / 255).contiguous()
    with torch.no_grad():
        estimate = F.interpolate(noisy - noise_in(noisy), scale_factor=0.8, mode="bicubic")
    adam = torch.optim.Adam(noise_in.parameters(), 1e-5)
    for _ in range(5):
        renoised = estimate + torch.randn_like(estimate) * torch.rand(()) * 50 / 255
        adam.zero_grad()
        F.mse_loss(renoised - noise_in(renoised), estimate).backward()
        adam.step()
    with torch.no_grad():
        result = (noisy - noise_in(noisy))[0].permute(1, 2, 0)
    Image.fromarray((result.clamp(0, 1) * 255).round().byte().numpy()).save(target, compress_level=1)


if __name__ == "__main__":
    main(*sys.argv[1:])
