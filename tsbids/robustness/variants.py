"""The fixed list of variants. Each changes one choice of the main analysis."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from tsbids.cohort import Cohort
from tsbids.modalities import MODALITY_NAMES, Modality
from tsbids.settings import Settings
from tsbids.settings.bold import BoldSettings

STRICT_FD_MM = 0.2
_STRATEGIES = {"36P": "36-parameter regression", "aCompCor": "aCompCor", "paper": "the paper's regressors"}
_TRACKINGS = {"csd": "crossing-fibre networks", "fact": "FACT's networks"}


@dataclass(frozen=True)
class Variant:
    name: str
    """As robustness.tsv gives it."""
    phrase: str
    """Completes "It holds ...", as in "without global signal regression"."""
    changes: Mapping[str, Any] = field(default_factory=dict)
    """Settings by dotted path, given as a user would give them."""
    left_out: frozenset[str] = frozenset()
    """Rows of the main cohort."""
    reach: Literal["func", "dwi", "graphs", "atlas", "people"] = "people"
    """What it changes: one modality's connectomes, only the functional graphs, the atlas, or who enters."""

    @property
    def remade(self) -> list[Modality]:
        """The modalities whose connectomes are not those of the main analysis."""
        return [modality for modality in MODALITY_NAMES if self.reach in (modality, "atlas")]


MAIN = Variant("main", "in the main analysis")


def _denoising(cohort: Cohort, settings: Settings) -> Iterator[Variant]:
    functional = cohort.modalities.get("func")
    if not functional or "bold" not in functional.provenance:
        return
    main = BoldSettings(**functional.provenance["bold"]).resolved()
    name, word = ("no-global-signal", "without") if main.global_signal else ("global-signal", "with")
    choices: list[tuple[str, str, str, Any]] = [
        (name, f"{word} global signal regression", "global_signal", not main.global_signal)
    ]
    strategies = [strategy for strategy in _STRATEGIES if strategy != main.strategy][:2]
    choices += [(strategy, f"with {_STRATEGIES[strategy]}", "strategy", strategy) for strategy in strategies]
    if main.censor_fd:
        choices.append(("no-censoring", "without censoring for motion", "censor_fd", 0.0))
    if not main.censor_fd or main.censor_fd > STRICT_FD_MM:
        choices.append(
            ("strict-censoring", f"with strict censoring at {STRICT_FD_MM:g} mm", "censor_fd", STRICT_FD_MM)
        )
    for name, phrase, setting, value in choices:
        yield Variant(name, phrase, {f"bold.{setting}": value}, reach="func")


def _atlases(cohort: Cohort, settings: Settings) -> Iterator[Variant]:
    others = (other.atlas for each in cohort.modalities.values() for other in each.other_atlases)
    for atlas in dict.fromkeys(others):
        # The regions of --focus belong to the main atlas.
        yield Variant(
            f"atlas-{atlas}", f"on the {atlas} atlas", {"atlas": atlas, "study.focus": ()}, reach="atlas"
        )


def _edges(cohort: Cohort, settings: Settings) -> Iterator[Variant]:
    if "func" in cohort.modalities:
        other = "positive" if settings.graph.edges == "absolute" else "absolute"
        yield Variant(
            f"{other}-edges", f"with graphs of {other} correlations", {"graph.edges": other}, reach="graphs"
        )


def _matching(cohort: Cohort, settings: Settings) -> Iterator[Variant]:
    has_groups = any(cohort.levels(column) for column in cohort.term if column != "session")
    confounds = tuple(name for name in cohort.covariate_names if name not in (*cohort.term, "brain_volume"))
    if has_groups and confounds and not settings.study.match:
        yield Variant("matched", "in a sample matched on the confounds", {"study.match": confounds})


def _sites(cohort: Cohort, settings: Settings) -> Iterator[Variant]:
    if "site" in cohort.table and "site" not in cohort.term and cohort.table["site"].nunique() > 1:
        for site, rows in cohort.table.groupby("site", observed=True):
            yield Variant(f"without-{site}", f"without the site {site}", left_out=frozenset(rows.index))


def _tracking(cohort: Cohort, settings: Settings) -> Iterator[Variant]:
    if "dwi" in cohort.modalities:
        (other,) = set(_TRACKINGS) - {settings.diffusion.tracking}
        yield Variant(
            f"tracking-{other}", f"with {_TRACKINGS[other]}", {"diffusion.tracking": other}, reach="dwi"
        )


def list_variants(cohort: Cohort, settings: Settings) -> list[Variant]:
    """Those that make sense for this cohort. Its input may still turn out not to allow some."""
    kinds = (_denoising, _atlases, _edges, _matching, _sites, _tracking)
    return [variant for kind in kinds for variant in kind(cohort, settings)]
