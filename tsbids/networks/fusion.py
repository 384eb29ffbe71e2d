"""Similarity network fusion of one person's thresholded networks, as the SNF toolbox computes it."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from tsbids.compute.kernels import kernel
from tsbids.compute.simd import PADDING, broadcast_wide, load_wide, padded_rows, padded_size, store
from tsbids.networks.thresholds import edge_weights, threshold
from tsbids.settings.graph import GraphSettings

__all__ = ["fuse_thresholds"]

_STRIP = PADDING
"""Matrices are held as (strips, rows, columns of a strip), since a strip of two vectors' width stays in the
first-level cache while every row draws on it. Of a symmetric one, only the lower half is kept up to date."""


def fuse_thresholds(correlations: np.ndarray, settings: GraphSettings = GraphSettings()) -> np.ndarray:  # noqa: B008
    """Threshold one person's correlations at every sparsity, and fuse the networks into one.

    Parameters
    ----------
    correlations
        (regions, regions), signed and symmetric.
    settings
        The sparsities, which edges count, and the fusion's neighbours and stopping rule.

    Returns
    -------
    numpy.ndarray
        (regions, regions), symmetric, with a zero diagonal and weights from 0 to 1.

    References
    ----------
    Wang et al. 2014, Nature Methods 11:333-337.
    """
    layers = threshold(edge_weights(correlations, settings.edges), settings.sparsities)
    rounds = fusion_rounds(layers, settings.fusion_neighbours)
    if settings.fusion_rounds is None:
        changes = itertools.pairwise(rounds)
        fused = next(new for old, new in changes if np.linalg.norm(new - old) <= settings.fusion_tolerance)
    else:
        fused = next(itertools.islice(rounds, settings.fusion_rounds, None))
    between = ~np.eye(len(fused), dtype=bool)
    lowest, spread = fused[between].min(), np.ptp(fused[between])
    return np.where(between, (fused - lowest) / (spread or 1), 0)


def fusion_rounds(layers: Sequence[np.ndarray], neighbours: int) -> Iterator[np.ndarray]:
    """The unscaled fused network after 0, 1, 2... rounds. `layers` have a zero diagonal."""
    size = len(layers[0])
    identity, width = np.eye(size), padded_size(size)
    states, scratch = (
        padded_rows(count * width**2 // _STRIP, _STRIP).reshape(count, -1, width, _STRIP)
        for count in (len(layers), 3)
    )
    guides, square = [], np.zeros((width, width))
    for layer, state in zip(layers, states, strict=True):
        # The unit diagonal gives an isolated node a row that can be scaled.
        square[:size, :size] = _symmetric_shares(layer + identity)
        state[:] = square.reshape(width, -1, _STRIP).swapaxes(0, 1)
        guides.append(_strongest(square[:size, :size], neighbours))
    nearest, shares = map(np.stack, zip(*guides, strict=True))
    summed, is_lower = states.sum(axis=0), np.tri(size, dtype=bool)
    while True:
        lower = summed.swapaxes(0, 1).reshape(width, width)[:size, :size]
        yield _symmetric_shares(np.where(is_lower, lower, lower.T)) + identity / 2
        summed = _diffuse(states, summed, nearest, shares, scratch)


def _symmetric_shares(matrix: np.ndarray) -> np.ndarray:
    shares = matrix / (2 * matrix.sum(axis=1, keepdims=True))
    return shares + shares.T


def _strongest(state: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The columns of each row's largest entries, the first among ties, and their shares of their sum."""
    count = min(count, len(state))
    least = np.partition(state, -count, axis=1)[:, [-count]]
    above, tied = state > least, state == least
    chosen = above | tied & (tied.cumsum(axis=1) <= count - above.sum(axis=1, keepdims=True))
    entries = state[chosen].reshape(-1, count)
    columns = chosen.nonzero()[1].reshape(-1, count).astype(np.uint16)
    return columns, entries / entries.sum(axis=1, keepdims=True)


@kernel
def _diffuse(
    states: np.ndarray, summed: np.ndarray, nearest: np.ndarray, shares: np.ndarray, scratch: np.ndarray
) -> np.ndarray:
    """One round in place: each layer's P becomes S (mean of the other P) S' + I. Returns the new sum of P."""
    layer_count, size, _ = nearest.shape
    others, transposed, product = scratch[0], scratch[1], scratch[2, 0]
    new_sum, scale = np.zeros_like(summed), 1 / (layer_count - 1)
    for layer in range(layer_count):
        state = states[layer]
        for strip in range(len(state)):
            first = strip * _STRIP
            for row in range(np.uint64(first), np.uint64(state.shape[1])):
                for column in range(_STRIP):
                    others[strip, row, column] = (
                        summed[strip, row, column] - state[strip, row, column]
                    ) * scale
            _transpose(others[strip], others, strip, strip + 1)
            _sparse_product(nearest[layer], shares[layer], others[strip], 0, product)
            _transpose(product, transposed, strip, 0)
        for strip in range(len(state)):
            first = strip * _STRIP
            _sparse_product(nearest[layer], shares[layer], transposed[strip], first, state[strip])
            for column in range(min(_STRIP, size - first)):
                state[strip, first + column, column] += 1
            for row in range(np.uint64(first), np.uint64(size)):
                for column in range(_STRIP):
                    new_sum[strip, row, column] += state[strip, row, column]
    return new_sum


@kernel(allocates=False)
def _transpose(strip: np.ndarray, matrix: np.ndarray, place: int, first: int) -> None:
    """Write the strip of columns at `place` as rows of `matrix`, in its strips from `first` on."""
    for block in range(np.uint64(first), np.uint64(len(matrix))):
        source, target = strip[block * _STRIP :], matrix[block, place * _STRIP :]
        for column in range(_STRIP):
            for row in range(_STRIP):
                target[column, row] = source[row, column]


@kernel(allocates=False)
def _sparse_product(
    nearest: np.ndarray, shares: np.ndarray, strip: np.ndarray, first: int, product: np.ndarray
) -> None:
    """S @ `strip` from the row `first` on, where row i of S holds `shares[i]` in the columns `nearest[i]`."""
    size, neighbours = nearest.shape
    for row in range(np.uint64(first), np.uint64(size)):
        summed = broadcast_wide(shares, row, 0) * load_wide(strip, nearest[row, 0], 0)
        for rank in range(np.uint64(1), np.uint64(neighbours)):
            summed += broadcast_wide(shares, row, rank) * load_wide(strip, nearest[row, rank], 0)
        store(product, row, 0, summed)
