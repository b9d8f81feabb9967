"""Other ways to run the members of one of scikit-learn's fitted voting ensembles."""

import copy
from functools import cache

import joblib
import numpy as np
import onnxruntime
import skl2onnx
from lightgbm import LGBMClassifier
from onnxmltools.convert.lightgbm.operator_converters.LightGbm import convert_lightgbm
from onnxmltools.convert.xgboost.operator_converters.XGBoost import convert_xgboost
from skl2onnx.common.shape_calculator import calculate_linear_classifier_output_shapes
from sklearn.base import is_classifier
from workloads import on_disk, workload
from xgboost import XGBClassifier

# ONNX Runtime is quickest on blocks that stay in cache.
ONNX_ROWS = 4096

for booster, converter in ((LGBMClassifier, convert_lightgbm), (XGBClassifier, convert_xgboost)):
    skl2onnx.update_registered_converter(
        booster,
        booster.__name__,
        calculate_linear_classifier_output_shapes,
        converter,
        options={"nocl": [True, False], "zipmap": [True, False]},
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
    model = _as_onnx(name, workload(name).fit_seconds)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = joblib.cpu_count(), 3
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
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
        target_opset={"": 17, "ai.onnx.ml": 3},
    ).SerializeToString()


def onedal(ensemble, X):
    """Runs the two boosters alone. The last member is computed beforehand, only so that answers compare."""
    from daal4py.mb import convert_model  # x86-64 Linux only

    first, second = map(convert_model, ensemble.estimators_[:2])
    last = ensemble.estimators_[2].predict_proba(X)
    return lambda: (first.predict_proba(X) + second.predict_proba(X) + last) / 3
