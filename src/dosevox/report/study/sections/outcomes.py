"""A study's outcomes side by side, and the links between their pages."""

import posixpath
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from dosevox.io.summary import Summary
from dosevox.report.blocks import Block, Link, Table
from dosevox.report.study.words import terms
from dosevox.report.study.words.source_words import short_name, sources_of
from dosevox.report.study.words.terms import MAIN_METHOD
from dosevox.report.study.words.verdicts import headline, leading_model
from dosevox.report.wording import fixed, p_value
from dosevox.results.study_result import REPORT_FILE, outcome_folder


def outcome_links(summary: Summary, study: Sequence[Summary]) -> list[Link]:
    """From one outcome's page to each one's."""
    names = [each["outcome"]["name"] for each in study]
    folders = [Path(), *(outcome_folder(Path(), name) for name in names[1:])]
    here = folders[names.index(summary["outcome"]["name"])]
    paths = [
        posixpath.relpath(f"/{(folder / REPORT_FILE).as_posix()}", f"/{here.as_posix()}")
        for folder in folders
    ]
    return [
        Link(terms.outcome_title(each), path * (path != REPORT_FILE))
        for each, path in zip(study, paths, strict=True)
    ]


def outcome_blocks(study: Sequence[Summary], links: Sequence[Link]) -> list[Block]:
    """On the first of several pages."""
    if len(study) < 2 or links[0].path:
        return []
    rows = [_row(summary, link) for summary, link in zip(study, links, strict=True)]
    return [
        Table(
            pd.DataFrame(rows).dropna(axis="columns", how="all"),
            f"Each p is the {terms.title(MAIN_METHOD)} test's, corrected for the whole map.",
            {"p": p_value, "p across outcomes": p_value, "Events": lambda n: fixed(n, 0)},
        )
    ]


def _row(summary: Summary, link: Link) -> dict[str, Any]:
    test, score = summary["tests"][MAIN_METHOD], headline(summary, leading_model(summary))
    return {
        "Outcome": link,
        "Patients": summary["patients"]["analysed"],
        "Events": summary["outcome"]["events"],
        "p": test["global_p"],
        "p across outcomes": test.get("p_across_outcomes"),
        "Where": _where(summary),
        "Validated score (95% interval)": f"{score.title} {score}",
    }


def _where(summary: Summary) -> str:
    if sources := sources_of(summary):
        return "; ".join(short_name(source, summary) for source in sources)
    region = summary["regions"][MAIN_METHOD]
    sizes = {"more": region["volume_cc"], "less": region["less_dose_volume_cc"]}
    found = [f"{terms.size(size, summary)} of {dose} dose" for dose, size in sizes.items() if size]
    return "; ".join(found) or "No region"
