"""What makes a second cohort no test of the first: other doses or outcomes, or the same people."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from dosevox.clinical.kinds import Kind, outcome_kind
from dosevox.core.errors import Problem
from dosevox.core.values import category, label, quoted, yes_no
from dosevox.results.study_result import study_folder
from dosevox.study.folder import INDEX, ResultsFolder
from dosevox.study.replication.first import FirstStudy
from dosevox.study.settings.study import Study

_SAME = {"scan": "CT", "dose": "dose", "folder": "folder"}
_MOST_NAMESAKES = 3  # An anonymiser may give everyone the same name and number.


def mismatches(study: Study, first: FirstStudy, kinds: Mapping[str, Kind]) -> Iterator[Problem]:
    """``kinds`` holds those of the study's outcomes that could be read."""
    file, section = str(study.file or ""), first.section
    if study.dose.label != section["dose_quantity"]:
        yield Problem(
            f"The dose quantity here is {study.dose.label}, and the first study's was "
            f"{section['dose_quantity']}.",
            "To replicate it, set the same quantity and alpha_beta_gy under [dose].",
            file=file,
        )
    if section["mirrored"] and not study.cohort.ipsilateral:
        yield Problem(
            "The first study mirrored its patients, and the sides of these are not given.",
            "Set side_column or side_from under [cohort].",
            file=file,
        )
    for name in first.outcomes.keys() & kinds.keys():
        summary = first.outcomes[name].summary
        # The settings of a further outcome lie under its name, and a shareable copy has none.
        outcome, settings = summary["outcome"], summary["settings"]
        keys = settings.get("outcomes", {}).get(outcome["name"], settings["outcome"])
        events = keys.get("events") if keys["column"] == outcome["column"] else None
        own = study.all_outcomes[name]
        here = _coding(kinds[name], own.event_from, own.events if events is not None else ())
        if here != (there := _coding(outcome["kind"], outcome["event_from"], events or ())):
            yield Problem(
                f"The outcome coding of '{name}' is not the first study's: it is {here}, and "
                f"'{outcome['name']}' there was {there}.",
                "To replicate it, code the outcome in the same way.",
                file=file,
            )
    planted = study.robustness.power_structure
    if planted and planted not in first.result.structures:
        yield Problem(
            f"The first study's anatomy has no structure '{planted}'.",
            f"As power_structure, give one of {quoted(first.result.structures, most=30)}.",
            file=file,
        )


def _coding(kind: Kind, event_from: float | None, events: Sequence[Any]) -> str:
    words = outcome_kind(kind).description
    if event_from is not None:
        return f"{words}, with event_from = {label(event_from)}"
    if any(yes_no(code) != 1 for code in events):
        return f"{words}, with events = {quoted(sorted(map(category, events)), most=len(events))}"
    return words


def shared_patients(
    first: FirstStudy, folders: Mapping[str, Path], identities: Mapping[str, Sequence[str]]
) -> tuple[list[Problem], list[Problem]]:
    """Those who were in the first study, and those who may have been.

    Like ids show nothing, as every hospital has a P001. Like DICOM names show little more.
    """
    earlier = _identities(first)
    owners = {token: id for id, tokens in earlier.items() for token in tokens}
    counts = Counter(token for tokens in earlier.values() for token in tokens)
    problems, warnings = [], []
    for id, folder in folders.items():
        tokens = [*identities.get(id, ()), _folder_token(folder)]
        shared = {token.partition(":")[0]: token for token in tokens if token in owners}
        if certain := [kind for kind in shared if kind in _SAME]:
            cause = (
                f"This patient was in the first study too, as '{owners[shared[certain[0]]]}': the "
                f"{_SAME[certain[0]]} is the same. A replication needs new patients."
            )
            problems.append(Problem(cause, "List them under [cohort.exclude].", id, str(folder)))
        elif (token := shared.get("person")) and counts[token] <= _MOST_NAMESAKES:
            cause = (
                f"This may be '{owners[token]}' of the first study: they have the same DICOM name, "
                "birth date and record number."
            )
            warnings.append(Problem(cause, "If so, exclude them.", id, str(folder)))
    return problems, warnings


def _identities(first: FirstStudy) -> dict[str, list[str]]:
    """One-way tokens of the first study's patients, as far as its folder holds any."""
    tables = (each.tables.get("region_doses", {}) for each in first.outcomes.values())
    ids = {id for table in tables for id in table.get("patient_id", ())}
    home = first.result.summary["settings"].get("cohort", {}).get("patients")
    index = _index(first)
    # A path counts only for want of anything better, since another cohort may lie there now.
    return {
        id: index.get(id, {}).get("identity") or ([_folder_token(Path(home, id))] if home else [])
        for id in sorted(ids)
    }


def knows_patients(first: FirstStudy) -> bool:
    """Whether a patient of the first study would be recognised under any id, in any folder."""
    return any("identity" in entry for entry in _index(first).values())


def _index(first: FirstStudy) -> Mapping[str, Any]:
    folder = ResultsFolder(study_folder(first.folder))
    entry = folder.cache.load(INDEX, folder.run_key or "")
    return entry.values if entry else {}


def _folder_token(folder: Path) -> str:
    return f"folder:{folder.resolve()}"
