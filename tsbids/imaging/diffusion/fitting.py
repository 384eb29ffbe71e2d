"""Tensor maps from raw volumes, with every correction made in one interpolation."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from tsbids.imaging.diffusion.dropout import spoiled
from tsbids.imaging.diffusion.gradients import GradientTable
from tsbids.imaging.diffusion.motion import Realignment
from tsbids.imaging.diffusion.series import DwiSeries
from tsbids.imaging.diffusion.tensor import fit_tensors
from tsbids.imaging.distortion.model import Distortion
from tsbids.imaging.registration.filters import crop
from tsbids.imaging.registration.resampling import apply_matrix, mask_points, sample, within
from tsbids.volume import Volume

_SPLINE_REACH = 5


@dataclass(frozen=True, eq=False)
class CorrectedRun:
    """A run and all that is known of where its tissue lies."""

    series: DwiSeries
    realignment: Realignment
    distortion: Distortion | None = None
    placement: np.ndarray = field(default_factory=lambda: np.eye(4))
    """From the world of the maps to that of this run's undistorted b0."""

    @property
    def table(self) -> GradientTable:
        """The gradients as the head met them, in the axes of the maps."""
        return self.series.table.rotated(self.placement[:3, :3].T @ self.realignment.gradient_rotations)


@dataclass(frozen=True, eq=False)
class TensorMaps:
    """On one grid, and zero where there is no fit."""

    measures: Volume
    """(i, j, k, 3): FA, and MD and RD in µm²/ms."""
    directions: np.ndarray
    """(i, j, k, 3) principal eigenvectors in world axes."""
    out_of_view: Volume
    """Voxels of the mask that most volumes missed."""
    median_md: float

    @property
    def fa(self) -> Volume:
        return self.measures.with_data(self.measures.data[..., 0])

    @property
    def by_name(self) -> dict[str, Volume]:
        fa, md, rd = np.moveaxis(self.measures.data, -1, 0)
        images = {"fa": fa, "md": md, "ad": 3 * md - 2 * rd, "rd": rd}
        return {name: self.measures.with_data(data) for name, data in images.items()}


@dataclass(frozen=True, eq=False)
class Signals:
    """The corrected signal in the voxels of a mask."""

    table: GradientTable
    values: np.ndarray
    """(volumes, voxels), with each run in units of its median b0."""
    trusted: np.ndarray
    """Like `values`: False out of view and near a slice with dropout."""
    views: np.ndarray
    """For each voxel, the number of volumes that show it."""

    @property
    def sufficient(self) -> np.ndarray:
        """The voxels that can be fitted."""
        return (self.views >= max(len(self.table) / 2, 7)) & self.trusted[self.table.is_b0].any(axis=0)


def box_around(voxels: np.ndarray, shape: tuple[int, ...], margin: float | np.ndarray) -> tuple[slice, ...]:
    """The part of a grid, two voxels wide at least, that holds `voxels` (n, 3) and a margin."""
    low, high = np.array([(along.min(), along.max()) for along in voxels.T]).T
    starts = np.clip(np.floor(low - margin), 0, np.subtract(shape, 2)).astype(int)
    return tuple(
        map(slice, starts, np.maximum(np.ceil(high + margin).astype(int) + 1, starts + 2), strict=True)
    )


def _gather(
    run: CorrectedRun, volumes: Iterable[Volume], points: np.ndarray, signals: np.ndarray, trusted: np.ndarray
) -> np.ndarray:
    """Fill this run's rows of `signals` and `trusted`, and count the volumes that see each point."""
    points, stretch = apply_matrix(run.placement, points), np.ones(1, np.float32)
    if run.distortion is not None:
        points, stretch = run.distortion.to_distorted(points), run.distortion.jacobian_at(points)
    views = np.zeros(len(points), np.int32)
    for index, volume in enumerate(volumes):
        matrix, loss = run.realignment.matrices[index], run.realignment.dropout[index]
        voxels = apply_matrix(np.linalg.inv(volume.affine) @ matrix, points)
        # The spline is fitted only around the brain.
        around = crop(volume, box_around(voxels, volume.shape, _SPLINE_REACH))
        moved_back = Volume(around.data, np.linalg.solve(matrix, around.affine))
        values = sample(moved_back, points, "cubic", fill=None)
        signals[index] = values * stretch * np.float32(np.linalg.det(matrix))
        trusted[index] = within(volume.shape, voxels)
        views += trusted[index]
        if (loss > 0).any():
            trusted[index] &= ~spoiled(loss, voxels[:, run.series.slice_axis])
    # Runs can differ in receiver gain.
    seen = signals[run.series.table.is_b0][trusted[run.series.table.is_b0]]
    signals /= np.median(seen[seen > 0]) if (seen > 0).any() else 1
    return views


def gather_signals(
    runs: Sequence[CorrectedRun], streams: Sequence[Iterable[Volume]], mask: Volume
) -> Signals:
    """Sample the runs in the voxels of `mask`. `streams` gives the volumes of each."""
    points = mask_points(mask)
    table = GradientTable.concatenate([run.table for run in runs])
    values, trusted = (np.empty((len(table), len(points)), kind) for kind in (np.float32, bool))
    bounds = np.cumsum([len(run.series.table) for run in runs])[:-1]
    rows = zip(runs, streams, np.split(values, bounds), np.split(trusted, bounds), strict=True)
    views = np.sum([_gather(run, stream, points, *parts) for run, stream, *parts in rows], axis=0)
    return Signals(table, values, trusted, views)


def on_grid(values: np.ndarray, mask: Volume) -> Volume:
    """Make an image from a row of `values` for each voxel of `mask`."""
    image = np.zeros(mask.shape + values.shape[1:], values.dtype)
    image[mask.data] = values
    return mask.with_data(image)


def fit_maps(runs: Sequence[CorrectedRun], streams: Sequence[Iterable[Volume]], mask: Volume) -> TensorMaps:
    """Fit one tensor to all the runs in each voxel of `mask`."""
    signals = gather_signals(runs, streams, mask)
    tensors, fitted = fit_tensors(signals.values, signals.table, signals.trusted), signals.sufficient
    return TensorMaps(
        on_grid(np.column_stack([tensors.fa, tensors.md, tensors.rd]) * fitted[:, None], mask),
        on_grid(tensors.direction * fitted[:, None], mask).data,
        on_grid(signals.views < len(signals.table) / 2, mask),
        float(np.median(tensors.md[fitted])) if fitted.any() else np.nan,
    )
