"""What both kinds of tracking share: numbered seeds, traced in chunks, with points only on request."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tsbids.compute.kernels import kernel
from tsbids.compute.threads import thread_map

_CHUNK = 8192


@dataclass(frozen=True, eq=False)
class Streamlines:
    """What the networks need to know of each streamline. `Tracker.points` gives the paths themselves."""

    seeds: np.ndarray
    """The number of each one's seed."""
    ends: np.ndarray
    """(n, 2, 3): the voxels that hold the end points; -1 or the axis's size where it leaves the image."""
    totals: np.ndarray
    """(n, 5): its length in mm, its number of points, and their sums of FA, MD and RD."""

    def __len__(self) -> int:
        return len(self.seeds)

    def __getitem__(self, chosen: np.ndarray | slice) -> Streamlines:
        return Streamlines(self.seeds[chosen], self.ends[chosen], self.totals[chosen])

    @classmethod
    def concatenate(cls, parts: list[Streamlines]) -> Streamlines:
        columns = zip(*((part.seeds, part.ends, part.totals) for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    @property
    def lengths(self) -> np.ndarray:
        return self.totals[:, 0]

    @property
    def point_counts(self) -> np.ndarray:
        return self.totals[:, 1].astype(np.int64)


class Tracker(ABC):
    """A seed's number decides its streamline, so any of them can be traced again, in any thread."""

    affine: np.ndarray

    @abstractmethod
    def trace(self, seeds: np.ndarray, ends: np.ndarray, totals: np.ndarray, points: np.ndarray) -> None:
        """Fill a row of `ends` and `totals` for each seed and, if it has rows, `points`.

        Both `ends` and `points` count voxels from a border of one voxel, which saves checking bounds. A seed
        that gives no streamline has no points.
        """

    def _track_chunk(self, seeds: np.ndarray, points: np.ndarray) -> Streamlines:
        ends, totals = np.empty((len(seeds), 2, 3), np.int16), np.empty((len(seeds), 5), np.float32)
        self.trace(seeds, ends, totals, points)
        return Streamlines(seeds, ends - 1, totals)[totals[:, 1] > 0]

    def track(self, seeds: np.ndarray) -> Streamlines:
        """Trace the streamlines of `seeds`. No points are kept, so memory stays small."""
        no_points = np.empty((0, 3), np.float32)
        chunks = np.split(np.asarray(seeds, np.int64), range(_CHUNK, len(seeds), _CHUNK))
        return Streamlines.concatenate(thread_map(lambda chunk: self._track_chunk(chunk, no_points), chunks))

    def points(self, streamlines: Streamlines) -> Iterator[np.ndarray]:
        """Trace each streamline's points from end to end, (n, 3) in world mm, as they are asked for."""
        for start in range(0, len(streamlines), _CHUNK):
            chunk = streamlines[start : start + _CHUNK]
            stops = np.cumsum(chunk.point_counts)
            voxels = np.empty((stops[-1], 3), np.float32)
            self._track_chunk(np.ascontiguousarray(chunk.seeds), voxels)
            world = (voxels - 1) @ self.affine[:3, :3].T + self.affine[:3, 3]
            yield from np.split(world.astype(np.float32), stops[:-1])


@kernel
def reverse(points: np.ndarray) -> None:
    for first in range(len(points) // 2):
        last = len(points) - 1 - first
        for axis in range(3):
            points[first, axis], points[last, axis] = points[last, axis], points[first, axis]
