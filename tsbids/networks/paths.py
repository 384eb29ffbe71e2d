"""Shortest paths in undirected networks, and the metrics that follow from them.

Distances live in the lower triangle of a `simd.padded` matrix, with infinity where there is no path.
"""

import numpy as np

from tsbids.compute.kernels import kernel
from tsbids.compute.simd import broadcast, lane_count, load, padded, shorter, store

PIVOT_BLOCK = 16
TIE_TOLERANCE = 1e-10
"""Path lengths within this relative difference are equal. Sums of 1/weight rarely tie exactly in floats."""


@kernel(allocates=False)
def relax(distances: np.ndarray, size: int, pivots: np.ndarray, panel: np.ndarray) -> None:
    """Floyd-Warshall steps in place: let paths among the first `size` nodes pass through `pivots`.

    `panel` is scratch of the same kind as `distances`. A block of pivots is brought up to date there, and
    then applied to tiles of four rows that stay in registers for the whole block.
    """
    lanes = lane_count(distances)
    for first in range(0, len(pivots), PIVOT_BLOCK):
        count = min(PIVOT_BLOCK, len(pivots) - first)
        for slot in range(count):
            pivot = pivots[first + slot]
            for column in range(0, pivot + 1, lanes):
                store(panel, slot, column, load(distances, pivot, column))
            for node in range(np.uint64(pivot), np.uint64(size)):
                panel[slot, node] = distances[node, np.uint64(pivot)]
        for slot in range(1, count):
            pivot = pivots[first + slot]
            for column in range(0, size, lanes):
                best = load(panel, slot, column)
                for earlier in range(slot):
                    best = shorter(best, broadcast(panel, earlier, pivot) + load(panel, earlier, column))
                store(panel, slot, column, best)
        for row in range(0, size, 4):
            for column in range(0, row + 4, lanes):
                best0, best1 = load(distances, row, column), load(distances, row + 1, column)
                best2, best3 = load(distances, row + 2, column), load(distances, row + 3, column)
                for slot in range(count):
                    onward = load(panel, slot, column)
                    best0 = shorter(best0, broadcast(panel, slot, row) + onward)
                    best1 = shorter(best1, broadcast(panel, slot, row + 1) + onward)
                    best2 = shorter(best2, broadcast(panel, slot, row + 2) + onward)
                    best3 = shorter(best3, broadcast(panel, slot, row + 3) + onward)
                store(distances, row, column, best0)
                store(distances, row + 1, column, best1)
                store(distances, row + 2, column, best2)
                store(distances, row + 3, column, best3)


@kernel(fastmath={"reassoc"})
def efficiency(distances: np.ndarray, size: int) -> float:
    """The mean of 1/distance over all pairs of the first `size` nodes; 0 without a pair."""
    summed, one = 0.0, distances.dtype.type(1)
    for row in range(1, size):
        row_sum = distances.dtype.type(0)
        for column in range(row):
            row_sum += one / distances[row, column]
        summed += row_sum
    return summed / max(size * (size - 1) // 2, 1)


def edge_lengths(weights: np.ndarray) -> np.ndarray:
    """1/weight, with a zero diagonal: the distances before any pivot."""
    with np.errstate(divide="ignore", over="ignore"):
        lengths = 1 / weights
    np.fill_diagonal(lengths, 0)
    return lengths


def shortest_distances(weights: np.ndarray) -> np.ndarray:
    """The full (nodes, nodes) matrix of distances."""
    size = len(weights)
    distances, panel = padded(2, size, np.float64)
    distances[:size, :size] = edge_lengths(weights)
    relax(distances, size, np.arange(size), panel)
    lower = np.tril(distances[:size, :size])
    return lower + lower.T


def betweenness(weights: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """For each node, the shortest paths through it, summed over unordered pairs, with ties shared."""
    lengths = edge_lengths(weights)
    # An edge that is not itself a shortest path lies on none.
    lengths[lengths > distances * (1 + TIE_TOLERANCE)] = np.inf
    by_distance = np.argsort(distances, axis=1)
    ordered = np.take_along_axis(lengths, by_distance, axis=1)
    is_edge = (ordered > 0) & (ordered < np.inf)
    starts = np.append(0, np.cumsum(is_edge.sum(axis=1)))
    edges = starts, by_distance[is_edge].astype(np.uint32), ordered[is_edge]
    return _brandes(distances, lengths < np.inf, by_distance, *edges)


@kernel
def _brandes(
    distances: np.ndarray,
    is_direct: np.ndarray,
    by_distance: np.ndarray,
    starts: np.ndarray,
    neighbours: np.ndarray,
    lengths: np.ndarray,
) -> np.ndarray:
    """Brandes' accumulation, with the distances already known.

    Edges are in compressed sparse rows, each node's shortest first.
    """
    size = len(distances)
    result, path_counts, dependency = np.zeros(size), np.empty(size), np.empty(size)
    steps = np.empty((len(neighbours) + 1, 2), np.int64)
    for source in range(size):
        reach, step_count = distances[source], 0
        first_step = reach[by_distance[source, 1]]
        for node in range(size):
            path_counts[node], dependency[node] = is_direct[source, node], 0
        for node in by_distance[source]:
            if reach[node] == np.inf:
                break
            limit = reach[node] * (1 + TIE_TOLERANCE)
            for edge in range(np.uint64(starts[node]), np.uint64(starts[node + 1])):
                # Any path but the direct edge also holds a step out of the source.
                if first_step + lengths[edge] > limit * (1 + TIE_TOLERANCE):
                    break
                previous = neighbours[edge]
                if reach[previous] + lengths[edge] <= limit and 0 < reach[previous] < reach[node]:
                    path_counts[node] += path_counts[previous]
                    steps[step_count, 0], steps[step_count, 1] = previous, node
                    step_count += 1
        for step in range(step_count - 1, -1, -1):
            previous, node = steps[step, 0], steps[step, 1]
            if path_counts[node] > 0:
                share = path_counts[previous] / path_counts[node] * (1 + dependency[node])
                dependency[previous] += share
                result[previous] += share / 2
    return result
