"""Each meta-learner against ordinary training for the same CPU time, from the default network, over three seeds.

python benchmarks/meta_learners.py   # about 90 CPU minutes in float32; finished runs are not repeated

Every layer adapts. Scores are on crops of ten Urban50 images at sigma 25, at each run's better inner rate.
"""

import functools

import numpy as np
from common import interval, option_file, recorded, train
from crops import adapted_scores

from metadn_plugin.core.adaptation import AdaptSettings
from metadn_plugin.core.runtime import reused_heap
from metadn_plugin.opening import open_denoiser

SIDE, SEEDS, INNER_RATES = 160, (0, 1, 2), (2e-3, 5e-3)
REPTILE, ADAM = {"optim_g": {"type": "SGD", "lr": 0.1}}, {"optim_g": {"type": "Adam", "lr": 2e-5}}
ORDINARY = ADAM | {"objective": {"type": "Supervised", "distance": "log_mse"}, "warmup_iter": 10}
PAPER = {"images_per_task": 10, "inner": {"steps": 5, "objective": {"type": "Renoise", "scale": 1}}}
# The model, the batch and its side, and the iterations that take about the same time on one core in float32
RUNS = {
    "control": ("DenoiseModel", 2, 128, ORDINARY | {"total_iter": 400}),
    "reptile-paper": ("MetaReptileModel", 10, 64, REPTILE | PAPER | {"total_iter": 165}),
    "reptile": ("MetaReptileModel", 2, 128, REPTILE | {"total_iter": 107}),
    "maml": ("MetaMAMLModel", 2, 128, ADAM | {"total_iter": 85}),
    "maml-second-order": ("MetaMAMLModel", 2, 128, ADAM | {"total_iter": 32, "second_order": True}),
    "meta-sgd": ("MetaSGDModel", 2, 128, ADAM | {"total_iter": 80, "rates_lr": 0.05}),
}


def measure(name: str, seed: int) -> dict:
    model, batch, side, schedule = RUNS[name]
    options = option_file("meta_default", f"{name}-{seed}") | {"model_type": model, "manual_seed": seed, "num_gpu": 0}
    options["datasets"]["train"] |= {"noise": {"sigma": [15, 40]}, "gt_size": side, "batch_size_per_gpu": batch}
    options["datasets"]["train"] |= {"generated_share": 0.5, "generated_count": 50, "grey_share": 0}
    inner = {} if name == "control" else {"inner": {"steps": 5}}
    options["train"] = inner | schedule | {"scheduler": {"type": "LinearDecay"}}
    options["logger"]["save_checkpoint_freq"] = schedule["total_iter"]
    weights, minutes = train(options)
    denoiser, result = open_denoiser(weights), {"minutes": minutes}
    for steps in (5, 20, 25, 100) if name == "control" else (5, 25):
        tried = [adapted_scores(denoiser, SIDE, AdaptSettings(steps, lr=lr, guard=False)) for lr in INNER_RATES]
        result[str(steps)] = max(tried, key=np.mean).tolist()
    return result


def frozen_scores() -> list[float]:
    return adapted_scores(open_denoiser(None), SIDE, AdaptSettings(steps=0)).tolist()


if __name__ == "__main__":
    with reused_heap():
        frozen, control = recorded("learners-frozen", frozen_scores), {}
        for name in RUNS:
            runs = [recorded(f"{name}-{seed}", functools.partial(measure, name, seed)) for seed in SEEDS]
            print(f"{name}, {60 * np.mean([run.pop('minutes') for run in runs]):.0f} s of training", flush=True)
            for steps in runs[0]:
                gains = np.array([run[steps] for run in runs]) - frozen
                lead = interval((gains - control.setdefault(steps, gains)).mean(0))
                print(f"  {steps} steps: {gains.mean():+.2f} dB, {lead} on the control; seeds {gains.mean(1).round(3)}")
