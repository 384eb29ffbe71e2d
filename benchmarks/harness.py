"""Timing of commands and calls. Each benchmark module has `run(data, scratch) -> list[Comparison]`."""

import os
import resource
import subprocess
import sys
import time
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np

PROGRAMS = Path(sys.executable).parent
PEERS = Path(__file__).parents[1] / ".venv-peers/bin"
"""niimath, and a Python with ANTs. `make bench` installs them."""


@dataclass(frozen=True)
class Timing:
    wall: float
    cpu: float
    peak_mb: float
    """For a call, the peak of the whole benchmark process so far."""

    def scaled(self, factor):
        """For a peer that is timed on a stated share of the job."""
        return Timing(self.wall * factor, self.cpu * factor, self.peak_mb)


@dataclass(frozen=True)
class Comparison:
    job: str
    ours: Timing
    peer_name: str = ""
    peer: Timing | None = None
    accuracy: str = ""


def time_call(function):
    """Returns the timing and the function's result."""
    wall, cpu = time.perf_counter(), time.process_time()
    result = function()
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return Timing(time.perf_counter() - wall, time.process_time() - cpu, peak_mb), result


# A process inherits its parent's peak memory, so commands are started by a small one.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""


def time_command(*command, **environment):
    """CPU time includes the command's children; the peak is that of its largest process."""
    launch = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)]
    return Timing(*map(float, subprocess.check_output(launch, env=os.environ | environment).split()))


def in_turns(*jobs, rounds=3):
    """Each job's median timing. They take turns, so that a busy spell of the machine slows them alike."""
    timings = [[astuple(job()) for job in jobs] for _ in range(rounds)]
    return [Timing(*each) for each in np.median(timings, axis=0)]
