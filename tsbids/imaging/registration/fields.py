"""Kernels on displacement fields of shape (3, i, j, k), in voxels of their own grid.

Those that take `first` and `last` fill that range of planes of their output.
"""

from typing import Any

import numpy as np

from tsbids.compute.gathers import LANES, count_from, load_part, store_part
from tsbids.compute.kernels import kernel
from tsbids.compute.simd import largest, maximum, root, splat, where_less
from tsbids.imaging.registration.interpolation import move, trilinear

_INVERSE_TOLERANCE = 2e-3
_INVERSE_STEPS = 60


@kernel(allocates=False, forceinline=True)
def _load(field: np.ndarray, i: int, j: int, k: int) -> tuple:
    return load_part(field[0, i, j], k), load_part(field[1, i, j], k), load_part(field[2, i, j], k)


@kernel(allocates=False, forceinline=True)
def _store(field: np.ndarray, i: int, j: int, k: int, vectors: tuple) -> None:
    for axis, vector in enumerate(vectors):
        store_part(field[axis, i, j], k, vector)


@kernel(allocates=False, forceinline=True)
def _followed_by(field: np.ndarray, i: int, j: int, k: int, a: Any, b: Any, c: Any) -> tuple:
    """The displacement `a, b, c` of a vector of voxels, and then that of `field` where they arrive."""
    x, y, z = i + a, j + b, count_from(k) + c
    return (
        a + trilinear(field[0], x, y, z)[0],
        b + trilinear(field[1], x, y, z)[0],
        c + trilinear(field[2], x, y, z)[0],
    )


@kernel(allocates=False)
def warp(
    data: np.ndarray, to_voxels: np.ndarray, field: np.ndarray, out: np.ndarray, first: int, last: int
) -> None:
    """`data` at each voxel of the field, displaced and then taken through `to_voxels`."""
    for i in range(first, last):
        for j in range(out.shape[1]):
            for k in range(0, out.shape[2], LANES):
                a, b, c = _load(field, i, j, k)
                x, y, z = move(to_voxels, i + a, j + b, count_from(k) + c)
                store_part(out[i, j], k, trilinear(data, x, y, z)[0])


@kernel(allocates=False)
def compose(
    field: np.ndarray, step: np.ndarray, longest: float, out: np.ndarray, first: int, last: int
) -> None:
    """The displacement of `step`, softly capped at `longest` voxels, followed by `field`."""
    softness = 1 / longest**2
    for i in range(first, last):
        for j in range(out.shape[2]):
            for k in range(0, out.shape[3], LANES):
                a, b, c = _load(step, i, j, k)
                cap = 1 / root(1 + softness * (a * a + b * b + c * c))
                _store(out, i, j, k, _followed_by(field, i, j, k, a * cap, b * cap, c * cap))


@kernel(allocates=False)
def invert(field: np.ndarray, out: np.ndarray, first: int, last: int) -> None:
    """Solve `out(x) = -field(x + out(x))` by fixed-point steps, shortened whenever the error grows."""
    for i in range(first, last):
        for k in range(0, out.shape[3], LANES):
            a = b = c = splat(np.float32(0))
            for j in range(out.shape[2]):
                rate, previous = splat(np.float32(0.9)), splat(np.float32(np.inf))
                for _ in range(_INVERSE_STEPS):
                    miss_a, miss_b, miss_c = _followed_by(field, i, j, k, a, b, c)
                    error = miss_a * miss_a + miss_b * miss_b + miss_c * miss_c
                    if largest(error) < _INVERSE_TOLERANCE**2:
                        break
                    slower = maximum(0.7 * rate, 0.3)
                    rate = where_less(0.7 * previous, error, slower, rate)
                    a, b, c, previous = a - rate * miss_a, b - rate * miss_b, c - rate * miss_c, error
                _store(out, i, j, k, (a, b, c))


@kernel(fastmath=True, forceinline=True)
def _differences(data: np.ndarray, i: int, j: int, k: int) -> tuple:
    """Between a voxel's two neighbours, along each axis."""
    return (
        data[i + 1, j, k] - data[i - 1, j, k],
        data[i, j + 1, k] - data[i, j - 1, k],
        data[i, j, k + 1] - data[i, j, k - 1],
    )


@kernel(fastmath=True)
def jacobian_determinant(field: np.ndarray) -> np.ndarray:
    """The factor by which each voxel's volume changes, or 1 on the faces. At or below 0 the field folds."""
    x, y, z = field[0], field[1], field[2]
    volume, two = np.ones(x.shape, np.float32), np.float32(2)
    for i in range(1, x.shape[0] - 1):
        for j in range(1, x.shape[1] - 1):
            for k in range(1, x.shape[2] - 1):
                xi, xj, xk = _differences(x, i, j, k)
                yi, yj, yk = _differences(y, i, j, k)
                zi, zj, zk = _differences(z, i, j, k)
                xi, yj, zk = xi + two, yj + two, zk + two
                doubled = xi * (yj * zk - yk * zj) - xj * (yi * zk - yk * zi) + xk * (yi * zj - yj * zi)
                volume[i, j, k] = doubled / np.float32(8)
    return volume
