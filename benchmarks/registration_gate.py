"""Misplaced contours and flipped scans planted in the public cohorts: how many the gate catches."""

import argparse
import itertools
from collections import defaultdict
from dataclasses import replace

import numpy as np
from measure import print_table, public_data

import dosevox as dv
from dosevox.registration.options import RegistrationOptions
from dosevox.registration.pairwise import STARTS
from dosevox.registration.prepare.anatomy import anatomy_of
from dosevox.registration.prepare.template import prepare_template
from dosevox.registration.quality.contours import register_checked
from dosevox.registration.quality.gate import fit_gate
from dosevox.registration.quality.scores import score_registration

GUIDES = ("RightParotid", "LeftParotid", "Brainstem")
FLIPS = ("left to right", "front to back", "head to feet")


def moved(structure, matrix):
    voxels = structure.voxels
    grid = dv.Grid(voxels.grid.shape, matrix @ voxels.grid.affine)
    return dv.Structure.from_mask(dv.Volume(voxels.array, grid), name=structure.name)


def misplaced(patient, name, size_mm, rng):
    """One contour, moved in a random direction."""
    matrix, direction = np.eye(4), rng.normal(size=3)
    matrix[:3, 3] = size_mm * direction / np.linalg.norm(direction)
    structures = {**patient.structures, name: moved(patient.structures[name], matrix)}
    return replace(patient, structures=structures)


def flipped(patient, axis):
    """The CT with all of its contours, which keep their names."""
    matrix = np.diag(1 - 2 * np.eye(4)[axis])
    ct = dv.Volume(
        patient.ct.array, dv.Grid(patient.ct.grid.shape, matrix @ patient.ct.grid.affine)
    )
    structures = {name: moved(own, matrix) for name, own in patient.structures.items()}
    return replace(patient, ct=ct, structures=structures)


def scores_of(template, patient, start=STARTS[0]):
    anatomy = anatomy_of(patient, template.options)
    return score_registration(register_checked(template, anatomy, start))


def verdict(gate, template, patient, first=None):
    """As a study judges: the contours that it names, and whether it excludes the patient."""
    tried = {STARTS[0]: first} if first else {}

    def scores_from(start):
        return tried.get(start) or tried.setdefault(start, scores_of(template, patient, start))

    scores = tried[gate.best_start(scores_from)]
    return gate.misplaced(scores), bool(gate.failures(scores))


def trial(template, patients, organs, arguments, rng):
    """Yield each planted fault, whether it was caught, and whether the patient was excluded."""
    sound = [scores_of(template, patient) for patient in patients]
    gate = fit_gate(sound)
    for patient, scores in zip(patients, sound, strict=True):
        named, failed = verdict(gate, template, patient, scores)
        yield "none", bool(named) or failed, failed
    for (kind, names), size_mm in itertools.product(organs.items(), arguments.sizes):
        having = [own for own in patients if set(names) <= set(own.structures)]
        for patient, name in zip(having[: arguments.planted], itertools.cycle(names)):
            named, failed = verdict(gate, template, misplaced(patient, name, size_mm, rng))
            yield f"{kind}, off by {size_mm:g} mm", name in named or failed, failed
    for axis in arguments.flips:
        for patient in patients[: arguments.planted]:
            _, failed = verdict(gate, template, flipped(patient, axis))
            yield f"flipped {FLIPS[axis]}", failed, failed


def read_all(folder, most=None):
    folders = sorted(path for path in folder.iterdir() if path.is_dir())[:most]
    return [replace(dv.read_patient(path), dose=None) for path in folders]


def heads(arguments, rng):
    folder = public_data() / "head_neck" / "patients"
    options = RegistrationOptions(GUIDES, spacing_mm=arguments.head_mm)
    template = prepare_template(dv.read_patient(folder / "pt_201"), options)
    patients = [own for own in read_all(folder, arguments.patients) if own.id != "pt_201"]
    organs = {"a guide": GUIDES, "the mandible": ("Mandible",)}
    return trial(template, patients, organs, arguments, rng)


def chests(arguments, rng):
    """Each of the five is the template in turn."""
    patients = read_all(public_data() / "thorax")
    options = RegistrationOptions(("lungs",), spacing_mm=arguments.chest_mm)
    for own in patients:
        others = [other for other in patients if other is not own]
        template = prepare_template(own, options)
        yield from trial(template, others, {"the lungs": ("lungs",)}, arguments, rng)


def main():
    cohorts = {"head_neck": heads, "thorax": chests}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cohorts", nargs="+", choices=cohorts, default=list(cohorts))
    parser.add_argument("--patients", type=int, help="the first so many of head_neck")
    parser.add_argument("--planted", type=int, default=30, help="patients per kind of fault")
    parser.add_argument("--sizes", type=float, nargs="*", default=[10, 20, 30, 40], help="in mm")
    parser.add_argument("--flips", type=int, nargs="*", default=[0, 1, 2], help="LPS axes")
    parser.add_argument("--head-mm", type=float, default=2.0, help="the registration's spacing")
    parser.add_argument("--chest-mm", type=float, default=2.0)
    arguments = parser.parse_args()
    for cohort in arguments.cohorts:
        found = defaultdict(list)
        for fault, *result in cohorts[cohort](arguments, np.random.default_rng(0)):
            found[fault].append(result)
        print_table(
            [
                {"Cohort": cohort, "Fault": fault, "Patients": len(results)}
                | dict(zip(("Named", "Of these, excluded"), np.sum(results, axis=0), strict=True))
                for fault, results in found.items()
            ]
        )


if __name__ == "__main__":
    main()
