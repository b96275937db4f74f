"""A model by itself: its coefficients, forest plot, NTCP curves and surface, and nomogram."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from dosevox.core.arrays import Array
from dosevox.core.values import label
from dosevox.ntcp.models.cox import CoxModel
from dosevox.ntcp.models.files import model_from_content
from dosevox.ntcp.models.lkb import LkbModel
from dosevox.ntcp.models.logistic import RiskModel
from dosevox.ntcp.models.model import RegressionModel
from dosevox.ntcp.models.ordinal import OrdinalModel
from dosevox.ntcp.models.predictors import Predictor
from dosevox.ntcp.response.curve import typical_value
from dosevox.report.blocks import Block, Chart, Note, Table, Text
from dosevox.report.figures import BLUE, INK
from dosevox.report.models.baseline import baseline_blocks
from dosevox.report.models.charts import forest_chart, numbers, short
from dosevox.report.models.formula import formula_blocks
from dosevox.report.wording import join_words, number, p_value

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_CURVES, _MOST_SCALES = 2, 15
_RISKS = np.array([0.5, 0.1, 0.9, 0.01, 0.99, 0.3, 0.7, 0.05, 0.95, 0.2, 0.8, 0.4, 0.6, 0.001])


@dataclass(frozen=True, eq=False)
class _Effect:
    """What one predictor adds to the log odds over its range or levels, and typically."""

    predictor: Predictor
    values: Array
    log_odds: Array
    typical: float

    @property
    def span(self) -> float:
        return float(np.ptp(self.log_odds))


def _effects(model: RegressionModel) -> list[_Effect]:
    effects = []
    for predictor in model.predictors:
        terms = [model.terms.get(name) for name in model.terms_of(predictor)]
        slopes = np.array([term.estimate if term else 0.0 for term in terms])
        if not predictor.range:
            levels = np.array(predictor.categories)
            effects.append(_Effect(predictor, levels, np.append(0, slopes), 0))
            continue
        values, change = np.linspace(*predictor.range, 101), model.transforms.get(predictor.name)
        x = change.apply(predictor.name, values) if change else values[:, None]
        means = [t.mean if t and t.mean is not None else x[50, k] for k, t in enumerate(terms)]
        effects.append(_Effect(predictor, values, x @ slopes, slopes @ means))
    return effects


def model_blocks(
    content: Mapping[str, Any], *, prefix: str = "", brief: bool = False
) -> list[Block]:
    """The blocks that show a model file's content. ``brief`` leaves out all figures but one."""
    model = model_from_content(content)
    about = [f"{model.method}.", model.endpoint and f"Endpoint: {model.endpoint}.", model.source]
    blocks: list[Block] = [Text(" ".join(filter(None, about)).removeprefix(". "))]
    blocks += [Note(note) for note in model.notes]
    blocks += [_coefficient_table(model), *formula_blocks(model)]
    if isinstance(model, LkbModel):
        return [*blocks, _lkb_curve(model, prefix)]
    if isinstance(model, CoxModel):
        blocks += baseline_blocks(model, prefix)
    effects = [e for e in _effects(model) if e.span > 0 or model.multiplies(e.predictor)]
    if not effects:
        return blocks
    intercept = model.terms["intercept"].estimate if model.has_intercept else 0.0
    base = intercept + sum(effect.typical for effect in effects)
    by_size = sorted(effects, key=lambda effect: -effect.span)
    numeric = [effect for effect in by_size if effect.predictor.range]
    by_size.sort(key=lambda effect: not model.multiplies(effect.predictor))
    groups = next((e for e in by_size if not e.predictor.range and e.values.size <= 5), None)
    typical = "mean" if any(term.mean is not None for term in model.terms.values()) else "mid-range"
    others = f" Other numbers are at their {typical}, and other categories at their reference."
    others *= len(effects) > 1
    curves = [_curve(model, e, groups, prefix, others) for e in numeric[:_MOST_CURVES]]
    if brief:
        return [*blocks, *curves[:1]]
    blocks += [_forest(model, prefix), *curves] if model.ratio_title else curves
    if not isinstance(model, RiskModel) or model.products:  # These two need effects that add up.
        return blocks
    if len(numeric) > 1:
        blocks.append(_surface(numeric[0], numeric[1], base, prefix, others * (len(effects) > 2)))
    if len(effects) <= _MOST_SCALES and not model.centre_column:
        blocks.append(_nomogram(intercept, effects, prefix))
    return blocks


