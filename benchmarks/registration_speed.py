"""The time to register one pair of real patients, and to warp and unwarp an image."""

from measure import print_table, public_data, timed

import dosevox as dv

GUIDES = ["RightParotid", "LeftParotid", "Brainstem"]


def pairs():
    for cohort, names, guides in (
        ("head_neck/patients", ("pt_201", "pt_10"), GUIDES),
        ("thorax", ("LUNG1-003", "LIDC-0003"), ["lungs"]),
    ):
        template, patient = (dv.read_patient(public_data() / cohort / name) for name in names)
        yield {"Pair": cohort, **one_pair(template, patient, guides)}


def one_pair(template, patient, guides):
    seconds, found = timed(
        lambda: dv.register(template, patient, structures=guides, n_jobs=1), repeats=2
    )
    return {
        "register, CPU s": seconds,
        "warp": timed(lambda: found.warp(patient.ct), repeats=2)[0],
        "unwarp": timed(lambda: found.unwarp(template.ct), repeats=2)[0],
    }


if __name__ == "__main__":
    print_table(list(pairs()))
