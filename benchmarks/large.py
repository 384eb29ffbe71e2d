"""Whole commands on large cohorts. They take an hour or more."""

from pathlib import Path

from benchmarks.crowd import write_crowd
from benchmarks.group import time_group
from benchmarks.variants import process_cohort
from evaluation.commands import write_cohort


def run(data: Path, scratch: Path):
    process_cohort(scratch / "few", scratch / "processed", 4, 4)
    crowd = write_crowd(scratch / "processed", scratch / "crowd", 1000, sites=5)
    yield time_group("Default `group`, 1,000 people with both modalities and both atlases", crowd)
    yield time_group("Default `group`, all 516 of ABIDE", write_cohort(data, scratch / "abide", "abide"))
