import gzip

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.datasets import write_nifti
from tsbids.bids.images import read_header, read_volume
from tsbids.bids.writing import atomic_path, write_image, write_table
from tsbids.errors import BadDataError, OutputError
from tsbids.volume import Volume

RAS = np.diag([4.0, 4, 4, 1])
LAS = np.diag([-4.0, 4, 4, 1])


def save(path, sform, qform, unit="mm"):
    image = nib.Nifti1Image(np.ones((16, 16, 12), np.int16), None)
    image.set_qform(qform, code=int(qform is not None))
    image.set_sform(sform, code=int(sform is not None))
    image.header.set_xyzt_units(unit)
    image.to_filename(path)
    return path


def test_the_sform_wins_a_disagreement_and_both_are_written_equal(tmp_path):
    path = save(tmp_path / "in.nii", LAS, RAS)
    assert "even on left and right; the sform is used" in read_header(path).findings[0].cause
    written = nib.load(write_image(tmp_path / "out.nii.gz", read_volume(path)))
    np.testing.assert_allclose([written.get_sform(), written.get_qform()], [LAS, LAS], atol=1e-6)


def test_the_qform_serves_without_an_sform(tmp_path):
    header = read_header(save(tmp_path / "in.nii", None, LAS))
    np.testing.assert_allclose(header.affine, LAS)
    assert not header.findings


def test_no_orientation_is_refused(tmp_path):
    with pytest.raises(BadDataError, match="left and right are unknown"):
        read_header(save(tmp_path / "in.nii", None, None))


def test_metres_become_millimetres_and_an_impossible_size_is_refused(tmp_path):
    small = np.diag([0.004, 0.004, 0.004, 1])
    np.testing.assert_allclose(
        read_header(save(tmp_path / "m.nii", small, small, "meter")).affine, RAS, atol=1e-5
    )
    with pytest.raises(BadDataError, match="not that of a head"):
        read_header(save(tmp_path / "mm.nii", small, small))


@pytest.mark.parametrize(
    "damage",
    [
        lambda raw: b"",
        lambda raw: raw[: len(raw) // 2],
        lambda raw: b"version https://git-lfs",
        gzip.decompress,
        lambda raw: gzip.compress(gzip.decompress(raw)[:-1000]) + raw[:10] + b"\xff" * 1000,
    ],
    ids=["empty", "cut short", "text", "not compressed", "garbled near the end"],
)
def test_damaged_images_are_named(tmp_path, damage):
    path = write_nifti(tmp_path / "scan.nii.gz", (16, 16, 12, 5))
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(BadDataError, match=r"scan\.nii\.gz: The image is damaged"):
        read_volume(path)


@pytest.mark.parametrize("name", ["scan.nii", "scan.nii.gz", "scan.img"])
@pytest.mark.parametrize("shape", [(16, 15, 12), (16, 15, 12, 3), (16, 15, 12, 3, 1)])
@pytest.mark.parametrize(("kind", "byte_order"), [(nib.Nifti1Image, ">"), (nib.Nifti2Image, "<")])
def test_values_are_those_that_nibabel_reads(tmp_path, name, shape, kind, byte_order):
    values = np.random.default_rng(0).normal(500, 3, shape)
    image = kind(values, RAS, kind.header_class(endianness=byte_order), dtype=np.int16)
    image.header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"moves the start of the values"))
    nib.save(image, tmp_path / name)
    expected = nib.load(tmp_path / name).get_fdata().squeeze().astype(np.float32)
    np.testing.assert_array_equal(read_volume(tmp_path / name).data, expected)


def test_a_path_may_be_text(tmp_path):
    assert read_volume(str(save(tmp_path / "scan.nii", RAS, RAS))).shape == (16, 16, 12)


def test_a_replaced_file_has_its_new_header(tmp_path):
    path = save(tmp_path / "scan.nii", RAS, RAS)
    read_header(path)
    save(tmp_path / "mirrored.nii", LAS, LAS).replace(path)
    np.testing.assert_allclose(read_header(path).affine, LAS)


def test_content_not_yet_fetched_points_to_datalad(tmp_path):
    (tmp_path / "scan.nii.gz").symlink_to("annex/absent")
    with pytest.raises(BadDataError, match="datalad get"):
        read_header(tmp_path / "scan.nii.gz")


@given(st.permutations([0, 1, 2]), st.tuples(*[st.sampled_from([-1, 1])] * 3))
def test_storage_order_does_not_change_the_canonical_volume(axes, signs):
    original = nib.Nifti1Image(np.arange(24.0).reshape(2, 3, 4), np.diag([2.0, 3, 4, 1]))
    stored = original.as_reoriented(np.column_stack([axes, signs]))
    canonical = Volume(stored.get_fdata(), stored.affine).canonical()
    np.testing.assert_array_equal(canonical.data, original.get_fdata())
    np.testing.assert_allclose(canonical.affine, original.affine)
    np.testing.assert_array_equal(canonical.oriented_like(stored.affine).data, stored.get_fdata())


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "table.tsv"
    path.write_text("old")
    with pytest.raises(OutputError, match="No space"), atomic_path(path) as partial:
        partial.write_text("ne")
        raise OSError(28, "No space left on device")
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("table.tsv", "old")]


def test_text_that_looks_like_a_formula_stays_text(tmp_path):
    table = pd.DataFrame({"=group": ["=1+1", "control"], "t": [-1.5, 2]})
    assert (
        write_table(tmp_path / "t.tsv", table, {}, {}).read_text() == "'=group\tt\n'=1+1\t-1.5\ncontrol\t2\n"
    )
