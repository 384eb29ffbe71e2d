"""Values of an image at world points, or on another image's grid."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from tsbids.compute.threads import thread_map
from tsbids.imaging.registration import interpolation
from tsbids.imaging.registration.convolution import for_kernel, over_slabs
from tsbids.volume import Volume

Method = Literal["nearest", "linear", "cubic", "label"]
PointMap = Callable[[np.ndarray], np.ndarray]

_BLOCK_VOXELS = 250_000
"""A grid is resampled in blocks, so that its points never fill memory."""
_READERS = {
    "nearest": interpolation.read_nearest,
    "linear": interpolation.read_linear,
    "cubic": interpolation.read_cubic,
    "label": interpolation.read_label,
}


def apply_matrix(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """`points` (..., 3) through a 4 x 4 affine matrix, as float32."""
    flat = for_kernel(points).reshape(-1, 3)
    moved = np.empty_like(flat)
    interpolation.move_points(np.array(matrix, dtype=np.float64, order="C"), flat, moved)
    return moved.reshape(np.shape(points))


def grid_points(grid: Volume, planes: slice = slice(None)) -> np.ndarray:
    """The centres of its voxels, or of some `planes` of its first axis: (i, j, k, 3), float32, world mm."""
    rows, columns = np.meshgrid(*map(np.arange, grid.shape[1:]), indexing="ij")
    plane = apply_matrix(grid.affine, np.stack([np.zeros_like(rows), rows, columns], axis=-1))
    steps = np.outer(np.arange(grid.shape[0])[planes], grid.affine[:3, 0]).astype(np.float32)
    points = np.empty((len(steps), *plane.shape), np.float32)
    for axis in range(3):
        np.add(steps[:, axis, None, None], plane[..., axis], out=points[..., axis])
    return points


def mask_points(mask: Volume) -> np.ndarray:
    """The centres of a mask's voxels, in the order of `data[mask.data]`: (n, 3), float32, world mm."""
    return apply_matrix(mask.affine, np.argwhere(mask.data))


def within(shape: tuple[int, ...], voxels: np.ndarray, margin: float | np.ndarray = 0.0) -> np.ndarray:
    """Which float32 `voxels` (..., 3) lie at least `margin` voxels inside the outer faces of a grid."""
    low = np.zeros(3) + margin - 0.5
    inside = interpolation.find_inside(for_kernel(voxels).reshape(-1, 3), low, np.subtract(shape, 1) - low)
    return inside.reshape(voxels.shape[:-1])


def _sampler(volume: Volume, method: Method, fill: float | None) -> PointMap:
    to_voxels, read = np.linalg.inv(volume.affine), _READERS[method]
    channels = np.moveaxis(volume.data, 3, 0) if volume.data.ndim == 4 else volume.data[None]
    channels = interpolation.for_trilinear(channels)
    if method == "cubic":
        channels = interpolation.spline_coefficients(channels)

    def values_at(points: np.ndarray) -> np.ndarray:
        voxels = apply_matrix(to_voxels, points).reshape(-1, 3)
        values = np.empty((len(channels), len(voxels)), np.float32)

        def read_slab(first: int, last: int) -> None:
            for channel, out in zip(channels, values, strict=True):
                read(channel, voxels[first:last], out[first:last])

        over_slabs(read_slab, voxels.shape[:1])
        if fill is not None:
            np.copyto(values, fill, where=~within(volume.shape, voxels))
        shaped = values.T.reshape(np.shape(points)[:-1] + volume.data.shape[3:])
        return shaped.astype(volume.data.dtype, copy=False) if method in ("nearest", "label") else shaped

    return values_at


def sample(
    volume: Volume, points: np.ndarray, method: Method = "linear", fill: float | None = 0.0
) -> np.ndarray:
    """Values at `points` (..., 3) in world mm, with a last axis of volumes if the image has one.

    "cubic" is a B-spline; "label" takes the value with the largest trilinear share. Those two that pick a
    value ("nearest", "label") keep the image's type, for labels up to 2**24; the others give float32.
    Points past the outer faces of the image get `fill`, or with None the value at the edge.
    """
    return _sampler(volume, method, fill)(points)


def resample(
    volume: Volume,
    grid: Volume,
    transform: np.ndarray | PointMap | None = None,
    method: Method = "linear",
    fill: float | None = 0.0,
) -> Volume:
    """`volume` on the voxels of `grid`. `transform` takes the grid's world points to the volume's."""
    values_at = _sampler(volume, method, fill)
    planes = max(_BLOCK_VOXELS // (grid.shape[1] * grid.shape[2]), 1)

    def resample_block(first: int) -> np.ndarray:
        points = grid_points(grid, slice(first, first + planes))
        if transform is not None:
            points = transform(points) if callable(transform) else apply_matrix(transform, points)
        return values_at(points)

    return grid.with_data(np.concatenate(thread_map(resample_block, range(0, grid.shape[0], planes))))
