"""Where the effect of dose differs with a factor, such as chemotherapy or age."""

from dataclasses import dataclass, replace

from dosevox.clinical.covariates import coding_of
from dosevox.core.arrays import Array
from dosevox.io.summary import InteractionSummary
from dosevox.results.maps import of_interaction
from dosevox.study.analysis.job import Job
from dosevox.study.analysis.search import Search, run_test


@dataclass(frozen=True)
class Interaction:
    summary: InteractionSummary
    maps: dict[str, Array]
    regions: dict[str, Array]
    left_out: list[str]


def analyse_interaction(job: Job, main: Search, factor: str) -> Interaction:
    """A two-sided test of its own, on the patients of whom the factor is known."""
    search = replace(
        main,
        patients=main.patients.knowing(factor),
        settings=main.settings.model_copy(update={"alternative": "two-sided"}),
        interaction=factor,
    )
    test, size_cc = run_test(search, job.workers, job.n_jobs), search.matrix.size_cc
    maps = {"t": test.t} | {f"p_{method}": found.p for method, found in test.items()}
    regions = {method: found.region for method, found in test.items()}
    regions |= {f"{method}_less": found.region_less for method, found in test.items()}
    summary = InteractionSummary(
        patients=len(search.patients.ids),
        term=coding_of(factor, search.patients.table[factor]).terms[0],
        tests={method: found.summary() for method, found in test.items()},
        stronger_cc={m: size_cc(test[m].region) for m in test},
        weaker_cc={m: size_cc(test[m].region_less) for m in test},
    )
    return Interaction(
        summary,
        {of_interaction(name, factor): values for name, values in maps.items()},
        {of_interaction(name, factor): mask for name, mask in regions.items()},
        sorted(set(main.patients.ids) - set(search.patients.ids)),
    )
