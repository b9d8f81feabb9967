"""Other ways to run the members of one of scikit-learn's fitted voting ensembles."""

import copy
from functools import cache

import joblib
import numpy as np
import onnxruntime
import skl2onnx
from lightgbm import LGBMClassifier, LGBMRegressor
from onnxmltools.convert.lightgbm.operator_converters.LightGbm import convert_lightgbm
from onnxmltools.convert.xgboost.operator_converters.XGBoost import convert_xgboost
from skl2onnx.common.data_types import FloatTensorType, StringTensorType
from skl2onnx.common.shape_calculator import (
    calculate_linear_classifier_output_shapes,
    calculate_linear_regressor_output_shapes,
)
from sklearn.base import is_classifier
from workloads import on_disk, workload
from xgboost import XGBClassifier

# ONNX Runtime is quickest on blocks that stay in cache.
ONNX_ROWS = 4096
OPSETS = {"": 17, "ai.onnx.ml": 3}

for booster, converter in ((LGBMClassifier, convert_lightgbm), (XGBClassifier, convert_xgboost)):
    skl2onnx.update_registered_converter(
        booster,
        booster.__name__,
        calculate_linear_classifier_output_shapes,
        converter,
        options={"nocl": [True, False], "zipmap": [True, False]},
    )
skl2onnx.update_registered_converter(
    LGBMRegressor,
    "LGBMRegressor",
    calculate_linear_regressor_output_shapes,
    convert_lightgbm,
    options={"split": None},
)


def with_threaded_forests(ensemble):
    """A copy that shares the trees, or None if there is no forest."""
    members = [
        copy.copy(member).set_params(n_jobs=-1) if hasattr(member, "bootstrap") else member
        for member in ensemble.estimators_
    ]
    if members == ensemble.estimators_:
        return None
    threaded = copy.copy(ensemble)
    threaded.estimators_ = members
    return threaded


@cache
def onnx_runtime(name):
    ensemble = workload(name).theirs
    session = _session(_as_onnx(name, workload(name).fit_seconds), joblib.cpu_count())
    wanted = [session.get_outputs()[-1].name]
    column = slice(None) if is_classifier(ensemble) else 0

    def predict(X):
        if len(X) > ONNX_ROWS:
            return np.concatenate([predict(X[at : at + ONNX_ROWS]) for at in range(0, len(X), ONNX_ROWS)])
        return session.run(wanted, {"X": X.astype(np.float32)})[0][:, column]

    return predict


@on_disk
def _as_onnx(name, fit_seconds):
    """`fit_seconds` only tells the cache one fit from another."""
    ensemble = workload(name).theirs
    return skl2onnx.to_onnx(
        ensemble,
        np.zeros((1, ensemble.n_features_in_), np.float32),
        options={"zipmap": False} if is_classifier(ensemble) else None,
        target_opset=OPSETS,
    ).SerializeToString()


def onnx_runtime_on_records(pipeline, row):
    """It takes an array for each column, so making those of a record is part of its call."""
    pipeline, numbers = copy.deepcopy(pipeline), set(row.select_dtypes("number"))
    # Its imputer of text knows a gap only as an empty string.
    pipeline[0].transformers_[1][1][0].missing_values = ""
    inputs = [(name, (FloatTensorType if name in numbers else StringTensorType)([None, 1])) for name in row]
    options = {"zipmap": False} if is_classifier(pipeline) else None
    session = _session(
        skl2onnx.convert_sklearn(
            pipeline, initial_types=inputs, options=options, target_opset=OPSETS
        ).SerializeToString(),
        1,
    )
    wanted, types = (
        [session.get_outputs()[-1].name],
        {name: np.float32 if name in numbers else object for name in row},
    )
    column = slice(None) if is_classifier(pipeline) else 0
    return lambda record: session.run(
        wanted, {name: np.array([[record[name]]], own) for name, own in types.items()}
    )[0][:, column]


def _session(model, threads):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def onedal(ensemble, X):
    """Runs the two boosters alone. The last member is computed beforehand, only so that answers compare."""
    from daal4py.mb import convert_model  # x86-64 Linux only

    first, second = map(convert_model, ensemble.estimators_[:2])
    last = ensemble.estimators_[2].predict_proba(X)
    return lambda: (first.predict_proba(X) + second.predict_proba(X) + last) / 3
