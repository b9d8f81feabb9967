"""A row's answer depends on the ensemble and the row: not on earlier calls, on looks, or on the route."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from random_tables import held_as, pick, random_frame
from random_votes import FORMS, random_ensemble
from sklearn.utils import estimator_html_repr
from versions import takes_frames_of

pytestmark = pytest.mark.filterwarnings("ignore")

LOOKS = [
    repr,
    estimator_html_repr,
    pickle.dumps,
    lambda ours: ours.get_params(),
    lambda ours: ours.prediction_plan(),
    lambda ours: hasattr(ours, "estimators_") and hasattr(ours, "preprocessor_"),
]


@pytest.mark.parametrize(
    "seed", [*range(6), *(pytest.param(n, marks=pytest.mark.soak) for n in range(6, 600))]
)
def test_every_answer_is_a_first_calls_and_has_the_labels_of_own_code(seed):
    rng = np.random.default_rng(seed)
    library = pick(rng, ["pandas", "pandas", "categories"])
    ours = random_ensemble(rng, held_as(library, random_frame(rng, 250, gaps=True), rng))
    saved, frame = pickle.dumps(ours), random_frame(rng, 4500, gaps=True, unseen=True)
    own_code = pickle.loads(saved).set_params(native=False)
    classifies = hasattr(ours, "classes_")
    forms = [name for name, form in FORMS.items() if name == "records" or takes_frames_of(type(form(frame)))]
    for _ in range(8):
        start, size = rng.integers(300), pick(rng, [1, 1, 7, 7, 300, len(frame)])
        rows, form = frame[start : start + size], pick(rng, forms)
        X = FORMS[form](rows)
        for method in ["predict", "transform", *["predict_proba"] * classifies]:
            answer = getattr(ours, method)(X)
            assert_array_equal(answer, getattr(pickle.loads(saved), method)(X), strict=True)
            if classifies and method == "predict":
                assert_array_equal(answer, own_code.predict(X))
            else:
                assert_allclose(answer, getattr(own_code, method)(X), rtol=1e-5, atol=1e-5)
        if classifies and ours.tie_break == "first":
            assert_array_equal(ours.predict(X), ours.classes_[answer.argmax(axis=1)])
        if form == "records":
            assert_allclose(ours.transform(X), own_code.transform(rows), rtol=1e-5, atol=1e-5)
        pick(rng, [*LOOKS, lambda ours, X=X: ours.prediction_plan(X)])(ours)
    assert not any(member.shared for member in ours.prediction_plan())
