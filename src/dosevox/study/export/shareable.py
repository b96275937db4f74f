"""A copy of a study's results that may leave the hospital.

It is built up from what is known to be safe. Whatever is not listed here stays behind.
"""

from collections.abc import Collection, Iterator, Mapping
from functools import partial
from itertools import permutations
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from dosevox.core.errors import DosevoxError
from dosevox.inference.methods import METHODS
from dosevox.io.outputs import FolderOutput, json_object
from dosevox.io.summary import SOURCES, SOURCES_CREDIBLE, TWINS, WHOLE_REGION, Summary
from dosevox.ntcp.external.site_file import MIN_CELL
from dosevox.ntcp.survival.groups import coarsened
from dosevox.report.page import page_files
from dosevox.report.study.document import study_summaries, write_outcome_page
from dosevox.report.study.words.terms import named_structures, structure_title
from dosevox.results.maps import FIRST_REGIONS, MAPS, of_first, plain_name
from dosevox.results.study_result import (
    REPORT_FILE,
    SUMMARY_FILE,
    StudyResult,
    load_results,
    outcome_folder,
    result_files,
)
from dosevox.structures.names import is_body, meaning_key
from dosevox.study.execution.workers import for_each_patient
from dosevox.study.export.blurring import blurred_result, without_groups
from dosevox.study.export.ids import refuse_ids
from dosevox.study.export.outlines import faceless_anatomy, outline_names, shared_structures

_REGIONS = {
    *METHODS,
    *(f"{method}_less" for method in (*METHODS, SOURCES)),
    WHOLE_REGION,
    SOURCES,
    SOURCES_CREDIBLE,
    *map(of_first, FIRST_REGIONS),
}
_MAPS = {*MAPS, *(f"p_{method}" for method in METHODS)}
_TABLES = {
    "clusters": "method direction cluster voxels volume_cc peak_t peak_p x_mm y_mm z_mm structures",
    "group_dvhs": "region group dose_gy mean lower upper",
    "null_maxima": " ".join(METHODS),
    "power": "odds_ratio_per_sd power median_dice median_share_of_structure "
    "median_peak_distance_mm median_credible_cc patients power_lower power_upper",
    "registration_summary": "structure side guided score patients before_median before_min "
    "before_max after_median after_min after_max wilcoxon_p",
    "sources": "source p direction slope_per_gy volume_cc credible_cc places touches_edge x_mm "
    "y_mm z_mm",
    "structures": "structure side probability auc_validated auc_apparent c_index_validated "
    "c_index_apparent remaining_p anything_remains tested_share same_as",
    "surface": "row column x_mm y_mm z_mm area_cm2",
    "variants": "change value volume_cc global_p dice",
}
_SETTINGS = {
    "outcome": "column label time_column event_from events continuous ordinal covariates",
    "dose": "quantity alpha_beta_gy",
    "registration": "structures guide spacing_mm engine open_ended margin_mm template",
    "analysis": "region exclude_structures min_coverage covariates strata methods permutations "
    "alternative alpha fwhm_mm connectivity tfce_e tfce_h cluster_p folds search_permutations seed"
    " surface repeats interactions safeguards sources",
    "surface": "rows columns method length_mm anchor",
    "model": "columns dvh region selection allow_protective",
    "robustness": "method influence peak_correlation added_value resamples other_fwhm_mm "
    "other_templates other_engine power_structure power_effects power_patients power_simulations",
}
_SUMMARY = (
    "format format_version versions outcome tests interactions models robustness other_outcomes"
    " surface replication"
)
_REGISTRATION = (
    "engine structures guide spacing_mm mirrored fwhm_mm fwhm_source folded_share_max retried "
    "failed failure_outcome_p failure_outcome_test"
)
_ANALYSIS = (
    "dose_quantity region tested_voxels tested_volume_cc constant_voxels permutations enumerated "
    "safeguards outcomes folds repeats search_permutations effect_map no_sources_because"
    " uncovered_voxels"
)
_REGION = "volume_cc less_dose_volume_cc least_p clusters mean_dose_gy mann_whitney_p"
_SOURCE = (
    "p direction slope_per_gy volume_cc credible_cc places touches_edge centre_mm local_probability"
)
_SOURCE_BY_STRUCTURE = ("structures", "region_overlaps", "credible_overlaps", "within")
_MAPS_BY_GROUP = {"mean_dose_event", "mean_dose_no_event", "dose_difference"}
_FEWEST_PATIENTS = 3
_NOTES_WITHHELD = "The full results hold remarks that are withheld here, as they may name patients."


