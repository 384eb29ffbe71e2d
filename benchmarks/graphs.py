"""The whole `--analyses graph` command against the same metrics from igraph.

igraph is timed on one person, with a fifth of the nulls, and scaled to the cohort as if it used every core
perfectly. It is spared fusion, the two complete networks, the metrics of systems,
reading, writing and the report.
"""

import random
import shutil
from pathlib import Path

import igraph
import numpy as np
import pandas as pd

from benchmarks.harness import PROGRAMS, Comparison, Timing, in_turns, time_call, time_command
from evaluation.commands import write_cohort
from tsbids.compute.threads import thread_count
from tsbids.networks.graph import Graph
from tsbids.networks.thresholds import absolute_weights, threshold
from tsbids.networks.topology import clustering
from tsbids.settings.graph import GraphSettings

SETTINGS = GraphSettings()
SEED = np.random.SeedSequence(0)
PEER_NULLS = 20


def as_graph(weights):
    graph = igraph.Graph.Weighted_Adjacency(weights, mode="undirected")
    graph.es["length"] = [1 / weight for weight in graph.es["weight"]]
    return graph


def efficiency(graph, lengths="length"):
    return np.mean(graph.harmonic_centrality(weights=lengths)) if graph.ecount() else 0.0


def peer_metrics(weights):
    """Eglob, Eloc, Cp and betweenness. igraph lacks Onnela's clustering, which numpy supplies."""
    graph = as_graph(weights)
    local = np.mean([efficiency(graph.induced_subgraph(each)) for each in graph.get_adjlist()])
    return [efficiency(graph), local, clustering(Graph(weights)), *graph.betweenness(weights="length")]


def peer_nulls(weights):
    """The mean Cp and Lp."""
    graph, measured = as_graph(weights), []
    values, lengths = graph.es["weight"], graph.es["length"]
    for _ in range(PEER_NULLS):
        null = graph.copy()
        null.rewire(SETTINGS.swaps_per_edge * null.ecount())
        matrix = np.zeros_like(weights)
        matrix[tuple(np.transpose(null.get_edgelist()))] = values
        measured.append(
            [
                clustering(Graph(matrix + matrix.T, settings=SETTINGS, seed=SEED)),
                1 / efficiency(null, lengths),
            ]
        )
    return np.mean(measured, axis=0)


def rows_of(path, person):
    table = pd.read_csv(path, sep="\t", dtype={"sparsity": str})
    return table[(table.participant_id == person) & table.sparsity.str.startswith("0.", na=False)]


def compare_with_igraph(job, bids, out, ours):
    people = pd.read_csv(out / "group/global_metrics.tsv", sep="\t").participant_id.unique()
    series = pd.read_csv(next((bids / people[0] / "func").glob("*timeseries.tsv")), sep="\t")
    layers = threshold(absolute_weights(np.corrcoef(series.T)), SETTINGS.sparsities)
    random.seed(0)
    real_time, real = time_call(lambda: np.array([peer_metrics(layer) for layer in layers]))
    null_time, nulls = time_call(lambda: np.array([peer_nulls(layer) for layer in layers]))
    cpu = (real_time.cpu + null_time.cpu * SETTINGS.nulls / PEER_NULLS) * len(people)

    overall = rows_of(out / "group/global_metrics.tsv", people[0])
    betweenness = rows_of(out / "group/nodal_metrics.tsv", people[0]).betweenness.to_numpy()
    exact = np.hstack([overall[["Eglob", "Eloc", "Cp"]], betweenness.reshape(len(layers), -1)])
    gamma_error = np.abs(real[:, 2] / nulls[:, 0] / overall.gamma - 1).max()
    accuracy = f"Metrics within {np.abs(exact - real).max():.0e} of igraph's, gamma within {gamma_error:.1%}"
    peer = Timing(cpu / thread_count(), cpu, null_time.peak_mb)
    return Comparison(f"{job}, {len(people)} people", ours, "igraph", peer, accuracy)


def run(data: Path, scratch: Path) -> list[Comparison]:
    bids = write_cohort(data, scratch / "sample", "abide", "--site", "NYU", "--sample", 29, 37)
    out = scratch / "out"

    def timed():
        shutil.rmtree(out, ignore_errors=True)
        return time_command(PROGRAMS / "tsbids", bids, out, "group", "--analyses", "graph")

    # The median also leaves out a first run that compiles the kernels.
    (ours,) = in_turns(timed)
    return [compare_with_igraph("`group --analyses graph`", bids, out, ours)]
