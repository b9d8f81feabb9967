"""Vectorisers in Rust give scikit-learn's counts and weights, in every script."""

import copy
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from random_tables import pick
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.feature_selection import SelectKBest, chi2
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import BernoulliNB, MultinomialNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, OneHotEncoder, StandardScaler
from sklearn.svm import SVC, LinearSVC
from step_checks import SMALL, assert_all_native, assert_same_bits, counting, dense, showing
from xgboost import XGBClassifier

import fastvote
from fastvote import VotingClassifier, VotingRegressor

pytestmark = pytest.mark.filterwarnings("ignore")
# Each is a trap: of case, of accents, of white space, or of what a word is made of.
PIECES = [
    *"aabbcAB19_ -'.,#  \t\n\0\x1c\x85",
    *"\u00a0\u2003\u00b2\u00e9\u00c9\u00df\u0130\u0131\u01c5\u0301\u0345\u200c\u203f\u2122\u2167\ufb01\ufdfa",
    *"\u03a3\u03a3\u03c3\u03c2\u0391\u0416\u0436\u0915\u093f\u6771\ud55c\U0001f600\U00010400\U0001d400",
    *[" the ", " and ", "  ", "a_word_that_is_longer_than_a_key"],
]
PATTERNS = [
    *[r"(?u)\b\w\w+\b"] * 4,
    r"\w+",
    r"\S+",
    r"[a-z]+\b",
    r"(?u)\b[^\d\W]{2,3}\b",
    r"#(\w+)|\d",
    r"(?a)\b\w+(?:'\w+)?",
    r"(?i)[a-c\u03c3]+?\B.",
    r"(?s)ab|a|\w \w|.\n",
]


def random_documents(rng, count):
    pieces = PIECES[: pick(rng, [18, len(PIECES), len(PIECES)])]
    return ["".join(pick(rng, pieces) for _ in range(pick(rng, [0, 1, 5, 40, 150]))) for _ in range(count)]


def random_vectoriser(rng):
    least, analyser = int(rng.integers(1, 4)), pick(rng, ["word", "word", "char", "char_wb"])
    options = {
        "analyzer": analyser,
        "ngram_range": pick(rng, [(1, 1), (least, least + int(rng.integers(3)))]),
        "lowercase": rng.random() < 0.8,
        "strip_accents": pick(rng, [None, None, "unicode", "ascii"]),
        "binary": rng.random() < 0.2,
        "max_features": 400,
        "token_pattern": pick(rng, PATTERNS),
        "stop_words": pick(rng, [None, "english", ["ab", "a", "\u0436"]]),
    }
    if rng.random() < 0.4:
        return CountVectorizer(dtype=pick(rng, [np.int64, np.float32]), **options)
    weights = {
        "norm": pick(rng, ["l1", "l2", None]),
        "use_idf": rng.random() < 0.7,
        "sublinear_tf": rng.random() < 0.5,
    }
    if rng.random() < 0.3:
        return make_pipeline(CountVectorizer(**options), TfidfTransformer(**weights))
    return TfidfVectorizer(dtype=pick(rng, [np.float64, np.float32]), **options, **weights)


@pytest.mark.parametrize(
    "seed", [*range(30), *(pytest.param(n, marks=pytest.mark.soak) for n in range(30, 3000))]
)
def test_random_options_on_random_unicode(seed):
    rng = np.random.default_rng(seed)
    documents = [*random_documents(rng, 120), "abc bca cab #ab #ba #cc ab ab 1 9 1 c b a"]
    step = random_vectoriser(rng).fit(documents[60:])
    ours = showing(step, documents[60:])
    assert_all_native(ours, documents)
    expected = dense(step.transform(documents))
    # On Arm, the last bit of a norm differs.
    assert_allclose(ours.predict(documents).reshape(expected.shape) / SMALL, expected, rtol=1e-15)
    assert_array_equal(ours.predict(documents[7:8]), ours.predict(documents)[7:8])


def assert_same_counts(step, documents):
    """By a sum with a random whole weight for each term, which is exact."""
    counts = step.fit_transform(documents)
    summing = LinearRegression().fit(counts[:1], [0])
    summing.coef_ = SMALL * np.random.default_rng(0).integers(1, 2**20, counts.shape[1])
    ours = copy.deepcopy(VotingRegressor.from_fitted([make_pipeline(step, summing)]))
    with counting(CountVectorizer) as own_code:
        assert_array_equal(ours.predict(documents), counts @ summing.coef_)
    assert own_code["rows"] <= 16


