"""Clustering and path length of null networks.

Nulls are measured in single precision. That errs by about 1e-7, where a mean of 100 varies by 1e-5 or more.
"""

from typing import Any, Literal

import numpy as np

from tsbids.compute.kernels import kernel
from tsbids.compute.simd import PADDING, broadcast, lane_count, load, padded, padded_rows, splat, store, total
from tsbids.networks.paths import efficiency, relax
from tsbids.networks.rewiring import rewire, shuffle

NullModel = Literal["rewire", "permute"]


def triangle_shares(weights: np.ndarray) -> np.ndarray:
    """What a triangle of unit intensity adds to each node's clustering: 1 over its pairs of neighbours."""
    degrees = np.count_nonzero(weights, axis=1)
    return np.divide(2, degrees * (degrees - 1), out=np.zeros(len(weights)), where=degrees > 1)


def measure_nulls(
    weights: np.ndarray, model: NullModel, count: int, swaps_per_edge: int, seed: np.random.SeedSequence
) -> tuple[np.ndarray, np.ndarray]:
    """Cp and Lp of `count` null networks, each (count,). `weights` must have an edge.

    "rewire" attempts Maslov-Sneppen swaps, in which weights travel with their edges. "permute" shuffles the
    weights over the edges, for networks too complete to rewire. Both keep each node's number of neighbours.
    """
    size = len(weights)
    edges = np.argwhere(np.tril(weights, -1)).astype(np.uint16, order="C")
    strongest = weights.max()
    # Floored so that sums of lengths stay finite in single precision.
    relative = np.maximum(weights[edges[:, 0], edges[:, 1]] / strongest, 1e-30)
    intensities = np.cbrt(relative).astype(np.float32)
    shares = padded_rows(1, size + PADDING, np.float32)
    shares[0, :size] = triangle_shares(weights)
    linked = (np.tril(weights > 0) | np.eye(size, dtype=bool)).ravel()
    attempts = swaps_per_edge * len(edges) if model == "rewire" else 0
    scratch, states = padded(2, size, np.float32), seed.generate_state(count, np.uint64)
    clustering, efficiencies = _measure_nulls(
        size, edges, intensities, linked, shares, attempts, states, scratch
    )
    return clustering, 1 / (efficiencies * strongest)


@kernel
def _measure_nulls(
    size: int,
    edges: np.ndarray,
    intensities: np.ndarray,
    linked: np.ndarray,
    shares: np.ndarray,
    attempts: int,
    states: np.ndarray,
    scratch: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Without `attempts`, the edges are shuffled. One matrix holds a null's intensities, then its lengths."""
    matrix, panel, lanes = scratch[0], scratch[1], lane_count(shares)
    clustering, efficiencies = np.empty(len(states)), np.empty(len(states))
    pivots = np.arange(size)
    for null in range(len(states)):
        moved = edges.copy()
        if attempts:
            rewire(moved, linked.copy(), size, attempts, states[null])
        else:
            shuffle(moved, states[null])
        for row in range(size):
            for column in range(0, row + 1, lanes):
                store(matrix, row, column, splat(np.float32(0)))
        for edge in range(len(moved)):
            matrix[moved[edge, 0], moved[edge, 1]] = intensities[edge]
        clustering[null] = _summed_clustering(matrix, moved, intensities, shares) / size
        for row in range(size):
            for column in range(0, row + 1, lanes):
                root = load(matrix, row, column)
                store(matrix, row, column, splat(np.float32(1)) / (root * root * root))
            matrix[row, row] = 0
        relax(matrix, size, pivots, panel)
        efficiencies[null] = efficiency(matrix, size)
    return clustering, efficiencies


@kernel
def _summed_clustering(
    matrix: np.ndarray, edges: np.ndarray, intensities: np.ndarray, shares: np.ndarray
) -> float:
    """The sum over nodes, from a lower-triangular matrix: a triangle is met once, at its highest edge.

    Third nodes are taken a vector at a time, so that strip of the matrix stays in the first-level cache.
    """
    lanes = lane_count(matrix)
    # A counting sort by the strip of the lower node: a strip concerns only the edges from its start on.
    starts = np.zeros(len(matrix) // lanes + 2, np.int64)
    for edge in range(len(edges)):
        starts[edges[edge, 1] // lanes + 2] += 1
    for strip in range(2, len(starts)):
        starts[strip] += starts[strip - 1]
    # Edges are taken in pairs, so a blank one follows the last.
    ends, factors = np.empty((len(edges) + 1, 2), np.uint16), np.empty((len(edges) + 1, 2), np.float32)
    ends[-1], factors[-1] = 0, 0
    for edge in range(len(edges)):
        high, low = edges[edge, 0], edges[edge, 1]
        place = np.uint64(starts[low // lanes + 1])
        starts[low // lanes + 1] += 1
        ends[place, 0], ends[place, 1], factors[place, 0] = high, low, intensities[edge]
        factors[place, 1] = intensities[edge] * (shares[0, high] + shares[0, low])
    summed = 0.0
    for strip in range(len(starts) - 2):
        third = strip * lanes
        at_third = load(shares, 0, third)
        # Short runs keep the single-precision sums accurate.
        for first in range(starts[strip], len(edges), 512):
            even = odd = splat(np.float32(0))
            for edge in range(first, min(first + 512, len(edges)), 2):
                even += _triangles(matrix, ends, factors, np.uint64(edge), third, at_third)
                odd += _triangles(matrix, ends, factors, np.uint64(edge + 1), third, at_third)
            summed += total(even + odd)
    return summed


@kernel(allocates=False, forceinline=True)
def _triangles(
    matrix: np.ndarray, ends: np.ndarray, factors: np.ndarray, edge: int, third: int, at_third: Any
) -> Any:
    """What an edge's triangles with a vector of third nodes add to the clustering of their corners."""
    sides = load(matrix, ends[edge, 0], third) * load(matrix, ends[edge, 1], third)
    return sides * (at_third * broadcast(factors, edge, 0) + broadcast(factors, edge, 1))
