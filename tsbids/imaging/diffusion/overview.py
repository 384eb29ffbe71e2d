"""A first look at a run: its volumes at a modest resolution, and where the brain is."""

from dataclasses import dataclass

import numpy as np
from dipy.segment.threshold import otsu
from scipy import ndimage

from tsbids.errors import BadDataError
from tsbids.imaging.diffusion.series import DwiSeries
from tsbids.imaging.registration.convolution import for_kernel
from tsbids.imaging.registration.filters import bounding_box, crop, downsample, smooth
from tsbids.imaging.registration.resampling import resample
from tsbids.volume import Volume

_FINE_VOXEL_MM = 1.7
_OVERVIEW_VOXEL_MM = 2.0
_OUTLINE_VOXEL_MM = 4.0
_SMALLEST_BRAIN_ML = 50
_MARGIN_MM = 16.0
# Tissue keeps under 0.85 of its signal at this b-value.
_CLEARLY_WEIGHTED = 300


@dataclass(frozen=True, eq=False)
class Overview:
    """A run in memory, at about 2 mm in plane if it is finer, with its slices as acquired."""

    whole_b0s: list[Volume]
    """The other images are cropped in plane, to the brain and room for it to move."""
    volumes: list[Volume]
    typical: Volume
    """The median of the weighted volumes."""
    outline: Volume
    """Roughly the brain: where `typical` has signal."""


def _outline(typical: Volume) -> Volume:
    coarse = downsample(typical, _OUTLINE_VOXEL_MM)
    # The root keeps brain far from the coil on the bright side of the threshold.
    brightness = np.sqrt(np.clip(coarse.data, 0, np.percentile(coarse.data, 99)))
    bright = brightness > otsu(brightness) if np.ptp(brightness) else np.zeros(coarse.shape, bool)
    parts, _ = ndimage.label(ndimage.binary_opening(np.pad(bright, 1, "edge"))[1:-1, 1:-1, 1:-1])
    largest = parts == 1 + np.bincount(parts.ravel(), minlength=2)[1:].argmax()
    filled = smooth(coarse.with_data(ndimage.binary_fill_holes(largest)), _OUTLINE_VOXEL_MM)
    return typical.with_data(resample(filled, typical, fill=None).data > 0.4)


def _check_brightness(series: DwiSeries, overview: Overview) -> None:
    """Catch b-values that are out of step with the volumes."""
    outline, table = overview.outline, series.table
    levels = np.array([volume.data[outline.data].mean() for volume in overview.volumes])
    # Series that were joined may differ in gain, so each is judged by its own b0s.
    b0_starts = np.flatnonzero(table.is_b0[1:] & ~table.is_b0[:-1]) + 1
    joins = [join for join in b0_starts if table.is_b0[0] and not table.is_b0[join:].all()]
    for part in np.split(np.arange(len(table)), joins):
        weighted, b0s = part[table.b_values[part] >= _CLEARLY_WEIGHTED], part[table.is_b0[part]]
        dimmest_b0 = b0s[levels[b0s].argmin()]
        if len(too_bright := weighted[levels[weighted] > 0.95 * levels[dimmest_b0]]):
            volume = too_bright[levels[too_bright].argmax()]
            cause = (
                f"Volume {series.numbers[volume]}, listed with b = {table.b_values[volume]:g}, is at least "
                f"as bright as volume {series.numbers[dimmest_b0]}, listed as a b0."
            )
            remedy = (
                "Check that the b-values are in the order of the volumes, that no volume is blank, and that "
                "each series in the file has a b0 of its own gain."
            )
            raise BadDataError(cause, remedy, series.file)


def load_overview(series: DwiSeries) -> Overview:
    def shrink(volume: Volume) -> Volume:
        in_plane = np.arange(3) != series.slice_axis
        if volume.voxel_size[in_plane].min() < _FINE_VOXEL_MM:
            return downsample(volume, _OVERVIEW_VOXEL_MM * in_plane)
        return volume.with_data(for_kernel(volume.data))

    volumes = [shrink(volume) for volume in series.volumes()]
    weighted = np.flatnonzero(series.table.is_weighted)
    some = weighted[np.unique(np.linspace(0, len(weighted) - 1, 9).astype(int))]
    stack = np.stack([volumes[index].data for index in some], axis=-1)
    stack.sort()
    typical = volumes[0].with_data(stack[..., len(some) // 2].copy())
    outline = _outline(typical)
    if outline.data.sum() * outline.voxel_size.prod() < 1000 * _SMALLEST_BRAIN_ML:
        raise BadDataError("Its weighted volumes show no brain.", "Look at the image.", series.file)
    box = list(bounding_box(outline, _MARGIN_MM))
    box[series.slice_axis] = slice(0, None)

    def cropped(whole: Volume) -> Volume:
        part = crop(whole, tuple(box))
        return part.with_data(np.ascontiguousarray(part.data))

    b0s = [volumes[index] for index in np.flatnonzero(series.table.is_b0)]
    # One at a time, so that a long run is never held twice.
    for index, volume in enumerate(volumes):
        volumes[index] = cropped(volume)
    overview = Overview(b0s, volumes, cropped(typical), cropped(outline))
    _check_brightness(series, overview)
    return overview
