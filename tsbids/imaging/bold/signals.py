"""What is kept of a run as its frames stream past in template space: all that denoising needs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, sparse

from tsbids.compute.kernels import kernel
from tsbids.compute.simd import PADDING, load, splat, store
from tsbids.imaging.bold.confounds import MOTION, Columns
from tsbids.imaging.bold.connectivity import varies
from tsbids.imaging.bold.frames import batches
from tsbids.imaging.bold.regions import AnalysisGrid, Parcellation

_BRAIN_VOXELS = 3000
_CARPET_STEP = 5
_NOISE_VOXELS = 2000
_BATCH = PADDING
"""Frames that are reduced together, one in each lane of a vector."""


@dataclass(frozen=True, eq=False)
class RegionSeries:
    """One atlas' regions in one run, before denoising."""

    regions: tuple[str, ...]
    series: np.ndarray
    """(frames, regions) means after smoothing."""
    coverage: np.ndarray
    """The share of each region that has signal; 0 for a region that the person's atlas lacks."""
    flat: np.ndarray
    """Which regions never change. Judged before smoothing, which would lend them their neighbours' signal."""


@dataclass(frozen=True, eq=False)
class Nuisance:
    """What a run holds besides its regions. Arrays have a row for each frame."""

    repetition_time: float
    measured: Columns
    """The six motion parameters, and the mean of each tissue that the run covers."""
    damage: np.ndarray
    """Of `damage.Damage`."""
    noise: dict[str, np.ndarray]
    """Voxels of deep white matter and of CSF, as changes from their medians, for aCompCor."""

    @property
    def motion(self) -> np.ndarray:
        return np.column_stack([self.measured[name] for name in MOTION])


@dataclass(frozen=True, eq=False)
class Signals:
    """Each array has a row for each frame."""

    smoothed: list[np.ndarray]
    """Region means after smoothing, for each atlas."""
    plain: list[np.ndarray]
    """Region means before smoothing, for each atlas."""
    tissue_means: Columns
    noise: dict[str, np.ndarray]
    """Voxels spread evenly over deep white matter and over CSF."""
    brain: np.ndarray
    """Voxels spread evenly over the brain: grey matter first, then white matter, then CSF."""
    dvars: np.ndarray
    """With the brain's median scaled to 1000; NaN for the first frame."""
    image: np.ndarray | None
    """(frames, i, j, k) on the grid, if asked for."""

    @property
    def carpet(self) -> np.ndarray:
        return self.brain[:, ::_CARPET_STEP]

    def rescaled(self, gains: np.ndarray) -> Signals:
        """Divide the first frames by their `gains`, in place, and leave out any further frames."""

        def divided(values: np.ndarray) -> np.ndarray:
            values = values[: len(gains)]
            values /= gains.reshape(-1, *[1] * (values.ndim - 1))
            return values

        return Signals(
            [*map(divided, self.smoothed)],
            [*map(divided, self.plain)],
            {name: divided(values) for name, values in self.tissue_means.items()},
            {name: divided(values) for name, values in self.noise.items()},
            divided(self.brain),
            self.dvars[: len(gains)],
            None if self.image is None else divided(self.image),
        )

    def region_series(self, index: int, parcellation: Parcellation) -> RegionSeries:
        regions, flat = parcellation.atlas.regions, ~varies(self.plain[index])
        return RegionSeries(regions, self.smoothed[index], parcellation.coverage, flat)

    def compact_noise(self) -> dict[str, np.ndarray]:
        """Return `noise` at half the size. Changes, unlike the signal itself, need few digits."""
        scale = np.median(self.tissue_means["global_signal"]) / 100
        changes = {name: (voxels - np.median(voxels, axis=0)) / scale for name, voxels in self.noise.items()}
        return {name: values.clip(-6e4, 6e4).astype(np.float16) for name, values in changes.items()}


def _spread(voxels: np.ndarray, count: int) -> np.ndarray:
    return voxels[np.linspace(0, len(voxels) - 1, min(count, len(voxels))).astype(int)]


def _choose_voxels(grid: AnalysisGrid, covered: np.ndarray) -> dict[str, np.ndarray]:
    """Number the covered voxels that stand for each noise tissue, and those for the `brain`."""
    white_matter, csf = grid.tissues["white_matter"], grid.tissues["csf"]
    # Principal components would pick up the grey matter around the thin blades of white matter.
    noise = {"white_matter": ndimage.binary_erosion(white_matter)[covered], "csf": csf[covered]}
    brain = np.flatnonzero(grid.brain.data[covered])
    by_tissue = brain[np.argsort((white_matter + 2 * csf)[covered][brain], stable=True)]
    chosen = {
        name: _spread(np.flatnonzero(inside), _NOISE_VOXELS) for name, inside in noise.items() if inside.any()
    }
    return chosen | {"brain": _spread(by_tissue, _BRAIN_VOXELS)}


