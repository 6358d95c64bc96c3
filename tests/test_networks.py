import os
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st
from skimage import data
from support import SHARED, as_tensor, assert_same, load_networks, needs_shared, photo, psnr, tiny_network, with_noise

from metadn_plugin import MetadnError, denoise
from metadn_plugin.archs import RDN, DnCNN, MetaRIDNet, MetaUNet
from metadn_plugin.archs.base import mirror_padded
from metadn_plugin.core.fitting import Fitted
from metadn_plugin.core.noise import Noise
from metadn_plugin.core.randomness import Dice
from metadn_plugin.weight_names import SHIPPED

DEFAULT = load_networks("builtin:default")[0]
MAKERS = [
    lambda channels: DnCNN(channels, 8, 4),
    lambda channels: DnCNN(channels, 8, 4, batch_norm=True),
    lambda channels: RDN(channels, 8, 3, 2, 4),
    lambda channels: MetaRIDNet(channels, 16, 2),
    lambda _: MetaUNet((8, 12, 16), (1, 2, 3)),
]


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("make", MAKERS)
def test_the_network_is_worked_out_from_its_weights(make, channels):
    network, images = make(channels).eval(), torch.rand(2, channels, 13, 18)
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.1)
    torch.save(network.state_dict(), "bare.pth")
    assert network(images).shape == images.shape
    assert_same(load_networks("bare.pth")[0].eval()(images), network(images))


def test_wrappings():
    state, other = tiny_network().state_dict(), DnCNN(3, 8, 3).state_dict()
    torch.save({"params": other, "params_ema": state}, "both.pth")
    torch.save({"params_ema": state}, "ema.pth")
    torch.save({"params": {f"module.{key}": value for key, value in state.items()}, "iter": 3}, "parallel.pth")
    safetensors.torch.save_file(state, "bare.safetensors")
    for name in ("both.pth", "ema.pth", "parallel.pth", "bare.safetensors"):
        assert_same(load_networks(name)[1].state_dict(), state)


def test_frozen_is_the_teacher_and_export_keeps_both(metadn):
    start = DnCNN(3, 8, 3)
    torch.save({"params": start.state_dict(), "params_teacher": tiny_network().state_dict()}, "meta.pth")
    assert metadn("export", "meta.pth", "-o", "meta.safetensors")[0] == 0
    assert_same(load_networks("meta.safetensors")[1].state_dict(), start.state_dict())
    noisy = with_noise(photo())
    assert np.array_equal(
        denoise(noisy, model="meta.safetensors", steps=0), denoise(noisy, model=tiny_network(), steps=0)
    )


class Trap:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"params": Trap()}, "never loaded"),
        ({"params": {"conv.weight": torch.zeros(1)}}, "not weights of"),
        ({"params": {"model.0.weight": torch.zeros(8, 3, 3, 3)}}, "does not fit"),
        ({"iter": 3, "optimizers": []}, "training_states"),
        ({"params": tiny_network().state_dict(), "metadn_format": 2}, "Upgrade"),
        (torch.zeros(3), "no state dict"),
    ],
)
def test_wrong_checkpoints(content, message):
    torch.save(content, "wrong.pth")
    with pytest.raises(MetadnError, match=rf"wrong\.pth.*{message}"):
        load_networks("wrong.pth")
    assert not Path("ran").exists()


@needs_shared
@pytest.mark.parametrize(("name", "channels"), [("color", 3), ("gray", 1)])
def test_published_dncnn_loads(name, channels):
    network = load_networks(SHARED / f"weights/dncnn_{name}_blind.pth")[0]
    assert (network.channels, network.margin) == ((channels,), 20)


@given(st.floats(1e-3, 1e3), st.floats(-20, 20), st.sampled_from([1, 3]))
def test_default_network_ignores_scale_and_offset(scale, offset, channels):
    noisy = as_tensor(with_noise(photo(40)))[:, :channels]
    assert_same(DEFAULT(scale * (noisy + offset)) / scale - offset, DEFAULT(noisy), 1e-4)


@pytest.mark.parametrize("model", ["builtin:default", "builtin:rdn"])
def test_shipped_weights_clean_a_photograph(model):
    clean = photo(128)
    noisy = with_noise(clean, 25)
    assert psnr(denoise(noisy, model=model, steps=0), clean) > psnr(noisy, clean) + 9


def test_a_clean_photograph_comes_back():
    clean = data.camera()[100:300, 100:300]
    assert psnr(denoise(clean), clean) > 45


def test_shipped_weights_are_small():
    assert 0 < sum(path.stat().st_size for path in SHIPPED.iterdir()) < 25e6


@pytest.mark.parametrize("side", [57, 60, 63])
@pytest.mark.parametrize("wrapped", [False, True])
def test_padding_leaves_the_last_rows_and_columns_as_clean_as_the_first(side, wrapped):
    noisy = Noise(sigma=40).add_to(torch.full((4, 3, side, side), 0.5), Dice(0))
    fitted = Fitted(DEFAULT, noisy)
    fitted.multiple = 32 if wrapped else 1
    errors = (fitted(noisy) - 0.5).square()
    assert errors[..., -1, :].mean() + errors[..., -1].mean() < 3 * (errors[..., 0, :].mean() + errors[..., 0].mean())


@given(st.integers(1, 9), st.integers(1, 9), st.integers(0, 12), st.integers(0, 12))
def test_mirror_padding_takes_any_size(height, width, bottom, right):
    images = torch.arange(2.0 * height * width).view(1, 2, height, width)
    expected = np.pad(images, ((0, 0), (0, 0), (0, bottom), (0, right)), "reflect")
    assert np.array_equal(mirror_padded(images, bottom, right), expected)
