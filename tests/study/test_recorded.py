"""tsbids' own derivatives at the group level: flags that take effect or are refused, and use from Python."""

import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from evaluation.commands import read_tsv, run_command, run_tsbids
from tests.datasets import people, request_for, series, write
from tests.old_derivatives import unpack_old_study
from tests.study.studies import left_out, load
from tsbids.bids.matrices import read_matrix
from tsbids.bids.outputs.records import read_record, record_path
from tsbids.bids.writing import write_json
from tsbids.cli.parser import parse_request
from tsbids.errors import BadDataError, MissingInputError, UsageError
from tsbids.study.assembly import load_study
from tsbids.study.loading import load_connectomes
from tsbids.study.newcomers import load_newcomers


@pytest.fixture
def old(tmp_path):
    return unpack_old_study(tmp_path)[0]


def edit_record(bids, person, change):
    """Store the record in today's format, after `change` has had its way with it."""
    record = read_record(bids.parent / "out", person)
    change(record)
    write_json(record_path(bids.parent / "out", person), record)


def stage_of(record, kind):
    return next(stage for stage in record.stages if stage.kind == kind)


def stored_matrix(bids, person, ending, network):
    return read_matrix(
        next((bids.parent / "out" / person).glob(f"*/*_atlas-AAL_{ending}_relmat.tsv")), network
    )[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--strategy", "36P"], "0.1.1 did not store"),
        (["--censor-fd", 0.2], "0.1.1 did not store"),
        (["--atlas", "Schaefer216"], "Choose one of AAL"),
        (["--tracking", "csd"], "tracking = csd cannot take effect"),
        (["--template", "MNIInfant"], "made with MNI152NLin2009cAsym"),
    ],
)
def test_a_flag_that_cannot_take_effect_is_refused(old, options, message):
    with pytest.raises(UsageError, match=message):
        load(old, *options)


def test_flags_that_agree_with_the_record_pass_and_the_settings_say_what_made_the_data(old):
    flags = [
        "--strategy",
        "paper",
        "--global-signal",
        "on",
        "--as-published",
        "--censor-fd",
        0,
        "--atlas",
        "aal",
    ]
    assert len(load(old, *flags).cohort.table) == 8
    assert load(old).settings.bold.as_published


def test_a_filter_chooses_among_connectomes_or_is_refused(old, tmp_path):
    choice = write(tmp_path / "filter.json", {"dwi": {"acq": "other"}})
    assert list(load(old, "--bids-filter-file", choice).cohort.modalities) == ["func"]
    with pytest.raises(UsageError, match="leaves out a scan behind"):
        load(old, "--bids-filter-file", write(choice, {"t1w": {"run": 2}}))


def test_connectomes_of_the_old_and_the_new_motion_rule_never_mix(old):
    edit_record(
        old, "sub-03", lambda record: stage_of(record, "fc").provenance["bold"].update(as_published=False)
    )
    with pytest.raises(BadDataError, match=r"sub-03 were made with other settings.*as_published"):
        load(old)


def test_a_second_folder_obeys_the_exclusions_of_the_first(old, tmp_path):
    write(tmp_path / "out/exclude.tsv", "participant_id\tmodality\nsub-01\tdwi\n")
    write(tmp_path / "second/exclude.tsv", "participant_id\tmodality\nsub-02\tdwi\n")
    arguments = [old, tmp_path / "second", "group", "--derivatives", f"tsbids={tmp_path / 'out'}"]
    study = load_study(parse_request(list(map(str, arguments))))
    assert left_out(study) == dict.fromkeys(["sub-01", "sub-02"], "left out by the user")


def test_crossing_fibre_networks_keep_each_persons_strongest_edges(old):
    def add_crossings(record):
        fact = stage_of(record, "dwi")
        record.stages.append(replace(fact, kind="csd", provenance=fact.provenance | {"csd": {}}))

    for person in people(8).participant_id:
        edit_record(old, person, add_crossings)
    config = write(old.parent / "study.toml", "[study]\ncsd_density = 0.02")
    study = load(old, "--tracking", "csd", "--config-file", config)
    matrices, counts = (
        study.cohort.modalities["dwi"].matrices,
        stored_matrix(old, "sub-01", "stat-count", "fn"),
    )
    strongest = counts >= np.sort(counts[np.triu_indices(90, 1)])[-round(0.02 * 4005)]
    np.testing.assert_array_equal(matrices["fn"][0], counts * strongest)
    np.testing.assert_array_equal(matrices["binary"][0], strongest)
    assert "2% of region pairs" in study.processing[1].steps[-1].text


