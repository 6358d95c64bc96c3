"""The time and peak memory of `metadn denoise`, from a thumbnail to 24 megapixels, frozen and adapted."""

import tempfile
from pathlib import Path

import numpy as np
from common import BIN, run, save_with_noise
from skimage import data

with tempfile.TemporaryDirectory() as scratch:
    for width, height in ((64, 64), (512, 512), (1900, 1263), (6000, 4000)):
        source = Path(scratch, f"{width}.png")
        save_with_noise(np.tile(data.astronaut(), (8, 12, 1))[:height, :width], source)
        for label, flags in (("frozen", ["--steps", 0]), ("adapted", [])):
            seconds, memory, _ = run(BIN / "metadn", "denoise", source, "-o", Path(scratch, label), *flags)
            print(f"{width} x {height}, {label}: {seconds:.1f} s, {memory:.2f} GB", flush=True)
