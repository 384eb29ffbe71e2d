"""A study's connectomes for use from Python."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from tsbids.audit import Audit
from tsbids.bids.text import read_json
from tsbids.bids.writing import atomic_path
from tsbids.cohort import Cohort, Connectomes
from tsbids.errors import BadDataError, MissingInputError, UsageError
from tsbids.modalities import NETWORKS, Modality
from tsbids.settings.request import Request
from tsbids.study.participants import Visit
from tsbids.study.regions import common_regions
from tsbids.study.roster import read_roster
from tsbids.study.stacking import stack
from tsbids.wording import listing

__all__ = ["StudyConnectomes", "load_connectomes"]

CONNECTOMES_FILE = "connectomes.npz"
_TEXT_COLUMNS = ("participant_id", "session", "group", "site", "family", "included")


@dataclass(frozen=True, eq=False)
class StudyConnectomes:
    """One network of everyone who entered a study.

    Attributes
    ----------
    participants : pandas.DataFrame
        A row for each matrix, with the columns of `group/participants.tsv`.
    matrices : numpy.ndarray of shape (people, regions, regions)
        Symmetric, and without NaN.
    regions : tuple of str
    atlas : str
    """

    participants: pd.DataFrame
    matrices: np.ndarray
    regions: tuple[str, ...]
    atlas: str


def _arrays(modalities: dict[Modality, Connectomes]) -> dict[str, np.ndarray]:
    arrays: dict[str, np.ndarray] = {}
    for modality, each in modalities.items():
        arrays |= each.matrices | {
            f"{modality}_regions": np.array(each.regions),
            f"{modality}_atlas": np.array(each.atlas),
        }
    return arrays


def write_connectomes(folder: Path, cohort: Cohort) -> Path:
    """The matrices as they were analysed, in the order of the included rows of participants.tsv."""
    with atomic_path(folder / CONNECTOMES_FILE) as partial:
        np.savez(partial, allow_pickle=False, **_arrays(cohort.modalities))
    return folder / CONNECTOMES_FILE


def _read_included(path: Path) -> pd.DataFrame:
    table = pd.read_csv(
        path, sep="\t", dtype=dict.fromkeys(_TEXT_COLUMNS, str), na_values="n/a", keep_default_na=False
    )
    return table[table.included == "true"]


def _from_subject_folders(root: Path) -> dict[str, np.ndarray]:
    """Format 1 kept no copy of the matrices, so they are read again from the sessions that it lists."""
    request = Request(root, root, "group")
    roster, dropped = read_roster(request), read_json(root / "group/run.json")["DroppedRegions"]
    modalities = {}
    for modality, rows in (
        _read_included(root / "group/inclusion.tsv").fillna({"session": ""}).groupby("modality")
    ):
        atlas = roster.atlases[modality][0]
        read = [each.read(atlas) for each in reversed(roster.candidates[modality])]
        usable = {each.source.visit: each for each in read if not each.reasons}
        visits = list(map(Visit, rows.participant_id, rows.session, strict=True))
        if lost := [visit for visit in visits if visit not in usable]:
            raise BadDataError(
                f"The connectomes of {listing(lost)} are gone or damaged.", "Run the group level again.", root
            )
        connectomes = {visit.person: usable[visit] for visit in visits}
        regions = tuple(
            region for region in common_regions(connectomes.values()) if region not in dropped[modality]
        )
        modalities[modality] = stack(connectomes, atlas, regions, request, Audit())
    return _arrays(modalities)


def load_connectomes(output_dir: str | Path, network: str | None = None) -> StudyConnectomes:
    """Load the people and matrices that the last group run analysed.

    Parameters
    ----------
    output_dir : str or Path
        The output folder. `--analyses graph` is the quickest group run that fills it.
    network : {"fc", "fn", "fa", "fl", "binary", "md", "rd"}, optional
        By default the correlations, or the streamline counts if the study has no BOLD data.

    Returns
    -------
    StudyConnectomes
    """
    root = Path(output_dir).expanduser().resolve()
    table, stored = root / "group/participants.tsv", root / "group" / CONNECTOMES_FILE
    if not (table.exists() and (stored.exists() or any(root.glob("sub-*")))):
        raise MissingInputError(
            "It holds no study's connectomes.", "Run the group level into this folder.", root
        )
    arrays = np.load(stored) if stored.exists() else _from_subject_folders(root)
    networks = [name for name in NETWORKS if name in arrays]
    if (network := network or networks[0]) not in networks:
        raise UsageError(
            f"The study has no network {network}.", f"Choose {listing(networks, word='or')}.", root
        )
    modality, people = NETWORKS[network].modality, _read_included(table)
    people = (
        people[people.modality == modality].drop(columns=["modality", "included"]).dropna(axis=1, how="all")
    )
    if len(people) != len(matrices := arrays[network]):
        raise BadDataError(
            f"It includes {len(people)} people, for {len(matrices)} matrices.",
            "Run the group level again.",
            table,
        )
    return StudyConnectomes(
        people.reset_index(drop=True),
        matrices,
        tuple(arrays[f"{modality}_regions"].tolist()),
        str(arrays[f"{modality}_atlas"]),
    )
