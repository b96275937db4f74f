"""A small and a large input for every command and public function. Nothing was tuned to them."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pandas as pd

import dosevox as dv

ORGANS = ["lung_left", "lung_right", "heart"]


@dataclass(frozen=True)
class Size:
    patients: int
    cohort_mm: float
    image_mm: float
    rows: int
    columns: int


SIZES = {"small": Size(30, 8, 6, 100, 8), "large": Size(100, 4, 1.5, 1000, 30)}


def clinical_table(size):
    rng = np.random.default_rng(11)
    table = pd.DataFrame(rng.normal(30, 6, (size.rows, size.columns))).add_prefix("x")
    risk = (table.x0 + table.x1 - 60) / 8
    time = rng.exponential(24 * np.exp(-risk))
    return table.assign(
        patient_id=[f"R{row}" for row in range(size.rows)],
        toxicity=(risk + rng.logistic(size=size.rows) > 0.5).astype(int),
        months=np.minimum(time, 48),
        event=(time < 48).astype(int),
        sex=rng.choice(["F", "M"], size.rows),
        grade=np.digitize(risk + rng.logistic(size=size.rows), [-1, 0.5, 2]),
    )


def write_inputs(size):
    """Write into the working folder what the commands read."""
    cohort = dv.thorax_cohort(size.patients, spacing_mm=size.cohort_mm, seed=11)
    cohort.write("cohort")
    grid = cohort.patient(cohort.ids[0]).ct.grid
    dv.Volume(cohort.patient(cohort.ids[0]).structures["lung_left"].mask(grid), grid).save("m.nii")
    for patient in cohort:
        patient.dose.resample(grid).save(f"maps/{patient.id}.nii.gz")
    table = clinical_table(size)
    dv.write_table(table, "table.csv")
    model = dv.fit_logistic(table, outcome="toxicity", predictors=["x0", "x1", "sex"])
    model.save("model.json")
    for site, rows in {"a": table[::2], "b": table[1::2]}.items():
        dv.validate_model(model, rows, outcome="toxicity").site_file(site).save(f"{site}.json")


def commands(size):
    """Each line is run with --out added."""
    table, study, results = "table.csv", "cohort/study.toml", "cohort/results"
    sources, first = f"{results}/models/sources.json", "--patient cohort/patients/P001"
    maps = "maps --mask m.nii --table cohort/outcomes.csv --min-coverage 0.5"
    return {
        "init": "cohort",
        "check": study,
        "run": study,
        "features": study,
        "export": results,
        "export --shareable": results,
        "export --format dose": results,
        "export --format nifti": f"{sources} {first}",
        "test": f"{maps} --outcome toxicity",
        "model fit": f"{table} --outcome toxicity --candidates x*",
        "model predict": f"model.json {table}",
        "model predict --patients": f"cohort/patients {results}/models/whole_region.json",
        "model predict --versus": f"cohort/patients/P001 {sources} {first}",
        "model validate": f"model.json {table} --outcome toxicity",
        "model response": f"{table} --outcome toxicity --dose x0",
        "model pool": "a.json b.json",
        "model survival": f"{table} --time months --event event --predictors x0,x1,sex",
        "model compare": f"{table} --outcome toxicity --model A=x* --model B=x0,sex",
        "benchmark": f"--patients {size.patients} --voxels {2500 * size.patients}",
    }


def write_labels(patient):
    grid, labels = patient.ct.grid, np.zeros(patient.ct.grid.shape, np.uint8)
    for value, name in enumerate(ORGANS, start=1):
        labels[patient.structures[name].mask(grid)] = value
    dv.Volume(labels, grid).save("labels.nii.gz")


def objects(size):
    """What the functions take, with one patient's images at ``image_mm``."""
    from dosevox.synthetic.dicom import write_dicom

    it = SimpleNamespace(table=clinical_table(size), model=dv.load_model("model.json"))
    it.template, it.patient, *_ = map(
        dv.thorax_cohort(12, spacing_mm=size.image_mm, seed=11).patient, ("P001", "P002")
    )
    write_dicom(it.patient, "dicom")
    it.patient.dose.save("dose.nii.gz")
    it.spacing = max(size.image_mm, 2)
    it.deformation = dv.register(it.template, it.patient, structures=ORGANS, spacing_mm=it.spacing)
    it.deformation.save("field.nii")
    it.suv = dv.Volume(np.nan_to_num(it.patient.dose.array) / 8, it.patient.dose.grid)
    mask = dv.read_volume("m.nii")
    it.grid, it.mask = mask.grid, mask.array > 0
    it.events = dv.read_table("cohort/outcomes.csv").set_index("patient_id").toxicity
    maps = [dv.read_volume(f"maps/{id}.nii.gz").array[it.mask] for id in it.events.index]
    it.doses = np.nan_to_num(maps)
    it.test = dv.permutation_test(it.doses, it.events, mask=it.mask, permutations=100)
    it.dvhs = dv.cohort_dvhs("cohort/study.toml", "lung_left")
    it.pelvis = dv.pelvis_cohort(12, spacing_mm=size.image_mm, seed=11).patient("P001")
    write_labels(it.patient)
    it.result = dv.load_results("cohort/results")
    return it


