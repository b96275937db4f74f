import numpy as np
import pytest

import dosevox as dv
from tests.io import phantom as ph

POINT = [12.0, 0.0, 0.0]


def export(folder, at_point, fractions=5, *, setup=None, prescribed=None, own_point=False, **more):
    """A source whose stored dose at POINT is ``at_point``, with what its plan states."""
    setups = ph.dataset(
        BrachyApplicationSetupDose=setup,
        BrachyApplicationSetupDoseSpecificationPoint=POINT if own_point else None,
    )
    point = ph.dataset(DoseReferencePointCoordinates=POINT, TargetPrescriptionDose=prescribed)
    plan = ph.plan(
        groups=[(fractions, {})],
        DoseReferenceSequence=[point],
        **{"BrachyTreatmentType": "HDR"} | more,
    )
    plan.FractionGroupSequence[0].ReferencedBrachyApplicationSetupSequence = [setups]

    def field(points):
        return at_point * 144 / np.maximum((points**2).sum(axis=-1), 16)

    return ph.export(folder, plan, ph.dose(plan, field=field))


def at_point(dose):
    return dose.array[tuple(np.rint(dose.grid.to_index(POINT)).astype(int))]


@pytest.mark.parametrize(
    ("stored", "stated"),
    [
        (5, {"setup": 5, "prescribed": 5}),
        (5, {"setup": 5, "prescribed": 25}),
        (5, {"setup": 5, "own_point": True}),
        (5, {"prescribed": 25}),
        (25, {"setup": 5, "prescribed": 25}),
        (25, {"setup": 5, "prescribed": 5}),
        (25, {"setup": 5, "own_point": True}),
        (25, {"setup": 25, "prescribed": 25}),
        (25, {"prescribed": 25}),
    ],
)
def test_the_plan_shows_what_the_dose_covers(tmp_path, stored, stated):
    patient = dv.read_patient(export(tmp_path, stored, **stated))
    assert (at_point(patient.dose), patient.fractions) == (pytest.approx(25), 5)
    assert ("times 5" in " ".join(patient.notes)) == (stored == 5)
    assert at_point(dv.read_dose(tmp_path / "RTDOSE1.dcm")) == pytest.approx(25)
    assert at_point(dv.read_dose(tmp_path, dose_scale=5)) == pytest.approx(25)
    shortened = dv.read_dose(tmp_path, delivered_fractions={"Main": 3})
    assert at_point(shortened) == pytest.approx(15)


@pytest.mark.parametrize("stated", [{}, {"setup": 5}, {"prescribed": 5}, {"prescribed": 12}])
def test_an_open_course_is_asked_for(tmp_path, stated):
    with pytest.raises(dv.DosevoxError, match=r"5 fractions.*dose_scale = 5"):
        dv.read_patient(export(tmp_path, 5, **stated))
    for scale in (1, 5):
        assert at_point(dv.read_dose(tmp_path, dose_scale=scale)) == pytest.approx(5 * scale)


def test_one_fraction_needs_no_evidence(tmp_path):
    assert at_point(dv.read_dose(export(tmp_path, 19, fractions=1))) == pytest.approx(19)


def test_the_dose_of_one_pulse_is_not_the_course(tmp_path):
    setup = ph.dataset(ChannelSequence=[ph.dataset(NumberOfPulses=40)])
    pulsed = {"BrachyTreatmentType": "PDR", "ApplicationSetupSequence": [setup]}
    with pytest.raises(dv.DosevoxError, match="40 pulses"):
        dv.read_dose(export(tmp_path, 0.5, 1, setup=0.5, own_point=True, **pulsed))
    whole = export(tmp_path, 20, 1, setup=0.5, own_point=True, **pulsed)
    assert at_point(dv.read_dose(whole)) == pytest.approx(20)


@pytest.mark.parametrize(
    ("first", "second", "fractions"),
    [
        ((2.5, 430), (0.3, 470), None),  # A boost whose beams' doses are stated far from it.
        ((18, 4000), (2, 250), None),  # A conventional course beside a stereotactic one.
        ((2, 380), (0.12, 14), 16),  # Portal images.
        ((None, 380), (None, 14), 16),
    ],
)
def test_a_second_fraction_group_treats_unless_all_says_imaging(tmp_path, first, second, fractions):
    plan = ph.plan(groups=[(16, {1: first[0]}), (4, {2: second[0]})])
    for group, (_, meterset) in zip(plan.FractionGroupSequence, (first, second), strict=True):
        group.ReferencedBeamSequence[0].BeamMeterset = meterset
    assert dv.read_patient(ph.export(tmp_path, plan, ph.dose(plan))).fractions == fractions
