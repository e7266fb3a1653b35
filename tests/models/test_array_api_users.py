"""SciPy, scikit-learn and einops compute on our arrays, and agree with NumPy."""

import os

os.environ["SCIPY_ARRAY_API"] = "1"  # SciPy reads it when it is first imported.

import einops.array_api as einops
import numpy as np
import pytest
import sklearn
from scipy import cluster, integrate, special, stats
from sklearn import metrics, preprocessing
from sklearn.linear_model import LogisticRegression

import samebits as sb

generator = np.random.default_rng(0)
X, Y = generator.normal(size=(2, 40, 6))
LABELS, GUESSES = generator.integers(0, 3, (2, 40))

# Each takes two matrices, and two vectors of classes.
CALLS = {
    "logsumexp": lambda x, y, a, b: special.logsumexp(x, axis=1, b=abs(y)),
    "softmax": lambda x, y, a, b: special.softmax(x, axis=0),
    "zscore": lambda x, y, a, b: stats.zscore(x, axis=0, ddof=1),
    "skew": lambda x, y, a, b: stats.skew(x),
    "describe": lambda x, y, a, b: stats.describe(x).kurtosis,
    "gmean": lambda x, y, a, b: stats.gmean(abs(x), axis=1),
    "entropy": lambda x, y, a, b: stats.entropy(abs(x), abs(y)),
    "pearsonr": lambda x, y, a, b: stats.pearsonr(x, y).statistic,
    "ttest_ind": lambda x, y, a, b: stats.ttest_ind(x, y).pvalue,
    "rankdata": lambda x, y, a, b: stats.rankdata(a),
    "quantile": lambda x, y, a, b: stats.quantile(x, 0.3, axis=0),
    "trapezoid": lambda x, y, a, b: integrate.trapezoid(x, y, axis=0),
    "cumulative_simpson": lambda x, y, a, b: integrate.cumulative_simpson(x, dx=0.1),
    "whiten": lambda x, y, a, b: cluster.vq.whiten(x),
    "MinMaxScaler": lambda x, y, a, b: preprocessing.MinMaxScaler().fit(x).transform(y),
    "StandardScaler": lambda x, y, a, b: preprocessing.StandardScaler().fit(x).transform(y),
    "Normalizer": lambda x, y, a, b: preprocessing.Normalizer().fit_transform(x),
    "PolynomialFeatures": lambda x, y, a, b: preprocessing.PolynomialFeatures().fit_transform(x),
    "LabelEncoder": lambda x, y, a, b: preprocessing.LabelEncoder().fit_transform(a * 3),
    "LogisticRegression": lambda x, y, a, b: LogisticRegression().fit(x, a).predict_proba(y),
    "r2_score": lambda x, y, a, b: metrics.r2_score(x, y, multioutput="raw_values"),
    "f1_score": lambda x, y, a, b: metrics.f1_score(a, b, average=None),
    "rbf_kernel": lambda x, y, a, b: metrics.pairwise.rbf_kernel(x, y),
    "cosine_similarity": lambda x, y, a, b: metrics.pairwise.cosine_similarity(x, y),
    "rearrange": lambda x, y, a, b: einops.rearrange([x, y], "n (h w) c -> h (c n) w", h=5),
    "reduce": lambda x, y, a, b: einops.reduce(x, "(h 4) c -> c h", "max"),
    "repeat": lambda x, y, a, b: einops.repeat(x, "h c -> (h 2) c 3"),
    "pack": lambda x, y, a, b: einops.pack([x, y[:, 0]], "h *")[0],
}


@pytest.mark.parametrize("name", CALLS)
def test_the_result_is_ours_and_agrees_with_numpy(name):
    inputs = (X, Y, LABELS, GUESSES)
    expected = CALLS[name](*inputs)
    with sklearn.config_context(array_api_dispatch=True):
        actual = CALLS[name](*map(sb.asarray, inputs))
    assert isinstance(actual, sb.Array)
    np.testing.assert_allclose(np.asarray(actual), expected, rtol=1e-6, atol=1e-9)