def functions(it):
    """Public functions that a command does not already time."""
    table, patient, ptv = it.table, it.patient, it.patient.structures["ptv"]
    binary = {"outcome": "toxicity"}
    times = table.months, table.event
    some, every = ["x0", "x1", "sex"], list(table.filter(regex="^x"))
    fractions = {"fractions": 30, "alpha_beta_gy": 3}
    return {
        "read_patient": lambda: dv.read_patient("dicom"),
        "read_ct": lambda: dv.read_ct("dicom"),
        "read_dose": lambda: dv.read_dose("dicom"),
        "read_courses, sum_courses": lambda: dv.sum_courses(2 * dv.read_courses("dicom")),
        "read_structures": lambda: dict(dv.read_structures("dicom")),
        "read_structures (label map)": lambda: dict(
            dv.read_structures("labels.nii.gz", labels=dict(enumerate(ORGANS, start=1)))
        ),
        "read_volume": lambda: dv.read_volume("dose.nii.gz"),
        "write_rtstruct": lambda: dv.write_rtstruct({"ptv": ptv}, "dicom", "out.dcm"),
        "read_table": lambda: dv.read_table("table.csv"),
        "write_table (XLSX)": lambda: dv.write_table(table, "out.xlsx"),
        "dvh": lambda: dv.dvh(patient.dose, patient.structures["lung_left"]).metric("D95%"),
        "surface_map": lambda: dv.surface_map(it.pelvis.dose, it.pelvis.structures["rectum"]),
        "eqd2, bed": lambda: [f(patient.dose, **fractions) for f in (dv.eqd2, dv.bed)],
        "smooth": lambda: dv.smooth(patient.dose, fwhm_mm=8),
        "register": lambda: dv.register(
            it.template, patient, structures=ORGANS, spacing_mm=it.spacing
        ),
        "Deformation.warp": lambda: it.deformation.warp(patient.dose),
        "Deformation.unwarp": lambda: it.deformation.unwarp(it.template.dose),
        "load_deformation": lambda: dv.load_deformation("field.nii"),
        "mirror_patient": lambda: dv.mirror_patient(patient),
        "align_rigid": lambda: dv.align_rigid(it.template.ct, patient.ct),
        "align_pet": lambda: dv.align_pet(it.suv, it.template.ct, pet_ct=patient.ct),
        "metabolic_metrics": lambda: dv.metabolic_metrics(it.suv, ptv),
        "radiomic_features": lambda: dv.radiomic_features(patient.ct, ptv),
        "permutation_test": lambda: dv.permutation_test(it.doses, it.events, mask=it.mask),
        "locate_sources": lambda: dv.locate_sources(
            it.doses, it.events, mask=it.mask, grid=it.grid
        ),
        "tfce": lambda: dv.tfce(np.nan_to_num(it.test.t)),
        "dose_effects": lambda: dv.dose_effects(it.doses, it.events, mask=it.mask),
        "cluster_table": lambda: dv.cluster_table(it.test, it.grid),
        "fit_logistic": lambda: dv.fit_logistic(table, predictors=some, **binary),
        "fit_linear": lambda: dv.fit_linear(table, outcome="x2", predictors=some),
        "fit_ordinal": lambda: dv.fit_ordinal(table, outcome="grade", predictors=some),
        "dose_response": lambda: dv.dose_response(table, dose="x0", **binary),
        "fit_lkb": lambda: dv.fit_lkb(
            it.events.reset_index(), dvhs=it.dvhs, bootstraps=200, **binary
        ),
        "develop_model": lambda: dv.develop_model(
            table, candidates=every, bootstraps=200, **binary
        ),
        "develop_model (forward)": lambda: dv.develop_model(
            table, candidates=every, selection="forward", bootstraps=50, **binary
        ),
        "develop_model (radiomics_steps)": lambda: dv.develop_model(
            table, candidates=every, selection=dv.radiomics_steps(), bootstraps=50, **binary
        ),
        "evaluate": lambda: dv.evaluate(table.toxicity, it.model.predict(table)).summary(),
        "compare_aucs": lambda: dv.compare_aucs(table.toxicity, table.x0, table.x1),
        "baseline_table": lambda: dv.baseline_table(table, columns=every, **binary),
        "published_models, load_model": lambda: list(map(dv.load_model, dv.published_models())),
        "shap_values": lambda: dv.shap_values(it.model, table),
        "fit_cox": lambda: dv.fit_cox(table, time="months", event="event", predictors=some),
        "kaplan_meier, median_follow_up": lambda: (
            dv.kaplan_meier(*times),
            dv.median_follow_up(*times),
        ),
        "log_rank": lambda: dv.log_rank(*times, table.sex),
        "cumulative_incidence": lambda: dv.cumulative_incidence(
            *times, (table.event == 0) & (table.sex == "F")
        ),
        "concordance": lambda: dv.concordance(table.x0, *times),
        "event_by_horizon": lambda: dv.event_by_horizon(*times, horizon=24),
        "cohort_dvhs": lambda: dv.cohort_dvhs("cohort/study.toml", "lung_left"),
        "load_study, load_results": lambda: (
            dv.load_study("cohort"),
            dict(dv.load_results("cohort/results").maps),
        ),
        "load_doses": lambda: dv.load_doses("cohort/results"),
        "compare_plans": lambda: dv.compare_plans(
            "cohort/results/models/sources.json",
            "cohort/patients/P001",
            versus="cohort/patients/P001",
        ).write_report("plans.html"),
        "write_report": lambda: dv.write_report(it.result, "report"),
    }
