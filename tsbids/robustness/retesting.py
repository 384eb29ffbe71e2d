"""The main analysis' verdict and findings, tested again in one variant."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tsbids.bids.outputs.profile_cache import ProfileCache
from tsbids.cohort import Cohort
from tsbids.compute.threads import thread_map
from tsbids.errors import BadDataError, UsageError
from tsbids.learning.analysis import retest_verdict
from tsbids.modalities import NETWORKS
from tsbids.networks.metrics import METRICS
from tsbids.networks.profiles import UNTHRESHOLDED, CohortProfiles, Network, Profiles, Scope, person_matrices
from tsbids.robustness.variants import Variant
from tsbids.settings import Settings
from tsbids.settings.request import Request
from tsbids.stats.analysis import retest
from tsbids.stats.measures import COUPLING
from tsbids.study.assembly import Study

VERDICT, FINDING = "verdict", "finding"
ESTIMATES = ["people", "effect", "effect_low", "effect_high", "p", "p_beyond_confounds"]


class UnavailableError(Exception):
    """The input does not allow this variant."""


def load_variant(variant: Variant, request: Request, study: Study) -> Cohort | None:
    """The variant's cohort, or None if too few people are left for the analysis."""
    if variant.reach == "graphs":
        return study.cohort
    try:
        if variant.left_out:
            cohort = study.subsample(study.cohort.table.index.difference(list(variant.left_out)))
        else:
            cohort = study.varied(request.varied(variant.changes), variant.remade)
    except BadDataError:
        return None
    except UsageError as error:
        if variant.reach == "people":
            return None
        raise UnavailableError(error.finding.cause) from error
    if variant.reach == "atlas":
        # The main model stacks every atlas, so only one alone makes a difference to it.
        alone = {
            modality: replace(each, other_atlases=())
            for modality, each in cohort.modalities.items()
            if each.atlas == variant.changes["atlas"]
        }
        return replace(cohort, modalities=alone)
    # The verdict would otherwise seem to hold on the strength of the other modality.
    return cohort if cohort.modalities.keys() == study.cohort.modalities.keys() else None


def is_affected(variant: Variant, result: Any) -> bool:
    """Whether the variant can change this row of the results."""
    if variant.reach == "graphs":
        return result.result == FINDING and result.metric in METRICS and _modality(result.network) == "func"
    if variant.reach in ("func", "dwi") and result.result == FINDING:
        return result.metric == COUPLING or _modality(result.network) == variant.reach
    return True


def _modality(network: str) -> str:
    return NETWORKS[network].modality


@dataclass(frozen=True)
class Retester:
    settings: Settings
    caches: Sequence[Path]

    def _profiles(self, variant: Variant, cohort: Cohort, findings: pd.DataFrame) -> CohortProfiles:
        """Only the metrics that were found, since null networks would take most of the time."""
        graph = replace(
            self.settings.graph, edges=variant.changes.get("graph.edges", self.settings.graph.edges)
        )
        profiles = {}
        for modality, each in cohort.modalities.items():
            own = findings[findings["node"].isna() | findings["node"].isin(each.regions)]
            own = own[own["metric"].isin(METRICS) & own["network"].map(_modality).eq(modality)]
            if own.empty:
                continue
            scope = Scope.whole(each.matrices, each.systems, graph, self.settings.random_seed)
            # Where only the people change, the main analysis has left everything in the cache.
            if variant.reach != "people" or not self.caches:
                networks = set(
                    map(Network, own["network"], own["sparsity"].fillna(UNTHRESHOLDED), strict=True)
                )
                scope = scope.narrowed(networks, set(own["metric"]))
            if scope.networks:
                cache = ProfileCache(self.caches, scope)
                matrices = (person_matrices(each, person) for person in range(len(each.participants)))
                people = [profile for profile, _ in thread_map(cache.profile, matrices)]
                profiles[modality] = Profiles.gather(each, scope, people)
        return profiles

    def estimates(self, variant: Variant, cohort: Cohort, results: pd.DataFrame) -> pd.DataFrame:
        """`ESTIMATES` for each row of `results`; NaN where it cannot be tested in this cohort."""
        seed, table = self.settings.random_seed, pd.DataFrame(np.nan, results.index, ESTIMATES)
        verdicts, findings = (results[results["result"] == kind] for kind in (VERDICT, FINDING))
        if len(verdicts):
            answers = retest_verdict(cohort, self.settings.learning, seed).set_index("contrast")
            table.loc[verdicts.index] = answers.reindex(verdicts["contrast"])[ESTIMATES].to_numpy(float)
        if len(findings):
            profiles = self._profiles(variant, cohort, findings)
            table.update(retest(cohort, profiles, findings, self.settings.stats, seed))
        return table
