"""Joining the sites' aggregates into per-site and overall results."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import permutations
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from dosevox.core.errors import DosevoxError
from dosevox.io.json_values import plain
from dosevox.ntcp.external import pool_bounds
from dosevox.ntcp.external.pool_bounds import Bounded, Groups
from dosevox.ntcp.external.pool_scores import pooled_scores
from dosevox.ntcp.external.site_file import BinarySite, ScoredSite, SiteFile, load_site_file
from dosevox.ntcp.metrics.roc import AucEstimate
from dosevox.ntcp.metrics.thresholds import THRESHOLDS, Classification
from dosevox.ntcp.reported import Saved

_RATES = ("sensitivity", "specificity", "net_benefit")


@dataclass(frozen=True, eq=False, repr=False)
class PooledValidation(Saved):
    """The results of several sites.

    Attributes
    ----------
    exact
        Figures that equal those of the joined rows.
    bounded
        Estimates, with the limits within which the figure of the joined rows lies. Those limits are
        the cost of sharing only groups. They are not confidence intervals.
    weighted
        Unless the outcome is binary, there are no bounded figures, but means of the sites'.
    """

    files: tuple[SiteFile, ...]
    exact: Mapping[str, Any]
    bounded: Mapping[str, Bounded]
    thresholds: Mapping[str, Any]
    weighted: Mapping[str, Any] = field(default_factory=dict)

    @property
    def sites(self) -> pd.DataFrame:
        """Each site's own figures, as it sent them."""
        rows = {file.site: file.figures.model_dump() for file in self.files}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("site")

    def summary(self) -> dict[str, Any]:
        """All that the report shows, as JSON values. A limit that could not be shown is null."""
        sites = {
            file.site: file.model_dump(mode="json", include={"excluded", "scenarios"})
            for file in self.files
        }
        return plain(
            {
                "format_version": 1,
                "model": self.files[0].model,
                "endpoint": self.files[0].endpoint,
                "sites": sites,
                "exact": self.exact,
                "bounded": {name: figure._asdict() for name, figure in self.bounded.items()},
                "thresholds": self.thresholds,
            }
            | ({} if self.bounded else {"weighted": self.weighted})
        )

    def __repr__(self) -> str:
        if not self.bounded:
            within = self.exact["c_index_within_site"]
            return f"<PooledValidation of {len(self.files)} sites: C-index {within:.3f}>"
        auc = self.bounded["auc"]
        return (
            f"<PooledValidation of {len(self.files)} sites: AUC {auc.value:.3f}, "
            f"bounded by {auc.least:.3f} and {auc.most:.3f}>"
        )


def pool_sites(sites: Iterable[SiteFile | str | PathLike[str]]) -> PooledValidation:
    """Join the files of aggregates from the sites' validations of one model.

    Parameters
    ----------
    sites
        Each site's aggregates of one model, or their files.

    Returns
    -------
    PooledValidation
        Exact figures, and bounded ones where groups lose detail.

    Examples
    --------
    >>> dv.pool_sites(["north.json", "south.json"]).exact
    """
    files = _checked_files([sites] if isinstance(sites, str | PathLike) else list(sites))
    if scored := [file for file in files if isinstance(file, ScoredSite)]:
        exact, weighted = pooled_scores(scored)
        return PooledValidation(files, plain(exact), {}, {}, plain(weighted))
    return _pool_binary(tuple(file for file in files if isinstance(file, BinarySite)))


def _pool_binary(files: tuple[BinarySite, ...]) -> PooledValidation:
    names = ("patients", "events", "expected_events", "brier", "auc", "auc_variance")
    patients, events, expected, brier, auc, variance = np.array(
        [[getattr(file.figures, name) for name in names] for file in files]
    ).T
    pairs = events * (patients - events)
    within = AucEstimate(float(pairs @ auc / pairs.sum()), (pairs / pairs.sum()) ** 2 @ variance)
    exact = {
        "patients": int(patients.sum()),
        "events": int(events.sum()),
        "expected_events": expected.sum(),
        "observed_over_expected": events.sum() / expected.sum(),
        "brier": patients @ brier / patients.sum(),
        "auc_within_site": within.auc,
        "auc_within_site_ci": within.interval,
    }
    groups = [(Groups.of(file.with_event), Groups.of(file.without_event)) for file in files]
    concordant = np.full(3, pairs @ auc)
    for (cases, _), (_, controls) in permutations(groups, 2):
        concordant += pool_bounds.concordant_pairs(cases, controls)
    cases = Groups.of([group for file in files for group in file.with_event])
    controls = Groups.of([group for file in files for group in file.without_event])
    everyone = Groups(*np.hstack([cases, controls]))
    intercept, slope = pool_bounds.calibration(cases, everyone, free_slope=True)
    bounded = {
        "auc": Bounded(*(concordant / cases.patients.sum() / controls.patients.sum()).tolist()),
        "calibration_in_the_large": pool_bounds.calibration(cases, everyone, free_slope=False)[0],
        "calibration_slope": slope,
        "calibration_intercept": intercept,
    }
    return PooledValidation(files, plain(exact), bounded, _thresholds(cases, controls))


def _thresholds(cases: Groups, controls: Groups) -> dict[str, Any]:
    """Each rate at each threshold, as rows of estimates, least and most values."""
    tp = pool_bounds.called_positive(cases, logit(THRESHOLDS))
    # The fewest true calls go with the most false ones.
    fp = pool_bounds.called_positive(controls, logit(THRESHOLDS))[[0, 2, 1]]
    tn, fn = controls.patients.sum() - fp, cases.patients.sum() - tp
    calls = Classification(THRESHOLDS, tp, fp, tn, fn)
    rates = {name: dict(zip(Bounded._fields, getattr(calls, name), strict=True)) for name in _RATES}
    return {
        "threshold": THRESHOLDS,
        "net_benefit_treat_all": calls.net_benefit_treat_all[0],
        **rates,
    }


def _checked_files(given: list[Any]) -> tuple[SiteFile, ...]:
    if not given:
        raise DosevoxError(
            "There are no sites to pool.", fix="Give each site's file of aggregates."
        )
    files: list[SiteFile] = []
    for source in given:
        path = "" if isinstance(source, SiteFile) else source
        file = load_site_file(path) if path else source
        for other in files:
            if file.model_digest != other.model_digest:
                raise DosevoxError(
                    f"Sites '{other.site}' and '{file.site}' validated different models.",
                    file=path,
                    fix="Send every site the same model file.",
                )
            if file.site == other.site or _patients_mark(file) == _patients_mark(other):
                raise DosevoxError(
                    f"Sites '{other.site}' and '{file.site}' have one name, or the same patients.",
                    file=path,
                    fix="Give each site's file once, and each site a name of its own.",
                )
        files.append(file)
    return tuple(files)


def _patients_mark(file: SiteFile) -> Any:
    if isinstance(file, BinarySite):
        return file.with_event, file.without_event
    return file.figures.patients, file.figures.c_index, file.figures.c_index_variance
