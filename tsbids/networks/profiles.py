"""The metrics of every network of a person, and of a cohort."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from tsbids.cohort import Connectomes
from tsbids.compute.threads import thread_map
from tsbids.modalities import CORRELATION, FUSED, NETWORKS, Modality
from tsbids.networks.fusion import fuse_thresholds
from tsbids.networks.graph import Graph
from tsbids.networks.metrics import (
    GLOBAL_METRICS,
    METRICS,
    NODAL_METRICS,
    PUBLISHED_GLOBAL_METRICS,
    PUBLISHED_NODAL_METRICS,
)
from tsbids.networks.thresholds import cutoffs, edge_weights
from tsbids.settings.graph import GraphSettings

MATRIX_NAMES = tuple(name for name, kind in NETWORKS.items() if kind.is_graph and kind is not FUSED)
AUC = "auc"
UNTHRESHOLDED = "n/a"


class Network(NamedTuple):
    name: str
    sparsity: str
    """A number from `sparsity_label`, `AUC` or `UNTHRESHOLDED`."""


def sparsity_label(sparsity: float) -> str:
    return np.format_float_positional(sparsity, min_digits=2)


@dataclass(frozen=True)
class Scope:
    """Which metrics of which networks a profile holds, and all else that it depends on but the matrices."""

    networks: tuple[Network, ...]
    global_metrics: tuple[str, ...]
    nodal_metrics: tuple[str, ...]
    systems: tuple[str, ...]
    settings: GraphSettings
    seed: int

    @classmethod
    def whole(
        cls, names: Collection[str], systems: tuple[str, ...], settings: GraphSettings, seed: int
    ) -> Self:
        """Everything that can be measured in the matrices of these names."""
        networks = []
        for name in (name for name in MATRIX_NAMES if name in names):
            if name == CORRELATION.name:
                sparsities = [*map(sparsity_label, settings.sparsities), AUC, UNTHRESHOLDED]
                networks += [
                    *(Network(name, each) for each in sparsities),
                    Network(FUSED.name, UNTHRESHOLDED),
                ]
            else:
                networks.append(Network(name, UNTHRESHOLDED))
        overall, nodal = (
            tuple(name for name, metric in table.items() if systems or not metric.needs_systems)
            for table in (GLOBAL_METRICS, NODAL_METRICS)
        )
        return cls(tuple(networks), overall, nodal, systems, settings, seed)

    def narrowed(self, networks: Collection[Network], metrics: Collection[str]) -> Self:
        return replace(
            self,
            networks=tuple(each for each in self.networks if each in networks),
            global_metrics=tuple(each for each in self.global_metrics if each in metrics),
            nodal_metrics=tuple(each for each in self.nodal_metrics if each in metrics),
        )


class Profile(NamedTuple):
    """One person's metrics."""

    global_values: np.ndarray
    """(networks, global metrics)"""
    nodal_values: np.ndarray
    """(networks, nodal metrics, regions)"""


@dataclass(frozen=True, eq=False)
class Profiles:
    """The metrics of everyone in one modality."""

    participants: tuple[str, ...]
    regions: tuple[str, ...]
    networks: tuple[Network, ...]
    global_values: np.ndarray
    """(people, networks, global metrics), with NaN where a metric is undefined."""
    nodal_values: np.ndarray
    """(people, networks, nodal metrics, regions)"""
    global_metrics: tuple[str, ...] = PUBLISHED_GLOBAL_METRICS
    nodal_metrics: tuple[str, ...] = PUBLISHED_NODAL_METRICS

    @classmethod
    def gather(cls, connectomes: Connectomes, scope: Scope, people: Sequence[Profile]) -> Self:
        return cls(
            connectomes.participants,
            connectomes.regions,
            scope.networks,
            np.stack([person.global_values for person in people]),
            np.stack([person.nodal_values for person in people]),
            scope.global_metrics,
            scope.nodal_metrics,
        )

    def values(self, network: Network, metric: str) -> np.ndarray:
        """(people,) for a global metric, and (people, regions) for a nodal one."""
        index = self.networks.index(network)
        if metric in self.global_metrics:
            return self.global_values[:, index, self.global_metrics.index(metric)]
        return self.nodal_values[:, index, self.nodal_metrics.index(metric)]


CohortProfiles = dict[Modality, Profiles]


def person_matrices(connectomes: Connectomes, person: int) -> dict[str, np.ndarray]:
    return {name: connectomes.matrices[name][person] for name in MATRIX_NAMES if name in connectomes.matrices}


