"""Everything that is tested in a cohort, each measure in a family for false discovery control."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from tsbids.cohort import Cohort, Connectomes
from tsbids.modalities import COUNT, MEAN_FA, MEAN_MD, MODALITY_NAMES
from tsbids.networks.metrics import METRICS
from tsbids.networks.profiles import AUC, UNTHRESHOLDED, CohortProfiles, Profiles
from tsbids.networks.tables import KEY_COLUMNS
from tsbids.stats import connectivity


class MatrixMeasure(NamedTuple):
    title: str
    description: str


SYSTEMS, EDGE, COUPLING = "system_connectivity", "edge", "coupling"
TISSUE = {"mean_fa": MEAN_FA, "mean_md": MEAN_MD}
MATRIX_MEASURES = {
    SYSTEMS: MatrixMeasure(
        "mean connectivity",
        "The mean of the edges within a system or between two: Fisher's z, or streamline counts.",
    ),
    EDGE: MatrixMeasure(
        "connectivity", "One edge between regions of --focus: Fisher's z, or its streamlines."
    ),
    COUPLING: MatrixMeasure(
        "structure-function coupling",
        "Spearman's correlation between a region's streamline counts and its functional connections.",
    ),
    "mean_fa": MatrixMeasure("mean FA", "Fractional anisotropy, averaged over a region's edges."),
    "mean_md": MatrixMeasure("mean MD", "Mean diffusivity, averaged over a region's edges."),
}
"""The measures that need no graph."""

KEYS = ["network", "sparsity", "metric", "node", "other_node"]
COLUMNS = KEY_COLUMNS | {
    "metric": "A column of global_metrics.tsv, where node is n/a, or of nodal_metrics.tsv; or a metric of "
    "connectivity_measures.tsv.",
    "node": f"Region name, or for {SYSTEMS} a system.",
    "other_node": f"The second region of an {EDGE}, or the second system.",
    "family": "The tests that are corrected together. The false discovery rate holds within each, by "
    "contrast.",
    "primary": "False for single sparsities and for mean FA and MD, which study_wide leaves out.",
}
VALUE_COLUMNS = COLUMNS | {
    "metric": "A graph metric, or one of these. "
    + " ".join(f"{name}: {each.description}" for name, each in MATRIX_MEASURES.items()),
    "value": "The person's value.",
}


@dataclass(frozen=True, eq=False)
class Measures:
    """The measures that the same people have."""

    name: str
    """functional, structural or coupling."""
    keys: pd.DataFrame
    """A row for each measure, with `KEYS`, `family` and `primary`."""
    values: np.ndarray
    """(rows, measures)"""
    covariates: pd.DataFrame
    """Indexed by the rows."""

    @property
    def primary(self) -> np.ndarray:
        return self.keys["primary"].to_numpy(bool)

    def only(self, chosen: np.ndarray) -> Measures:
        keys = self.keys.iloc[chosen].reset_index(drop=True)
        return Measures(self.name, keys, self.values[:, chosen], self.covariates)


class _Part(NamedTuple):
    """Measures that differ only in where they are taken."""

    network: str
    sparsity: str
    metric: str
    places: Sequence[tuple[str | None, str | None]]
    family: str
    primary: bool
    values: np.ndarray


def list_measures(
    cohort: Cohort, profiles: CohortProfiles, metrics: Collection[str] = MATRIX_MEASURES
) -> list[Measures]:
    """All that the profiles hold, and those of the matrix measures `metrics` that the cohort allows."""
    found = []
    for modality, each in cohort.modalities.items():
        parts = [*_graph_parts(profiles[modality])] if modality in profiles else []
        parts += _matrix_parts(each, cohort.focus, metrics)
        found.append(_gather(MODALITY_NAMES[modality], parts, covariates_of(each)))
    if (
        COUPLING in metrics
        and len(cohort.modalities) == 2
        and COUNT.name in cohort.modalities["dwi"].matrices
    ):
        found.append(_coupling(cohort.modalities["func"], cohort.modalities["dwi"]))
    return [each for each in found if each.values.size]


def covariates_of(connectomes: Connectomes) -> pd.DataFrame:
    return connectomes.covariates.reindex(list(connectomes.participants)).astype(float)


def identify(keys: pd.DataFrame) -> pd.MultiIndex:
    """Name each row's measure, in the same way whether its keys were made here or read from a file."""
    return pd.MultiIndex.from_frame(keys[KEYS].astype(object).fillna(UNTHRESHOLDED))


