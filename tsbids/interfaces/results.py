"""What one participant-level stage hands to the next."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from tsbids.atlases import Atlas
from tsbids.audit import Audit
from tsbids.bids.outputs.fingerprints import hash_values
from tsbids.bids.outputs.records import StageRecord
from tsbids.bids.outputs.steps import UNREADABLE_STEP, read_step, write_step
from tsbids.bids.scans import join_entities
from tsbids.errors import TsbidsError

logger = logging.getLogger(__name__)


@dataclass
class StageResult(str):
    """A stage's record and files, which lie in its node's folder under their final names.

    It is also the text of that folder's path, by which Nipype knows to keep the files when it is connected.
    """

    record: StageRecord
    folder: Path
    handover: dict[str, Path] = field(default_factory=dict)
    """Files for later stages, by role. They are not published."""
    steps: Path | None = None
    """Where the values of its slow steps outlast this run. By default they lie in `folder`."""
    basis: str = ""
    """Hash of its inputs, settings and code, without the atlas."""
    failures: list[str] = field(default_factory=list)
    """The errors of this stage and of those before it."""

    def __new__(cls, record: StageRecord, folder: Path, *more: Any, **named: Any) -> Self:
        return super().__new__(cls, folder)

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.record, self.folder

    def raise_failures(self) -> None:
        """Raise if it or a stage before it had an error, or if its scan was too poor to give any file."""
        if failures := self.failures or ([] if self.record.outputs else self.record.reasons):
            raise TsbidsError(" ".join(dict.fromkeys(failures)))

    def output(self, role: str, ending: str) -> Path:
        """Register an output, named by the stage's entities and `ending`, and return where to write it."""
        path = self.folder / f"{join_entities(self.record.entities)}_{ending}".lstrip("_")
        self.record.outputs[role] = str(path)
        return path

    def atlas_output(self, atlas: Atlas, role: str, ending: str) -> Path:
        """Like `output`, for a file of one atlas. Register the main atlas' files first."""
        path = self.output(f"{atlas.name}/{role}", f"atlas-{atlas.name}_{ending}")
        self.record.atlases[atlas.name] = atlas.identity
        if atlas.name == next(iter(self.record.atlases)):
            self.record.outputs[role] = str(path)
        return path

    def step[Value](self, name: str, compute: Callable[[Audit], Value], *more: Any) -> Value:
        """Compute a slow step that needs no atlas, unless its value is kept from the same scans and settings.

        The value may hold arrays and the classes of `tsbids.imaging`. `more` is anything else that it depends
        on. What `compute` writes in its audit enters the stage's, whether it ran now or earlier.
        """
        path = (
            self.steps or self.folder
        ) / f"{name}.{hash_values(self.basis, self.failures, more)[:20]}.pickle"
        self.handover[name], self.record.kept_steps[name] = path, path.name
        try:
            value, audit = read_step(path)
        except UNREADABLE_STEP as error:
            logger.debug("Computing the step %s: %s", name, error)
            audit = Audit()
            value = compute(audit)
            write_step(path, (value, audit))
        for kind, entries in vars(audit).items():
            getattr(self.record.audit, kind).extend(entries)
        return value

    def take_over(self, published: StageRecord) -> bool:
        """Stand for a published stage, unless a step that later stages may need is no longer kept."""
        handover = {name: (self.steps or self.folder) / file for name, file in published.kept_steps.items()}
        try:
            for path in handover.values():
                read_step(path)
        except UNREADABLE_STEP:
            return False
        self.record, self.handover = published, handover
        return True

    def load(self, name: str) -> Any:
        """The value of one of its steps, for a later stage."""
        return read_step(self.handover[name])[0]

    def save_preview(self, **arrays: Any) -> None:
        """Keep the small arrays from which the report draws this stage."""
        self.handover["preview"] = self.folder / "preview.npz"
        np.savez(self.handover["preview"], **arrays)

    def sidecar(self, description: str, **more: Any) -> dict[str, Any]:
        sources = [Path(source).name for source in self.record.sources]
        return {
            "Description": description,
            "SourceFiles": sources,
            "Settings": self.record.provenance,
            **more,
        }

    def atlas_sidecar(self, atlas: Atlas, description: str, **more: Any) -> dict[str, Any]:
        return self.sidecar(description, Settings=self.record.provenance | {"atlas": atlas.identity}, **more)
