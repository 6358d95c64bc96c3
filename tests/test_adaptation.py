import copy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import SHARED, as_tensor, assert_same, needs_shared, photo, psnr, tiny_network, with_noise
from torch import nn
from torch.nn import functional as F

from metadn_plugin import MetadnError, adapt, denoise, meta_train
from metadn_plugin.core.adaptation import AdaptSettings, adapt_weights, suited_to, using
from metadn_plugin.core.batch import Batch
from metadn_plugin.core.fitting import Fitted
from metadn_plugin.core.guard import Guard
from metadn_plugin.core.inner_optimizer import InnerOptimizer, plain_sizes, scale_aware_sizes
from metadn_plugin.core.last_pass import LastPass
from metadn_plugin.core.meta import reptile_gradient
from metadn_plugin.core.noise import Noise
from metadn_plugin.core.objectives import R2R, SURE, Noise2Self, Renoise
from metadn_plugin.core.randomness import Dice
from metadn_plugin.opening import open_denoiser

NOISY = with_noise(photo())
MISTAKES = [
    "denoise --help",
    "denoise gone -o out",
    "denoise . -o out --weights gone.pth",
    "denoise . -o out --device gpu",
    "denoise . -o out --method dip --mask gone.png",
    "adapt gone -o a.safetensors",
    "inspect gone.png",
    "evaluate gone --sigma 5",
    "evaluate . --noise {",
    "prepare gone -o a.lmdb",
    "export gone.pth -o a.safetensors",
]


def test_reptile_step_by_hand():
    """A task takes two SGD steps of rate 1/4 on (w - c)^2, and each halves the distance to c.

    From w = 1, the task c = 5 ends at 4 and the task c = -1 at -0.5. They move by 3 and -1.5, or 0.75 on average,
    so with eps = 0.2 the new start is 1.15.
    """
    start = nn.Linear(1, 1, bias=False)
    nn.init.ones_(start.weight)

    def learn(centre):
        learner = copy.deepcopy(start)
        for _ in range(2):
            loss = (learner.weight.sum() - centre) ** 2
            learner.weight.data -= torch.autograd.grad(loss, learner.weight)[0] / 4
        return dict(learner.named_parameters()), loss.detach()

    loss = reptile_gradient(start, [5, -1], learn)
    torch.optim.SGD(start.parameters(), lr=0.2).step()
    assert start.weight.item() == pytest.approx(1.15)
    assert loss.item() == pytest.approx((2**2 + 1**2) / 2)


def test_plain_inner_optimizer_is_torchs_adam():
    ours, theirs, images = tiny_network(), tiny_network(), as_tensor(NOISY)
    inner, adam = InnerOptimizer(ours, plain_sizes(ours)), torch.optim.Adam(theirs.parameters(), 1e-3, eps=1e-12)
    for _ in range(4):
        inner.step(using(ours, inner.weights)(images).square().sum(), 1e-3)
        adam.zero_grad()
        theirs(images).square().sum().backward()
        adam.step()
    assert_same(inner.weights, theirs.state_dict(), 1e-5)


def test_scale_aware_step_ignores_the_inputs_scale_and_offset():
    torch.manual_seed(0)
    inputs, target, layer = torch.randn(500, 4), torch.randn(500, 2), nn.Linear(4, 2)
    shifted, other = 30 * inputs + 100, copy.deepcopy(layer)
    other.weight.data /= 30
    other.bias.data -= 100 * other.weight.data.sum(1)
    before = layer(inputs).detach()

    def stepped(network, given):
        optimizer = InnerOptimizer(network, scale_aware_sizes(network, lambda: network(given)))
        optimizer.step(F.mse_loss(using(network, optimizer.weights)(given), target), 0.1)
        return using(network, optimizer.weights)(given)

    assert_same(stepped(layer, inputs), stepped(other, shifted), 1e-4)
    assert (stepped(layer, inputs) - before).std() > 0.02


def test_step_size_is_the_papers_epsilon():
    images, start = as_tensor(NOISY), tiny_network()
    scene = Batch(images, [Noise(sigma=20)], estimate=images)

    def move(epsilon):
        settings = AdaptSettings(steps=1, objective=(Renoise(),), optimizer="adam", step_size=epsilon)
        weights, _ = adapt_weights(Fitted(start, images), scene, settings, Dice(0))
        return weights["network.model.0.weight"] - start.model[0].weight

    assert move(1).abs().max() > 1e-3
    assert_same(move(0.25), move(1) / 4, 1e-6)


