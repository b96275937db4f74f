from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import dosevox as dv
from dosevox.registration.pairwise import STARTS, register_patient
from dosevox.registration.prepare.scans import body_mask
from dosevox.registration.prepare.template import prepare_template
from tests.registration.phantoms import (
    GRID,
    ORGANS,
    errors_mm,
    only,
    pelvis,
    rearranged,
    voxel_centres,
    warp_of,
    with_ct,
)

VOXEL_MM = 3.0


def register(standard, patient, structures=ORGANS, **options):
    return dv.register(standard, patient, structures=structures, spacing_mm=VOXEL_MM, **options)


def apart_mm(first, second, template):
    body = body_mask(template.patient.ct.resample(template.grid))
    points = voxel_centres(template.grid)[template.field & body]
    return np.linalg.norm(first.transform_points(points) - second.transform_points(points), axis=1)


@pytest.mark.parametrize("guide", [True, False])
def test_a_known_deformation_is_recovered(standard, patient, truth, guide):
    found = register(standard, patient, guide=guide)
    assert errors_mm(found, truth).mean() < VOXEL_MM / 3
    assert errors_mm(found.affine_only(), truth).mean() > 2 * errors_mm(found, truth).mean()
    assert found.jacobian().array.min() > 0


def test_a_patient_maps_onto_themselves_unmoved(template, standard):
    assert errors_mm(register_patient(template, standard), lambda points: points).max() < 0.1


@pytest.mark.parametrize("start", STARTS)
def test_every_start_survives_another_origin(template, start):
    shift = np.array([120, -300, 900])
    truth = warp_of(2, shift_mm=shift)
    patient = pelvis(truth, grid=dv.Grid.covering(GRID.bounds_mm + shift, (2.2, 2.2, 4)))
    assert errors_mm(register_patient(template, patient, start=start), truth).mean() < VOXEL_MM / 2


@pytest.mark.parametrize(("order", "reversed_axes"), [((0, 1, 2), (0, 1)), ((2, 0, 1), (0, 2))])
def test_prone_and_feet_first_storage_changes_nothing(
    template, patient, deformation, order, reversed_axes
):
    def stored(image):
        grid = image.grid.crop(
            [slice(None, None, -1 if a in reversed_axes else 1) for a in range(3)]
        )
        array = np.flip(image.array, reversed_axes).transpose(order)
        return dv.Volume(array, dv.Grid(array.shape, grid.affine[:, [*order, 3]]))

    found = register_patient(template, rearranged(patient, stored))
    assert apart_mm(found, deformation, template).mean() < 0.3


@pytest.mark.parametrize("padding", [-1024, -1000, -3024, 0, np.nan])
def test_padding_carries_no_weight(template, patient, truth, padding):
    """The scan ends inside the bladder."""
    box = np.s_[:, :, :46]

    def pad(ct):
        ct[:, :, 46:] = padding
        return ct

    short = rearranged(patient, lambda image: dv.Volume(image.array[box], image.grid.crop(box)))
    padded = replace(short, ct=with_ct(patient, pad).ct)
    found = register_patient(template, padded)
    assert apart_mm(found, register_patient(template, short), template).mean() < 0.3
    assert errors_mm(found, truth).mean() < VOXEL_MM / 2


def test_contrast_agent_and_metal_do_not_mislead(standard, patient, truth):
    def enhance(ct):
        ct[patient.structures["bladder"].mask(GRID)] += 300
        ct[patient.structures["femur_left"].mask(GRID)] = 12_000
        return ct

    found = register(standard, with_ct(patient, enhance), guide=False)
    assert errors_mm(found, truth).mean() < VOXEL_MM / 2


@pytest.mark.parametrize("structures", [ORGANS, ("rectum",)])
def test_a_shorter_rectum_leaves_the_warp_unchanged(standard, template, patient, truth, structures):
    shorter = pelvis(truth, rectum_mm=(-60, 30))
    pair = [register(standard, own, structures) for own in (patient, shorter)]
    assert apart_mm(*pair, template).mean() < 0.15
    assert apart_mm(*pair, template).max() < VOXEL_MM / 2
    closed = [register(standard, own, structures, open_ended=()) for own in (patient, shorter)]
    assert apart_mm(*closed, template).max() > 10


