import pandas as pd

from dosevox.study.prediction.measuring import Plan, measure_plans


def voxel_predictors(voxel, folders, sides=None, kept=()):
    """What a model's voxel section measures in each patient, and why any are refused."""
    plans = {id: Plan(folder, side=(sides or {}).get(id)) for id, folder in folders.items()}
    ((measured, refused),) = measure_plans(voxel, [plans], kept=kept)
    return pd.DataFrame([own.predictors for own in measured.values()], list(measured)), refused
