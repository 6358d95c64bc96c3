import numpy as np
import pytest
import torch
from support import as_tensor, assert_same, events, load_networks, options, photo, saved, train, with_noise
from torch import nn

from metadn_plugin import denoise
from metadn_plugin.core.adaptation import AdaptSettings, using
from metadn_plugin.core.batch import Batch
from metadn_plugin.core.denoiser import Denoiser
from metadn_plugin.core.fitting import Fitted
from metadn_plugin.core.inner_optimizer import LearnedRates
from metadn_plugin.core.meta import Learner, maml_gradient
from metadn_plugin.core.noise import Noise
from metadn_plugin.core.objectives import Renoise, Supervised
from metadn_plugin.core.randomness import Dice

BATCH = Batch(as_tensor(with_noise(photo(32))), [Noise(sigma=20)], clean=as_tensor(photo(32)))


def learner(**settings):
    def smooth_network():
        torch.manual_seed(0)
        return Fitted(nn.Sequential(nn.Conv2d(3, 3, 1), nn.Tanh(), nn.Conv2d(3, 3, 1)), BATCH.noisy)

    start = smooth_network()
    inner = AdaptSettings(**{"steps": 4, "lr": 0.1, "optimizer": "adam", "precision": "float32"} | settings)
    teacher = smooth_network().network
    return Learner(Denoiser(teacher, start.network, teacher, torch.device("cpu"), LearnedRates(start)), start, inner)


def test_second_order_gradients_are_the_slopes_of_the_outer_loss():
    learn = learner()
    maml_gradient(learn, [(BATCH, Dice(0))], order=2)
    for parameter in (learn.start.network[0].weight, learn.denoiser.rates.log_rates):
        gradient, losses = parameter.grad.clone(), []
        for step in (1e-3, -2e-3, 1e-3):
            parameter.data += step * gradient / gradient.norm()
            weights, _ = learn((BATCH, Dice(0)))
            losses.append(Supervised("log_mse")(using(learn.start, weights), BATCH, Dice(0)).item())
        assert (losses[0] - losses[1]) / 2e-3 == pytest.approx(gradient.norm().item(), rel=0.02)


def test_first_order_maml_takes_the_gradient_at_the_adapted_weights():
    learn = learner(optimizer="scale_aware")
    maml_gradient(learn, [(BATCH, Dice(0))], order=1)
    weights = {name: weight.detach().requires_grad_() for name, weight in learn((BATCH, Dice(0)))[0].items()}
    Supervised("log_mse")(using(learn.start, weights), BATCH, Dice(0)).backward()
    assert_same([p.grad for p in learn.start.parameters()], [weight.grad for weight in weights.values()], 1e-5)


def test_the_clean_image_does_not_steer_the_inner_loop():
    blind = Batch(BATCH.noisy, BATCH.noises, clean=torch.full_like(BATCH.clean, torch.nan))
    assert_same(learner()((blind, Dice(0))), learner()((BATCH, Dice(0))))


def test_meta_sgd_saves_its_rates_and_adapting_uses_them(tiny_weights, metadn):
    train(options("MetaSGDModel", tiny_weights))
    checkpoint = saved("run")
    assert checkpoint["rates"]["log_rates"].abs().max() > 0.03
    assert len(events("run").Scalars("losses/l_outer")) == 6
    assert metadn("export", "experiments/run/models/net_g_latest.pth", "-o", "rates.safetensors")[0] == 0
    torch.save({key: state for key, state in checkpoint.items() if key != "rates"}, "plain.pth")
    models = ("experiments/run/models/net_g_latest.pth", "rates.safetensors", "plain.pth")
    learned, exported, plain = (denoise(with_noise(photo()) / 255, model=model, steps=20) for model in models)
    assert np.array_equal(learned, exported) and not np.array_equal(learned, plain)


def test_layers_left_out_stay_as_they_are_and_the_rest_move_as_at_a_rate_of_almost_zero():
    learn = learner(optimizer="scale_aware", objective=(Renoise(),))
    learn.denoiser.rates.log_rates.data[[0, 1, 3]] = -60
    almost, _ = learn((BATCH, Dice(0)))
    learn.denoiser.rates.keep_only(learn.start.network, ["2.w*"])
    weights, _ = learn((BATCH, Dice(0)))
    assert_same(weights, almost, 1e-6)
    assert not weights["network.0.weight"].requires_grad
    assert not weights["network.2.weight"].equal(learn.start.network[2].weight)
    learn.denoiser.rates.keep_only(learn.start.network, ["*"])
    assert learn.denoiser.rates().tolist() == [1, 1, 1, 1]


def test_rates_alone_are_learned_for_some_layers_from_measured_noise_of_any_kind(tiny_weights, metadn):
    noise = [{"sigma": 20, "hot_pixels": 0.001}, {"sigma": 10, "blur": 1}]
    settings = {"layers": ["model.2.*"], "blind": True, "optim_g": {"type": "SGD", "lr": 0}}
    opt = options("MetaSGDModel", tiny_weights, train=settings, datasets={"train": {"noise": noise, "grey_share": 0.5}})
    train(opt)
    rates = saved("run")["rates"]["log_rates"].exp()
    assert rates.count_nonzero() == rates[2:4].ne(1).sum() == 2
    assert metadn("export", "experiments/run/models/net_g_latest.pth", "-o", "rates.safetensors")[0] == 0
    teacher, start = load_networks("rates.safetensors")
    assert teacher is start
    for load in (True, False):
        train(options("MetaReptileModel", "rates.safetensors", name=f"then_{load}", load_rates=load))
        after = saved(f"then_{load}")
        assert ("rates" in after) == after["params"]["model.0.weight"].equal(start.model[0].weight) == load
    opt["train"]["layers"] = ["model.2.wieght"]
    assert "train.layers: 'model.2.wieght' matches no parameter. Did you mean" in train(opt, succeeds=False)


def test_a_grey_task_stored_as_rgb_has_one_channel():
    grey = BATCH.noisy[:, :1]
    assert Batch(grey.expand(-1, 3, -1, -1), BATCH.noises).narrowed().noisy.equal(grey)
    assert BATCH.narrowed() is BATCH
