"""Progress as log records, so that computing code needs to know nothing about terminals."""

import logging
from collections.abc import Iterable, Iterator

logger = logging.getLogger("tsbids.progress")


def report_progress(task: str, done: int, total: int) -> None:
    """A task that stops early ends with a call in which `done` equals `total`."""
    logger.info("%s: %d of %d", task, done, total, extra={"progress": (task, done, total)})


def track[Item](items: Iterable[Item], task: str, total: int) -> Iterator[Item]:
    report_progress(task, 0, total)
    for done, item in enumerate(items, 1):
        yield item
        report_progress(task, done, total)
