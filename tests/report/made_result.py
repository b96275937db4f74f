"""A study's results made by hand, so that tests know what each report must show."""

import numpy as np
import pandas as pd

from dosevox import Grid, Volume
from dosevox.results.study_result import StudyResult
from dosevox.study.settings.stages import AnalysisSettings
from dosevox.synthetic import shapes, thorax

GRID = Grid.aligned((57, 41, 35), (6, 6, 8), (-168, -120, -136))
POINTS = shapes.grid_points(GRID)
# On the patient's left, behind and above the middle; less dose on the right, in front and below.
PEAK_MM, TROUGH_MM = (78, 30, 24), (-72, -18, -32)
METHODS = ("max_t", "tfce", "uncorrected")
IDS = [f"case{number:02}" for number in range(20)]


def made_result(
    kind="binary", *, found=True, mirrored=None, ids=IDS, column="toxicity", organ="heart"
):
    depths = thorax.organ_depths(POINTS)
    ct = thorax.paint_ct(POINTS, depths, 6)
    masks = {name: depths[name] > 0 for name in ("lung_left", "lung_right")}
    masks |= {organ: depths["heart"] > 0, "Body": ct > -990}
    tested = masks["lung_left"] | masks["lung_right"]
    t = np.where(tested, (7 * bump(PEAK_MM) - 5 * bump(TROUGH_MM)) * (1 if found else 0.2), np.nan)
    dose = np.where(tested, 20 + POINTS[0] / 10, np.nan)
    effect = {"binary": "odds_ratio", "survival": "hazard_ratio", "continuous": "slope"}[kind]
    maps = {"t": t, "mean_dose": dose, "dose_difference": t / 2}
    maps[effect] = t / 20 if kind == "continuous" else np.exp(t / 20)
    if kind != "continuous":
        maps |= {"mean_dose_event": dose + t / 4, "mean_dose_no_event": dose - t / 4}
    regions = {"whole_region": tested}
    for method, critical in zip(METHODS, (4.5, 3.5, 2.0), strict=True):
        # As in a permutation test, many voxels lie exactly on the level.
        p = maps[f"p_{method}"] = np.ceil(200 * 0.05 ** (abs(t) / critical)) / 200
        regions |= {method: (p <= 0.05) & (t > 0), f"{method}_less": (p <= 0.05) & (t < 0)}
    if found:
        maps |= {"selection_frequency": np.clip(t / 7, 0, 1), "peak_correlation": t / 7}
    summary = made_summary(kind, found, ids, column, regions, masks)
    summary["registration"]["mirrored"] = mirrored
    summary["analysis"]["effect_map"] = effect
    return StudyResult(
        summary,
        maps={name: Volume(values.astype(np.float32), GRID) for name, values in maps.items()},
        regions={name: Volume(mask, GRID) for name, mask in regions.items()},
        template={"ct": Volume(ct, GRID), "ct_before": Volume((ct + np.roll(ct, 2, 0)) / 2, GRID)},
        structures={name: Volume(mask, GRID) for name, mask in masks.items()},
        tables=made_tables(kind, found, ids, organ),
    )


def bump(centre_mm):
    squared = sum((along - middle) ** 2 for along, middle in zip(POINTS, centre_mm, strict=True))
    return np.exp(-squared / (2 * 25**2))


