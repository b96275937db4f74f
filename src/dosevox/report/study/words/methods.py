"""A methods text for a paper, with the settings that this run really used."""

from collections.abc import Iterator

from dosevox.inference.methods import METHODS
from dosevox.io.summary import COMBINED, WHOLE_REGION, Summary
from dosevox.registration.options import RegistrationOptions
from dosevox.report.blocks import Block, Bullets, Heading, Text
from dosevox.report.study.sections.power import power_methods
from dosevox.report.study.sections.replication import replication_methods
from dosevox.report.study.sections.surface import surface_methods
from dosevox.report.study.words import terms
from dosevox.report.study.words.references import Citations
from dosevox.report.study.words.source_words import sources_methods
from dosevox.report.wording import count, join_words, number, percent

_ENGINES = {
    "demons": "multi-resolution log-domain diffeomorphic demons",
    "elastix": "B-splines with a bending penalty in elastix",
}
_CHANGES = {"fwhm": "other smoothing", "template": "other templates", "engine": "another engine"}
_ALTERNATIVES = {
    "two-sided": "two-sided",
    "greater": "one-sided for more dose",
    "less": "one-sided for less dose",
}


def methods_blocks(summary: Summary) -> list[Block]:
    cite = Citations()
    paragraphs = [
        _cohort(summary, cite),
        _registration(summary, cite),
        _dose(summary),
        _inference(summary, cite),
        sources_methods(summary, cite),
        replication_methods(summary),
        _models(summary, cite),
        _robustness(summary),
    ]
    texts = [Text(text) for sentences in paragraphs if (text := " ".join(sentences))]
    return [*texts, Heading("References"), Bullets(cite.references(), numbered=True)]


def _cohort(summary: Summary, cite: Citations) -> Iterator[str]:
    patients, outcome = summary["patients"], summary["outcome"]
    version = summary["versions"]["dosevox"]
    yield f"A voxel-based analysis {cite('voxel_based')} was carried out with dosevox {version}."
    yield f"The outcome, {terms.outcome(summary)}, was {terms.kind(summary).description}."
    if (grade := outcome["event_from"]) is not None:
        yield f"A value of {grade:g} or more was an event."
    yield f"It was analysed in {terms.analysed(summary)}."
    if (follow_up := outcome.get("median_follow_up")) is not None:
        yield (
            f"The median follow-up, by the reverse Kaplan-Meier method, was {number(follow_up)} "
            f"(in the unit of “{outcome.get('time_column')}”)."
        )
    elif "median_follow_up" in outcome:
        yield "Too few patients were censored to give a median follow-up."
    if competing := outcome.get("competing_events"):
        yield (
            f"A competing event ended follow-up in {count(competing, 'patient')}, and was treated "
            "as censoring, so hazards are cause-specific."
        )
    failed = summary["registration"]["failed"] if summary["registration"] else 0
    left_out = {
        "for failed registration": failed,
        "for missing data or by choice": patients["listed"] - patients["analysed"] - failed,
    }
    if reasons := [f"{amount:,} {why}" for why, amount in left_out.items() if amount]:
        yield f"Of {patients['listed']:,} listed patients, we excluded {join_words(reasons)}."


