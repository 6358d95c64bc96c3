"""The frozen default network against the published blind DnCNN, through `metadn evaluate`.

python benchmarks/default_network.py [speed | N] [WEIGHTS]

N scores only the first N images of each set.
"""

import sys
import time

import torch
from common import DNCNN, frozen_psnr

from metadn_plugin.core.runtime import reused_heap
from metadn_plugin.opening import open_denoiser

CASES = [
    *((name, f"{{sigma: {sigma}}}") for name in ("CBSD68", "BSD68") for sigma in (15, 25, 50)),
    ("Urban50", "{sigma: 25}"),
    ("Urban50", "{sigma: 50}"),
    ("CBSD68", "{sigma: 50, clip: true, bits: 8}"),
    ("CBSD68", "{photons: 30}"),
    ("CBSD68", "{sigma: 0}"),
]


def seconds_per_pass(weights: str) -> float:
    network, times = open_denoiser(weights, "cpu").teacher, []
    images = torch.rand(1, 3, 600, 1000).contiguous(memory_format=torch.channels_last)
    with torch.no_grad(), reused_heap():
        for _ in range(5):
            began = time.perf_counter()
            network(images)
            times.append(time.perf_counter() - began)
    return min(times)


def main(mode: str = "100", weights: str = "builtin:default") -> None:
    if mode == "speed":
        theirs, ours = seconds_per_pass(str(DNCNN)), seconds_per_pass(weights)
        print(f"1000 x 600 pixels: DnCNN {theirs:.2f} s, default {ours:.2f} s, {theirs / ours:.1f}x faster")
        return
    for name, noise in CASES:
        published = DNCNN.with_name("dncnn_gray_blind.pth") if name == "BSD68" else DNCNN
        theirs, ours = (frozen_psnr(network, name, noise, mode) for network in (published, weights))
        print(f"{name} {noise}: DnCNN {theirs:.2f}, default {ours:.2f}, {ours - theirs:+.2f} dB", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