def test_a_patient_is_registered_on_the_structures_that_they_have(template, patient, truth):
    assert errors_mm(register_patient(template, only(patient, "prostate")), truth).mean() < 1.5


def test_contours_guide_where_the_ct_shows_nothing(standard):
    shifted = pelvis(lambda points: points * [0.75, 1, 1])
    patient = replace(
        standard, structures={**standard.structures, "bladder": shifted.structures["bladder"]}
    )
    own = standard.structures["bladder"].mask(GRID)

    def dice(guide):
        warped = register(standard, patient, guide=guide).warp_structure(
            patient.structures["bladder"]
        )
        return 2 * np.sum(own & (warped.array >= 0.5)) / (own.sum() + np.sum(warped.array >= 0.5))

    assert dice(True) > 0.95 > 0.9 > dice(False)


def test_threads_change_nothing_and_inputs_stay_as_they_were(
    standard, template, patient, deformation
):
    before = patient.ct.array.copy(), template.levels[0].contrast.copy()
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda n: register_patient(template, patient, n_jobs=n), (1, 2, 3)))
    for own in (*found, register(standard, patient)):
        np.testing.assert_array_equal(own.field, deformation.field)
    np.testing.assert_array_equal(patient.ct.array, before[0])
    np.testing.assert_array_equal(template.levels[0].contrast, before[1])


@pytest.mark.parametrize("spacing_mm", [5.0, 8.0, 20.0])
def test_coarse_spacings_work(standard, patient, truth, spacing_mm):
    found = dv.register(standard, patient, structures=ORGANS, spacing_mm=spacing_mm)
    assert errors_mm(found, truth).mean() < spacing_mm / 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda p: replace(p, ct=None), "no CT"),
        (lambda p: with_ct(p, lambda ct: ct + 1024), "not in Hounsfield"),
        (lambda p: with_ct(p, lambda ct: (ct + 1000) / 2000), "not in Hounsfield"),
        (lambda p: with_ct(p, lambda ct: np.clip((ct + 160) * 0.64, 0, 255)), "not in Hounsfield"),
        (lambda p: with_ct(p, lambda ct: ct / 1000), "not in Hounsfield"),
        (lambda p: with_ct(p, lambda ct: ct - 1024), "Hounsfield"),
        (lambda p: with_ct(p, lambda ct: ct * np.nan), "no body"),
        (lambda p: only(p, "sacrum"), "missing or empty.*sacrum"),
        (lambda p: replace(p, structures={"bladder": empty()}), "missing or empty"),
        (lambda p: replace(p, ct=dv.Volume(p.ct.array, far_grid())), "outside the CT"),
    ],
)
def test_bad_input_is_refused_with_the_patient_and_cause(template, patient, change, message):
    with pytest.raises(dv.DosevoxError, match=f"patient p1.*{message}"):
        register_patient(template, change(patient))


def empty():
    return dv.Structure.from_mask(dv.Volume(np.zeros(GRID.shape, bool), GRID))


def far_grid():
    return dv.Grid.aligned(GRID.shape, 3, 1000)


@pytest.mark.parametrize(
    "options", [{"structures": ()}, {"spacing_mm": 0}, {"engine": "ants"}, {"n_jobs": 0}]
)
def test_bad_options_are_refused(standard, options):
    with pytest.raises(dv.DosevoxError):
        dv.register(standard, standard, **{"structures": ORGANS, **options})


@pytest.mark.slow
def test_elastix_recovers_a_known_deformation(standard, template, patient, truth):
    pytest.importorskip("itk")
    found = register_patient(
        prepare_template(standard, replace(template.options, engine="elastix")), patient
    )
    assert errors_mm(found, truth).mean() < VOXEL_MM / 2
    assert found.jacobian().array.min() > 0
