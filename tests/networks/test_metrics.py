from fractions import Fraction

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tests.networks.measuring import clustering, measure_network, nodal_metrics
from tsbids.errors import BadDataError
from tsbids.networks.metrics import PUBLISHED_GLOBAL_METRICS
from tsbids.networks.neighbourhoods import local_efficiency, nested_local_efficiency
from tsbids.networks.paths import shortest_distances
from tsbids.networks.thresholds import absolute_weights, cutoffs, edge_count, threshold
from tsbids.settings.graph import GraphSettings


def random_network(seed, size, density, levels=None):
    """With `levels`, weights are small integers, so that many paths tie."""
    rng = np.random.default_rng(seed)
    weights = rng.integers(1, levels + 1, (size, size)) if levels else rng.uniform(0.02, 1, (size, size))
    upper = np.triu(weights * (rng.random((size, size)) < density), 1).astype(float)
    return upper + upper.T


def as_graph(weights, length=lambda weight: 1 / weight):
    graph = nx.from_numpy_array(weights)
    for _, _, edge in graph.edges(data=True):
        edge["length"] = length(edge["weight"])
    return graph


def efficiencies(graph):
    distances = nx.floyd_warshall_numpy(graph, weight="length")
    np.fill_diagonal(distances, np.inf)
    return (1 / distances).sum(axis=1) / max(len(graph) - 1, 1)


def measure(weights):
    values, _ = measure_network(weights, "rewire", GraphSettings(nulls=5), np.random.SeedSequence(0))
    return dict(zip(PUBLISHED_GLOBAL_METRICS, values, strict=True))


@given(st.integers(0, 1000), st.integers(2, 36), st.sampled_from([0.05, 0.15, 0.5, 0.95, 1.0]))
def test_metrics_match_networkx(seed, size, density):
    weights = random_network(seed, size, density)
    weights[0, 1] = weights[1, 0] = 0.5
    graph = as_graph(weights)
    degree, efficiency, betweenness = nodal_metrics(weights)
    assert_allclose(degree, [value for _, value in graph.degree(weight="weight")])
    assert_allclose(efficiency, efficiencies(graph), rtol=1e-12)
    expected = nx.betweenness_centrality(graph, normalized=False, weight="length")
    assert_allclose(betweenness, list(expected.values()), atol=1e-10)
    assert_allclose(clustering(weights), list(nx.clustering(graph, weight="weight").values()), atol=1e-12)
    local = [efficiencies(graph.subgraph(graph[node])).mean() if graph[node] else 0 for node in graph]
    assert_allclose(local_efficiency(weights), local, rtol=1e-12)


@given(st.integers(0, 1000), st.integers(2, 50), st.sampled_from([0.1, 0.5, 1.0]), st.sampled_from([None, 4]))
def test_nested_local_efficiency_is_that_of_each_network_alone(seed, size, density, levels):
    weights, sparsities = random_network(seed, size, density, levels), [0.05, 0.1, 0.3, 0.32, 0.6, 0.9]
    expected = [local_efficiency(layer) for layer in threshold(weights, sparsities)]
    assert_allclose(nested_local_efficiency(weights, cutoffs(weights, sparsities)), expected, rtol=1e-12)


@pytest.mark.parametrize("size", [15, 16, 17, 64, 129])
def test_distances_at_sizes_around_the_vector_width(size):
    weights = random_network(size, size, 2 / size)
    expected = nx.floyd_warshall_numpy(as_graph(weights), weight="length")
    assert np.isinf(expected).any()
    assert_allclose(shortest_distances(weights), expected, rtol=1e-12)


@given(st.integers(0, 1000), st.sampled_from([1, 6, 12]))
def test_tied_paths_are_shared_as_in_exact_arithmetic(seed, levels):
    weights = random_network(seed, 20, 0.2, levels)
    graph = as_graph(weights, lambda weight: Fraction(1, int(weight)))
    expected = nx.betweenness_centrality(graph, normalized=False, weight="length")
    assert_allclose(nodal_metrics(weights)[2], list(expected.values()), atol=1e-10)


def test_global_metrics_of_a_triangle_with_a_tail_and_an_isolated_node():
    weights = np.zeros((5, 5))
    weights[[0, 0, 1, 2], [1, 2, 2, 3]] = 2
    values = measure(weights + weights.T)
    assert values["Sp"] == pytest.approx(16 / 5)
    assert values["Eglob"] == pytest.approx((4 * 2 + 2 * 1) / 10)
    assert values["Lp"] == pytest.approx(1 / values["Eglob"])
    assert values["Eloc"] == pytest.approx((2 + 2 + 2 / 3) / 5)
    assert values["Cp"] == pytest.approx((1 + 1 + 1 / 3) / 5)


def test_ratios_do_not_depend_on_the_unit_of_weight():
    weights = random_network(0, 30, 0.3)
    plain, scaled = measure(weights), measure(weights * 1e6)
    assert scaled["Lp"] == pytest.approx(plain["Lp"] / 1e6)
    for name in ("Cp", "gamma", "lambda", "sigma"):
        assert scaled[name] == pytest.approx(plain[name])


def test_a_ring_lattice_with_short_cuts_is_a_small_world():
    values = measure(nx.to_numpy_array(nx.watts_strogatz_graph(100, 8, 0.1, seed=0)))
    assert values["gamma"] > 4
    assert 1 < values["lambda"] < 1.4
    assert values["sigma"] == pytest.approx(values["gamma"] / values["lambda"])


@pytest.mark.filterwarnings("error")
def test_what_is_undefined_is_nan():
    assert np.isnan(measure(np.zeros((4, 4)))["Lp"])
    star = measure(nx.to_numpy_array(nx.star_graph(5)))
    assert np.isnan(star["gamma"])
    assert star["lambda"] == pytest.approx(1)


def test_threshold_keeps_the_strongest_edges_with_their_weights():
    weights = absolute_weights(np.corrcoef(np.random.default_rng(0).normal(size=(116, 50))))
    sparse, dense = threshold(weights, [0.08, 0.10])
    # A tenth of 6,670 is 667, but the product is rounded upwards in doubles.
    assert [np.count_nonzero(each) // 2 for each in (sparse, dense)] == [534, 668]
    assert (sparse[sparse > 0] == weights[sparse > 0]).all()
    assert sparse[sparse > 0].min() > weights[sparse == 0].max()


def test_threshold_keeps_all_of_a_tie():
    weights = 1 - np.eye(10)
    assert edge_count(10, 0.1) == 5
    assert (threshold(weights, [0.1])[0] == weights).all()


@pytest.mark.parametrize(
    ("matrix", "cause"),
    [
        (np.ones((3, 4)), "shape"),
        (np.ones((1, 1)), "shape"),
        (np.full((3, 3), np.nan), "missing"),
        (np.triu(np.ones((3, 3))), "not symmetric"),
    ],
)
def test_a_bad_matrix_is_refused(matrix, cause):
    with pytest.raises(BadDataError, match=cause):
        absolute_weights(matrix)
