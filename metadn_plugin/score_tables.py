"""Scores as a line of text, a table and a CSV file."""

import csv
from pathlib import Path

from metadn_plugin.atomic import atomic_path
from metadn_plugin.evaluation import mean_scores

Rows = list[tuple[str, dict[str, float]]]
MEASURES = {"psnr": ("PSNR", ".2f"), "ssim": ("SSIM", ".4f"), "risk": ("risk", ".2f"), "seconds": ("seconds", ".2f")}


def _grouped(scores: dict[str, float]) -> dict[str, dict[str, str]]:
    """Formatted scores by measure, then by stage."""
    groups: dict[str, dict[str, str]] = {}
    for key, value in scores.items():
        measure, _, stage = key.partition("_")
        if measure in MEASURES and stage in ("noisy", "frozen", "start", "adapted"):
            title, style = MEASURES[measure]
            groups.setdefault(title, {})[stage] = format(value, style)
        else:
            groups.setdefault("metrics", {})[key] = f"{value:.4f}"
    return groups


def describe(scores: dict[str, float]) -> str:
    groups = _grouped(scores).items()
    return "; ".join(
        f"{title} " + ", ".join(f"{stage} {text}" for stage, text in group.items()) for title, group in groups
    )


def table(rows: Rows) -> str:
    grouped = [(name, _grouped(scores)) for name, scores in _with_mean(rows)]
    columns = [(title, stage) for title, group in grouped[0][1].items() for stage in group]
    lines = [["", *(title for title, _ in columns)], ["image", *(stage for _, stage in columns)]]
    lines += [[name, *(groups[title][stage] for title, stage in columns)] for name, groups in grouped]
    width = max(len(line[0]) for line in lines)
    return "\n".join(line[0].ljust(width) + "".join(cell.rjust(9) for cell in line[1:]) for line in lines)


def write_csv(path: Path, rows: Rows) -> None:
    with (
        atomic_path(path) as scratch,
        scratch.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(["image", *rows[0][1]])
        writer.writerows([_as_text(name), *(f"{v:.5f}" for v in scores.values())] for name, scores in _with_mean(rows))


def _with_mean(rows: Rows) -> Rows:
    return [*rows, ("mean", mean_scores([scores for _, scores in rows]))]


def _as_text(cell: str) -> str:
    """A spreadsheet would run a name such as `=1+1.png` as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
