"""Connectomes that have been found on disk, and what reading one gives."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tsbids.audit import Check, Step
from tsbids.bids.matrices import in_order, read_matrix
from tsbids.errors import BadDataError, Finding, MissingInputError
from tsbids.modalities import Modality
from tsbids.study.participants import Visit


@dataclass(frozen=True, eq=False)
class Connectome:
    """One visit's networks on one atlas. It may enter the group if it has no `reasons`."""

    source: Candidate
    regions: tuple[str, ...] = ()
    matrices: dict[str, np.ndarray] = field(default_factory=dict)
    """By network, with NaN for a missing region."""
    reasons: tuple[str, ...] = ()
    category: str = "failed quality control"
    checks: dict[str, Check] = field(default_factory=dict)
    acquisition: dict[str, Any] = field(default_factory=dict)
    provenance: dict[str, Any] = field(default_factory=dict)
    steps: tuple[Step, ...] = ()
    findings: tuple[Finding, ...] = ()
    series: Path | None = None
    """The region series of its first run, if there are any."""

    def figure(self, name: str) -> float:
        return self.checks[name].value if name in self.checks else np.nan

    def failing(self, category: str, *reasons: str) -> Connectome:
        """The same with further reasons. The first reason decides the category."""
        return replace(
            self, reasons=self.reasons + reasons, category=self.category if self.reasons else category
        )

    @cached_property
    def present_regions(self) -> set[str]:
        present = np.all([np.isfinite(np.diagonal(matrix)) for matrix in self.matrices.values()], axis=0)
        return {region for place, region in enumerate(self.regions) if present[place]}


@dataclass(frozen=True, eq=False)
class Candidate(ABC):
    """One session's connectome of one modality, not yet read."""

    person: str
    modality: Modality
    entities: dict[str, str]

    @property
    def visit(self) -> Visit:
        return Visit(self.person, self.entities.get("ses", ""))

    @property
    def atlases(self) -> dict[str, str]:
        """By name, the name with any checksum."""
        return {}

    @property
    def main_atlas(self) -> str:
        """The atlas that it was made for, if it says."""
        return ""

    def atlas_sources(self, atlas: str) -> list[str]:
        """Where that atlas' image may be found, each as --atlas would name it."""
        return []

    @abstractmethod
    def _read(self, atlas: str) -> Connectome: ...

    def read(self, atlas: str) -> Connectome:
        """A file that cannot be read costs only its own person."""
        try:
            return self._read(atlas)
        except (BadDataError, MissingInputError) as error:
            return self.unreadable(error.finding)

    def unreadable(self, *findings: Finding) -> Connectome:
        return Connectome(self, findings=findings).failing("bad file", *map(str, findings))

    def lacking(self, atlas: str) -> Connectome:
        return Connectome(self).failing("no data", f"It has no connectome of the atlas {atlas}.")


@dataclass(frozen=True, eq=False)
class Unreadable(Candidate):
    """Stands for whatever a damaged record or a closed folder holds."""

    finding: Finding

    def _read(self, atlas: str) -> Connectome:
        return self.unreadable(self.finding)


def unreadable_folder(error: OSError) -> Finding:
    cause = f"It cannot be read ({error.strerror})."
    return Finding("error", str(error.filename), cause, "Check its permissions, and where any link points.")


def read_networks(files: dict[str, Path]) -> tuple[tuple[str, ...], dict[str, np.ndarray]]:
    """The regions of the first file, and each network's matrix in their order."""
    tables = {network: read_matrix(path, network) for network, path in files.items()}
    regions = next((own for own, _ in tables.values()), ())
    return regions, {network: in_order(matrix, own, regions) for network, (own, matrix) in tables.items()}
