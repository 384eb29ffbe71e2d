"""Nonlinear registration: small, smooth steps that raise local correlation, composed coarse to fine."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from tsbids.imaging.registration import fields
from tsbids.imaging.registration.convolution import blur, for_kernel, over_slabs
from tsbids.imaging.registration.correlation import LocalCorrelation, clear_faces, typical_intensity
from tsbids.imaging.registration.filters import bounding_box, crop, dilate, downsample
from tsbids.imaging.registration.interpolation import for_trilinear
from tsbids.imaging.registration.resampling import apply_matrix, grid_points, resample, sample, within
from tsbids.imaging.registration.transforms import Transform
from tsbids.volume import Volume

_MARGIN_MM = 14.0
_LONGEST_STEP = 0.7
"""In voxels. Smooth steps this short cannot fold, and so neither can their composition."""
_MOMENTUM = 0.6
_RELAXING_ROUNDS = 20


@dataclass(frozen=True)
class Scale:
    """One level of a registration. Smoothing and the window are Gaussian sigmas, in its voxels."""

    voxel_mm: float
    iterations: int
    field_smoothing: float
    """Of the whole field, after each step."""
    step_smoothing: float = 1.8
    window: float = 1.8
    """In which the images are correlated."""
    rate: float = 0.7
    least_volume: float = -np.inf
    """The field is smoothed where it leaves a voxel a smaller share of its volume than this."""


SCALES = (Scale(6, 20, 0.7), Scale(4, 30, 0.6), Scale(2, 18, 0.6))
FINE_SCALES = (
    Scale(6, 15, 0.7),
    Scale(4, 20, 0.6),
    Scale(2, 13, 0.49, step_smoothing=1.15, window=1.15, rate=0.9, least_volume=0.1),
)
"""For a T1w. The small windows and steps of the last level follow single gyri."""
STIFF_SCALES = (Scale(6, 10, 1.2), Scale(4, 15, 0.9), Scale(2.5, 15, 0.8))
"""For images that agree in outline, ventricles and main sulci, but not in detail."""


@dataclass(frozen=True, eq=False)
class Warp:
    """A point of the fixed image is displaced by `field`, and then goes through `matrix`."""

    field: np.ndarray
    """(3, i, j, k), in voxels of `grid`."""
    grid: Volume
    matrix: np.ndarray

    def _in_world(self, field: np.ndarray) -> Volume:
        millimetres = np.tensordot(self.grid.affine[:3, :3].astype(np.float32), field, 1)
        return self.grid.with_data(np.moveaxis(millimetres, 0, -1))

    @cached_property
    def forward(self) -> Transform:
        """Fixed world to moving world."""
        return Transform(self._in_world(self.field), self.matrix)

    @cached_property
    def inverse(self) -> Transform:
        """Moving world to fixed world."""
        inverse = np.empty_like(self.field)
        over_slabs(partial(fields.invert, self.field, inverse), self.grid.shape)
        return Transform(np.linalg.inv(self.matrix), self._in_world(inverse))

    def field_on(self, grid: Volume) -> np.ndarray:
        """The field on another grid of the fixed image, in that grid's voxels."""
        millimetres = np.moveaxis(resample(self._in_world(self.field), grid).data, -1, 0)
        return for_kernel(np.tensordot(np.linalg.inv(grid.affine[:3, :3]), millimetres, 1))


def _relaxed(field: np.ndarray, least_volume: float) -> np.ndarray:
    """Smooth a field in place around each voxel that it squeezes too much, until none is left."""
    for _ in range(_RELAXING_ROUNDS):
        squeezed = fields.jacobian_determinant(field) < least_volume
        if not squeezed.any():
            break
        share = np.minimum(12 * blur(squeezed, 1.0), 1)
        field += share * (blur(field, 0.8) - field)
    return clear_faces(field)


def _refine(
    fixed: Volume, mask: Volume, moving: Volume, start: Warp, scale: Scale, gap: Volume | None
) -> Warp:
    fixed = downsample(fixed, scale.voxel_mm)
    size = float(np.cbrt(abs(np.linalg.det(start.matrix))))
    moving = downsample(moving, scale.voxel_mm * size, oversampling=2)
    field, matrix = start.field_on(fixed), start.matrix
    points = start.forward(grid_points(fixed))
    reached = apply_matrix(np.linalg.inv(moving.affine), points)
    weight = downsample(mask, scale.voxel_mm).data * within(moving.shape, reached, margin=0.5)
    if gap is not None:
        weight *= sample(dilate(gap, scale.voxel_mm), points) < 0.5
    warped = sample(moving, apply_matrix(moving.affine, reached))
    data = for_trilinear(moving.data / typical_intensity(warped, weight))
    metric = LocalCorrelation(fixed.data, weight, scale.window)
    to_voxels = for_kernel(np.linalg.solve(moving.affine, matrix @ fixed.affine))
    velocity, composed = np.zeros_like(field), np.empty_like(field)
    for _ in range(scale.iterations):
        over_slabs(partial(fields.warp, data, to_voxels, field, warped), fixed.shape)
        # Correlation has no unit, so one rate suits every image and every place in it.
        step = blur(metric.force(warped), scale.step_smoothing)
        step *= scale.rate
        velocity *= _MOMENTUM
        velocity += step
        over_slabs(partial(fields.compose, field, velocity, _LONGEST_STEP, composed), fixed.shape)
        field = clear_faces(blur(composed, scale.field_smoothing))
    return Warp(_relaxed(field, scale.least_volume), fixed, matrix)


def register_nonlinear(
    fixed: Volume,
    mask: Volume,
    moving: Volume,
    start: np.ndarray | Warp,
    scales: Sequence[Scale] = SCALES,
    gap: Volume | None = None,
) -> Warp:
    """Register images of the same contrast, from a 4 x 4 matrix (fixed world to moving world) or a Warp.

    `mask`, on the fixed grid, says where the images are compared. Parts of it that the moving image does
    not cover, or that fall in its `gap` (a mask in its world), follow their neighbours.
    """
    box = bounding_box(mask, _MARGIN_MM)
    fixed, mask = crop(fixed, box), crop(mask, box)
    warp = start if isinstance(start, Warp) else Warp(np.zeros((3, *fixed.shape), np.float32), fixed, start)
    for scale in scales:
        warp = _refine(fixed, mask, moving, warp, scale, gap)
    return warp
