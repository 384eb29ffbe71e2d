"""People's matrices and variables, gathered into one modality's `Connectomes`."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from tsbids.audit import Audit
from tsbids.bids.matrices import in_order
from tsbids.cohort import Connectomes
from tsbids.errors import UsageError
from tsbids.imaging.diffusion.density import keep_strongest
from tsbids.modalities import BINARY, COUNT, NETWORKS, Modality
from tsbids.settings.request import Request
from tsbids.study.candidates import Connectome
from tsbids.study.making import DENSITY
from tsbids.study.regions import common_regions, region_names, with_places
from tsbids.study.roster import MAX_MATRIX_VALUES
from tsbids.wording import listing

UNKNOWN_SITE = "unknown"
MAX_OTHER_REGIONS = 1000
"""In all the other atlases together. XCP-D writes up to 15 atlases, and each costs the classifier time."""


def protocol_of(connectome: Connectome) -> str:
    """What streamline counts depend on, rounded so that one protocol's small variations do not split it."""
    acquisition = connectome.acquisition
    if not all(acquisition.get(key) for key in ("voxel_size", "b_value", "directions")):
        return ""
    sizes = "x".join(f"{size:.1f}" for size in sorted(acquisition["voxel_size"]))
    directions = 2 ** round(math.log2(acquisition["directions"]))
    return f"{sizes} mm, b={round(acquisition['b_value'], -2):.0f}, about {directions} directions"


def variables_of(modality: Modality, connectomes: dict[str, Connectome], known: pd.DataFrame) -> pd.DataFrame:
    """By row, what the tables say of its `visit`, with what the scans tell in its place.

    DWI protocols count as sites.
    """
    visits = [str(each.source.visit) for each in connectomes.values()]
    rows = known.loc[visits].assign(visit=visits).set_axis(list(connectomes))
    if modality == "dwi":
        # A mean_fd column in participants.tsv is the BOLD run's.
        rows["motion"] = np.nan
        protocols = pd.Series([protocol_of(each) for each in connectomes.values()], rows.index, dtype=object)
        if protocols[[not each.reasons for each in connectomes.values()]].nunique() > 1:
            rows["site"] = rows.site + ", " + protocols if rows.site.notna().any() else protocols
    for name, check in (("motion", "mean_fd"), ("brain_volume", "brain_volume")):
        measured = pd.Series([each.figure(check) for each in connectomes.values()], rows.index, dtype=float)
        rows[name] = measured.fillna(rows[name])
    return rows


def usual_confounds(rows: pd.DataFrame) -> pd.DataFrame:
    confounds = rows[["age", "sex", "motion", "brain_volume"]].assign(
        sex=rows.sex.map({"male": 1, "female": 0})
    )
    return confounds.astype(float).dropna(axis=1, how="all")


def _networks_of(connectome: Connectome, regions: tuple[str, ...]) -> dict[str, np.ndarray]:
    networks = {
        name: in_order(matrix, connectome.regions, regions) for name, matrix in connectome.matrices.items()
    }
    if (density := connectome.provenance.get(DENSITY)) is None:
        return networks
    # Every pair of regions that passes the threshold is an edge, however few its streamlines.
    networks[BINARY.name] = np.ones((len(regions), len(regions)))
    kept = keep_strongest({NETWORKS[name].stat: matrix for name, matrix in networks.items()}, density)
    return {name: kept[NETWORKS[name].stat] for name in networks}


def _stack_networks(
    entries: list[Connectome], regions: tuple[str, ...], request: Request, audit: Audit
) -> dict[str, np.ndarray]:
    people = [_networks_of(each, regions) for each in entries]
    anyone = dict.fromkeys(name for networks in people for name in networks)
    shared = [name for name in anyone if all(name in networks for networks in people)]
    if partial := [name for name in anyone if name not in shared]:
        audit.notes.append(f"Not everyone has the networks {listing(partial)}, so they were not analysed.")
    matrices = {name: np.stack([networks[name] for networks in people]) for name in shared}
    is_asked_for = "producer" in entries[0].provenance and "diffusion.binary_threshold" in request.given
    if COUNT.name in matrices and (BINARY.name not in matrices or is_asked_for):
        threshold = request.settings.diffusion.binary_threshold
        matrices[BINARY.name] = (matrices[COUNT.name] > threshold).astype(float)
        audit.notes.append(f"The binary network was made from the counts: more than {threshold} streamlines.")
    return matrices


