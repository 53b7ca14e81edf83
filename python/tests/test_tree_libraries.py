"""Models that XGBoost, LightGBM and scikit-learn have trained, against those libraries."""

import codecs
import json
import re
import sys

import numpy as np
import pytest
import vigil
from interpreter import lowered, run
from ml_nodes import interpreted
from trained_trees import hard_rows, train_lightgbm, train_xgboost, training_rows
from vigil.__main__ import main
from vigil.models import tree_predictors
from vigil.models.frontend.reading import open_model

pytest.importorskip("treelite")

CASES = [
    (train_xgboost, "reg:squarederror", {"form": "json"}),
    (train_xgboost, "reg:squarederror", {"targets": 2}),
    (train_xgboost, "reg:squarederror", {"targets": 3, "multi_strategy": "multi_output_tree"}),
    (train_xgboost, "reg:squarederror", {"num_parallel_tree": 3, "subsample": 0.7}),
    (train_xgboost, "reg:squarederror", {"rate_drop": 0.5}),
    (train_xgboost, "reg:quantileerror", {"quantile_alpha": [0.4, 0.5, 0.6]}),
    (train_xgboost, "binary:logistic", {}),
    (train_xgboost, "binary:logitraw", {}),
    (train_xgboost, "binary:hinge", {}),
    (train_xgboost, "count:poisson", {}),
    (train_xgboost, "multi:softprob", {}),
    (train_xgboost, "multi:softmax", {}),
    (train_xgboost, "multi:softmax", {"form": "json"}),
    (train_lightgbm, "regression", {}),
    (train_lightgbm, "regression", {"zero_as_missing": True}),
    (train_lightgbm, "regression", {"use_missing": False, "reg_sqrt": True}),
    (train_lightgbm, "regression", {"min_gain_to_split": 1e9}),
    (train_lightgbm, "binary", {"sigmoid": 0.7}),
    (train_lightgbm, "poisson", {}),
    (train_lightgbm, "cross_entropy_lambda", {}),
    (train_lightgbm, "multiclass", {"boosting": "rf", "bagging_freq": 1, "subsample": 0.7}),
    (train_lightgbm, "multiclassova", {}),
]


@pytest.fixture
def path(tmp_path):
    """The content tells the format, and the suffix does not."""
    return tmp_path / "model.onnx"


def assert_close(got, wanted):
    assert got.shape == wanted.shape
    np.testing.assert_allclose(got, wanted, 1e-5, 1e-5)


@pytest.mark.parametrize(("train", "objective", "parameters"), CASES)
def test_the_answers_are_those_of_the_library(path, train, objective, parameters):
    predict, thresholds = train(path, objective, **parameters)
    rows = hard_rows(thresholds)
    assert_close(answers(path, rows), predict(rows))


@pytest.mark.parametrize(
    ("train", "objective", "parameters"),
    [(train_xgboost, "multi:softprob", {}), (train_lightgbm, "binary", {"zero_as_missing": True})],
)
def test_a_compiled_model_agrees_before_and_after_an_update(
    device, path, train, objective, parameters
):
    train(path, objective, **parameters)
    with vigil.load(path, device=device) as model:
        for rounds in 6, 9:
            predict, thresholds = train(path, objective, rounds, **parameters)
            model.update(path) if rounds > 6 else None
            rows = hard_rows(thresholds)
            assert_close(model.map(rows[:, None])[:, 0], predict(rows))
            assert_close(model(rows[0]), predict(rows[:1]))
        train(path, "count:poisson" if train is train_xgboost else "poisson")
        with pytest.raises(vigil.ModelError, match="keep its features, outputs, objective"):
            model.update(path)


def answers(path, rows):
    return run(lowered(path, {"input": rows.shape}), [rows])[0][0]


@pytest.mark.parametrize("form", ["json", "ubj"])
def test_xgboost_may_be_trained_on_a_data_frame(tmp_path, form):
    pandas, xgboost = pytest.importorskip("pandas"), pytest.importorskip("xgboost")
    x, y = training_rows()
    cities = pandas.Categorical(np.array(["Oslo", "Rom", "Bern"])[np.digitize(y, [0, 2])])
    frame = pandas.DataFrame({"größe": x[:, 0], "city": cities})
    trained = xgboost.XGBRegressor(n_estimators=4, enable_categorical=True, n_jobs=1).fit(frame, y)
    trained.save_model(path := tmp_path / f"model.{form}")
    rows = np.float32([x[:, 0], cities.codes]).T
    assert_close(answers(path, rows), trained.predict(frame))


@pytest.mark.parametrize(
    ("form", "parameters"),
    [("json", {"num_parallel_tree": 2}), ("ubj", {"multi_strategy": "multi_output_tree"})],
)
def test_early_stopping_counts_as_in_what_saved_the_file(tmp_path, form, parameters):
    xgboost = pytest.importorskip("xgboost")
    x, y = training_rows()
    x, y, path = x.astype(np.float32), np.digitize(y, [0.5, 2]), tmp_path / f"model.{form}"
    trained = xgboost.XGBClassifier(early_stopping_rounds=3, eta=1, n_jobs=1, **parameters)
    trained.fit(x[:300], y[:300], eval_set=[(x[300:], y[300:])], verbose=False).save_model(path)
    assert_close(answers(path, x), trained.predict_proba(x))
    library = tree_predictors.reference_for(open_model(path).trees)
    assert_close(library(x)[0], trained.predict_proba(x))
    trained.get_booster().save_model(path)
    assert_close(answers(path, x), trained.get_booster().inplace_predict(x))


