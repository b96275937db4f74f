"""Plant blunders in real patients' doses, and count those that the review stops.

python benchmarks/blunders.py [--patients 98] [--plans 4]

head_neck has its own doses. thorax has none, so each chest gets simulated plans of seven beams,
aimed at points in its lungs. Each dose is changed in memory and judged three ways: in its cohort,
alone (as a new patient is), and alone with its target contour taken away. A misplaced dose is
gross if it moves the target's mean dose by over a tenth. Sound variants count false alarms.
"""

import argparse
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from measure import print_table, public_data

import dosevox as dv
from dosevox.clinical.course import Course
from dosevox.io.patient.folder import PatientFolder, calculated
from dosevox.study.cohort.source import PatientSource
from dosevox.study.review.patient_summary import patient_facts
from dosevox.study.review.patients import judge_patients
from dosevox.synthetic.beams import Plan
from dosevox.synthetic.thorax import depth_in_ellipsoid, grid_points

SHIFTS_MM = (10, 20, 30, 50)
SCALES = {"1/100": 0.01, "1/30": 1 / 30, "1/10": 0.1, "10": 10, "2": 2}


class Planted(PatientFolder):
    """A real folder, with a dose and further structures from memory."""

    dose, added = None, {}

    def courses(self, *, placed=True):
        return calculated([Course(self.dose)], self.root)

    def structures(self):
        return {**super().structures(), **self.added}


@dataclass
class Case:
    id: str
    folder: Planted
    dose: dv.Volume
    target: dv.Structure

    def facts(self, dose):
        self.folder.dose, self.folder.added = dose, {self.target.name: self.target}
        source = PatientSource(self.id, self.folder.root)
        return patient_facts(source, opened=self.folder, needs_dose=False)


def head_neck(count):
    for path in sorted((public_data() / "head_neck/patients").iterdir())[:count]:
        folder = Planted(path)
        yield Case(
            path.name, folder, dv.read_volume(folder.dose_file), folder.structures()["PTV70"]
        )


def thorax(plans):
    rng = np.random.default_rng(0)
    for path in sorted(filter(lambda p: p.is_dir(), (public_data() / "thorax").iterdir())):
        folder = Planted(path)
        grid = dv.Grid.covering(folder.ct().grid.bounds_mm, 4)
        lungs = np.argwhere(folder.structures()["lungs"].expand(-15).mask(grid))
        for number in range(plans):
            plan, points = Plan.draw(rng, grid.to_world(rng.choice(lungs))), grid_points(grid)
            depth = depth_in_ellipsoid(points, plan.target_mm, (plan.target_radius_mm,) * 3)
            target = dv.Structure.from_mask(dv.Volume(depth >= 0, grid), name="PTV")
            dose = dv.Volume(plan.dose_gy(points).astype(np.float32), grid)
            yield Case(f"{path.name}-{number}", folder, dose, target)


def moved(dose, shift_mm):
    affine = dose.grid.affine.copy()
    affine[:3, 3] += shift_mm
    return dv.Volume(dose.array, dv.Grid(dose.grid.shape, affine))


def misplaced(case, other, rng):
    dose = case.dose
    centres = [one.dose.grid.bounds_mm.mean(axis=0) for one in (case, other)]
    yield "Swapped", moved(other.dose, centres[0] - centres[1])
    for axis, name in enumerate(("left to right", "front to back", "head to foot")):
        flipped = np.flip(dose.array, int(np.abs(dose.grid.affine[axis, :3]).argmax()))
        yield f"Flipped {name}", dv.Volume(flipped.copy(), dose.grid)
    for length in SHIFTS_MM:
        direction = rng.normal(size=3)
        yield f"Shifted {length} mm", moved(dose, length * direction / np.linalg.norm(direction))


def sound_variants(case):
    values, grid = case.dose.array, case.dose.grid
    share = values / values.max()
    yield "Sound", case.dose
    yield "Sound: palliative, 8 Gy", dv.Volume(8.4 * share, grid)
    yield "Sound: steep, as stereotactic", dv.Volume(75 * share**3, grid)
    places = np.moveaxis(np.indices(grid.shape, np.float32), 0, -1)
    apart = (places - grid.to_index(case.target.centroid_mm)) * grid.spacing_mm
    boost = 0.4 * np.exp(-((apart**2).sum(axis=-1) / 20**2))
    yield "Sound: boosted by 40%", dv.Volume((values * (1 + boost)).astype(np.float32), grid)


def trials(case, other, rng):
    """Each kind, the facts of its dose, and whether it is a gross blunder."""
    for kind, dose in sound_variants(case):
        yield kind, case.facts(dose), False
    before = dv.dvh(case.dose, case.target).metric("Dmean", min_covered=0)
    for kind, dose in misplaced(case, other, rng):
        after = dv.dvh(dose, case.target).metric("Dmean", min_covered=0)
        yield kind, case.facts(dose), not abs(after / before - 1) <= 0.1
    for name, factor in SCALES.items():
        scaled = dv.Volume(case.dose.array * np.float32(factor), case.dose.grid)
        yield f"Scaled by {name}", case.facts(scaled), factor != 2


def is_stopped(patient, facts):
    return any(problem.patient == patient for problem in judge_patients(facts).problems)


def measure(name, cases):
    rng, found, cohort = np.random.default_rng(0), defaultdict(list), {}
    other = None
    for case in cases:
        first = other is None
        for kind, facts, gross in trials(case, case if first else other, rng):
            if not (first and kind == "Swapped"):
                found[kind].append((case.id, case.target.name, facts, gross))
        cohort[case.id], other = found["Sound"][-1][2], case
    for kind, planted in found.items():
        gross = np.array([one[3] for one in planted])
        stops = defaultdict(list)
        for patient, target, facts, _ in planted:
            organs = {key: value for key, value in facts["structures"].items() if key != target}
            stops["cohort"].append(is_stopped(patient, cohort | {patient: facts}))
            stops["alone"].append(is_stopped(patient, {patient: facts}))
            stops["no target"].append(
                is_stopped(patient, {patient: facts | {"structures": organs}})
            )
        counted = gross if gross.any() else ~gross
        yield {
            "Data": name,
            "Dose": kind,
            "Planted": len(planted),
            "Gross": int(gross.sum()),
            "Stopped in the cohort": int(np.sum(stops["cohort"])),
            **{
                f"Of the gross (or all), {way}": f"{np.mean(np.array(stopped)[counted]):.0%}"
                for way, stopped in stops.items()
            },
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, default=98, help="of head_neck")
    parser.add_argument("--plans", type=int, default=4, help="for each chest")
    options = parser.parse_args()
    rows = [*measure("head_neck", head_neck(options.patients))]
    print_table([*rows, *measure("thorax", thorax(options.plans))])


if __name__ == "__main__":
    main()