def stack(
    connectomes: dict[str, Connectome], atlas: str, regions: tuple[str, ...], request: Request, audit: Audit
) -> Connectomes:
    """The matrices cut to `regions`, with nothing yet on the people."""
    entries, nothing = list(connectomes.values()), pd.DataFrame(index=list(connectomes))
    names = region_names(entries[0], atlas, request.settings)
    stacked = Connectomes(
        tuple(connectomes),
        tuple(names.get(region, region) for region in regions),
        _stack_networks(entries, regions, request, audit),
        confounds=nothing,
        covariates=nothing,
        provenance=entries[0].provenance,
        atlas=atlas,
    )
    return with_places(stacked, entries[0], request.settings)


def on_other_atlas(connectomes: dict[str, Connectome], atlas: str) -> dict[str, Connectome]:
    """The same visits on that atlas, where they have it and it was made alike."""
    try:
        read = {row: each.source.read(atlas) for row, each in connectomes.items()}
    except UsageError:
        return {}
    usable = {row: each for row, each in read.items() if each.matrices}
    makings = [each.provenance for each in usable.values()]
    return usable if all(making == makings[0] for making in makings) else {}


def stack_other_atlases(
    connectomes: dict[str, Connectome], atlases: list[str], request: Request, audit: Audit
) -> tuple[Connectomes, ...]:
    """The coarsest first, as far as the limits allow. Each has the regions that everyone has."""
    sizes = {}
    for atlas in atlases:
        row = next((row for row, each in connectomes.items() if atlas in each.source.atlases), None)
        example = on_other_atlas({row: connectomes[row]} if row else {}, atlas)
        sizes[atlas] = max((len(each.regions) for each in example.values()), default=0)
    stacks: list[Connectomes] = []
    for atlas in sorted(sizes, key=sizes.__getitem__):
        taken = [sizes[atlas], *(len(each.regions) for each in stacks)]
        if (
            sum(taken) > MAX_OTHER_REGIONS
            or len(connectomes) * sum(size**2 for size in taken) > MAX_MATRIX_VALUES
        ):
            audit.notes.append(
                f"The atlas {atlas} was not used beside the main one, being past the limit on regions."
            )
            continue
        usable = on_other_atlas(connectomes, atlas)
        regions = common_regions(usable.values())
        if 2 * len(usable) <= len(connectomes) or 2 * len(regions) <= sizes[atlas]:
            audit.notes.append(
                f"The atlas {atlas} was not used, since too many people lack it or its regions."
            )
            continue
        if lacking := [row for row in connectomes if row not in usable]:
            audit.notes.append(f"There is no usable connectome of the atlas {atlas} for {listing(lacking)}.")
        stacked = stack(usable, atlas, regions, request, Audit())
        # Only the ridge models read them, in single precision.
        graphs = {
            name: own.astype(np.float32) for name, own in stacked.matrices.items() if NETWORKS[name].is_graph
        }
        stacks.append(replace(stacked, matrices=graphs))
    return tuple(stacks)


def subset(connectomes: Connectomes, rows: pd.Index) -> Connectomes:
    """The matrices of those of `rows` that it has, on every atlas."""
    kept = pd.Index(connectomes.participants).isin(rows)
    if kept.all():
        return connectomes
    return replace(
        connectomes,
        participants=tuple(np.array(connectomes.participants)[kept].tolist()),
        matrices={name: stacked[kept] for name, stacked in connectomes.matrices.items()},
        other_atlases=tuple(subset(other, rows) for other in connectomes.other_atlases),
    )


def with_people(
    connectomes: Connectomes, confounds: pd.DataFrame, covariates: pd.DataFrame, sites: pd.Series | None
) -> Connectomes:
    """Add what is known of the people, on every atlas."""
    rows = list(connectomes.participants)
    return replace(
        connectomes,
        confounds=confounds.loc[rows],
        covariates=covariates.loc[rows],
        sites=None if sites is None else sites[rows],
        other_atlases=tuple(
            with_people(each, confounds, covariates, sites) for each in connectomes.other_atlases
        ),
    )