@pytest.mark.parametrize(
    ("train", "given"),
    [(train_xgboost, {"objective": "count:poisson", "form": "json"}), (train_lightgbm, {})],
)
def test_a_byte_order_mark_and_other_line_ends_change_nothing(path, train, given):
    predict, thresholds = train(path, **({"objective": "regression"} | given))
    path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n"))
    rows = hard_rows(thresholds)
    assert_close(answers(path, rows), predict(rows))
    assert_close(tree_predictors.reference_for(open_model(path).trees)(rows)[0], predict(rows))


def refusal(path, data):
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    with pytest.raises(vigil.ModelError) as refused:
        lowered(path)
    return str(refused.value)


def test_a_damaged_file_of_lightgbm_is_refused(path):
    train_lightgbm(path, "regression")
    text = path.read_text()
    for pattern, replacement, cause in [
        (r"left_child=\S+", "left_child=0", "a cycle"),
        (r"right_child=\S+", "right_child=900", "out of range"),
        (r"split_feature=\d+", "split_feature=5", "a feature that is out of range"),
        (r"(?s)Tree=3.*", "", "cut off"),
        (r"leaf_value=.*", "leaf_value=1", "cut off"),
        (r"cat_boundaries=0 \d+", "cat_boundaries=0 9000", "categories are cut off"),
        (r"is_linear=0", "is_linear=1", "linear_tree"),
    ]:
        assert cause in refusal(path, re.sub(pattern, replacement, text, count=1)), pattern


def test_a_damaged_file_of_xgboost_is_refused(path):
    train_xgboost(path, "reg:squarederror")
    assert "cut off" in refusal(path, path.read_bytes()[:3000])
    train_xgboost(path, "reg:squarederror", form="json")
    text = path.read_text()
    assert "cut off" in refusal(path, text[:3000])
    for field, value, cause in [
        ("left_children", 0, "a cycle"),
        ("right_children", 900, "a child that is out of range"),
        ("split_indices", 5, "the feature 5, which is out of range"),
    ]:
        model = json.loads(text)
        model["learner"]["gradient_booster"]["model"]["trees"][0][field][1] = value
        assert cause in refusal(path, json.dumps(model)), field


def test_other_files_of_these_libraries_are_named(path):
    assert "a dump cannot be loaded" in refusal(path, '{"name": "tree", "tree_info": []}')
    train_xgboost(path, "reg:squarederror", form="json")
    text = path.read_text()
    assert "gblinear" in refusal(path, text.replace('"gbtree"', '"gblinear"'))
    assert "know its objective" in refusal(path, text.replace("reg:squarederror", "reg:other"))


def test_without_treelite_the_message_names_the_extra(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "treelite", None)
    assert "pip install 'vigil-cuda[trees]'" in refusal(path, '{"learner": {}}')


def test_the_commands_compare_with_the_library_or_treelite(device, path, capsys, monkeypatch):
    train_xgboost(path, "multi:softmax", rounds=2)
    given = [str(path), "--device", str(device), "--max-batch", "1"]
    assert main(["check", *given, "--steps", "20"]) == 0
    assert "differs from XGBoost" in capsys.readouterr().out
    monkeypatch.setattr(tree_predictors, "find_spec", lambda name: None)
    assert main(["bench", *given, "--rounds", "1"]) == 0
    assert "\ntreelite, " in capsys.readouterr().out
    assert main(["export", str(path), str(path.parent)]) == 0
    assert "vigil::forest<" in (path.parent / "model.cu").read_text()


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("kind", ["RandomForest", "GradientBoosting", "linear", "MLP"])
@pytest.mark.filterwarnings("ignore:.*converge")
def test_a_pipeline_of_scikit_learn(kind, classes):
    to_onnx = pytest.importorskip("skl2onnx").to_onnx
    from sklearn import ensemble, impute, linear_model, neural_network, pipeline, preprocessing

    x, y = training_rows(200)
    x, role = x.astype(np.float32), "Classifier" if classes else "Regressor"
    y = np.array(["low", "high", "top"])[np.digitize(y, [0.5, 2][: classes - 1])] if classes else y
    steps, rows = [impute.SimpleImputer(), preprocessing.StandardScaler()], x
    if kind == "linear":
        steps.append(linear_model.LogisticRegression() if classes else linear_model.Ridge())
    elif kind == "MLP":
        steps.append(
            getattr(neural_network, kind + role)(hidden_layer_sizes=[4], max_iter=5, random_state=1)
        )
    else:
        # skl2onnx does not export which way a NaN goes, so the pipeline replaces them.
        last = getattr(ensemble, kind + role)(n_estimators=5, max_depth=4, random_state=1)
        steps = [steps[0], last]
    model = pipeline.make_pipeline(*steps).fit(x, y)
    if hasattr(model[-1], "estimators_"):
        rows = hard_rows([t for one in np.ravel(last.estimators_) for t in one.tree_.threshold])
        # scikit-learn refuses infinities.
        rows = np.where(abs(rows) > 1e30, np.float32(1e30), rows)
    answers = interpreted(to_onnx(model, x[:1]), rows)
    if classes:
        assert_close(answers[1], model.predict_proba(rows))
        assert np.array_equal(model.classes_[answers[0]], model.predict(rows))
    else:
        assert_close(answers[0][:, 0], model.predict(rows))
