"""How often the check for values in another unit stops a sound column, and catches a wrong one."""

import numpy as np

from dosevox.clinical.stray_values import stray_rows

COLUMNS = {
    "heart_Dmean": lambda r, n: r.uniform(2, 40, n),
    "thyroid_Dmean": lambda r, n: np.where(r.random(n) < 0.08, 40, 1) * r.lognormal(-0.3, 0.3, n),
    "lens_Dmax": lambda r, n: r.lognormal(0, 1.2, n),
    "rectum_V70Gy": lambda r, n: (r.gamma(0.5, 6, n) * (r.random(n) < 0.5)).round(2),
    "lung_V5Gy": lambda r, n: 100 * r.beta(3, 2, n),
    "lung_V20Gy": lambda r, n: r.normal(25, 8, n).clip(0.1),
    "gtv_volume": lambda r, n: r.lognormal(3.5, 1.2, n),
    "pack_years": lambda r, n: (r.gamma(1.5, 20, n) * (r.random(n) < 0.7)).round(),
    "nodes": lambda r, n: r.negative_binomial(0.4, 0.15, n).astype(float),
    "age": lambda r, n: r.normal(65, 10, n).round(),
    "height": lambda r, n: r.normal(172, 9, n).round(),
    "months": lambda r, n: np.minimum(r.exponential(30, n), 60).round(1),
    "lognormal_2": lambda r, n: r.lognormal(0, 2, n),
    "pareto_1": lambda r, n: 1 + r.pareto(1, n),
    "student_2": lambda r, n: r.standard_t(2, n),
}


def main(columns: int = 1000) -> None:
    rng = np.random.default_rng(0)
    print(f"Of {columns} columns: false alarms | one value times 100 caught | times 1/100 caught")
    for name, draw in COLUMNS.items():
        cells = []
        for patients in (12, 30, 80, 500):
            counts = np.zeros(3)
            for _ in range(columns):
                values = draw(rng, patients)
                counts[0] += stray_rows(name, values).any()
                row = np.flatnonzero(values)[:1]
                for place, factor in ((1, 100), (2, 0.01)):
                    wrong = values.copy()
                    wrong[row] *= factor
                    counts[place] += stray_rows(name, wrong)[row].any()
            cells.append("n={}: {:5.1%}|{:4.0%}|{:4.0%}".format(patients, *counts / columns))
        print(f"{name:14}", *cells, sep="  ")


if __name__ == "__main__":
    main()
