"""To scikit-learn's own voting ensembles."""

import math
from copy import deepcopy
from fractions import Fraction
from typing import Any

import numpy as np
from sklearn import ensemble as sklearn_ensembles
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import LabelEncoder
from sklearn.utils import Bunch

from .._compile.operations import Temper
from .._members.calling import Member
from .._members.columns import Columns, count_outputs, own_columns
from .._members.labels import are_codes
from .._members.libraries import ClassKey, is_from
from .._members.outputs import own_classes
from .._members.preprocessing import PREPROCESSOR
from .._members.registry import exact_class, is_plain_wrapper
from .._members.wrappers import fresh_copy, opened, thawed, unwrapped

_VOTING = {"average": "soft", "majority": "hard"}
_PLAIN_CLASSIFIERS = """
    BaggingClassifier BernoulliNB CategoricalNB ComplementNB DecisionTreeClassifier
    ExtraTreeClassifier ExtraTreesClassifier GaussianNB GradientBoostingClassifier
    HistGradientBoostingClassifier KNeighborsClassifier LinearDiscriminantAnalysis LinearSVC
    LogisticRegression LogisticRegressionCV MultinomialNB NearestCentroid NuSVC Perceptron
    QuadraticDiscriminantAnalysis RandomForestClassifier SGDClassifier SVC
"""
# The classifiers that are verified to predict codes once these parts have codes for their `classes_`.
_HOLDERS_OF_LABELS: dict[ClassKey | None, Any] = {
    **{("sklearn", name): lambda model: [model] for name in _PLAIN_CLASSIFIERS.split()},
    **{
        ("sklearn", name): lambda model: [model, model._label_binarizer]
        for name in ("MLPClassifier", "RidgeClassifier", "RidgeClassifierCV")
    },
    ("sklearn", "VotingClassifier"): lambda model: [model, model.le_],
    ("lightgbm", "LGBMClassifier"): lambda model: [model, model._le],
}


def to_sklearn(ours: Any) -> Any:
    voters, preprocessor, settings = ours._voters(), ours._preprocessor(), ours._settings()
    _check_settings(settings, ours._n_outputs or count_outputs(voters[0].estimator))
    classes, hard = settings.classes and settings.classes[0], settings.rule == "majority"
    members = {}
    for member in voters:
        if preprocessor is None and own_columns(member.estimator, Columns.of(ours)):
            raise _in_the_way(f"member {member.name!r} was trained on other columns than the rest")
        if classes is not None:
            _check_classifier(member, classes, hard)
        plain = _without_wrappers(deepcopy(member.estimator))
        if classes is not None and not _put_on_codes(plain) and hard:
            raise _in_the_way(
                f"member {member.name!r} predicts labels, where a hard vote needs the integer codes 0 to K-1",
                "fit on those codes",
            )
        members[member.name] = plain
    specs = [
        (name, FrozenEstimator(each) if isinstance(voter.estimator, FrozenEstimator) else fresh_copy(each))
        for voter, (name, each) in zip(voters, members.items())
    ]
    weights = np.array([member.weight for member in voters], float)
    if classes is None:
        theirs = sklearn_ensembles.VotingRegressor(specs, weights=weights)
    else:
        # skl2onnx takes only an array of weights, and no flat transform.
        theirs = sklearn_ensembles.VotingClassifier(
            specs,
            voting=_VOTING[settings.rule],
            weights=_whole(weights) if hard else weights,
            flatten_transform=False,
        )
        theirs.le_ = LabelEncoder()
        theirs.classes_ = theirs.le_.classes_ = classes.copy()
    theirs.estimators_, theirs.named_estimators_ = list(members.values()), Bunch(**members)
    if preprocessor is not None:
        return Pipeline([(PREPROCESSOR, deepcopy(thawed(preprocessor.estimator))), ("vote", theirs)])
    if hasattr(ours, "feature_names_in_"):
        theirs.feature_names_in_ = ours.feature_names_in_.copy()
    return theirs


def _in_the_way(what: str, remedy: str = "") -> ValueError:
    return ValueError(f"scikit-learn cannot express this ensemble: {what}" + f"; {remedy}" * bool(remedy))


def _check_settings(settings: Any, outputs: int) -> None:
    if settings.rule not in _VOTING:
        raise _in_the_way(f"it has no combination_rule={settings.rule!r}")
    if (len(settings.classes) if settings.classes else outputs) > 1:
        raise _in_the_way("it predicts only one output")
    if settings.rule == "majority" and settings.tie_break != "first":
        raise _in_the_way(f"it has no tie_break={settings.tie_break!r}")
    # A hard vote gives only labels, which these do not change.
    if settings.rule == "average" and settings.temper != Temper():
        raise _in_the_way(
            "it has no smoothing={:g} and temperature={:g}".format(*settings.temper),
            "set_params(temperature=1, smoothing=0), on a search's best_estimator_, keeps every label",
        )


def _check_classifier(member: Member, classes: np.ndarray, hard: bool) -> None:
    own = own_classes(member.estimator)
    if own is None or own[0].tolist() != classes.tolist():
        raise _in_the_way(f"the classes_ of member {member.name!r} are not the ensemble's, in that order")
    if not hard and not hasattr(member.estimator, "predict_proba"):
        raise _in_the_way(f"member {member.name!r} has no predict_proba, which a soft vote needs")
    if hard and len(classes) > 2 and is_from(unwrapped(member.estimator)[1], "catboost"):
        raise _in_the_way(f"member {member.name!r} predicts a column of labels, which a hard vote refuses")


def _without_wrappers(model: Any) -> Any:
    """Takes off the wrappers that other tools may not know. The classes keep their order, not their names."""
    key, inner = exact_class(model), (inside := opened(model)) and inside.inner
    if key is not None and key[1] != "Pipeline" and is_plain_wrapper(model):
        return _without_wrappers(inner)
    if key == ("fastvote", "EncodedLabels") and are_codes(
        codes := np.asarray(getattr(inner, "classes_", [1]))
    ):
        return _without_wrappers(inner) if len(codes) == len(model.classes_) else model
    if key == ("sklearn", "Pipeline"):
        model.steps = [*model.steps[:-1], (model.steps[-1][0], _without_wrappers(inner))]
    elif key is not None and key[0] == "fastvote" and hasattr(model, "to_sklearn"):
        return model.to_sklearn()
    return model


def _put_on_codes(model: Any) -> bool:
    """scikit-learn fits its members on codes. Returns whether this one now predicts them."""
    while is_from(model, "sklearn", "Pipeline") and (inside := opened(model)):
        model = inside.inner
    # A hard vote counts with `bincount`, which takes no floats, even whole ones.
    if are_codes(own := np.asarray(model.classes_)) and np.can_cast(own.dtype, np.intp):
        return True
    if (holders := _HOLDERS_OF_LABELS.get(exact_class(model))) is None:
        return False
    codes = np.arange(len(model.classes_))
    for holder in holders(model):
        # LightGBM's `classes_` is a property, over `_classes`.
        vars(holder).update({name: codes for name in ("classes_", "_classes") if name in vars(holder)})
    return True


def _whole(weights: np.ndarray) -> np.ndarray:
    """Whole numbers in the same proportions, if there are any, so that 0.1 + 0.2 ties with 0.3 there too."""
    shares = weights / weights.max()
    fractions = [Fraction(share).limit_denominator(10**5) for share in shares]
    scale = math.lcm(*(each.denominator for each in fractions))
    if scale > 2**40 or not np.allclose(np.array(fractions, float), shares, rtol=1e-13, atol=0):
        return weights
    return np.array([float(each * scale) for each in fractions])