def test_python_gets_the_connectomes_of_an_old_output_folder(old):
    inclusion = read_tsv(old.parent / "out/group/inclusion.tsv", dtype=str)
    write(old.parent / "out/group/participants.tsv", inclusion.merge(read_tsv(old / "participants.tsv")))
    loaded = load_connectomes(old.parent / "out", "fa")
    assert loaded.matrices.shape == (8, 90, 90)
    assert (loaded.atlas, loaded.regions[0], loaded.participants.group[1]) == (
        "AAL",
        "Precentral_L",
        "patient",
    )
    np.testing.assert_array_equal(loaded.matrices[1], stored_matrix(old, "sub-02", "stat-meanfa", "fa"))


def test_python_gets_exactly_what_was_analysed_after_the_input_is_gone(dataset):
    output = dataset.parent / "out"
    with pytest.raises(MissingInputError, match="Run the group level"):
        load_connectomes(output)
    write(output / "exclude.tsv", "participant_id\nsub-01\n")
    load(dataset).write_tables(output / "group")
    shutil.rmtree(dataset)
    loaded = load_connectomes(str(output))
    assert loaded.participants.age.tolist() == people().age[1:].tolist()
    np.testing.assert_allclose(loaded.matrices[0], series(1).corr(), atol=1e-12)
    with pytest.raises(UsageError, match="Choose fc"):
        load_connectomes(output, "fn")


COARSE = "3.0x3.0x3.0 mm, b=1000, about 16 directions"
FINE = COARSE.replace("3.0", "2.0")


@pytest.mark.parametrize(
    ("known", "expected"),
    [
        ((COARSE, FINE), COARSE),
        ((f"Leeds, {COARSE}", f"Leeds, {FINE}"), f"Leeds, {COARSE}"),
        (("Leeds", "York"), "Leeds"),
    ],
)
def test_a_newcomers_site_is_the_models_whoever_else_is_scored(old, known, expected):
    edit_record(
        old, "sub-02", lambda record: stage_of(record, "dwi").acquisition.update(voxel_size=[2, 2, 2])
    )
    write(old / "participants.tsv", people(8).assign(site=["leeds"] + ["LEEDS"] * 7))
    trained = load(old).cohort.modalities["dwi"]
    model = SimpleNamespace(
        regions={"dwi": trained.regions},
        provenance={"dwi": trained.provenance},
        sites={"dwi": known},
        other_regions={},
    )
    for batch in ([], ["--participant-label", "01"]):
        newcomers = load_newcomers(request_for(old, "predict", *batch), model)
        assert newcomers.cohort.modalities["dwi"].sites["sub-01"] == expected


def test_denoising_and_atlas_change_without_the_scans_and_the_limits_apply_anew(tmp_path):
    bids, output = tmp_path / "bids", tmp_path / "out"
    run_command("tsbids-simulate", bids, "--patients", 1, "--controls", 0)
    for folder in ("anat", "dwi"):
        shutil.rmtree(bids / "sub-01" / folder)
    strict = ["--censor-fd", 0.001]
    run_tsbids(bids, output, "participant", "--skip-bids-validation", "--nprocs", 1, *strict)
    shutil.rmtree(bids / "sub-01")

    def connectomes(*options):
        return load(bids, "--analyses", "graph", *options).cohort.modalities["func"]

    with pytest.raises(BadDataError, match="failed quality control"):
        connectomes()
    usual = connectomes("--censor-fd", 0.5)
    fine = connectomes("--censor-fd", 0.5, "--atlas", "schaefer216")
    assert [usual.atlas, fine.atlas, fine.other_atlases[0].atlas] == ["AAL", "Schaefer216", "AAL"]
    np.testing.assert_allclose(usual.other_atlases[0].matrices["fc"], fine.matrices["fc"], atol=1e-7)
    with_global = connectomes("--censor-fd", 0.5, "--global-signal", "off")
    assert with_global.matrices["fc"].mean() > usual.matrices["fc"].mean() + 0.05
    assert with_global.provenance["bold"]["global_signal"] is False
