"""The threads that run kernels.

Kernels are serial and release the GIL; `thread_map` spreads them over cores. Work is split the same way
whatever the number of threads, so results do not depend on it.
"""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

import joblib

from tsbids.progress import track

_THREAD_NAME = "tsbids-kernel"


def thread_count() -> int:
    """`TSBIDS_THREADS` if set, else the cores that this process may use."""
    return int(os.environ.get("TSBIDS_THREADS") or joblib.cpu_count())


def thread_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], task: str = ""
) -> list[Result]:
    """Results in the order of `items`, with progress if `task` is named. Nested calls run serially."""
    pending = list(items)

    def collect(results: Iterable[Result]) -> list[Result]:
        return list(track(results, task, len(pending)) if task else results)

    threads = min(thread_count(), len(pending))
    if threads < 2 or threading.current_thread().name.startswith(_THREAD_NAME):
        return collect(map(function, pending))
    pool = ThreadPoolExecutor(threads, _THREAD_NAME)
    try:
        return collect(pool.map(function, pending))
    finally:
        pool.shutdown(cancel_futures=True)