@pytest.mark.parametrize("stride", [211, pytest.param(1, marks=pytest.mark.soak)])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"strip_accents": "unicode"},
        {"strip_accents": "ascii"},
        {"token_pattern": r"\d+|[^\W\d]+\b|\S"},
        {"analyzer": "char_wb"},
    ],
)
def test_every_code_point(options, stride):
    letters = [chr(point) for point in range(0, sys.maxunicode + 1, stride) if not 0xD800 <= point < 0xE000]
    for start in range(0, len(letters), 2**16):
        some = letters[start : start + 2**16]
        assert_same_counts(
            CountVectorizer(**options), [f"ab{own}cd A\u03a3{own} A\u03a3{own}A A{own}\u03a3" for own in some]
        )


def test_a_given_vocabulary_keeps_its_order():
    step = TfidfVectorizer(vocabulary={"zz": 0, "aa bb": 2, "Never": 1, "aa": 3}, ngram_range=(1, 2))
    assert_same_bits(step.fit(documents := ["aa bb zz", "AA, bb never", "", "zz zz"]), documents)


@pytest.mark.parametrize(
    "options",
    [
        *(
            {"token_pattern": each}
            for each in (r"\w*", r"^\w+", r"\w+(?=\s)", r"(\w)\1", r"(?:a*)+b", r"(\w)+", r"\w++")
        ),
        {"tokenizer": str.split},
        {"preprocessor": str.upper},
        {"analyzer": str.split},
        {"strip_accents": lambda text: text[::-1]},
    ],
)
def test_any_other_pattern_and_any_callable_runs_its_own_code(options):
    step = CountVectorizer(**options).fit(documents := ["aab bb cc", "ab dd aab"])
    ours = showing(step, documents)
    (plan,) = ours.prediction_plan(documents)
    assert plan.native and plan.step_plans[0].runs == "own code"
    assert_array_equal(ours.predict(documents).reshape(2, -1) / SMALL, dense(step.transform(documents)))


RNG = np.random.default_rng(0)
Y = RNG.integers(3, size=300)
WORDS = np.array([f"{stem}{at}" for stem in ("word", "\u0441\u043b\u043e\u0432\u043e") for at in range(90)])
TEXTS = [" ".join(RNG.choice(WORDS[30 * label :], RNG.integers(12))) for label in Y]
TABLE = pd.DataFrame(
    {"title": TEXTS[::-1], "size": RNG.exponential(size=300).round(1), "body": TEXTS, "shop": Y % 2}
)
FORMS = {
    "list": list,
    "tuple": tuple,
    "bytes": lambda own: [each.encode() for each in own],
    "objects": lambda own: np.array(own, object),
    "NumPy's text": np.array,
    "NumPy's text of any length": lambda own: np.array(own, "T"),
    "pandas": lambda own: pd.Series(own, index=np.arange(len(own))[::-1]),
    "pandas objects": lambda own: pd.Series(own, dtype=object),
    "polars": pl.Series,
    "Arrow": pa.array,
    "Arrow views in chunks": lambda own: pa.chunked_array([own[:1], own[1:]], pa.string_view()),
}


@pytest.fixture(scope="module")
def vote():
    return VotingClassifier([LogisticRegression(), MultinomialNB()], preprocessor=TfidfVectorizer()).fit(
        TEXTS, Y
    )


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_documents_are_read_however_they_are_held(vote, form):
    ours, compiled = copy.deepcopy(vote), fastvote.load(bytes(fastvote.compile(vote, form(TEXTS))))
    expected = copy.deepcopy(vote).set_params(native=False).predict_proba(TEXTS * 20)
    assert_all_native(ours, form(TEXTS))
    for model in (ours, ours, compiled, compiled):
        assert_allclose(found := model.predict_proba(form(TEXTS * 20)), expected, atol=1e-12)
        assert_array_equal(model.predict_proba(form(TEXTS[3:4])), found[3:4])


def test_what_is_no_plain_text_goes_to_own_code_and_is_refused_by_a_compiled_model(vote):
    own_code, compiled = copy.deepcopy(vote).set_params(native=False), fastvote.compile(vote)
    for odd in ("word1 \ud800 word2", np.bytes_(b"word1 word2")):
        for _ in range(2):
            assert_allclose(
                vote.predict_proba([*TEXTS, odd]), own_code.predict_proba([*TEXTS, odd]), atol=1e-12
            )
        with pytest.raises(ValueError, match="row 300 has something other than valid text"):
            compiled.predict([*TEXTS, odd])
    for X, error in [("word1", ValueError), ([*TEXTS, np.nan], ValueError), ([*TEXTS, None], AttributeError)]:
        with pytest.raises(error):
            vote.predict(X)
        with pytest.raises(ValueError, match=r"one string|row 300"):
            compiled.predict(X)


