"""Rigid head motion: its estimation against a reference image, and its six parameters.

The frames of a run differ from their reference by little but noise, so plain least squares is both more
precise and faster than the contrast-blind cost of `registration.linear`. The steps are inverse
compositional: all derivatives are the reference's, so a step is one sampling and one small product.
"""

import math
from itertools import combinations_with_replacement

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage
from scipy.spatial.transform import Rotation

from tsbids.compute.gathers import LANES, load_part, load_points, store_part
from tsbids.compute.kernels import kernel
from tsbids.compute.simd import maximum, splat, where_less
from tsbids.imaging.bold.confounds import HEAD_RADIUS_MM
from tsbids.imaging.registration.filters import smooth
from tsbids.imaging.registration.interpolation import move, trilinear
from tsbids.imaging.registration.resampling import apply_matrix, sample, within
from tsbids.volume import Volume

_POINTS = 25_000
_RADIUS_MM = 60.0
_SIGMA_MM = 2.0
_TOLERANCE_MM = 0.003
_MAX_STEPS = 60
_GAIN_DEGREE = 2


def choose_points(mask: Volume, margin: np.ndarray, count: int) -> np.ndarray:
    """Choose world points in the brain and just outside it, at least `margin` voxels from the edges.

    They lie off the voxel grid, so that interpolation does not favour shifts by whole voxels.
    """
    voxels = np.argwhere(ndimage.binary_dilation(mask.data))
    chosen = voxels[np.linspace(0, len(voxels) - 1, count).astype(int)]
    chosen = (chosen + np.random.default_rng(0).uniform(-0.5, 0.5, chosen.shape)).astype(np.float32)
    return apply_matrix(mask.affine, chosen[within(mask.shape, chosen, margin)])


@kernel(fastmath=True)
def _project(
    data: np.ndarray, matrix: np.ndarray, points: np.ndarray, expected: np.ndarray, solver: np.ndarray
) -> np.ndarray:
    """Apply `solver` (6, points) to a frame's departure from `expected`, with their brightness matched.

    Points that have left the field of view have no say. A frame without signal gives NaN.
    """
    values, wanted = np.empty(len(points), np.float32), np.empty(len(points), np.float32)
    zero = splat(np.float32(0))
    for n in range(0, len(points), LANES):
        x, y, z = load_points(points, n)
        i, j, k = move(matrix, x, y, z)
        outside = zero
        for position, size in ((i, data.shape[0]), (j, data.shape[1]), (k, data.shape[2])):
            outside = maximum(outside, maximum(-0.5 - position, position - (size - 0.5)))
        store_part(values, n, where_less(zero, outside, zero, trilinear(data, i, j, k)[0]))
        store_part(wanted, n, where_less(zero, outside, zero, load_part(expected, n)))
    found, usual = 0.0, 0.0
    for point in range(np.uint64(len(points))):
        found, usual = found + values[point], usual + wanted[point]
    if found <= 0:
        return np.full(6, np.nan, np.float32)
    return solver @ (values * np.float32(usual / found) - wanted)


def realigned(frame: Volume, motion: np.ndarray) -> Volume:
    """Place a frame's voxels where they lie in the reference, by the matrix from `MotionTracker.locate`."""
    return Volume(frame.data, np.linalg.solve(motion, frame.affine))


class MotionTracker:
    """A reference and its brain mask, prepared once. `locate` may be called from several threads."""

    def __init__(self, reference: Volume, mask: Volume) -> None:
        self._sigma = np.maximum(_SIGMA_MM, 0.8 * reference.voxel_size)
        # Near its edges a smoothed image is partly mirrored, and that part does not move with the head.
        margin = np.minimum(0.5 + self._sigma / reference.voxel_size, np.divide(reference.shape, 4))
        self._points = choose_points(mask, margin, _POINTS)
        self.centre = apply_affine(mask.affine, np.argwhere(mask.data).mean(axis=0))
        smoothed = smooth(reference, self._sigma)
        self._values = sample(smoothed, self._points)
        ahead, behind = (
            sample(smoothed, self._points + sign * np.eye(3)[:, None] / 2, "cubic", None) for sign in (1, -1)
        )
        slopes, offsets = (ahead - behind).T, (self._points - self.centre) / _RADIUS_MM
        # Drift, global signal and the coil's field change the brightness smoothly; that is no motion.
        powers = combinations_with_replacement([np.ones(len(offsets)), *offsets.T], _GAIN_DEGREE)
        gains = [self._values * np.prod(factors, axis=0) for factors in powers]
        design = np.column_stack([slopes, np.cross(offsets, slopes), *gains, np.ones(len(offsets))])
        self._solver = np.linalg.pinv(design)[:6].astype(np.float32, order="C")

    def _undo(self, step: np.ndarray) -> np.ndarray:
        """Invert a shift and a turn about the centre. Rodrigues' formula is many times faster than scipy."""
        x, y, z = (-step[3:] / _RADIUS_MM).tolist()
        angle, cross = max(math.hypot(x, y, z), 1e-12), np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
        matrix = np.eye(4)
        matrix[:3, :3] += (
            math.sin(angle) / angle * cross + 2 * (math.sin(angle / 2) / angle) ** 2 * cross @ cross
        )
        matrix[:3, 3] = self.centre - matrix[:3, :3] @ (self.centre + step[:3])
        return matrix

    def locate(self, frame: Volume) -> np.ndarray:
        """Find the 4 x 4 matrix that takes a point of the reference to where it lies in `frame`.

        A blank frame gets the identity.
        """
        smoothed, to_voxels, matrix = smooth(frame, self._sigma).data, np.linalg.inv(frame.affine), np.eye(4)
        for _ in range(_MAX_STEPS):
            step = _project(
                smoothed, np.float32(to_voxels @ matrix), self._points, self._values, self._solver
            )
            if np.isnan(step).any():
                return np.eye(4)
            matrix = matrix @ self._undo(step.astype(float))
            if np.abs(step).max() < _TOLERANCE_MM:
                break
        return matrix

    def distance(self, first: np.ndarray, second: np.ndarray) -> float:
        """Measure the movement between two of `locate`'s matrices as FD does, in mm."""
        change = second - first
        turns = (change[:3, :3] @ first[:3, :3].T)[[2, 0, 1], [1, 2, 0]]
        return float(np.abs(change[:3] @ [*self.centre, 1]).sum() + HEAD_RADIUS_MM * np.abs(turns).sum())


def motion_parameters(matrices: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Turn `locate`'s matrices into (frames, 6) movements of the head since the first frame.

    First the shift of `centre` (a point of the reference) in mm, then the turns in radians about the world's
    x, y and z axes, applied in that order.
    """
    places = np.array([apply_affine(matrix, centre) for matrix in matrices])
    turns = Rotation.from_matrix(matrices[:, :3, :3] @ matrices[0, :3, :3].T)
    return np.column_stack([places - places[0], turns.as_euler("xyz")])
