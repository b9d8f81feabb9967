"""The result of `diagnose`, and how it is shown."""

from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from itertools import combinations
from typing import Any

import numpy as np

NamedArrays = dict[str, np.ndarray]

_SHOWN = 5


@dataclass(frozen=True, repr=False, eq=False)
class Diagnosis:
    """Why an ensemble helps or does not. What needs y is left out of the tables, or None, without it.

    `members`, `rules` and `rows` are dicts of columns, as `pandas.DataFrame` takes them. Higher scores
    are better, as in scikit-learn. A ``difference`` is a score less the best member's. It and a
    ``contribution`` have the ends of a paired 95% interval beside them, as ``..._low`` and ``..._high``.

    Attributes
    ----------
    rule : str
        The ensemble's rule.
    members : dict
        ``name``, ``weight``, ``seconds`` to predict, ``score``, ``accuracy`` (classifiers), ``difference``,
        the ensemble's ``score_without`` the member, its ``contribution``, which is the ensemble's score less
        that, and the ``verdict`` on it: "helps", "hurts" or "no clear difference".
    pairs : dict of ndarray of shape (L, L)
        ``disagreement``, ``probability_correlation``, ``double_fault``, ``q_statistic`` and
        ``error_correlation``; for regression, ``distance`` and ``residual_correlation``.
    rows : dict
        ``prediction``, ``agreement``, ``margin`` and ``entropy``; for regression, ``prediction`` and
        ``spread``.
    rules : dict or None
        ``rule``, and with the ensemble's weights its ``score``, ``accuracy`` (classifiers), ``difference``
        and ``verdict``.
    scoring : str or None
        The score's name.
    score, best_member_score, oracle_score : float or None
        The scores of the ensemble, of its best member, and of taking each row from its best member.
    best_member : str or None
        That member's name.
    interval : pair of floats, or None
        The 95% interval of the ensemble's score less the best member's.
    verdict : str or None
        "better", "worse" or, if that holds zero, "no clear difference".
    calibration, best_member_calibration : dict or None
        For bins of rows: the mean ``probability``, the ``frequency`` observed, and the ``rows``.
    observed_error, independent_error : float or None
        The error rate of the members' majority, and what it would be if they erred independently.
    common_class : pair or None
        If one class has at least 90% of the labels: that class and its share. With probabilities, `members`
        and `rules` then have the ``roc_auc`` and the ``average_precision`` of the other classes against it.
    """

    __module__ = "fastvote"

    rule: str
    members: NamedArrays
    pairs: NamedArrays
    rows: NamedArrays
    rules: NamedArrays | None = None
    scoring: str | None = None
    score: float | None = None
    best_member: str | None = None
    best_member_score: float | None = None
    oracle_score: float | None = None
    observed_error: float | None = None
    independent_error: float | None = None
    interval: tuple[float, float] | None = None
    verdict: str | None = None
    calibration: NamedArrays | None = None
    best_member_calibration: NamedArrays | None = None
    common_class: tuple[Any, float] | None = None

    def doubtful_rows(self, n: int = 10) -> np.ndarray:
        """The positions of the `n` rows with the least margin or the most spread, worst first."""
        places = self._most_doubtful(n)
        return self.rows["row"][places] if "row" in self.rows else places

    def _most_doubtful(self, n: int) -> np.ndarray:
        if n < 0:
            raise ValueError(f"n must not be negative, but is {n}")
        if "margin" in self.rows:
            certainty = self.rows["margin"]
        else:
            certainty = -self.rows["spread"].reshape(len(self.rows["spread"]), -1).mean(axis=1)
        return np.argsort(certainty, kind="stable")[:n]

    def __repr__(self) -> str:
        blocks = ["\n".join(map(_printable, self._summary()))]
        for title, table in self._tables():
            table = self._leading(table)
            columns = [_padded(name, column) for name, column in table.items()]
            blocks.append("\n".join([title, *(("  " + "  ".join(row)).rstrip() for row in zip(*columns))]))
        return "\n\n".join(blocks)

    def _repr_html_(self) -> str:
        blocks = [f"<p>{'<br>'.join(map(escape, self._summary()))}</p>"]
        for title, table in self._tables():
            table = self._leading(table)
            head = "".join(f"<th>{escape(name)}</th>" for name in table)
            rows = (
                "".join(f"<td>{escape(_text(cell))}</td>" for cell in row) for row in zip(*table.values())
            )
            body = "".join(f"<tr>{row}</tr>" for row in rows)
            blocks.append(
                f"<table><caption>{escape(title)}</caption>"
                f"<thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
            )
        return f"<div>{''.join(blocks)}</div>"

    def _summary(self) -> Iterator[str]:
        n_members, n_rows = len(self.members["name"]), len(self.rows["prediction"])
        yield f"{n_members} member{'s' * (n_members != 1)} under the {self.rule} rule, on {n_rows:,} rows."
        if self.score is None or self.best_member_score is None:
            return
        yield from self._about_rare_classes()
        if np.isnan(self.score):
            yield f"The score ({self.scoring}) is not defined on these rows."
            return
        verb = {"better": "beats", "worse": "loses to"}.get(
            self.verdict or "", "shows no clear difference from"
        )
        yield (
            f"The ensemble {verb} its best member, {self.best_member}: {_text(self.score)} against "
            f"{_text(self.best_member_score)} ({self.scoring}; higher is better)."
        )
        if self.interval is not None:
            yield f"With 95% confidence, the difference is within {_text(np.array(self.interval))}."
        if self.observed_error is not None and self.common_class is None:
            yield (
                f"A majority vote is wrong on {self.observed_error:.2%} of the rows; "
                f"independent members would be on {self.independent_error:.2%}."
            )

    def _about_rare_classes(self) -> Iterator[str]:
        if self.common_class is None or self.rules is None:
            return
        label, share = self.common_class
        yield (
            f"{share:.1%} of the labels are {label!r}, so always predicting that has an accuracy of "
            f"{share:.1%}. Accuracy and disagreement say little here."
        )
        if "roc_auc" not in self.rules:
            yield "Better measures are not shown, as these members have no probabilities."
            return
        own = self.rules["rule"].tolist().index(self.rule)
        yield (
            "Go by the measures that use probabilities. "
            f"For the rare rows, the ensemble has a ROC AUC of {_text(self.rules['roc_auc'][own])}, and an "
            f"average precision of {_text(self.rules['average_precision'][own])} where chance has "
            f"{_text(1 - share)}."
        )

    def _leading(self, table: dict[str, Any]) -> dict[str, Any]:
        """With a rare class, the measures of labels come last, and those of ranking first."""
        if self.common_class is None:
            return table
        names = ("name", "rule", "first", "second", "roc_auc", "average_precision", "probability_correlation")
        return dict(sorted(table.items(), key=lambda item: (item[0] not in names) + (item[0] == "accuracy")))

    def _tables(self) -> Iterator[tuple[str, dict[str, Any]]]:
        yield (
            "Members",
            _with_intervals({name: own for name, own in self.members.items() if "difference" not in name}),
        )
        if self.rules is not None:
            table = {name: [*column, "", ""] for name, column in _with_intervals(self.rules).items()}
            names = [f"{rule} (in use)" if rule == self.rule else rule for rule in self.rules["rule"]]
            table["rule"], table["score"][-2:] = (
                [*names, "best member", "oracle"],
                [self.best_member_score, self.oracle_score],
            )
            yield "Rules, against the best member", table
        unlike = self.pairs["disagreement" if "disagreement" in self.pairs else "distance"]
        if self.common_class is not None and "probability_correlation" in self.pairs:
            unlike = -self.pairs["probability_correlation"]
        pairs = sorted(combinations(range(len(unlike)), 2), key=lambda pair: unlike[pair])
        if pairs:
            first, second = np.array(pairs[:_SHOWN]).T
            members = {"first": self.members["name"][first], "second": self.members["name"][second]}
            title = "Pairs" if len(pairs) <= _SHOWN else f"Most alike pairs ({_SHOWN} of {len(pairs)})"
            yield title, members | {name: matrix[first, second] for name, matrix in self.pairs.items()}
        rows = self._most_doubtful(_SHOWN)
        yield "Most doubtful rows", {"row": rows} | {name: column[rows] for name, column in self.rows.items()}


def _with_intervals(table: NamedArrays) -> NamedArrays:
    """The two ends of each interval in one column."""
    shown = {}
    for name, column in table.items():
        if name.endswith("_low"):
            shown["95% interval"] = np.column_stack([column, table[name.removesuffix("low") + "high"]])
        elif not name.endswith("_high"):
            shown[name] = column
    return shown


def _text(cell: Any) -> str:
    if isinstance(cell, np.ndarray):
        return f"[{', '.join(map(_text, cell[:4]))}{', ...' * (len(cell) > 4)}]"
    if isinstance(cell, (float, np.floating)):
        return f"{cell:,.0f}" if 1e3 <= abs(float(cell)) < 1e12 else f"{cell + 0.0:.4g}"
    return str(cell)


def _printable(text: str) -> str:
    """A name with a line break or an escape code in it must not redraw the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def _padded(name: str, column: Any) -> list[str]:
    cells = [name, *(_printable(_text(cell)) for cell in column)]
    pad = str.ljust if isinstance(column[0], str) else str.rjust
    width = max(map(len, cells))
    return [pad(cell, width) for cell in cells]