@pytest.mark.parametrize("threshold", [0, 1])
@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(),
        BernoulliNB(),
        RandomForestClassifier(9, random_state=0),
        LGBMClassifier(n_estimators=5, min_child_samples=3, verbose=-1),
        XGBClassifier(n_estimators=5),
        SVC(),
        MLPClassifier((5,), max_iter=5, random_state=0),
        CalibratedClassifierCV(LinearSVC(), cv=2),
        BaggingClassifier(MultinomialNB(), 3, random_state=0),
        BaggingClassifier(LogisticRegression(), 3, max_features=0.5, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_models_follow_several_vectorisers_beside_numbers(model, threshold):
    both = make_union(TfidfVectorizer(), CountVectorizer(analyzer="char_wb", ngram_range=(2, 3)))
    both.set_params(transformer_weights={"tfidfvectorizer": 2})
    table = make_column_transformer(
        (both, "body"),
        (StandardScaler(with_mean=False), ["size"]),
        (make_pipeline(CountVectorizer(), SelectKBest(chi2, k=20)), "title"),
        (OneHotEncoder(), ["shop"]),
        sparse_threshold=threshold,
    )
    ours = VotingClassifier([model], preprocessor=make_pipeline(table, MaxAbsScaler())).fit(TABLE, Y)
    expected, compiled = (
        copy.deepcopy(ours).set_params(native=False).predict_proba(TABLE),
        fastvote.compile(ours, TABLE),
    )
    for X in (TABLE, TABLE.to_dict("records"), pa.Table.from_pandas(TABLE)):
        assert_all_native(ours, X, handed_back=3)
        assert_allclose(ours.predict_proba(X), expected, atol=1e-6)
        assert_allclose(compiled.predict_proba(X), expected, atol=1e-6)
    assert_array_equal(compiled.predict(pl.from_pandas(TABLE)), compiled.predict(TABLE))


def test_a_vectoriser_inside_a_calibration_and_text_beside_a_logarithm():
    inside = CalibratedClassifierCV(make_pipeline(TfidfVectorizer(), LinearSVC()), cv=2)
    steps = make_column_transformer((TfidfVectorizer(), "body"), (FunctionTransformer(np.log1p), ["size"]))
    trees = [RandomForestClassifier(9), LGBMClassifier(n_estimators=5, verbose=-1)]
    for ours, X in [
        (VotingClassifier([inside]), TEXTS),
        (VotingClassifier(trees, preprocessor=steps), TABLE),
    ]:
        expected = copy.deepcopy(ours.fit(X, Y)).set_params(native=False).predict_proba(X)
        assert_all_native(ours, X)
        assert_allclose(ours.predict_proba(X), expected, atol=1e-9)
        assert_allclose(fastvote.compile(ours, X).predict_proba(X), expected, atol=1e-9)


def test_a_shared_vectoriser_follows_edits_and_is_not_compared_for_one_document():
    documents = [f"{text} term{at}a term{at}b" for at, text in enumerate(TEXTS * 10)]
    member = make_pipeline(TfidfVectorizer(ngram_range=(1, 3)), MultinomialNB()).fit(
        documents, np.tile(Y, 10)
    )
    ours, terms = VotingClassifier.from_fitted([member]), member[0].vocabulary_
    for _ in range(2):
        assert_all_native(ours, documents)
        assert_allclose(ours.predict_proba(documents), member.predict_proba(documents), atol=1e-12)
        terms["word1"], terms["word80"] = terms["word80"], terms["word1"]
        assert_allclose(ours.predict_proba(["word1"]), member.predict_proba(["word1"]), atol=1e-12)
    assert "so few rows" in repr(ours.prediction_plan(["word1"]))


@pytest.mark.parametrize("size", [10**6, pytest.param(10**8, marks=pytest.mark.soak)])
@pytest.mark.parametrize("analyser", ["word", "char", "char_wb"])
def test_a_huge_document_an_endless_token_and_very_many_empty_documents(analyser, size):
    step = CountVectorizer(analyzer=analyser, ngram_range=(1, 5), vocabulary=["ab", "bb"]).fit([""])
    ours, repeats = showing(step, ["ab", "bb"]), size // 3
    with counting(CountVectorizer) as own_code:
        found = ours.predict(["ab " * repeats, "b" * size]) / SMALL
        assert not ours.predict([""] * 10**6).any()
    assert (
        found.tolist() == [[repeats, 0], [0, 0 if analyser == "word" else size - 1]] and own_code["rows"] < 30
    )
