"""Real noise with no settings, against `bm3d` (pip install bm3d) at the sigma that is best for each set.

python benchmarks/real_noise.py         # the default network
python benchmarks/real_noise.py dncnn   # the published Gaussian DnCNN
python benchmarks/real_noise.py time    # one 512 x 512 photograph, against bm3d
"""

import sys
import time

import numpy as np
from bm3d_baseline import SETS, best, noisy_files, psnr_for, run_bm3d
from common import DNCNN
from PIL import Image

from metadn_plugin import denoise


def seconds(work) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def scores(name: str, model: object) -> str:
    files, rows, shifts = noisy_files(name), [], []
    for file in files:
        noisy = np.asarray(Image.open(file))
        results = [noisy, denoise(noisy, model=model, steps=0), denoise(noisy, model=model)]
        rows.append([psnr_for(file, result) for result in results])
        shifts.append(abs(results[-1].mean() / noisy.mean() - 1))
    sigma, baseline = best(files, SETS[name])
    noisy, frozen, adapted = np.array(rows).T
    return (
        f"{name}: noisy {noisy.mean():.2f}, bm3d at {sigma} {baseline:.2f}, frozen {frozen.mean():.2f}, "
        f"adapted {adapted.mean():.2f} dB; least gain over the input {min(adapted - noisy):+.2f}, "
        f"over frozen {min(adapted - frozen):+.2f}; largest shift of the mean {max(shifts):.2%}"
    )


if sys.argv[1:] == ["time"]:
    file = noisy_files("PolyU")[0]
    ours = seconds(lambda: denoise(np.asarray(Image.open(file))))
    theirs = seconds(lambda: run_bm3d(file, SETS["PolyU"] / 255))
    print(f"bm3d {theirs:.1f} s, metadn {ours:.1f} s, {theirs / ours:.1f}x faster")
else:
    for name in SETS:
        grey = DNCNN.with_name("dncnn_gray_blind.pth")
        print(scores(name, (grey if name == "FMD" else DNCNN) if sys.argv[1:] == ["dncnn"] else None), flush=True)
