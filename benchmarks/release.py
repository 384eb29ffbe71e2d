"""The same commands under release 0.1.1, which is taken from git, and under this code."""

import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import PROGRAMS, Comparison, in_turns, time_command

RELEASE = "98058bd"


class Release:
    def __init__(self, scratch):
        self.folder = scratch / "release"
        self.folder.mkdir()
        archive = subprocess.check_output(
            ["git", "archive", RELEASE, "tsbids"], cwd=Path(__file__).parents[1]
        )
        subprocess.run(["tar", "-x", "-C", self.folder], input=archive, check=True)

    def compare(self, job, bids, out, *options, rounds=3):
        def timed(*command, **environment):
            shutil.rmtree(out, ignore_errors=True)
            return time_command(*command, bids, out, *options, **environment)

        ours, theirs = in_turns(
            lambda: timed(PROGRAMS / "tsbids"),
            lambda: timed(sys.executable, "-P", "-m", "tsbids", PYTHONPATH=str(self.folder)),
            rounds=rounds,
        )
        return Comparison(job, ours, "tsbids 0.1.1", theirs, f"{theirs.cpu / ours.cpu:.2f}x in CPU time")


def write_full_length(data, root, subjects):
    """Each has prisma-runs' T1w and two BOLD runs, and philips-dwi32's DWI, which is of another head."""
    sources = [
        *(data / "scans/prisma-runs/sub-01").glob("*/*"),
        *(data / "scans/philips-dwi32/sub-01").glob("*/*"),
    ]
    for number in range(1, subjects + 1):
        for path in sources:
            link = root / f"sub-{number:02d}" / path.parent.name / path.name.replace("01", f"{number:02d}", 1)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path)
    shutil.copy(data / "scans/prisma-runs/dataset_description.json", root)
    return root


def run(data: Path, scratch: Path):
    release, scans = Release(scratch), data / "scans"
    subject = (
        "`philips-elition`, whole command",
        scans / "philips-elition",
        scratch / "subject",
        "participant",
    )
    # The first run compiles the kernels of both.
    release.compare(*subject, rounds=1)
    yield release.compare(*subject)
    options = ("participant", "--task-id", "perception")
    yield release.compare("`prisma-runs`, whole command", scans / "prisma-runs", scratch / "runs", *options)
    cohort = write_full_length(data, scratch / "bids", 2)
    yield release.compare("Two full-length subjects with DWI", cohort, scratch / "cohort", *options)