def test_one_image_leaves_no_trace_on_the_next():
    network = tiny_network(batch_norm=True).train()
    weights, stream = copy.deepcopy(network.state_dict()), torch.get_rng_state()
    alone = denoise(NOISY, model=network, steps=4)
    denoise(with_noise(photo()[::-1], 40), model=network, steps=4)
    assert np.array_equal(alone, denoise(NOISY, model=network, steps=4))
    assert_same(network.state_dict(), weights)
    assert network.training and torch.equal(stream, torch.get_rng_state())


def test_threads_that_share_the_shipped_network_do_not_disturb_each_other():
    jobs = [(with_noise(photo(64), seed=seed), steps) for seed, steps in enumerate((6, 0, 6, 0))]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda job: denoise(job[0], steps=job[1]), jobs))
    assert np.array_equal(together, [denoise(noisy, steps=steps) for noisy, steps in jobs])


def test_a_seed_repeats_a_result():
    first, again, other = (denoise(NOISY / 255, model=tiny_network(), steps=4, seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_no_steps_is_the_networks_own_float32_output():
    network = tiny_network()
    expected = network(as_tensor(NOISY))[0].permute(1, 2, 0).detach().numpy()
    np.testing.assert_allclose(denoise(np.float32(NOISY / 255), model=network, steps=0), expected, atol=1e-6)


def test_sigma_is_in_the_images_own_units():
    network = tiny_network()
    eight = denoise(NOISY, model=network, sigma=20, steps=4)
    sixteen = denoise(NOISY.astype(np.uint16) * 257, model=network, sigma=20 * 257, steps=4)
    assert np.abs(sixteen / 257 - eight).max() < 0.6
    with pytest.raises(MetadnError, match="own units"):
        denoise(NOISY / 255, model=network, sigma=20)


@needs_shared
def test_adapting_improves_the_published_dncnn():
    from metadn_plugin.images.files import read_pixels

    clean = read_pixels(SHARED / "test/Urban50/img_005.png")[100:292, 200:392]
    frozen, adapted = (
        psnr(denoise(with_noise(clean, 25), model=SHARED / "weights/dncnn_color_blind.pth", steps=steps), clean)
        for steps in (0, None)
    )
    assert adapted > frozen + 0.35


@pytest.mark.parametrize(
    "noise",
    [Noise(sigma=20, blur=0.6), Noise(sigma=15, demosaic=True), Noise(sigma=20, chroma=0.3), Noise(sigma=3, gamma=2.2)],
)
@pytest.mark.parametrize("told", [False, True])
def test_noise_that_is_not_white_is_never_adapted_to_as_white(noise, told):
    clean = as_tensor(photo(160))
    noisy = noise.add_to(clean, Dice(0))
    sigma = float((noisy - clean).std()) if told else None
    frozen, default = (psnr(denoise(noisy, sigma=sigma, steps=steps), clean, peak=1) for steps in (0, None))
    assert default > frozen - 0.3


def test_steps_that_do_harm_are_not_handed_back():
    noisy, denoiser = as_tensor(NOISY), open_denoiser("builtin:default", "cpu")
    reckless = AdaptSettings(steps=3, lr=0.3)
    assert denoiser.adapted_to(noisy, [Noise(sigma=20)], reckless) is denoiser.teacher
    assert denoiser.adapted_to(noisy, [Noise(sigma=20)], replace(reckless, guard=False)) is not denoiser.teacher


@pytest.mark.parametrize(("offset", "taken"), [(0.2, 80), (0, 160)])
def test_steps_stop_when_they_do_not_pay(offset, taken):
    """The network starts too bright by 0.1. The objective leads it further off, or back."""
    calls = []

    class Brightness(Renoise):
        def __call__(self, network, batch, dice):
            calls.append(self)
            return (network(batch.noisy) - batch.noisy - offset).square().mean()

    network = nn.Conv2d(3, 3, 1)
    network.weight.data, network.bias.data = torch.eye(3)[..., None, None], torch.full((3,), 0.1)
    denoiser = replace(open_denoiser(None, "cpu"), teacher=network, start=network, rates=None)
    denoiser.adapted_to(as_tensor(NOISY), [Noise(sigma=20)], AdaptSettings(steps=160, objective=(Brightness(),)))
    assert len(calls) == taken


@pytest.mark.parametrize("seed", range(3))
def test_many_steps_on_a_small_image_do_not_fool_the_guard(seed):
    """They learn the image's own noise, which an estimate on the pixels that they saw takes for a gain."""
    clean = as_tensor(photo(48))
    noisy, denoiser = Noise(sigma=25).add_to(clean, Dice(seed)), open_denoiser(None, "cpu")
    eager = AdaptSettings(steps=60, lr=6e-3, objective=(R2R(),), seed=seed)
    frozen, guarded, unguarded = (
        psnr(denoiser.adapted_to(noisy, [Noise(sigma=25)], settings)(noisy).detach(), clean, peak=1)
        for settings in (replace(eager, steps=0), eager, replace(eager, guard=False))
    )
    assert unguarded < frozen - 0.3 and guarded > frozen - 0.05


@pytest.mark.parametrize("objective", [Renoise(scale=1), R2R(), SURE(), Noise2Self()])
def test_pixels_that_are_held_out_teach_nothing(objective):
    images, counted = as_tensor(NOISY), (torch.arange(96) < 40).float().expand(1, 1, 96, 96)
    shift = torch.zeros(96, requires_grad=True)
    objective(
        lambda given: given + shift, Batch(images, [Noise(sigma=20)], images, counted=counted), Dice(0)
    ).backward()
    assert shift.grad[:40].any() and not shift.grad[40:].any()


@given(st.integers(1, 150), st.integers(2, 150), st.integers(1, 3))
def test_the_guard_judges_exactly_the_pixels_that_it_holds_out(height, width, count):
    numbered = torch.arange(1.0 * count * height * width).view(count, 1, height, width)
    guard = Guard(Batch(numbered, [Noise(sigma=1)] * count), Dice(0))
    judged = guard.sample.noisy[guard.inside > 0]
    assert sorted(judged.tolist()) == numbered[guard.rest.counted == 0].tolist()
    assert len(judged) <= max(2, numbered.numel() / 4)


@pytest.mark.parametrize("padding", ["replicate", "zeros"])
def test_the_guard_refuses_a_network_that_is_better_inside_but_draws_a_line_along_the_edge(padding):
    noise = Noise(sigma=25)
    noisy = noise.add_to(torch.full((1, 1, 768, 768), 2.0), Dice(0))
    smoother = nn.Conv2d(1, 1, 3, padding=1, bias=False, padding_mode=padding)
    nn.init.constant_(smoother.weight, 1 / 9)
    guard, old, new = Guard(Batch(noisy, [noise]), Dice(1)), Fitted(nn.Identity(), noisy), Fitted(smoother, noisy)
    assert guard.gains(old, new).mean() > 0
    assert guard.prefers(new, old) == (padding == "replicate")


def test_a_network_that_rounding_upsets_takes_shorter_steps_in_float32():
    """Its two large weights nearly cancel, as after batch norm has been folded in."""
    touchy, images = (
        nn.Sequential(nn.Conv2d(1, 2, 1, bias=False), nn.Conv2d(2, 1, 1, bias=False)),
        torch.rand(1, 1, 64, 64, generator=torch.Generator().manual_seed(0)),
    )
    touchy[0].weight.data[:], touchy[1].weight.data[0, :, 0, 0] = 1, torch.tensor([9.03, -8])
    weak, strong = (suited_to(Fitted(touchy, images), images, [Noise(sigma=s)], AdaptSettings()) for s in (5, 250))
    assert strong == AdaptSettings() and weak.precision == "float32" and weak.lr < strong.lr / 3


def test_efforts():
    images = torch.empty(1, 3, 600, 1000)
    assert [AdaptSettings(effort=effort).steps_for(images) for effort in ("fast", "balanced", "best")] == [80, 240, 960]
    assert np.array_equal(denoise(NOISY, steps=0, effort="best"), denoise(NOISY, steps=0))
    with pytest.raises(MetadnError, match="fast, balanced or best"):
        denoise(NOISY, effort="high")


def test_more_effort_gains_more_on_a_picture_that_repeats():
    """Its pattern has a direction, so the adapted network is worse on a flipped or turned copy."""
    clean = as_tensor(np.tile(photo(64)[20:41, 10:37], (6, 5, 1)))
    noisy = Noise(sigma=25).add_to(clean, Dice(0))
    choices = ({"steps": 0}, *({"effort": effort} for effort in ("fast", "balanced", "best")))
    frozen, fast, balanced, best = (psnr(denoise(noisy, **choice), clean, peak=1) for choice in choices)
    assert frozen + 1 < fast < min(balanced, best) - 0.1


@pytest.mark.parametrize("size", [(1, 1), (3, 40), (21, 18)])
def test_shifted_views_line_up_and_are_left_out_where_they_change_nothing(size):
    images = torch.rand(1, 3, *size)
    assert_same(LastPass(nn.Sequential(nn.PixelUnshuffle(2), nn.PixelShuffle(2)), images, 4, None)(images), images)
    networks = tiny_network(), open_denoiser(None, "cpu").teacher
    assert [LastPass(network, images, 4, None).views for network in networks] == [1, 4]


def test_wide_matrices_take_steps_of_even_strength_in_every_direction():
    torch.manual_seed(0)
    layer, inputs = nn.Linear(16, 16), torch.randn(512, 16) * torch.linspace(1, 8, 16)
    optimizer = InnerOptimizer(layer, scale_aware_sizes(layer, lambda: layer(inputs)))
    optimizer.step((using(layer, optimizer.weights)(inputs) * inputs).mean(), 0.1)
    strengths = torch.linalg.svdvals(optimizer.weights["weight"] - layer.weight)
    assert strengths[0] < 5 * strengths[-1]  # the gradient's differ 64-fold
    assert not scale_aware_sizes(layer, lambda: layer(inputs[:100])).orthogonal


@pytest.mark.parametrize("multiple", [2, 3, 7, 12, 32, 64])
def test_sizes_are_padded_to_what_a_network_needs(multiple):
    network = nn.Sequential(nn.PixelUnshuffle(multiple), nn.PixelShuffle(multiple))
    assert np.array_equal(denoise(NOISY[:43, :50], model=network, steps=0), NOISY[:43, :50])


class Awkward(nn.Module):
    """Needs sides that 8 divides and the default layout, changes its input, and has attention, norms and groups."""

    def __init__(self):
        super().__init__()
        self.down = nn.Sequential(nn.PixelUnshuffle(8), nn.Conv2d(192, 16, 3, padding=1), nn.BatchNorm2d(16))
        self.grouped = nn.Conv2d(16, 16, 3, padding=1, groups=4)
        self.norm, self.attention = nn.LayerNorm(16), nn.MultiheadAttention(16, 2)
        self.mix, self.unused = nn.Linear(16, 16), nn.Linear(2, 2)
        self.up = nn.ConvTranspose2d(16, 3, 8, 8, bias=False)

    def forward(self, images):
        images -= 0.5
        features = self.grouped(self.down(images))
        tokens = self.norm(features.view(len(images), -1).view(len(images), 16, -1).permute(2, 0, 1))
        tokens = self.mix(self.attention(tokens, tokens, tokens)[0])
        return images + 0.5 + self.up(features + tokens.permute(1, 2, 0).reshape(features.shape))


def test_a_network_never_seen_before_adapts():
    torch.manual_seed(0)
    network, noisy, clean = Awkward(), NOISY[:91, :77], photo()[:91, :77]
    frozen, adapted = (psnr(denoise(noisy, model=network, steps=steps), clean) for steps in (0, 60))
    assert adapted > frozen + 0.1


@pytest.mark.parametrize("context", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_adapt_returns_a_changed_copy(context):
    network = tiny_network().requires_grad_(False)
    with context():
        adapted = adapt(network, as_tensor(NOISY), steps=2)
    assert type(adapted) is type(network)
    assert_same(network.state_dict(), tiny_network().state_dict())
    assert not torch.equal(adapted.model[0].weight, network.model[0].weight)


def test_meta_train_moves_towards_a_better_start():
    network, clean, noisy = tiny_network(), as_tensor(photo(48)), as_tensor(with_noise(photo(48)))
    start = meta_train(network, [clean] * 10, noise={"sigma": 20}, steps=24, step_size=1)
    assert F.mse_loss(start(noisy), clean) < 0.99 * F.mse_loss(network(noisy), clean)
    assert_same(network.state_dict(), tiny_network().state_dict())


def test_grey_and_colour_networks_take_either_image():
    grey = tiny_network(num_in_ch=1)
    assert np.array_equal(denoise(NOISY, model=grey, steps=0)[..., 1], denoise(NOISY[..., 1], model=grey, steps=0))
    assert denoise(NOISY[..., 0], model=nn.Sequential(tiny_network()), steps=2).shape == NOISY.shape[:2]


@pytest.mark.parametrize("steps", [0, 2])
def test_nan_weights_are_an_error(steps):
    network = tiny_network()
    network.model[0].weight.data[0] = torch.nan
    with pytest.raises(MetadnError, match="NaN"):
        denoise(NOISY, model=network, steps=steps)


def test_a_network_that_changes_the_size_is_an_error():
    with pytest.raises(MetadnError, match="same shape"):
        denoise(NOISY, model=nn.Conv2d(3, 3, 3))


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import metadn_plugin, numpy; metadn_plugin.denoise(numpy.eye(40), steps=1)", "basicsr"),
        *((f"from metadn_plugin.commands.metadn_main import main; main({m.split()})", "numpy") for m in MISTAKES),
        ("from metadn_plugin.commands.basicsr_main import main; sys.argv[1:] = ['--help']; main()", "torch"),
    ],
)
def test_heavy_imports_are_avoided(code, absent):
    script = f"import atexit, sys; atexit.register(lambda: print({absent!r} in sys.modules)); {code}"
    done = subprocess.run([sys.executable, "-c", script], text=True, capture_output=True)
    assert done.stdout.endswith("False\n") and "Traceback" not in done.stderr
    assert done.returncode == (2 if "--device" in code else 0)
