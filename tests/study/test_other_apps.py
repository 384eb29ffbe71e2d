"""Connectomes from other apps, and the rules on missing regions."""

import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from tests.datasets import (
    REGIONS,
    as_matrix,
    derivative_dataset,
    people,
    series,
    series_dataset,
    series_path,
    write,
)
from tests.study.studies import left_out, load
from tsbids.atlases import bundled_atlas
from tsbids.bids.matrices import read_matrix
from tsbids.errors import BadDataError, MissingInputError, UsageError

PEOPLE = list(people().participant_id)


def write_runs(root, ending, make, start="task-rest"):
    for seed, person in enumerate(PEOPLE):
        session = start.split("_")[0] if start.startswith("ses-") else ""
        write(root / person / session / "func" / f"{person}_{start}_{ending}", make(seed))


def test_xcpd_frames_marked_as_outliers_are_left_out(tmp_path):
    root = derivative_dataset(tmp_path / "xcpd")
    marks = (np.arange(100) % 20 == 0).astype(int)
    write_runs(
        root,
        "space-fsLR_seg-Tiny_stat-mean_timeseries.tsv",
        lambda seed: series(seed).add(50 * marks, axis=0),
    )
    write_runs(root, "outliers.tsv", lambda seed: pd.DataFrame({"framewise_displacement": marks}))
    write_runs(
        root,
        "motion.tsv",
        lambda seed: pd.DataFrame({"framewise_displacement": [np.nan, 0.1, seed**2 / 100]}),
    )
    write_runs(root, "space-fsLR_desc-denoised_bold.json", lambda seed: {"RepetitionTime": 2 if seed else 1})
    study = load(root)
    connectomes = study.cohort.modalities["func"]
    assert study.inclusion.reason[0] == "Usable data is 95 s; it must be at least 180 s."
    np.testing.assert_allclose(connectomes.matrices["fc"][0], series(1)[marks == 0].corr(), atol=1e-12)
    assert connectomes.confounds.motion["sub-03"] == pytest.approx(0.07)
    assert "XCP-D 1.2" in study.processing[0].steps[1].text


def test_runs_combine_by_fisher_z_and_the_joined_file_does_not_count_again(tmp_path):
    root = derivative_dataset(tmp_path / "xcpd")
    ending = "atlas-Tiny_stat-mean_timeseries.tsv"
    write_runs(root, ending, lambda seed: series(seed, 100), "task-rest_run-1")
    write_runs(root, ending, lambda seed: series(seed + 50, 300), "task-rest_run-2")
    write_runs(root, ending, lambda seed: series(99))
    r = [series(0, 100).corr().iloc[0, 1], series(50, 300).corr().iloc[0, 1]]
    matrix = load(root).cohort.modalities["func"].matrices["fc"][0]
    assert matrix[0, 1] == pytest.approx(np.tanh(np.average(np.arctanh(r), weights=[1, 3])))


def test_giga_connectome_matrices_and_a_choice_of_denoising(tmp_path):
    root = derivative_dataset(tmp_path / "giga", "giga_connectome")
    name = "seg-Tiny_meas-PearsonCorrelation_desc-denoise{}_relmat.tsv"
    write_runs(root, name.format("Simple"), lambda seed: pd.DataFrame(series(seed).corr().to_numpy()))
    write_runs(root, name.format("Scrubbing"), lambda seed: pd.DataFrame(series(seed + 50).corr().to_numpy()))
    write_runs(
        root, "desc-denoiseSimple_timeseries.json", lambda seed: {"MeanFramewiseDisplacement": 0.1 + seed**2}
    )
    with pytest.raises(UsageError, match="denoiseScrubbing and denoiseSimple"):
        load(root)
    choice = write(tmp_path / "filter.json", {"bold": {"desc": "denoiseSimple"}})
    connectomes = load(root, "--bids-filter-file", choice).cohort.modalities["func"]
    assert connectomes.regions == tuple(f"Tiny_{number}" for number in range(1, 13))
    np.testing.assert_allclose(connectomes.matrices["fc"][2], series(2).corr(), atol=1e-12)
    assert connectomes.confounds.motion["sub-02"] == pytest.approx(1.1)


