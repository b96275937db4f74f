"""How well the regions' mean doses predict the outcome."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dosevox.io.summary import COMBINED, SOURCES, WHOLE_REGION, Summary
from dosevox.report.blocks import Block, Chart, Details, Heading, Note, Section, Table, Text
from dosevox.report.figures import BLUE, COLOURS, GREY, INK, VERMILION
from dosevox.report.study.words import terms
from dosevox.report.study.words.terms import MAIN_METHOD
from dosevox.report.study.words.verdicts import headline
from dosevox.report.wording import fixed, interval, p_value
from dosevox.results.maps import plain_name
from dosevox.results.study_result import StudyResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def prediction_blocks(result: StudyResult) -> list[Block]:
    summary = result.summary
    score = terms.score_title(summary)
    blocks: list[Block] = [
        Text(
            f"The apparent {score} scores a model on the patients who chose its region, and "
            f"flatters it. The validated {score} is the mean over {terms.folds(summary)}, each of "
            "which repeats the search for the region without its own patients. A fold that finds "
            "no region scores 0.5. Quote the validated figure, with its interval."
        ),
        model_table(summary),
        *_held_out_table(summary),
    ]
    if any(model.get("roc_validated") for model in summary["models"].values()):
        blocks += [_roc_chart(summary, "validated"), _roc_chart(summary, "apparent")]
    return blocks


def model_sections(summary: Summary) -> list[Section]:
    """In detail: the sources' model, the main region's or else the whole's, and the combined."""
    models = summary["models"]
    main = MAIN_METHOD if models[MAIN_METHOD].get("details") else WHOLE_REGION
    sections = []
    for name, heading in {
        SOURCES: "Model of the sources",
        main: f"Model of the {terms.region_phrase(main)}",
        COMBINED: "",
    }.items():
        if name not in models or not (details := models[name].get("details")):
            continue
        blocks: list[Block] = [] if name == WHOLE_REGION else [Note(terms.SELECTION_BIAS)]
        is_old = summary["format_version"] == 1  # Later models name the side of the treatment.
        if name == COMBINED and is_old and (side := terms.mirrored(summary)):
            blocks.append(Note(f"In the names of DVH metrics, {side} stands for ipsilateral."))
        for part in _detail_parts(in_words(details, summary), name, summary):
            blocks.append(Heading(part.title.removeprefix(f"{name}: ")))
            blocks += [_with_file_name(block, summary) for block in part.blocks]
        if name != COMBINED and terms.kind(summary).two_groups:
            # The tables above hold this model's main figures already.
            open_ = [block for block in blocks if isinstance(block, Note | Chart)]
            folded = [block for block in blocks if not isinstance(block, Note | Chart)]
            blocks = sorted(open_, key=lambda block: isinstance(block, Chart))
            blocks.append(Details("Coefficients, performance and methods", folded))
        sections.append(Section(heading or terms.title(name), blocks, folded=True))
    return sections


def _our_names(summary: Summary) -> dict[str, str]:
    return {
        f"{region}_mean_dose": terms.mean_dose(region, summary) for region in summary["regions"]
    }


def in_words(details: Mapping[str, Any], summary: Summary) -> dict[str, Any]:
    """A model's details with the outcome's title, and with words for the names that we made."""
    words = _our_names(summary)
    ours = re.compile(rf"\b(?:{'|'.join(map(re.escape, words))})\b")
    worded = json.loads(ours.sub(lambda found: words[found[0]], json.dumps(details)))
    if (model := worded.get("model")) and model.get("endpoint") == summary["outcome"]["column"]:
        model["endpoint"] = terms.outcome_title(summary)
    return worded | dict.fromkeys(worded.keys() & {"event"}, terms.outcome_title(summary))


def _with_file_name(block: Block, summary: Summary) -> Block:
    """Figures' files go by the model's own names."""
    if isinstance(block, Chart):
        for name, words in _our_names(summary).items():
            block = replace(block, name=block.name.replace(words, name))
    return block


