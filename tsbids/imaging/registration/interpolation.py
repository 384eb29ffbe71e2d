"""Kernels that read a C-ordered 3D array between its voxels. Past its edges they repeat the edge."""

from typing import Any

import numpy as np

from tsbids.compute.gathers import LANES, count_from, load_corners, load_points, store_part
from tsbids.compute.kernels import kernel
from tsbids.compute.simd import floor, load, load_block, maximum, shorter, splat, total
from tsbids.imaging.registration.convolution import convolve, for_kernel, reflect

# Unsigned indices spare numba its test for negative ones, and float32 constants keep sums in float32.
_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)
_POLYNOMIALS = np.array([[-1, 3, -3, 1], [3, -6, 3, 0], [-3, 0, 3, 0], [1, 4, 1, 0]], np.float32)
"""Six times a cubic B-spline's four weights, as polynomials in the position: a row a power, highest first."""
_BLOCK_POLYNOMIALS = np.vstack([np.repeat(_POLYNOMIALS, 4, axis=1), np.tile(_POLYNOMIALS, 4)])


def for_trilinear(data: np.ndarray) -> np.ndarray:
    """`data` as `trilinear` needs it: like `for_kernel`, and two voxels thick along the last three axes."""
    padding = [(0, 0)] * (data.ndim - 3) + [(0, int(size == 1)) for size in data.shape[-3:]]
    return for_kernel(np.pad(data, padding, "edge") if 1 in data.shape[-3:] else data)


@kernel(allocates=False, forceinline=True)
def _cell(positions: Any, size: int) -> tuple:
    """The voxels below a vector of `positions` on one axis, and the shares of those above."""
    positions = shorter(maximum(positions, 0), size - 1)
    below = shorter(floor(positions), size - 2)
    return below, positions - below


@kernel(allocates=False, forceinline=True)
def trilinear(data: np.ndarray, i: Any, j: Any, k: Any) -> tuple:
    """The values at a vector of voxel positions, and their slopes along each axis."""
    i, share_i = _cell(i, data.shape[0])
    j, share_j = _cell(j, data.shape[1])
    k, share_k = _cell(k, data.shape[2])
    at000, at001, at010, at011, at100, at101, at110, at111 = load_corners(data, i, j, k)
    rise00, rise01, rise10, rise11 = at001 - at000, at011 - at010, at101 - at100, at111 - at110
    edge00, edge01 = at000 + share_k * rise00, at010 + share_k * rise01
    edge10, edge11 = at100 + share_k * rise10, at110 + share_k * rise11
    face0, face1 = edge00 + share_j * (edge01 - edge00), edge10 + share_j * (edge11 - edge10)
    rise0, rise1 = rise00 + share_j * (rise01 - rise00), rise10 + share_j * (rise11 - rise10)
    slope_j = edge01 - edge00 + share_i * (edge11 - edge10 - edge01 + edge00)
    return face0 + share_i * (face1 - face0), face1 - face0, slope_j, rise0 + share_i * (rise1 - rise0)


@kernel(allocates=False, fastmath=True, forceinline=True)
def move(matrix: np.ndarray, x: Any, y: Any, z: Any) -> tuple:
    """A vector of points through a float32 affine matrix."""
    return (
        matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2] * z + matrix[0, 3],
        matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2] * z + matrix[1, 3],
        matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2] * z + matrix[2, 3],
    )


@kernel(fastmath=True)
def move_points(matrix: np.ndarray, points: np.ndarray, out: np.ndarray) -> None:
    # Scalars and flat arrays, whose stride is known, let the loop vectorise.
    (a, b, c, d), (e, f, g, h), (i, j, k, m) = matrix[0], matrix[1], matrix[2]
    source, target = points.reshape(-1), out.reshape(-1)
    for n in range(len(points)):
        x, y, z = source[3 * n], source[3 * n + 1], source[3 * n + 2]
        target[3 * n] = a * x + b * y + c * z + d
        target[3 * n + 1] = e * x + f * y + g * z + h
        target[3 * n + 2] = i * x + j * y + k * z + m


