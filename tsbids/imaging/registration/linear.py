"""Rigid and affine registration, coarse to fine, by quasi-Newton steps on the cost in `patches`."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Literal

import numpy as np
from nibabel.affines import from_matvec
from scipy.linalg import expm

from tsbids.imaging.registration import patches
from tsbids.imaging.registration.interpolation import for_trilinear
from tsbids.imaging.registration.resampling import apply_matrix
from tsbids.volume import Volume

Model = Literal["rigid", "similarity", "affine"]
Contrast = Literal["same", "different"]

_HEAD_RADIUS_MM = 60.0
_TOLERANCE = 1e-3
"""A level ends with a step that moves the head by less than this share of its spacing."""


def model_generators(model: Model) -> np.ndarray:
    """The directions (n, 4, 4) in which a matrix of this model can change."""
    entries = np.eye(16).reshape(4, 4, 4, 4)
    if model == "affine":
        return entries[:3].reshape(12, 4, 4)
    rigid = [*entries[:3, 3], *(entries[a, b] - entries[b, a] for a, b in ((0, 1), (0, 2), (1, 2)))]
    return np.array(rigid if model == "rigid" else [*rigid, np.diag([1.0, 1, 1, 0])])


@dataclass(frozen=True, eq=False)
class LinearFit:
    matrix: np.ndarray
    """Fixed world to moving world."""
    score: float
    """Mean local R2 where the images overlap, from 0 to 1."""
    overlap: float
    """The share of the fixed image's points that the moving image covers."""
    information: float
    """The cost negated, per point of the fixed image: the figure by which to rank fits."""


class Level:
    """One scale of the fixed image, and the optimiser that works on it."""

    def __init__(self, chosen: patches.Patches, model: Model | np.ndarray, contrast: Contrast) -> None:
        self.patches = chosen
        self.terms = 2 if contrast == "same" else 3
        self.total = max(int(chosen.usable.sum()), 1)
        self.centre = chosen.usable.ravel() / self.total @ chosen.points.reshape(-1, 3)
        # Steps are taken about the centre, in units that move the head's surface by about a millimetre.
        self.points = apply_matrix(from_matvec(np.eye(3), -self.centre), chosen.points)
        self.to_world = from_matvec(np.eye(3), self.centre)
        generators = model_generators(model) if isinstance(model, str) else model
        reach = np.linalg.norm(generators * [*[_HEAD_RADIUS_MM] * 3, 1], axis=(1, 2), keepdims=True)
        self.generators = generators / reach

    def prepare(self, moving: Volume) -> Volume:
        """`moving` as `optimise` needs it: smoothed, and scaled to a mean square of 1."""
        smoothed = for_trilinear(patches.at_scale(moving, self.patches.spacing).data)
        smoothed /= np.sqrt(np.square(smoothed[::2, ::2, ::2], dtype=float).mean()) or 1.0
        return moving.with_data(smoothed)

    def optimise(self, moving: Volume, start: np.ndarray, steps: int = 30) -> LinearFit:
        """Improve `start` by up to `steps` steps; with none, only score it."""
        to_voxels = np.linalg.solve(moving.affine, start @ self.to_world)
        # The points are chosen once: a cost whose points come and go is not smooth.
        covered = patches.clear_of_edges(moving, apply_matrix(to_voxels, self.points), self.patches.spacing)
        regressors = patches.build_regressors(self.patches.values, self.patches.usable & covered, self.terms)

        def evaluate(matrix: np.ndarray, order: int) -> tuple:
            *sums, gradient, hessian = patches.evaluate(
                moving.data, matrix.astype(np.float32), self.points, regressors, 1e-6, order
            )
            directions = (matrix @ self.generators)[:, :3].reshape(-1, 12)
            return sums, directions @ gradient, directions @ hessian @ directions.T

        sums, gradient, hessian = evaluate(to_voxels, 2 if steps else 0)
        spacing, damping = self.patches.spacing, 1e-4 * np.trace(hessian) / len(hessian)
        hessian += damping * np.eye(len(hessian))
        for _ in range(steps if damping > 0 else 0):
            step = -np.linalg.solve(hessian, gradient)
            step /= max(1.0, float(np.linalg.norm(step)) / spacing)
            while np.linalg.norm(step) > _TOLERANCE * spacing:
                trial = to_voxels @ expm(np.tensordot(step, self.generators, 1))
                trial_sums, trial_gradient, _ = evaluate(trial, 1)
                if trial_sums[0] < sums[0]:
                    break
                step /= 3
            else:
                break
            hessian = _updated_hessian(hessian, step, trial_gradient - gradient)
            to_voxels, sums, gradient = trial, trial_sums, trial_gradient
        cost, explained, counted = sums
        matrix = moving.affine @ to_voxels @ np.linalg.inv(self.to_world)
        return LinearFit(matrix, explained / max(counted, 1), counted / self.total, -cost / self.total)


def _updated_hessian(hessian: np.ndarray, step: np.ndarray, change: np.ndarray) -> np.ndarray:
    """BFGS with Powell's damping, given the change in the gradient over a step.

    Gauss-Newton counts noise and unshared detail as curvature, so its estimate is also scaled down.
    """
    expected = hessian @ step
    ratio = (step @ change) / (step @ expected)
    if ratio < 0.2:
        change = expected + 0.8 / (1 - ratio) * (change - expected)
    others = hessian - np.outer(expected, expected) / (step @ expected)
    return np.clip(ratio, 0.5, 1) * others + np.outer(change, change) / (step @ change)


class LinearRegistration:
    """A fixed image, prepared once for any number of moving ones. `fit` may be called from several threads.

    `mask` limits the fixed image's points, which lie `spacings` mm apart at successive levels, in up to
    `max_patches` patches. `model` may be generators (n, 4, 4) of the motion, about the centre of the points.
    """

    def __init__(
        self,
        fixed: Volume,
        mask: Volume | None = None,
        *,
        model: Model | np.ndarray = "rigid",
        contrast: Contrast = "same",
        spacings: Sequence[float] = (8, 4, 2),
        max_patches: int = 500,
    ) -> None:
        self._tilings = [patches.tile(fixed, mask, spacing) for spacing in spacings]
        self._model, self._contrast, self._max_patches = model, contrast, max_patches
        self.levels = self._levels(fixed)

    def _levels(self, fixed: Volume) -> list[Level]:
        chosen = (patches.choose_patches(fixed, tiling, self._max_patches) for tiling in self._tilings)
        return [Level(each, self._model, self._contrast) for each in chosen]

    def with_fixed(self, fixed: Volume) -> LinearRegistration:
        """Make the same registration for another fixed image on the same grid, which is quicker."""
        other = copy(self)
        other.levels = self._levels(fixed)
        return other

    def fit(self, moving: Volume, start: np.ndarray | None = None) -> LinearFit:
        """A blank image, or one out of reach, keeps `start` (by default the identity) and scores 0."""
        matrix = np.eye(4) if start is None else start
        for level in self.levels:
            fit = level.optimise(level.prepare(moving), matrix)
            matrix = fit.matrix
        return fit
