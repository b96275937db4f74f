import json

import nibabel
import nrrd
import numpy as np
import pytest

import dosevox as dv
from dosevox.io.segmentations.label_names import names_in_file
from tests.io import phantom as ph

GRID = dv.Grid.aligned((8, 9, 6), (1, 2, 2.5), (-4, 10, 3))
LABELS = np.zeros(GRID.shape, np.uint8)
LABELS[1:3, 1:6, 0:2], LABELS[4:8, 2:7, 2:6] = 1, 7
MASKS = {"heart": LABELS == 1, "lung left": LABELS == 7}
NAMES = {1: "heart", 7: "lung left", 9: "absent"}
CARET = "".join(f'<Label Key="{k}" Red="1"><![CDATA[{n}]]></Label>' for k, n in NAMES.items())
MOOSE = {"organ_indices": {k: {"name": n, "SNOMED": {"ID": "1"}} for k, n in NAMES.items()}}
SNAP = '# IDX -R- -G- -B- -A-- VIS MSH LABEL\n  0 0 0 0 0 0 0 "Clear Label"\n' + "".join(
    f'  {k}  255  0  0  1  1  1  "{n}"\n' for k, n in NAMES.items()
)


def save(path, labels=LABELS, table=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = dv.Volume(labels, GRID).to_nibabel()
    if table:
        image.header.extensions.append(nibabel.nifti1.Nifti1Extension(0, table.encode()))
    nibabel.save(image, path)
    return path


def save_slicer(path, layers, fields):
    directions = np.diag(GRID.spacing_mm)
    header = {"space": "left-posterior-superior", "space origin": GRID.affine[:3, 3]}
    header |= {"space directions": directions, "kinds": ["domain"] * 3}
    if layers.ndim == 4:
        header["space directions"] = np.vstack([np.full(3, np.nan), directions])
        header["kinds"] = ["list", *header["kinds"]]
    nrrd.write(str(path), layers, header | fields)
    return path


def assert_masks(structures, masks=MASKS):
    assert set(structures) == set(masks)
    for name, mask in masks.items():
        assert np.array_equal(structures[name].mask(GRID), mask)
        assert structures[name].volume_cc == pytest.approx(mask.sum() * 0.005)


@pytest.mark.parametrize("place", ["multilabel.nii.gz", "structures/all.nii", "auto/x.nii.gz"])
@pytest.mark.parametrize("kind", [np.uint8, np.float32])
def test_names_in_a_nifti_header(tmp_path, place, kind):
    assert_masks(dv.read_structures(save(tmp_path / place, LABELS.astype(kind), CARET)))
    assert_masks(dv.read_patient(tmp_path).structures)


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("clin_CT_organs_organ_indices.json", json.dumps(MOOSE)),
        ("organ_indices.json", json.dumps({"organ_indices": NAMES})),
        ("dataset.json", json.dumps({"labels": {"background": 0, "heart": 1, "lung left": 7}})),
        ("clin_CT_organs_segmentation_1.json", json.dumps(NAMES)),
        ("labels.txt", SNAP),
        ("clin_CT_organs_segmentation_1.label", SNAP.replace("\n", "\r\n")),
        ("labels.txt", "1 heart\n7 lung left\n"),
        ("Labels.CSV", "\ufeffOur labels\n\nName;Red;Value\nheart;255;1\nlung left;0;7\n"),
        ("labels.csv", "id,name\n1,heart\n7,lung left\n"),
        ("labels.tsv", "1\theart\n7\tlung left\n"),
    ],
)
def test_names_in_a_file_beside_it(tmp_path, file, content):
    path = save(tmp_path / "structures/clin_CT_organs_segmentation_1.nii.gz")
    path.with_name(file).write_text(content, encoding="utf-8")
    assert_masks(dv.read_structures(path))
    assert_masks(dv.read_structures(path.parent))
    assert_masks(dv.read_patient(tmp_path).structures)


def test_each_of_mooses_models_takes_its_own_list(tmp_path):
    for model, name in (("organs", "heart"), ("ribs", "rib")):
        save(tmp_path / f"clin_CT_{model}_segmentation_a.nii.gz", np.uint8(LABELS == 1))
        listed = json.dumps({"organ_indices": {1: {"name": name}}})
        (tmp_path / f"clin_CT_{model}_organ_indices.json").write_text(listed)
    assert_masks(dv.read_structures(tmp_path), dict.fromkeys(("heart", "rib"), LABELS == 1))


def test_names_as_an_option_may_join_labels(tmp_path):
    path = save(tmp_path / "structures/auto.nii.gz")
    assert_masks(dv.read_structures(path, labels=NAMES))
    assert_masks(dv.read_structures(path, labels={1: "both", "7": "both"}), {"both": LABELS > 0})