def export_shareable(
    results: str | PathLike[str], out: str | PathLike[str], *, n_jobs: int | None = None
) -> Path:
    """Write a study's report, maps and models without ids, paths, dates, UIDs or patient rows.

    Parameters
    ----------
    results
        The results folder of a finished study.
    out
        A new or empty folder, or an earlier copy to replace. It takes the further outcomes too.
    n_jobs
        The cores over which to spread the outcomes; by default all.

    Returns
    -------
    Path
        ``out``, which ``load_results`` can open.

    Examples
    --------
    >>> dv.export_shareable("demo/results", "to_share")
    """
    source, target = Path(results).absolute(), Path(out)
    others = load_results(results).summary["other_outcomes"]
    with _COPY.replacing(target, [source / SUMMARY_FILE]) as staging:
        copy = staging.absolute()
        pairs = {
            name: (outcome_folder(source, name), outcome_folder(copy, name)) for name in others
        }
        pairs = {"": (source, copy), **pairs}
        for_each_patient(_share, pairs, "Copying outcomes", n_jobs=n_jobs)
        # Drawing takes most of the time, and threads cannot share it.
        draw = partial(_draw, study_summaries(load_results(copy)))
        copies = {name: folder for name, (_, folder) in pairs.items()}
        for_each_patient(draw, copies, "Drawing reports", n_jobs=n_jobs, thread_safe=False)
    return target


def _share(folders: tuple[Path, Path]) -> None:
    source, copy = folders
    shareable_result(load_results(source)).write_files(copy)


def _draw(study: list[Summary], copy: Path) -> None:
    write_outcome_page(load_results(copy), copy, study)


def _earlier_copy(folder: Path) -> Iterator[str]:
    summary = json_object(folder / SUMMARY_FILE)
    if summary.get("shareable"):
        for own in (folder, *(outcome_folder(folder, name) for name in summary["other_outcomes"])):
            names = [*result_files(own), *page_files(own, REPORT_FILE, "figures")]
            yield from ((own / name).relative_to(folder).as_posix() for name in names)


# Whatever else lay in the folder would be shared with the results.
_COPY = FolderOutput("export --shareable", _earlier_copy, others="none")


def shareable_result(result: StudyResult) -> StudyResult:
    """The parts of one outcome's results that describe the cohort, and no single patient."""
    patients, events = result.summary["patients"]["analysed"], result.summary["outcome"]["events"]
    if patients < MIN_CELL:
        raise DosevoxError(
            f"With {patients} patients, the cohort's means would give away each one's values.",
            fix=f"Share a study of {MIN_CELL} patients or more.",
        )
    # Beside the mean of all, that of the larger group gives away the smaller one's.
    is_split = events is None or min(events, patients - events) >= MIN_CELL
    allowed = _MAPS if is_split else _MAPS - _MAPS_BY_GROUP
    structures = _common_structures(result) - outline_names(result)
    titles = {structure_title(name, result.summary) for name in structures}
    shared = StudyResult(
        _summary(result.summary, structures),
        maps=_only(result.maps, [name for name in result.maps if plain_name(name) in allowed]),
        regions=_only(result.regions, [n for n in result.regions if plain_name(n) in _REGIONS]),
        # The CT behind maps made elsewhere may be one patient's.
        template=_only(result.template, "ct ct_before" if result.summary["registration"] else ""),
        structures=shared_structures(result, structures),
        tables={
            name: _table(table, _TABLES[name].split(), structures | titles)
            for name, table in _only(result.tables, _TABLES).items()
        },
        models={
            name: _model(model)
            for name, model in _only(result.models, result.summary["models"]).items()
        },
    )
    if not result.summary.get("shareable"):
        refuse_ids(shared, result)
    return blurred_result(shared if is_split else without_groups(shared))


def _only(parts: Mapping[str, Any], allowed: str | Collection[str]) -> dict[str, Any]:
    names = allowed.split() if isinstance(allowed, str) else allowed
    return {name: parts[name] for name in parts if name in names}


