"""Checks of what moment methods assume about the predictors.

On large data every real departure is significant, and on small data noise looks large. So each
check has both a size and a p-value, and fails only when the two agree.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import scipy

from sdrformula.diagnostics.sample import MOST_OUTLIERS, MOST_ROWS, ScaledSample, take_sample
from sdrformula.engine.counts import repeated
from sdrformula.engine.fit import Fit, Method
from sdrformula.engine.source import MemorySource
from sdrformula.engine.spectrum import eigen, pseudo_inverse_root
from sdrformula.engine.subsample import spaced
from sdrformula.engine.types import Codes, Matrix, Tensor, Vector

LEAST_ROWS = 20  # for the kurtosis test
LEVEL = 0.01  # for each of five checks, so 5% in all
LIMITS = {
    "linearity": 0.1,
    "constant variance": 0.1,
    "tails": 2.0,
    "influence": 0.15,
    "slicing": 0.1,
}


class Check(NamedTuple):
    """The worst departure that one check found. Its p-value allows for the search."""

    name: str
    value: float
    pvalue: float
    finding: str
    rows: Codes | None = None

    def fails(self) -> bool:
        return self.value > LIMITS[self.name] and not self.pvalue >= LEVEL  # it may be NaN


def needs(method: Method, condition: str) -> bool:
    """Whether a method relies on what the check of this name looks at."""
    return method.conditions >= {"slicing": 0, "constant variance": 2}.get(condition, 1)


def check_conditions(sample: ScaledSample) -> list[Check]:
    """Every check that the sample has the rows and columns for.

    An axis is a continuous column or a score. Any column can bend against one, a factor's too; the
    other checks are of the continuous columns.
    """
    x, names, k = sample.usual, sample.names, sample.continuous
    if len(x) < LEAST_ROWS:
        return []
    checks = []
    if len(names) > 1:
        axes = [*names[:k], *(f"Dir{j + 1}" for j in range(sample.scores.shape[1]))]
        shapes = _shapes(np.hstack([x[:, :k], sample.scores]))
        checks.append(_linearity(x, shapes, names, axes))
        if k > 1:
            checks.append(_constant_variance(x[:, :k], shapes, names[:k], axes))
    return [*checks, _tails(x[:, :k], names[:k]), _influence(sample)] if k else checks


def with_cluster_pvalues(
    checks: list[Check], fit: Fit, d: int, factors: Collection[int]
) -> list[Check]:
    """The same findings, each with the p-value of its check on one row of each cluster.

    That of an outlier is a bound that holds however rows depend on one another.
    """
    cluster = fit.source.outcomes().cluster
    assert cluster is not None
    first = np.sort(np.unique(cluster, return_index=True)[1])
    rows = fit.source.take(first[spaced(len(first), MOST_ROWS)])
    apart = fit._replace(source=MemorySource(repeated(rows, np.arange(rows.n)), fit.source.schema))
    found = {c.name: c.pvalue for c in check_conditions(take_sample(apart, d, factors))}
    return [
        check if check.name == "influence" else check._replace(pvalue=found.get(check.name, np.nan))
        for check in checks
    ]


def _linearity(x: Matrix, shapes: Tensor, names: list[str], axes: list[str]) -> Check:
    """The largest share of the variance of a combination of predictors that is a curve in an axis.

    Each p-value is that of an F test, deflated if the spread is larger where the curve is.
    """
    n, z = len(x), x @ pseudo_inverse_root(x.T @ x / len(x), 1e-10)
    curves = shapes[:, 1:].reshape(-1, n)
    cross = curves @ z / n
    r2 = np.minimum((cross**2).sum(axis=1), 1 - 1e-12)
    squares = (cross @ z.T) ** 2
    inflation = np.einsum("ij,ij,ij->i", curves, curves, squares) / (squares.sum(axis=1) + 1e-300)
    k, df = len(names) - 1, n - len(names) - 1
    pvalues = len(r2) * scipy.special.fdtrc(
        k, df, r2 / (1 - r2) * df / k / np.maximum(inflation, 1)
    )
    cross = cross.reshape(len(axes), -1, len(names))
    values = np.linalg.eigvalsh(cross @ cross.mT)[:, -1]
    values = np.maximum(1 - (1 - values) * n / (n - k - 1), 0)  # less what chance alone explains
    pvalues = pvalues.reshape(len(axes), -1).min(axis=1)
    axis = _worst(values, pvalues)
    share = (cross[axis] ** 2).sum(axis=0)
    share[[name == axes[axis] for name in names]] = 0
    finding = f"{names[share.argmax()]} bends against {axes[axis]}"
    return Check("linearity", float(values[axis]), min(float(pvalues[axis]), 1), finding)


def _constant_variance(x: Matrix, shapes: Tensor, names: list[str], axes: list[str]) -> Check:
    """How much the size of what an axis leaves of a predictor, or of them all, varies along it.

    The value is the coefficient of variation of the fitted size. The test is Glejser's.
    """
    n, k = x.shape
    size = np.empty((len(axes), k + 1, n))  # a row for each predictor, and one for their mean
    each = np.matmul((shapes @ x / -n).mT, shapes, out=size[:, :k])
    each += x.T
    np.abs(each, out=each)
    level = each.mean(axis=2, keepdims=True)
    each *= (level > 1e-6) / (level + 1e-300)
    np.minimum(each, 4, out=each)  # outliers are another check's business
    size[:, k] = each.mean(axis=1)
    level = size.mean(axis=2)
    u = np.tanh(shapes[:, 0] / 2)
    trend = _orthonormal(np.stack([u, u * u], axis=1))
    explained = ((size @ trend.mT / n) ** 2).sum(axis=2)
    spread = np.einsum("ijk,ijk->ij", size, size) / n - level**2
    pvalues = explained.size * scipy.special.chdtrc(2, n * explained / (spread + 1e-12)).ravel()
    values = (np.sqrt(np.maximum(explained - 2 * spread / n, 0)) / (level + 1e-12)).ravel()
    worst = _worst(values, pvalues)
    axis, j = divmod(worst, k + 1)
    finding = f"the spread of {[*names, 'the predictors'][j]} changes along {axes[axis]}"
    return Check("constant variance", float(values[worst]), min(float(pvalues[worst]), 1), finding)


def _tails(x: Matrix, names: list[str]) -> Check:
    """The largest excess kurtosis, and Anscombe and Glynn's test of it."""
    kurtosis = np.asarray(scipy.stats.kurtosis(x))
    j = int(kurtosis.argmax())
    pvalue = len(names) * float(scipy.stats.kurtosistest(x[:, j], alternative="greater").pvalue)
    return Check("tails", float(kurtosis[j]), min(pvalue, 1), f"{names[j]} has heavy tails")


