"""Jobs in processes of their own, so that one's crash, memory kill or hang touches no other.

Nipype's MultiProc cannot do this: it waits for ever on a worker that has died.
"""

import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from logging.handlers import QueueHandler
from multiprocessing.connection import Connection, wait
from typing import Any

from tsbids.errors import ExitCode, explain_failure

logger = logging.getLogger(__name__)

# Forking spares each subject seconds of imports, but is safe only on Linux.
_CONTEXT: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")


@dataclass(frozen=True)
class Job:
    name: str
    function: Callable[[], Any]
    memory_mb: int = 0


@dataclass(frozen=True)
class Outcome:
    """The job's return value, or why there is none."""

    value: Any = None
    error: str = ""
    exit_code: int = 0


class _Forwarder(QueueHandler):
    def enqueue(self, record: logging.LogRecord) -> None:
        self.queue.send(record)  # type: ignore[attr-defined]


def _end_with_parent() -> None:
    multiprocessing.parent_process().join()  # type: ignore[union-attr]
    os._exit(1)


def _work(job: Job, threads: int, connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    os.environ["TSBIDS_THREADS"] = str(threads)
    logging.captureWarnings(True)
    logging.getLogger("tsbids").handlers = []
    logging.getLogger("tsbids").setLevel(logging.DEBUG)
    logging.getLogger().handlers = [_Forwarder(connection)]  # type: ignore[arg-type]
    try:
        outcome = Outcome(job.function())
    except Exception as error:
        logger.debug("%s failed", job.name, exc_info=True)
        outcome = Outcome(None, *explain_failure(error))
    connection.send(outcome)


class _Worker:
    """Each has its own pipe: a kill in the middle of a message would jam a shared queue."""

    def __init__(self, job: Job, threads: int, timeout: float) -> None:
        self.job, self.threads, self.timeout = job, threads, timeout
        self.connection, sending = _CONTEXT.Pipe(duplex=False)
        self.process = _CONTEXT.Process(target=_work, args=(job, threads, sending), name=job.name)
        self.process.start()
        sending.close()
        self.deadline = time.monotonic() + timeout

    def poll(self) -> Outcome | None:
        """Pass on its log records. Returns its outcome once it has one."""
        try:
            while self.connection.poll():
                message = self.connection.recv()
                if isinstance(message, Outcome):
                    return message
                logging.getLogger(message.name).handle(message)
        except EOFError, OSError:
            return Outcome(None, self._cause_of_death(), ExitCode.UNEXPECTED)
        if time.monotonic() > self.deadline:
            cause = f"It was stopped after {self.timeout / 60:g} minutes."
            return Outcome(None, f"{cause} If it needs longer, raise --timeout-minutes.", ExitCode.UNEXPECTED)
        return None

    def _cause_of_death(self) -> str:
        self.process.join(5)
        status = self.process.exitcode
        if status == -signal.SIGKILL:
            return "Its process was killed, likely for lack of memory. Lower --nprocs or allow more memory."
        return f"Its process crashed (exit status {status}). Run it again; report it if it recurs."

    def stop(self) -> None:
        self.process.kill()
        self.process.join(5)
        self.connection.close()


def supervise(
    jobs: Sequence[Job], cores: int, memory_mb: int, timeout: float
) -> Iterator[tuple[Job, Outcome]]:
    """Run as many jobs at once as cores and memory allow, and at least one. `timeout` is seconds a job."""
    waiting = deque(jobs)
    running: list[_Worker] = []
    try:
        while waiting or running:
            while waiting:
                free_cores = cores - sum(worker.threads for worker in running)
                fitting = (memory_mb - sum(worker.job.memory_mb for worker in running)) // max(
                    waiting[0].memory_mb, 1
                )
                if running and min(free_cores, fitting) < 1:
                    break
                threads = free_cores // max(1, min(free_cores, fitting, len(waiting)))
                running.append(_Worker(waiting.popleft(), threads, timeout))
            next_deadline = min(worker.deadline for worker in running)
            wait([worker.connection for worker in running], min(max(next_deadline - time.monotonic(), 0), 60))
            for worker in list(running):
                if outcome := worker.poll():
                    worker.stop()
                    running.remove(worker)
                    yield worker.job, outcome
    finally:
        for worker in running:
            worker.stop()
