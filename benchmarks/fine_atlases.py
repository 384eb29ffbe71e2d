"""Graph metrics, statistics and classifiers on fine atlases, beside release 0.1.1. It takes half an hour."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.release import Release
from evaluation.commands import write_cohort


def write_many_regions(root, regions=400, patients=29, controls=37):
    """Time series that mix 12 shared sources. The groups do not differ."""
    rng = np.random.default_rng(0)
    loadings = rng.normal(size=(12, regions))
    people = [f"sub-{number:02d}" for number in range(patients + controls)]
    for person in people:
        series = rng.normal(size=(200, 12)) @ loadings + 3 * rng.normal(size=(200, regions))
        path = root / person / "func" / f"{person}_task-rest_atlas-Large_stat-mean_timeseries.tsv"
        path.parent.mkdir(parents=True)
        pd.DataFrame(series).add_prefix("region").to_csv(path, sep="\t", index=False)
    table = pd.DataFrame({"participant_id": people, "group": ["patient"] * patients + ["control"] * controls})
    table.assign(age=rng.uniform(8, 14, len(people))).to_csv(root / "participants.tsv", sep="\t", index=False)
    return root


def run(data: Path, scratch: Path):
    release, options = Release(scratch), ("group", "--analyses", "graph", "stats", "classify")
    # This compiles the kernels of both.
    release.compare(
        "",
        write_many_regions(scratch / "few", 12, 6, 6),
        scratch / "first",
        *options,
        "--repeats",
        1,
        rounds=1,
    )
    ucla = write_cohort(data, scratch / "ucla", "ucla")
    yield release.compare("UCLA: 104 people, 264 regions", ucla, scratch / "ucla-out", *options, rounds=1)
    many = write_many_regions(scratch / "many")
    yield release.compare("29 + 37 simulated, 400 regions", many, scratch / "many-out", *options, rounds=1)
