"""Graph metrics of a cohort, cached by person."""

from pathlib import Path
from typing import Any

import numpy as np

from tsbids.bids.outputs.profile_cache import ProfileCache, cache_folders
from tsbids.bids.writing import write_matrix, write_table
from tsbids.cohort import Cohort, Connectomes
from tsbids.compute.threads import thread_map
from tsbids.errors import BadDataError
from tsbids.interfaces.group_stage import GroupResult, GroupStage, Stored
from tsbids.modalities import CORRELATION, MODALITY_NAMES, Modality
from tsbids.networks.description import describe_metrics
from tsbids.networks.metrics import METRICS
from tsbids.networks.profiles import (
    Profile,
    Profiles,
    Scope,
    person_matrices,
    sparsity_label,
)
from tsbids.networks.tables import KEY_COLUMNS, global_table, nodal_table
from tsbids.networks.thresholds import anticorrelated_shares
from tsbids.settings.graph import GraphSettings


class ComputeGraphMetrics(GroupStage):
    """Writes the global and nodal metrics, and each person's fused network."""

    analysis = "graph"

    def process(self, cohort: Cohort, profiles: None, result: GroupResult) -> None:
        settings = self.inputs.settings
        sidecar: dict[str, Any] = {
            "Connectomes": {modality: each.provenance for modality, each in cohort.modalities.items()},
            "Settings": {"graph": settings.graph, "random_seed": settings.random_seed},
        }
        computed = {
            modality: self._profile_all(connectomes, modality, result.folder / "fused", sidecar)
            for modality, connectomes in cohort.modalities.items()
        }
        meanings = KEY_COLUMNS | {
            name: f"{m.title.capitalize()}. {m.description}" for name, m in METRICS.items()
        }
        if functional := cohort.modalities.get("func"):
            sidecar["AnticorrelatedShare"] = _anticorrelated(functional, settings.graph)
        for name, table in (("global", global_table(computed)), ("nodal", nodal_table(computed))):
            write_table(
                result.folder / f"{name}_metrics.tsv",
                table,
                {"Description": f"Each person's {name} graph metrics.", **sidecar},
                {column: meanings[column] for column in table},
            )
        describe_metrics(computed, settings.graph, result.audit)
        result.profiles = Stored.save(computed, result.folder.parent / "profiles.pickle")

    def _profile_all(
        self, connectomes: Connectomes, modality: Modality, fused_folder: Path, sidecar: dict[str, Any]
    ) -> Profiles:
        settings = self.inputs.settings
        scope = Scope.whole(connectomes.matrices, connectomes.systems, settings.graph, settings.random_seed)
        cache = ProfileCache(cache_folders(self.inputs.request) if self.inputs.request else [], scope)
        sidecar = {"Description": "Fusion of the thresholded functional networks, from 0 to 1.", **sidecar}

        def profile_and_save(person: int) -> Profile:
            try:
                profile, fused = cache.profile(person_matrices(connectomes, person))
            except BadDataError as error:
                name = f"{connectomes.participants[person]} ({modality})"
                raise BadDataError(error.finding.cause, error.finding.remedy, name) from error
            if fused is not None:
                path = fused_folder / f"{connectomes.participants[person]}_stat-fused_relmat.tsv"
                write_matrix(path, fused, connectomes.regions, sidecar)
            return profile

        task = f"Graph metrics, {MODALITY_NAMES[modality]}"
        people = thread_map(profile_and_save, range(len(connectomes.participants)), task)
        return Profiles.gather(connectomes, scope, people)


def _anticorrelated(connectomes: Connectomes, settings: GraphSettings) -> dict[str, float]:
    """By sparsity, the mean share of the strongest edges that are anticorrelations."""
    shares = [
        anticorrelated_shares(each, settings.sparsities) for each in connectomes.matrices[CORRELATION.name]
    ]
    return dict(zip(map(sparsity_label, settings.sparsities), np.mean(shares, axis=0), strict=True))
