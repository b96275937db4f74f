"""Registration of the thoracic CTs on one thread, beside greedy, SimpleITK, elastix and ANTs.

Our time is the whole of dv.register. A peer gets our affine for free, and is timed on its
deformable step alone.
"""

import argparse
import itertools
from functools import partial

import numpy as np
import registration_peers as peers
from measure import print_table, public_data, timed
from threadpoolctl import threadpool_limits

import dosevox as dv
from dosevox.geometry.distance import distance_map
from dosevox.registration.prepare.anatomy import carried

register = partial(dv.register, structures=["lungs"], n_jobs=1)


def judge(template, patient, deformation):
    """Every engine is judged alike: on the template CT's grid, within 30 mm of its lungs."""
    grid = template.ct.grid
    own = template.structures["lungs"].mask(grid)
    warped = deformation.warp_structure(patient.structures["lungs"]).array >= 0.5
    jacobian = deformation.jacobian().array
    inside = jacobian[distance_map(own, grid.spacing_mm) <= 30]
    return {
        "dice": 2 * np.sum(own & warped) / (own.sum() + warped.sum()),
        "spread": np.log(inside[inside > 0]).std(),
        "folded": 100 * np.mean(jacobian <= 0),
    }


def run_peer(peer, template, patient, matrix):
    grid = template.ct.grid
    moving = patient.ct.resample(carried(grid, matrix), outside=-1000).array
    seconds, vectors = peer(template.ct.array, moving, float(grid.spacing_mm[0]))
    field = np.ascontiguousarray(vectors / grid.spacing_mm[0], np.float32)
    return seconds, dv.Deformation.from_field(matrix, field, grid, grid, patient.ct.grid)


def inverse_error_mm(deformation):
    grid = deformation.template_grid
    points = grid.to_world(np.random.default_rng(0).uniform(0, grid.shape, (100_000, 3)))
    back = deformation.inverse().transform_points(deformation.transform_points(points))
    return np.percentile(np.linalg.norm(back - points, axis=1), 99)


def known_deformation(patient, seed):
    """Deform a real CT by waves of 10 mm, and measure how well that is found within the lungs."""
    rng, grid = np.random.default_rng(seed), patient.ct.grid
    points = grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))
    shifts = 10 * np.sin(points @ rng.normal(0, 1 / 70, (3, 3)) + rng.uniform(0, 7, 3))
    field = np.ascontiguousarray(np.moveaxis(shifts / grid.spacing_mm, -1, 0), np.float32)
    truth = dv.Deformation.from_field(np.eye(4), field, grid, grid, grid)
    ct = truth.warp(patient.ct).array + rng.normal(0, 15, grid.shape).astype(np.float32)
    lungs = truth.warp_structure(patient.structures["lungs"]).array >= 0.5
    structures = {"lungs": dv.Structure.from_mask(dv.Volume(lungs, grid))}
    template = dv.Patient("deformed", dv.Volume(ct, grid), None, structures)
    row = {"CT": patient.id}
    for label, guide in (("guided", True), ("intensities only", False)):
        found = register(template, patient, guide=guide).transform_points(points[lungs])
        errors = np.linalg.norm(found - (points + shifts)[lungs], axis=1)
        row[f"mean error, {label} (mm)"] = float(errors.mean())
    return row


def summary(name, runs, ours):
    dice = [run["dice"] for run in runs]
    same_pairs = ours[: len(runs)]
    return {
        "engine": name,
        "pairs": len(runs),
        "CPU s": float(np.mean([run["seconds"] for run in runs])),
        "times ours": sum(r["seconds"] for r in runs) / sum(r["seconds"] for r in same_pairs),
        "lung Dice, median (range)": f"{np.median(dice):.3f} ({min(dice):.3f}-{max(dice):.3f})",
        "pairs above ours": sum(
            a["dice"] > b["dice"] for a, b in zip(runs, same_pairs, strict=True)
        ),
        "SD of log Jacobian": float(np.median([run["spread"] for run in runs])),
        "most folded %": float(max(run["folded"] for run in runs)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--both-ways", action="store_true", help="20 ordered pairs, and not 10")
    parser.add_argument("--slow-pairs", type=int, default=1, help="pairs for all peers but greedy")
    parser.add_argument(
        "--elastix", action="store_true", help="add elastix, plain and as our engine"
    )
    parser.add_argument("--ants-python", help="add ANTs, from this interpreter with antspyx")
    arguments = parser.parse_args()
    patients = [
        dv.read_patient(p) for p in sorted((public_data() / "thorax").iterdir()) if p.is_dir()
    ]
    pairs = [
        (patients[i], patients[(i + step) % 5])
        for step, i in itertools.product((2, 1, 3, 4), range(5))
    ]
    slow = {"SimpleITK diffeomorphic demons": peers.simpleitk}
    if arguments.elastix:
        slow["elastix B-splines"] = peers.elastix
    if arguments.ants_python:
        slow["ANTs SyN"] = partial(peers.ants, python=arguments.ants_python)
    register(*pairs[0])
    runs, inverse_errors = {}, []
    for index, pair in enumerate(pairs[: 20 if arguments.both_ways else 10]):
        found = {
            "dosevox, intensities only": timed(partial(register, *pair, guide=False)),
            "dosevox, guided": timed(partial(register, *pair)),
        }
        inverse_errors += [inverse_error_mm(deformation) for _, deformation in found.values()]
        matrix = found["dosevox, guided"][1].matrix
        for name, peer in {
            "greedy": peers.greedy,
            **(slow if index < arguments.slow_pairs else {}),
        }.items():
            found[name] = run_peer(peer, *pair, matrix)
        if arguments.elastix and index < arguments.slow_pairs:
            found["dosevox, elastix engine, guided"] = timed(
                partial(register, *pair, engine="elastix")
            )
        for name, (seconds, deformation) in found.items():
            runs.setdefault(name, []).append({"seconds": seconds, **judge(*pair, deformation)})
    print_table(
        [summary(name, own, runs["dosevox, intensities only"]) for name, own in runs.items()]
    )
    print(f"Forward then inverse, worst 99th percentile: {max(inverse_errors):.3f} mm\n")
    print_table([known_deformation(patient, seed) for seed, patient in enumerate(patients)])


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