def _registration(summary: Summary, cite: Citations) -> Iterator[str]:
    if side := terms.mirrored(summary):
        yield f"Patients were mirrored where needed, to put the ipsilateral side on the {side}."
    if terms.surface(summary):
        yield from surface_methods(summary)
        return
    if not (registration := summary["registration"]):
        yield "The dose maps were brought into one anatomy with other software, and used as given."
        return
    margin_mm = (
        summary["settings"].get("registration", {}).get("margin_mm", RegistrationOptions.margin_mm)
    )
    yield f"The template was {terms.template(registration)}."
    yield (
        f"The field was the union of {terms.structure_titles(registration['structures'], summary)}"
        f", dilated by {margin_mm:g} mm, on a grid of {registration['spacing_mm']:g} mm."
    )
    if (engine := registration["engine"]) == "external":
        yield "Deformation fields were computed with other software."
    else:
        driver = "CT and contours together" if registration["guide"] else "CT intensities alone"
        yield (
            "Each planning CT was aligned by an affine transformation, and then registered by "
            f"{_ENGINES[engine]} {cite(engine)}, driven by {driver}."
        )
    yield (
        f"Agreement was scored by the Dice index, the modified Hausdorff distance {cite('mhd')}, "
        f"the 95th-percentile Hausdorff distance and the dose-organ overlap {cite('overlap')}, and "
        "compared before and after the deformable step by Wilcoxon's signed-rank test."
    )
    if engine != "external":
        yield "Outliers were registered again from other starts, and excluded if they still failed."
    if kept := summary["patients"]["kept"]:
        yield f"We kept {count(len(kept), 'patient')} regardless of these scores."


def _dose(summary: Summary) -> Iterator[str]:
    registration, analysis = summary["registration"], summary["analysis"]
    settings = summary["settings"]["analysis"]
    if registration:
        yield (
            f"{analysis['dose_quantity']} was warped to the template with one interpolation and no "
            "Jacobian scaling."
        )
    if registration and (width := registration["fwhm_mm"]):
        source = f" ({registration['fwhm_source']})" if settings["fwhm_mm"] == "auto" else ""
        yield (
            f"It was smoothed with a Gaussian of {number(width, 2)} mm full width at half "
            f"maximum{source}."
        )
        if width < registration["spacing_mm"] / 2:
            yield "That is under half a voxel, and amounts to no smoothing."
    elif registration:
        yield "It was not smoothed."
    if excluded := terms.structure_titles(settings["exclude_structures"], summary):
        yield f"Dose inside each patient's own {excluded} counted as unknown."
    coverage = "every patient's dose was known"
    if (share := settings["min_coverage"]) < 1:
        coverage = f"at least {100 * share:g}% of the patients had a known dose, on those patients"
    yield (
        f"Within {terms.analysis_region(summary)}, we tested the "
        f"{count(analysis['tested_voxels'], terms.cell(summary))} "
        f"({terms.size(analysis['tested_volume_cc'], summary)}) where {coverage}."
    )


def _inference(summary: Summary, cite: Citations) -> Iterator[str]:
    outcome, analysis = summary["outcome"], summary["analysis"]
    settings = summary["settings"]["analysis"]
    kind, adjusted = terms.kind(summary), outcome["covariates"] or outcome["strata"]
    statistic = kind.adjusted_statistic if adjusted else kind.statistic
    yield f"In each {terms.cell(summary)} we computed {statistic}."
    flipped = terms.safeguards(summary).sign_flips
    resampled = "permuted among patients of similar predicted outcome"
    resampled = "given random signs" if flipped else resampled
    if covariates := join_words(outcome["covariates"]):
        yield (
            f"To adjust for {covariates}, dose and outcome were replaced by their residuals, and "
            f"the latter were {resampled}."
        )
    used = join_words(
        f"{method.description.format(**settings)} {cite(method.reference)}"
        for name, method in METHODS.items()
        if name in summary["tests"] and method.permuted
    )
    shuffles = f"{analysis['permutations']:,} random permutations (seed {settings['seed']})"
    if analysis["enumerated"]:
        shuffles = f"all {analysis['permutations']:,} distinct permutations"
    if outcome["strata"]:
        shuffles += f" within each level of {outcome['strata']}"
    yield f"The family-wise error was controlled with {shuffles}, by {used}."
    yield from terms.safeguards(summary).measures()
    if "fdr" in summary["tests"]:
        yield f"The false discovery rate was controlled as well {cite('fdr')}."
    sides = _ALTERNATIVES[settings["alternative"]]
    yield f"Tests were {sides}, at a level of {terms.alpha(summary):g}."
    yield "Uncorrected voxel-wise tests are given for comparison."
    if len(outcomes := analysis.get("outcomes", [])) > 1:
        settings_of = {outcomes[0]: summary["settings"]["outcome"]}
        settings_of |= summary["settings"].get("outcomes", {})
        titles = [settings_of.get(name, {}).get("label") or name for name in outcomes]
        yield (
            f"The study tested {len(outcomes)} outcomes ({'; '.join(titles)}). Each global p "
            f"was also corrected across them, by the step-down method {cite('step_down')} on joint "
            "permutations."
        )
    if factors := join_words(summary.get("interactions", {})):
        yield (
            f"The interaction of dose with {factors} was tested in each voxel by a score test, "
            "given both main effects, with random signs of the residuals and the same corrections."
        )


