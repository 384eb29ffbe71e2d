"""What the second atlas and ten variants cost, from raw scans. It takes up to half an hour."""

import json
import shutil
import sys
from pathlib import Path

import pandas as pd

from benchmarks.harness import PROGRAMS, Comparison, in_turns, time_command
from benchmarks.release import write_full_length

_ONE_ATLAS = """
import sys
from tsbids import atlases
from tsbids.cli.main import main
del atlases.BUNDLED_ATLASES["Schaefer216"]
sys.exit(main())
"""


def time_second_atlas(job, bids, out, *options):
    """No setting leaves a bundled atlas out, so the peer is this code with it taken from its table."""

    def timed(*command):
        shutil.rmtree(out, ignore_errors=True)
        return time_command(*command, bids, out, "participant", *options, OPENBLAS_NUM_THREADS="1")

    both, one = in_turns(lambda: timed(PROGRAMS / "tsbids"), lambda: timed(sys.executable, "-c", _ONE_ATLAS))
    assert not any(out.rglob("*Schaefer216*"))
    added = f"It adds {both.wall / one.wall - 1:.0%}, and {both.cpu / one.cpu - 1:.0%} of CPU time"
    return Comparison(f"Both atlases: {job}", both, "AAL alone", one, added)


def process_cohort(bids, out, patients, controls):
    """Two sites make the variants ten."""
    time_command(
        PROGRAMS / "tsbids-simulate", bids, "--patients", patients, "--controls", controls, "--effect", 1.5
    )
    table = pd.read_csv(bids / "participants.tsv", sep="\t", dtype=str, keep_default_na=False)
    table.assign(site=[f"site{row % 2}" for row in table.index]).to_csv(
        bids / "participants.tsv", sep="\t", index=False
    )
    return time_command(PROGRAMS / "tsbids", bids, out, "participant")


def time_variants(bids, out):
    """The second command finds the main analysis done, and runs the variants and the report."""
    command = (PROGRAMS / "tsbids", bids, out, "group", "--clinical", "ygtss")
    whole = time_command(*command)
    sentence = json.loads((out / "group/verdict.json").read_text())["robustness"]
    count = pd.read_csv(out / "group/robustness.tsv", sep="\t").variant.nunique() - 1
    yield Comparison(f"Default `group`, 29 + 37 from raw scans, {count} variants", whole, accuracy=sentence)
    for folder in ("group", ".cache/graph"):
        shutil.rmtree(out / folder)
    main = time_command(*command, "--analyses", "graph", "stats", "classify")
    yield Comparison(f"The {count} variants alone", time_command(*command), "The main analysis", main)


def run(data: Path, scratch: Path):
    yield time_second_atlas("`philips-elition`", data / "scans/philips-elition", scratch / "one")
    full = write_full_length(data, scratch / "full", 1)
    yield time_second_atlas("a full-length subject", full, scratch / "one", "--task-id", "perception")
    yield Comparison(
        "`participant`, 29 + 37 simulated", process_cohort(scratch / "bids", scratch / "out", 29, 37)
    )
    yield from time_variants(scratch / "bids", scratch / "out")
