"""The paper's experiments at a small scale, with its Algorithms 1 and 2. docs/paper.md has the results.

python benchmarks/paper_experiments.py [table] [frozen] [losses] [steps] [scale] [crop] [meta_time]   # or all
"""

import functools
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from common import DNCNN, ROOT, frozen_psnr, interval, option_file, recorded, train
from crops import middle, noisy_crops, score
from matplotlib import pyplot

from metadn_plugin.core.adaptation import using
from metadn_plugin.core.batch import Batch
from metadn_plugin.core.inner_optimizer import InnerOptimizer, plain_sizes
from metadn_plugin.core.noise import Noise
from metadn_plugin.core.objectives import Noise2Void, Renoise
from metadn_plugin.core.randomness import Dice
from metadn_plugin.core.runtime import reused_heap
from metadn_plugin.opening import open_denoiser

NETWORKS, SETS, SIGMAS, SIDE = ("dncnn", "rdn", "ridnet"), ("Urban50", "CBSD68"), (10, 20, 30, 40), 96
RATES = (3e-6, 1e-5, 3e-5, 1e-4)  # the paper gives none
OUTER_STEPS, INNER_STEPS, PATCHES, EPSILON = 30, 16, 4, 0.3
KNOWN = Renoise(scale=0.8, scale_spread=0.1)
BLIND = replace(KNOWN, sigma_range=(0, 50))


def pretrained(network: str) -> Path | str:
    if network != "ridnet":
        return {"dncnn": DNCNN, "rdn": "builtin:rdn"}[network]
    options = option_file("pretrain_rdn", "paper-pretrain-ridnet") | {"network_g": {"type": "MetaRIDNet"}}
    options["datasets"]["train"] |= {"gt_size": 32, "noise": {"sigma": [0, 50]}}
    options["train"]["total_iter"] = 800
    options["train"]["optim_g"]["lr"] = 0.008
    return train(options)[0]


def best_rate(network: str) -> float:
    """For the mean of the gains after 5 and 20 steps from the pre-trained weights, on other images."""

    def tried() -> list[float]:
        return [gains(pretrained(network), KNOWN, [5, 20], lr, tuning=True)[1:].mean() for lr in RATES]

    return RATES[np.argmax(recorded(f"paper-rates-{network}", tried))]


def meta_trained(network: str) -> Path:
    options, images = option_file(f"div2k/meta_{network}", f"paper-meta-{network}"), INNER_STEPS * PATCHES
    options |= {"path": {"pretrain_network_g": str(pretrained(network))}, "load_rates": False}
    options["network_g"].pop("batch_norm", None)  # the published file has it merged into the convolutions
    options["datasets"]["train"] |= {"batch_size_per_gpu": images, "gt_size": 40}
    options["adapt"] |= {"lr": best_rate(network), "precision": "float32"}
    options["train"] |= {"total_iter": OUTER_STEPS, "images_per_task": images}
    options["train"]["optim_g"]["lr"] = EPSILON
    options["train"]["inner"] |= {"steps": INNER_STEPS, "patches": PATCHES}
    options["logger"]["save_checkpoint_freq"] = 5
    return train(options)[0]


def gains(weights, objective, stops, lr, images="Urban50", sigma=20, seen=SIDE, scored=SIDE, tuning=False):
    """Algorithm 2 on each crop: a row of the teacher's PSNR, then a row of gains over it for each of `stops`."""
    denoiser, noise, columns = open_denoiser(weights), Noise(sigma=sigma), []
    for noisy, clean in noisy_crops(images, SIDE, noise, tuning):
        noisy, dice = middle(noisy, seen).contiguous(memory_format=torch.channels_last), Dice(len(columns) + 99)
        optimizer = InnerOptimizer(denoiser.start, plain_sizes(denoiser.start))
        with torch.no_grad():
            results = [denoiser.teacher(noisy)]
        scene = Batch(noisy, [noise], estimate=results[0])
        for stop in stops:
            while optimizer.count < stop:
                optimizer.step(objective(using(denoiser.start, optimizer.weights), scene, dice), lr)
            with torch.no_grad():
                results.append(using(denoiser.start, optimizer.weights)(noisy))
        before, *adapted = (score(middle(result, scored), middle(clean, scored)) for result in results)
        columns.append([before, *np.subtract(adapted, before)])
    return np.array(columns).T


