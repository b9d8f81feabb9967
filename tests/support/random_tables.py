"""Seeded frames as people hold them, and ColumnTransformers over them."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from sklearn import preprocessing as steps
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.feature_selection import SelectKBest, VarianceThreshold, f_regression
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline, make_union

NAMES = [
    "Zürich",
    "zurich",
    "",
    " Lyon",
    "Lyon",
    "São Paulo",
    "東京",
    "a name longer than any that fits in a view",
    "7",
]
NUMBERS, TEXTS, CODES = ["age", "income", "visits", "score"], ["city", "plan"], ["floor", "member"]
LIBRARIES = [
    "pandas",
    "objects",
    "categories",
    "nullable",
    "arrow dtypes",
    "polars",
    "polars categories",
    "pyarrow",
]


def pick(rng, options):
    return options[rng.integers(len(options))]


def random_frame(rng, rows, *, gaps, unseen=False):
    names = NAMES + ["Paris", "zürich"] * unseen
    shares = np.arange(len(names), 0, -1.0) ** 2
    frame = pd.DataFrame(
        {
            "age": rng.normal(40, 12, rows),
            "city": rng.choice(np.array(names, object), rows, p=shares / shares.sum()),
            "income": rng.lognormal(10, 1, rows),
            "visits": rng.poisson(3, rows),
            "plan": rng.choice(np.array(["free", "pro", "team", "new"][: 3 + unseen], object), rows),
            "score": rng.random(rows).round(1),
            "floor": rng.integers(-1, 4 + unseen, rows),
            "member": rng.random(rows) < 0.4,
        }
    )
    for name in ("age", "score", "city") if gaps else ():
        frame[name] = frame[name].mask(rng.random(rows) < 0.1)
    return frame


def held_as(library, frame, rng):
    """The same values in another library or in other types, in chunks or with a shuffled index."""
    frame = frame.set_axis(rng.permutation(len(frame)))
    if library == "objects":
        gap = pick(rng, [None, np.nan])
        return frame.assign(
            **{name: frame[name].astype(object).where(frame[name].notna(), gap) for name in TEXTS}
        )
    if library == "categories":
        shuffled = {
            name: rng.permutation(frame[name].dropna().unique().tolist()).tolist()
            for name in (*TEXTS, "floor")
        }
        return frame.astype({name: pd.CategoricalDtype(own) for name, own in shuffled.items()})
    if library == "nullable":
        return frame.astype(
            {"age": "Float64", "visits": "Int64", "floor": "Int32", "member": "boolean", "plan": "string"}
        )
    if library == "pandas":
        return frame
    table = pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()
    cut = rng.integers(len(frame) + 1)
    table = pa.concat_tables([table[:cut], table[cut:]])
    if library == "arrow dtypes":
        return table.to_pandas(types_mapper=pd.ArrowDtype)
    if library == "pyarrow":
        return table.set_column(4, "plan", table["plan"].dictionary_encode())
    frame = pl.from_arrow(table, rechunk=False)
    if library == "polars":
        return frame
    return frame.cast({"city": pl.Categorical, "plan": pl.Enum(["team", "new", "pro", "free"])})


def random_scaler(rng, sparse=False):
    flag = rng.random(2) < 0.7
    options = [
        steps.StandardScaler(with_mean=flag[0] and not sparse, with_std=flag[1]),
        steps.RobustScaler(with_centering=flag[0] and not sparse, with_scaling=flag[1]),
        steps.MaxAbsScaler(),
    ]
    return pick(rng, options + [steps.MinMaxScaler((-0.3, 2), clip=flag[0])] * (not sparse))


def for_numbers(rng):
    strategy = pick(rng, ["mean", "median", "most_frequent", "constant"])
    imputer = SimpleImputer(strategy=strategy, add_indicator=rng.random() < 0.3)
    later = [
        random_scaler(rng),
        steps.Normalizer(pick(rng, ["l1", "l2", "max"])),
        steps.PolynomialFeatures(
            pick(rng, [2, (2, 2)]), interaction_only=rng.random() < 0.5, include_bias=rng.random() < 0.5
        ),
        SelectKBest(f_regression, k=1),
        steps.FunctionTransformer(),
        make_union(random_scaler(rng), "passthrough"),
    ]
    return make_pipeline(
        *[random_scaler(rng)] * (rng.random() < 0.2),
        imputer,
        *(later[at] for at in rng.permutation(6)[: rng.integers(3)]),
    )


def for_categories(rng):
    rare = pick(rng, [{}, {}, {"min_frequency": 12}, {"max_categories": 3}])
    unknown = pick(rng, ["ignore", "ignore", "infrequent_if_exist", "error"])
    drop = pick(rng, [None, None, None, "first", "if_binary"])
    one_hot = steps.OneHotEncoder(handle_unknown=unknown, drop=drop, sparse_output=rng.random() < 0.5, **rare)
    ordinal = steps.OrdinalEncoder(
        handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2, **rare
    )
    encoder = pick(rng, [one_hot, one_hot, ordinal, steps.TargetEncoder(target_type="continuous")])
    imputer = pick(
        rng, [SimpleImputer(strategy="most_frequent"), SimpleImputer(strategy="constant", add_indicator=True)]
    )
    after = pick(rng, [random_scaler(rng, sparse=True), VarianceThreshold()])
    return make_pipeline(*[imputer] * (rng.random() < 0.4), encoder, *[after] * (rng.random() < 0.3))


def chosen(rng, names, frame, library):
    """Some columns, in any of the ways to choose them."""
    positions = [frame.columns.get_loc(name) for name in names]
    ways = [
        names,
        positions,
        [name in names for name in frame.columns],
        [at - frame.shape[1] for at in positions],
    ]
    if library not in ("polars", "polars categories", "pyarrow"):
        ways.append(make_column_selector("^(" + "|".join(names) + ")$"))
    return pick(rng, ways)


def random_transformer(rng, frame, library):
    numbers, texts = (
        rng.permutation(own)[: rng.integers(1, len(own) + 1)].tolist() for own in (NUMBERS, TEXTS)
    )
    branches = [
        ("numbers", for_numbers(rng), chosen(rng, numbers, frame, library)),
        ("texts", for_categories(rng), chosen(rng, texts, frame, library)),
        (
            "codes",
            steps.OneHotEncoder(handle_unknown="ignore"),
            chosen(rng, [pick(rng, CODES)], frame, library),
        ),
        ("as they are", "passthrough", pick(rng, [["visits"], slice(2, 4), ["floor", "income"]])),
        (
            "inner",
            ColumnTransformer([("plan", for_categories(rng), ["plan"])], remainder=random_scaler(rng)),
            ["visits", "plan"],
        ),
        ("none", steps.StandardScaler(), []),
        ("dropped", "drop", ["city"]),
    ]
    kept = [branches[0], *(branches[at] for at in 1 + rng.permutation(6)[: rng.integers(1, 5)])]
    weights = {"numbers": 0.3} if rng.random() < 0.2 else None
    return ColumnTransformer(kept, sparse_threshold=pick(rng, [0, 0.3, 1]), transformer_weights=weights)
