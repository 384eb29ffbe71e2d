"""One functional run as another app wrote it: its series or matrix, with its motion and outlier tables."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from tsbids.bids.matrices import read_matrix, read_series
from tsbids.bids.scans import Scan, name_entities
from tsbids.bids.text import parse_number, parse_numbers, read_json, read_table
from tsbids.errors import BadDataError
from tsbids.imaging.bold.connectivity import correlate
from tsbids.modalities import CORRELATION
from tsbids.study.participants import first_column

_ACQUISITION_ENTITIES = ("ses", "task", "acq", "ce", "rec", "dir", "run")
_FRAME_COLUMNS = ("denoising", "framewise_displacement_filtered", "framewise_displacement")
"""In order of preference. XCP-D censors by the filtered displacement where it has one."""


@dataclass(frozen=True, eq=False)
class OtherRun:
    regions: tuple[str, ...]
    matrix: np.ndarray
    frames: float
    repetition_time: float
    mean_fd: float


def acquisition_of(path: Path) -> dict[str, str]:
    return {key: value for key, value in name_entities(path).items() if key in _ACQUISITION_ENTITIES}


def is_series(path: Path) -> bool:
    return Scan(path).suffix == "timeseries"


def siblings(path: Path, pattern: str) -> list[Path]:
    """Files of the same run, those of the same denoising first."""
    run, denoising = acquisition_of(path), name_entities(path).get("desc")
    found = [other for other in sorted(path.parent.glob(f"sub-{pattern}")) if acquisition_of(other) == run]
    return sorted(found, key=lambda other: name_entities(other).get("desc") != denoising)


def _sidecar_number(sidecars: list[Path], key: str) -> float:
    numbers = (parse_number(str(read_json(sidecar).get(key, ""))) for sidecar in sidecars)
    return next((number for number in numbers if number is not None and number > 0), np.nan)


def _frame_column(path: Path) -> np.ndarray:
    """The displacement column of XCP-D's motion table, or the marks in its outliers table."""
    table = read_table(path, _FRAME_COLUMNS[::-1])
    return parse_numbers(table[first_column(_FRAME_COLUMNS, table)], path).to_numpy()


def _per_frame(path: Path, suffix: str) -> np.ndarray | None:
    return next((_frame_column(table) for table in siblings(path, f"*_{suffix}.tsv")), None)


def _correlate_series(path: Path, kept: np.ndarray | None) -> tuple[tuple[str, ...], np.ndarray, int]:
    """Regions, their correlations and the number of frames. The file may hold all frames, or those `kept`."""
    regions, series = read_series(path)
    if kept is not None and len(series) != sum(kept):
        if len(series) != len(kept) or sum(kept) < 3:
            cause = f"It has {len(series)} frames, and its outliers table keeps {sum(kept)} of {len(kept)}."
            raise BadDataError(cause, "Write both again with the app that made them.", path)
        series = series[kept]
    return regions, correlate(series), len(series)


def read_run(path: Path) -> OtherRun:
    outliers, displacement = _per_frame(path, "outliers"), _per_frame(path, "motion")
    kept = None if outliers is None else outliers == 0
    frames = np.nan if kept is None else int(kept.sum())
    if is_series(path):
        regions, matrix, frames = _correlate_series(path, kept)
    else:
        regions, matrix = read_matrix(path, CORRELATION.name)
    sidecars = siblings(path, "*.json")
    repetition_time = _sidecar_number(sidecars, "RepetitionTime")
    if np.isnan(repetition_time):
        repetition_time = 1 / _sidecar_number(sidecars, "SamplingFrequency")
    if displacement is None:
        mean_fd = _sidecar_number(sidecars, "MeanFramewiseDisplacement")
    else:
        mean_fd = pd.Series(displacement).mean()
    return OtherRun(regions, matrix, frames, repetition_time, mean_fd)
