"""The cost of a linear registration: how well, patch by patch, the fixed image predicts the moving one.

In each patch the moving values are regressed on the fixed ones, so a bias field does not matter; with a
squared term, nor does the contrast. A patch costs log(1 - R2), the Gaussian mutual information negated, so
patches that cannot be matched (artefacts, tissue that only one image shows) count for little.
"""

from dataclasses import dataclass

import numpy as np

from tsbids.compute.gathers import LANES, load_part, load_points, store_part
from tsbids.compute.kernels import kernel
from tsbids.compute.simd import splat, total, where_less
from tsbids.imaging.registration.filters import bounding_box, crop, regrid, smooth
from tsbids.imaging.registration.interpolation import move, trilinear
from tsbids.imaging.registration.resampling import apply_matrix, sample, within
from tsbids.volume import Volume

_SIDE = 5
"""Points along each edge of a patch."""
_FEWEST_POINTS = 25
_BEST_R2 = 0.98
"""Keeps a perfect patch from outweighing all others."""


@dataclass(frozen=True)
class Tiling:
    """Where patches lie. Arrays are (patches, points), with a last axis of 3 for `points`."""

    spacing: float
    points: np.ndarray
    usable: np.ndarray


@dataclass(frozen=True)
class Patches(Tiling):
    """A fixed image at one scale."""

    values: np.ndarray


def at_scale(volume: Volume, spacing: float) -> Volume:
    """`volume` smoothed for sampling every `spacing` mm, and enough for trilinear sampling to be unbiased."""
    return smooth(volume, np.maximum(spacing / 2, 0.8 * volume.voxel_size))


def clear_of_edges(volume: Volume, voxels: np.ndarray, spacing: float) -> np.ndarray:
    """Near its edges a smoothed image is partly mirrored, and that part does not move with the head."""
    margin = np.minimum(0.5 + spacing / 2 / volume.voxel_size, np.divide(volume.shape, 4))
    return within(volume.shape, voxels, margin)


