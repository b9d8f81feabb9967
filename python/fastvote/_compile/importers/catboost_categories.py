"""The features that CatBoost makes of categories: one for each one-hot value, and one for each statistic."""

from collections import defaultdict
from typing import Any

import numpy as np

from ..nodes import Node, require


def with_categories(export: dict[str, Any], x: Node) -> tuple[Node, list[tuple[int, float]]]:
    """The features and then the new ones; and, in the order of `split_index`, each split on those."""
    info = export["features_info"]
    floats, categories = info.get("float_features", []), info["categorical_features"]

    def part(element: dict[str, Any]) -> dict[str, Any]:
        if "float_feature_index" not in element:
            return {
                "feature": categories[element["cat_feature_index"]]["flat_feature_index"],
                "value": element.get("value"),
            }
        own = floats[element["float_feature_index"]]
        return {
            "feature": own["flat_feature_index"],
            "border": element["border"],
            "nan": own["nan_value_treatment"] == "AsTrue",
        }

    combinations = [
        {
            "parts": [{"feature": each["flat_feature_index"], "value": value}],
            "values": np.array([0.0, 1.0]),
            "width": 1,
        }
        for each in categories
        for value in each.get("values", ())
    ]
    splits = [(x.width + at, 0.5) for at in range(len(combinations))]
    by_table, columns, width = defaultdict(list), dict[int, int](), x.width + len(combinations)
    for at, statistic in enumerate(statistics := info.get("ctrs", [])):
        by_table[statistic["identifier"]].append(at)
    for identifier, own in by_table.items():
        table = export["ctr_data"][identifier]
        entries = np.array(table["hash_map"], object).reshape(-1, table["hash_stride"])
        # The first row is for a key that it has not seen.
        counts = np.vstack([np.zeros((1, entries.shape[1] - 1)), entries[:, 1:].astype(float)])
        values = np.column_stack(
            [_values(statistics[at], counts, table["counter_denominator"]) for at in own]
        )
        keys = np.array(list(map(int, entries[:, 0])), np.uint64).view(np.int64)
        parts = list(map(part, statistics[own[0]]["elements"]))
        combinations.append({"parts": parts, "keys": keys, "values": values, "width": len(own)})
        columns |= {at: width + place for place, at in enumerate(own)}
        width += len(own)
    splits += [(columns[at], border) for at, each in enumerate(statistics) for border in each["borders"]]
    data = {"features": x.width, "combinations": combinations}
    data["categorical"] = np.array([each["flat_feature_index"] for each in categories])
    return Node("counters", (x,), data, "features", width), splits


def _values(statistic: dict[str, Any], counts: np.ndarray, denominator: int) -> np.ndarray:
    kind, target = statistic["ctr_type"], statistic["target_border_idx"]
    require(kind in ("Borders", "Buckets", "Counter", "FeatureFreq"), f"it has {kind} statistics")
    if kind in ("Borders", "Buckets"):
        good, total = (
            counts[:, target + 1 :].sum(axis=1) if kind == "Borders" else counts[:, target],
            counts.sum(axis=1),
        )
    else:
        good, total = counts[:, 0], np.full(len(counts), denominator)
    above, below, shift, scale = (
        np.float32(statistic[name]) for name in ("prior_numerator", "prior_denomerator", "shift", "scale")
    )
    return ((good.astype(np.float32) + above) / (total.astype(np.float32) + below) + shift) * scale
