"""Rows on which a wrong import would show."""

import numpy as np

from .forms import Gaussian, Imported, Linear, Trees

_ROWS = 96
_TREES = 32


def probe_rows(imported: Imported) -> np.ndarray:
    rng, form = np.random.default_rng(0), imported.form
    shape = (_ROWS if isinstance(form, Trees) else 8, imported.features)
    if isinstance(form, Gaussian):
        classes = rng.integers(len(form.means), size=(2, shape[0]))
        return form.means[classes].mean(axis=0) + rng.normal(size=shape) * np.sqrt(form.variances.min(axis=0))
    if isinstance(form, Linear):
        # Scaled so that no probability saturates, and positive for the models that count.
        sizes = abs(form.coefficients).max(axis=0) * imported.features
        return rng.random(shape) / np.maximum(sizes, 1e-6)
    rows = _on_thresholds(form, shape, rng)
    if imported.behaviour.accepts_nan:
        rows[::4][rng.random(rows[::4].shape) < 0.3] = np.nan
    return rows


def _on_thresholds(form: Trees, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """Each value is on, just below or just above one of its feature's thresholds, or is a category."""
    trees = form.trees[:: -(-len(form.trees) // _TREES)]
    features = np.concatenate([tree.feature[tree.left >= 0][:1024] for tree in trees] + [np.arange(shape[1])])
    cuts = np.concatenate([tree.threshold[tree.left >= 0][:1024] for tree in trees] + [np.zeros(shape[1])])
    counts = np.bincount(features)
    picks = np.cumsum(counts) - counts + rng.integers(counts, size=shape)
    rows = cuts[np.argsort(features)][picks].clip(-1e38, 1e38)
    near = rows.astype(np.float32) if form.float32_input else rows
    rows = np.choose(
        rng.integers(4, size=shape), [rows, near, np.nextafter(near, -np.inf), np.nextafter(near, np.inf)]
    )
    categories = {
        tree.feature[node]: listed for tree in form.trees for node, listed in tree.categories.items()
    }
    for feature, listed in (categories | form.known_categories).items():
        rows[:, feature] = rng.choice([*listed, *range(len(listed) + 1)], shape[0])
    return rows


def as_given(imported: Imported, rows: np.ndarray) -> np.ndarray:
    """The rows as the member's own code takes them."""
    if not imported.names:
        return rows
    named = rows.astype(object)
    for feature, names in imported.names.items():
        named[:, feature] = [names[int(code)] if code < len(names) else np.nan for code in rows[:, feature]]
    return named
