"""How much of a spot's light is left after denoising, by its brightness: photon counts over an even background."""

import numpy as np

from metadn_plugin import denoise

CELL, CELLS, SPREAD, RADIUS = 32, 16, 1.5, 6
PEAKS = np.array([1, 1.5, 2, 3, 4, 6, 10, 30])  # in deviations of the background's noise

for background in (2, 20, 200):
    rng = np.random.default_rng(background)
    peaks = rng.permutation(np.resize(PEAKS, CELLS**2)).reshape(CELLS, CELLS, 1, 1)
    rows, columns = np.mgrid[:CELL, :CELL][:, None, None] - rng.uniform(10, CELL - 10, (2, CELLS, CELLS, 1, 1))
    distance = np.hypot(rows, columns)
    spots = peaks * background**0.5 * np.exp(-0.5 * (distance / SPREAD) ** 2)
    counts = rng.poisson((spots + background).swapaxes(1, 2).reshape(CELL * CELLS, -1)).astype(np.float32)
    cleaned = denoise(counts)
    above = cleaned.reshape(CELLS, CELL, CELLS, CELL).swapaxes(1, 2) - background
    shares = (above * (distance < RADIUS)).sum((2, 3)) / spots.sum((2, 3))
    kept = ", ".join(f"{peak:g}: {shares[peaks[..., 0, 0] == peak].mean():.0%}" for peak in PEAKS)
    print(f"{background} photons; mean moved by {cleaned.mean() / counts.mean() - 1:+.2%}; kept at a peak of {kept}")
