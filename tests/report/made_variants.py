"""Made results of other shapes: with patients' slices, with further outcomes, and on a wall."""

from dataclasses import replace

import numpy as np
import pandas as pd

from dosevox import Grid, Volume
from dosevox.results import views
from dosevox.results.study_result import outcome_folder
from tests.report.made_result import GRID, IDS, PEAK_MM, POINTS, bump, made_result


def with_views(result, ids=IDS):
    """Each patient has the mean CT and a dose at the peak. The last of ``ids`` is the worst."""
    voxel = np.rint(GRID.to_index(PEAK_MM)).astype(int)
    dose = np.where(POINTS[0] < -100, np.nan, 60 * bump(PEAK_MM))
    lung = result.structures["lung_left"].array
    view = views.make_view(
        views.cuts(result.template["ct"].array, voxel),
        views.cuts(dose, voxel),
        views.outlines_of("lung_left", lung, GRID, np.array(PEAK_MM)),
    )
    patients = [{"id": id, **view} for id in reversed(ids)]
    return replace(result, private={views.VIEWS: {"centre_mm": PEAK_MM, "patients": patients}})


def save_study(folder, further="late #1 effect"):
    """Two outcomes, of which the further one has a section's name and no finding."""
    first, second = with_views(made_result()), made_result("survival", found=False, column="event")
    first.summary["outcome"]["label"] = "Dry mouth"
    second.summary["outcome"]["name"] = further
    first.summary["other_outcomes"] = [further]
    first.write_files(folder)
    second.write_files(outcome_folder(folder, further))


def made_wall():
    """12 rows of 4 mm by 16 columns of 5 mm, with a peak in row 8 on the patient's left."""
    result, (rows, columns) = made_result(), np.mgrid[:12, :16]
    grid = Grid((12, 16, 1), np.array([[0, 5, 0, 0], [0, 0, 10, 0], [4, 0, 0, 2], [0, 0, 0, 1.0]]))
    t = 7 * np.exp(-((rows - 8) ** 2 + (columns - 4) ** 2) / 8)[..., None]
    p = np.ceil(200 * 0.05 ** (t / 3.5)) / 200
    maps = {name: p if name.startswith("p_") else t + 1 for name in result.maps} | {"t": t}
    regions = {name: (p <= 0.05) & ("less" not in name) for name in result.regions}
    surface = {"organ": "rectum", "method": "centreline", "rows": 12, "columns": 16, "fwhm_mm": 0}
    surface |= dict.fromkeys(["length_mm", "anchor", "mirrored"])
    result.summary.update(surface=surface, registration=None, robustness={"method": "tfce"})
    angles = columns.ravel() * np.pi / 8
    cells = {"row": rows.ravel(), "column": columns.ravel(), "z_mm": 4.0 * rows.ravel()}
    cells |= {"x_mm": 13 * np.sin(angles), "y_mm": 13 * np.cos(angles)}
    tables = {name: result.tables[name] for name in ("null_maxima", "group_dvhs")}
    clusters = result.tables["clusters"].head(1).assign(x_mm=20.0, y_mm=0.0, z_mm=34.0)
    return replace(
        result,
        maps={name: Volume(values.astype(np.float32), grid) for name, values in maps.items()},
        regions={name: Volume(mask, grid) for name, mask in regions.items()},
        template={},
        structures={},
        tables=tables | {"surface": pd.DataFrame(cells), "clusters": clusters},
    )
