"""One DWI run, read a volume at a time so that memory does not grow with the size of its grid."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np

from tsbids.imaging.diffusion.gradients import GradientTable
from tsbids.volume import Volume


@dataclass(frozen=True, eq=False)
class DwiSeries:
    file: str
    """Named in messages."""
    grid: Volume
    """An empty image with the axes of the file."""
    volumes: Callable[[], Iterator[Volume]]
    """Starts a stream of the volumes in `table`, in canonical axis order."""
    table: GradientTable
    numbers: np.ndarray
    """The place of each of those volumes in the file, from 1."""
    bvec_frame: np.ndarray
    """Columns are the world directions of the three components of a bvec."""
    slice_axis: int
    """Of the canonical axes."""
    phase_axis: np.ndarray | None = None
    """A world unit vector of either sign, if known."""
    table_file: str = ".bvec"
    """The ending of the file that gave the gradient directions."""

    @property
    def name(self) -> str:
        return Path(self.file).name

    @property
    def identity(self) -> str:
        """Equal for the same volumes of the same file."""
        return f"{self.name} {self.numbers.tolist()}"

    def divided_by(self, gains: np.ndarray) -> DwiSeries:
        def volumes() -> Iterator[Volume]:
            return (
                each.with_data(each.data / gain) for each, gain in zip(self.volumes(), gains, strict=True)
            )

        return replace(self, volumes=volumes)

    def select(self, chosen: np.ndarray) -> DwiSeries:
        """Keep the volumes where `chosen` is True."""
        return replace(
            self,
            volumes=lambda: compress(self.volumes(), chosen),
            table=self.table[chosen],
            numbers=self.numbers[chosen],
        )
