"""Frames whose columns held categories at `fit`, and now come as text or integers, or in another library."""

from importlib.util import find_spec
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._arrays.frames import frame_library, names_of
from .._compile.tables import ColumnKind, open_table
from .._members.records import new_column
from .._members.schema import Column, Schema


def with_categories(X: Any, schema: Schema, recode: bool = False) -> Any:
    """A frame means what it means to the members. It changes only where they would refuse or misread it."""
    coded = {each.name: each for each in schema.columns if each.is_category and each.kind != "unknown"}
    hashes_text = "catboost" in schema.needs and any(each.kind == "text" for each in schema.columns)
    if not (coded or hashes_text) or (table := open_table(X)) is None:
        return X
    found = [
        (column._replace(name=name), ColumnKind._make(kind))
        for name, kind in zip(names_of(X), table.kinds)
        # LightGBM writes each space in a name as an underscore.
        if (column := coded.get(name) or coded.get(str(name).replace(" ", "_")))
    ]
    library = str(frame_library(X))
    # The boosters match categories by name in pandas' frames. Only XGBoost does so in polars' too.
    is_matched = (
        library == "polars" and schema.needs == {"xgboost"} and all(kind.mark == "e" for _, kind in found)
    )
    wants_pandas = schema.needs and schema.library in (None, "pandas") and not is_matched
    if wants_pandas and library != "pandas" and find_spec("pandas"):
        # XGBoost before 3.1 goes by the codes, which another library has numbered in its own way.
        return with_categories(nw.from_native(X).to_pandas(), schema, recode="xgboost" in schema.needs)
    wrong = [column for column, kind in found if recode or _is_misread(column, kind, schema)]
    restored = {column.name: _restored(X[column.name], column, library) for column in wrong}
    if not restored:
        return X
    if library == "pandas":
        X = X.copy(deep=False)
        for name, own in restored.items():
            X[name] = own
        return X
    series = [nw.from_native(own, series_only=True).alias(name) for name, own in restored.items()]
    return nw.from_native(X).with_columns(*series).to_native()


def _is_misread(column: Column, kind: ColumnKind, schema: Schema) -> bool:
    # CatBoost and scikit-learn's encoders go by the values alone.
    if schema.needs - {"catboost"} and not kind.has_categories:
        return True
    return kind.letter in ("iuf" if column.kind == "text" else "UO" if column.kind == "number" else "U")


def _restored(series: Any, column: Column, library: str) -> Any:
    """A frame's column as it was at `fit`. Each distinct value is read as that of a record would be."""
    if library == "pandas":
        codes, distinct = series.factorize(use_na_sentinel=False)
    else:
        distinct, values = dict[object, int](), nw.from_native(series, series_only=True).to_list()
        codes = np.array([distinct.setdefault(each, len(distinct)) for each in values])
    try:
        table = Schema([column]).reader.read([{column.name: value} for value in distinct])
    except ValueError as error:
        raise ValueError(f"X has {str(error).partition(' has ')[2]}") from None
    made = new_column(library, column, *table.values()[0])
    return made.gather(codes) if library == "polars" else made.take(codes)