def _coefficient_table(model: RegressionModel) -> Table:
    owners = {
        term: predictor for predictor in model.predictors for term in model.terms_of(predictor)
    }
    columns = {"estimate": "Estimate", "lower": "Lower", "upper": "Upper"}
    frame = model.coefficients.rename(columns=columns)
    caption = "Parameters, with 95% limits where there are any."
    if title := model.ratio_title:
        ratios = model.ratios(title).drop(columns="p").reindex(frame.index)
        frame[[title, f"{title[0]}R lower", f"{title[0]}R upper"]] = ratios.to_numpy()
    if not isinstance(model, LkbModel):
        frame.insert(0, "Meaning", [_meaning(model, owners.get(term)) for term in frame.index])
    frame = frame.dropna(axis=1, how="all").rename_axis("Term").reset_index()
    return Table(frame, caption, {"p": p_value, "Estimate": lambda value: number(value, 4)})


def _meaning(model: RegressionModel, predictor: Predictor | None) -> str:
    if predictor is None:
        return ""
    if change := model.transforms.get(predictor.name):
        coding = "spline term: see its curve" if change.knots else "per factor of e"
    elif predictor.range:
        coding = "per {}, from {:g} to {:g}".format(predictor.unit or "unit", *predictor.range)
    elif predictor.levels:
        coding = f"against {join_words([predictor.levels[0], *predictor.like_reference])}"
        coding += f"; rare categories count as {predictor.others}" * bool(predictor.others)
    else:
        coding = "1 against 0"
    return ", ".join(filter(None, [predictor.description or str(predictor.dose or ""), coding]))


def _forest(model: RegressionModel, prefix: str) -> Chart:
    numeric = {predictor.name for predictor in model.predictors if predictor.range}
    rows = {}
    for name, term in model.terms.items():
        if name != "intercept":
            step = (term.sd or 1.0) if name in numeric else 1.0
            title = f"{name}, per {number(step)}" if name in numeric else name
            log_ratios = step * numbers([term.estimate, term.lower, term.upper])
            rows[title] = np.exp(np.clip(log_ratios, -20, 20)).tolist()
    caption = f"{model.ratio_title}s with any 95% limits: for a number, per SD where it is known."
    return forest_chart(rows, label=model.ratio_title, name=f"{prefix}forest", caption=caption)


def _curve(
    model: RegressionModel, effect: _Effect, groups: _Effect | None, prefix: str, others: str
) -> Chart:
    name, usual = effect.predictor.name, {p.name: typical_value(model, p) for p in model.predictors}
    usual |= {model.centre_column: ""} if model.centre_column else {}

    def draw(ax: "Axes") -> None:
        rows = pd.DataFrame({**usual, name: effect.values})
        if isinstance(model, OrdinalModel):
            for grade in model.grades[1:]:
                risk = model.predict(rows, grade=grade, extrapolate=True)
                ax.plot(effect.values, risk, label=f"Grade {label(grade)} or worse")
        elif groups is None:
            ax.plot(effect.values, model.predict(rows, extrapolate=True))
        else:
            for level in groups.values:
                own = model.predict(rows.assign(**{groups.predictor.name: level}), extrapolate=True)
                ax.plot(effect.values, own, label=short(f"{groups.predictor.name}: {level}"))
        if ax.get_legend_handles_labels()[0]:
            ax.legend()
        ax.set(xlabel=effect.predictor.label, ylabel=model.predicted_title)
        ax.set_ylim((0, 1) if model.predicted_title == "NTCP" else None)

    return Chart(f"{prefix}ntcp_{name}", f"{model.predicted_title} against {name}.{others}", draw)


