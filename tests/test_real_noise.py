from dataclasses import replace

import numpy as np
import pytest
import tifffile
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.ndimage import gaussian_filter
from skimage import data, transform
from support import SHARED, as_tensor, load_networks, needs_shared, photo, psnr, with_noise

from metadn_plugin import MetadnError, denoise, estimate_noise
from metadn_plugin.core.jpeg import quality_of
from metadn_plugin.core.last_pass import LastPass
from metadn_plugin.core.noise import Noise
from metadn_plugin.core.randomness import Dice
from metadn_plugin.core.strength import LUMA
from metadn_plugin.opening import open_denoiser

CAMERA = Noise(sigma=2, photons=150, gamma=2.2, demosaic=True, clip=True, bits=8)


def shot(clean, noise=CAMERA, seed=0):
    return (noise.add_to(as_tensor(clean), Dice(seed))[0].permute(1, 2, 0) * 255).round().byte().numpy()


def soft(top=100, left=180, side=160):
    crop = data.astronaut()[top : top + side // 2, left : left + side // 2]
    return (transform.rescale(crop, 2, order=3, channel_axis=2) * 255).round().astype(np.uint8)


@pytest.mark.parametrize("sigma", [8, 25, 50])
@pytest.mark.parametrize("clip", [False, True])
@pytest.mark.parametrize("image", [data.astronaut, data.camera])
def test_white_noise_is_measured(image, sigma, clip):
    noisy = Noise(sigma=sigma, clip=clip).add_to(as_tensor(image()), Dice(0))
    noisy[..., :100] = 0  # a black border is not an absence of noise
    report = estimate_noise(noisy)
    assert report.sigma * 255 == pytest.approx(sigma, rel=0.1)
    assert report.white and report.clipped == clip


def test_texture_is_not_taken_for_noise():
    assert estimate_noise(with_noise(data.brick()[:256, :256], 10)).sigma == pytest.approx(10, rel=0.1)


def test_the_level_follows_brightness_in_the_images_own_units():
    counts = np.random.default_rng(0).poisson(data.camera() / 4 + 4).astype(np.uint16) + 100
    report = estimate_noise(counts)
    np.testing.assert_allclose(report.levels, np.sqrt(report.brightness - 100), rtol=0.2)
    assert not report.white and float(report) == pytest.approx(np.sqrt(counts.mean() - 100), rel=0.1)


@pytest.mark.parametrize(
    "noise", [Noise(sigma=15, blur=0.6), Noise(sigma=15, demosaic=True), Noise(sigma=15, chroma=0.4)]
)
def test_measured_noise_is_drawn_like_the_real_noise(noise):
    clean = as_tensor(photo(256))
    measured = open_denoiser(None, "cpu").measure(noise.add_to(clean, Dice(0)))
    real, drawn = ((kind.add_to(clean, Dice(1)) - clean)[0].numpy() for kind in (noise, measured))

    def correlations(grain):
        return np.corrcoef([*grain[..., 1:].reshape(3, -1), *grain[..., :-1].reshape(3, -1)])

    assert drawn.std() == pytest.approx(real.std(), rel=0.1)
    np.testing.assert_allclose(correlations(drawn), correlations(real), atol=0.12)


def test_the_level_keeps_rising_in_the_few_bright_places_of_a_dark_field():
    spots = np.exp(-np.square(np.mgrid[:256, :256] % 24 - 11.5).sum(0) / 8)
    report = estimate_noise(np.random.default_rng(0).poisson(3 + 120 * spots).astype(np.uint16))
    assert not report.white and report.levels[0, -1] > 2 * report.levels[0, 2]


@pytest.mark.parametrize("quality", [30, 60, 75, 85])
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_jpeg_quality_is_told_from_the_pixels(quality, mode):
    Image.fromarray(shot(soft())).convert(mode).save("a.jpg", quality=quality)
    decoded = as_tensor(np.array(Image.open("a.jpg")))
    assert quality_of(decoded) == pytest.approx(quality, abs=2)
    assert quality_of(decoded[..., 3:, 2:]) == quality_of(as_tensor(shot(soft()))) == 0


@pytest.mark.parametrize("crop", [0, 3])
def test_a_cameras_jpeg_is_cleaned_wherever_its_blocks_start(crop):
    smoothed = replace(CAMERA, photons=1500, sigma=0.5, blur=0.5, spikes=0.3, chroma=0.15, chroma_blur=3, jpeg=75)
    scene = gaussian_filter(soft(), (1.5, 1.5, 0))  # without the photograph's own grain
    clean, noisy = scene[crop:, crop:], shot(scene, smoothed)[crop:, crop:]
    assert psnr(denoise(noisy), clean) > psnr(noisy, clean) + 1.5


@given(st.integers(1, 70), st.integers(1, 70), st.sampled_from([1, 3]), st.integers(0, 99), st.integers(0, 70))
def test_any_small_image_has_a_finite_measure(height, width, channels, seed, border):
    image = np.random.default_rng(seed).poisson(seed / 20, (height, width, channels)).astype(np.uint8)
    image[:border, :, : 1 + seed % 3] = 0
    report = estimate_noise(image)
    assert np.isfinite(report.levels).all() and np.isfinite(report.spectrum).all() and 0 <= report.sigma < 10
    assert str(report).startswith("noise level")


def test_an_empty_channel_stays_empty_and_the_others_are_measured():
    noisy = with_noise(photo(), 20) * np.uint8([1, 1, 0])
    levels = estimate_noise(noisy).levels.mean(1)
    assert levels[:2] == pytest.approx(20, rel=0.25) and levels[2] < 0.01
    assert not denoise(noisy, steps=3)[..., 2].any()


def test_channels_are_measured_one_at_a_time():
    with pytest.raises(MetadnError, match="one at a time"):
        estimate_noise(np.zeros((32, 32, 2)), channel_axis=-1)


def test_inspect(metadn):
    Image.fromarray(shot(soft())).save("a $b_.png")
    status, printed = metadn("inspect", "a $b_.png", "--plot", "noise.png")
    assert status == 0 and f"noise level {estimate_noise(shot(soft())).sigma:.4g}" in printed and "red-green" in printed
    assert Image.open("noise.png").width > 600
    assert "--overwrite" in metadn("inspect", "a $b_.png", "--plot", "noise.png")[1]
    assert "never replaced" in metadn("inspect", "noise.png", "--plot", "noise.png", "--overwrite")[1]
    tifffile.imwrite("two.tif", np.stack([with_noise(photo()[..., 0], s) for s in (5, 20)]), metadata={"axes": "CYX"})
    assert "channel 2: noise level" in metadn("inspect", "two.tif")[1]


def test_a_gaussian_network_comes_out_fit_for_a_camera():
    clean = soft()
    frozen, adapted = (psnr(denoise(shot(clean), model="builtin:rdn", steps=steps), clean) for steps in (0, 30))
    assert adapted > frozen + 2


@needs_shared
def test_a_real_photograph():
    name = "0145_007_N6_03200_03200_4400_N_11.png"
    noisy, clean = (np.array(Image.open(SHARED / "real/SIDD" / kind / name))[:192, :192] for kind in ("noisy", "clean"))
    assert psnr(denoise(noisy), clean) > psnr(noisy, clean) + 7


@needs_shared
def test_every_microscope_frame_is_cleaned():
    """Half are the brightness of a colour sensor, whose coarse noise is easily taken for texture."""
    gains = []
    for file in sorted((SHARED / "real/FMD/noisy").iterdir()):
        noisy, clean = (np.array(Image.open(SHARED / "real/FMD" / kind / file.name)) for kind in ("noisy", "clean"))
        gains.append(psnr(denoise(noisy, steps=0), clean) - psnr(noisy, clean))
    assert min(gains) > 3 and np.mean(gains) > 6.5


def test_adapting_keeps_the_correction_for_skewed_noise_and_the_mean_of_linear_noise():
    clean, night = soft() // 2 + 60, replace(CAMERA, photons=25, sigma=6, skewed=True)
    noisy = shot(clean, night)
    assert abs(denoise(noisy).mean() - clean.mean()) < abs(noisy.mean() - clean.mean()) / 2
    linear = shot(clean, Noise(photons=25, demosaic=True, clip=True))
    assert denoise(linear).mean() == pytest.approx(linear.mean(), rel=0.005)


def test_adapting_once_keeps_the_correction_for_skewed_noise(metadn):
    clean = soft() // 2 + 60
    noisy = shot(clean, replace(CAMERA, photons=25, sigma=6, skewed=True))
    Image.fromarray(noisy).save("night.png")
    assert metadn("adapt", "night.png", "-o", "phone.safetensors")[0] == 0
    assert np.array_equal(denoise(noisy, model="phone.safetensors"), denoise(noisy))


def test_adapt_once_for_many(metadn, tmp_path):
    (tmp_path / "shots").mkdir()
    for seed in range(3):
        Image.fromarray(shot(soft(100 * seed, 50, 96 + 32 * seed), seed=seed)).save(f"shots/{seed}.png")
    command = ("adapt", "shots", "-o", "camera.safetensors", "--weights", "builtin:rdn", "--steps", 30)
    assert metadn(*command)[0] == 0
    clean, noisy = soft(), shot(soft(), seed=9)
    cleaned = denoise(noisy, model="camera.safetensors")
    assert np.array_equal(cleaned, denoise(noisy, model="camera.safetensors", seed=5))  # no further steps
    assert psnr(cleaned, clean) > psnr(denoise(noisy, model="builtin:rdn", steps=0), clean) + 2
    assert "red-green" in metadn("inspect", "camera.safetensors")[1]
    assert "--overwrite" in metadn(*command)[1]
    assert metadn("export", "camera.safetensors", "-o", "half.safetensors", "--half")[0] == 0
    assert metadn("inspect", "half.safetensors")[0] == 0 and load_networks("half.safetensors")
    Image.fromarray(noisy[..., 0]).save("shots/grey.png")
    assert "grey.png is grey" in metadn(*command, "--overwrite")[1]


def test_strength_treats_brightness_and_colour_apart():
    noisy = with_noise(photo()) / 255
    full, grainy = denoise(noisy, steps=0), denoise(noisy, steps=0, strength=(0, 1))
    np.testing.assert_allclose(denoise(noisy, steps=0, strength=0.25), 0.75 * noisy + 0.25 * full, atol=1e-5)
    np.testing.assert_allclose(grainy @ LUMA, noisy @ LUMA, atol=1e-5)
    np.testing.assert_allclose(np.diff(grainy), np.diff(full), atol=1e-5)
    for wrong in (1.5, -1, "half", (1, 1, 1), float("nan")):
        with pytest.raises(MetadnError, match="strength"):
            denoise(noisy, strength=wrong)


def test_strength_flag(metadn):
    Image.fromarray(with_noise(photo())).save("a.png")
    assert metadn("denoise", "a.png", "-o", "out", "--steps", 0, "--strength", "0.5,1")[0] == 0
    assert np.array_equal(Image.open("out/a.png"), denoise(with_noise(photo()), steps=0, strength=(0.5, 1)))
    assert "--overwrite" in metadn("denoise", "a.png", "-o", "out", "--steps", 0)[1]
    assert "as 0.7" in metadn("denoise", "a.png", "-o", "out", "--strength", "0,7")[1]


@pytest.mark.parametrize("peak", [2, 10, 200])
@pytest.mark.parametrize("dtype", [np.float32, np.uint16])
def test_photon_counts_keep_their_mean(peak, dtype):
    counts = np.random.default_rng(0).poisson(data.cell()[280:440, 330:490] / 255 * peak)
    noisy = (counts * 50).astype(dtype)
    assert denoise(noisy).mean() == pytest.approx(noisy.mean(), rel=0.005)


@pytest.mark.parametrize(("shift", "left"), [(0.001, 0.001), (0.1, 0.004 * 0.5)])
def test_a_lost_mean_is_put_back_but_for_what_chance_explains(shift, left):
    noisy = Noise(sigma=75).add_to(torch.full((1, 1, 128, 128), 0.5), Dice(0))
    flatten = torch.nn.Conv2d(1, 1, 1).requires_grad_(False)
    flatten.weight.zero_(), flatten.bias.fill_(noisy.mean() - shift)
    assert noisy.mean() - LastPass(flatten, noisy, 1, "whole")(noisy).mean() == pytest.approx(left, rel=0.02)


def test_spots_keep_their_light():
    rows, columns = np.mgrid[:192, :192] % 24 - 11.5
    peaks = np.resize([25, 50, 200], 64).reshape(8, 8)
    spots = np.kron(peaks, np.ones((24, 24))) * np.exp(-(rows**2 + columns**2) / 4.5)
    cleaned = denoise(np.random.default_rng(0).poisson(spots + 20).astype(np.float32)) - 20
    kept, true = (
        (image * (np.hypot(rows, columns) < 6)).reshape(8, 24, 8, 24).sum((1, 3)) for image in (cleaned, spots)
    )
    for peak in (25, 50, 200):
        assert kept[peaks == peak].sum() == pytest.approx(true[peaks == peak].sum(), rel=0.1)


def test_measuring_leaves_the_global_random_stream_alone():
    stream = torch.get_rng_state()
    estimate_noise(with_noise(np.tile(data.camera(), (2, 1))))
    assert torch.equal(stream, torch.get_rng_state())
