"""Strength, efficiency, clustering and small-worldness of a weighted network, by GRETNA's definitions.

What is undefined is NaN: the path length without an edge, and gamma where no null network has a triangle.
"""

import numpy as np

from tsbids.networks import neighbourhoods, paths
from tsbids.networks.graph import Graph, once
from tsbids.networks.nulls import measure_nulls, triangle_shares
from tsbids.networks.thresholds import cutoffs


@once
def _distances(graph: Graph) -> np.ndarray:
    return paths.shortest_distances(graph.weights)


@once
def _null_means(graph: Graph) -> tuple[float, float]:
    """The mean clustering and path length of the null networks."""
    if not graph.weights.any():
        return np.nan, np.nan
    settings = graph.settings
    clusterings, lengths = measure_nulls(
        graph.weights, graph.null_model, settings.nulls, settings.swaps_per_edge, graph.seed
    )
    return clusterings.mean() or np.nan, lengths.mean()


def degree(graph: Graph) -> np.ndarray:
    return graph.weights.sum(axis=1)


@once
def nodal_efficiency(graph: Graph) -> np.ndarray:
    distances = _distances(graph)
    closeness = np.divide(1, distances, out=np.zeros_like(distances), where=distances > 0)
    return closeness.sum(axis=1) / (len(distances) - 1)


def betweenness(graph: Graph) -> np.ndarray:
    return paths.betweenness(graph.weights, _distances(graph))


@once
def nodal_clustering(graph: Graph) -> np.ndarray:
    """Onnela's coefficient of each node; 0 with under two neighbours."""
    intensities = np.cbrt(graph.weights / (graph.weights.max() or 1))
    return triangle_shares(graph.weights) * (intensities @ intensities.T * intensities).sum(axis=1) / 2


def strength(graph: Graph) -> float:
    return degree(graph).mean()


def global_efficiency(graph: Graph) -> float:
    return nodal_efficiency(graph).mean()


@once
def _local_efficiency_by_sparsity(whole: Graph) -> np.ndarray:
    limits = cutoffs(whole.weights, whole.settings.sparsities)
    return neighbourhoods.nested_local_efficiency(whole.weights, limits).mean(axis=1)


def local_efficiency(graph: Graph) -> float:
    if graph.cut_from:
        whole, level = graph.cut_from
        return _local_efficiency_by_sparsity(whole)[level]
    return neighbourhoods.local_efficiency(graph.weights).mean()


def path_length(graph: Graph) -> float:
    return 1 / (global_efficiency(graph) or np.nan)


def clustering(graph: Graph) -> float:
    return nodal_clustering(graph).mean()


def normalized_clustering(graph: Graph) -> float:
    return clustering(graph) / _null_means(graph)[0]


def normalized_path_length(graph: Graph) -> float:
    return path_length(graph) / _null_means(graph)[1]


def small_worldness(graph: Graph) -> float:
    return normalized_clustering(graph) / normalized_path_length(graph)