@kernel(fastmath=True)
def _weigh(starts: np.ndarray, voxels: np.ndarray, weights: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Multiply a sparse matrix by `frames` (voxels, `_BATCH`), each row of which is one vector."""
    sums = np.empty((len(starts) - 1, frames.shape[1]), np.float32)
    for row in range(len(sums)):
        # Two sums, so that each addition need not wait for the last.
        even = odd = splat(np.float32(0))
        for n in range(starts[row], starts[row + 1] - 1, 2):
            even += splat(weights[n]) * load(frames, voxels[n], 0)
            odd += splat(weights[n + 1]) * load(frames, voxels[n + 1], 0)
        if (starts[row + 1] - starts[row]) % 2:
            even += splat(weights[starts[row + 1] - 1]) * load(frames, voxels[starts[row + 1] - 1], 0)
        store(sums, row, 0, even + odd)
    return sums


@kernel(fastmath=True)
def _take_in(frame: np.ndarray, previous: np.ndarray, brain: np.ndarray, total: np.ndarray) -> float:
    """Add a frame to `total`, and return its root mean square change in the `brain`."""
    squares = 0.0
    for n in range(len(frame)):
        total[n] += frame[n]
        squares += brain[n] * (frame[n] - previous[n]) ** 2
    return np.sqrt(squares / brain.sum())


class _Means:
    """Weighted means of a stream of frames.

    They are summed in single precision, as departures from the reference, whose own means are exact.
    """

    def __init__(self, weights: sparse.csr_array, reference: np.ndarray) -> None:
        self._matrix = weights.indptr, weights.indices, weights.data.astype(np.float32)
        self._reference, self._usual = reference, weights @ reference.astype(float)
        self._departures = np.zeros((len(reference), _BATCH), np.float32)

    def of(self, frames: list[np.ndarray]) -> np.ndarray:
        """Return (frames, means) for at most `_BATCH` frames."""
        self._departures[:, : len(frames)] = (np.array(frames) - self._reference).T
        return self._usual + _weigh(*self._matrix, self._departures).T[: len(frames)]


def collect_signals(
    frames: Iterable[np.ndarray],
    reference: np.ndarray,
    count: int,
    grid: AnalysisGrid,
    covered: np.ndarray,
    parcellations: Sequence[Parcellation],
    keep_image: bool,
) -> Signals:
    """Reduce `count` frames. Each, like the run's `reference`, has the values of the voxels in `covered`."""
    tissues = {name: inside[covered] for name, inside in grid.tissues.items() if inside[covered].any()}
    chosen, brain = _choose_voxels(grid, covered), tissues["global_signal"]
    weights = [
        *(each.smoothed_weights() for each in parcellations),
        *(each.plain_weights() for each in parcellations),
        sparse.csr_array([inside / inside.sum() for inside in tissues.values()]),
    ]
    averager = _Means(sparse.vstack(weights, "csr"), reference)
    means, change = np.empty((count, sum(each.shape[0] for each in weights))), np.empty(count)
    picked = {name: np.empty((count, len(voxels)), np.float32) for name, voxels in chosen.items()}
    image = np.zeros((count, *covered.shape), np.float32) if keep_image else None
    total, previous = np.zeros(len(brain)), reference
    for first, batch in zip(range(0, count, _BATCH), batches(frames, _BATCH), strict=True):
        means[first : first + _BATCH] = averager.of(batch)
        for index, frame in enumerate(batch, first):
            change[index], previous = _take_in(frame, previous, brain, total), frame
            for name, voxels in chosen.items():
                picked[name][index] = frame[voxels]
            if image is not None:
                image[index][covered] = frame

    *regions, tissue_means = np.split(means, np.cumsum([each.shape[0] for each in weights])[:-1], axis=1)
    smoothed, plain = regions[: len(parcellations)], regions[len(parcellations) :]
    dvars = 1000 * np.append(np.nan, change[1:]) / np.median(total[brain] / count)
    sampled, by_tissue = picked.pop("brain"), dict(zip(tissues, tissue_means.T, strict=True))
    return Signals(smoothed, plain, by_tissue, picked, sampled, dvars, image)
