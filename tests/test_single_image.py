import numpy as np
import pytest
import torch
from PIL import Image
from support import photo, psnr, with_noise

from metadn_plugin import MetadnError, denoise

CLEAN = photo(128)[::2, ::2][16:56, 12:60]
NOISY = with_noise(CLEAN, 25)
KNOWN = np.random.default_rng(0).random(CLEAN.shape[:2]) < 0.5


@pytest.mark.parametrize(("method", "steps"), [("tv", None), ("dip", 250)])
def test_methods_without_weights_clean_an_image(method, steps):
    stream = torch.get_rng_state()
    assert psnr(denoise(NOISY, method=method, steps=steps), CLEAN) > psnr(NOISY, CLEAN) + 3
    assert torch.equal(stream, torch.get_rng_state())


@pytest.mark.parametrize("method", ["tv", "dip"])
@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (2, 7, 11), (5, 6, 3)])
def test_any_shape_and_its_holes(method, shape):
    image = np.random.default_rng(0).normal(500, 40, shape).astype(np.float32)
    image.flat[-1] = np.nan
    cleaned = denoise(image, method=method, steps=3)
    assert cleaned.dtype == image.dtype and np.array_equal(np.isnan(cleaned), np.isnan(image))


def test_dip_fills_in_missing_pixels_whatever_they_hold(metadn):
    Image.fromarray(KNOWN).save("mask.png")
    Image.fromarray(CLEAN * KNOWN[..., None]).save("a.png")
    status, printed = metadn("denoise", "a.png", "-o", "out", "--method", "dip", "--mask", "mask.png", "--steps", 200)
    assert status == 0 and ", dip," in printed
    assert psnr(np.asarray(Image.open("out/a.png"))[~KNOWN], CLEAN[~KNOWN]) > 22
    black, white = (np.where(KNOWN[..., None], CLEAN, np.uint8(fill)) for fill in (0, 255))
    assert np.array_equal(*(denoise(image, method="dip", mask=KNOWN, steps=5) for image in (black, white)))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "bm3d"}, "network, dip or tv"),
        ({"mask": KNOWN}, "only the method dip"),
        ({"method": "dip", "mask": KNOWN.T}, "make it"),
        ({"method": "dip", "mask": KNOWN * 0}, "zero everywhere"),
        ({"method": "tv", "model": "builtin:rdn"}, "uses no model"),
    ],
)
def test_wrong_requests(settings, message):
    with pytest.raises(MetadnError, match=message):
        denoise(NOISY, **settings)


def test_dip_refuses_a_large_image():
    with pytest.raises(MetadnError, match="up to 2 megapixels"):
        denoise(np.zeros((1500, 1500), np.uint8), method="dip")
