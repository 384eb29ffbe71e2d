"""Slices that lost signal because the head moved during their diffusion encoding."""

import numpy as np
from scipy import ndimage

from tsbids.compute.kernels import kernel

MIN_LOSS = 0.15
MIN_DEVIATIONS = 4.0
_MIN_AREA_MM2 = 1500.0
_SD_PER_MAD = 1.4826
_TOLERATED_ERROR = 0.03


@kernel
def _sum_by_slice(observed: np.ndarray, predicted: np.ndarray, slices: np.ndarray, count: int) -> np.ndarray:
    sums = np.zeros((count, 3))
    for n in range(len(slices)):
        if predicted[n] > 0:
            for column, value in enumerate((np.float32(1), observed[n], predicted[n])):
                sums[slices[n], column] += value
    return sums


def slice_ratios(
    observed: np.ndarray, predicted: np.ndarray, slices: np.ndarray, count: int, voxel_mm2: float
) -> np.ndarray:
    """Divide the signal of each of `count` slices by its prediction. NaN for too small a slice.

    The arrays have a value for each voxel of the brain, and `predicted` is 0 where it is unknown.
    """
    voxels, found, expected = _sum_by_slice(observed, predicted, slices, count).T
    area = voxels * voxel_mm2
    return np.divide(found, expected, out=np.full(len(area), np.nan), where=area >= _MIN_AREA_MM2)


def find_dropout(ratios: np.ndarray) -> np.ndarray:
    """The share of signal that each slice (volumes, slices) lost: 0 if sound, NaN if it cannot be judged.

    A loss counts if it is large, and unusual for that slice: some, such as those through the brainstem, are
    dominated by one tract and vary with the gradient more than the prediction follows.
    """
    judged = np.isfinite(ratios).any(axis=0)
    usual, spread = np.ones(ratios.shape[1]), np.zeros(ratios.shape[1])
    usual[judged] = np.nanmedian(ratios[:, judged], axis=0)
    spread[judged] = _SD_PER_MAD * np.nanmedian(np.abs(ratios - usual)[:, judged], axis=0)
    # Frequent dropout in a slice must not raise the bar that it has to pass.
    bar = np.clip(MIN_DEVIATIONS * spread, MIN_LOSS, 2 * MIN_LOSS)
    loss = np.minimum(usual, 1) - ratios
    loss *= loss > bar
    # A volume that lost most of its slices cannot be trusted in those too small to judge either.
    for volume in loss:
        if (lost := volume[volume > 0]).size > np.isfinite(volume).sum() / 2:
            volume[np.isnan(volume)] = np.median(lost)
    return loss


def spoiled(loss: np.ndarray, slice_positions: np.ndarray) -> np.ndarray:
    """Which samples, interpolated at these fractional slice numbers, draw on a slice with `loss`."""
    error = ndimage.map_coordinates(np.nan_to_num(loss), slice_positions[None], order=3, mode="mirror")
    return np.abs(error) > _TOLERATED_ERROR