@kernel
def find_inside(voxels: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    (low_i, low_j, low_k), (high_i, high_j, high_k) = low, high
    inside, flat = np.empty(len(voxels), np.bool_), voxels.reshape(-1)
    for n in range(len(voxels)):
        i, j, k = flat[3 * n], flat[3 * n + 1], flat[3 * n + 2]
        inside[n] = (low_i <= i) & (i <= high_i) & (low_j <= j) & (j <= high_j) & (low_k <= k) & (k <= high_k)
    return inside


@kernel(allocates=False)
def read_linear(data: np.ndarray, voxels: np.ndarray, out: np.ndarray) -> None:
    for n in range(0, len(voxels), LANES):
        i, j, k = load_points(voxels, n)
        store_part(out, n, trilinear(data, i, j, k)[0])


def spline_coefficients(data: np.ndarray) -> np.ndarray:
    """What `read_cubic` reads. The filter's tail is cut where it is below float32's precision."""
    taps = np.sqrt(3) * (np.sqrt(3) - 2) ** np.arange(11)
    return convolve(data, [taps / (2 * taps.sum() - taps[0])] * 3)


@kernel(fastmath=True, forceinline=True)
def _spline_support(position: Any, size: int) -> tuple:
    """The four voxels that a cubic B-spline draws on along one axis, and six times their weights."""
    position = min(max(position, -_HALF), np.float32(size) - _HALF)
    below = max(min(int(position + _ONE), size), 0) - 1
    after = position - np.float32(below)
    before = _ONE - after
    three, four, six = np.float32(3), np.float32(4), np.float32(6)
    weights = (
        before * before * before,
        four + after * after * (three * after - six),
        four + before * before * (three * before - six),
        after * after * after,
    )
    a, b, c, d = below - 1, below, below + 1, below + 2
    if a < 0 or d >= size:
        a, b, c, d = reflect(a, size), reflect(b, size), reflect(c, size), reflect(d, size)
    return (np.uint64(a), np.uint64(b), np.uint64(c), np.uint64(d)), weights


@kernel(fastmath=True, forceinline=True)
def _weights(polynomial: tuple, position: Any) -> Any:
    """Weigh a block of 4 x 4 voxels around `position` along one axis, by that axis' four vectors."""
    (cubic, square, linear, constant), share = polynomial, splat(position - np.floor(position))
    return ((cubic * share + square) * share + linear) * share + constant


@kernel(fastmath=True)
def read_cubic(coefficients: np.ndarray, voxels: np.ndarray, out: np.ndarray) -> None:
    depth, height, width = coefficients.shape
    lines, terms = coefficients.reshape(depth * height, width), _BLOCK_POLYNOMIALS.copy()
    by_row = load(terms, 0, 0), load(terms, 1, 0), load(terms, 2, 0), load(terms, 3, 0)
    by_column = load(terms, 4, 0), load(terms, 5, 0), load(terms, 6, 0), load(terms, 7, 0)
    for n in range(np.uint64(len(voxels))):
        planes, plane_weights = _spline_support(voxels[n, 0], depth)
        j, k = voxels[n, 1], voxels[n, 2]
        if 1 <= j < height - 2 and 1 <= k < width - 2:
            block = splat(_ZERO)
            for a in range(4):
                line = np.int64(planes[a]) * height + int(j) - 1
                block += splat(plane_weights[a]) * load_block(lines, line, int(k) - 1)
            value = total(block * _weights(by_row, j) * _weights(by_column, k))
        else:
            rows, row_weights = _spline_support(j, height)
            (k0, k1, k2, k3), (w0, w1, w2, w3) = _spline_support(k, width)
            value = _ZERO
            for a in range(4):
                for b in range(4):
                    plane, row = planes[a], rows[b]
                    along_k = coefficients[plane, row, k0] * w0 + coefficients[plane, row, k1] * w1
                    along_k += coefficients[plane, row, k2] * w2 + coefficients[plane, row, k3] * w3
                    value += plane_weights[a] * row_weights[b] * along_k
        out[n] = value * np.float32(1 / 216)


@kernel(fastmath=True, forceinline=True)
def _bracket(position: float, size: int) -> tuple:
    """The voxels below and above `position` on one axis, and the share of the upper one."""
    below = max(min(int(position), size - 2), 0)
    share = min(max(position - np.float32(below), _ZERO), _ONE)
    return np.uint64(below), np.uint64(min(below + 1, size - 1)), share


@kernel(fastmath=True)
def read_label(data: np.ndarray, voxels: np.ndarray, out: np.ndarray) -> None:
    """The label with the largest trilinear share; the lower label on a tie."""
    labels, shares = np.empty(8, np.float32), np.empty(8, np.float32)
    for n in range(len(voxels)):
        i0, i1, share_i = _bracket(voxels[n, 0], data.shape[0])
        j0, j1, share_j = _bracket(voxels[n, 1], data.shape[1])
        k0, k1, share_k = _bracket(voxels[n, 2], data.shape[2])
        best, uniform = data[i0, j0, k0], True
        for corner in range(8):
            label = data[i1 if corner & 4 else i0, j1 if corner & 2 else j0, k1 if corner & 1 else k0]
            labels[corner] = label
            uniform &= label == best
        if not uniform:
            for corner in range(8):
                shares[corner] = (
                    (share_i if corner & 4 else _ONE - share_i)
                    * (share_j if corner & 2 else _ONE - share_j)
                    * (share_k if corner & 1 else _ONE - share_k)
                )
            largest = _ZERO
            for corner in range(8):
                share = _ZERO
                for other in range(8):
                    share += shares[other] if labels[other] == labels[corner] else _ZERO
                if share > largest or (share == largest and labels[corner] < best):
                    best, largest = labels[corner], share
        out[n] = best


@kernel(forceinline=True)
def _nearest(position: float, size: int) -> np.uint64:
    return np.uint64(max(min(int(np.float64(position) + 0.5), size - 1), 0))


@kernel
def read_nearest(data: np.ndarray, voxels: np.ndarray, out: np.ndarray) -> None:
    planes, rows, columns = data.shape
    for n in range(len(voxels)):
        i, j, k = voxels[n, 0], voxels[n, 1], voxels[n, 2]
        out[n] = data[_nearest(i, planes), _nearest(j, rows), _nearest(k, columns)]


@kernel(allocates=False)
def read_moved(data: np.ndarray, matrix: np.ndarray, out: np.ndarray) -> None:
    """Fill the 3D `out` linearly, where the float32 `matrix` takes its voxels to those of `data`."""
    for plane, row in np.ndindex(out.shape[:2]):
        for column in range(0, out.shape[2], LANES):
            i, j, k = move(matrix, np.float32(plane), np.float32(row), count_from(column))
            store_part(out[plane, row], column, trilinear(data, i, j, k)[0])
