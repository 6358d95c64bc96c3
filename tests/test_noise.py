import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT

from metadn_plugin import MetadnError
from metadn_plugin.core.noise import Noise
from metadn_plugin.core.noise_family import NoiseFamily
from metadn_plugin.core.randomness import Dice
from metadn_plugin.options.loading import read_options

FAMILY = NoiseFamily(read_options(ROOT / "options/pretrain_default.yml")[0]["datasets"]["train"]["noise"])


def grain(level=0.5, seed=0, **settings):
    return (Noise(**settings).add_to(torch.full((1, 3, 192, 192), level), Dice(seed)) - level)[0] * 255


def correlation(first, second):
    return np.corrcoef(first.flatten(), second.flatten())[0, 1]


@pytest.mark.parametrize("level", [0.1, 0.8])
def test_poisson_gaussian_variance_follows_brightness(level):
    noise = grain(level, sigma=10, photons=30)
    assert noise.var() == pytest.approx(10**2 + 255**2 * level / 30, rel=0.02)
    assert abs(noise.mean()) < 0.4


def test_tone_curve_makes_shadows_noisier():
    assert grain(0.1, sigma=2, gamma=2.2).std() > 3 * grain(0.8, sigma=2, gamma=2.2).std()


@pytest.mark.parametrize("settings", [{"blur": 0.8}, {"zoom": 2}])
def test_smoothing_correlates_neighbours_and_keeps_the_level(settings):
    noise = grain(sigma=20, **settings)
    assert noise.std() == pytest.approx(20, rel=0.03)
    assert correlation(noise[..., 1:], noise[..., :-1]) > 0.5


def test_mottle_reaches_far():
    plain, mottled = grain(sigma=20, chroma=0), grain(sigma=20, chroma=0, mottle=1)
    assert correlation(plain[..., 3:], plain[..., :-3]) < 0.02 < 0.3 < correlation(mottled[..., 3:], mottled[..., :-3])


def test_spikes_lengthen_the_tails_at_the_same_level():
    noise = grain(sigma=20, chroma=0, spikes=0.4)[0]
    assert noise.std() == pytest.approx(20 / 3**0.5, rel=0.04) and abs(noise.mean()) < 0.2
    assert noise.pow(4).mean() / noise.var() ** 2 == pytest.approx(3 * np.exp(4 * 0.4**2), rel=0.15)


@pytest.mark.parametrize("cropped", [False, True])
def test_cropping_moves_the_jpeg_grid(cropped):
    steps = [grain(seed=seed, sigma=12, blur=2, jpeg=30, jpeg_cropped=cropped).diff().abs() for seed in range(5)]
    seams = {max(range(8), key=lambda column: step[..., column::8].mean()) for step in steps}
    assert (seams == {7}) != cropped


def test_a_grey_image_gets_the_brightness_of_demosaiced_noise():
    noise = Noise(sigma=20, demosaic=True).add_to(torch.zeros(1, 1, 128, 128), Dice(0))[0, 0]
    assert correlation(noise[1:], noise[:-1]) > 0.25


def test_demosaicing_draws_its_phase_and_its_method():
    def levels(seed):
        noise = grain(seed=seed, sigma=20, demosaic=True)
        return [[float(plane[row::2, column::2].std()) for row in (0, 1) for column in (0, 1)] for plane in noise[:2]]

    reds, greens = zip(*map(levels, range(16)), strict=True)
    even = [max(green) / min(green) < 1.3 for green in greens]
    assert any(even) and not all(even)
    assert len({np.argmax(red) for red in reds}) == 4


def test_skewed_noise_has_a_dark_tail_and_is_the_plain_noise_when_weak():
    strong = grain(sigma=25, gamma=2.2, skewed=True)
    assert strong.mean() < -2 and (strong - strong.mean()).pow(3).mean() < -0.5 * strong.std() ** 3
    assert (grain(sigma=0.5, gamma=2.2, skewed=True) - grain(sigma=0.5, gamma=2.2)).abs().max() < 0.05


def test_colours_are_independent_unless_asked():
    assert abs(correlation(*grain(sigma=20)[:2])) < 0.02
    assert correlation(*grain(sigma=20, chroma=0)[:2]) > 0.999
    assert correlation(*grain(sigma=20, demosaic=True)[:2]) > 0.2


def test_banding_is_constant_along_rows_and_the_pattern_is_fixed():
    bands = grain(banding=5)
    assert bands.std(2).max() < 1e-3
    assert bands.std() == pytest.approx(5, rel=0.15)
    assert torch.equal(grain(seed=1, fixed_pattern=5), grain(seed=2, fixed_pattern=5))
    assert not torch.equal(grain(fixed_pattern=5), grain(fixed_pattern=5, pattern_seed=1))


def test_shares_of_hot_and_dropped_pixels():
    assert (grain(hot_pixels=0.01) > 0).float().mean() == pytest.approx(0.01, rel=0.15)
    assert (grain(dropout=0.5) < 0).all(0).float().mean() == pytest.approx(0.5, abs=0.01)


def test_jpeg_removes_fine_colour_noise():
    noise = grain(sigma=10, jpeg=70)
    assert (noise[0] - noise[2]).std() < 5


@pytest.mark.parametrize("level", [0.0, 0.05, 0.5, 0.97])
def test_mean_of_clipped_noise(level):
    expected = Noise(sigma=25, clip=True).mean_of(torch.tensor(level)).item()
    assert grain(level, sigma=25, clip=True).mean() / 255 + level == pytest.approx(expected, abs=1e-3)


@given(st.integers(0, 10**6), st.integers(1, 20), st.integers(1, 20), st.sampled_from([1, 3]))
def test_every_draw_is_seeded_finite_and_leaves_its_input(seed, height, width, channels):
    clean = torch.linspace(0, 1, channels * height * width).view(1, channels, height, width)
    before, noise = clean.clone(), FAMILY.draw(Dice(seed))
    noisy = noise.add_to(clean, Dice(seed))
    assert noisy.shape == clean.shape and noisy.isfinite().all() and torch.equal(clean, before)
    assert torch.equal(noisy, noise.add_to(clean, Dice(seed)))


@pytest.mark.parametrize(
    ("description", "message"),
    [
        ({"sigam": 5}, "Did you mean 'sigma'"),
        ({"sigma": -1}, "0 or more"),
        ({"sigma": [9, 3]}, "low end"),
        ({"photons": {"log": [0, 3]}}, "above 0"),
        ({"clip": "maybe"}, "true or false"),
        ({"image_scale": [1, 20]}, "0.25 to 8"),
        ({"shape": 1}, "unknown"),
        (25, "mapping"),
    ],
)
def test_bad_descriptions(description, message):
    with pytest.raises(MetadnError, match=message):
        NoiseFamily(description)