def test_derivatives_flag_takes_connectomes_from_elsewhere(tmp_path):
    source = series_dataset(tmp_path / "xcpd")
    raw = tmp_path / "raw"
    (raw / "sub-01").mkdir(parents=True)
    write(raw / "participants.tsv", people())
    with pytest.raises(MissingInputError, match="participant level"):
        load(raw)
    assert len(load(raw, "--derivatives", f"xcpd={source}").cohort.modalities["func"].participants) == 12


def test_missing_regions_follow_the_group_rule_and_never_shift_columns(tmp_path):
    root = series_dataset(tmp_path / "bids")
    write(series_path(root, "sub-01"), series(0).assign(Region_C=0.0))
    write(series_path(root, "sub-02"), series(1).drop(columns="Region_C").iloc[:, ::-1])
    write(series_path(root, "sub-03"), series(2).assign(Region_H=np.nan))
    study = load(root)
    connectomes = study.cohort.modalities["func"]
    assert study.dropped_regions == {"func": ["Region_C"]}
    assert study.inclusion.reason.dropna().tolist() == ["It lacks the regions Region_H."]
    assert list(connectomes.regions) == [region for region in REGIONS if region != "Region_C"]
    np.testing.assert_allclose(
        connectomes.matrices["fc"][1], series(1).drop(columns="Region_C").corr(), atol=1e-12
    )


def test_numbered_regions_of_unequal_count_are_refused(tmp_path):
    root = derivative_dataset(tmp_path / "giga", "giga_connectome")
    write_runs(
        root,
        "seg-Tiny_timeseries.tsv",
        lambda seed: pd.DataFrame(series(seed).to_numpy()[:, : 12 - (seed == 3)]),
    )
    with pytest.raises(BadDataError, match="cannot be matched"):
        load(root)


def test_a_damaged_file_costs_only_its_own_person(tmp_path):
    root = series_dataset(tmp_path / "bids")
    write(series_path(root, "sub-05"), "\t".join(REGIONS) + "\n1\toops\n")
    study = load(root)
    assert [each.file for each in study.findings] == [str(series_path(root, "sub-05"))]
    assert len(study.cohort.modalities["func"].participants) == 11


def test_several_atlases_need_a_choice(tmp_path):
    root = series_dataset(tmp_path / "bids")
    write_runs(root, "atlas-Other_stat-mean_timeseries.tsv", lambda seed: series(seed).iloc[:, :5])
    with pytest.raises(UsageError, match="Other or Tiny"):
        load(root)
    assert len(load(root, "--atlas", "other").cohort.modalities["func"].regions) == 5


def test_each_modality_uses_whoever_has_it(tmp_path):
    root = series_dataset(tmp_path / "bids")
    for person, counts in zip(
        PEOPLE[7::-1], np.triu(np.random.default_rng(0).poisson(4, (8, 12, 12)), 1), strict=True
    ):
        write(root / person / "dwi" / f"{person}_atlas-Tiny_stat-count_relmat.tsv", as_matrix(counts))
    modalities = load(root).cohort.modalities
    assert [len(each.participants) for each in modalities.values()] == [12, 8]
    np.testing.assert_array_equal(modalities["dwi"].matrices["fn"][0], counts + counts.T)
    np.testing.assert_array_equal(modalities["dwi"].matrices["binary"][0], counts + counts.T > 3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda r: r * 3, "not Fisher's z"),
        (lambda r: r + np.triu(np.ones((12, 12)), 1) / 10, "not symmetric"),
        (lambda r: np.where(np.eye(12)[::-1], np.nan, r), "single edges"),
    ],
)
def test_a_matrix_that_is_no_correlation_is_refused(tmp_path, change, message):
    path = write(tmp_path / "matrix.tsv", as_matrix(change(series(0).corr().to_numpy())))
    with pytest.raises(BadDataError, match=message):
        read_matrix(path, "fc")


def test_xcpd_joins_only_across_run_and_dir(tmp_path):
    root = derivative_dataset(tmp_path / "xcpd")
    ending = "atlas-Tiny_stat-mean_timeseries.tsv"
    write_runs(root, ending, lambda seed: series(seed, 300))
    write_runs(root, ending, lambda seed: series(seed + 50, 100), "task-rest_acq-short")
    assert load(root).people.volumes.tolist() == [400] * 12


