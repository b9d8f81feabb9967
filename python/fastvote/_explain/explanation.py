"""What `explain` returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import shap

_SHOWN = 20


def _plain(value: object) -> object:
    """shap's plots show only numbers and text."""
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return np.nan
    return value if isinstance(value, int | float | np.number) else str(value)


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """Shapley values for some rows. Printed, it lists the columns by their mean absolute value.

    Attributes
    ----------
    values : ndarray of shape (n_samples, n_columns), or (n_samples, n_columns, n_outputs)
        The last axis has a classifier's classes, or several targets. A row's values sum to its output minus
        its base value.
    base_values : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        The mean output over the background.
    standard_errors : ndarray like `values`
        They are 0 where the values are exact, or where no two sampled orders have differed.
    feature_names : list of str
    data : ndarray of shape (n_samples, n_columns)
        The rows' raw values.
    classes : ndarray or None
    """

    values: np.ndarray
    base_values: np.ndarray
    standard_errors: np.ndarray
    feature_names: list[str]
    data: np.ndarray
    classes: np.ndarray | None

    __module__ = "fastvote"

    def __repr__(self) -> str:
        sizes = abs(self.values).reshape(*self.values.shape[:2], -1).mean(axis=(0, 2))
        order = np.argsort(-sizes, kind="stable")
        width = max(len(self.feature_names[at]) for at in order[:_SHOWN])
        lines = [f"Mean absolute Shapley value over {len(self.values):,} row{'s' * (len(self.values) > 1)}"]
        lines += [f"  {self.feature_names[at]:{width}}  {sizes[at]:.4g}" for at in order[:_SHOWN]]
        return "\n".join(lines + [f"  and {len(order) - _SHOWN:,} more columns"] * (len(order) > _SHOWN))

    def to_shap(self) -> shap.Explanation:
        """The same for shap's plots, which must be installed. Choose a class first, as in ``[..., 1]``."""
        import shap

        return shap.Explanation(
            self.values,
            self.base_values,
            np.frompyfunc(_plain, 1, 1)(self.data) if self.data.dtype == object else self.data,
            feature_names=self.feature_names,
            output_names=None if self.classes is None else [str(each) for each in self.classes],
            error_std=self.standard_errors,
        )
