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
    are better, as in scikit-learn.

    Attributes
    ----------
    rule : str
        The ensemble's rule.
    members : dict
        ``name``, ``weight``, ``seconds`` to predict, ``score``, ``accuracy`` (classifiers), the ensemble's
        ``score_without`` the member, and its ``contribution``: the ensemble's score less that.
    pairs : dict of ndarray of shape (L, L)
        ``disagreement``, ``double_fault``, ``q_statistic`` and ``error_correlation``; for regression,
        ``distance`` and ``residual_correlation``.
    rows : dict
        ``prediction``, ``agreement``, ``margin`` and ``entropy``; for regression, ``prediction`` and
        ``spread``.
    rules : dict or None
        ``rule``, and its ``score`` and ``accuracy`` (classifiers) with the ensemble's weights.
    scoring : str or None
        The score's name.
    score, best_member_score, oracle_score : float or None
        The scores of the ensemble, of its best member, and of taking each row from its best member.
    best_member : str or None
        That member's name.
    observed_error, independent_error : float or None
        The error rate of the members' majority, and what it would be if they erred independently.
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

    def doubtful_rows(self, n: int = 10) -> np.ndarray:
        """The positions of the `n` rows with the least margin or the most spread, worst first."""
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
            columns = [_padded(name, column) for name, column in table.items()]
            blocks.append("\n".join([title, *(("  " + "  ".join(row)).rstrip() for row in zip(*columns))]))
        return "\n\n".join(blocks)

    def _repr_html_(self) -> str:
        blocks = [f"<p>{'<br>'.join(map(escape, self._summary()))}</p>"]
        for title, table in self._tables():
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
        if np.isnan(self.score):
            yield f"The score ({self.scoring}) is not defined on these rows."
            return
        verb = "beats" if self.score > self.best_member_score else "loses to"
        verb = "equals" if np.isclose(self.score, self.best_member_score, rtol=1e-9, atol=0) else verb
        yield (
            f"The ensemble {verb} its best member, {self.best_member}: {_text(self.score)} against "
            f"{_text(self.best_member_score)} ({self.scoring}; higher is better)."
        )
        if self.observed_error is not None:
            yield (
                f"A majority vote is wrong on {self.observed_error:.2%} of the rows; "
                f"independent members would be on {self.independent_error:.2%}."
            )

    def _tables(self) -> Iterator[tuple[str, dict[str, Any]]]:
        yield "Members", self.members
        if self.rules is not None:
            names = [f"{rule} (in use)" if rule == self.rule else rule for rule in self.rules["rule"]]
            table = {
                "rule": [*names, "best member", "oracle"],
                "score": [*self.rules["score"], self.best_member_score, self.oracle_score],
            }
            if "accuracy" in self.rules:
                table["accuracy"] = [*self.rules["accuracy"], "", ""]
            yield "Rules", table
        unlike = self.pairs["disagreement" if "disagreement" in self.pairs else "distance"]
        pairs = sorted(combinations(range(len(unlike)), 2), key=lambda pair: unlike[pair])
        if pairs:
            first, second = np.array(pairs[:_SHOWN]).T
            members = {"first": self.members["name"][first], "second": self.members["name"][second]}
            title = "Pairs" if len(pairs) <= _SHOWN else f"Most alike pairs ({_SHOWN} of {len(pairs)})"
            yield title, members | {name: matrix[first, second] for name, matrix in self.pairs.items()}
        rows = self.doubtful_rows(_SHOWN)
        yield "Most doubtful rows", {"row": rows} | {name: column[rows] for name, column in self.rows.items()}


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
