"""What the group-level interfaces have in common."""

import logging
import pickle
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self
from weakref import WeakValueDictionary

from nipype.interfaces.base import BaseInterfaceInputSpec, SimpleInterface, TraitedSpec, traits

from tsbids.audit import Audit
from tsbids.cohort import Cohort
from tsbids.errors import explain_failure
from tsbids.settings import Settings
from tsbids.settings.request import Request

logger = logging.getLogger(__name__)

_IN_MEMORY: WeakValueDictionary[Path, Any] = WeakValueDictionary()


@dataclass(frozen=True)
class Stored:
    """A large value in a scratch file. Nipype compresses each input of a node several times over."""

    path: Path

    @classmethod
    def save(cls, value: Any, path: Path) -> Self:
        with path.open("wb") as file:
            pickle.dump(value, file, protocol=5)
        with suppress(TypeError):
            _IN_MEMORY[path] = value
        return cls(path)

    def load(self) -> Any:
        """The value itself while this process still holds it, since a large cohort fills gigabytes."""
        if (value := _IN_MEMORY.get(self.path)) is not None:
            return value
        with self.path.open("rb") as file:
            return pickle.load(file)


@dataclass
class GroupResult:
    analysis: str
    folder: Path
    """All that is written here is published in the `group` folder."""
    audit: Audit = field(default_factory=Audit)
    profiles: Stored | None = None
    """The graph metrics, handed on by the stage that computes them."""
    verdict: dict[str, Any] = field(default_factory=dict)
    """Its part of verdict.json."""
    error: str = ""
    exit_code: int = 0


class GroupStageInputSpec(BaseInterfaceInputSpec):
    cohort = traits.Instance(Stored, mandatory=True, desc="a Cohort")
    study = traits.Instance(Stored, desc="the Study without its cohort, for a stage that loads variants")
    settings = traits.Instance(Settings, args=(), usedefault=True)
    earlier = traits.List(traits.Instance(GroupResult), usedefault=True, desc="of the analyses that it needs")
    request = traits.Instance(Request, desc="for the caches, and for a stage that loads variants")


class GroupStageOutputSpec(TraitedSpec):
    result = traits.Instance(GroupResult)


class GroupStage(SimpleInterface):
    """A failure is recorded, not raised, so that the other analyses are still published."""

    input_spec = GroupStageInputSpec
    output_spec = GroupStageOutputSpec
    analysis: ClassVar[str]

    def process(self, cohort: Cohort, profiles: Any, result: GroupResult) -> None:
        """Call and save into `result.folder`. `profiles` is None unless it needs the graph analysis."""
        raise NotImplementedError

    def needed(self, analysis: str) -> GroupResult:
        """The result of an analysis that it needs, with its tables in `folder`, whenever that ran."""
        return next(result for result in self.inputs.earlier if result.analysis == analysis)

    def _run_interface(self, runtime: Any) -> Any:
        result = self._results["result"] = GroupResult(self.analysis, Path(runtime.cwd) / "group")
        if failed := next((each for each in self.inputs.earlier if each.error), None):
            result.error = f"It needs the {failed.analysis} analysis, which failed."
            result.exit_code = failed.exit_code
            return runtime
        try:
            result.folder.mkdir(exist_ok=True)
            profiles = next((each.profiles.load() for each in self.inputs.earlier if each.profiles), None)
            self.process(self.inputs.cohort.load(), profiles, result)
        except Exception as error:
            logger.debug("The %s analysis failed", self.analysis, exc_info=True)
            result.error, result.exit_code = explain_failure(error)
        return runtime
