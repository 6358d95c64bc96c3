"""Clean training images drawn from a seed, with the structure that nature photographs lack."""

import string

import cv2
import numpy as np
from numpy.random import Generator

SIZE = 192
CANVAS = 2 * SIZE  # drawn large and shrunk, for smooth edges


def generate(seed: int) -> np.ndarray:
    """An RGB uint8 image of dead leaves, a facade, text or spots."""
    rng = np.random.default_rng(seed)
    painters = (_dead_leaves, _facade, _text, _spots)
    canvas: np.ndarray = painters[rng.choice(4, p=(0.25, 0.6, 0.07, 0.08))](rng).astype(np.float32)
    canvas = cv2.GaussianBlur(canvas, (0, 0), rng.uniform(0.3, 1.3))
    image = cv2.resize(canvas, (SIZE, SIZE), interpolation=cv2.INTER_AREA)
    image *= 1 + rng.uniform(0, 0.3) * _clouds(rng, roughness=0.4)
    image += rng.uniform(0, 7) * _clouds(rng, roughness=rng.uniform(0.7, 1.1))
    return image.clip(0, 255).round().astype(np.uint8)


def _palette(rng: Generator, count: int) -> list[list[float]]:
    """Colours that differ mostly in brightness, as those of one scene do."""
    brightness = rng.uniform(70, 170) + rng.uniform(-1, 1, (count, 1)) * rng.uniform(40, 130)
    tint = rng.normal(0, 0.12, 3) + rng.normal(0, 0.03 + rng.exponential(0.09), (count, 3))
    return (np.abs(brightness) * (1 + tint)).clip(0, 255).tolist()


def _clouds(rng: Generator, roughness: float) -> np.ndarray:
    """Fractal shading of unit deviation. Each finer octave is `roughness` times as strong."""
    field: np.ndarray = rng.standard_normal((3, 3), np.float32)
    for octave in range(1, 7):
        side = SIZE >> (6 - octave)
        field = cv2.resize(field, (side, side), interpolation=cv2.INTER_CUBIC)
        field = field + roughness**octave * rng.standard_normal((side, side), np.float32)
    return ((field - field.mean()) / field.std())[..., None]


def _blank(colour: list[float], height: int = CANVAS, width: int = CANVAS) -> np.ndarray:
    return np.full((height, width, 3), colour, np.uint8)


def _dead_leaves(rng: Generator) -> np.ndarray:
    colours = _palette(rng, 1500)
    canvas = _blank(colours[0])
    radii = (rng.uniform(4, 16) / np.sqrt(rng.uniform(0.002, 1, len(colours)))).tolist()
    centres = rng.uniform(0, CANVAS, (len(colours), 2)).tolist()
    square_share, stretch = rng.random(), rng.uniform(1, 4)
    for colour, radius, centre in zip(colours, radii, centres, strict=True):
        box = (centre, (2 * radius, 2 * radius / rng.uniform(1, stretch)), rng.uniform(0, 180))
        if rng.random() < square_share:
            cv2.fillConvexPoly(canvas, cv2.boxPoints(box).astype(np.int32), colour, cv2.LINE_AA)
        else:
            cv2.ellipse(canvas, box, colour, -1, cv2.LINE_AA)
    return canvas


