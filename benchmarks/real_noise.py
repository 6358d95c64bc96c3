"""Real noise with no settings, against `bm3d` at the sigma that is best for each set.

python benchmarks/real_noise.py         # the default network
python benchmarks/real_noise.py dncnn   # the published Gaussian DnCNN
python benchmarks/real_noise.py time    # one 512 x 512 photograph, against bm3d
"""

import sys

import numpy as np
from bm3d_baseline import SETS, best, clean_for, noisy_files, psnr_for, run_bm3d, some_files
from common import DNCNN, seconds
from PIL import Image
from scipy.ndimage import gaussian_filter, gaussian_gradient_magnitude

from metadn_plugin import denoise

BLOTCH = 3  # pixels


def blotches(result: np.ndarray, clean: np.ndarray) -> float:
    """The deviation of the smoothed colour error, over the flatter half of the picture."""
    error = gaussian_filter(result - clean, (BLOTCH, BLOTCH, 0))
    slope = gaussian_gradient_magnitude(clean.mean(2), BLOTCH)
    return float((error - error.mean(2, keepdims=True))[slope <= np.median(slope)].std(0).mean())


def report(name: str, model: object) -> None:
    files, rows, shifts, colours = some_files(name) if model else noisy_files(name), [], [], []
    for file in files:
        noisy = np.asarray(Image.open(file))
        results = [noisy, denoise(noisy, model=model, steps=0), denoise(noisy, model=model)]
        rows.append([psnr_for(file, result) for result in results])
        shifts.append(abs(results[-1].mean() / noisy.mean() - 1))
        colours += [[blotches(result, clean_for(file)) for result in results]] if noisy.ndim == 3 else []
    sigma, baseline = best(files, SETS[name])
    noisy, frozen, adapted = np.array(rows).T
    print(
        f"{name}: noisy {noisy.mean():.2f}, bm3d at {sigma} {baseline:.2f}, frozen {frozen.mean():.2f}, "
        f"adapted {adapted.mean():.2f} dB; least gain over the input {min(adapted - noisy):+.2f}, "
        f"over frozen {min(adapted - frozen):+.2f}; largest shift of the mean {max(shifts):.2%}",
        flush=True,
    )
    if colours:
        print("  colour blotches: noisy {:.2f}, frozen {:.2f}, adapted {:.2f}".format(*np.mean(colours, 0)))


if sys.argv[1:] == ["time"]:
    file = noisy_files("PolyU")[1]
    ours = seconds(lambda: denoise(np.asarray(Image.open(file))))
    theirs = seconds(lambda: run_bm3d(file, SETS["PolyU"]))
    print(f"bm3d {theirs:.1f} s, metadn {ours:.1f} s, {theirs / ours:.1f}x faster")
else:
    for name in SETS:
        grey = DNCNN.with_name("dncnn_gray_blind.pth")
        report(name, (grey if name == "FMD" else DNCNN) if sys.argv[1:] == ["dncnn"] else None)