def _graph_makers(matrices: dict[str, np.ndarray], scope: Scope) -> dict[Network, Callable[[], Graph]]:
    """A function for each network, so that only those in the scope are thresholded or fused."""
    settings = scope.settings
    makers: dict[Network, Callable[[], Graph]] = {}
    graph = partial(Graph, settings=settings, systems=scope.systems)
    for name, matrix in matrices.items():
        weights = edge_weights(matrix, settings.edges)
        # Seeds follow from the kind of network alone, so nothing about the cohort can change a profile.
        seeds = np.random.SeedSequence([scope.seed, list(NETWORKS).index(name)])
        if name == CORRELATION.name:
            makers |= _functional_makers(weights, seeds, settings, graph)
        else:
            makers[Network(name, UNTHRESHOLDED)] = partial(graph, weights, "rewire", seed=seeds)
    return makers


def _functional_makers(
    weights: np.ndarray, seeds: np.random.SeedSequence, settings: GraphSettings, graph: Callable[..., Graph]
) -> dict[Network, Callable[[], Graph]]:
    unthresholded, fused, *thresholded = seeds.spawn(2 + len(settings.sparsities))
    whole, limits = graph(weights, "permute", seed=unthresholded), cutoffs(weights, settings.sparsities)
    fusion = cache(lambda: fuse_thresholds(weights, settings))

    def layer(index: int) -> Graph:
        kept = weights * (weights >= limits[index])
        return graph(kept, "rewire", seed=thresholded[index], cut_from=(whole, index))

    return {
        Network(CORRELATION.name, UNTHRESHOLDED): lambda: whole,
        Network(FUSED.name, UNTHRESHOLDED): lambda: graph(fusion(), "permute", seed=fused),
    } | {
        Network(CORRELATION.name, sparsity_label(sparsity)): partial(layer, index)
        for index, sparsity in enumerate(settings.sparsities)
    }


def measure(graph: Graph, global_metrics: Sequence[str], nodal_metrics: Sequence[str]) -> Profile:
    """The values of one network: (global metrics,) and (nodal metrics, nodes)."""
    overall, nodal = (
        [METRICS[name].compute(graph) for name in names] for names in (global_metrics, nodal_metrics)
    )
    return Profile(np.array(overall, float), np.reshape(nodal, (len(nodal), len(graph.weights))))


def profile_person(matrices: dict[str, np.ndarray], scope: Scope) -> tuple[Profile, np.ndarray | None]:
    """The profile of one person's matrices, and their fused network if it is in the scope."""
    makers, sparsities = _graph_makers(matrices, scope), scope.settings.sparsities
    measured = cache(lambda network: measure(makers[network](), scope.global_metrics, scope.nodal_metrics))

    def values(network: Network) -> tuple[np.ndarray, ...]:
        if network.sparsity != AUC:
            return measured(network)
        curves = [measured(Network(network.name, sparsity_label(each))) for each in sparsities]
        return tuple(np.trapezoid(curve, sparsities, axis=0) for curve in zip(*curves, strict=True))

    profile = Profile(*map(np.stack, zip(*map(values, scope.networks), strict=True)))
    fused = Network(FUSED.name, UNTHRESHOLDED)
    return profile, makers[fused]().weights if fused in scope.networks else None


def profile_connectomes(connectomes: Connectomes, settings: GraphSettings, seed: int) -> Profiles:
    """Profile everyone. A person's values depend only on their own matrices, `settings` and `seed`."""
    return profile_within(connectomes, Scope.whole(connectomes.matrices, connectomes.systems, settings, seed))


def profile_within(connectomes: Connectomes, scope: Scope, task: str = "Graph metrics") -> Profiles:
    people = thread_map(
        lambda person: profile_person(person_matrices(connectomes, person), scope)[0],
        range(len(connectomes.participants)),
        task,
    )
    return Profiles.gather(connectomes, scope, people)


def feature_tables(profiles: CohortProfiles, settings: GraphSettings) -> dict[str, pd.DataFrame]:
    """The papers' feature sets by model name, each people by features.

    A nodal feature is named `<metric>:<region>`. An undefined ratio to the nulls counts as 1.
    """
    functional_models = {
        Network(CORRELATION.name, UNTHRESHOLDED): "fc-unthresholded",
        Network(CORRELATION.name, sparsity_label(settings.single_sparsity)): "fc-single",
        Network(FUSED.name, UNTHRESHOLDED): "fc-fused",
    }
    tables = {}
    for each in profiles.values():
        people = pd.Index(each.participants, name="participant_id")
        for network in each.networks:
            nodal = {
                metric: pd.DataFrame(
                    each.values(network, metric), people, [f"{metric}:{region}" for region in each.regions]
                )
                for metric in PUBLISHED_NODAL_METRICS
            }
            if network in functional_models:
                overall = {metric: each.values(network, metric) for metric in PUBLISHED_GLOBAL_METRICS}
                features = pd.DataFrame(overall, people).fillna(1.0).join(nodal["betweenness"])
                tables[functional_models[network]] = features
            elif network.name != CORRELATION.name:
                tables |= {f"sc-{network.name}-{metric}": table for metric, table in nodal.items()}
    return tables