def _influence(sample: ScaledSample) -> Check:
    """The largest share of the variance in any direction that the outlying rows hold."""
    mass, n, k = sample.mass, sample.n, sample.continuous
    x = sample.x[:, :k]
    z = x @ pseudo_inverse_root((x.T * mass) @ x, 1e-10)
    distance = np.einsum("ij,ij->i", z, z)
    far = np.argsort(-distance)[: min(max(5, n // 50), MOST_OUTLIERS)]
    # In a normal sample, distance / (n − 1) has a beta law. Weights make for fewer rows.
    count = max(1 / float(mass @ sample.own), k + 2)
    leverage = np.minimum(distance[far] / (count - 1), 1)
    pvalues: Vector = n * scipy.special.betaincc(k / 2, (count - k - 1) / 2, leverage)
    far = far[: max(int((pvalues < LEVEL).sum()), 1)]
    values, vectors = eigen((z[far].T * sample.own[far]) @ z[far])
    rows = "1 row holds" if len(far) == 1 else f"{len(far)} rows hold"
    along = sample.names[np.abs(vectors[:, 0]).argmax()]
    finding = f"{rows} {values[0]:.0%} of the variance, mostly in {along}"
    pvalue = min(float(pvalues[0]), 1)
    return Check("influence", float(values[0]), pvalue, finding, sample.positions[far])


def _shapes(axes: Matrix) -> Tensor:
    """(axes, 4, n) orthonormal functions of each axis: itself, then three bounded curves."""
    u = np.ascontiguousarray(axes.T)
    t = np.tanh(u / 2)
    return _orthonormal(np.stack([u, t * t, t * t * t, t], axis=1))


def _orthonormal(f: Tensor) -> Tensor:
    """Centre each stack's rows and orthonormalise them in turn. A redundant row becomes 0."""
    n = f.shape[-1]
    f -= f.mean(axis=-1, keepdims=True)
    gram = f @ f.mT / n + 1e-11 * np.eye(f.shape[1])
    orthonormal: Tensor = np.linalg.inv(np.linalg.cholesky(gram)) @ f
    return orthonormal


def _worst(values: Vector, pvalues: Vector) -> int:
    """The largest of the significant values; failing any, the most significant."""
    significant = pvalues < LEVEL
    return int(
        np.where(significant, values, -1).argmax() if significant.any() else pvalues.argmin()
    )
