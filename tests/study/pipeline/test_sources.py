import shutil

import numpy as np
import pytest

import dosevox as dv
from dosevox.study.analysis.sources.structures import contenders
from dosevox.study.prediction.voxel_section import VoxelSection, read_images
from tests.study.pipeline.test_anatomy import shrink_dose
from tests.study.voxel_models import voxel_predictors


@pytest.fixture(scope="module")
def result(finished):
    return dv.load_results(finished.results)


@pytest.fixture(scope="module")
def voxel(finished):
    return dv.load_model(finished.results / "models/sources.json").voxel


def test_the_source_lies_where_it_was_planted(finished, result):
    (source,) = result.summary["sources"]
    region, credible = (result.regions[name] for name in ("sources", "sources_credible"))
    assert source["volume_cc"] == pytest.approx(region.array.sum() * region.grid.voxel_cc)
    assert source["credible_cc"] == pytest.approx(credible.array.sum() * region.grid.voxel_cc)
    template = result.summary["registration"]["template"]["patient"]
    centre_mm = np.mean(finished.cohort.planted(template).bounds_mm, axis=0)
    assert credible.array[tuple(np.rint(region.grid.to_index(centre_mm)).astype(int))]
    assert result.summary["regions"]["sources"].keys() == result.summary["regions"]["tfce"].keys()
    assert result.summary["models"]["sources"].keys() == result.summary["models"]["tfce"].keys()
    assert result.tables["sources"].p.tolist() == pytest.approx([source["p"]])
    table = result.tables["structures"].set_index("structure")
    assert {*result.structures, "whole_region"} < set(table.index)
    assert table.auc_validated["whole_region"] == pytest.approx(
        result.summary["models"]["whole_region"]["auc_validated"], abs=0.02
    )
    assert "The data support one source" in " ".join(repr(result).split())


def test_the_model_file_alone_gives_the_studys_weighted_doses(finished, result, voxel):
    cohort, weights = dv.load_doses(finished.results), result.maps["source_weights"].array
    used = np.nan_to_num(weights[cohort.mask])
    known = ~np.isnan(cohort.doses)
    expected = np.nan_to_num(cohort.doses) @ used / (known @ used)
    np.testing.assert_allclose(result.tables["region_doses"].sources, expected, rtol=1e-4)
    doses, refused = voxel_predictors(voxel, {id: finished.patient(id) for id in cohort.ids[:4]})
    assert refused == {}
    np.testing.assert_allclose(doses.sources_mean_dose, expected[:4], rtol=0.05, atol=1)


def test_the_draws_average_to_the_weights(finished, result, voxel):
    sources = read_images(VoxelSection.model_validate(voxel)).sources
    np.testing.assert_array_equal(sources.region, result.regions["sources"].array)
    np.testing.assert_array_equal(sources.credible_set, result.regions["sources_credible"].array)
    cohort, usual = dv.load_doses(finished.results), result.maps["mean_dose"].array
    np.testing.assert_allclose(sources.draws.effects(usual), 0, atol=1e-3)
    dose = usual.copy()
    dose[cohort.mask] *= 1.5
    effects = sources.draws.effects(dose)
    expected = np.nansum(result.maps["source_weights"].array * (dose - usual))
    assert effects.mean() == pytest.approx(expected, rel=0.1)
    assert effects.std() > 0.1 * expected


def test_a_dose_that_misses_the_weight_is_refused(finished, voxel, tmp_path):
    shrink_dose(folder := shutil.copytree(finished.patient("P002"), tmp_path / "P002"))
    _, refused = voxel_predictors(voxel, {"P002": folder}, kept=["P002"])
    assert "of the model's weight" in refused["P002"]


def test_a_shareable_copy_carries_the_sources(finished, result, tmp_path):
    shared = dv.load_results(dv.export_shareable(finished.results, tmp_path / "shared"))
    assert shared.summary["sources"][0]["p"] == result.summary["sources"][0]["p"]
    assert {"sources", "sources_credible"} <= set(shared.regions)
    assert {"source_probability", "source_weights"} <= set(shared.maps)
    assert {"sources", "structures"} <= set(shared.tables)
    assert shared.models["sources"]["voxel"]["draws"] == result.models["sources"]["voxel"]["draws"]


def test_twins_compete_as_a_pair_and_like_structures_as_one():
    x = np.arange(100)
    structures = {
        "BODY": x < 99,
        "Lung_L": x < 30,
        "Lung_R": (x >= 30) & (x < 60),
        "Lungs": x < 60,
        "LeftParotid": (x >= 60) & (x < 70),
        "RightParotid": (x >= 70) & (x < 80),
        "Larynx": x >= 90,
    }
    found = contenders(structures, x < 90)
    assert found.masks["LeftParotid + RightParotid"].sum() == 20
    assert found.stand_ins["Lung_L + Lung_R"] == "Lungs"
    assert found.stand_ins["BODY"] == "whole_region"
    assert "Larynx" not in found.masks
