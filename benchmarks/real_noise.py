"""Real noise with no settings, against `bm3d` at the sigma that is best for each set.

python benchmarks/real_noise.py         # the default network
python benchmarks/real_noise.py dncnn   # the published Gaussian DnCNN
python benchmarks/real_noise.py time    # one 512 x 512 photograph, against bm3d
"""

import sys

import numpy as np
from bm3d_baseline import SETS, best, clean_for, mean_score, noisy_files, psnr_for, run_bm3d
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
    files, rows, shifts, colours = noisy_files(name), [], [], []
    if model and name == "PolyU":
        files = files[1::3]  # DnCNN takes several times as long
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
    if name == "PolyU" and not model:
        untuned = [index for index in range(len(files)) if index % 9 not in (0, 2) and index != 33]
        theirs = mean_score([files[index] for index in untuned], sigma)
        print(f"  the {len(untuned)} not used for settings: bm3d {theirs:.2f}, adapted {adapted[untuned].mean():.2f}")


if sys.argv[1:] == ["time"]:
    file = noisy_files("PolyU")[1]
    ours = seconds(lambda: denoise(np.asarray(Image.open(file))))
    theirs = seconds(lambda: run_bm3d(file, SETS["PolyU"]))
    print(f"bm3d {theirs:.1f} s, metadn {ours:.1f} s, {theirs / ours:.1f}x faster")
else:
    for name in SETS:
        grey = DNCNN.with_name("dncnn_gray_blind.pth")
        report(name, (grey if name == "FMD" else DNCNN) if sys.argv[1:] == ["dncnn"] else None)
