"""Whether the effect of dose differs with a factor."""

from collections.abc import Iterator

import pandas as pd

from dosevox.io.summary import InteractionSummary, Summary
from dosevox.report.blocks import Block, Table, Text
from dosevox.report.study.pictures.slices import Scene, planes_figure
from dosevox.report.study.words import terms
from dosevox.report.study.words.terms import MAIN_METHOD
from dosevox.report.wording import interval, p_equals, p_value
from dosevox.results.maps import of_interaction


def interaction_sentences(summary: Summary) -> Iterator[str]:
    for factor, found in summary.get("interactions", {}).items():
        p = p_equals(found["tests"][MAIN_METHOD]["global_p"])
        test = f"{terms.title(MAIN_METHOD)}, corrected {p}"
        if places := _places(found, summary):
            yield f"With {found['term']}, the effect of dose is {places} ({test})."
        else:
            yield f"The effect of dose was not shown to differ with {factor} ({test})."


def _places(found: InteractionSummary, summary: Summary) -> str:
    volumes = {"stronger": found["stronger_cc"], "weaker": found["weaker_cc"]}
    return " and ".join(
        f"{word} in {terms.size(cc[MAIN_METHOD], summary)}"
        for word, cc in volumes.items()
        if cc[MAIN_METHOD]
    )


def interaction_blocks(scene: Scene) -> list[Block]:
    summary = scene.result.summary
    interactions = summary.get("interactions", {})
    rows = [
        {
            "With": found["term"],
            "Patients": found["patients"],
            "Test": terms.title(method),
            "Global p": test["global_p"],
            f"Stronger effect ({terms.size_unit(summary)})": found["stronger_cc"][method],
            f"Weaker effect ({terms.size_unit(summary)})": found["weaker_cc"][method],
        }
        for found in interactions.values()
        for method, test in found["tests"].items()
    ]
    if not rows:
        return []
    blocks: list[Block] = [
        Text(
            "Each factor has a two-sided test of its own, which is not corrected for the number of "
            "factors. An interaction takes about four times as many patients to find as a main "
            "effect of its size, so finding none says little."
        ),
        Table(pd.DataFrame(rows), formats={"Global p": p_value}),
    ]
    for place, (factor, found) in enumerate(interactions.items(), start=1):
        if product := found.get("product"):
            effect = interval(product["estimate"], product["lower"], product["upper"], 3)
            change = "is multiplied by" if terms.kind(summary).effect_is_ratio else "changes by"
            text = (
                f"In the model of mean dose to the {terms.region_phrase(product['region'])}, the "
                f"{terms.kind(summary).effect_title.lower()} per Gy {change} {effect} for each "
                f"unit of {found['term']} ({p_equals(product['p'])})."
            )
            blocks.append(Text(text))
        if _places(found, summary):
            caption = f"Where the effect of dose is stronger (blue: weaker) with {found['term']}."
            through = scene.through_peak(of_interaction("t", factor))
            name = of_interaction(f"p_{MAIN_METHOD}", factor)
            blocks.append(planes_figure(through, name, caption, name=f"interaction_{place}"))
    return blocks
