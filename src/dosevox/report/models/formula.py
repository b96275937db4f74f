"""A model written out, and the calculator that applies it in the page."""

from collections.abc import Iterator, Mapping

from dosevox.core.values import label
from dosevox.ntcp.models.cox import CoxModel
from dosevox.ntcp.models.linear import LinearModel
from dosevox.ntcp.models.lkb import LkbModel
from dosevox.ntcp.models.model import RegressionModel
from dosevox.ntcp.models.ordinal import OrdinalModel
from dosevox.ntcp.response.curve import typical_value
from dosevox.ntcp.response.result import level_of
from dosevox.report.blocks import Block, Bullets, Heading, Widget

_MOST_FIELDS = 40


def formula_blocks(model: RegressionModel) -> list[Block]:
    blocks: list[Block] = [Heading("Formula"), Bullets([*_equations(model), *_definitions(model)])]
    if 0 < len(model.predictors) <= _MOST_FIELDS:
        blocks += [Heading("Calculator"), _calculator(model)]
    return blocks


def _figure(value: float) -> str:
    return f"{value:.6g}".replace("-", "−")


def _sum(constant: float | None, slopes: Mapping[str, float]) -> str:
    parts = [] if constant is None else [_figure(constant)]
    parts += [f"{'−' if b < 0 else '+'} {_figure(abs(b))} · {name}" for name, b in slopes.items()]
    return " ".join(parts).removeprefix("+ ") or "0"


def _equations(model: RegressionModel) -> Iterator[str]:
    slopes = {name: term.estimate for name, term in model.terms.items()}
    if isinstance(model, LkbModel):
        td50, m, n = (_figure(slopes[name]) for name in ("td50_gy", "m", "n"))
        yield f"NTCP = Φ((gEUD − {td50} Gy) / ({m} · {td50} Gy)), with the normal distribution Φ"
        yield f"gEUD = (Σ v · D^(1/{n}))^{n}, over the organ's parts of share v and dose D"
        return
    constant = slopes.pop("intercept", None)
    if isinstance(model, LinearModel):
        yield f"{model.outcome or 'Outcome'} = {_sum(constant, slopes)}"
    elif isinstance(model, OrdinalModel):
        for grade, own in zip(model.grades[1:], model.intercepts, strict=True):
            yield f"NTCP of grade {label(grade)} or worse = 1 / (1 + exp(−({_figure(own)} + S)))"
        yield f"S = {_sum(None, slopes)}"
    elif isinstance(model, CoxModel):
        if rival := model.competing:
            yield "Risk by time t = ∫ exp(−H(u) · exp(S) − G(u) · exp(C)) · exp(S) dH(u), up to t"
            yield f"C = {_sum(-rival.reference, rival.estimates)}"
        else:
            yield "Risk by time t = 1 − exp(−H(t) · exp(S))"
        yield f"S = {_sum(-model.reference, slopes)}"
        competing = ", and G that of the competing event" * bool(rival)
        yield f"H is the baseline cumulative hazard{competing}. exp(S) is the relative hazard."
    else:
        yield "NTCP = 1 / (1 + exp(−S))"
        yield f"S = {_sum(constant, slopes)}"


def _definitions(model: RegressionModel) -> Iterator[str]:
    if any(predictor.categories for predictor in model.predictors):
        yield "A category's term is 1 if it applies, and otherwise 0."
    if model.products:
        yield "A term a:b is the product of a and b."
    for name, change in model.transforms.items():
        if not (knots := change.knots):
            yield f"log({name}) is the natural logarithm."
            continue
        *_, before, last = knots
        for term, knot in zip(change.terms(name)[1:], knots, strict=False):
            lever = (before - knot) / (last - before)
            cubes = {knot: 1.0, before: -1 - lever, last: lever}
            total = _sum(None, {f"max({name} − {_figure(k)}, 0)³": b for k, b in cubes.items()})
            yield f"{term} = ({total}) / {_figure((last - knots[0]) ** 2)}"
    if any(term.by_centre for term in model.terms.values()):
        yield f"Terms are first harmonised by {model.centre_column}, as the model file states."


def _calculator(model: RegressionModel) -> Widget:
    content = model.replace(voxel=None, performance=None).content()
    fields = []
    for predictor in model.predictors:
        usual = typical_value(model, predictor)
        fields.append(
            {
                "name": predictor.name,
                "label": predictor.label,
                "categories": predictor.categories,
                "terms": predictor.terms,
                "range": predictor.range,
                "plausible": predictor.range and predictor.plausible,
                "value": usual if isinstance(usual, str) else float(f"{usual:.3g}"),
            }
        )
    centres = sorted({centre for term in model.terms.values() for centre in term.by_centre or {}})
    own = {"fields": fields, "slope_names": model.slope_names, "centres": centres}
    own |= level_of(model) if isinstance(model, CoxModel) else {}
    own |= {"critical": model.uncertainty.critical} if model.uncertainty else {}
    return Widget("calculator", content | own)
