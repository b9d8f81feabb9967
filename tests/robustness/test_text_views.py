"""Arrow's string views come unvalidated, so they are read only within their buffers."""

import numpy as np
import pandas as pd
import pyarrow as pa
from native_checks import alone
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from versions import needs

NAMES = ["", "short", "twelve bytes", "thirteen byte", "a name that is far too long to be inline"]
TEXTS, VALUES = NAMES * 40, np.tile(np.arange(5.0), 40)


def handed_back(views):
    model = make_pipeline(OneHotEncoder(), Ridge()).fit(pd.DataFrame({"name": TEXTS}), VALUES)
    ensemble, table = alone(model), pa.table({"name": views})
    ensemble.prediction_plan()
    assert_allclose(ensemble.predict(table), model.predict(pd.DataFrame({"name": views.to_pylist()})))
    (plan,) = ensemble.prediction_plan(table)
    assert plan.native and plan.step_plans[0].native
    return plan.step_plans[0].handed_back


def test_inline_and_long_texts_are_read_natively():
    needs(pa.table({}), pyarrow="20")
    assert handed_back(pa.array(TEXTS, pa.string_view())[3:]) == 0


def test_a_view_past_the_end_of_its_buffer_is_handed_back():
    needs(pa.table({}), pyarrow="20")
    # The memory behind the shortened buffer is still there, so pyarrow itself reads the text safely.
    nulls, views, text = pa.array(NAMES[-1:], pa.string_view()).buffers()
    damaged = pa.Array.from_buffers(pa.string_view(), 1, [nulls, views, text[: text.size - 1]])
    # pyarrow can take the rows of a dictionary, and not those of the views themselves.
    assert handed_back(pa.DictionaryArray.from_arrays([0], damaged, safe=False)) == 1
