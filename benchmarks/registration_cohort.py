"""Registration of the head_neck cohort: accuracy, the gate, threads, and a very large CT."""

import argparse
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
from measure import peak_memory_mb, print_table, public_data, timed
from threadpoolctl import threadpool_limits

import dosevox as dv
from dosevox.core.parallel import thread_map
from dosevox.registration.options import RegistrationOptions
from dosevox.registration.pairwise import STARTS
from dosevox.registration.prepare.anatomy import anatomy_of
from dosevox.registration.prepare.survey import rank_templates, survey_patient
from dosevox.registration.prepare.template import prepare_template
from dosevox.registration.quality.contours import register_checked
from dosevox.registration.quality.gate import fit_gate
from dosevox.registration.quality.scores import score_registration

OPTIONS = RegistrationOptions(("RightParotid", "LeftParotid", "Brainstem"), spacing_mm=2.5)
ORGANS = (*OPTIONS.structures, "Mandible")


def score_cohort(template, patients, n_jobs=1):
    def work(patient):
        return score_registration(
            register_checked(template, anatomy_of(patient, template.options), STARTS[0])
        )

    return list(thread_map(work, patients, n_jobs=n_jobs))


def accuracy(label, template, patients):
    others = [patient for patient in patients if patient.id != template.patient.id]
    seconds, scores = timed(lambda: score_cohort(template, others))
    dice = np.array(
        [[own["structures"].get(name, {}).get("dice_after") for name in ORGANS] for own in scores],
        float,
    )
    gate = fit_gate(scores)
    return {
        "run": label,
        "template": template.patient.id,
        "CPU s per patient, with scores": seconds / len(others),
        **dict(zip(ORGANS, np.nanmedian(dice, axis=0).tolist(), strict=True)),
        "mean Dice under 0.5": int(np.sum(np.nanmean(dice, axis=1) < 0.5)),
        "SD of log Jacobian": float(np.median([own["log_jacobian_sd"] for own in scores])),
        "with folds": sum(own["folded_share"] > 0 for own in scores),
        "fail the gate at first": sum(bool(gate.failures(own)) for own in scores),
    }


def threads(template, patients):
    seconds = [
        timed(lambda n=n: score_cohort(template, patients, n), clock=time.perf_counter)[0]
        for n in (1, 2)
    ]
    return {"1 thread, s": seconds[0], "2 threads, s": seconds[1], "gain": seconds[0] / seconds[1]}


def thorax_threads():
    """The five chests, four times each, at 2 mm."""
    folders = sorted(path for path in (public_data() / "thorax").iterdir() if path.is_dir())
    patients = [dv.read_patient(folder) for folder in folders]
    template = prepare_template(patients[0], RegistrationOptions(("lungs",)))
    score_cohort(template, patients)
    return threads(template, 4 * patients)


def one_large(ct_mm, spacing_mm):
    """One registration in this process, on thoracic CTs resampled to 512 x 512 x 400 if finer."""
    pair = []
    for name in ("LIDC-0003", "LUNG1-003"):
        patient = dv.read_patient(public_data() / "thorax" / name)
        if ct_mm < 2:
            half = ct_mm * np.array([256, 256, 200])
            grid = dv.Grid.covering(
                patient.ct.grid.bounds_mm.mean(axis=0) + np.array([-half, half]), ct_mm
            )
            patient = replace(patient, ct=patient.ct.resample(grid, outside=-1000))
        pair.append(patient)
    seconds, _ = timed(
        lambda: dv.register(*pair, structures=["lungs"], spacing_mm=spacing_mm, n_jobs=1)
    )
    print(
        " x ".join(map(str, pair[0].ct.grid.shape)),
        f"{seconds:.2f}",
        f"{peak_memory_mb():.0f}",
        sep=",",
    )


def sizes():
    for ct_mm, spacing_mm in ((2, 2), (1, 2), (1, 1)):
        line = [sys.executable, __file__, "--one-large", str(ct_mm), str(spacing_mm)]
        output = subprocess.run(line, capture_output=True, text=True, check=True).stdout
        values = dict(
            zip(
                ("CT", "CPU s, first call", "process peak, MB"),
                output.strip().split(","),
                strict=True,
            )
        )
        yield {"spacing_mm": spacing_mm, **values}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--templates", type=int, default=1, help="repeat with the next best ones")
    parser.add_argument("--elastix", action="store_true", help="add the elastix engine")
    parser.add_argument("--one-large", nargs=2, type=float, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.one_large:
        return one_large(*arguments.one_large)
    large = list(sizes())  # Before this process grows, since a child starts from its parent's peak.
    folders = sorted((public_data() / "head_neck" / "patients").iterdir())
    patients = {folder.name: replace(dv.read_patient(folder), dose=None) for folder in folders}
    ranked = rank_templates({name: survey_patient(own, OPTIONS) for name, own in patients.items()})
    runs = [("guided", name, OPTIONS) for name in ranked[: arguments.templates]]
    runs.append(("intensities only", ranked[0], replace(OPTIONS, guide=False)))
    if arguments.elastix:
        runs.append(("elastix, guided", ranked[0], replace(OPTIONS, engine="elastix")))
    template = prepare_template(patients[ranked[0]], OPTIONS)
    score_cohort(template, patients.values())  # Reads the structures, and loads the kernels.
    print_table(
        [
            accuracy(label, prepare_template(patients[name], own), patients.values())
            for label, name, own in runs
        ]
    )
    gains = {"head_neck": threads(template, patients.values()), "thorax": thorax_threads()}
    print_table([{"cohort": name, **gain} for name, gain in gains.items()])
    print_table(large)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
