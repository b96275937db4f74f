from types import SimpleNamespace as Parts

import numpy as np

from dosevox.study.analysis.sources.structure_table import _leading


def test_of_very_many_structures_the_whole_the_probable_and_the_linked_are_judged():
    rng, outcome = np.random.default_rng(0), np.arange(40) % 2
    doses = {f"part_{n}": rng.normal(30, 5, 40) for n in range(100)}
    doses["part_70"] += 20 * outcome
    doses["part_80"][:] = np.nan
    chances = dict.fromkeys(doses, 1e-4) | {"part_50": 0.4}
    finding = Parts(
        cohort=Parts(search=Parts(patients=Parts(values=outcome))),
        contenders=Parts(stand_ins={"whole_region": "part_99"}),
        found=Parts(sources=[Parts(structures=chances)]),
    )
    leading = _leading(doses, finding)
    assert (len(leading), leading[:3]) == (12, ["part_99", "part_50", "part_70"])
    few = dict(list(doses.items())[:30])
    assert _leading(few, finding) == list(few)