def _detail_parts(details: Mapping[str, Any], name: str, summary: Summary) -> list[Section]:
    if terms.kind(summary).timed:
        from dosevox.report.survival.sections import survival_sections

        return survival_sections(details, name=name)
    from dosevox.report.models.development import development_sections

    return development_sections(details, prefix=f"{name}_", brief=name != COMBINED)


def model_table(summary: Summary) -> Table:
    score, effect = terms.score_title(summary), f"{terms.effect_title(summary)} (95% interval)"
    rows = []
    for name, model in summary["models"].items():
        leading = headline(summary, name)
        folds, per_gy = model["fold_scores"], model["per_gy"] or {}
        searched = plain_name(name) not in (WHOLE_REGION, COMBINED) and folds
        row = {
            "Model": terms.title(name),
            f"Validated {leading.title} (95% interval)": str(leading),
            "Folds with a region": f"{model['folds_with_region']} of {len(folds)}"
            if searched
            else None,
            f"Apparent {score}": fixed(terms.scores(summary, name)[1]),
            effect: interval(per_gy.get("estimate"), per_gy.get("lower"), per_gy.get("upper"), 3),
            "p": per_gy.get("p"),
        }
        rows.append(row)
    return Table(
        pd.DataFrame(rows),
        "A region's model holds its mean dose alone, without covariates. For the significant "
        "regions, the effect per Gy is shrunk, and its p is biased by selection.",
        {"p": p_value},
    )


def _held_out_table(summary: Summary) -> list[Block]:
    key, score = terms.kind(summary).score, terms.score_title(summary)

    def with_limits(model: Mapping[str, Any], name: str) -> str | None:
        limits = model.get(f"{name}_ci") or (None, None)
        return None if model.get(name) is None else interval(model[name], *limits)

    rows = [
        {
            "Model": terms.title(name),
            "Calibration slope": with_limits(model, "calibration_slope_validated"),
            "Brier score": with_limits(model, "brier_validated"),
            f"Gain in {score} over the whole region": with_limits(model, "gain_validated"),
            f"{score} with centres pooled": with_limits(model, f"{key}_validated")
            if "centres" in model
            else None,
            f"{score} with each centre left out": with_limits(
                model.get("centres", {}), f"{key}_leave_centre_out"
            ),
        }
        for name, model in summary["models"].items()
    ]
    table = pd.DataFrame(rows).dropna(axis="columns", how="all")
    caption = "On held-out patients. A calibration slope below 1 means predictions are too extreme."
    return [Table(table, caption)] if len(table.columns) > 1 else []


def _roc_chart(summary: Summary, kind: str) -> Chart:
    def draw(ax: "Axes") -> None:
        colours = {MAIN_METHOD: VERMILION, "max_t": BLUE, WHOLE_REGION: INK}
        spare = [colour for colour in COLOURS if colour not in colours.values()] + [GREY]
        ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, linestyle=":")
        models: Mapping[str, Any] = summary["models"]
        for name, model in models.items():
            if curve := model.get(f"roc_{kind}"):
                validated, apparent = map(fixed, terms.scores(summary, name))
                auc = validated if kind == "validated" else f"{apparent} ({validated})"
                ax.plot(
                    [0, *np.linspace(0, 1, len(curve))],
                    [0, *curve],
                    color=colours.get(name) or spare.pop(0),
                    linestyle="--" if name == WHOLE_REGION else "-",
                    label=f"{terms.title(name)}: {auc}",
                )
        ax.set(xlabel="1 − specificity", ylabel="Sensitivity", xlim=(-0.01, 1), ylim=(0, 1.01))
        heading = "Validated AUC" if kind == "validated" else "Apparent AUC (validated)"
        ax.legend(loc="lower right", title=heading, title_fontsize=8, alignment="left")

    captions = {
        "validated": "Validated ROC curves: the mean over the held-out folds.",
        "apparent": "Apparent ROC curves, on the patients who chose the regions.",
    }
    return Chart(f"roc_{kind}", captions[kind], draw, (4.6, 4.0))
