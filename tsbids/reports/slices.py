"""Slices of a volume laid out as one picture, with the subject's left on the left."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from tsbids.bids.writing import write_text
from tsbids.reports.page import image_uri, render
from tsbids.volume import Volume

WIDTH = 1400
"""Of a mosaic, in pixels."""
SAGITTAL, CORONAL, AXIAL = 0, 1, 2
ALL_AXES = (AXIAL, CORONAL, SAGITTAL)

_MARGIN_MM = 9
_LABEL_PIXELS = 26
_CUTS = {
    AXIAL: (0.2, 0.36, 0.52, 0.68, 0.84),
    CORONAL: (0.18, 0.35, 0.5, 0.65, 0.82),
    SAGITTAL: (0.22, 0.47, 0.62, 0.78),
}

Colour = tuple[int, int, int]


@dataclass(frozen=True)
class Plane:
    """A cut across one axis of a canonical grid, cropped to the brain."""

    axis: int
    index: int
    crop: tuple[slice, ...]
    size: tuple[int, int]
    """Width and height in pixels."""
    title: str = ""

    def pixels(self, data: np.ndarray, smooth: bool = True) -> np.ndarray:
        """(height, width) values of a 3D array. Without `smooth`, each voxel is a block."""
        cut = data[tuple(self.index if axis == self.axis else self.crop[axis] for axis in range(3))]
        image = Image.fromarray(np.nan_to_num(np.rot90(cut)).astype(np.float32))
        method = Image.Resampling.BILINEAR if smooth else Image.Resampling.NEAREST
        return np.asarray(image.resize(self.size, method))

    def grey(self, data: np.ndarray, white: float) -> np.ndarray:
        return np.repeat(self.pixels(data)[..., None] / white, 3, axis=-1)


@dataclass(frozen=True, eq=False)
class Tile:
    plane: Plane
    colours: np.ndarray
    """(height, width, 3) from 0 to 1."""
    overlay: np.ndarray | None = None
    """(height, width, 4) bytes."""


class Frame:
    """The box round a brain, scaled so that `across` axial slices fill a mosaic's width."""

    def __init__(self, brain: Volume, across: float) -> None:
        # An empty mask is a failure that the picture should show, so it frames the whole image.
        inside = brain.data if brain.data.any() else np.ones(brain.shape, bool)
        filled = [np.flatnonzero(inside.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
        self.first, self.last = np.array([(indices[0], indices[-1]) for indices in filled]).T
        margin = np.ceil(_MARGIN_MM / brain.voxel_size).astype(int)
        start, stop = np.maximum(self.first - margin, 0), np.minimum(self.last + 1 + margin, brain.shape)
        self.crop = tuple(map(slice, start, stop, strict=True))
        extent_mm = (stop - start) * brain.voxel_size
        # A head is about a quarter longer than it is wide.
        tile_mm = max(extent_mm[0], extent_mm[1:].max() / 1.25)
        self.size = np.maximum(extent_mm * WIDTH / (across * tile_mm), 1).astype(int)

    def plane(self, axis: int, fraction: float, title: str = "") -> Plane:
        index = round(self.first[axis] + fraction * (self.last[axis] - self.first[axis]))
        width, height = np.delete(self.size, axis).tolist()
        return Plane(axis, index, self.crop, (width, height), title)


def survey(brain: Volume, draw: Callable[[Plane], Tile], axes: Sequence[int] = ALL_AXES) -> list[list[Tile]]:
    """A row of slices across each of `axes`, through a boolean `brain`."""
    frame = Frame(brain, across=len(_CUTS[AXIAL]) + 0.1)

    def side(axis: int, fraction: float) -> str:
        return "" if axis != SAGITTAL else "left half" if fraction < 0.5 else "right half"

    return [[draw(frame.plane(axis, at, side(axis, at))) for at in _CUTS[axis]] for axis in axes]


def white_level(data: np.ndarray, brain: np.ndarray) -> float:
    """The intensity to show as white, which leaves the brain's brightest tissue just short of it."""
    sample = np.nan_to_num(data[::2, ::2, ::2])
    values = sample[brain[::2, ::2, ::2] & (sample > 0)]
    return float(1.1 * np.percentile(values, 99) if values.size else max(sample.max(), 1))


def _borders(labels: np.ndarray) -> np.ndarray:
    """Pixels of a region that touch another label."""
    padded = np.pad(labels, 1, mode="edge")
    neighbours = (padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:])
    return (labels > 0) & np.any([neighbour != labels for neighbour in neighbours], axis=0)


def outlines(
    plane: Plane, shapes: Sequence[tuple[np.ndarray, Colour]], regions: np.ndarray | None = None
) -> np.ndarray:
    """An overlay: the tinted `regions` of an atlas, under the contour at one half of each of `shapes`."""
    overlay = np.zeros((*plane.size[::-1], 4), np.uint8)
    if regions is not None:
        labels = plane.pixels(regions, smooth=False).astype(int)
        # Steps of the golden ratio round the hue circle keep neighbouring numbers apart.
        hues = (np.arange(labels.max() + 1)[:, None] * 0.618034 + np.array([0, 1 / 3, 2 / 3])) * 2 * np.pi
        overlay[..., :3] = (135 + 120 * np.cos(hues)).astype(np.uint8)[labels]
        overlay[..., 3] = np.where(_borders(labels), 255, 40 * (labels > 0))
    for shape, colour in shapes:
        inside = plane.pixels(shape) >= 0.5
        overlay[_borders(~inside)] = (*colour, 140)
        overlay[_borders(inside)] = (*colour, 255)
    return overlay


def write_mosaic(path: Path, rows: Sequence[Sequence[Tile]], simulated: bool) -> Path:
    """An SVG file with the slices, their overlay and their labels as separate layers."""
    heights = [max(tile.plane.size[1] for tile in row) for row in rows]
    size = (WIDTH, sum(heights) + _LABEL_PIXELS * (len(rows) + simulated))
    background, overlay = Image.new("RGB", size), Image.new("RGBA", size)
    labels = []
    top = 0
    for row, height in zip(rows, heights, strict=True):
        gap = (WIDTH - sum(tile.plane.size[0] for tile in row)) // len(row)
        left = gap // 2
        for tile in row:
            width = tile.plane.size[0]
            corner = (left, top + _LABEL_PIXELS + (height - tile.plane.size[1]) // 2)
            background.paste(Image.fromarray((255 * tile.colours.clip(0, 1)).astype(np.uint8)), corner)
            if tile.overlay is not None:
                overlay.paste(Image.fromarray(tile.overlay), corner)
            first, last = "PA" if tile.plane.axis == SAGITTAL else "LR"
            labels += [
                (left + 14, top + 20, "start", first),
                (left + width // 2, top + 20, "middle", tile.plane.title),
                (left + width - 14, top + 20, "end", last),
            ]
            left += width + gap
        top += _LABEL_PIXELS + height
    picture = render(
        "mosaic.svg",
        width=size[0],
        height=size[1],
        background=image_uri(background, "jpeg", quality=80, subsampling=0),
        overlay=image_uri(overlay, "png", compress_level=1),
        labels=[label for label in labels if label[-1]],
        simulated=simulated,
    )
    return write_text(path, picture)