def test_slicers_layers_may_overlap(tmp_path):
    fields = {"Segment0_Name": "heart", "Segment0_LabelValue": "1", "Segment0_Layer": "0"}
    fields |= {"Segment1_Name": "lung left", "Segment1_LabelValue": "7", "Segment1_Layer": "0"}
    assert_masks(dv.read_structures(save_slicer(tmp_path / "flat.seg.nrrd", LABELS, fields)))
    fields |= {"Segment2_Name": "all", "Segment2_LabelValue": "1", "Segment2_Layer": "1"}
    layers = np.stack([LABELS, np.uint8(LABELS > 0)])
    path = save_slicer(tmp_path / "layered.seg.nrrd", layers, fields)
    assert_masks(dv.read_structures(path), MASKS | {"all": LABELS > 0})
    old = {"Segment0_Name": "heart", "Segment1_Name": "lung left"}
    layers = np.stack(list(MASKS.values())).astype(np.uint8)
    assert_masks(dv.read_structures(save_slicer(tmp_path / "old.seg.nrrd", layers, old)))


def test_a_mask_stays_a_mask_beside_names_that_are_not_for_it(tmp_path):
    save(tmp_path / "structures/lung left.nii.gz", np.uint8(LABELS == 7), CARET)
    save(tmp_path / "structures/heart.nii.gz", np.uint8(LABELS == 1) * 255)
    (tmp_path / "structures/labels.txt").write_text(SNAP)
    (tmp_path / "structures/heart.json").write_text('{"Modality": "CT", "SeriesNumber": 1}')
    save(tmp_path / "pet.nii.gz", LABELS * 3)
    assert_masks(dv.read_patient(tmp_path, labels=NAMES).structures)


def test_labels_join_the_contours_and_yield_to_them(tmp_path):
    save(ph.whole_export(tmp_path) / "labels.nii.gz")
    drawn = dv.read_structures(tmp_path / "RTSTRUCT1.dcm")
    name = next(iter(drawn))
    patient = dv.read_patient(tmp_path, labels={1: name.upper(), 7: "lung left"})
    assert list(patient.structures) == [*drawn, "lung left"]
    assert patient.structures[name].volume_cc == pytest.approx(drawn[name].volume_cc)
    assert any("labels.nii.gz" in note and name.upper() in note for note in patient.notes)


@pytest.mark.parametrize("labels", [{}, {1: "heart"}])
def test_a_label_without_a_name_is_refused(tmp_path, labels):
    save(tmp_path / "P7/structures/labels.nii.gz")
    with pytest.raises(dv.DosevoxError, match=r"P7.*labels\.nii\.gz.*no name for label (1, )?7"):
        dv.read_patient(tmp_path / "P7", labels=labels)


def test_two_maps_with_one_name_are_refused_when_it_is_used(tmp_path):
    save(tmp_path / "a.nii.gz", table=CARET)
    save(tmp_path / "b.nii.gz", table=CARET.replace("lung left", "liver"))
    structures = dv.read_structures(tmp_path)
    assert structures["liver"].volume_cc == pytest.approx(0.4)
    with pytest.raises(dv.DosevoxError, match=r"'heart': a\.nii\.gz, b\.nii\.gz"):
        structures["heart"]


@pytest.mark.slow
def test_totalsegmentators_own_file(public_data):
    structures = dv.read_patient(public_data / "label_maps").structures
    assert len(structures) == 40
    assert structures["spleen"].volume_cc == pytest.approx(260.01, abs=0.01)
    assert structures["liver"].volume_cc == pytest.approx(1062.45, abs=0.01)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.txt", "1 heart\r2 O\u0308sophagus\r"),
        ("labels.csv", "value,name\n(no),(text)\n1.0E+00,heart\n2,Ösophagus\n"),
    ],
)
def test_a_label_list_as_other_programs_save_it(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert names_in_file(tmp_path / name) == {(0, 1): "heart", (0, 2): "Ösophagus"}


def test_a_map_of_any_name_is_found_once_its_labels_have_names(tmp_path):
    save(tmp_path / "auto.nii.gz")
    assert_masks(dv.read_patient(tmp_path, labels=NAMES).structures)
    (tmp_path / "labels.csv").write_text("id,value,name\n7,1,heart\n1,7,lung left\n")
    assert_masks(dv.read_patient(tmp_path).structures)


def test_a_label_that_the_header_lacks_can_be_named_as_the_message_says(tmp_path):
    path = save(tmp_path / "x.nii.gz", table='<Label Key="1">heart</Label>')
    assert_masks(dv.read_structures(path, labels={1: "other", 7: "lung left"}))
    (tmp_path / "x.csv").write_text("7,lung left\n8,liver\n")
    assert_masks(dv.read_structures(path))


def test_an_interpolated_label_map_is_not_dropped_in_silence(tmp_path):
    save(tmp_path / "x.nii.gz", LABELS * np.float32(0.9), CARET)
    with pytest.raises(dv.DosevoxError, match="nearest neighbour"):
        dv.read_patient(tmp_path)