def value_table(measured: Sequence[Measures], wanted: pd.DataFrame) -> pd.DataFrame:
    """A row for each person and each measure that a row of `wanted` names."""
    tables = []
    for whole in measured:
        each = whole.only(np.flatnonzero(identify(whole.keys).isin(identify(wanted))))
        measure, row = np.indices(each.values.T.shape).reshape(2, -1)
        table = each.keys[KEYS].iloc[measure].assign(value=each.values.T.ravel())
        table.insert(0, "participant_id", each.covariates.index[row])
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


def _gather(name: str, parts: Sequence[_Part], covariates: pd.DataFrame) -> Measures:
    rows = [(*part[:3], *place, part.family, part.primary) for part in parts for place in part.places]
    values = np.column_stack([np.empty((len(covariates), 0)), *(part.values for part in parts)])
    return Measures(name, pd.DataFrame(rows, columns=[*KEYS, "family", "primary"]), values, covariates)


def _graph_parts(profiles: Profiles) -> Iterator[_Part]:
    """The global metrics come first."""
    nodes = [(region, None) for region in profiles.regions]
    for metrics in (profiles.global_metrics, profiles.nodal_metrics):
        for network in profiles.networks:
            name, sparsity = network
            primary = sparsity in (AUC, UNTHRESHOLDED)
            label = name if sparsity == UNTHRESHOLDED else f"{name} {sparsity}"
            for metric in metrics:
                values = profiles.values(network, metric)
                if values.ndim == 2:
                    yield _Part(*network, metric, nodes, f"{label}: {metric} over nodes", primary, values)
                else:
                    family = (
                        f"{label}: {METRICS[metric].family}"
                        if primary
                        else f"{name}: {metric} over sparsities"
                    )
                    yield _Part(*network, metric, [(None, None)], family, primary, values)


def _matrix_parts(
    connectomes: Connectomes, focus: Sequence[str], metrics: Collection[str]
) -> Iterator[_Part]:
    network = connectivity.main_network(connectomes)
    if SYSTEMS in metrics and connectomes.systems:
        pairs, values = connectivity.system_means(connectomes)
        yield _Part(network, UNTHRESHOLDED, SYSTEMS, pairs, f"{network}: systems", True, values)
    if EDGE in metrics and focus:
        pairs, values = connectivity.focus_edges(connectomes, focus)
        yield _Part(network, UNTHRESHOLDED, EDGE, pairs, f"{network}: focus edges", True, values)
    nodes = [(region, None) for region in connectomes.regions]
    for metric, kind in TISSUE.items():
        if metric in metrics and kind.name in connectomes.matrices:
            values = connectivity.mean_over_edges(connectomes, kind.name)
            family = f"{kind.name}: {metric} over nodes"
            yield _Part(kind.name, UNTHRESHOLDED, metric, nodes, family, False, values)


def _coupling(functional: Connectomes, structural: Connectomes) -> Measures:
    """Adjusted for the covariates of both modalities, since each has its own motion."""
    people, regions, values = connectivity.coupling(functional, structural)
    nodes, family = [(region, None) for region in regions], f"{COUNT.name}: {COUPLING} over nodes"
    covariates = pd.concat([covariates_of(each).loc[people] for each in (functional, structural)], axis=1)
    return _gather(
        COUPLING, [_Part(COUNT.name, UNTHRESHOLDED, COUPLING, nodes, family, True, values)], covariates
    )
