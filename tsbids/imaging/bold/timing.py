"""Slice-timing correction by windowed sinc interpolation between neighbouring frames."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, groupby, islice

import numpy as np

from tsbids.compute.kernels import kernel
from tsbids.imaging.registration.convolution import for_kernel
from tsbids.volume import Volume

REACH = 4
"""Frames on each side that enter the interpolation."""


def with_neighbours[Item](frames: Iterable[Item], reach: int) -> Iterator[tuple[Item, ...]]:
    """Yield each frame amid the `reach` before and after it. The first and last stand in past the ends."""
    stream = iter(frames)
    window = deque(list(islice(stream, 1)) * (reach + 1), maxlen=2 * reach + 1)
    if reach == 0:
        yield tuple(window)
    for frame in chain(stream, (window[-1] for _ in range(reach))):
        window.append(frame)
        if len(window) == window.maxlen:
            yield tuple(window)


def stretches[Item](frames: Iterable[Item], starts_anew: Callable[[Item], bool]) -> Iterator[Iterator[Item]]:
    """Cut a stream before each frame that `starts_anew`. Each stretch must be read before the next."""
    cuts = 0

    def count_cuts(frame: Item) -> int:
        nonlocal cuts
        cuts += starts_anew(frame)
        return cuts

    return (stretch for _, stretch in groupby(frames, count_cuts))


def timing_weights(slice_times: np.ndarray, repetition_time: float) -> np.ndarray:
    """Return Lanczos weights (2 REACH + 1, *slice_times.shape) that give the middle of a frame's acquisition.

    `slice_times` is in seconds, with length 1 on the two axes that lie within a slice.
    """
    middle = (slice_times.min() + slice_times.max()) / 2
    distance = np.add.outer(np.arange(-REACH, REACH + 1), (slice_times - middle) / repetition_time)
    weights = np.sinc(distance) * np.sinc(distance / REACH) * (np.abs(distance) < REACH)
    return (weights / weights.sum(axis=0)).astype(np.float32, order="C")


@kernel(fastmath={"contract"})
def _blend(frames: tuple[np.ndarray, ...], weights: np.ndarray) -> np.ndarray:
    """Each frame is (blocks, slices, voxels), and `weights` (frames, slices). A slice stays in the cache."""
    total = np.zeros_like(frames[0])
    for block, part in np.ndindex(total.shape[:2]):
        for index in range(len(frames)):
            frame, weight = frames[index], weights[index, part]
            for voxel in range(np.uint64(total.shape[2])):
                total[block, part, voxel] += weight * frame[block, part, voxel]
    return total


def shift_in_time(window: Sequence[Volume], weights: np.ndarray) -> Volume:
    """Interpolate the middle frame of a window from `with_neighbours`, by the `timing_weights`."""
    shape, axis = window[0].shape, int(np.argmax(weights.shape[1:]))
    frames = tuple(for_kernel(each.data).reshape(math.prod(shape[:axis]), shape[axis], -1) for each in window)
    return window[0].with_data(_blend(frames, weights.reshape(len(window), -1)).reshape(shape))
