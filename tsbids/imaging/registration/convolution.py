"""Separable convolution of 3D arrays, several times faster than scipy.ndimage's."""

from collections.abc import Callable, Sequence

import numpy as np

from tsbids.compute.gathers import LANES, load_part, store_part
from tsbids.compute.kernels import kernel
from tsbids.compute.simd import broadcast_wide, lane_count, load_wide, splat, store
from tsbids.compute.threads import thread_count, thread_map

_LARGE_VOXELS = 300_000


def for_kernel(data: np.ndarray) -> np.ndarray:
    """`data` as the one type of array for which the kernels are compiled: float32, C-ordered, writable."""
    data = np.asarray(data)
    if data.ndim < 3 or data.size < _LARGE_VOXELS or abs(data.strides[-1]) == data.itemsize:
        return np.require(data, np.float32, ["C", "W", "E"])
    # A large volume is transposed several times faster plane by plane, since a plane stays in the cache.
    copy, axis = np.empty(data.shape, np.float32), -3 if abs(data.strides[-2]) == data.itemsize else -2
    for target, source in zip(np.moveaxis(copy, axis, 0), np.moveaxis(data, axis, 0), strict=True):
        target[...] = source
    return copy


def over_slabs(function: Callable[[int, int], None], shape: Sequence[int]) -> None:
    """Call `function(first, last)` on ranges of the first axis. Its results must not depend on the split."""
    slabs = thread_count() if np.prod(shape) >= _LARGE_VOXELS else 1
    edges = [shape[0] * slab // slabs for slab in range(slabs + 1)]
    thread_map(lambda slab: function(edges[slab], edges[slab + 1]), range(slabs))


@kernel
def reflect(index: int, size: int) -> int:
    """The index that mirrors `index` into 0..size-1, about the outer faces of the end voxels."""
    while index < 0 or index >= size:
        index = -1 - index if index < 0 else 2 * size - 1 - index
    return index


@kernel(allocates=False)
def _sum_pairs(source: np.ndarray, starts: np.ndarray, taps: np.ndarray, out: np.ndarray) -> None:
    """`out` = the sum over taps of each tap times the two stretches of `source` that begin at its `starts`.

    `source`, `taps` and `out` are single rows, and `starts` is (taps, 2). Sums stay in registers throughout.
    """
    lanes, size = 2 * lane_count(out), out.shape[1]
    whole = size - size % (2 * lanes)
    for n in range(0, whole, 2 * lanes):
        first = second = broadcast_wide(taps, 0, 0) * 0
        for tap in range(taps.shape[1]):
            weight, left, right = broadcast_wide(taps, 0, tap), starts[tap, 0] + n, starts[tap, 1] + n
            first += weight * (load_wide(source, 0, left) + load_wide(source, 0, right))
            second += weight * (load_wide(source, 0, left + lanes) + load_wide(source, 0, right + lanes))
        store(out, 0, n, first)
        store(out, 0, n + lanes, second)
    for n in range(whole, size, LANES):
        rest = splat(np.float32(0))
        for tap in range(taps.shape[1]):
            rest += taps[0, tap] * (
                load_part(source[0], starts[tap, 0] + n) + load_part(source[0], starts[tap, 1] + n)
            )
        store_part(out[0], n, rest)


@kernel
def _starts_around(centre: int, taps: int, stride: int) -> np.ndarray:
    starts = np.empty((taps, 2), np.int64)
    for tap in range(taps):
        starts[tap, 0], starts[tap, 1] = (centre - tap) * stride, (centre + tap) * stride
    return starts


@kernel(fastmath=True)
def _convolve(
    data: np.ndarray,
    taps_i: np.ndarray,
    taps_j: np.ndarray,
    taps_k: np.ndarray,
    first: int,
    last: int,
    out: np.ndarray,
) -> None:
    # Each plane is padded and flattened, so that all three passes are long loops that vectorise.
    planes, rows, columns = data.shape
    pad_j, pad_k = taps_j.size - 1, taps_k.size - 1
    width = columns + 2 * pad_k
    flat = data.reshape(1, data.size)
    source_row = np.empty(rows + 2 * pad_j, np.uint64)
    source_column = np.empty(width, np.uint64)
    for j in range(source_row.size):
        source_row[j] = reflect(j - pad_j, rows) * columns
    for k in range(width):
        source_column[k] = reflect(k - pad_k, columns)
    along_i = np.empty((1, rows * columns), np.float32)
    padded = np.empty((1, source_row.size * width), np.float32)
    along_j = np.empty((1, rows * width), np.float32)
    along_k = np.empty((1, rows * width - 2 * pad_k), np.float32)
    starts_i = np.empty((taps_i.size, 2), np.int64)
    starts_j, starts_k = _starts_around(pad_j, taps_j.size, width), _starts_around(pad_k, taps_k.size, 1)
    for i in range(first, last):
        for tap in range(taps_i.size):
            starts_i[tap, 0] = reflect(i - tap, planes) * rows * columns
            starts_i[tap, 1] = reflect(i + tap, planes) * rows * columns
        _sum_pairs(flat, starts_i, taps_i.reshape(1, -1), along_i)
        for j in range(source_row.size):
            start, source = np.uint64(j * width), source_row[j]
            middle, end = start + np.uint64(pad_k), np.uint64(pad_k + columns)
            for k in range(np.uint64(columns)):
                padded[0, middle + k] = along_i[0, source + k]
            for k in range(np.uint64(pad_k)):
                padded[0, start + k] = along_i[0, source + source_column[k]]
                padded[0, start + end + k] = along_i[0, source + source_column[end + k]]
        _sum_pairs(padded, starts_j, taps_j.reshape(1, -1), along_j)
        _sum_pairs(along_j, starts_k, taps_k.reshape(1, -1), along_k)
        for j in range(rows):
            for k in range(np.uint64(columns)):
                out[i, j, k] = along_k[0, np.uint64(j * width) + k]


def convolve(data: np.ndarray, taps: Sequence[np.ndarray]) -> np.ndarray:
    """Filter the last three axes of `data`, mirrored at its edges, as float32.

    `taps` holds one symmetric filter for each of those axes, given from its centre outwards.
    """
    data = for_kernel(data)
    out = np.empty_like(data)
    # The kernel adds taps in pairs, and the centre is its own partner.
    halves = [np.concatenate([side[:1] / 2, side[1:]]).astype(np.float32) for side in taps]

    def filter_slab(first: int, last: int) -> None:
        for channel in np.ndindex(data.shape[:-3]):
            _convolve(data[channel], *halves, first, last, out[channel])

    over_slabs(filter_slab, data.shape[-3:])
    return out


def gaussian_taps(sigma: float) -> np.ndarray:
    """Half a Gaussian of `sigma` voxels, cut at three sigma, as `convolve` takes it."""
    taps = np.exp(-0.5 * (np.arange(int(3 * sigma + 0.5) + 1) / max(sigma, 1e-3)) ** 2)
    return taps / (2 * taps.sum() - taps[0])


def blur(data: np.ndarray, sigma: float | np.ndarray) -> np.ndarray:
    """Gaussian smoothing of the last three axes; `sigma` is in voxels, one value or three."""
    return convolve(data, [gaussian_taps(width) for width in np.broadcast_to(sigma, 3)])
