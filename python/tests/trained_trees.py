"""Trains small models with XGBoost and LightGBM. Each comes with its library's `predict`."""

import numpy as np
import pytest

CATEGORICAL = 4
"""The last of the five features."""


def training_rows(count=600):
    random = np.random.default_rng(1)
    x = random.standard_normal((count, 5))
    x[:, 1], x[:, CATEGORICAL] = random.integers(-2, 3, count) / 10, random.integers(40, size=count)
    y = x[:, 0] + 2 * (x[:, 1] == 0) + np.sin(3 * x[:, 2]) + 2 * (x[:, CATEGORICAL] % 3 == 0)
    x[:, 2:][random.random((count, 3)) < 0.1] = np.nan
    return x, y + 2 * np.isnan(x[:, 3]) + 3 * x[:, 1]


def labels_for(objective, y):
    if "multi" in objective:
        return np.digitize(y, [0.5, 2])
    is_binary = any(word in objective for word in ("binary", "entropy"))
    return y > 1 if is_binary else abs(y) if "poisson" in objective else y


def train_xgboost(path, objective, rounds=6, targets=1, form="ubj", **parameters):
    xgboost = pytest.importorskip("xgboost")
    x, y = training_rows()
    labels = labels_for(objective, y) if targets == 1 else np.outer(y, range(1, targets + 1))
    data = xgboost.DMatrix(x, labels, feature_types=[*"qqqqc"], enable_categorical=True, nthread=1)
    parameters |= {"num_class": 3} if "multi" in objective else {}
    booster = xgboost.train({"objective": objective, "nthread": 1, **parameters}, data, rounds)
    path.write_bytes(booster.save_raw(form))
    splits = (line for tree in booster.get_dump() for line in tree.splitlines() if "<" in line)
    thresholds = [float(line.split("<")[1].split("]")[0]) for line in splits]
    return booster.inplace_predict, thresholds


def train_lightgbm(path, objective, rounds=6, **parameters):
    lightgbm = pytest.importorskip("lightgbm")
    x, y = training_rows()
    data = lightgbm.Dataset(x, labels_for(objective, y), categorical_feature=[CATEGORICAL])
    parameters |= {"num_class": 3} if "multi" in objective else {}
    parameters |= {"verbose": -1, "num_threads": 1, "min_data_per_group": 5, "min_data": 5}
    booster = lightgbm.train({"objective": objective, **parameters}, data, rounds)
    booster.save_model(path)
    lines = (one for one in path.read_text().splitlines() if one.startswith("threshold="))
    thresholds = [float(one) for line in lines for one in line.partition("=")[2].split()]
    return lambda rows: booster.predict(rows, num_threads=1), thresholds


def hard_rows(thresholds, count=400):
    """They lie on the thresholds and beside them, and have special values and odd categories."""
    random, tiny = np.random.default_rng(2), np.float32(1e-35)
    with np.errstate(over="ignore"):
        on = np.float32([*thresholds, 0, tiny, -tiny])
    values = np.concatenate([on, *(np.nextafter(on, end) for end in np.float32([-np.inf, np.inf]))])
    rows = random.choice(values, (count, 5))
    rows[:, CATEGORICAL] = random.integers(-2, 90, count) / 2
    special = np.float32([np.nan, np.inf, -np.inf, 0, -0.0, -0.5, tiny, -tiny, 3e9])
    return np.where(random.random(rows.shape) < 0.3, random.choice(special, rows.shape), rows)
