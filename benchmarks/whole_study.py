"""Whole studies of head_neck, beside an earlier release and beside a script of peers.

Each is a whole process, start-up included, so nothing else may run meanwhile.

    python benchmarks/whole_study.py release SOURCE   # The first demo and a default study.
    python benchmarks/whole_study.py peers            # The same work, at 2.5 mm.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

from commands import DOSEVOX, STAGED, cost, head_neck_study
from measure import print_table, public_data
from study_stages import read_stages

import dosevox as dv

HERE = Path(__file__).resolve().parent
# What the script lacks. Our input checks and quality gate count as part of the same work.
EXTRA = ("Effect maps", "Region doses", "Sources", "Validation", "Robustness checks", "Report")
SAME_WORK = "spacing_mm = 2.5\n[analysis]\npermutations = {}\nsources = false\nrepeats = 1\n"
WARM_UP_PATIENTS = 20


def accuracy(name, dice, covered):
    return {
        "": name,
        "Dice, right parotid": dice["RightParotid"],
        "Dice, mandible (did not guide)": dice.get("Mandible", ""),
        "Right parotid in the region": f"{covered['RightParotid']:.0%}",
        "Left parotid in the region": f"{covered['LeftParotid']:.0%}",
    }


def warm_up(data, folder, settings, env=None):
    """Compile what real patients need, at the same spacing."""
    study = head_neck_study(data, folder, patients=WARM_UP_PATIENTS, settings=settings)
    cost(*DOSEVOX, "run", study, env=env)


def beside_release(data, folder, source, patients):
    """The demo compiles into an empty cache of kernels, which the studies then use."""
    trees = {"Release": source.resolve(), "Now": HERE.parent}
    envs = {
        name: {
            "PYTHONPATH": os.pathsep.join([str(tree / "src"), str(tree / "cli")]),
            "NUMBA_CACHE_DIR": str(folder / f"kernels-{name}"),
        }
        for name, tree in trees.items()
    }

    def compare(work, arguments, cores):
        old, new = (cost(*DOSEVOX, *arguments(n), cores=cores, env=envs[n]) for n in trees)
        row = {"Work": work, "Cores": cores, "Release, s": old.seconds, "Now, s": new.seconds}
        row |= {"Ratio": old.seconds / new.seconds, "CPU s now": new.cpu_seconds}
        print_table([row | {"Release, MB": old.peak_mb, "Now, MB": new.peak_mb}])
        return new

    compare("The first demo", lambda name: ["demo", folder / f"demo-{name}"], cores=2)
    for name, env in envs.items():
        warm_up(data, folder / f"warm-{name}", "", env)
    study = head_neck_study(data, folder / "study", patients=patients, settings="")
    one = compare("A default study", lambda name: ["run", study, "--out", folder / name], cores=1)
    two = cost(*DOSEVOX, "run", study, "--out", folder / "two", cores=2, env=envs["Now"])
    cache = sum(path.stat().st_size for path in folder.glob("two/cache/*/*"))
    count = dv.load_results(folder / "two").summary["patients"]["listed"]
    row = {"Two cores, s": two.seconds, "Beside one": one.seconds / two.seconds}
    print_table([row | {"CPU s": two.cpu_seconds, "Cache, MB per patient": cache / 1e6 / count}])


def beside_peers(data, folder, patients, cores, permutations):
    settings = SAME_WORK.format(permutations)
    warm_up(data, folder / "warm", SAME_WORK.format(200))
    study = head_neck_study(data, folder / "study", patients=patients, settings=settings)
    times, peer_out = folder / "times.json", folder / "peer"
    ours = cost(*STAGED, times, "run", study, cores=cores)
    spent = {name: stage["seconds"] for name, stage in read_stages(times, ours.seconds).items()}
    print_table([{"Stage": name, "s": seconds} for name, seconds in spent.items()])
    result = dv.load_results(study.parent / "results")
    line = [sys.executable, HERE / "peer_study.py", study.parent, peer_out, cores, permutations]
    script = cost(*line, result.summary["registration"]["fwhm_mm"], cores=cores)
    same = ours.seconds - sum(spent.get(stage, 0) for stage in EXTRA)
    row = {"Cores": cores, "Peer script, s": script.seconds, "dosevox, the same work, s": same}
    print_table([row | {"Ratio": script.seconds / same, "dosevox peak, MB": ours.peak_mb}])

    peer = json.loads((peer_out / "summary.json").read_text())
    dice = result.tables["registration"].groupby("structure").dice_after.median()
    region = result.regions["tfce"].array
    covered = {
        name: region[mask.array > 0].mean()
        for name, mask in result.structures.items()
        if mask.array.any()
    }
    print_table(
        [accuracy("Peers", peer["dice"], peer["covered"]), accuracy("dosevox", dice, covered)]
    )
    print(f"Tested voxels: {peer['voxels']:,} and {result.summary['analysis']['tested_voxels']:,}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("beside", choices=["release", "peers"])
    parser.add_argument("source", nargs="?", type=Path, help="The release's checkout.")
    parser.add_argument("--patients", type=int, help="By default, all.")
    parser.add_argument("--cores", type=int, default=1, help="Beside the peers.")
    parser.add_argument("--permutations", type=int, default=5000, help="Beside the peers.")
    given, head_neck = parser.parse_args(), public_data() / "head_neck"
    with tempfile.TemporaryDirectory() as scratch:
        if given.beside == "peers":
            beside_peers(head_neck, Path(scratch), given.patients, given.cores, given.permutations)
        elif given.source:
            beside_release(head_neck, Path(scratch), given.source, given.patients)
        else:
            parser.error("Give the folder of the release's source.")