def table() -> None:
    def column(network: str, images: str, sigma: int) -> list:
        plain, meta = pretrained(network), meta_trained(network)
        runs = ((plain, BLIND, [5]), (meta, KNOWN, [5]), (meta, BLIND, [5, 10, 15, 20]))
        first, *others = (gains(*run, best_rate(network), images, sigma) for run in runs)
        return np.concatenate([first, *(rows[1:] for rows in others)]).tolist()

    for network in NETWORKS:
        print(f"{network}, at a rate of {best_rate(network):g}")
        for images in SETS:
            for sigma in SIGMAS:
                case = (network, images, sigma)
                before, *rows = recorded("paper-{}-{}-{}".format(*case), functools.partial(column, *case))
                print(*case, f"{np.mean(before):.2f}", *map(interval, rows), sep=" | ", flush=True)


def frozen() -> None:
    """On a whole set, which the published figures can be set beside."""
    for network in NETWORKS:
        whole = functools.partial(frozen_psnr, pretrained(network), "CBSD68", "{sigma: 20}")
        print(f"{network}, all of CBSD68 at sigma 20: {recorded(f'paper-frozen-{network}', whole):.2f} dB", flush=True)


def dncnn_gains(weights, objective, stops, **case) -> list:
    return gains(weights, objective, stops, best_rate("dncnn"), **case)[1:].tolist()


def losses() -> dict:
    objectives, stops = {"L2": KNOWN, "L1": replace(KNOWN, distance="l1"), "Noise2Void": Noise2Void()}, [5, 10, 20]
    rows = {name: dncnn_gains(DNCNN, objective, stops, sigma=40) for name, objective in objectives.items()}
    return {name: dict(zip(stops, rows[name], strict=True)) for name in rows}


def steps() -> dict:
    stops = [1, 2, 5, 10, 20, 50, 100]
    return {images: dict(zip(stops, dncnn_gains(DNCNN, KNOWN, stops, images=images), strict=True)) for images in SETS}


def scale() -> dict:
    weights, factors = meta_trained("dncnn"), (0.4, 0.6, 0.8, 1.0, 1.2)
    return {"Urban50": {factor: dncnn_gains(weights, Renoise(scale=factor), [20])[0] for factor in factors}}


def crop() -> dict:
    adapt = functools.partial(dncnn_gains, meta_trained("dncnn"), KNOWN, [20], scored=48)
    return {"Urban50": {side: adapt(seen=side)[0] for side in (64, 80, 96)}}


def meta_time() -> dict:
    files = {0: DNCNN} | {n: meta_trained("dncnn").with_name(f"net_g_{n}.pth") for n in (5, 10, 20, OUTER_STEPS)}
    rows = {outer: dncnn_gains(file, KNOWN, [0, 5, 20]) for outer, file in files.items()}
    return {f"{n} steps": {outer: rows[outer][index] for outer in rows} for index, n in enumerate((0, 5, 20))}


def plot(name: str, axis: str, curves: dict) -> None:
    figure, axes = pyplot.subplots(figsize=(3.6, 2.6), layout="constrained")
    for label, points in curves.items():
        print(f"{name}, {label}:", "; ".join(f"{x}: {interval(values)}" for x, values in points.items()), flush=True)
        axes.plot([float(x) for x in points], [np.mean(values) for values in points.values()], "o-", label=label)
    axes.set(xlabel=axis, ylabel="gain, dB", xscale="log" if name == "steps" else "linear")
    axes.legend()
    figure.savefig(ROOT / "docs" / "plots" / f"paper-{name}.png")


CURVES = {losses: "steps", steps: "steps", scale: "scale", crop: "side of the crop", meta_time: "outer steps"}

if __name__ == "__main__":
    with reused_heap():
        for experiment in (table, frozen, *CURVES):
            if (name := experiment.__name__) not in (sys.argv[1:] or [name]):
                continue
            if experiment in CURVES:
                plot(name, CURVES[experiment], recorded(f"paper-{name}", experiment))
            else:
                experiment()