def _common_structures(result: StudyResult) -> set[str]:
    """Those that the study names, and organs that most patients have.

    Any other name may have been typed for one patient.
    """
    summary = result.summary
    if (registration := summary["registration"]) is None or summary.get("shareable"):
        names = set(result.structures)
    else:
        names = {*named_structures(summary), *registration.get("substructures", ())}
        # Of very many organs, only a few are scored.
        names |= set(summary["analysis"].get("structure_doses_gy", ()))
    if len(scored := result.tables.get("registration_summary", pd.DataFrame())):
        # The template is not scored against itself.
        most = max((summary["patients"]["analysed"] - 1) / 2, _FEWEST_PATIENTS)
        names |= set(scored["structure"][scored["patients"] >= most])
    return {name for name in names if not is_body(name)}


def _summary(summary: Any, structures: set[str]) -> Any:
    registration, analysis = summary["registration"], summary["analysis"]
    if registration:
        template = _only(registration["template"], "kind kept") | {"patient": None}
        registration = _only(registration, _REGISTRATION) | {"template": template}
    sources = [
        _only(source, _SOURCE)
        | {key: _only(source[key], _wholes(structures)) for key in _SOURCE_BY_STRUCTURE}
        for source in summary.get("sources", ())
    ]
    return {
        **coarsened(_only(summary, _SUMMARY)),
        **({"sources": sources} if "sources" in summary else {}),
        "shareable": True,
        "settings": {
            section: _only(keys, _SETTINGS[section])
            for section, keys in _only(summary["settings"], _SETTINGS).items()
        },
        "patients": _only(summary["patients"], "listed analysed")
        | {group: _withheld(summary["patients"][group]) for group in ("excluded", "kept")}
        | {"notes": {}},
        "registration": registration,
        "analysis": _only(analysis, _ANALYSIS)
        | {"tested_share": _only(analysis["tested_share"], structures)}
        | {
            "structure_doses_gy": _rounded(
                _only(analysis.get("structure_doses_gy", {}), structures)
            )
        },
        "regions": {
            name: _only(region, _REGION) | {"structures": _only(region["structures"], structures)}
            for name, region in summary["regions"].items()
        },
        "notes": [_NOTES_WITHHELD] if summary["notes"] else [],
    }


def _rounded(medians: Mapping[str, float]) -> dict[str, int]:
    """A median may be one patient's own value."""
    return {name: round(gy) for name, gy in medians.items()}


def _wholes(structures: set[str]) -> set[str]:
    """The names under which these compete as sources."""
    return {*structures, *map(TWINS.join, permutations(structures, 2)), WHOLE_REGION}


def _withheld(patients: Collection[str]) -> dict[str, str]:
    """As many entries, so that counts stay true."""
    return {f"withheld {number}": "withheld" for number in range(1, len(patients) + 1)}


def _table(table: pd.DataFrame, columns: list[str], structures: set[str]) -> pd.DataFrame:
    def common_places(text: str) -> str:
        places = text.split("; ")  # Each is a name and a share.
        return "; ".join(place for place in places if place.rpartition(" ")[0] in structures)

    shared = table.filter(items=columns)
    if "structure" in shared:
        shared = shared[shared["structure"].isin(_wholes(structures))]
    if "same_as" in shared:
        shared = shared.assign(
            same_as=shared["same_as"].where(shared["same_as"].isin(_wholes(structures)), "")
        )
    if "structures" in shared:
        shared = shared.assign(
            structures=shared["structures"].astype(object).fillna("").map(common_places)
        )
    return shared


def _model(model: dict[str, Any]) -> dict[str, Any]:
    """Model files are made to be shared, but their spellings of structures are the hospital's."""
    if not (voxel := model.get("voxel")):
        return model
    spellings = {
        name: [alias for alias in aliases if meaning_key(alias) == meaning_key(name)]
        for name, aliases in voxel["reading"]["structures"].items()
    }
    if model.get("format_version") == 1:
        guides = tuple(voxel["registration"]["structures"])
        voxel = voxel | {"anatomy": faceless_anatomy(voxel["anatomy"], guides)}
    return model | {"voxel": voxel | {"reading": voxel["reading"] | {"structures": spellings}}}
