"""Whole commands on large cohorts. Too slow to be among the usual benchmarks."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.group import simulate, time_group
from benchmarks.harness import write_cohort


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
    yield time_group("Default `group`, all 516 of ABIDE", write_cohort(data, scratch / "abide", "abide"))
    yield time_group(
        "Default `group`, UCLA: 104 people, 264 regions", write_cohort(data, scratch / "ucla", "ucla")
    )
    yield time_group("Default `group`, 29 + 37 simulated, 400 regions", write_many_regions(scratch / "many"))
    thousand = simulate(scratch / "thousand", 500, 500, "--modalities", "func", "--sites", 5)
    yield time_group("Default `group`, 1,000 simulated people", thousand)