def _lkb_curve(model: LkbModel, prefix: str) -> Chart:
    def draw(ax: "Axes") -> None:
        (predictor,) = model.predictors
        low, high = predictor.range or (0, 80)
        doses = np.linspace(low, high, 101)
        ax.plot(doses, model.predict(pd.DataFrame({predictor.name: doses})))
        n = number(model.terms["n"].estimate)
        ax.set(xlabel=f"gEUD with n = {n} (Gy)", ylabel="NTCP", ylim=(0, 1))

    return Chart(f"{prefix}ntcp_geud_gy", "NTCP against the gEUD, over the cohort's range.", draw)


def _surface(first: _Effect, second: _Effect, base: float, prefix: str, others: str) -> Chart:
    def draw(ax: "Axes") -> None:
        log_odds = base - first.typical - second.typical + first.log_odds + second.log_odds[:, None]
        filled = ax.contourf(first.values, second.values, expit(log_odds), 10, cmap="viridis")
        ax.figure.colorbar(filled, ax=ax, label="NTCP")
        ax.set(xlabel=first.predictor.label, ylabel=second.predictor.label)

    caption = f"NTCP surface. Its corners may hold no patients.{others}"
    return Chart(f"{prefix}surface", caption, draw)


def _nomogram(intercept: float, effects: Sequence[_Effect], prefix: str) -> Chart:
    per_point = max(effect.span for effect in effects) / 100
    most = sum(effect.span for effect in effects) / per_point
    lowest = intercept + sum(effect.log_odds.min() for effect in effects)

    def draw(ax: "Axes") -> None:
        points = np.arange(0, 101, 10)
        scales: list[tuple[str, Array, list[str], float]] = [
            ("Points", points, list(map(str, points)), 100.0)
        ]
        for effect in effects:
            places = (effect.log_odds - effect.log_odds.min()) / per_point
            if effect.predictor.range:
                ticks = _round_ticks(effect.values[0], effect.values[-1], places.max())
                places, labels = np.interp(ticks, effect.values, places), [f"{t:g}" for t in ticks]
            else:
                alike = {place: effect.values[places == place] for place in places}
                places, labels = np.array(list(alike)), list(map(", ".join, alike.values()))
            scales.append((short(effect.predictor.label), places, labels, effect.span / per_point))
        totals = _round_ticks(0, most, 100)
        scales.append(("Total points", totals / most * 100, [f"{t:g}" for t in totals], 100.0))
        at = (logit(_RISKS) - lowest) / per_point / most * 100
        shown = (at >= 0) & (at <= 100)
        scales.append(("NTCP", at[shown], [f"{risk:g}" for risk in _RISKS[shown]], 100.0))
        for row, (_, places, labels, length) in enumerate(scales):
            _scale(ax, row, places, labels, length, BLUE if 0 < row < len(scales) - 2 else INK)
        ax.set_yticks(range(len(scales)), [scale[0] for scale in scales])
        ax.set(xlim=(-4, 104), ylim=(len(scales) - 0.4, -0.7), xticks=[])
        ax.tick_params(left=False)
        ax.spines[:].set_visible(False)

    caption = "Nomogram. Read each predictor's points from the top, and the NTCP under their total."
    return Chart(f"{prefix}nomogram", caption, draw, (9.6, 1.6 + 0.45 * len(effects)))


def _round_ticks(low: float, high: float, room: float) -> Array:
    from matplotlib.ticker import MaxNLocator

    ticks = MaxNLocator(max(int(room / 8), 1), steps=[1, 2, 5, 10]).tick_values(low, high)
    inside = np.array([tick for tick in ticks if low <= tick <= high])
    return inside if inside.size > 1 else np.array([low, high])


def _scale(
    ax: "Axes", row: int, places: Array, labels: Sequence[str], length: float, colour: str
) -> None:
    """One axis of the nomogram. A label that would touch an earlier one goes below the line."""
    ax.hlines(row, 0, length, color=colour, linewidth=1)
    taken: dict[int, list[tuple[float, int]]] = {-1: [], 1: []}
    for place, text in zip(places, labels, strict=True):
        for side, others in taken.items():
            if all(abs(place - x) > 0.5 * (len(text) + size) + 0.3 for x, size in others):
                others.append((place, len(text)))
                ax.vlines(place, row, row + 0.1 * side, color=colour, linewidth=1)
                align = "bottom" if side < 0 else "top"
                ax.text(place, row + 0.13 * side, text, ha="center", va=align, fontsize=7.5)
                break
