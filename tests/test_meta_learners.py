import numpy as np
import pytest
import torch
from support import as_tensor, assert_same, events, options, photo, saved, train, with_noise
from torch import nn

from metadn_plugin import denoise
from metadn_plugin.core.adaptation import AdaptSettings, using
from metadn_plugin.core.batch import Batch
from metadn_plugin.core.fitting import Fitted
from metadn_plugin.core.meta import LearnedRates, Learner, maml_gradient
from metadn_plugin.core.noise import Noise
from metadn_plugin.core.objectives import Supervised
from metadn_plugin.core.randomness import Dice

BATCH = Batch(as_tensor(with_noise(photo(32))), [Noise(sigma=20)], clean=as_tensor(photo(32)))


def learner(**settings):
    def smooth_network():
        torch.manual_seed(0)
        return Fitted(nn.Sequential(nn.Conv2d(3, 3, 1), nn.Tanh(), nn.Conv2d(3, 3, 1)), BATCH.noisy)

    start = smooth_network()
    inner = AdaptSettings(**{"steps": 4, "lr": 0.1, "optimizer": "adam", "precision": "float32"} | settings)
    return Learner(start, smooth_network(), inner, LearnedRates(start))


def test_second_order_gradients_are_the_slopes_of_the_outer_loss():
    learn = learner()
    maml_gradient(learn, [(BATCH, Dice(0))], order=2)
    for parameter in (learn.start.network[0].weight, learn.rates.log_rates):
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