def tile(fixed: Volume, mask: Volume | None, spacing: float) -> Tiling:
    """Cover the mask with patches. Only the grid of `fixed` matters."""
    region = fixed if mask is None or not mask.data.any() else crop(mask, bounding_box(mask))
    lattice = regrid(region, spacing)
    counts = -(-np.array(lattice.shape) // _SIDE)
    corners = np.indices(counts).reshape(3, -1, 1) * _SIDE
    offsets = np.indices((_SIDE,) * 3).reshape(3, 1, -1)
    indices = np.moveaxis(corners + offsets, 0, -1) - (counts * _SIDE - lattice.shape) / 2
    # Points off the voxel grid keep interpolation from favouring shifts by whole voxels.
    points = apply_matrix(
        lattice.affine, indices + np.random.default_rng(0).uniform(-0.5, 0.5, indices.shape)
    )
    usable = clear_of_edges(fixed, apply_matrix(np.linalg.inv(fixed.affine), points), spacing)
    if mask is not None:
        usable &= sample(mask, points, "nearest") > 0
    filled = usable.sum(axis=1) >= _FEWEST_POINTS
    return Tiling(spacing, points[filled], usable[filled])


def choose_patches(fixed: Volume, tiling: Tiling, limit: int) -> Patches:
    """Keep up to `limit` of the patches in which `fixed` has the most contrast."""
    spacing, points, usable = tiling.spacing, tiling.points, tiling.usable
    values = sample(at_scale(fixed, spacing), points)
    contrast = _contrast(values, usable)
    best = np.argsort(-contrast, kind="stable")[:limit]
    best = np.sort(best[contrast[best] > 0.02 * contrast.max(initial=0)])
    return Patches(spacing, points[best], usable[best], values[best])


@kernel(fastmath=True)
def _contrast(values: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Measure each patch's root sum of squares about the mean of its usable values."""
    contrast = np.empty(len(values))
    for patch in range(len(values)):
        count, summed, squares = 0.0, 0.0, 0.0
        for n in range(values.shape[1]):
            value = np.float64(values[patch, n]) * usable[patch, n]
            count, summed, squares = count + usable[patch, n], summed + value, squares + value * value
        contrast[patch] = np.sqrt(max(squares - summed * summed / count, 0.0))
    return contrast


@kernel(allocates=False, forceinline=True)
def _dot(first: np.ndarray, second: np.ndarray) -> np.float32:
    products = splat(np.float32(0))
    for n in range(0, first.size, LANES):
        products += load_part(first, n) * load_part(second, n)
    return total(products)


@kernel(allocates=False, forceinline=True)
def _remove(values: np.ndarray, unit: np.ndarray) -> np.float32:
    """Take from `values` its part along a unit vector, and return the size of that part."""
    size = _dot(values, unit)
    for n in range(0, values.size, LANES):
        store_part(values, n, load_part(values, n) - size * load_part(unit, n))
    return size


@kernel(fastmath=True)
def build_regressors(values: np.ndarray, usable: np.ndarray, terms: int) -> np.ndarray:
    """Orthonormal powers of the usable fixed values, from the 0th: (patches, terms, points)."""
    regressors = np.zeros((len(values), terms, values.shape[1]), np.float32)
    for patch in range(len(values)):
        count = 0
        for n in range(values.shape[1]):
            count += usable[patch, n]
        for term in range(terms if count >= _FEWEST_POINTS else 0):
            row = regressors[patch, term]
            for n in range(row.size):
                if usable[patch, n]:
                    row[n] = (
                        1 if term == 0 else values[patch, n] if term == 1 else regressors[patch, 1, n] ** 2
                    )
            before = _dot(row, row)
            for earlier in range(term):
                _remove(row, regressors[patch, earlier])
            left = _dot(row, row)
            scale = 1 / np.sqrt(left) if left > 1e-8 * before else 0.0
            for n in range(row.size):
                row[n] *= scale
    return regressors


@kernel(fastmath=True)
def evaluate(
    data: np.ndarray,
    to_voxels: np.ndarray,
    points: np.ndarray,
    regressors: np.ndarray,
    flat_variance: float,
    order: int,
) -> tuple:
    """The cost, and the sums over points of R2 and of 1, then the cost's gradient and Hessian up to `order`.

    Derivatives are by the 12 entries of `to_voxels`, which takes `points` into `data`; the Hessian is
    Gauss-Newton's. With two regressors (the same contrast) only a positive correlation counts.
    """
    terms, size = regressors.shape[1:]
    cost, explained_points, counted_points = 0.0, 0.0, 0.0
    gradient, hessian = np.zeros(12), np.zeros((12, 12))
    read, jacobian = np.empty((7, size), np.float32), np.empty((12, size), np.float32)
    centred, slopes, where = read[0], read[1:4], read[4:]
    residual, zero = np.empty(size, np.float32), splat(np.float32(0))
    for patch in range(len(points)):
        constant, count = regressors[patch, 0], 0
        for n in range(size):
            count += constant[n] > 0
        if count == 0:
            continue
        for n in range(0, size, LANES):
            x, y, z = load_points(points[patch], n)
            i, j, k = move(to_voxels, x, y, z)
            value, slope_i, slope_j, slope_k = trilinear(data, i, j, k)
            for row, found in enumerate((value, slope_i, slope_j, slope_k, x, y, z)):
                store_part(read[row], n, where_less(zero, load_part(constant, n), found, zero))
        counted_points += count
        _remove(centred, constant)
        if terms == 2 and _dot(centred, regressors[patch, 1]) <= 0:
            continue
        variance, explained = _dot(centred, centred) + count * flat_variance, 0.0
        for n in range(size):
            residual[n] = centred[n]
        for term in range(1, terms):
            explained += _remove(residual, regressors[patch, term]) ** 2
        r2 = min(explained / variance, 1.0)
        cost += count * np.log(1 - _BEST_R2 * r2)
        explained_points += count * r2
        if order == 0:
            continue
        weight = 2 * count * _BEST_R2 / ((1 - _BEST_R2 * r2) * variance)
        for n in range(size):
            residual[n] -= np.float32(1 - r2) * centred[n]
        for axis in range(3):
            for n in range(0, size, LANES):
                slope = load_part(slopes[axis], n)
                for coordinate in range(3):
                    store_part(jacobian[4 * axis + coordinate], n, slope * load_part(where[coordinate], n))
                store_part(jacobian[4 * axis + 3], n, slope)
        for entry in range(12):
            gradient[entry] += weight * _dot(jacobian[entry], residual)
            if order == 2:
                for term in range(terms):
                    _remove(jacobian[entry], regressors[patch, term])
                for other in range(entry + 1):
                    hessian[entry, other] += weight * r2 * _dot(jacobian[entry], jacobian[other])
                    hessian[other, entry] = hessian[entry, other]
    return cost, explained_points, counted_points, gradient, hessian
