"""Validation and testing, shared out over the ranks, and reported to the log, TensorBoard and a CSV file."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.data import default_collate
from tqdm import tqdm

from metadn_plugin.atomic import atomic_path
from metadn_plugin.data.noisy_dataset import to_batch
from metadn_plugin.errors import require
from metadn_plugin.evaluation import Stage, estimate_risks, mean_scores, run_stages, score_stages, to_bytes
from metadn_plugin.images.files import write_png
from metadn_plugin.options.checking import build
from metadn_plugin.options.schema import Validation
from metadn_plugin.pipeline import ranks
from metadn_plugin.score_tables import describe, write_csv
from metadn_plugin.workarounds import import_basicsr

PREVIEWS, PREVIEW_SIDE = 4, 384


def validate(
    model: Any, dataset: Any, step: int | str, tb_logger: Any, folder: Path, save_pictures: bool
) -> tuple[str, float]:
    """Score every image, and return the last stage's mean: its psnr or, with no clean images, its risk."""
    options, denoiser = build(Validation, model.opt.get("val") or {}), model.denoiser()
    logger = import_basicsr("utils").get_root_logger()
    results = []
    for index in tqdm(ranks.my_share(range(len(dataset))), disable=not options.pbar, unit="image"):
        data = default_collate([dataset[index]])
        batch, name = to_batch(data, model.device), _name(data, index)
        require(options.blind or batch.noises, "val.blind: false needs synthetic noise, whose level is known.")
        stages = run_stages(denoiser, batch.noisy, None if options.blind else batch.noises[0], model.adapt_settings)
        if batch.clean is None:
            scores = estimate_risks(stages, replace(batch, noises=batch.noises or [denoiser.measure(batch.noisy)]))
        else:
            scores = score_stages(stages, batch.clean, bool(data.get("eight_bit", True)))
            scores |= _stock_metrics(options, [*stages.values()][-1], Stage(batch.clean))
        pictures = {stage: to_bytes(result.image) for stage, result in stages.items()}
        if save_pictures:
            for stage, pixels in pictures.items():
                ending = "_".join(filter(None, (stage, options.suffix)))
                with atomic_path(folder / f"{name.removesuffix('.png')}_{ending}.png") as scratch:
                    write_png(scratch, pixels)
        previews = {stage: pixels[:PREVIEW_SIDE, :PREVIEW_SIDE] for stage, pixels in pictures.items()}
        results.append((index, name, scores, previews if index < PREVIEWS else {}))
    results = sorted(ranks.gather(results), key=lambda result: result[0])
    rows = [(name, scores) for _, name, scores, _ in results]
    mean, title = mean_scores([scores for _, scores in rows]), dataset.opt["name"]
    if not model.is_train:
        for name, scores in rows:
            logger.info(f"{name}: {describe(scores)}")
        if model.opt["rank"] == 0:
            write_csv(Path(model.opt["path"]["log"], f"{title}.csv"), rows)
    logger.info(f"Validation {title}: {describe(mean)}")
    if tb_logger:
        for key, value in mean.items():
            tb_logger.add_scalar(f"metrics/{title}/{key}", value, step)
        for _, name, _, previews in results:
            for stage, pixels in previews.items():
                tb_logger.add_image(f"{title}/{name}/{stage}", np.ascontiguousarray(pixels), step, dataformats="HWC")
        tb_logger.flush()
    measure = "psnr" if "psnr_frozen" in mean else "risk"
    return measure, next(mean[key] for stage in ("adapted", "start", "frozen") if (key := f"{measure}_{stage}") in mean)


def _name(data: dict[str, Any], index: int) -> str:
    """The plugin's data set gives a path below its folder; others give a whole path."""
    path = data.get("lq_path", [str(index)])[0]
    return str(path if "eight_bit" in data else Path(path).name)


def _stock_metrics(options: Validation, result: Stage, clean: Stage) -> dict[str, float]:
    """BasicSR's own `val.metrics`, on the last stage."""
    images = {"img": to_bytes(result.image)[..., ::-1], "img2": to_bytes(clean.image)[..., ::-1]}
    calculate = import_basicsr("metrics").calculate_metric
    return {name: float(calculate(images, metric)) for name, metric in (options.metrics or {}).items()}
