"""Draws docs/before-after.jpg: NASA's public-domain portrait of Eileen Collins, with a camera's noise simulated."""

import numpy as np
import torch
from common import ROOT
from PIL import Image
from skimage import data

from metadn_plugin import denoise
from metadn_plugin.core.noise import Noise
from metadn_plugin.core.randomness import Dice

CAMERA = Noise(photons=70, sigma=2, gamma=2.2, red_gain=1.3, blue_gain=1.3, demosaic=True, clip=True, bits=8)

clean = torch.from_numpy(data.astronaut()).permute(2, 0, 1)[None] / 255
noisy = (CAMERA.add_to(clean, Dice(0))[0].permute(1, 2, 0) * 255).round().byte().numpy()
pair = np.hstack([image[20:280, 50:450] for image in (noisy, denoise(noisy))])
Image.fromarray(pair).save(ROOT / "docs/before-after.jpg", quality=93, subsampling=0)
