"""Run the checks that a study asks for."""

from dosevox.core.arrays import Array
from dosevox.study.analysis.finding import Finding
from dosevox.study.analysis.job import Job
from dosevox.study.robustness.added_value import added_value
from dosevox.study.robustness.correlation import peak_correlation
from dosevox.study.robustness.influence import influence
from dosevox.study.robustness.power import power
from dosevox.study.robustness.result import Check
from dosevox.study.robustness.stability import stability


def run_checks(job: Job, finding: Finding, planted: Array | None) -> dict[str, Check]:
    settings, checks = job.study.robustness, {}
    if settings.influence:
        checks["influence"] = influence(finding, settings.method)
    if settings.peak_correlation:
        checks["peak_correlation"] = peak_correlation(finding)
    if settings.added_value and job.study.analysis.alternative != "less":
        checks["added_value"] = added_value(finding, settings.method)
    if settings.resamples:
        checks["stability"] = stability(job, finding)
    if planted is not None:
        checks["power"] = power(job, finding, planted)
    return checks
