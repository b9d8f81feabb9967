"""An ensemble's scikit-learn tags, which follow from its members'."""

from collections.abc import Collection
from operator import attrgetter
from typing import Any

from sklearn.utils import Tags

from .libraries import tags_of

# An ability holds if every member has it; a restriction holds if any member has it.
_DERIVED = {
    "input_tags.allow_nan": all,
    "input_tags.sparse": all,
    "input_tags.string": all,
    "input_tags.pairwise": all,
    "input_tags.positive_only": any,
    "target_tags.multi_output": all,
    "target_tags.single_output": all,
    "target_tags.positive_only": any,
    "classifier_tags.multi_class": all,
    "classifier_tags.multi_label": all,
    "classifier_tags.poor_score": any,
    "regressor_tags.poor_score": any,
}


def derive_tags(tags: Tags, estimators: Collection[Any]) -> Tags:
    """Fill in the default `tags`. A member that declares nothing counts as having the defaults."""
    declared = [tags_of(each) or tags for each in estimators]
    for path, holds in _DERIVED.items():
        group, field = path.split(".")
        if getattr(tags, group) is not None:
            read = attrgetter(path)
            value = holds(read(each if getattr(each, group) else tags) for each in declared)
            setattr(getattr(tags, group), field, value)
    tags.non_deterministic = any(each.non_deterministic for each in declared)
    return tags


def all_declare(path: str, estimators: Collection[Any]) -> bool:
    """Whether every member has an ability, such as "target_tags.multi_output"."""
    return all(tags is not None and attrgetter(path)(tags) for tags in map(tags_of, estimators))
