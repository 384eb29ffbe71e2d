"""From correlations to weighted networks of a given sparsity."""

import math
from collections.abc import Sequence

import numpy as np

from tsbids.errors import BadDataError


def absolute_weights(matrix: np.ndarray) -> np.ndarray:
    """The (nodes, nodes) network of a signed symmetric matrix: absolute values and a zero diagonal."""
    weights = np.abs(np.asarray(matrix, dtype=np.float64), order="C")
    if weights.ndim != 2 or len(weights) != weights.shape[1] or len(weights) < 2:
        raise BadDataError(
            f"A network has shape {weights.shape}.", "Give a square matrix of two or more regions."
        )
    np.fill_diagonal(weights, 0)
    if not np.isfinite(weights).all():
        raise BadDataError("A network has missing or infinite values.", "Drop the regions that hold them.")
    if np.abs(weights - weights.T).max() > 1e-4 * weights.max():
        raise BadDataError("A network is not symmetric.", "Give an undirected network, with both triangles.")
    return (weights + weights.T) / 2


def edge_weights(matrix: np.ndarray, edges: str) -> np.ndarray:
    """Like `absolute_weights`; where `edges` is "positive", anticorrelations make no edge."""
    return absolute_weights(np.maximum(matrix, 0) if edges == "positive" else matrix)


def edge_count(size: int, sparsity: float) -> int:
    """GRETNA's rule. The order of the product matters: its rounding adds an edge at some sparsities."""
    return (math.ceil(sparsity * size * (size - 1)) + 1) // 2


def cutoffs(weights: np.ndarray, sparsities: Sequence[float]) -> np.ndarray:
    """For each sparsity, the weight of the weakest edge that stays."""
    ranked = np.sort(weights[np.triu_indices_from(weights, 1)])
    return ranked[[-edge_count(len(weights), sparsity) for sparsity in sparsities]]


def threshold(weights: np.ndarray, sparsities: Sequence[float]) -> list[np.ndarray]:
    """For each sparsity, the network of the strongest edges. They keep their weights, and ties all stay."""
    return [weights * (weights >= cutoff) for cutoff in cutoffs(weights, sparsities)]


def anticorrelated_shares(correlations: np.ndarray, sparsities: Sequence[float]) -> np.ndarray:
    """For each sparsity, the share of the edges kept by absolute value whose correlation is negative."""
    signed = correlations[np.triu_indices_from(correlations, 1)]
    negative = np.cumsum(signed[np.argsort(-np.abs(signed))] < 0)
    kept = np.array([edge_count(len(correlations), sparsity) for sparsity in sparsities])
    return negative[kept - 1] / kept