def made_summary(kind, found, ids, column, regions, masks):
    score = "auc" if kind == "binary" else "c_index"
    groups = ["all"] if kind == "continuous" else ["all", "event", "no_event"]

    def region(name):
        mask = regions[name]
        shared = {organ: int((inside & mask).sum()) for organ, inside in masks.items()}
        return {
            "volume_cc": float(mask.sum() * GRID.voxel_cc),
            "less_dose_volume_cc": float(np.sum(regions.get(f"{name}_less", 0)) * GRID.voxel_cc),
            "least_p": 0.005 if mask.any() and name in METHODS else None,
            "clusters": int(mask.any()),
            "structures": {
                organ: {
                    "share_of_region": n / mask.sum(),
                    "share_of_structure": n / masks[organ].sum(),
                }
                for organ, n in shared.items()
                if n
            },
            "mean_dose_gy": {
                g: {"median": 12.5, "min": 2.0, "max": 31.0} for g in groups if mask.any()
            },
            "mann_whitney_p": 0.003 if mask.any() and kind == "binary" else None,
        }

    def model(name):
        fitted = regions[name].any()
        validated = 0.61 if name == "whole_region" else 0.83 if fitted else 0.5
        curve = (np.linspace(0, 1, 101) ** (1 / validated - 1)).tolist()
        entry = dict.fromkeys(
            ["auc_apparent", "auc_validated", "c_index_apparent", "c_index_validated"]
        )
        entry |= {
            f"{score}_validated": validated,
            f"{score}_apparent": validated + 0.08 if fitted else None,
        }
        entry |= {"fold_scores": [validated] * 5, "folds_with_region": 5 * int(fitted)}
        entry["per_gy"] = (
            {"estimate": 1.2, "lower": 1.1, "upper": 1.4, "p": 0.01} if fitted else None
        )
        if kind == "binary":
            entry |= {"roc_validated": curve} | ({"roc_apparent": curve} if fitted else {})
        return entry

    p = 0.005 if found else 0.62
    corrected = {
        "global_p": p,
        "global_p_interval": [p / 2, p * 1.1],
        "observed_max": 7.0,
        "threshold": 4.5,
    }
    return {
        "format": "dosevox-results",
        "format_version": 1,
        "versions": {"dosevox": "0.1.0", "numpy": np.__version__},
        "settings": {"analysis": AnalysisSettings(seed=42).model_dump(mode="json")},
        "patients": {
            "listed": len(ids),
            "analysed": len(ids) - 1,
            "excluded": {ids[0]: "registration failed"},
            "kept": {ids[1]: f"{ids[1]} was checked by eye"},
            "notes": {ids[2]: ["Lacks a structure."]},
        },
        "outcome": {
            "column": column,
            "kind": kind,
            "covariates": [],
            "name": column,
            "event_from": None,
            "strata": None,
        }
        | {"events": None if kind == "continuous" else 9},
        "registration": {
            "engine": "demons",
            "structures": ["lung_left", "lung_right"],
            "guide": True,
            "spacing_mm": 6.0,
            "template": {"kind": "median", "patient": ids[3], "kept": False},
            "fwhm_mm": 3.7,
            "fwhm_source": "the median modified Hausdorff distance between surfaces",
            "folded_share_max": 0.0,
            "retried": 2,
            "failed": 1,
            "failure_outcome_p": 0.45,
            "failure_outcome_test": "Fisher's exact",
        },
        "analysis": {
            "dose_quantity": "EQD2 (α/β = 3 Gy)",
            "region": ["lung_left", "lung_right"],
            "tested_voxels": int(regions["whole_region"].sum()),
            "tested_volume_cc": region("whole_region")["volume_cc"],
            "constant_voxels": 0,
            "tested_share": {
                name: float(regions["whole_region"][m].mean()) for name, m in masks.items()
            },
            "permutations": 199,
            "enumerated": False,
            "folds": 5,
            "search_permutations": 99,
        },
        "tests": {
            "max_t": corrected,
            "tfce": dict(corrected),
            "uncorrected": dict.fromkeys(corrected),
        },
        "regions": {name: region(name) for name in [*METHODS, "whole_region"]},
        "models": {name: model(name) for name in [*METHODS, "whole_region"]},
        "robustness": made_robustness(score) if found else {"method": "tfce"},
        "notes": [f"{ids[4]} has an unusual dose."],
        "other_outcomes": [],
    }