def _models(summary: Summary, cite: Citations) -> Iterator[str]:
    kind, analysis = terms.kind(summary), summary["analysis"]
    compared = "compared between the groups by the Mann-Whitney test, and " * kind.two_groups
    regression = kind.regression + (f" {cite(kind.reference)}" if kind.reference else "")
    score = "the area under the ROC curve (AUC)"
    if kind.score == "c_index":
        score = f"the concordance index {cite('harrell')}"
    model = f"{compared}entered in a {regression}, scored by {score}"
    yield (
        "Each patient's mean dose in each significant region, and in the whole analysis region, "
        f"was {model}. Since a region is selected on the outcome, tests and effect sizes taken "
        "from it are biased. Performance was therefore validated by stratified cross-validation "
        f"({terms.folds(summary)}) that repeated the search for the region in each training set, "
        f"with up to {analysis['search_permutations']:,} permutations. We report the mean of the "
        "folds' scores; a fold without a region scored 0.5."
    )
    whole = summary["models"][WHOLE_REGION]
    if whole.get("calibration_slope_validated") is not None:
        brier = " and the Brier score" * (whole.get("brier_validated") is not None)
        yield f"The calibration slope{brier} came from the same held-out predictions."
    if whole.get(f"{kind.score}_validated_ci"):
        yield (
            "The coefficient of each region that a search chose was shrunk, the more so the weaker "
            "its association. Scores have 95% intervals, and so have their gains over the whole "
            f"analysis region, by a variance corrected for shared folds {cite('corrected')}. "
            "A model is said to predict only if its interval lies above 0.5."
        )
    if centres := whole.get("centres"):
        yield "The leading score compares only patients of the same centre."
        if centres.get(f"{kind.score}_leave_centre_out") is not None:
            yield "Each centre was also left out in turn, again with the whole search repeated."
    if COMBINED in summary["models"]:
        yield from _combined(summary)


def _combined(summary: Summary) -> Iterator[str]:
    settings = summary["settings"]["model"]
    metrics = [f"{name} {metric}" for name, each in settings["dvh"].items() for metric in each]
    rivals = join_words([*metrics, *settings["columns"]])
    yield (
        f"In one further model, region dose competed with {rivals}. It was developed anew in each "
        "fold."
    )
    details = summary["models"][COMBINED].get("details", {})
    yield from details.get("methods", ())
    yield from (note for note in details.get("notes", ()) if "imputed" in note)


def _robustness(summary: Summary) -> Iterator[str]:
    robustness = summary["robustness"]
    stability = robustness.get("stability", {})
    subsets = (
        f"{stability.get('resamples')} subsets of {percent(stability.get('share_of_patients'))}"
    )
    changes = (_CHANGES[variant["change"]] for variant in robustness.get("variants", ()))
    checks = {
        "added_value": "by the validated gain over the whole analysis region's mean dose",
        "peak_correlation": "by correlating dose at its peak with dose elsewhere",
        "influence": "by leaving out each patient in turn",
        "stability": f"by repeating the search in {subsets} of the patients",
        "variants": f"by its overlap under {join_words(dict.fromkeys(changes))}",
    }
    if done := join_words(words for key, words in checks.items() if robustness.get(key)):
        region = terms.region_phrase(robustness["method"])
        yield f"The {region} was examined {done}."
    yield from power_methods(summary)