def test_xcpd_excerpts_are_passed_over_and_its_filtered_motion_is_used(tmp_path):
    root = series_dataset(tmp_path / "xcpd")
    excerpt = "atlas-Tiny_stat-pearsoncorrelation_desc-{}volumes_relmat.tsv"
    for volumes in (26, 33):
        write_runs(root, excerpt.format(volumes), lambda seed: as_matrix(series(seed, 30).corr()))
    columns = ["framewise_displacement", "framewise_displacement_filtered"]
    write_runs(root, "motion.tsv", lambda seed: pd.DataFrame([[0.9, seed**2 / 100]], columns=columns))
    connectomes = load(root).cohort.modalities["func"]
    np.testing.assert_allclose(connectomes.matrices["fc"][3], series(3).corr(), atol=1e-12)
    assert connectomes.confounds.motion["sub-04"] == pytest.approx(0.09)


def write_atlas(folder, name, regions):
    """A voxel for each region, 2 mm apart along x."""
    stem = folder / f"tpl-MNI152NLin2009cAsym_atlas-{name}_res-2_dseg"
    table = pd.DataFrame({"index": np.arange(len(regions)) + 1, "label": regions, "system": "Motor"})
    write(stem.with_suffix(".tsv"), table)
    labels = np.zeros((80, 80, 80), np.int16)
    labels[: len(regions), 0, 0] = table["index"]
    nib.Nifti1Image(labels, np.diag([2.0, 2, 2, 1])).to_filename(stem.with_suffix(".nii.gz"))
    return stem.with_suffix(".nii.gz")


@pytest.mark.parametrize("folder", ["atlases/atlas-Tiny", "sourcedata/atlases/tpl-MNI152NLin2009cAsym"])
def test_the_atlas_that_xcpd_copied_places_the_regions(tmp_path, folder):
    root = series_dataset(tmp_path / "xcpd")
    image = write_atlas(root / folder, "Tiny", REGIONS)
    write_atlas(root / folder.replace("Tiny", "Other"), "Other", REGIONS[::-1])
    for options in ([], ["--atlas", image]):
        connectomes = load(root, *options).cohort.modalities["func"]
        assert connectomes.coordinates[:3, 0].tolist() == [0, 2, 4]
        assert connectomes.systems == ("Motor",) * 12


def test_giga_connectomes_columns_take_the_names_of_the_atlas_in_order(tmp_path):
    root = derivative_dataset(tmp_path / "giga", "giga_connectome")
    write_runs(root, "seg-Tiny_timeseries.tsv", lambda seed: pd.DataFrame(series(seed).to_numpy()))
    image = write_atlas(tmp_path / "atlas", "Tiny", REGIONS)
    assert load(root, "--atlas", image).cohort.modalities["func"].regions == tuple(REGIONS)


def test_other_atlases_hold_the_same_people_and_aal_is_the_main_one(tmp_path):
    root = series_dataset(tmp_path / "bids")
    regions = bundled_atlas().regions[:8]
    write_runs(
        root,
        "atlas-AAL_stat-mean_timeseries.tsv",
        lambda seed: series(seed).iloc[:, :8].set_axis(regions, axis=1),
    )
    series_path(root, "sub-02").unlink()
    study = load(root)
    main = study.cohort.modalities["func"]
    (other,) = main.other_atlases
    assert (main.atlas, other.atlas, main.systems) == ("AAL", "Tiny", bundled_atlas().systems[:8])
    assert other.participants == tuple(person for person in main.participants if person != "sub-02")
    np.testing.assert_allclose(other.matrices["fc"][1], series(2).corr(), atol=1e-12)
    assert "Tiny for sub-02" in study.audit.notes[0]
    assert left_out(load(root, "--atlas", "Tiny")) == {"sub-02": "no data"}


@pytest.mark.parametrize(
    "options",
    [
        ["--strategy", "paper"],
        ["--censor-fd", 0.2],
        ["--as-published"],
        ["--global-signal", "off"],
        ["--tracking", "csd"],
        ["--template", "MNIInfant"],
        ["--atlas", "AAL"],
    ],
)
def test_flags_that_ready_connectomes_cannot_obey_are_refused(dataset, options):
    with pytest.raises(UsageError, match="participant level"):
        load(dataset, *options)


def test_a_folder_that_cannot_be_read_is_an_error_and_not_an_absence(dataset):
    shutil.rmtree(dataset / "sub-01/func")
    (dataset / "sub-01/func").symlink_to(dataset / "unmounted")
    study = load(dataset)
    assert left_out(study) == {"sub-01": "bad file"}
    assert [(each.severity, each.file) for each in study.findings] == [
        ("error", str(dataset / "sub-01/func"))
    ]