def made_robustness(score):
    power = {
        "odds_ratio_per_sd": 2.0,
        "power": 0.64,
        "power_interval": [0.5, 0.76],
        "median_dice": 0.3,
    }
    power |= {"median_share_of_structure": 0.4, "median_peak_distance_mm": None}
    return {
        "method": "tfce",
        "stability": {
            "resamples": 30,
            "share_of_patients": 0.8,
            "share_found": 0.9,
            "median_frequency_in_region": 0.7,
        },
        "variants": [
            {"change": "fwhm", "value": 8.0, "volume_cc": 91.0, "global_p": 0.01, "dice": 0.88}
        ],
        "influence": {
            "peak_t": 7.0,
            "peak_t_min": 6.1,
            "peak_t_max": 7.9,
            "least_share_kept": 0.72,
        },
        "peak_correlation": {"peak_mm": list(PEAK_MM), "threshold": 0.8}
        | {"correlated_volume_cc": 20.0, "correlated_share": 0.02},
        "added_value": {"base": ["whole_region_mean_dose"], "score": score}
        | {"base_apparent": 0.69, "base_validated": 0.61, "with_region_apparent": 0.92}
        | {"with_region_validated": 0.82, "gain_validated": 0.21, "fold_gains": [0.3, 0.33, 0.0]},
        "power": {"structure": "lung_left", "simulations": 50, "effects": [power]},
    }


def made_tables(kind, found, ids, organ):
    rng = np.random.default_rng(0)
    used = ids[1:]
    scores = ["dice", "mhd_mm", "mhd_surface_mm", "hd95_mm", "dose_overlap"]
    registration = pd.DataFrame(
        {"patient_id": patient, "structure": name, "guided": name != organ}
        | {"status": "analysed" if patient in used else "failed"}
        | {f"{score}_before": rng.uniform(0.5, 0.8) for score in scores}
        | {f"{score}_after": rng.uniform(0.85, 0.98) for score in scores}
        for patient in ids
        for name in ("lung_left", "lung_right", organ)
    )
    medians = pd.DataFrame(
        {
            "structure": name,
            "guided": name != organ,
            "score": score,
            "patients": len(used),
            "wilcoxon_p": 1e-6,
        }
        | {
            f"{moment}_{part}": rows[f"{score}_{moment}"].agg(part)
            for moment in ("before", "after")
            for part in ("median", "min", "max")
        }
        for name, rows in registration[registration["status"] == "analysed"].groupby("structure")
        for score in scores
    )
    angle = np.linspace(0, 2 * np.pi, 30)
    circle = {"x_mm": 16 + 50 * np.cos(angle), "y_mm": -24 + 44 * np.sin(angle), "z_mm": -40.0}
    doses = {
        "patient_id": used,
        "outcome": rng.normal(size=19) if kind == "continuous" else np.arange(19) % 2,
    }
    clusters = [("tfce", "more", 1, 9, 90.0, 7.0, 0.005, *PEAK_MM, "lung_left 100%")]
    clusters += [
        ("tfce", "less", 1, 9, 40.0, -5.0, 0.015, *TROUGH_MM, f"lung_right 90%; {organ} 10%")
    ]
    columns = "method direction cluster voxels volume_cc peak_t peak_p x_mm y_mm z_mm structures"
    return {
        "registration": registration,
        "registration_summary": medians,
        "worst_outlines": pd.DataFrame(
            {"patient_id": ids[0], "structure": organ, "plane": "axial", "line": 0} | circle
        ),
        "region_doses": pd.DataFrame(
            doses | {name: rng.uniform(2, 31, 19) for name in [*METHODS, "whole_region"]}
        ),
        "group_dvhs": pd.DataFrame(
            {"region": region, "group": group, "dose_gy": gy, "mean": 100 - gy * slope}
            | {"lower": 90 - gy * slope, "upper": 100 - gy}
            for region in ("tfce", "whole_region")
            for group, slope in {"all": 2.5, "event": 2, "no_event": 3}.items()
            for gy in range(30)
        ),
        "clusters": pd.DataFrame(clusters * found, columns=columns.split()),
        "null_maxima": pd.DataFrame({method: rng.gumbel(3, 0.5, 199) for method in METHODS[:2]}),
        "influence": pd.DataFrame({"patient_id": used, "peak_t": 6.1, "share_kept": 0.72}),
    }
