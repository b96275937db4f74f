import numpy as np
import pytest
from pydicom import uid as uids

import dosevox as dv
from dosevox.io.patient.inventory import inspect_patient
from tests.io import phantom as ph


def read(tmp_path, *parts, **options):
    return dv.read_patient(ph.export(tmp_path / "p1", *parts), **options)


@pytest.mark.parametrize("dtype", ["<u2", "<u4"])
def test_stored_values_are_scaled(tmp_path, dtype):
    dose = dv.read_dose(ph.export(tmp_path, ph.dose(dtype=dtype)) / "RTDOSE1.dcm")
    assert dose.array.dtype == np.float32
    ph.assert_field(dose, ph.dose_at)


def test_values_above_the_sign_bit(tmp_path):
    ph.assert_field(read(tmp_path, ph.dose(factor=100)).dose, ph.dose_at, factor=100)


@pytest.mark.parametrize("orientation", ph.ORIENTATIONS)
@pytest.mark.parametrize("absolute", [False, True])
@pytest.mark.parametrize(
    "heights", [(-8, -4, 0, 4), (9, 6, 3, 0), (-9, -4, -1, 0, 2, 9), (7.3, 2.11, 0.5, -6.77)]
)
def test_planes_lie_where_the_tags_say(tmp_path, orientation, absolute, heights):
    file = ph.dose(heights=heights, absolute=absolute, orientation=ph.ORIENTATIONS[orientation])
    dose = read(tmp_path, file).dose
    ph.assert_field(dose, ph.dose_at)
    z = ph.centres(dose.grid)[..., 2]
    assert (z.min(), z.max()) == pytest.approx((min(heights), max(heights)))


def test_uneven_planes_keep_a_peak(tmp_path):
    file = ph.dose(heights=(-9, -4, -1, 0, 2, 9), field=lambda p: 50.0 * (p[..., 2] == -1))
    assert read(tmp_path, file).dose.array.max() == pytest.approx(50)


def test_offsets_of_neither_kind_are_refused(tmp_path):
    with pytest.raises(dv.DosevoxError, match="GridFrameOffsetVector"):
        read(tmp_path, ph.dose(heights=(-4, 0, 4), GridFrameOffsetVector=[50, 54, 58]))


@pytest.mark.parametrize("dtype", ["<u2", "<u4"])
def test_compressed_dose(tmp_path, dtype):
    file = ph.dose(dtype=dtype)
    if dtype == "<u2":
        file.compress(uids.RLELossless)
    else:
        file.file_meta.TransferSyntaxUID = uids.DeflatedExplicitVRLittleEndian
    ph.assert_field(read(tmp_path, file).dose, ph.dose_at)


def test_a_single_dose_needs_no_summation_type(tmp_path):
    ph.assert_field(read(tmp_path, ph.dose(DoseSummationType=None)).dose, ph.dose_at)


def test_a_fraction_dose_is_not_multiplied(tmp_path):
    plan = ph.plan()
    patient = read(tmp_path, plan, ph.dose(plan, group=1))
    ph.assert_field(patient.dose, ph.dose_at)
    assert patient.fractions == 30


@pytest.mark.parametrize(
    "form",
    [{"DoseUnits": "RELATIVE"}, {"DoseUnits": None}, {"DoseSummationType": "FRACTION_SESSION"}],
)
def test_relative_and_single_deliveries_need_a_scale(tmp_path, form):
    file = ph.dose(factor=0.04, **form)
    with pytest.raises(dv.DosevoxError, match=r"patient p1.*RTDOSE1.dcm.*dose_scale"):
        read(tmp_path, file)
    ph.assert_field(read(tmp_path, file, dose_scale=25).dose, ph.dose_at)


def test_the_units_of_dicom_are_trusted(tmp_path):
    patient = read(tmp_path, ph.dose(factor=100), dose_unit="cGy", dose_scale=2)
    ph.assert_field(patient.dose, ph.dose_at, factor=100)
    assert "dose_scale is not applied" in patient.notes[0]


def test_effective_doses_and_ion_plans_are_named(tmp_path):
    plan = ph.plan(ion=True, groups=[(20, {1: 2.0})])
    patient = read(tmp_path, plan, ph.dose(plan, DoseType="EFFECTIVE"))
    ph.assert_field(patient.dose, ph.dose_at)
    assert patient.fractions == 20
    assert "EFFECTIVE" in patient.notes[0] and "Ion Plan" in patient.notes[1]


def test_files_without_a_dose_grid_are_passed_over(tmp_path):
    only_dvh = ph.instance("RTDOSE", uids.RTDoseStorage, DVHSequence=[ph.dataset(DVHType="X")])
    uncertainty = ph.dose(factor=0.01, DoseType="ERROR")
    ph.assert_field(read(tmp_path, only_dvh, uncertainty, ph.dose()).dose, ph.dose_at)


def test_a_dose_without_scaling_is_refused(tmp_path):
    with pytest.raises(dv.DosevoxError, match="DoseGridScaling"):
        read(tmp_path, ph.dose(DoseGridScaling=None))


def test_a_small_grid_leaves_the_rest_unknown(tmp_path):
    patient = read(tmp_path, ph.structures(), ph.dose(heights=(0.5, 4.5, 8.5)))
    histogram = dv.dvh(patient.dose, patient.structures["Box"])
    assert histogram.volume_cc == pytest.approx(ph.BOX_CC)
    assert histogram.uncovered_share == pytest.approx(0.5)
    with pytest.warns(dv.PartialCoverageWarning, match="50%"):
        # Two millimetres take the dose of the first plane, and four have a mean z of 2.5.
        assert histogram.metric("Dmean") == pytest.approx(
            30.5 + 0.3 * (2 * 0.5 + 4 * 2.5) / 6, 1e-4
        )
    assert np.isnan(histogram.metric("Dmean", min_covered=0.99))


def planes(of=None, *, heights=(4, -8, 0, -4, 8), **form):
    series = f"1.2.3.9.{form.get('beam', 0)}"
    return [
        ph.dose(of, heights=[z], dtype="<u2" if z else "<u4", SeriesInstanceUID=series, **form)
        for z in heights
    ]


@pytest.mark.parametrize("orientation", ["supine", "feet first"])
def test_one_file_for_each_plane_with_its_own_scaling(tmp_path, orientation):
    files = planes(orientation=ph.ORIENTATIONS[orientation])
    dose = read(tmp_path, files, files[0]).dose
    assert dose.grid.shape == (13, 17, 5)
    ph.assert_field(dose, ph.dose_at)
    assert len(inspect_patient(tmp_path / "p1").dose_files) == 6
    with pytest.raises(dv.DosevoxError, match="one plane only"):
        dv.read_dose(tmp_path / "p1/RTDOSE1.dcm")


def test_beams_in_single_planes_are_summed(tmp_path):
    plan = ph.plan()
    beams = planes(plan, beam=1, factor=0.25) + planes(plan, beam=2, factor=0.75)
    ph.assert_field(read(tmp_path, plan, beams).dose, ph.dose_at)


def test_single_planes_of_two_doses_or_with_a_gap_are_refused(tmp_path):
    rescaled = planes(heights=[4], DoseGridScaling=2e-3)
    with pytest.raises(dv.DosevoxError, match="same place"):
        read(tmp_path / "two", planes(), rescaled)
    with pytest.raises(dv.DosevoxError, match="gap of 16 mm"):
        read(tmp_path / "gap", planes(heights=(-12, -10, -8, 8, 10)))