def _facade(rng: Generator) -> np.ndarray:
    """Walls of repeated cells in perspective, behind a few beams."""
    colours = _palette(rng, 12)
    canvas = _wall(rng, colours)
    for _ in range(rng.integers(0, 3)):
        outline = cv2.convexHull(rng.integers(-CANVAS // 2, CANVAS * 3 // 2, (4, 2), np.int32))
        mask = cv2.fillConvexPoly(np.zeros((CANVAS, CANVAS), np.uint8), outline, (1,))
        cv2.copyTo(_wall(rng, colours) if rng.random() < 0.75 else _blank(colours[0]), mask, canvas)
    for colour in colours[: rng.integers(0, 5)]:
        start, end = rng.integers(-CANVAS // 2, CANVAS * 3 // 2, (2, 2)).tolist()
        cv2.line(canvas, start, end, colour, int(rng.integers(1, 12)), cv2.LINE_AA)
    return canvas


def _wall(rng: Generator, colours: list[list[float]]) -> np.ndarray:
    height, width = np.exp(rng.uniform(np.log(9), np.log(110), 2)).astype(int).tolist()
    cell = _blank(colours[rng.integers(len(colours))], height, width)
    for _ in range(rng.integers(1, 7)):
        (left, right), (top, bottom) = np.sort(rng.integers(0, [[width], [height]], (2, 2))).tolist()
        colour, shape = colours[rng.integers(len(colours))], rng.random()
        if shape < 0.35:
            cell[top : top + max(2, (bottom - top) // 2)] = colour
        elif shape < 0.55:
            cell[:, left : left + max(2, (right - left) // 2)] = colour
        elif shape < 0.88:
            cell[top:bottom, left:right] = colour
        else:
            cv2.circle(cell, (right, bottom), (right - left) // 2 + 2, colour, int(rng.choice([-1, 2])), cv2.LINE_AA)
    rows, columns = CANVAS // height + 2, CANVAS // width + 2
    shades = rng.normal(1, rng.exponential(0.07), (rows, columns, 1)).astype(np.float32)
    wall = (np.tile(cell, (rows, columns, 1)) * shades.repeat(height, 0).repeat(width, 1)).clip(0, 255)
    angle = rng.uniform(0, 180) if rng.random() < 0.4 else rng.normal(0, 2)
    view = np.vstack([cv2.getRotationMatrix2D((0, 0), angle, rng.uniform(0.6, 1.2)), [0, 0, 1]])
    view[2, :2] = rng.uniform(-0.25, 0.4, 2) / CANVAS
    view[1, 0] += rng.normal(0, 0.25)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpPerspective(wall.astype(np.uint8), view, (CANVAS, CANVAS), flags=flags, borderMode=cv2.BORDER_WRAP)


def _text(rng: Generator) -> np.ndarray:
    paper, *inks = _palette(rng, 4)
    canvas = _blank(paper)
    letters = list(string.ascii_letters + string.digits + " " * 12)
    baseline = 0
    while baseline < CANVAS:
        scale = rng.uniform(0.6, 2)
        baseline += int(32 * scale)
        line, font, weight = "".join(rng.choice(letters, 50)), int(rng.integers(0, 8)), int(rng.integers(1, 4))
        cv2.putText(canvas, line, (0, baseline), font, scale, inks[rng.integers(3)], weight, cv2.LINE_AA)
    return canvas


def _spots(rng: Generator) -> np.ndarray:
    """Points and filaments on a dark ground, as in a microscope or a telescope."""
    canvas = np.full((CANVAS, CANVAS, 3), rng.uniform(2, 50), np.float32)
    for colour in _palette(rng, 3):
        layer = np.zeros((CANVAS, CANVAS), np.float32)
        spread, count = rng.uniform(1.5, 7), rng.integers(10, 200)
        layer[tuple(rng.integers(0, CANVAS, (2, count)))] = rng.exponential(0.6, count) * 2 * np.pi * spread**2
        for _ in range(rng.integers(0, 8)):
            heading = rng.uniform(0, 2 * np.pi) + rng.normal(0, 0.12, 60).cumsum()
            path = rng.uniform(0, CANVAS, 2) + 6 * np.stack([np.cos(heading), np.sin(heading)], 1).cumsum(0)
            cv2.polylines(layer, [path.astype(np.int32)], False, (rng.uniform(0.2, 1.5) * spread,))
        canvas += cv2.GaussianBlur(layer, (0, 0), spread)[..., None] * np.asarray(colour, np.float32)
    return canvas
