"""The `metadn` command's arguments. Each sub-command's work is in the module of its name."""

import argparse
import contextlib
import math
import re
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from metadn_plugin import __version__
from metadn_plugin.commands.reporting import exit_status_of
from metadn_plugin.images.names import SUFFIXES
from metadn_plugin.weight_names import DEFAULT_WEIGHTS, locate


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="metadn", description="Denoisers that adapt to the image in front of them.")
    parser.add_argument("--version", action="version", version=f"metadn {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, summary, add_arguments in (
        ("denoise", "clean images, with no need for clean ones", _denoise),
        ("adapt", "learn once from many images of one camera or microscope", _adapt),
        ("inspect", "measure an image's noise", _inspect),
        ("evaluate", "score a checkpoint against clean images", _evaluate),
        ("init", "copy the option files into a project", _init),
        ("prepare", "cut a folder of images into an LMDB store for training", _prepare),
        ("export", "turn a checkpoint into a compact .safetensors file", _export),
    ):
        add_arguments(commands.add_parser(name, help=summary, description=summary))
    arguments = parser.parse_args(argv)
    return exit_status_of("metadn", lambda: _run(arguments))


def _run(arguments: argparse.Namespace) -> int | None:
    if "weights" in arguments:
        locate(arguments.weights)
    return import_module(f"{__package__}.{arguments.command}").run(arguments)


def _at_least(lowest: int, kind: type = int) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            if lowest <= kind(text) < math.inf:
                return kind(text)
        except ValueError:
            pass
        number = "whole number" if kind is int else "number such as 2.5"
        raise argparse.ArgumentTypeError(f"must be a {number}, {lowest} or more, not {text!r}")

    return parse


def _format(text: str) -> str:
    return next((name for name, suffixes in SUFFIXES.items() if f".{text.lower().lstrip('.')}" in suffixes), text)


def _device(text: str) -> str:
    if not re.fullmatch(r"auto|(cpu|cuda|mps|xpu)(:\d+)?", text):
        raise argparse.ArgumentTypeError(f"'{text}' is not available. Use cpu, or cuda, cuda:1 or mps where present.")
    return text


def _strength(text: str) -> tuple[float, float]:
    with contextlib.suppress(ValueError):
        shares = [float(share) for share in text.split(",")]
        if len(shares) <= 2 and all(0 <= share <= 1 for share in shares):
            return shares[0], shares[-1]
    raise argparse.ArgumentTypeError(
        f"must be from 0 to 1, as 0.7, or for brightness and colour as 0.5,1; not {text!r}"
    )


def _overwrite_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace existing files, but never an input")


def _device_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device", type=_device, metavar="D", help="cpu, cuda, cuda:1 or mps (default: the best one present)"
    )


def _network_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--weights",
        default=DEFAULT_WEIGHTS,
        metavar="FILE",
        help="a checkpoint, or builtin:rdn (default: the shipped network)",
    )
    add(
        "--steps",
        type=_at_least(0),
        metavar="N",
        help="adaptation steps; 0 is the frozen network (default: by image size and effort)",
    )
    add("--effort", choices=("fast", "balanced", "best"), default="balanced", help="default: balanced")
    add("--seed", type=int, default=0, metavar="N", help="the same seed repeats a result (default: 0)")
    _device_argument(parser)
    _overwrite_argument(parser)


def _denoise(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", type=Path, metavar="INPUT", help="image files, or folders of them")
    add("-o", "--output", type=Path, required=True, metavar="FOLDER", help="each output keeps its input's name")
    _network_arguments(parser)
    add(
        "--sigma",
        type=_at_least(0, float),
        metavar="S",
        help="the noise's deviation in the image's own units (default: measured)",
    )
    add(
        "--strength",
        type=_strength,
        default=(1, 1),
        metavar="B[,C]",
        help="the share of the noise to remove; 0.3,1 leaves most grain and no colour speckle (default: 1)",
    )
    add(
        "--method",
        choices=("network", "dip", "tv"),
        default="network",
        help="dip (Deep Image Prior) and tv (total variation) need no weights (default: network)",
    )
    add("--mask", type=Path, metavar="FILE", help="for dip: an image that is black where pixels are missing")
    add("--format", type=_format, choices=list(SUFFIXES), help="the outputs' format (default: each input's own)")
    add("--report", action="store_true", help="write a before/after page, metadn-report.html, beside the outputs")


def _adapt(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", type=Path, metavar="INPUT", help="folders of noisy images, or files")
    add("-o", "--output", type=Path, required=True, metavar="NAME.safetensors", help="for use with --weights")
    _network_arguments(parser)


def _inspect(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="an image, or a checkpoint from `metadn adapt`")
    add("-o", "--plot", type=Path, metavar="NAME.png", help="also draw the level and the spectrum (.png, .pdf or .svg)")
    _device_argument(parser)
    _overwrite_argument(parser)


def _evaluate(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("clean", metavar="CLEAN", help="a folder or an LMDB store of clean images")
    source = parser.add_mutually_exclusive_group(required=True).add_argument
    source(
        "--sigma", type=_at_least(0, float), metavar="S", help="add white noise of this deviation on 0-255, unclipped"
    )
    source("--noise", metavar="YAML", help="add any noise, such as '{sigma: 25, clip: true, bits: 8}'")
    source("--noisy", metavar="FOLDER", help="real noisy images with the clean ones' names")
    _network_arguments(parser)
    add("--limit", type=_at_least(1), metavar="N", help="score only the first N images")
    add("--csv", type=Path, metavar="FILE", help="also write the scores here")


def _init(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("project", nargs="?", type=Path, default=Path(), metavar="FOLDER", help="default: this one")


def _prepare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="FOLDER", help="clean images, in sub-folders too")
    add("-o", "--output", type=Path, required=True, metavar="NAME.lmdb")
    add("--size", type=_at_least(1), default=480, metavar="N", help="the side of a sub-image (default: 480)")
    add("--step", type=_at_least(1), metavar="N", help="the distance between sub-images (default: half the side)")
    add("--threads", type=_at_least(1), metavar="N", help="default: one for each core")


def _export(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("weights", metavar="CHECKPOINT")
    add("-o", "--output", type=Path, required=True, metavar="NAME.safetensors")
    add("--half", action="store_true", help="store 16-bit floats, at half the size")
    _overwrite_argument(parser)
