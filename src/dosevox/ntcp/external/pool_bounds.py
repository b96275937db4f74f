"""Figures of the joined cohort that groups determine only within limits, with those limits."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtr

from dosevox.core.arrays import Array
from dosevox.ntcp.external.site_file import Group

_NEWTON_STEPS, _WIDENINGS = 200, 40
# Extremes are taken over samples of each group's span and of the lines. The margin covers the gaps.
_SAMPLES, _MARGIN = 65, 1.03


class Bounded(NamedTuple):
    """An estimate, and the limits between which the figure of the joined rows must lie."""

    value: float
    least: float
    most: float


class Groups(NamedTuple):
    patients: Array
    low: Array
    high: Array
    mean: Array
    sd: Array

    @classmethod
    def of(cls, groups: Sequence[Group]) -> "Groups":
        return cls(
            *np.array([[getattr(group, name) for name in cls._fields] for group in groups]).T
        )


def _chance_above(first: Groups, second: Groups, tie: float) -> Array:
    """For each pair of groups, how often one exceeds the other: estimate, least and most."""
    gap = first.mean[:, None] - second.mean
    variance = first.sd[:, None] ** 2 + second.sd**2
    # Cantelli's inequality limits the share of differences that lie beyond zero.
    tail = np.divide(variance, variance + gap**2, out=np.zeros(gap.shape), where=variance > 0)
    least = np.heaviside(first.low[:, None] - second.high, tie)
    most = np.heaviside(first.high[:, None] - second.low, tie)
    least = np.where(gap > 0, np.maximum(least, 1 - tail), least)
    most = np.where(gap < 0, np.minimum(most, tail), most)
    estimate = np.clip(ndtr(gap / np.sqrt(np.maximum(variance, 1e-300))), least, most)
    return np.array([estimate, least, most])


def concordant_pairs(cases: Groups, controls: Groups) -> Array:
    """The number of pairs in which the case has the higher risk: estimate, least and most."""
    return _chance_above(cases, controls, 0.5) @ controls.patients @ cases.patients


def called_positive(groups: Groups, log_odds: Array) -> Array:
    """The number of patients at or above each threshold: estimate, least and most."""
    cuts = Groups(np.ones(log_odds.size), log_odds, log_odds, log_odds, np.zeros(log_odds.size))
    return groups.patients @ _chance_above(groups, cuts, 1.0)


def calibration(cases: Groups, everyone: Groups, *, free_slope: bool) -> tuple[Bounded, Bounded]:
    """The calibration intercept and slope. A limit that cannot be shown is infinite.

    Four weighted points per group give the likelihood's score up to a remainder, which
    the group's edges limit. The true estimate solves the points' score equations for some remainder
    within that limit, so it lies among the solutions for all such remainders. Since the limit
    depends on the line, it is widened until it covers the lines that it allows.
    """
    quadrature = _Quadrature.of(everyone)
    points, weights = quadrature.points.ravel(), quadrature.weights.ravel()
    centre = np.average(points, weights=weights * expit(points) * expit(-points))
    size = 2 if free_slope else 1
    x = np.array([np.ones(points.size), points - centre])
    totals = np.array([cases.patients.sum(), cases.patients @ (cases.mean - centre)])[:size]

    def solve(remainder: Array) -> Array:
        line = np.array([centre, 1.0])
        for _ in range(_NEWTON_STEPS):
            risk = expit(line @ x)
            score = totals + remainder - x[:size] @ (weights * risk)
            curvature = (x[:size] * weights * risk * (1 - risk)) @ x[:size].T
            if np.linalg.eigvalsh(curvature)[0] < 1e-9:
                break
            step = np.linalg.solve(curvature, score)
            move = np.abs(step @ x[:size]).max()
            line[:size] += step / max(move, 1)
            if move < 1e-10:
                return line
        return np.full(2, np.nan)

    steps = np.linspace(-1, 1, 5)
    square = [(a, b) for a in steps for b in steps if max(abs(a), abs(b)) == 1]
    edge = np.array(square if free_slope else [(-1,), (1,)])
    estimate = solve(np.zeros(size))[None]
    lines, allowed = estimate, np.full(size, -1.0)
    for _ in range(_WIDENINGS):
        if np.isnan(lines).any():
            break
        needed = _MARGIN * quadrature.errors(centre, lines)[:size]
        if (needed <= allowed).all():
            return _limits(estimate, lines, centre)
        allowed = _MARGIN * needed + 1e-6
        lines = np.array([solve(corner * allowed) for corner in edge])
    intercept, slope = _limits(estimate, estimate, centre)
    return Bounded(intercept.value, -np.inf, np.inf), Bounded(slope.value, -np.inf, np.inf)


class _Quadrature(NamedTuple):
    """Weighted points that stand in for the groups' patients: a column of four per group."""

    groups: Groups
    points: Array
    weights: Array

    @classmethod
    def of(cls, groups: Groups) -> "_Quadrature":
        """Average the two most skewed samples that have a group's edges, mean and SD.

        Each has two values, one of them at an edge.
        """
        reach = np.array([groups.low, groups.high]) - groups.mean
        spread = np.where(reach.all(axis=0), groups.sd**2, 0)
        reach = np.where(spread > 0, reach, np.array([[-1e-9], [1e-9]]))
        at_edge = spread / (spread + reach**2)
        points = groups.mean + np.vstack([reach, -spread / reach])
        return cls(groups, points, groups.patients / 2 * np.vstack([at_edge, 1 - at_edge]))

    def errors(self, centre: float, lines: Array) -> Array:
        """How far both parts of the points' score can be from the patients', on any of the lines.

        Points and patients agree on every quadratic. So the error is at most the range of what is
        left of the summand once any quadratic is taken off, and the best of three is used.
        """
        low, high = self.points[:2]
        own = (self.points - low) / (high - low)
        touching = [[own[side], own[2 + side] - 1e-3, own[2 + side] + 1e-3] for side in (0, 1)]
        nodes = np.array([*touching, np.outer([0.067, 0.5, 0.933], np.ones(low.size))]).mT
        places = np.vstack([own, np.linspace(0 * low, 1, _SAMPLES)]).T
        powers = np.arange(3)
        through = places[..., None] ** powers @ np.linalg.pinv(nodes[..., None] ** powers)
        worst = np.zeros(2)
        for level, slope in lines:
            at_nodes, at_places = (
                expit(level + slope * x) * np.array([np.ones(x.shape), x])
                for x in (
                    low[:, None] - centre + (high - low)[:, None] * u for u in (nodes, places[None])
                )
            )
            left = at_places - (through @ at_nodes[..., None])[..., 0]
            counted = (left[..., :4] * self.weights.T).sum(axis=-1)
            above = (self.groups.patients * left.max(axis=-1) - counted).min(axis=1)
            below = (counted - self.groups.patients * left.min(axis=-1)).min(axis=1)
            worst = np.max([worst, above.sum(axis=1), below.sum(axis=1)], axis=0)
        return worst


def _limits(estimate: Array, lines: Array, centre: float) -> tuple[Bounded, Bounded]:
    level, slope = np.vstack([estimate, lines]).T
    first, second = (
        Bounded(float(values[0]), float(values.min()), float(values.max()))
        for values in (level - slope * centre, slope)
    )
    return first, second
