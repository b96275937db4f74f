"""The radiomics selection with its validation, beside scikit-learn, and its results on noise.

python benchmarks/selection.py [--cohorts N] [--large]
"""

import argparse
import time

import numpy as np
import pandas as pd
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline
from measure import peak_memory_mb, print_table, timed
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.feature_selection import SelectFromModel
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import dosevox as dv
from dosevox.ntcp.resampling.folds import stratified_folds


class CorrelationFilter(TransformerMixin, BaseEstimator):
    def fit(self, x, y):
        correlation = np.abs(np.corrcoef(x.T, y))
        self.kept_ = []
        for column in np.argsort(-correlation[-1, :-1]):
            if not (correlation[column, self.kept_] > 0.7).any():
                self.kept_.append(column)
        return self

    def transform(self, x):
        return x[:, self.kept_]


def cohort(patients=165, features=1130, *, effect=1.0, alike=5, seed=0):
    """Features in groups of ``alike`` that correlate at 0.8. Two groups drive the outcome."""
    rng = np.random.default_rng(seed)
    causes = rng.normal(size=(patients, features // alike))
    x = np.repeat(causes, alike, axis=1) + 0.5 * rng.normal(size=(patients, features))
    x[rng.random(x.shape) < 0.01] = np.nan
    y = 1.1 + effect * (causes[:, 0] + causes[:, 1]) + rng.logistic(size=patients) > 0
    return pd.DataFrame(x).add_prefix("f").copy().assign(dead=1 * y)


def ours(table, **options):
    options = {"bootstraps": 0, "repeats": 1, "n_jobs": 1} | options
    names = table.columns[:-1]
    return dv.develop_model(
        table, outcome="dead", candidates=names, selection="radiomics", **options
    )


def plain(table, folds, n_jobs):
    trees = GradientBoostingClassifier(random_state=0)
    pipeline = make_pipeline(
        SimpleImputer(strategy="median"),
        StandardScaler(),
        CorrelationFilter(),
        SelectFromModel(trees, max_features=6, threshold=-np.inf),
        SMOTE(random_state=0),
        LogisticRegression(),
    )
    x, y = table.iloc[:, :-1].to_numpy(), table.dead
    pipeline.fit(x, y)
    split = PredefinedSplit(folds)
    return cross_val_score(pipeline, x, y, cv=split, scoring="roc_auc", n_jobs=n_jobs).mean()


def speed():
    rows = []
    for name, alike, jobs in [("correlated", 5, 1), ("independent", 1, 1), ("independent", 1, -1)]:
        table = cohort(alike=alike)
        folds = stratified_folds(table.dead)
        clock = time.process_time if jobs == 1 else time.perf_counter
        with threadpool_limits(1):
            own, found = timed(
                lambda t=table, f=folds, j=jobs: ours(t, folds=f, n_jobs=j), repeats=2, clock=clock
            )
            peer, auc = timed(lambda t=table, f=folds, j=jobs: plain(t, f, j), clock=clock)
        rows.append(
            {"165 × 1,130 features": name, "Threads": "all" if jobs < 0 else 1}
            | {"dosevox s": own, "scikit-learn s": peer, "Ratio": peer / own}
            | {"Our AUC": found.auc_validated, "Its AUC": auc}
        )
    print_table(rows)


def scale(large):
    rows = []
    sizes = [(165, 1130, 100), *[(1650, 1130, 0), (165, 11300, 0)] * large]
    for patients, features, bootstraps in sizes:
        table = cohort(patients, features)
        with threadpool_limits(1):
            seconds, _ = timed(lambda t=table, b=bootstraps: ours(t, bootstraps=b))
        rows.append(
            {"Patients": patients, "Features": features, "Resamples beside 5 folds": bootstraps}
            | {"CPU s": seconds, "Peak MB so far": peak_memory_mb()}
        )
    print_table(rows)


def noise(cohorts):
    tables = (cohort(effect=0, alike=1, seed=seed) for seed in range(cohorts))
    found = [ours(table, bootstraps=5, seed=seed) for seed, table in enumerate(tables)]
    figures = {
        f"AUC, {kind.replace('_', ' ')}": [getattr(one, f"auc_{kind}") for one in found]
        for kind in ("apparent", "cross_validated", "out_of_bag")
    }
    rng, scores = np.random.default_rng(0), []
    for _ in range(20 * cohorts):
        table = pd.DataFrame(rng.normal(size=(100, 3)), columns=list("abc"))
        table = table.assign(time=rng.exponential(size=100), event=rng.random(100) < 0.7)
        cox = dv.analyse_survival(table, time="time", event="event", predictors=list("abc"))
        p = cox.summary()["validation"]["risk_groups"]["log_rank"]["p"]
        plain_p = dv.log_rank(table.time, table.event, cox.risk_groups).p
        scores.append((cox.c_index_validated, p < 0.05, plain_p < 0.05))
    names = (
        "Cox, 100 × 3: validated C-index",
        "Held-out risk groups: share with p under 0.05",
        "The same, without halving the statistic",
    )
    figures |= dict(zip(names, np.transpose(scores), strict=True))
    print_table(
        [
            {"On noise": name, "Cohorts": len(values), "Mean": float(np.mean(values))}
            | {"Standard error": float(np.std(values) / np.sqrt(len(values)))}
            for name, values in figures.items()
        ]
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cohorts", type=int, default=30, help="how many cohorts of noise")
    parser.add_argument(
        "--large", action="store_true", help="add ten times the patients and features"
    )
    arguments = parser.parse_args()
    speed()
    scale(arguments.large)
    noise(arguments.cohorts)
