"""An ensemble that chooses its rule, weights and members when it is fitted."""

from collections.abc import Iterable
from dataclasses import asdict
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, check_cv
from sklearn.utils import Bunch, indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from .._arrays.choices import check_rule
from .._compile.operations import Temper
from .._members.calling import Member
from .._members.columns import Columns
from .._members.early_stopping import without_stopping
from .._members.entries import Entries
from .._members.fitting import Arguments, member_arguments, routing_enabled
from .._members.preprocessing import PREPROCESSOR, checked_preprocessor
from .._members.tags import all_declare
from .._members.trained import all_classes, check_trained
from .._members.wrappers import fresh_copy, parts
from .._select.answers import MemberAnswers
from .._select.comparison import Comparison, HeldOut, compare, ranks
from .._select.folds import CrossValidation, Fold, FoldResult, as_folds, in_row_order, joined
from .._select.scoring import Metric, as_row_weights
from .._select.selection import SelectionPath, check_rounds
from .._select.tuning import Grid, Judge, scoring_for, settings_of, tuned
from .base import BaseVoting
from .fitted import Fitted

_HANDED_ON = ("tie_break", "native", "batch_size", "n_jobs", "random_state", "verbose")
Results = dict[str, list[FoldResult]]


class Search(BaseVoting):
    """The implementation of `VotingClassifierCV` and `VotingRegressorCV`."""

    _plain: ClassVar[type]
    param_grid: Grid | None
    rules: Any
    cv: Any
    scoring: Any
    n_rounds: int
    refit: bool
    trust_frozen: bool
    best_estimator_: Any

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, **fit_params: Any
    ) -> Self:
        """Fit each setting once a split, choose on the held-out rows, and refit the members kept.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or list with n_samples rows
        y : array-like of shape (n_samples,), or (n_samples, n_outputs) in regression
        sample_weight : array-like of shape (n_samples,), default=None
            Passed to every member, and weighs the rows in every score.
        groups : array-like of shape (n_samples,), default=None
            For the splitter. If `cv` is a number, no group is split.
        **fit_params
            ``name__argument`` goes to the member of that name; one with a value for each row is split
            with X. Other arguments need metadata routing.

        Returns
        -------
        self
        """
        with self._all_or_nothing() as twin:
            twin._search(X, y, sample_weight, groups, fit_params)
        return self

    def _search(self, X: Any, y: Any, sample_weight: Any, groups: Any, fit_params: dict[str, Any]) -> None:
        self._check_settings()
        rules, entries = self._requested_rules(), self._entries(to_fit=True)
        estimators = entries.estimators
        self._check_frozen(estimators)
        settings = settings_of(self.param_grid, entries)
        preprocessor = checked_preprocessor(self.preprocessor)
        several = self._kind == "regressor"
        y, classes, sample_weight = self._training_data(entries, X, y, sample_weight, several_outputs=several)
        if isinstance(classes, list):
            raise ValueError(f"{type(self).__name__} needs one label a row, but y has shape {y.shape}")
        if classes is not None:
            frozen = {name: each for name, each in estimators.items() if isinstance(each, FrozenEstimator)}
            classes = np.asarray(all_classes(classes, frozen))
        sample_weight = as_row_weights(sample_weight, len(y))
        if self.scoring is not None:
            # Refuses a score that does not suit the problem, before any time is spent.
            Metric(self.scoring, y, classes)
        params = {**fit_params, "sample_weight": sample_weight}
        if routing_enabled() and super()._router(entries).consumes("fit", ["groups"]):
            params["groups"] = groups if groups is None else np.asarray(groups)
        arguments = member_arguments(
            partial(self._router, entries),
            estimators,
            list(entries.specs),
            params,
            preprocessor=preprocessor,
        )
        (rows,) = indexable(X)
        folds = self._folds(entries, rows, y, groups, params)
        if classes is not None and y.dtype.kind in "ifO" and -1 not in classes.tolist():
            # Rows without a label are fitted on, but cannot be scored.
            folds = as_folds([(train, test[y[test] != -1]) for train, test in folds], len(y))
        held_out = _held_out(folds, groups)
        weights = (
            None
            if sample_weight is None
            else as_row_weights(sample_weight[held_out.rows], len(held_out.rows))
        )
        scoring = scoring_for(settings, regression=classes is None) if self.scoring is None else self.scoring
        judge = Judge(scoring, y[held_out.rows], classes, weights, held_out.sizes, self.n_jobs)
        validation = self._cross_validation(estimators, y, classes, rules)
        tuning = tuned(
            settings,
            validation,
            validation.splits(preprocessor, rows, arguments, folds),
            judge,
            preprocessor is not None,
            self.verbose,
        )
        chosen = tuning.chosen()
        results = {name: own for name, (_, own) in chosen.items()}
        self.best_params_ = {
            key: value for setting, _ in chosen.values() for key, value in setting.params.items()
        }
        self._choose(entries, results, judge, held_out, rules, len(y))
        self._add_settings(tuning.rows(len(folds), self.best_score_))
        if self.refit:
            self._refit(
                entries,
                {name: setting.estimator for name, (setting, _) in chosen.items()},
                results,
                X,
                y,
                arguments,
            )
        else:
            self._keep_folds(entries, results, classes)

    def _requested_rules(self) -> list[str]:
        """Empty for the default."""
        check_rounds(self.n_rounds)
        if self.rules is None:
            return []
        single = isinstance(self.rules, str) or not isinstance(self.rules, Iterable)
        rules = [self.rules] if single else list(self.rules)
        if not rules:
            raise ValueError("rules is empty; name at least one, or use None for the average")
        for rule in rules:
            check_rule(rule, regression=self._kind == "regressor")
        return list(dict.fromkeys(map(str, rules)))

    def _check_frozen(self, estimators: dict[str, Any]) -> None:
        for option in ("refit", "trust_frozen"):
            if not isinstance(value := getattr(self, option), (bool, np.bool_)):
                raise ValueError(f"{option} must be True or False, not {value!r}")
        for name, estimator in estimators.items():
            for part in parts(estimator):
                if isinstance(part, FrozenEstimator) and hasattr(part, "predict"):
                    check_trained(name, part)
                    if not self.trust_frozen:
                        raise ValueError(
                            f"member {name!r} is already trained, so its outputs are not out-of-fold for any "
                            "row that it was trained on. Pass it without FrozenEstimator, or set "
                            "trust_frozen=True if it has seen none of these rows"
                        )

    def _folds(
        self, entries: Entries, X: Any, y: np.ndarray, groups: Any, params: dict[str, Any]
    ) -> list[Fold]:
        classifier = self._kind == "classifier"
        cv, given = 5 if self.cv is None else self.cv, {} if groups is None else {"groups": groups}
        if isinstance(cv, Integral) and groups is not None:
            cv = (StratifiedGroupKFold if classifier else GroupKFold)(cv)
        elif hasattr(cv, "split") and routing_enabled():
            shared = {key: value for key, value in params.items() if value is not None and "__" not in key}
            given = process_routing(self._router(entries), "fit", **shared | given)["cv"]["split"]
        return as_folds(check_cv(cv, y, classifier=classifier).split(X, y, **given), len(y))

    def _cross_validation(
        self, estimators: dict[str, Any], y: np.ndarray, classes: np.ndarray | None, rules: list[str]
    ) -> CrossValidation:
        seed, pairwise = self.random_state, all_declare("input_tags.pairwise", estimators.values())
        if pairwise and not self.refit:
            raise ValueError(
                "refit=False cannot take a precomputed kernel: each split's model needs other columns"
            )
        return CrossValidation(
            y,
            classes,
            rules,
            pairwise,
            keeps_models=not self.refit,
            # A generator would give each job other numbers according to where it runs.
            random_state=seed.randint(2**31 - 1) if isinstance(seed, np.random.RandomState) else seed,
            columns=Columns.of(self),
            native=bool(self.native),
            batch_size=self.batch_size,
            n_jobs=self.n_jobs,
        )

    def _choose(
        self,
        entries: Entries,
        results: Results,
        judge: Judge,
        held_out: HeldOut,
        rules: list[str],
        n_rows: int,
    ) -> None:
        tie_break, rows, classes = getattr(self, "tie_break", "first"), held_out.rows, judge.classes
        answers = MemberAnswers(
            tuple(results), list(map(joined, results.values())), classes, tie_break, self.n_jobs
        )
        metric = answers.metric(judge.scoring, judge.y, judge.sample_weight)
        tempers = classes is not None and (self.scoring is None or bool(rules) or metric.reads_probabilities)
        comparison = compare(answers, metric, rules, held_out, self.n_rounds, tempers=tempers)
        self._record(entries, comparison)
        self.oof_predictions_ = {
            name: in_row_order(output, rows, n_rows) for name, output in zip(results, answers.outputs)
        }
        self.oof_combined_ = in_row_order(comparison.output, rows, n_rows)

    def _add_settings(self, rows: list[dict[str, Any]]) -> None:
        """The grid's rows come last, each like that of its member alone but for its own scores."""
        table = self.cv_results_
        table["params"] = np.array([{} for _ in table["name"]], object)
        alone = {name: at for at, name in enumerate(table["name"]) if table["kind"][at] == "member"}
        fixed = {"kind": "setting", "difference_low": np.nan, "difference_high": np.nan}
        for name, column in table.items():
            more = [(fixed | row).get(name, column[alone[row["member"]]]) for row in rows]
            table[name] = (
                column + more if isinstance(column, list) else np.append(column, np.array(more, column.dtype))
            )
        table["rank_test_score"] = ranks(table["pooled_score"], self.best_index_)

    def _record(self, entries: Entries, comparison: Comparison) -> None:
        names, kinds, rules, weights, tempers = zip(*comparison.candidates)
        # One weight for each entry, dropped or not, so that they suit the plain estimator as they are.
        listed = np.zeros((len(weights), len(entries.specs)))
        listed[:, [name in comparison.path.names for name in entries.specs]] = weights
        self.cv_results_: dict[str, Any] = {
            "name": np.array(names, object),
            "kind": np.array(kinds, object),
            "rule": np.array(rules, object),
            "weights": listed.tolist(),
            **(dict(zip(Temper._fields, np.transpose(tempers))) if self._kind == "classifier" else {}),
            **comparison.scores,
        }
        # As plain data, so that a pickle names no private module.
        self.best_index_, self._path = comparison.best, asdict(comparison.path)
        self.best_score_ = float(comparison.scores["pooled_score"][comparison.best])
        self.combination_rule_, self.weights_ = rules[comparison.best], listed[comparison.best].copy()
        if self._kind == "classifier":
            self.smoothing_, self.temperature_ = tempers[comparison.best]

    def _kept(self, entries: Entries) -> dict[str, float]:
        return {name: float(weight) for name, weight in zip(entries.specs, self.weights_) if weight > 0}

    def _winner(self, entries: Entries, members: dict[str, Any], **more: Any) -> Any:
        """Unfitted, with the chosen settings."""
        settings = {name: getattr(self, name) for name in _HANDED_ON if hasattr(self, name)}
        if self._kind == "classifier":
            settings |= {"smoothing": self.smoothing_, "temperature": self.temperature_}
        return self._plain(
            list(members.items()),
            self.combination_rule_,
            weights=list(self._kept(entries).values()),
            **settings,
            **more,
        )

    def _refit(
        self,
        entries: Entries,
        estimators: dict[str, Any],
        results: Results,
        X: Any,
        y: np.ndarray,
        arguments: Arguments,
    ) -> None:
        members = {name: fresh_copy(estimators[name]) for name in self._kept(entries)}
        for name, member in members.items():
            if stops := [result.stop for result in results[name] if result.stop]:
                members[name], arguments[name] = without_stopping(member, arguments[name], stops)
        own = {
            f"{name}__{key}": value
            for name in (*members, PREPROCESSOR)
            for key, value in arguments.get(name, {}).items()
        }
        best = self._winner(entries, members, preprocessor=fresh_copy(self.preprocessor))
        self.best_estimator_ = best.fit(X, y, **own)
        if self._kind == "classifier":
            self.classes_ = best.classes_

    def _keep_folds(self, entries: Entries, results: Results, classes: np.ndarray | None) -> None:
        """Each member becomes an ensemble of its splits' models."""
        if classes is not None:
            self.classes_ = classes
        # A majority counts labels, which need not be a model's most probable classes.
        rule, members = "majority" if self.combination_rule_ == "majority" else "average", {}
        for name in self._kept(entries):
            models = {f"split{number}": result.model for number, result in enumerate(results[name])}
            unfitted = [(split, fresh_copy(model)) for split, model in models.items()]
            members[name] = self._plain(unfitted, rule, native=self.native, n_jobs=self.n_jobs)._adopting(
                models, self
            )
        self.best_estimator_ = self._winner(entries, fresh_copy(members))._adopting(members, self)

    @property
    def selection_path_(self) -> SelectionPath:
        """The rounds of the greedy search that goes with the chosen rule."""
        return SelectionPath(**self._path)

    @property
    def estimators_(self) -> list[Any]:
        """The members that were kept, fitted."""
        return self.best_estimator_.estimators_

    @property
    def named_estimators_(self) -> Bunch:
        """The same by name."""
        return self.best_estimator_.named_estimators_

    def _home(self) -> Fitted | None:
        best = self.__dict__.get("best_estimator_")
        return None if best is None else best._home()

    def _settings_as_data(self) -> Any:
        # The tables of results can be long, and no prediction reads them.
        return {
            **self.__dict__,
            "cv_results_": None,
            "oof_predictions_": None,
            "oof_combined_": None,
            "param_grid": None,
            "_path": None,
        }, self.best_estimator_._settings_as_data()

    def _find_holders(self) -> None:
        self.best_estimator_._find_holders()

    def _members(self) -> list[Member]:
        return self.best_estimator_._members()

    def _preprocessor(self) -> Member | None:
        return self.best_estimator_._preprocessor()

    def _temper(self) -> Temper:
        return self.best_estimator_._temper()

    def _rule(self) -> str:
        return self.best_estimator_._rule()

    def _router(self, entries: Entries) -> MetadataRouter:
        router = super()._router(entries)
        return router.add(cv=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))


def _held_out(folds: list[Fold], groups: Any) -> HeldOut:
    rows = np.concatenate([test for _, test in folds])
    return HeldOut(
        [len(test) for _, test in folds], rows, None if groups is None else np.asarray(groups)[rows]
    )
