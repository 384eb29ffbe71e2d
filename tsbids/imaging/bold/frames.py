"""A run as a stream of volumes, so that memory does not grow with its length."""

import operator
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np

from tsbids.compute.threads import thread_map
from tsbids.volume import Volume

_BATCH = 16
_REFERENCE_CANDIDATES = 12
_DIM = 0.5
_SAME_POSE = 1.3
"""Frames that differ by no more than this many times the difference of the stillest pair share a pose."""


def peek[Item](items: Iterable[Item], count: int) -> tuple[list[Item], Iterator[Item]]:
    """Return the first `count` items, and a stream that still holds them."""
    stream = iter(items)
    first = list(islice(stream, count))
    return first, chain(first, stream)


def batches[Item](items: Iterable[Item], size: int = _BATCH) -> Iterator[list[Item]]:
    stream = iter(items)
    return iter(lambda: list(islice(stream, size)), [])


def stream_map[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Map on threads. One of them fetches the next batch, as decompression cannot be split."""
    fetch = partial(next, batches(items), [])
    batch = fetch()
    while batch:
        tasks: list[Callable[[], Any]] = [fetch, *(partial(function, item) for item in batch)]
        batch, *results = thread_map(operator.call, tasks)
        yield from results


def choose_reference(frames: Iterable[Volume]) -> tuple[Volume, Iterator[Volume]]:
    """Average the early frames that share the stillest pose; return that, canonical, and the whole stream.

    A plain mean or median would show two heads if the subject moved at the start.
    """
    early, stream = peek(frames, _REFERENCE_CANDIDATES)
    thinned = np.array([frame.canonical().data[::2, ::2, ::2].ravel() for frame in early])
    distances = np.array([np.abs(thinned - frame).mean(axis=1, dtype=float) for frame in thinned])
    # Two blank frames, or one that was stored twice, would pass for the stillest pair.
    steps, brightness = np.diagonal(distances, 1), thinned.mean(axis=1)
    lit = brightness > _DIM * np.quantile(brightness, 0.75, method="higher")
    steps = np.where(lit[:-1] & lit[1:] & (steps > 0), steps, np.inf)
    stillest = int(steps.argmin())
    alike = np.flatnonzero(distances[stillest] <= _SAME_POSE * steps[stillest])
    mean = np.mean([early[index].data for index in alike], axis=0)
    reference = early[0].with_data(mean).canonical()
    return reference.with_data(np.ascontiguousarray(reference.data)), stream
