"""Everything that one command asks for."""

import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tsbids.settings import Settings
from tsbids.settings.parsing import with_values
from tsbids.settings.run import RunSettings


def _dated_label() -> str:
    return f"{time.strftime('%Y-%m-%d_%H%M%S')}_{secrets.token_hex(2)}"


@dataclass(frozen=True)
class Request:
    """Both folders are absolute paths."""

    bids_dir: Path
    output_dir: Path
    level: str = "participant"
    settings: Settings = field(default_factory=Settings)
    run: RunSettings = field(default_factory=RunSettings)
    command: tuple[str, ...] = ()
    given: frozenset[str] = frozenset()
    """The paths of the settings that a flag or the config file set, even if to their default."""
    label: str = field(default_factory=_dated_label, compare=False)
    """Tells this command from all others, and begins with its date."""

    def varied(self, values: Mapping[str, Any]) -> Request:
        """The same request, as if these settings had been given too. `values` is by dotted path."""
        return replace(self, settings=with_values(self.settings, values), given=self.given.union(values))

    @property
    def cache_dir(self) -> Path:
        """Results that can be computed again, kept between runs."""
        return self.output_dir / ".cache"

    @property
    def outdated_dir(self) -> Path:
        """Where this command keeps what it supersedes."""
        return self.output_dir / "outdated" / self.label

    @property
    def work_dir(self) -> Path:
        return (
            Path(self.run.work_dir).expanduser().resolve() if self.run.work_dir else self.cache_dir / "work"
        )
