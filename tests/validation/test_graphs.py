"""Against values from GRETNA and the SNF toolbox."""

from itertools import islice

import numpy as np
import pandas as pd
import pytest

from tests.networks.measuring import clustering, measure_network
from tsbids.networks.fusion import fuse_thresholds, fusion_rounds
from tsbids.networks.metrics import PUBLISHED_GLOBAL_METRICS, PUBLISHED_NODAL_METRICS
from tsbids.networks.neighbourhoods import local_efficiency
from tsbids.networks.nulls import measure_nulls
from tsbids.networks.profiles import Scope, profile_person
from tsbids.networks.thresholds import absolute_weights, threshold
from tsbids.settings.graph import GraphSettings

SETTINGS = GraphSettings(nulls=1, fusion_rounds=20)
DETERMINISTIC = list(PUBLISHED_GLOBAL_METRICS)[:5]


def assert_matches(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-10)


def read(path):
    return pd.read_csv(path, sep="\t")


@pytest.fixture
def graphs(validation_data):
    return validation_data / "reference" / "graphs"


@pytest.fixture(params=["sub-044", "sub-046", "sub-093"])
def subject(graphs, request):
    return graphs / request.param


def stored_networks(subject):
    weights = absolute_weights(np.loadtxt(subject / "fc.tsv"))
    networks = {"fused": fuse_thresholds(weights, SETTINGS)}
    for sparsity in (0.08, 0.14, 0.30, 0.60):
        (layer,) = threshold(weights, [sparsity])
        networks |= {f"weighted_{sparsity:.2f}": layer, f"binary_{sparsity:.2f}": np.sign(layer)}
    return networks


def check_metrics(folder, networks):
    overall, by_node = read(folder / "global.tsv").set_index("network"), read(folder / "nodal.tsv")
    if "betweenness_exact" in by_node:
        by_node["betweenness"] = by_node["betweenness_exact"].fillna(by_node["betweenness"])
    assert set(overall.index) == set(networks)
    for name, weights in networks.items():
        values, nodal = measure_network(weights, "rewire", SETTINGS, np.random.SeedSequence(0))
        expected = by_node[by_node["network"] == name]
        assert np.count_nonzero(weights) == 2 * overall.loc[name, "n_edges"]
        assert_matches(values[:5], overall.loc[name, DETERMINISTIC].to_numpy(float))
        assert_matches(nodal.T, expected[list(PUBLISHED_NODAL_METRICS)])
        assert_matches(local_efficiency(weights), expected["local_efficiency"])
        assert_matches(clustering(weights), expected["clustering"])


def test_thresholded_and_fused_networks(subject):
    networks = stored_networks(subject)
    for name, expected in np.load(subject / "thresholded.npz").items():
        assert_matches(networks[name], expected)
    check_metrics(subject, networks)


def test_structural_networks_with_tied_paths(graphs):
    counts = absolute_weights(np.loadtxt(graphs / "sc" / "fiber_number.tsv"))
    check_metrics(graphs / "sc", {"weighted": counts, "binary": (counts > 3) * 1.0})


def test_curves_and_their_areas(subject):
    matrix = np.loadtxt(subject / "fc.tsv")
    profile, fused = profile_person({"fc": matrix}, Scope.whole(["fc"], (), SETTINGS, 0))
    curves, areas = read(subject / "curves.tsv"), read(subject / "auc_nodal.tsv")
    assert_matches(profile.global_values[:27, :5], curves[DETERMINISTIC])
    assert_matches(profile.global_values[27:28, :5], read(subject / "auc_global.tsv")[DETERMINISTIC])
    assert_matches(profile.nodal_values[27].T, areas[list(PUBLISHED_NODAL_METRICS)])
    assert_matches(fused, np.load(subject / "snf.npz")["fused"])
    layers = threshold(absolute_weights(matrix), SETTINGS.sparsities)
    assert [np.count_nonzero(layer) // 2 for layer in layers] == list(curves["n_edges"])
    for name, metric in (("local_efficiency", local_efficiency), ("clustering", clustering)):
        assert_matches(np.trapezoid(list(map(metric, layers)), SETTINGS.sparsities, axis=0), areas[name])


def test_rounds_of_fusion(subject):
    layers = threshold(absolute_weights(np.loadtxt(subject / "fc.tsv")), SETTINGS.sparsities)
    rounds, expected = list(islice(fusion_rounds(layers, 27), 39)), np.load(subject / "snf.npz")
    assert_matches(rounds[1], expected["toolbox_t1"])
    assert_matches(rounds[20], expected["toolbox_t20"])
    assert np.linalg.norm(rounds[33] - rounds[32]) > 0.01 >= np.linalg.norm(rounds[38] - rounds[37])


def test_null_means(graphs):
    networks = stored_networks(graphs / "sub-046")
    for row in read(graphs / "sub-046" / "nulls_summary.tsv").itertuples():
        model = "permute" if row.network == "fused" else "rewire"
        null_clustering, null_length = measure_nulls(
            networks[row.network], model, 100, 2, np.random.SeedSequence(0)
        )
        assert null_clustering.mean() == pytest.approx(row.Cp_null_mean, abs=0.6 * row.Cp_null_sd)
        assert null_length.mean() == pytest.approx(row.Lp_null_mean, abs=0.6 * row.Lp_null_sd)
        assert null_clustering.std() == pytest.approx(row.Cp_null_sd, rel=0.3)
