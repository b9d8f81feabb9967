"""Where nearly all labels are one class, the report leads with the measures that use probabilities."""

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from fastvote import diagnose

RNG = np.random.default_rng(0)
Y = np.where(RNG.random(3000) < 0.018, "<fraud>", "<fine>")
CHANCES = {
    name: RNG.random(3000) * 0.2 + skill * (Y == "<fraud>") for name, skill in {"a": 0.1, "b": 0.02}.items()
}


def test_the_report_says_why_and_leads_with_the_ranking():
    report, rare = diagnose(CHANCES, y=Y), Y == "<fraud>"
    assert report.common_class == ("<fine>", pytest.approx(1 - rare.mean()))
    assert len({*report.members["accuracy"]}) == 1
    for name, measure in {"roc_auc": roc_auc_score, "average_precision": average_precision_score}.items():
        assert report.members[name] == pytest.approx([measure(rare, own) for own in CHANCES.values()])
        assert report.rules[name][0] == pytest.approx(measure(rare, sum(CHANCES.values())))
    lines = str(report).splitlines()
    assert "of the labels are '<fine>'" in lines[1] and "ROC AUC" in lines[2]
    head = lines[lines.index("Members") + 1].split()
    assert (head[:3], head[-1]) == (["name", "roc_auc", "average_precision"], "accuracy")
    assert lines[lines.index("Pairs") + 1].split()[2] == "probability_correlation"
    assert "&lt;fine&gt;" in report._repr_html_() and "<fine>" not in report._repr_html_()


def test_members_that_give_only_labels_are_said_to():
    report = diagnose({"a": np.full(3000, "<fine>"), "b": Y}, y=Y)
    assert "no probabilities" in str(report) and "roc_auc" not in report.members


def test_balanced_labels_are_reported_as_ever():
    report = diagnose(CHANCES, y=RNG.integers(2, size=3000))
    assert report.common_class is None and "roc_auc" not in str(report)
