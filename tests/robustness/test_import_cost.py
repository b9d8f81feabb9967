"""Nothing is imported before it is needed."""

import subprocess
import sys

OPTIONAL = {"catboost", "dask", "distributed", "lightgbm", "matplotlib", "polars", "xgboost"}


def packages_loaded_by(code):
    program = f"{code}\nimport sys; print(*sys.modules)"
    modules = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    return {module.partition(".")[0] for module in modules.split()}


def test_the_array_functions_need_only_numpy_and_threadpoolctl():
    loaded = packages_loaded_by(
        "import fastvote\n"
        "fastvote.combine_proba([[[0.5, 0.5]]])\n"
        "fastvote.combine_values([[1.0]])\n"
        "fastvote.combine_labels([['a']])"
    )
    others = packages_loaded_by("import numpy, threadpoolctl")
    assert loaded - others - sys.stdlib_module_names == {"fastvote"}


def test_the_estimators_load_no_optional_dependency():
    loaded = packages_loaded_by(
        "from fastvote import *\nVotingClassifier().fit([[0], [1], [2], [3]], [0, 0, 1, 1]).predict([[1]])"
    )
    assert "sklearn" in loaded
    assert loaded & OPTIONAL == set()
